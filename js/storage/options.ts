// How a table's files are reached.
import type { Store } from './store.js'

export interface Credentials {
  accessKeyId: string
  secretAccessKey: string
  sessionToken?: string | undefined
  expiration?: Date | undefined
}

/** A bearer token or a SAS, with the time at which to ask for another. */
export interface Token {
  token: string
  expiration?: Date | undefined
}

/** A value, or a function that is called again when the value expires or the store rejects it. */
export type Refreshable<T> = T | (() => T | Promise<T>)

export interface SignRequest {
  method: string
  url: string
  headers: Record<string, string>
  /** The file or folder, such as `s3://lake/trips/a.parquet`. */
  path: string
}

export interface SignedRequest {
  /** Replaces the request's URL. */
  url?: string | undefined
  /** Added to the request's headers. */
  headers?: Record<string, string> | undefined
}

/** S3's server-side encryption: with S3's own keys, with a key in KMS, or with 256 bits of the caller's in base64. */
export type Encryption = { type: 's3' } | { type: 'kms'; key?: string } | { type: 'customer'; key: string }

/** One finished request. A retry is a request of its own. */
export interface RequestEvent {
  method: 'GET' | 'LIST' | 'PUT' | 'POST' | 'DELETE'
  /** The file or folder, without a query or any other secret. */
  path: string
  /** The bytes asked for; `end` is not included. */
  range?: { start: number; end: number } | { suffix: number }
  /** For a bulk delete, the number of its files. `path` is the first. */
  files?: number
  /** The HTTP status or its equivalent; 0 when no reply came. */
  status: number
  /** Sent and received. */
  bytes: number
  /** On the clock of `performance.now()`. */
  start: number
  end: number
}

/** What lakelet needs of a `Cache` of the Cache API. */
export interface RangeStorage {
  match(url: string): Promise<Response | undefined>
  put(url: string, response: Response): Promise<void>
}

export interface StorageOptions {
  /** Folders, beside the table's own, whose files it may name. A catalog's table and a new clone need none. */
  allow?: readonly (string | URL)[] | undefined
  /** An S3-compatible service, or another address for GCS or Azure. */
  endpoint?: string | URL | undefined
  region?: string | undefined
  /** Where the bucket's name goes. By default in the host name on AWS, and in the path at most other endpoints. */
  addressing?: 'path' | 'virtual-hosted' | undefined
  encryption?: Encryption | undefined
  /** S3 keys. Requests are unsigned without them. */
  credentials?: Refreshable<Credentials> | undefined
  /** An OAuth bearer token for GCS or Azure. */
  token?: Refreshable<string | Token> | undefined
  /** An Azure shared access signature. */
  sas?: Refreshable<string | Token> | undefined
  /** The Azure storage account of an `az://` location. */
  account?: string | undefined
  /** Signs each request elsewhere, for example with presigned URLs from your backend. */
  sign?: ((request: SignRequest) => SignedRequest | string | Promise<SignedRequest | string>) | undefined
  /** Sent to the table's own origin only. */
  headers?: Record<string, string> | undefined
  fetch?: ((url: string, init: RequestInit) => Promise<Response>) | undefined
  /** Holds the table in place of the service that its location names. */
  store?: Store | undefined
  /** Keeps ranges of immutable files across reloads and isolates, such as `await caches.open('lakelet')`. */
  cache?: RangeStorage | undefined
  /** Promises that nothing else writes to the table, which allows a store without conditional writes. */
  singleWriter?: boolean | undefined
  /** How long a request may go without progress. 30,000 by default. */
  timeoutMs?: number | undefined
  /** Further tries of a request that failed in passing. 10 by default. */
  maxRetries?: number | undefined
  /** Requests in flight for one call. 64 by default. */
  concurrency?: number | undefined
  onRequest?: ((event: RequestEvent) => void) | undefined
}
