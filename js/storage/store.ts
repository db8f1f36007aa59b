// The interface that the caller's own store implements, and that the built-in local ones use.

/** A flat space of keys such as `trips/_delta_log/00000000000000000000.json`. Without `put` it is read-only. */
export interface Store {
  /** Null when the key does not exist. A range that passes the end gives what there is. */
  get(key: string, options: StoreGetOptions): Promise<StoreObject | null>
  /** Keys that start with `prefix`, which is empty or ends in a slash. Hudi and `vacuum` need it. */
  list?(prefix: string, options: StoreListOptions): Promise<StorePage>
  /** All or nothing. Null when a condition does not hold; checking it and writing must be one atomic step. */
  put?(key: string, bytes: Uint8Array, options: StorePutOptions): Promise<{ etag?: string } | null>
  /** A missing key is not an error. */
  delete?(key: string): Promise<void>
  /** Deletes up to 1,000 keys at once. If it throws, `delete` is called for each. */
  deleteMany?(keys: string[]): Promise<void>
  /** Writes a large file in parts. Without it the parts are gathered in memory for one `put`. */
  upload?(key: string): Promise<StoreUpload>
}

export interface StoreGetOptions {
  /** From `start` up to but not including `end`, or the last `suffix` bytes. */
  range?: { start: number; end: number } | { suffix: number }
  /** Set when there is no range. For a larger object only `size` is looked at, so its bytes need not be read. */
  limit?: number
  signal: AbortSignal
}

export interface StoreObject {
  bytes: Uint8Array
  /** Of the whole object, whatever the range. */
  size: number
  /** Changes whenever the content does. Hudi's lock needs it. */
  etag?: string | undefined
  modified?: Date | undefined
}

export interface StoreListOptions {
  /** When false, deeper keys may be given as `folders` instead. */
  recursive: boolean
  /** A hint: keys up to this one may be left out. */
  after?: string
  /** From the previous page. */
  cursor?: string
  signal: AbortSignal
}

export interface StorePage {
  files: { key: string; size: number; modified: Date }[]
  /** Whole keys of the folders directly under the prefix. */
  folders?: string[] | undefined
  /** Set when there is another page. */
  cursor?: string | undefined
}

export interface StorePutOptions {
  /** Write only if the key does not exist. */
  ifAbsent?: boolean
  /** Write only if the key exists with this `etag`. */
  ifMatch?: string
  signal: AbortSignal
}

/** The key must not appear before `complete`. */
export interface StoreUpload {
  /** Promises that a part which is sent again replaces the first, so that a failed step may be tried again. */
  isRepeatable?: boolean | undefined
  /** Called in order from index 0, one at a time, with 5 MiB for each part but the last. */
  write(bytes: Uint8Array, index: number): Promise<void>
  complete(): Promise<void>
  abort(): Promise<void>
}
