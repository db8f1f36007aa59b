// Writes a FlatBuffer, in which Arrow keeps its metadata. Offsets may only point forwards, so each table is followed by
// what it refers to. Every field has an aligned slot of eight bytes, which in little-endian order suits any scalar.

/** A table's fields, in the order in which its schema declares them. An undefined one is left out. */
export type FlatTable = (FlatValue | undefined)[]

type FlatValue =
  | number
  | string
  | { table: FlatTable }
  | { tables: FlatTable[] }
  /** A vector of structs of two 64-bit integers each. */
  | { pairs: [number, number][] }

const SLOT_BYTES = 8
const utf8 = new TextEncoder()

/** The result's length is a multiple of eight. */
export function flatBuffer(root: FlatTable): Uint8Array {
  const writer = new Writer()
  writer.field(writer.claim(SLOT_BYTES), { table: root })
  return writer.finish()
}

class Writer {
  #bytes = new Uint8Array(256)
  #view = new DataView(this.#bytes.buffer)
  #length = 0

  finish(): Uint8Array {
    return this.#bytes.subarray(0, this.#length)
  }

  /** Gives the aligned position of `size` zeros. It may replace the buffer, so call it before using that. */
  claim(size: number): number {
    const at = this.#length
    this.#length += SLOT_BYTES * Math.ceil(size / SLOT_BYTES)
    if (this.#length > this.#bytes.length) {
      const larger = new Uint8Array(2 * this.#length)
      larger.set(this.#bytes)
      this.#bytes = larger
      this.#view = new DataView(larger.buffer)
    }
    return at
  }

  /** Stores a scalar at `at`, or the offset of anything else. */
  field(at: number, value: FlatValue): void {
    if (typeof value === 'number') {
      this.#view.setBigInt64(at, BigInt(value), true)
      return
    }
    const target = this.#object(value)
    this.#view.setUint32(at, target - at, true)
  }

  #object(value: Exclude<FlatValue, number>): number {
    if (typeof value === 'string') {
      const text = utf8.encode(value)
      // A zero byte ends it.
      const vector = this.#vector(text.length, text.length + 1)
      this.#bytes.set(text, vector + 4)
      return vector
    }
    if ('tables' in value) {
      const vector = this.#vector(value.tables.length, 4 * value.tables.length)
      for (const [i, table] of value.tables.entries()) this.field(vector + 4 + 4 * i, { table })
      return vector
    }
    if ('pairs' in value) {
      const vector = this.#vector(value.pairs.length, 16 * value.pairs.length)
      for (const [i, number] of value.pairs.flat().entries()) this.field(vector + 4 + 8 * i, number)
      return vector
    }
    return this.#table(value.table)
  }

  /** Gives the position of the count, which is placed so that the items after it are aligned. */
  #vector(count: number, size: number): number {
    const vector = this.claim(SLOT_BYTES + size) + 4
    this.#view.setUint32(vector, count, true)
    return vector
  }

  #table(fields: FlatTable): number {
    const vtableBytes = 4 + 2 * fields.length
    const tableBytes = SLOT_BYTES * (1 + fields.length)
    const vtable = this.claim(vtableBytes)
    const table = this.claim(tableBytes)
    this.#view.setUint16(vtable, vtableBytes, true)
    this.#view.setUint16(vtable + 2, tableBytes, true)
    this.#view.setInt32(table, table - vtable, true)

    for (const [i, value] of fields.entries()) {
      if (value === undefined) continue
      const slot = SLOT_BYTES * (1 + i)
      this.#view.setUint16(vtable + 4 + 2 * i, slot, true)
      this.field(table + slot, value)
    }
    return table
  }
}
