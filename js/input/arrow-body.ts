// Lays out some rows of apache-arrow's arrays as the body of one IPC record batch ("Physical Memory Layout" in Arrow's
// columnar format). The bytes of values are never decoded; only offsets and bitmaps are made anew.
//
// A body holds its own rows and nothing else, so that a table of any size can be sent in bounded memory. That is why
// dictionaries and views, whose shared buffers can be as large as the column, give way to the values they point to.
import { LakeError } from '../errors.js'
import { invalid } from '../options.js'
import { type Column, checkType, type DataType, Id } from './arrow-schema.js'

/** apache-arrow's `Data`. In a slice, `offset` still applies to bitmaps; the other buffers are cut already. */
export interface Data {
  type: DataType
  offset: number
  length: number
  nullCount: number
  values: ArrayBufferView & ArrayLike<number | bigint>
  valueOffsets: ArrayLike<number | bigint>
  variadicBuffers: Uint8Array[]
  children: Data[]
  dictionary: { data: Data[] }
  getValid(index: number): boolean
}

/** Consecutive values of one array. Without `data` they are nulls, under which an array may have no bytes at all. */
export interface Run {
  data: Data | undefined
  start: number
  end: number
}

/** Bytes to copy to a position in the body. What no part covers is zero. */
interface Part {
  at: number
  bytes: Uint8Array
}

const VIEW_BYTES = 16
const MAX_INLINE_VIEW_BYTES = 12

const nulls = (count: number): Run => ({ data: undefined, start: 0, end: count })

export class Body {
  /** The length and the null count of each array, depth first. */
  readonly nodes: [length: number, nullCount: number][] = []
  readonly buffers: [offset: number, length: number][] = []
  /** In bytes. */
  length = 0
  readonly #parts: Part[] = []

  /** Adds the array that `given` make up, and its children. Nothing large is copied before `copyTo`. */
  add(column: Column, given: Run[]): void {
    const runs = splitAtNulls(column, given)
    const length = countOf(runs)
    const nullCount = countOf(runs.filter(run => !run.data))
    if (column.isRequired && nullCount > 0) {
      throw new LakeError('SCHEMA_MISMATCH', `Column "${column.name}" of the Arrow table has a map with a null key`)
    }
    this.nodes.push([length, nullCount])
    if (column.typeId === Id.null) return

    this.#addBuffer(nullCount > 0 ? bitmap(runs, () => true) : new Uint8Array())
    if (column.width !== undefined) this.#addFixedWidth(runs, column.width)
    else if (column.typeId === Id.bool) this.#addBuffer(bitmap(runs, booleanAt))
    else if (column.typeId === Id.struct) this.#addMembers(column, runs)
    else if (column.typeId === Id.list || column.typeId === Id.map) this.#addItems(column, runs)
    else this.#addVariableWidth(runs)
  }

  /** `target` must hold zeros. */
  copyTo(target: Uint8Array): void {
    for (const { at, bytes } of this.#parts) target.set(bytes, at)
  }

  #addFixedWidth(runs: Run[], width: number): void {
    let at = this.length
    for (const { data, start, end } of runs) {
      if (data) this.#parts.push({ at, bytes: bytesOf(data.values, start * width, end * width) })
      at += (end - start) * width
    }
    this.#endBuffer(at)
  }

  #addVariableWidth(runs: Run[]): void {
    this.#addBuffer(offsetsOf(runs))
    let at = this.length
    const append = (bytes: Uint8Array) => {
      this.#parts.push({ at, bytes })
      at += bytes.length
    }
    for (const { data, start, end } of runs) {
      if (!data) continue
      if (isView(data)) for (let i = start; i < end; i++) append(viewAt(data, i))
      else append(bytesOf(data.values, offsetAt(data, start), offsetAt(data, end)))
    }
    this.#endBuffer(at)
  }

  #addMembers(column: Column, runs: Run[]): void {
    for (const [i, member] of column.children.entries()) {
      const values = runs.map(({ data, start, end }) => ({ data: data?.children[i], start, end }))
      this.add(member, values)
    }
  }

  #addItems(column: Column, runs: Run[]): void {
    this.#addBuffer(offsetsOf(runs))
    const items: Run[] = []
    for (const { data, start, end } of runs) {
      if (data) items.push({ data: data.children[0], start: offsetAt(data, start), end: offsetAt(data, end) })
    }
    this.add(column.children[0] as Column, items)
  }

  #addBuffer(bytes: Uint8Array): void {
    this.#parts.push({ at: this.length, bytes })
    this.#endBuffer(this.length + bytes.length)
  }

  /** Each buffer starts at a multiple of eight. */
  #endBuffer(end: number): void {
    this.buffers.push([this.length, end - this.length])
    this.length = 8 * Math.ceil(end / 8)
  }
}

const countOf = (runs: Run[]) => runs.reduce((count, run) => count + run.end - run.start, 0)

/** The same values, in runs that are either all null or all present, and that lie in no dictionary-encoded array. */
function splitAtNulls(column: Column, given: Run[]): Run[] {
  const runs: Run[] = []
  let checked: DataType | undefined

  function push(data: Data | undefined, start: number, end: number): void {
    if (data && data.type !== checked) {
      checkType(column, data.type)
      checked = data.type
    }
    const last = runs.at(-1)
    if (last && last.data === data && (!data || last.end === start)) last.end += end - start
    else runs.push({ data, start, end })
  }

  function split({ data, start, end }: Run): void {
    if (start === end) return
    if (!data || data.type.typeId === Id.null) push(undefined, start, end)
    else if (data.type.typeId === Id.dictionary) for (let i = start; i < end; i++) split(entryAt(data, i))
    else if (data.nullCount === 0) push(data, start, end)
    else for (let i = start; i < end; i++) push(data.getValid(i) ? data : undefined, i, i + 1)
  }

  given.forEach(split)
  return runs
}

/** The entry that a key stands for. A dictionary that grew by deltas has several chunks. */
function entryAt(keys: Data, index: number): Run {
  if (!keys.getValid(index)) return nulls(1)
  let start = Number(keys.values[index])
  for (const data of keys.dictionary.data) {
    if (start >= 0 && start < data.length) return { data, start, end: start + 1 }
    start -= data.length
  }
  throw invalid('The Arrow table has a key that its dictionary lacks')
}

/** One bit for each value, which is clear for a null. */
function bitmap(runs: Run[], isSet: (data: Data, index: number) => boolean): Uint8Array {
  const bits = new Uint8Array(Math.ceil(countOf(runs) / 8))
  let at = 0
  for (const { data, start, end } of runs) {
    for (let i = start; i < end; i++, at++) {
      if (data && isSet(data, i)) bits[at >> 3] = (bits[at >> 3] as number) | (1 << (at & 7))
    }
  }
  return bits
}

function booleanAt({ values, offset }: Data, index: number): boolean {
  const bit = offset + index
  return ((values[bit >> 3] as number) & (1 << (bit & 7))) !== 0
}

/** The 32-bit offsets of the values once they are joined, from zero. */
function offsetsOf(runs: Run[]): Uint8Array {
  const offsets = new Int32Array(countOf(runs) + 1)
  let at = 0
  let total = 0
  for (const { data, start, end } of runs) {
    for (let i = start; i < end; i++) {
      if (data) total += isView(data) ? viewAt(data, i).length : offsetAt(data, i + 1) - offsetAt(data, i)
      offsets[++at] = total
    }
  }
  return new Uint8Array(offsets.buffer)
}

/** Where a value starts among its array's bytes or items. */
function offsetAt({ type, valueOffsets }: Data, index: number): number {
  return type.typeId === Id.fixedSizeList ? index * type.listSize : Number(valueOffsets[index])
}

const isView = ({ type }: Data) => type.typeId === Id.utf8View || type.typeId === Id.binaryView

/** A view has a length, and then either the value, or a prefix, the number of a buffer and an offset into that. */
function viewAt({ values, variadicBuffers }: Data, index: number): Uint8Array {
  const view = bytesOf(values, index * VIEW_BYTES, (index + 1) * VIEW_BYTES)
  const words = new DataView(view.buffer, view.byteOffset, VIEW_BYTES)
  const length = words.getInt32(0, true)
  if (length <= MAX_INLINE_VIEW_BYTES) return bytesOf(view, 4, 4 + length)
  const start = words.getInt32(12, true)
  return bytesOf(variadicBuffers[words.getInt32(8, true)], start, start + length)
}

/** Checks the range, as a buffer is often a window on a larger one. */
function bytesOf(buffer: ArrayBufferView | undefined, start: number, end: number): Uint8Array {
  if (buffer && start >= 0 && start <= end && end <= buffer.byteLength) {
    return new Uint8Array(buffer.buffer, buffer.byteOffset + start, end - start)
  }
  throw invalid('The Arrow table has a value that lies outside its buffer')
}
