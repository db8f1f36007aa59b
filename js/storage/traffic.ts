// Counts the requests and bytes of one call, and refuses those that would pass the caller's limits.
import { LakeError } from '../errors.js'

export interface TrafficLimits {
  maxRequests?: number
  maxBytes?: number
}

const overLimit = (option: keyof TrafficLimits, limit: number, unit: string) =>
  new LakeError('LIMIT', `The call needs more than ${limit} ${unit} (${option}). Ask for less, or raise that`)

export class Traffic {
  /** Each try counts. */
  requests = 0
  /** Sent and received. */
  bytes = 0
  /** Grows whenever a store gives a final answer, or a part of one. */
  progress = 0
  /** Bytes that requests in flight are known to bring. */
  #expected = 0
  readonly #maxRequests: number
  readonly #maxBytes: number

  constructor({ maxRequests = Infinity, maxBytes = Infinity }: TrafficLimits = {}) {
    this.#maxRequests = maxRequests
    this.#maxBytes = maxBytes
  }

  /** The bytes that no request has a claim on. */
  get bytesLeft(): number {
    return this.#maxBytes - this.bytes - this.#expected
  }

  /** Counts a request that is about to be sent, and sets aside the bytes that it is known to move. */
  admit(bytes: number): void {
    if (this.requests >= this.#maxRequests) throw overLimit('maxRequests', this.#maxRequests, 'requests')
    this.expect(bytes)
    this.requests++
  }

  /** Sets bytes aside, or gives them back if the number is negative. */
  expect(bytes: number): void {
    if (bytes > this.bytesLeft) throw this.overBytes()
    this.#expected += bytes
  }

  overBytes(): LakeError {
    return overLimit('maxBytes', this.#maxBytes, 'bytes')
  }

  /** Counts bytes that were set aside. */
  move(bytes: number): void {
    this.#expected -= bytes
    this.bytes += bytes
  }
}
