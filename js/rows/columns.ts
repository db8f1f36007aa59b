// Turns a record batch into JavaScript values.
import type { Column } from '../engine/calls.generated.js'
import { LakeError } from '../errors.js'
import type { Row } from '../types.js'
import { Batch } from './batch.js'
import { exactDate } from './instants.js'
import { type Getter, toObjects } from './objects.js'
import {
  base64,
  dateText,
  decimalText,
  floorDivide,
  smallDecimalText,
  timestampText,
  timeText,
  uuidText,
} from './text.js'

const utf8 = new TextDecoder('utf-8', { ignoreBOM: true })
const UUID_BYTES = 16
const WORD = 2 ** 32
/** Under this upper word, a 64-bit integer and its thousandth are exact enough in a double. */
const SMALL_UPPER_WORD = 2 ** 20
const LAST_DATE_MS = 8.64e15

const isSet = (bits: Uint8Array, i: number) => ((bits[i >> 3] as number) & (1 << (i & 7))) !== 0

export function decodeRows(message: Uint8Array, columns: Column[], json: boolean): Row[] {
  const batch = new Batch(message)
  return decodeStruct(batch, columns, batch.rows, json)
}

function decodeStruct(batch: Batch, fields: Column[], length: number, json: boolean): Row[] {
  const names = fields.map(field => field.name)
  const getters = fields.map(field => nextColumn(batch, field, json).get)
  return toObjects(names, getters, length)
}

function decodeColumn(batch: Batch, column: Column, json: boolean): unknown[] {
  const { length, get } = nextColumn(batch, column, json)
  const values = new Array<unknown>(length)
  for (let i = 0; i < length; i++) values[i] = get(i)
  return values
}

function nextColumn(batch: Batch, column: Column, json: boolean): { length: number; get: Getter } {
  const { length, nulls } = batch.nextNode()
  if (column.kind === 'void') return { length, get: () => null }
  const validity = batch.nextBuffer(Uint8Array)
  const get = getter(batch, column, length, json)
  return { length, get: nulls === 0 ? get : i => (isSet(validity, i) ? get(i) : null) }
}

/** For the values that are not null. */
function getter(batch: Batch, column: Column, length: number, json: boolean): Getter {
  const { kind, children } = column
  switch (kind) {
    case 'boolean': {
      const bits = batch.nextBuffer(Uint8Array)
      return i => isSet(bits, i)
    }
    case 'byte':
      return element(batch.nextBuffer(Int8Array))
    case 'short':
      return element(batch.nextBuffer(Int16Array))
    case 'int':
      return element(batch.nextBuffer(Int32Array))
    case 'long': {
      const longs = batch.nextBuffer(BigInt64Array)
      return json ? i => String(longs[i]) : i => longs[i]
    }
    case 'float':
    case 'double': {
      const floats = kind === 'float' ? batch.nextBuffer(Float32Array) : batch.nextBuffer(Float64Array)
      return json ? i => (Number.isFinite(floats[i]) ? floats[i] : String(floats[i])) : i => floats[i]
    }
    case 'decimal':
      return decimals(batch.nextBuffer(Int32Array), column.scale)
    case 'date': {
      const days = batch.nextBuffer(Int32Array)
      return json ? i => dateText(days[i] as number) : i => toDate((days[i] as number) * 86_400_000, column)
    }
    case 'time': {
      const micros = batch.nextBuffer(BigInt64Array)
      return i => timeText(Number(micros[i]))
    }
    case 'timestamp':
    case 'timestamp_ntz':
    case 'timestamp_ns':
    case 'timestamp_ntz_ns':
      return timestamps(batch.nextBuffer(BigInt64Array), column, json)
    case 'string':
      return strings(batch.nextBuffer(Int32Array), batch.nextBuffer(Uint8Array), length)
    case 'binary': {
      const [offsets, bytes] = [batch.nextBuffer(Int32Array), batch.nextBuffer(Uint8Array)]
      return json ? i => base64(bytes.subarray(offsets[i], offsets[i + 1])) : slices(offsets, bytes)
    }
    case 'uuid':
    case 'fixed': {
      const bytes = batch.nextBuffer(Uint8Array)
      const width = kind === 'uuid' ? UUID_BYTES : column.width
      const convert = kind === 'uuid' ? uuidText : json ? base64 : (value: Uint8Array) => value.slice()
      return i => convert(bytes.subarray(i * width, (i + 1) * width))
    }
    case 'struct':
      return element(decodeStruct(batch, children, length, json))
    case 'list':
      return slices(batch.nextBuffer(Int32Array), decodeColumn(batch, children[0] as Column, json))
    case 'map':
      return maps(batch, children, json)
    default:
      throw new LakeError('UNSUPPORTED', `Column "${column.name}" of type ${kind} can be read only as Arrow`)
  }
}

function element(values: ArrayLike<unknown>): Getter {
  return i => values[i]
}

function slices<T>(offsets: Int32Array, values: { slice(start?: number, end?: number): T }): (index: number) => T {
  return i => values.slice(offsets[i], offsets[i + 1])
}

function maps(batch: Batch, children: Column[], json: boolean): Getter {
  const offsets = batch.nextBuffer(Int32Array)
  // The struct of entries, which is never null.
  batch.nextNode()
  batch.nextBuffer(Uint8Array)
  const [keys = [], values = []] = children.map(child => decodeColumn(batch, child, json))
  const pairs = keys.map((key, i): [unknown, unknown] => [key, values[i]])
  const entries = slices(offsets, pairs)
  return json ? entries : i => new Map(entries(i))
}

/** One call to the decoder for the whole column costs far less than one for each value. */
function strings(offsets: Int32Array, bytes: Uint8Array, length: number): Getter {
  const used = bytes.subarray(0, offsets[length] ?? 0)
  const text = utf8.decode(used)
  const units = text.length === used.length ? offsets : utf16Offsets(offsets, used)
  return i => text.slice(units[i], units[i + 1])
}

function utf16Offsets(offsets: Int32Array, bytes: Uint8Array): Int32Array {
  let at = 0
  let units = 0
  return offsets.map(end => {
    for (; at < end; at++) {
      const byte = bytes[at] as number
      if ((byte & 0xc0) !== 0x80) units += byte >= 0xf0 ? 2 : 1
    }
    return units
  })
}

function decimals(words: Int32Array, scale: number): Getter {
  const halves = new BigInt64Array(words.buffer, words.byteOffset, words.length >> 1)
  const smallText = smallDecimalText(scale)
  return i => {
    const upper = words[4 * i + 1] as number
    const sign = upper >> 31
    if (words[4 * i + 2] === sign && words[4 * i + 3] === sign && Math.abs(upper) < SMALL_UPPER_WORD) {
      return smallText(upper * WORD + ((words[4 * i] as number) >>> 0))
    }
    return decimalText(((halves[2 * i + 1] as bigint) << 64n) + BigInt.asUintN(64, halves[2 * i] as bigint), scale)
  }
}

function timestamps(ticks: BigInt64Array, column: Column, json: boolean): Getter {
  const nanos = column.kind.endsWith('_ns')
  if (json) {
    const zone = column.kind.includes('_ntz') ? '' : 'Z'
    return i => timestampText(ticks[i] as bigint, nanos ? 9 : 6) + zone
  }
  const words = new Int32Array(ticks.buffer, ticks.byteOffset, ticks.length * 2)
  return i => {
    const upper = words[2 * i + 1] as number
    if (nanos || Math.abs(upper) >= SMALL_UPPER_WORD) {
      const instant = (ticks[i] as bigint) * (nanos ? 1n : 1000n)
      const ms = floorDivide(instant, 1_000_000n)
      return toDate(Number(ms), column, Number(instant - ms * 1_000_000n))
    }
    const micros = upper * WORD + ((words[2 * i] as number) >>> 0)
    const ms = Math.floor(micros / 1000)
    return exactDate(ms, ((micros - ms * 1000) * 1000) | 0)
  }
}

function toDate(ms: number, column: Column, nanos = 0): Date {
  if (Math.abs(ms) <= LAST_DATE_MS) return exactDate(ms, nanos)
  const advice = 'Scan with json: true, or read it as Arrow'
  throw new LakeError('UNSUPPORTED', `Column "${column.name}" holds a time too far away for a Date. ${advice}`)
}
