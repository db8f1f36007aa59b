// Reads an apache-arrow table or record batch without depending on that package. Its getters round times and decimals,
// so those come from the buffers.
import { LakeError } from '../errors.js'
import { invalid } from '../options.js'
import type { ArrowTable, Row } from '../types.js'
import { Exact, Tag } from './values.js'

interface Field {
  name: string
  type: DataType
}

/** The members of all of apache-arrow's types; each has those that suit it. */
interface DataType {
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

interface Data {
  type: DataType
  length: number
  values: ArrayBufferView & ArrayLike<number | bigint>
  valueOffsets: ArrayLike<number | bigint>
  children: Data[]
  dictionary: { data: Data[] }
  getValid(index: number): boolean
}

type VectorClass = new (data: Data[]) => { get(index: number): unknown }
type Getter = (index: number) => unknown

interface RecordBatch {
  data: Data
  getChildAt(index: number): object
}

/** Arrow's type ids. */
const Id = {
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

const [DAY, NANOSECOND, DOUBLE] = [0, 3, 2]
const INTEGERS: Record<number, string> = { 8: 'byte', 16: 'short', 32: 'int', 64: 'long', 128: 'decimal(20,0)' }

export function isArrowTable(value: unknown): value is ArrowTable {
  const table = value as { schema?: { fields?: unknown }; getChildAt?: unknown } | null
  return Array.isArray(table?.schema?.fields) && typeof table.getChildAt === 'function'
}

const batchesOf = (table: ArrowTable) => ('batches' in table ? table.batches : [table]) as RecordBatch[]

/** Flechette's tables, and apache-arrow's before version 7, have the same outline and other insides. */
export function checkArrowLibrary(table: ArrowTable): void {
  const batches = batchesOf(table)
  if (Array.isArray(batches) && batches.every(batch => Array.isArray(batch?.data?.children))) return
  throw new LakeError(
    'UNSUPPORTED',
    "This Arrow table is Flechette's or another library's, not that of apache-arrow 7 or newer. " +
      'Give its Arrow IPC bytes instead, such as tableToIPC(table)',
  )
}

/** The type of the table's rows, as the engine spells types. */
export function arrowRowType(table: ArrowTable): string {
  return structType(table.schema.fields as Field[])
}

function structType(fields: readonly Field[]): string {
  const repeated = fields.find((field, i) => fields.findIndex(other => other.name === field.name) < i)
  if (repeated) throw invalid(`The Arrow table has two columns named "${repeated.name}"`)
  return `struct<${fields.map(({ name, type }) => `"${name.replaceAll('"', '""')}":${typeText(type, name)}`).join()}>`
}

function typeText(type: DataType, column: string): string {
  const inner = (fields: Field[]) => fields.map(field => typeText(field.type, column)).join()
  switch (type.typeId) {
    case Id.dictionary:
      return typeText(type.dictionary, column)
    case Id.null:
      return 'void'
    case Id.bool:
      return 'boolean'
    case Id.int:
      return INTEGERS[type.bitWidth * (type.isSigned ? 1 : 2)] as string
    case Id.float:
      return type.precision === DOUBLE ? 'double' : 'float'
    case Id.decimal:
      if (type.scale < 0 || type.scale > 38) break
      return `decimal(${type.precision},${type.scale})`
    case Id.utf8:
    case Id.largeUtf8:
    case Id.utf8View:
      return 'string'
    case Id.binary:
    case Id.largeBinary:
    case Id.binaryView:
      return 'binary'
    case Id.fixedSizeBinary:
      return `fixed(${type.byteWidth})`
    case Id.date:
      return 'date'
    case Id.time:
      return 'time'
    case Id.timestamp:
      return `timestamp${type.timezone ? '' : '_ntz'}${type.unit === NANOSECOND ? '_ns' : ''}`
    case Id.struct:
      return structType(type.children)
    case Id.list:
    case Id.largeList:
    case Id.fixedSizeList:
      return `list<${inner(type.children)}>`
    case Id.map:
      return `map<${inner((type.children[0] as Field).type.children)}>`
  }
  throw new LakeError('UNSUPPORTED', `Column "${column}" has the Arrow type ${type}, which no table format stores`)
}

export function* arrowRows(table: ArrowTable): Generator<Row> {
  for (const batch of batchesOf(table)) {
    if (batch.data.length === 0) continue
    const row = getter(batch.data, batch.getChildAt(0).constructor as VectorClass)
    for (let i = 0; i < batch.data.length; i++) yield row(i) as Row
  }
}

function getter(data: Data, Vector: VectorClass): Getter {
  const get = validGetter(data, Vector)
  return i => (data.getValid(i) ? get(i) : null)
}

const range = <T>(start: number, end: number, get: (index: number) => T) =>
  Array.from({ length: end - start }, (_, i) => get(start + i))

/** A little-endian signed integer of any width. */
function integerAt({ values }: Data, index: number, bits: number): bigint {
  const view = new DataView(values.buffer, values.byteOffset + (index * bits) / 8)
  let value = 0n
  for (let at = bits / 8 - 4; at >= 0; at -= 4) value = (value << 32n) | BigInt(view.getUint32(at, true))
  return BigInt.asIntN(bits, value)
}

function validGetter(data: Data, Vector: VectorClass): Getter {
  const { type } = data
  const children = (parent: Data) => parent.children.map(child => getter(child, Vector))
  const items = <T>(i: number, get: (index: number) => T) =>
    range(Number(data.valueOffsets[i]), Number(data.valueOffsets[i + 1]), get)
  const nanos = (i: number, bits: number) => integerAt(data, i, bits) * 1000n ** BigInt(NANOSECOND - type.unit)

  switch (type.typeId) {
    case Id.dictionary: {
      const entries = data.dictionary.data.flatMap(chunk => range(0, chunk.length, getter(chunk, Vector)))
      return i => entries[Number(data.values[i])]
    }
    case Id.decimal:
      return i => new Exact(Tag.decimal, integerAt(data, i, type.bitWidth), type.scale)
    case Id.date:
      return i => {
        if (type.unit === DAY) return new Exact(Tag.date, integerAt(data, i, 32))
        // As an instant, so that the engine refuses a time of day instead of losing it.
        return new Exact(Tag.instant, integerAt(data, i, 64) * 1_000_000n)
      }
    case Id.time:
      return i => new Exact(Tag.time, nanos(i, type.bitWidth))
    case Id.timestamp:
      return i => new Exact(Tag.instant, nanos(i, 64))
    case Id.struct: {
      const fields = children(data)
      return i => Object.fromEntries(fields.map((field, n) => [type.children[n]?.name, field(i)]))
    }
    case Id.list:
    case Id.largeList: {
      const [item] = children(data) as [Getter]
      return i => items(i, item)
    }
    case Id.fixedSizeList: {
      const [item] = children(data) as [Getter]
      return i => range(i * type.listSize, (i + 1) * type.listSize, item)
    }
    case Id.map: {
      const [key, value] = children(data.children[0] as Data) as [Getter, Getter]
      return i => {
        const entries = items(i, entry => [key(entry), value(entry)] as const)
        const map = new Map(entries)
        if (map.size < entries.length)
          throw new LakeError('SCHEMA_MISMATCH', 'A map in the Arrow table has a key twice')
        return map
      }
    }
    default: {
      const vector = new Vector([data])
      return i => vector.get(i)
    }
  }
}
