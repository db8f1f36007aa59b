// Writes rows as the tagged values that the engine reads: a tag byte, then little-endian contents.
import { classOf, describe, hasLoneSurrogate, invalid } from '../options.js'
import { nanosOf } from '../rows/instants.js'
import { maxRowBytes, rowTooLarge } from './limits.js'

const Tag = {
  null: 0,
  false: 1,
  true: 2,
  number: 3,
  long: 4,
  string: 5,
  bytes: 6,
  array: 7,
  map: 8,
  newShape: 9,
  knownShape: 10,
  decimal: 11,
  instant: 12,
  spelling: 16,
  announcement: 17,
} as const

/** What a row's text may stand for. `Spelling` in the engine says what each allows. */
const Spelling = { json: 0, text: 1 } as const
type Spelling = (typeof Spelling)[keyof typeof Spelling]

/** Rows from a source that sends numbers as text. */
export const textRows = new WeakSet<object>()

/** Marks the number objects of apache-arrow, which are typed arrays of words. */
const ARROW_NUMBER = Symbol.for('isArrowBigNum')
const GIVE_THE_TABLE = 'Give the Arrow table itself as the data'

/** Says what is wrong with a value, and gathers its column on the way out. */
class Unwritable extends Error {
  readonly path: string[] = []
}

class TooLarge extends Unwritable {}

/** A piece that tells the engine the length of the next one. */
export function announcement(length: number): Uint8Array {
  const bytes = Uint8Array.of(Tag.announcement, 0, 0, 0, 0)
  new DataView(bytes.buffer).setUint32(1, length, true)
  return bytes
}

/** A tree of the key lists that a chunk has spelled out. */
interface Shape {
  number?: number
  next: Map<string, Shape>
}

const MAX_DEPTH = 100
/** Up to this length, a loop over ASCII text beats a call to the encoder. */
const SHORT_TEXT = 64
/** Text is given room for three bytes a character, but for no more than this beyond one. */
const TEXT_SLACK = 64 << 10
const utf8 = new TextEncoder()

const roomFor = (characters: number) => characters + Math.min(2 * characters, TEXT_SLACK)

/** What to do about a value that is no row. */
function adviceFor(row: unknown): string {
  if (typeof row === 'string') return '. Parse CSV or JSON text into objects first'
  return classOf(row) === 'Row' ? `. ${GIVE_THE_TABLE}` : ''
}

/** From more than `Object.prototype`, of whichever realm. */
function inherits(object: object): boolean {
  const parent = Object.getPrototypeOf(object)
  return parent !== null && Object.getPrototypeOf(parent) !== null
}

export class ValueWriter {
  #bytes = new Uint8Array(4096)
  #view = new DataView(this.#bytes.buffer)
  #length = 0
  /** The length that the current row must not pass. */
  #limit = Number.POSITIVE_INFINITY
  #shapes: Shape = { next: new Map() }
  #shapeCount = 0
  #rows = 0
  #spelling: Spelling = Spelling.json

  /** Bytes written since the last `take`. */
  get length(): number {
    return this.#length
  }

  /** Counts rows that were sent in another way, so that messages give the right number for later ones. */
  skipRows(count: number): void {
    this.#rows += count
  }

  row(row: unknown): void {
    if (classOf(row) !== 'Object') {
      throw invalid(`Row ${this.#rows} must be a plain object, not ${describe(row)}${adviceFor(row)}`)
    }
    this.#limit = this.#length + maxRowBytes() + TEXT_SLACK
    this.#spell(textRows.has(row as object) ? Spelling.text : Spelling.json)
    try {
      this.#object(row as Record<string, unknown>, 0)
    } catch (error) {
      if (!(error instanceof Unwritable)) throw error
      const column = error.path.length > 0 ? `, column "${error.path.slice(0, 8).join('.')}"` : ''
      const place = `Row ${this.#rows}${column}`
      throw error instanceof TooLarge ? rowTooLarge(place) : invalid(`${place}: ${error.message}`)
    }
    this.#rows++
  }

  /** Ends the chunk. */
  take(): Uint8Array {
    const chunk = this.#bytes.slice(0, this.#length)
    this.#length = 0
    this.#shapes = { next: new Map() }
    this.#shapeCount = 0
    this.#spelling = Spelling.json
    return chunk
  }

  #spell(spelling: Spelling): void {
    if (spelling === this.#spelling) return
    this.#spelling = spelling
    const at = this.#tag(Tag.spelling, 1)
    this.#bytes[at] = spelling
  }

  #value(value: unknown, depth: number): void {
    if (typeof value === 'string') {
      this.#tag(Tag.string)
      this.#text(value)
    } else if (typeof value === 'number') {
      const at = this.#tag(Tag.number, 8)
      this.#view.setFloat64(at, value, true)
    } else if (typeof value === 'bigint') {
      if (BigInt.asIntN(64, value) === value) this.#long(Tag.long, value)
      else this.#wholeDecimal(value)
    } else if (typeof value === 'boolean') this.#tag(value ? Tag.true : Tag.false)
    else if (value == null) this.#tag(Tag.null)
    else this.#composite(value, depth + 1)
  }

  #composite(value: unknown, depth: number): void {
    if (depth > MAX_DEPTH) throw new Unwritable(`the value contains itself, or is nested more than ${MAX_DEPTH} deep`)
    const kind = classOf(value)
    if (kind === 'Object') this.#object(value as Record<string, unknown>, depth)
    else if (kind === 'Date' && !Number.isNaN(Number(value))) this.#wide(Tag.instant, nanosOf(value as Date))
    else if (kind === 'Uint8Array') this.#binary(value as Uint8Array)
    else if (kind === 'ArrayBuffer') this.#binary(new Uint8Array(value as ArrayBuffer))
    else if (kind === 'Map') {
      const map = value as Map<unknown, unknown>
      this.#counted(Tag.map, map.size)
      for (const entry of map) for (const part of entry) this.#value(part, depth)
    } else if (kind.endsWith('Array')) {
      const items = value as unknown[]
      if (ARROW_NUMBER in items) {
        throw new Unwritable(`an Arrow decimal or wide integer does not say what its scale is. ${GIVE_THE_TABLE}`)
      }
      this.#counted(Tag.array, items.length)
      for (const item of items) this.#value(item, depth)
    } else {
      const isArrow = kind === 'Row' || /Vector(<|$)/.test(kind)
      throw new Unwritable(`${describe(value)} cannot be stored${isArrow ? `. ${GIVE_THE_TABLE}` : ''}`)
    }
  }

  #object(object: Record<string, unknown>, depth: number): void {
    let keys = Object.keys(object)
    if (keys.length === 0 && inherits(object)) {
      throw new Unwritable('the object has no properties of its own. Copy its values into a plain object')
    }
    let values = Object.values(object)
    if (values.includes(undefined)) {
      keys = keys.filter((_, i) => values[i] !== undefined)
      values = values.filter(value => value !== undefined)
    }
    this.#shape(keys)
    let i = 0
    try {
      for (; i < keys.length; i++) this.#value(values[i], depth)
    } catch (error) {
      if (error instanceof Unwritable) error.path.unshift(keys[i] as string)
      throw error
    }
  }

  #shape(keys: string[]): void {
    let shape = this.#shapes
    for (const key of keys) {
      let next = shape.next.get(key)
      if (!next) {
        next = { next: new Map() }
        shape.next.set(key, next)
      }
      shape = next
    }
    if (shape.number !== undefined) {
      this.#counted(Tag.knownShape, shape.number)
      return
    }
    shape.number = this.#shapeCount++
    this.#counted(Tag.newShape, keys.length)
    for (const key of keys) this.#text(key)
  }

  #wholeDecimal(value: bigint): void {
    this.#wide(Tag.decimal, value)
    const scaleAt = this.#claim(1)
    this.#bytes[scaleAt] = 0
  }

  #counted(tag: number, count: number): void {
    const at = this.#tag(tag, 4)
    this.#view.setInt32(at, count, true)
  }

  #long(tag: number, value: bigint): void {
    const at = this.#tag(tag, 8)
    this.#view.setBigInt64(at, value, true)
  }

  #wide(tag: number, value: bigint): void {
    if (BigInt.asIntN(128, value) !== value) throw new Unwritable('the number has more than 38 digits')
    const at = this.#tag(tag, 16)
    this.#view.setBigInt64(at, value, true)
    this.#view.setBigInt64(at + 8, value >> 64n, true)
  }

  #binary(value: Uint8Array): void {
    this.#counted(Tag.bytes, value.length)
    const at = this.#claim(value.length)
    this.#bytes.set(value, at)
  }

  #text(value: string): void {
    const start = this.#claim(4 + roomFor(value.length)) + 4
    const bytes = this.#bytes
    let length = 0
    if (value.length <= SHORT_TEXT) {
      for (; length < value.length && value.charCodeAt(length) < 0x80; length++) {
        bytes[start + length] = value.charCodeAt(length)
      }
    }
    if (length < value.length) {
      length = this.#encode(value, start)
      if (length > value.length && hasLoneSurrogate(value)) {
        throw new Unwritable('the text holds half of a surrogate pair, which UTF-8 cannot store')
      }
    }
    this.#view.setUint32(start - 4, length, true)
    this.#length = start + length
  }

  /** Writes UTF-8 into the room claimed from `start` on, and claims more while needed. Gives its length. */
  #encode(value: string, start: number): number {
    let end = start
    for (let rest = value; ; this.#claim(roomFor(rest.length))) {
      const { read, written } = utf8.encodeInto(rest, this.#bytes.subarray(end, this.#length))
      end += written
      if (read === rest.length) return end - start
      rest = rest.slice(read)
      this.#length = end
    }
  }

  /** Writes one byte, and gives the position of the `size` bytes that follow it. */
  #tag(tag: number, size = 0): number {
    const at = this.#claim(1 + size)
    this.#bytes[at] = tag
    return at + 1
  }

  /** Gives the position of `size` more bytes. It may replace the buffer, so call it before using that. */
  #claim(size: number): number {
    const at = this.#length
    this.#length += size
    if (this.#length > this.#limit) throw new TooLarge()
    if (this.#length > this.#bytes.length) {
      const larger = new Uint8Array(Math.max(this.#length, 2 * this.#bytes.length))
      larger.set(this.#bytes)
      this.#bytes = larger
      this.#view = new DataView(larger.buffer)
    }
    return at
  }
}
