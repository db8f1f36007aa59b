// What the engine needs of any place that holds files. `src/io/store.rs` says what each outcome means.
import type { ErrorCode, LakeError } from '../errors.js'
import { concat } from './body.js'
import type { Operation } from './operation.js'

export type Range = { start: number; end: number } | { suffix: number }

/** A range, or a whole file of at most `limit` bytes. */
export type Span = Range | { limit: number }

/** The preconditions that a store honours: none, create-if-absent, or that and swap-if-unchanged. */
export type Guarantee = 0 | 1 | 2
export const CREATE_AND_SWAP: Guarantee = 2

/** The kinds of request to a bucket. */
export type Action =
  'read' | 'list' | 'write' | 'delete' | 'deleteBatch' | 'beginUpload' | 'writePart' | 'completeUpload' | 'abortUpload'

export type CatalogCall = 'load' | 'create' | 'commit'

export interface Condition {
  ifAbsent?: boolean
  etag?: string | null
  generation?: string | null
}

export interface PageRequest {
  recursive: boolean
  after?: string
  cursor?: string
}

/** A listing or a step of a multipart upload, as the engine composed it. */
export interface Forwarded {
  method: 'GET' | 'PUT' | 'POST' | 'DELETE'
  query: string
  headers: [string, string][]
  body: Uint8Array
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
  status?: number
  size?: number
  etag?: string
  generation?: string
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

export abstract class Backend {
  /** Set where the engine lists and uploads through `forward`. */
  abstract readonly dialect: 's3' | 'azure' | undefined
  /** Unknown until the engine has probed the store. */
  abstract guarantee: Guarantee | undefined

  abstract read(path: string, span: Span, operation: Operation): Promise<Reply>
  abstract list(folder: string, page: PageRequest, operation: Operation): Promise<Reply>
  abstract write(path: string, bytes: Uint8Array, condition: Condition, operation: Operation): Promise<Reply>
  abstract delete(path: string, operation: Operation): Promise<void>
  abstract forward(path: string, request: Forwarded, operation: Operation): Promise<Reply>

  /** Deletes up to 1,000 files in few requests. Gives those that may still exist, for the engine to delete singly. */
  abstract deleteBatch(paths: string[], operation: Operation): Promise<string[]>

  /** Where there is no way to send parts, they are gathered for one write. */
  async upload(path: string, _: Operation): Promise<Upload> {
    const parts: Uint8Array[] = []
    return {
      write: async bytes => void parts.push(bytes),
      complete: async operation => void (await this.write(path, concat(parts), {}, operation)),
      abort: async () => {},
    }
  }
}
