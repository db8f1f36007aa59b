// Undoes the encodings of Kafka Connect's JSON converter, which only a message's schema names.
import { isObject } from '../options.js'
import { dateText, decimalText, timestampText } from '../rows/text.js'
import type { Row } from '../types.js'

/** A field of a Kafka Connect schema. */
export interface ConnectField {
  field?: string
  type?: string
  name?: string
  parameters?: { scale?: string }
  fields?: ConnectField[]
  items?: ConnectField
  values?: ConnectField
}

const NANOS_PER_SECOND = 1_000_000_000n
const SECONDS_PER_DAY = 86_400
const NAMESPACE = /^(io\.debezium\.(time|data)|org\.apache\.kafka\.connect\.data)\./

export function exactInteger(value: unknown): bigint {
  if (typeof value === 'number' && !Number.isSafeInteger(value)) {
    throw new Error(`JSON.parse has rounded ${value}; parse such numbers as bigint or as text`)
  }
  return BigInt(value as number)
}

const fromBase64 = (value: unknown) => Uint8Array.from(atob(String(value)), letter => letter.charCodeAt(0))

function decimal(value: unknown, scale: number): string {
  const bytes = fromBase64(value)
  const digits = bytes.reduce((sum, byte) => (sum << 8n) | BigInt(byte), 0n)
  const unscaled = BigInt.asIntN(bytes.length * 8, digits)
  // Oracle's NUMBER may be rounded to tens or more.
  return scale < 0 ? String(unscaled * 10n ** BigInt(-scale)) : decimalText(unscaled, scale)
}

/** MySQL's TIME may be negative or longer than a day. Only a `string` column takes the text of those. */
function clock(nanos: bigint): string {
  if (nanos < 0n) return `-${clock(-nanos)}`
  const seconds = nanos / NANOS_PER_SECOND
  const parts = [seconds / 3600n, (seconds / 60n) % 60n, seconds % 60n].map(part => String(part).padStart(2, '0'))
  const fraction = String(nanos % NANOS_PER_SECOND).padStart(9, '0')
  return `${parts.join(':')}.${fraction}`.replace(/(\.000000)?000$/, '')
}

/** A time of day with an offset, as that time in UTC. */
function utcClock(text: string): string {
  const [, time, fraction = '', zone] = /^(\d\d:\d\d(?::\d\d)?)(\.\d+)?(Z|[+-]\d\d:\d\d)$/.exec(text) ?? []
  if (zone === 'Z') return `${time}${fraction}`
  // On the second day, so that no offset makes it negative.
  const seconds = Date.parse(`1970-01-02T${time}${zone}`) / 1000
  return Number.isNaN(seconds) ? text : `${clock(BigInt(seconds % SECONDS_PER_DAY) * NANOS_PER_SECOND)}${fraction}`
}

/**
 * By the schema's name, without its namespace. The other time types need nothing: `ZonedTimestamp`, `IsoTimestamp`
 * and `Interval` are ISO 8601 text, and `Year`, `MicroDuration` and `NanoDuration` are counts.
 */
const DECODERS = new Map<string, (value: unknown, schema: ConnectField) => unknown>([
  ['Date', value => dateText(Number(value))],
  ['IsoDate', value => String(value).replace(/Z$/, '')],
  ['Time', value => clock(exactInteger(value) * 1_000_000n)],
  ['MicroTime', value => clock(exactInteger(value) * 1000n)],
  ['NanoTime', value => clock(exactInteger(value))],
  ['IsoTime', value => utcClock(String(value))],
  ['ZonedTime', value => utcClock(String(value))],
  ['Timestamp', value => new Date(Number(value))],
  ['MicroTimestamp', value => timestampText(exactInteger(value), 6)],
  ['NanoTimestamp', value => timestampText(exactInteger(value), 9)],
  [
    'Decimal',
    (value, { parameters }) => (typeof value === 'string' ? decimal(value, Number(parameters?.scale)) : value),
  ],
  ['VariableScaleDecimal', value => decimal((value as Row).value, Number((value as Row).scale))],
])

const UNAVAILABLE = '__debezium_unavailable_value'
const UNAVAILABLE_BYTES = Array.from(UNAVAILABLE, letter => letter.charCodeAt(0))
/** As text, bytes in base64 and in hex, a UUID made from those, and an `hstore`. */
const STAND_INS = [
  UNAVAILABLE,
  btoa(UNAVAILABLE),
  UNAVAILABLE_BYTES.map(byte => byte.toString(16)).join(''),
  'b68a35a7-17ad-35b3-af2a-ae46edb4545a',
  JSON.stringify({ [UNAVAILABLE]: UNAVAILABLE }),
]

/** Debezium writes a stand-in of the column's type for a large value that the source did not log. */
export function isStandIn(value: unknown): boolean {
  if (!Array.isArray(value)) return STAND_INS.includes(value as string)
  return value.length === UNAVAILABLE_BYTES.length && value.every((item, i) => item === UNAVAILABLE_BYTES[i])
}

export function connectValue(value: unknown, schema: ConnectField | undefined): unknown {
  if (isStandIn(value)) throw new Error('an unchanged value was left out; set REPLICA IDENTITY FULL')
  if (value == null) return value
  const decode = DECODERS.get(schema?.name?.replace(NAMESPACE, '') ?? '')
  if (schema && decode) return decode(value, schema)
  if (schema?.type === 'bytes') return fromBase64(value)
  if (Array.isArray(value)) return value.map(item => connectValue(item, schema?.items))
  if (!isObject(value)) return value
  const fieldOf = (name: string) => schema?.values ?? schema?.fields?.find(field => field.field === name)
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, connectValue(item, fieldOf(name))]))
}
