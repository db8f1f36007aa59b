// Reads an Arrow IPC record batch as the engine writes it: uncompressed and without dictionaries.
import { fieldOf, follow } from './flatbuffer.js'

type ArrayType<T> = { new (buffer: ArrayBufferLike, offset: number, length: number): T; BYTES_PER_ELEMENT: number }

/** The continuation marker and the metadata's length. */
const PREFIX = 8
/** Field numbers in Arrow's Message.fbs. */
const MESSAGE_HEADER = 2
const [BATCH_LENGTH, BATCH_NODES, BATCH_BUFFERS] = [0, 1, 2]
/** A node and a buffer are each two 64-bit numbers. */
const ENTRY = 16

/** Hands out a batch's nodes and buffers in the order they are stored: depth first, column by column. */
export class Batch {
  readonly rows: number
  readonly #view: DataView
  readonly #body: number
  #node: number
  #buffer: number

  constructor(message: Uint8Array) {
    // Typed arrays over the body need its alignment.
    const bytes = message.byteOffset % 8 === 0 ? message : message.slice()
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length)
    const batch = follow(view, fieldOf(view, follow(view, PREFIX), MESSAGE_HEADER))
    const length = fieldOf(view, batch, BATCH_LENGTH)
    this.rows = length && view.getUint32(length, true)
    this.#view = view
    this.#body = bytes.byteOffset + PREFIX + view.getUint32(4, true)
    this.#node = follow(view, fieldOf(view, batch, BATCH_NODES)) + 4
    this.#buffer = follow(view, fieldOf(view, batch, BATCH_BUFFERS)) + 4
  }

  nextNode(): { length: number; nulls: number } {
    const at = this.#node
    this.#node += ENTRY
    return { length: this.#view.getUint32(at, true), nulls: this.#view.getUint32(at + 8, true) }
  }

  nextBuffer<T>(Type: ArrayType<T>): T {
    const at = this.#buffer
    this.#buffer += ENTRY
    const length = Math.floor(this.#view.getUint32(at + 8, true) / Type.BYTES_PER_ELEMENT)
    return new Type(this.#view.buffer, this.#body + this.#view.getUint32(at, true), length)
  }
}
