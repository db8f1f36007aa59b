// Reads Debezium's change events.
import { LakeError } from '../errors.js'
import { invalid, isObject } from '../options.js'
import type { Row } from '../types.js'
import { type Change, type Context, keyOf, type Tool, truncation, withKeyChange } from './batch.js'
import { type ConnectField, connectValue, exactInteger, isStandIn } from './connect.js'
import type { Position } from './position.js'

/** The connectors whose log position fits a `long`, and the fields of `source` that hold it. */
const LOG_CONNECTORS = ['postgresql', 'oracle', 'mysql', 'mariadb']
const LOG_FIELDS = ['lsn', 'scn', 'file']

export const debezium: Tool = { name: 'fromDebezium', sendsText: false, read }

function read(record: Row, context: Context): Change[] {
  const payload = Object.hasOwn(record, 'payload') ? record.payload : record
  if (payload === null) return []
  const event = isObject(payload) ? payload : {}
  if (event.op === 'm') return []
  if (event.op === 't') throw truncation(context.name)

  const side = event.op === 'd' ? 'before' : 'after'
  if (!['c', 'r', 'u', 'd'].includes(event.op as string) || !isObject(event[side])) {
    throw invalid(`${context.name} is not a Debezium change event: it needs "op" and an object in "${side}"`)
  }
  try {
    // Both sides have the same schema.
    const schema = (record.schema as ConnectField | undefined)?.fields?.find(field => field.field === side)
    return changesOf(event, schema, context.on)
  } catch (cause) {
    throw new LakeError('INVALID_ARGUMENT', `${context.name}: ${(cause as Error).message}`, { cause })
  }
}

function changesOf(event: Row, schema: ConnectField | undefined, on: string[]): Change[] {
  const { op, before, after, source } = event
  const decoded = (row: unknown) => connectValue(row, schema) as Row
  const isSnapshot = op === 'r'
  const position = isObject(source) ? positionIn(source, isSnapshot) : undefined

  // The other columns of a deleted row may be stand-ins.
  if (op === 'd') return [{ row: decoded(keyOf(before as Row, on)), deleted: true, position }]

  const change = { row: decoded(after), deleted: false, position, isSnapshot }
  if (op !== 'u' || !isObject(before)) return [change]
  // A new primary key comes as a delete and a create, but `on` may be another key.
  const logged = on.filter(column => !isStandIn(before[column]))
  return withKeyChange(change, decoded(keyOf(before, logged)), on)
}

function positionIn(source: Row, isSnapshot: boolean): Position | undefined {
  // Its rows are read beside the stream. A position that comes with one is the stream's, and a change that is
  // committed later can have a lower one.
  if (isSnapshot && source.snapshot === 'incremental') return undefined

  const logPosition = logPositionIn(source)
  if (logPosition !== undefined) return { stored: logPosition, order: [logPosition, exactInteger(source.row ?? 0)] }

  // A time is on another scale than a log position. That of a snapshot row is when it was read, and the stream
  // goes on from before then.
  const hasLog = LOG_CONNECTORS.includes(source.connector as string) || LOG_FIELDS.some(field => field in source)
  if (hasLog || isSnapshot || source.ts_ms == null) return undefined

  // SQL Server's and Db2's positions are too long for a `long`. As hex of a fixed width, they still break ties.
  const committed = exactInteger(source.ts_ms)
  const tieBreakers = [String(source.commit_lsn), String(source.change_lsn), exactInteger(source.event_serial_no ?? 0)]
  return { stored: committed, order: [committed, ...tieBreakers] }
}

/** PostgreSQL's LSN, Oracle's SCN, or MySQL's binlog file and the offset in it. */
function logPositionIn({ lsn, scn, file, pos }: Row): bigint | undefined {
  const binlog = /\d+$/.exec(String(file))
  if (binlog) return (BigInt(binlog[0]) << 32n) + exactInteger(pos)
  const position = lsn ?? scn
  return position == null ? undefined : exactInteger(position)
}
