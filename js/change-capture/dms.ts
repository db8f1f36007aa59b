// Reads the records of AWS Database Migration Service: messages from Kinesis or Kafka, and rows of files in S3.
import { invalid, isObject } from '../options.js'
import type { Row } from '../types.js'
import { type Change, type Context, type Tool, truncation, withKeyChange } from './batch.js'
import { positionOf } from './position.js'

/** The default `column-prefix` of the transformation `add-before-image-columns`. */
const BEFORE_IMAGE = 'BI_'
/** The members of a message. Any other object in it is the before image, whose name the task's settings choose. */
const MESSAGE_MEMBERS = ['data', 'metadata', 'control']

export const dms: Tool = { name: 'fromDms', sendsText: true, read }

function read(record: Row, context: Context): Change[] {
  const { metadata } = record
  const isMessage = isObject(metadata) && 'record-type' in metadata
  return isMessage ? readMessage(record, metadata, context) : readFileRow(record, context)
}

function readMessage(message: Row, metadata: Row, { name, on }: Context): Change[] {
  const { operation, timestamp } = metadata
  if (operation === 'truncate-table') throw truncation(name)
  if (metadata['record-type'] === 'control') return []
  if (!['load', 'insert', 'update', 'delete'].includes(operation as string) || !isObject(message.data)) {
    throw invalid(`${name} is not a DMS change record: it needs "data" and "metadata.operation"`)
  }

  const { row, before } = splitBeforeImage(message.data)
  const position = positionOf(timestamp)
  const change = { row, deleted: operation === 'delete', position, isSnapshot: operation === 'load' }
  if (operation !== 'update') return [change]
  const image = Object.entries(message).find(([member, value]) => !MESSAGE_MEMBERS.includes(member) && isObject(value))
  return withKeyChange(change, { ...before, ...(image?.[1] as Row | undefined) }, on)
}

function readFileRow({ Op, ...columns }: Row, { name, on, orderBy }: Context): Change[] {
  if (Op !== undefined && !['I', 'U', 'D'].includes(Op as string)) throw invalid(`${name}: Op must be I, U or D`)
  const { row, before } = splitBeforeImage(columns)
  const position = orderBy ? positionOf(row[orderBy]) : undefined
  // A row of a full load has no Op, or the Op of an insert, and nothing in a column that is filled from the log.
  const isSnapshot = Op === undefined || (Op === 'I' && orderBy !== undefined && orderBy in row)
  const change = { row, deleted: Op === 'D', position, isSnapshot }
  return Op === 'U' ? withKeyChange(change, before, on) : [change]
}

/** `BI_id` is the old value of `id`. It is empty or absent where the source logged none. */
function splitBeforeImage(columns: Row): { row: Row; before: Row } {
  const row: [string, unknown][] = []
  const before: [string, unknown][] = []
  for (const [name, value] of Object.entries(columns)) {
    const original = name.slice(BEFORE_IMAGE.length)
    if (!name.startsWith(BEFORE_IMAGE) || !Object.hasOwn(columns, original)) row.push([name, value])
    else if (value !== '') before.push([original, value])
  }
  return { row: Object.fromEntries(row), before: Object.fromEntries(before) }
}
