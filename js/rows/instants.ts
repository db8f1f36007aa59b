// A `Date` holds milliseconds, and a timestamp has three or six digits more. A `Date` that a scan gives keeps those in
// private fields, so that it is written back, and finds its row, exactly. It stays a plain `Date` in all else: it has
// the same prototype and no property, and `deepEqual` and `JSON.stringify` see no difference.
import { timestampText } from './text.js'

const NANOS_PER_MS = 1_000_000n

/** A constructor that returns another object makes its subclass put its private fields on that object. */
class Adopter {
  constructor(target: object) {
    // biome-ignore lint/correctness/noConstructorReturn: that is its purpose
    return target
  }
}

/** Far cheaper for each value than a `WeakMap` or a hidden property. */
class FinerDigits extends Adopter {
  readonly #ms: number
  readonly #nanos: number

  constructor(date: Date, ms: number, nanos: number) {
    super(date)
    this.#ms = ms
    this.#nanos = nanos
  }

  /** A `Date` that has been set to another time means just that time. */
  static of(date: Date): number {
    return #nanos in date && date.#ms === date.getTime() ? date.#nanos : 0
  }
}

/** `nanos` counts from the start of the millisecond `ms`. */
export function exactDate(ms: number, nanos: number): Date {
  const date = new Date(ms)
  if (nanos !== 0) new FinerDigits(date, ms, nanos)
  return date
}

/** The nanoseconds since 1970 of a valid `Date`. */
export function nanosOf(date: Date): bigint {
  const whole = BigInt(date.getTime()) * NANOS_PER_MS
  const finer = FinerDigits.of(date)
  return finer === 0 ? whole : whole + BigInt(finer)
}

/** `toISOString`, with the finer digits if there are any. */
export function instantText(date: Date): string {
  if (FinerDigits.of(date) === 0) return date.toISOString()
  return `${timestampText(nanosOf(date), 9).replace(/000$/, '')}Z`
}
