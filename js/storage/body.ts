// Reply bodies, kept as the chunks in which they arrive.
import { memoryBudget } from '../engine/instance.js'
import { LakeError } from '../errors.js'
import type { Range } from './backend.js'

const HEAD_BYTES = 64
/** `WHOLE_FILE_BYTES` in `src/store/http/reading.rs`. */
const WHOLE_FILE_BYTES = 26 * 2 ** 20

/** How far a host that ignores `Range` is followed to the end of a file: `STREAMED_METADATA_BYTES` in `src/limits.rs`. */
const SKIPPED_BYTES = 512 * 2 ** 20
/** A reply of this size is taken under any budget. */
const SMALL_BODY_BYTES = 8 * 2 ** 20

export const lengthOf = (chunks: Uint8Array[]) => chunks.reduce((length, chunk) => length + chunk.length, 0)

export function copyChunks(chunks: Uint8Array[], target: Uint8Array): void {
  let at = 0
  for (const chunk of chunks) {
    target.set(chunk, at)
    at += chunk.length
  }
}

export function concat(chunks: Uint8Array[]): Uint8Array {
  const bytes = new Uint8Array(lengthOf(chunks))
  copyChunks(chunks, bytes)
  return bytes
}

/** The offsets that a range covers in a file of this size. */
export function bounds(range: Range | undefined, size: number): [start: number, end: number] {
  if (!range) return [0, size]
  if ('suffix' in range) return [Math.max(0, size - range.suffix), size]
  return [Math.min(range.start, size), Math.min(range.end, size)]
}

/** The most of one reply that is taken. A larger one could not fit the budget, and wasm memory never shrinks. */
export const largestBody = () => Math.max(memoryBudget(), SMALL_BODY_BYTES)

/** For a reply that is over its own limit, or over `largestBody`. */
export function tooLarge(what: string, limit = Infinity): LakeError {
  const megabytes = (bytes: number) => `${Math.floor(bytes / 2 ** 20)} MB`
  const reason =
    limit <= largestBody()
      ? `the limit of ${megabytes(limit)} for such a file`
      : `${megabytes(largestBody())}, so it cannot fit the memory budget. Raise that with configure({ memoryBudget })`
  return new LakeError('LIMIT', `${what} is larger than ${reason}`)
}

/** Keeps one range of a stream, or all of it if that is at most `wholeUpTo` bytes. */
export class Body {
  /** Bytes that have arrived. */
  length = 0
  /** The stream has ended, so `length` is its size. */
  isComplete = false
  /** The first few bytes, as text. */
  head = ''
  readonly #chunks: Uint8Array[] = []
  #dropped = 0

  constructor(
    readonly range: Range,
    readonly wholeUpTo = 0,
  ) {}

  static upTo(bytes: number): Body {
    return new Body({ start: 0, end: bytes })
  }

  get isWhole(): boolean {
    return this.isComplete && this.#dropped === 0
  }

  /** The stream is left once this much has arrived. */
  get mostWanted(): number {
    return 'suffix' in this.range ? SKIPPED_BYTES + 1 : Math.max(this.range.end, this.wholeUpTo)
  }

  get wantsMore(): boolean {
    return this.length < this.mostWanted
  }

  push(chunk: Uint8Array): void {
    if (this.length < HEAD_BYTES) this.head += String.fromCharCode(...chunk.subarray(0, HEAD_BYTES))
    this.#chunks.push(chunk)
    this.length += chunk.length
    if (this.length <= this.wholeUpTo) return
    const [start] = bounds(this.range, this.length)
    for (let first = this.#chunks[0]; first && this.#dropped + first.length <= start; first = this.#chunks[0]) {
      this.#dropped += first.length
      this.#chunks.shift()
    }
  }

  slice(range = this.range): Uint8Array[] {
    const [start, end] = bounds(range, this.length)
    const slices: Uint8Array[] = []
    let at = this.#dropped
    for (const chunk of this.#chunks) {
      if (at < end && at + chunk.length > start) slices.push(chunk.subarray(Math.max(0, start - at), end - at))
      at += chunk.length
    }
    return slices
  }

  get text(): string {
    return new TextDecoder().decode(concat(this.slice()))
  }

  /** The engine asks this, to make room for `copyTo`. */
  keptLength(start: number, end: number): number {
    return lengthOf(this.slice({ start, end }))
  }

  copyTo(start: number, end: number, target: Uint8Array): void {
    copyChunks(this.slice({ start, end }), target)
  }
}

/** How much of a successful reply the engine wants: `Keep` in `src/store/http/transport.rs`. */
export type Keep =
  | { kind: 'whole'; limit: number }
  | { kind: 'range'; first: number; start: number; end: number }
  | { kind: 'tail'; suffix: number }
  | { kind: 'tailOfAll'; suffix: number; largest: number }

/** The bytes asked for, as `onRequest` is told. */
export function rangeOf(keep: Keep): Range | undefined {
  if (keep.kind === 'whole') return undefined
  return keep.kind === 'range' ? { start: keep.start, end: keep.end } : { suffix: keep.suffix }
}

/** Whether a reply was left unfinished for being over `largestBody`. */
export function cannotFit(keep: Keep, status: number, body: Body): boolean {
  if (body.isComplete) return false
  if (keep.kind === 'whole') return keep.limit > largestBody()
  return status === 206 && keep.kind === 'range' && keep.end - keep.start > largestBody()
}

/** Refuses a whole file that came in place of its last bytes, and was left before its end. */
export function checkEndReached(path: string, body: Body): void {
  if (body.isComplete || !('suffix' in body.range)) return
  const limit = `${SKIPPED_BYTES / 2 ** 20} MB`
  throw new LakeError('LIMIT', `${path} is larger than the limit of ${limit} for a host that ignores Range`)
}

/** One byte more than is wanted shows whether the body ends there. */
export const collector =
  (keep: Keep) =>
  ({ status, headers }: Response): Body => {
    const length = Number(headers.get('content-length'))
    const upTo = (wanted: number) => Body.upTo(length > largestBody() ? 0 : Math.min(wanted, largestBody()) + 1)
    if (keep.kind === 'whole') return length > keep.limit ? Body.upTo(0) : upTo(keep.limit)

    if (status === 206) {
      if (keep.kind === 'range') return upTo(keep.end - keep.start)
      if (keep.kind === 'tail') return upTo(keep.suffix)
      const size = Number(/\/(\d+)/.exec(headers.get('content-range') ?? '')?.[1] ?? length)
      if (size > keep.largest) return Body.upTo(0)
    }
    const wanted = keep.kind === 'range' ? { start: keep.first, end: keep.end } : { suffix: keep.suffix }
    return new Body(wanted, WHOLE_FILE_BYTES)
  }
