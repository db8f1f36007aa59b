// Turns a whole file in Arrow's file format into the messages of a stream. The engine reads bytes in order, but only a
// file's footer is sure to have its schema: apache-arrow, for one, writes none at the start.
import { fieldOf, follow } from '../rows/flatbuffer.js'
import { END_OF_STREAM } from './arrow.js'

const MAGIC = new TextEncoder().encode('ARROW1')
/** The footer's length, and the magic. */
const TRAILER = 4 + MAGIC.length

/** Field numbers of `Footer` in Arrow's File.fbs. */
const Footer = { schema: 1, dictionaries: 2, recordBatches: 3 } as const
/** A `Block` is an offset, the length of the metadata, and that of the body, in eight bytes each. */
const BLOCK_BYTES = 24

interface Block {
  start: number
  end: number
}

const hasMagicAt = (bytes: Uint8Array, at: number) => MAGIC.every((byte, i) => bytes[at + i] === byte)
const viewOf = (bytes: Uint8Array) => new DataView(bytes.buffer, bytes.byteOffset, bytes.length)

/** Undefined unless the bytes are exactly one file. The engine reads anything else, or says what is wrong with it. */
export function arrowFileMessages(bytes: Uint8Array): Uint8Array[] | undefined {
  if (!hasMagicAt(bytes, 0) || !hasMagicAt(bytes, bytes.length - MAGIC.length)) return undefined
  try {
    return messagesOf(bytes)
  } catch (error) {
    // An offset that leads outside the footer.
    if (error instanceof RangeError) return undefined
    throw error
  }
}

function messagesOf(file: Uint8Array): Uint8Array[] | undefined {
  const footerEnd = file.length - TRAILER
  const footerStart = footerEnd - viewOf(file).getUint32(footerEnd, true)
  if (footerStart < MAGIC.length) return undefined
  const footer = file.subarray(footerStart, footerEnd)
  const view = viewOf(footer)
  const root = follow(view, 0)
  const schema = fieldOf(view, root, Footer.schema)
  const blocks = [Footer.dictionaries, Footer.recordBatches].flatMap(list => blocksOf(view, fieldOf(view, root, list)))
  if (!schema || !fillFile(blocks, footerStart)) return undefined
  const stored = blocks.map(({ start, end }) => file.subarray(start, end))
  return [schemaMessage(footer, follow(view, schema)), ...stored, END_OF_STREAM]
}

function blocksOf(view: DataView, field: number): Block[] {
  if (!field) return []
  const vector = follow(view, field)
  const blocks: Block[] = []
  for (let i = 0; i < view.getUint32(vector, true); i++) {
    const at = vector + 4 + i * BLOCK_BYTES
    const start = Number(view.getBigUint64(at, true))
    const length = view.getUint32(at + 8, true) + Number(view.getBigUint64(at + 16, true))
    blocks.push({ start, end: start + length })
  }
  return blocks
}

/** Whether the blocks follow each other up to the footer. Otherwise the footer is damaged, or ends a second file. */
function fillFile(blocks: Block[], footerStart: number): boolean {
  const sorted = blocks.slice().sort((a, b) => a.start - b.start)
  // Without blocks there is only the magic, padded to eight bytes.
  let end = sorted[0]?.start ?? 8
  for (const block of sorted) {
    if (block.start !== end) return false
    end = block.end
  }
  // Old writers leave out the marker that ends the stream, and Flechette writes it twice.
  return [0, 1, 2].includes((footerStart - end) / END_OF_STREAM.length)
}

/** A `Message` of Arrow's Message.fbs, whose header points into the copy of the footer that follows it. */
function schemaMessage(footer: Uint8Array, schema: number): Uint8Array {
  const PREFIX = 8
  const VTABLE = PREFIX + 4
  const TABLE = VTABLE + 12
  const FOOTER = TABLE + 16
  const VERSION_5 = 4
  const SCHEMA_HEADER = 1

  const message = new Uint8Array(FOOTER + 8 * Math.ceil(footer.length / 8))
  const view = viewOf(message)
  view.setInt32(0, -1)
  view.setUint32(4, message.length - PREFIX, true)
  view.setUint32(PREFIX, TABLE - PREFIX, true)
  // The sizes of the vtable and the table, then where the table has version, header_type and header.
  for (const [i, entry] of [10, 12, 8, 10, 4].entries()) view.setUint16(VTABLE + 2 * i, entry, true)
  view.setInt32(TABLE, TABLE - VTABLE, true)
  view.setUint32(TABLE + 4, FOOTER + schema - (TABLE + 4), true)
  view.setUint16(TABLE + 8, VERSION_5, true)
  view.setUint8(TABLE + 10, SCHEMA_HEADER)
  message.set(footer, FOOTER)
  return message
}
