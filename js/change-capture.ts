// Turns the records of change-capture tools into the arguments of an `upsert`.
import { key } from './arguments.js'
import { LakeError } from './errors.js'
import { checkOptions, expected, invalid, isObject, text } from './options.js'
import { dateText, decimalText, timestampText, timeText } from './rows/text.js'
import type { Row, UpsertOptions } from './types.js'

/** How `fromDebezium` and `fromDms` match and order records. */
export interface ChangeBatchOptions {
  /** The key columns. */
  on: string | readonly string[]
  /** A column of the table that keeps each row's place in the source's log, so that a late batch loses. */
  orderBy?: string
}

/** The last change of each key. Apply it with `table.upsert(batch.rows, batch.options)`. */
export interface ChangeBatch {
  rows: Row[]
  options: UpsertOptions
}

interface Change {
  row: Row
  deleted: boolean
  /** Its place in the source's log. Without one, or between equals, the later record wins. */
  position?: unknown
}

type Reader = (record: Row, name: string, orderBy?: string) => Change | undefined

const DELETED = '_lakelet_deleted'

const truncation = (name: string) =>
  new LakeError('UNSUPPORTED', `${name} truncates the table: apply it with table.delete('TRUE')`)

function collect(what: string, records: Iterable<unknown>, options: ChangeBatchOptions, read: Reader): ChangeBatch {
  const { on, orderBy } = checkOptions(what, options, { on: key, orderBy: text }, ['on'])
  if (typeof records !== 'object' || !records?.[Symbol.iterator])
    throw expected(`${what}: records`, 'an array', records)
  const latest = new Map<string, Change>()
  for (const [i, record] of Array.from(records).entries()) {
    const name = `${what}: record ${i}`
    // A tombstone, which only tells Kafka to forget the key.
    if (record === null) continue
    if (!isObject(record)) throw expected(name, 'a parsed JSON object', record)
    const change = read(record, name, orderBy)
    if (!change) continue
    const missing = on.find(column => change.row[column] === undefined)
    if (missing) throw invalid(`${name} lacks the key column "${missing}"`)
    if (orderBy && change.position == null) throw invalid(`${name} has no position to put in "${orderBy}"`)
    const identity = JSON.stringify(
      on.map(column => (change.row[column] === null ? null : keyText(change.row[column]))),
    )
    const isLate = (change.position as number) < (latest.get(identity)?.position as number)
    if (!isLate) latest.set(identity, change)
  }
  const rows = Array.from(latest.values(), ({ row, deleted, position }) => ({
    // Sources fill the rest of a deleted row with whatever they have.
    ...(deleted ? Object.fromEntries(on.map(column => [column, row[column]])) : row),
    ...(orderBy && { [orderBy]: position }),
    [DELETED]: deleted,
  }))
  return { rows, options: { on, orderBy, deleteWhere: DELETED } }
}

const keyText = (value: unknown) => (typeof value === 'object' ? JSON.stringify(value) : String(value))

/** A field of a Kafka Connect schema. */
interface ConnectField {
  field?: string
  type?: string
  name?: string
  parameters?: { scale?: string }
  fields?: ConnectField[]
  items?: ConnectField
}

const fromBase64 = (value: unknown) => Uint8Array.from(atob(String(value)), letter => letter.charCodeAt(0))

function connectDecimal(value: unknown, scale: unknown): string {
  const bytes = fromBase64(value)
  const unscaled = bytes.reduce((sum, byte) => (sum << 8n) | BigInt(byte), 0n)
  return decimalText(BigInt.asIntN(bytes.length * 8, unscaled), Number(scale))
}

function exactInteger(value: unknown): bigint {
  if (typeof value === 'number' && !Number.isSafeInteger(value)) throw new Error(`JSON.parse has rounded ${value}`)
  return BigInt(value as number)
}

const UNAVAILABLE = '__debezium_unavailable_value'
const UNAVAILABLE_BYTES = Array.from(UNAVAILABLE, letter => letter.charCodeAt(0))
/** As text, bytes, a UUID made from those, and an `hstore`. */
const STAND_INS = [
  UNAVAILABLE,
  btoa(UNAVAILABLE),
  'b68a35a7-17ad-35b3-af2a-ae46edb4545a',
  JSON.stringify({ [UNAVAILABLE]: UNAVAILABLE }),
]

/** Debezium writes a stand-in of the column's type for a large value that an update did not change. */
function isStandIn(value: unknown): boolean {
  if (!Array.isArray(value)) return STAND_INS.includes(value as string)
  return value.length === UNAVAILABLE_BYTES.length && value.every((item, i) => item === UNAVAILABLE_BYTES[i])
}

/** Undoes the JSON converter's encodings, which only the message's schema names. */
function connectValue(value: unknown, schema: ConnectField | undefined): unknown {
  if (isStandIn(value)) throw new Error('an unchanged value was left out; set REPLICA IDENTITY FULL')
  if (value == null) return value
  switch (schema?.name?.replace(/^(io\.debezium\.(time|data)|org\.apache\.kafka\.connect\.data)\./, '')) {
    case 'Date':
      return dateText(Number(value))
    case 'Time':
      return timeText(Number(value) * 1000)
    case 'MicroTime':
      return timeText(Number(value))
    case 'Timestamp':
      return new Date(Number(value))
    case 'MicroTimestamp':
      return timestampText(exactInteger(value), 6)
    case 'NanoTimestamp':
      return timestampText(exactInteger(value), 9)
    case 'Decimal':
      return typeof value === 'string' ? connectDecimal(value, schema?.parameters?.scale) : value
    case 'VariableScaleDecimal':
      return connectDecimal((value as Row).value, (value as Row).scale)
  }
  if (schema?.type === 'bytes') return fromBase64(value)
  if (Array.isArray(value)) return value.map(item => connectValue(item, schema?.items))
  if (!isObject(value)) return value
  const fieldOf = (name: string) => schema?.fields?.find(field => field.field === name)
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, connectValue(item, fieldOf(name))]))
}

/** PostgreSQL's LSN, Oracle's SCN, MySQL's binlog file and offset, or else the commit time. */
function debeziumPosition({ lsn, scn, file, pos, ts_ms }: Row): bigint | undefined {
  const binlog = /\d+$/.exec(String(file))
  if (binlog) return (BigInt(binlog[0]) << 32n) + exactInteger(pos)
  const position = lsn ?? scn ?? ts_ms
  return position == null ? undefined : exactInteger(position)
}

const readDebezium: Reader = (record, name) => {
  const event = Object.hasOwn(record, 'payload') ? record.payload : record
  if (event === null) return undefined
  const { op, source, ...sides } = isObject(event) ? event : ({} as Row)
  if (op === 'm') return undefined
  if (op === 't') throw truncation(name)
  const side = op === 'd' ? 'before' : 'after'
  const row = sides[side]
  if (!['c', 'r', 'u', 'd'].includes(op as string) || !isObject(row)) {
    throw invalid(`${name} is not a Debezium change event: it needs "op" and an object in "${side}"`)
  }
  const schema = (record.schema as ConnectField | undefined)?.fields?.find(field => field.field === side)
  try {
    const position = isObject(source) ? debeziumPosition(source) : undefined
    return { row: connectValue(row, schema) as Row, deleted: op === 'd', position }
  } catch (cause) {
    throw new LakeError('INVALID_ARGUMENT', `${name}: ${(cause as Error).message}`, { cause })
  }
}

const readDms: Reader = (record, name, orderBy) => {
  const { data, metadata } = record
  if (!isObject(metadata) || !('record-type' in metadata)) {
    // A row of an S3 target's file. Those of a full load may have no Op.
    const { Op = 'I', ...row } = record
    if (!['I', 'U', 'D'].includes(Op as string)) throw invalid(`${name}: Op must be I, U or D`)
    return { row, deleted: Op === 'D', position: orderBy && row[orderBy] }
  }
  const { operation, timestamp } = metadata
  if (operation === 'truncate-table') throw truncation(name)
  if (metadata['record-type'] === 'control') return undefined
  if (!['load', 'insert', 'update', 'delete'].includes(operation as string) || !isObject(data)) {
    throw invalid(`${name} is not a DMS change record: it needs "data" and "metadata.operation"`)
  }
  return { row: data, deleted: operation === 'delete', position: timestamp }
}

/**
 * Reads Debezium change events, with or without their `schema`. Dates, times, decimals and bytes are decoded when
 * it is there. The `orderBy` column is a `long` that gets each event's log position.
 */
export function fromDebezium(events: Iterable<unknown>, options: ChangeBatchOptions): ChangeBatch {
  return collect('fromDebezium', events, options, readDebezium)
}

/**
 * Reads AWS DMS records. For Kinesis and Kafka messages, the `orderBy` column is a `timestamp` that gets each
 * message's time. For rows of an S3 target, which have an `Op`, it names one of their own columns.
 */
export function fromDms(records: Iterable<unknown>, options: ChangeBatchOptions): ChangeBatch {
  return collect('fromDms', records, options, readDms)
}
