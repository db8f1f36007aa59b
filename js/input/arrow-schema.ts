// Spells apache-arrow's types as the tables of Arrow's Schema.fbs, and refuses those that no table format stores.
import { LakeError } from '../errors.js'
import { invalid } from '../options.js'
import type { FlatTable } from './flatbuffer.js'

/** apache-arrow's `Field`. */
export interface Field {
  name: string
  type: DataType
}

/** The members of all of apache-arrow's types; each has those that suit it. */
export interface DataType {
  typeId: number
  children: Field[]
  dictionary: DataType
  bitWidth: number
  byteWidth: number
  listSize: number
  isSigned: boolean
  precision: number
  scale: number
  unit: number
  timezone?: string | null
}

/** The members of the union `Type` in Schema.fbs, and apache-arrow's own id for a dictionary. */
export const Id = {
  dictionary: -1,
  null: 1,
  int: 2,
  float: 3,
  binary: 4,
  utf8: 5,
  bool: 6,
  decimal: 7,
  date: 8,
  time: 9,
  timestamp: 10,
  list: 12,
  struct: 13,
  fixedSizeBinary: 15,
  fixedSizeList: 16,
  map: 17,
  largeBinary: 19,
  largeUtf8: 20,
  largeList: 21,
  binaryView: 23,
  utf8View: 24,
} as const

/** A field as it is sent: with no dictionary, and with strings, binaries and lists in their plain layout. */
export interface Column {
  name: string
  typeId: number
  /** The fields of the type's own table in Schema.fbs. */
  parameters: FlatTable
  /** The bytes of one value, for a type of fixed width. */
  width?: number
  /** Set for the entries and keys of a map, where Arrow allows no null. Elsewhere the engine decides. */
  isRequired?: boolean
  children: Column[]
}

type SentType = Pick<Column, 'typeId' | 'parameters' | 'width'>

const DAY_UNIT = 0
const LITTLE_ENDIAN = 0

function sentType(type: DataType, name: string): SentType {
  const { typeId } = type
  switch (typeId) {
    case Id.null:
    case Id.bool:
    case Id.struct:
    case Id.map:
      return { typeId, parameters: [] }
    case Id.utf8:
    case Id.largeUtf8:
    case Id.utf8View:
      return { typeId: Id.utf8, parameters: [] }
    case Id.binary:
    case Id.largeBinary:
    case Id.binaryView:
      return { typeId: Id.binary, parameters: [] }
    case Id.list:
    case Id.largeList:
    case Id.fixedSizeList:
      return { typeId: Id.list, parameters: [] }
    case Id.int:
      return { typeId, parameters: [type.bitWidth, Number(type.isSigned)], width: type.bitWidth / 8 }
    case Id.float:
      // Half, single and double precision are 0, 1 and 2.
      return { typeId, parameters: [type.precision], width: 2 << type.precision }
    case Id.decimal:
      if (type.scale < 0 || type.scale > 38) break
      return { typeId, parameters: [type.precision, type.scale, type.bitWidth], width: type.bitWidth / 8 }
    case Id.fixedSizeBinary:
      return { typeId, parameters: [type.byteWidth], width: type.byteWidth }
    case Id.date:
      return { typeId, parameters: [type.unit], width: type.unit === DAY_UNIT ? 4 : 8 }
    case Id.time:
      return { typeId, parameters: [type.unit, type.bitWidth], width: type.bitWidth / 8 }
    case Id.timestamp:
      // Values count from the epoch in UTC whatever the zone, and tables do not keep its name.
      return { typeId, parameters: [type.unit, type.timezone ? 'UTC' : undefined], width: 8 }
  }
  throw new LakeError('UNSUPPORTED', `Column "${name}" has the Arrow type ${type}, which no table format stores`)
}

/** The columns of a table, or the members of a struct. */
export function columnsOf(fields: readonly Field[]): Column[] {
  const names = new Set<string>()
  for (const { name } of fields) {
    if (names.has(name)) throw invalid(`The Arrow table has two columns named "${name}"`)
    names.add(name)
  }
  return fields.map(({ name, type }) => columnOf(name, type))
}

/** The items of a list and the entries of a map take its name, which is the one that a message should give. */
function columnOf(name: string, type: DataType): Column {
  if (type.typeId === Id.dictionary) return columnOf(name, type.dictionary)
  const sent = sentType(type, name)

  let children: Column[] = []
  if (sent.typeId === Id.struct) children = columnsOf(type.children)
  if (sent.typeId === Id.list) children = type.children.map(item => columnOf(name, item.type))
  if (sent.typeId === Id.map) children = [mapEntries(name, type.children[0] as Field)]
  return { name, ...sent, children }
}

function mapEntries(name: string, entries: Field): Column {
  const [key, value] = entries.type.children as [Field, Field]
  const children = [{ ...columnOf(name, key.type), isRequired: true }, columnOf(name, value.type)]
  return { name, typeId: Id.struct, parameters: [], isRequired: true, children }
}

/** apache-arrow lets a field declare one type and hold another, whose bytes would be misread. */
export function checkType(column: Column, type: DataType): void {
  const { typeId, parameters } = sentType(type, column.name)
  const isSame = typeId === column.typeId && parameters.every((value, i) => value === column.parameters[i])
  if (!isSame) throw invalid(`Column "${column.name}" of the Arrow table holds ${type}, but declares another type`)
}

/** A `Schema` of Schema.fbs. */
export function schemaTable(columns: Column[]): FlatTable {
  return [LITTLE_ENDIAN, { tables: columns.map(fieldTable) }]
}

function fieldTable({ name, typeId, parameters, isRequired, children }: Column): FlatTable {
  const nullable = !isRequired
  const dictionary = undefined
  return [name, Number(nullable), typeId, { table: parameters }, dictionary, { tables: children.map(fieldTable) }]
}
