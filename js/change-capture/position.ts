// A change's place in the source's log, and the order of two such places.
import { isDate } from '../options.js'
import { nanosOf } from '../rows/instants.js'

export interface Position {
  /** What the `orderBy` column gets. */
  stored: unknown
  /** What the changes of one batch are ordered by, the most significant part first. */
  order: (bigint | string)[]
}

export function comparePositions(a: Position, b: Position): number {
  for (const [i, part] of a.order.entries()) {
    const other = b.order[i]
    if (other !== undefined && part !== other) return part < other ? -1 : 1
  }
  return 0
}

const NUMBER = /^([+-]?)(?=\.?\d)(\d*)\.?(\d*)(?:e([+-]?\d{1,3}))?$/i
/** Numbers are compared as integers of this many decimal places, the most that a decimal has. */
const PLACES = 38
const TIMESTAMP = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d)?$/

/** A value of a column as a position. Text that spells a number or a time is ordered as one: '9' comes before '10'. */
export function positionOf(value: unknown): Position | undefined {
  if (value == null || value === '') return undefined
  return { stored: value, order: [sortable(value)] }
}

function sortable(value: unknown): bigint | string {
  if (isDate(value) && !Number.isNaN(value.getTime())) return nanosOf(value)
  const text = String(value)

  const [isNumber, sign, whole, decimals = '', exponent = '0'] = NUMBER.exec(text) ?? []
  if (isNumber) {
    const digits = BigInt(`${sign}${whole}${decimals}`)
    const shift = BigInt(PLACES + Number(exponent) - decimals.length)
    return shift < 0n ? digits / 10n ** -shift : digits * 10n ** shift
  }

  const [, day, clock, fraction = '', zone = 'Z'] = TIMESTAMP.exec(text) ?? []
  const ms = day ? Date.parse(`${day}T${clock}${zone}`) : Number.NaN
  return Number.isNaN(ms) ? text : BigInt(ms) * 1_000_000n + BigInt(fraction.padEnd(9, '0'))
}
