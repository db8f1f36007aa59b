// Frames the buffers of an apache-arrow table or record batch as Arrow IPC streams, without depending on that package.
import { LakeError } from '../errors.js'
import type { ArrowTable } from '../types.js'
import { Body, type Data } from './arrow-body.js'
import { type Column, columnsOf, type Field, schemaTable } from './arrow-schema.js'
import { type FlatTable, flatBuffer } from './flatbuffer.js'
import { maxRowBytes, rowTooLarge } from './limits.js'

interface RecordBatch {
  /** A struct of the columns. */
  data: Data
}

/** Ends an IPC stream. */
export const END_OF_STREAM = Uint8Array.of(255, 255, 255, 255, 0, 0, 0, 0)

/** The members of `MessageHeader` in Arrow's Message.fbs. */
const Header = { schema: 1, recordBatch: 3 } as const
const VERSION_5 = 4
/** The continuation marker, and the length of the metadata. */
const PREFIX_BYTES = 8

/** The engine holds a whole message in memory, so a larger batch is sent as several. */
const MAX_BODY_BYTES = 1 << 20
const FIRST_MESSAGE_ROWS = 1024

export function isArrowTable(value: unknown): value is ArrowTable {
  const table = value as { schema?: { fields?: unknown }; getChildAt?: unknown } | null
  return Array.isArray(table?.schema?.fields) && typeof table.getChildAt === 'function'
}

function batchesOf(table: ArrowTable): RecordBatch[] {
  const batches = ('batches' in table ? table.batches : [table]) as RecordBatch[]
  if (Array.isArray(batches) && batches.every(batch => Array.isArray(batch?.data?.children))) return batches
  // Flechette's tables, and apache-arrow's before version 7, have the same outline and other insides.
  throw new LakeError(
    'UNSUPPORTED',
    "This Arrow table is Flechette's or another library's, not that of apache-arrow 7 or newer. " +
      'Give its Arrow IPC bytes instead, such as tableToIPC(table)',
  )
}

export const arrowRowCount = (table: ArrowTable) => batchesOf(table).reduce((rows, { data }) => rows + data.length, 0)

/** A stream without rows that declares the table's types, and then a stream for each batch. */
export function* arrowTableMessages(table: ArrowTable): Generator<Uint8Array> {
  const batches = batchesOf(table)
  yield message(Header.schema, schemaTable(columnsOf(table.schema.fields as Field[])))
  yield END_OF_STREAM

  for (const { data } of batches) {
    if (data.length === 0) continue
    // The arrays need not have the types that the table declares. The engine converts them.
    const fields = data.type.children.map(({ name, type }, i) => ({ name, type: data.children[i]?.type ?? type }))
    const columns = columnsOf(fields)
    yield message(Header.schema, schemaTable(columns))
    yield* batchMessages(columns, data)
    yield END_OF_STREAM
  }
}

function* batchMessages(columns: Column[], batch: Data): Generator<Uint8Array> {
  let start = 0
  let wanted = FIRST_MESSAGE_ROWS
  while (start < batch.length) {
    const rows = Math.min(wanted, batch.length - start)
    const body = new Body()
    for (const [i, column] of columns.entries()) {
      body.add(column, [{ data: batch.children[i], start, end: start + rows }])
    }

    // Values of the null type have no bytes, but take memory once they are read.
    const size = body.nodes.reduce((most, [length]) => Math.max(most, length), Math.max(body.length, rows))
    if (rows === 1 && size > maxRowBytes()) throw rowTooLarge('An Arrow table')
    if (size <= MAX_BODY_BYTES || rows === 1) {
      yield message(Header.recordBatch, [rows, { pairs: body.nodes }, { pairs: body.buffers }], body)
      start += rows
    }
    // Aiming at half of the limit leaves room for rows that are larger than these.
    wanted = Math.ceil((rows * MAX_BODY_BYTES) / 2 / size)
  }
}

/** "Encapsulated message format" in Arrow's columnar format. */
function message(headerType: number, header: FlatTable, body = new Body()): Uint8Array {
  const metadata = flatBuffer([VERSION_5, headerType, { table: header }, body.length])
  const bodyStart = PREFIX_BYTES + metadata.length
  const bytes = new Uint8Array(bodyStart + body.length)
  const prefix = new DataView(bytes.buffer)
  prefix.setInt32(0, -1)
  prefix.setUint32(4, metadata.length, true)
  bytes.set(metadata, PREFIX_BYTES)
  body.copyTo(bytes.subarray(bodyStart))
  return bytes
}
