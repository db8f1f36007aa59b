// What the engine asks of a store in JavaScript, and what it is told. `src/io/store.rs` says what each outcome means.
import type { ErrorCode, LakeError } from '../errors.js'
import type { Operation } from './operation.js'

export type Range = { start: number; end: number } | { suffix: number }

/** A range, or a whole file of at most `limit` bytes. */
export type Span = Range | { limit: number }

/** The preconditions that a store honours: none, create-if-absent, or that and swap-if-unchanged. */
export type Guarantee = 0 | 1 | 2
export const CREATE_AND_SWAP: Guarantee = 2

export type CatalogCall = 'load' | 'create' | 'commit'

export interface Condition {
  ifAbsent?: boolean
  etag?: string | null
}

export interface PageRequest {
  recursive: boolean
  after?: string
  cursor?: string
}

export interface Reply {
  /** Done when left out. */
  outcome?: 'missing' | 'refused' | 'failed' | 'doubtful'
  code?: ErrorCode
  message?: string
  /** The session's number for the error's cause. */
  cause?: number
  /** As it arrived: the chunks are copied once, into the engine. */
  body?: Uint8Array[]
  /** An object that the engine reads where it is. */
  value?: object
  /** For a `fetch` without an answer: how many more tries are worth making. */
  maxRetries?: number
  status?: number
  size?: number
  etag?: string
  modified?: number
  maybeOurs?: boolean
  isArrow?: boolean
  /** Path, size and time of change. */
  files?: [string, number, number][]
  folders?: string[]
  cursor?: string
  /** The files of a batch that were not deleted. */
  remaining?: string[]
}

export const doubtful = ({ code, message }: LakeError): Reply => ({ outcome: 'doubtful', code, message })

export interface Upload {
  write(bytes: Uint8Array, operation: Operation): Promise<void>
  complete(operation: Operation): Promise<void>
  abort(): Promise<void>
}
