import { type ErrorCode, LakeError } from '../../errors.js'
import { expected } from '../../options.js'
import { Passing, trusted } from '../hosted.js'
import { isOverRequestCap, requestCapError } from '../services/workers.js'
import type { Store, StoreGetOptions, StoreUpload } from '../store.js'

interface R2Head {
  key: string
  size: number
  etag: string
  uploaded: Date
}

interface R2Part {
  partNumber: number
  etag: string
}

/** What lakelet needs of a Cloudflare Worker's `R2Bucket`. */
export interface R2Binding {
  head(key: string): Promise<R2Head | null>
  get(
    key: string,
    options: { range?: { offset: number; length: number } | { suffix: number } },
  ): Promise<(R2Head & { arrayBuffer(): Promise<ArrayBuffer> }) | null>
  put(
    key: string,
    bytes: Uint8Array,
    options: { onlyIf?: { etagMatches?: string; etagDoesNotMatch?: string } },
  ): Promise<R2Head | null>
  delete(keys: string | string[]): Promise<void>
  list(options: { prefix: string; delimiter?: string; startAfter?: string; cursor?: string }): Promise<{
    objects: R2Head[]
    delimitedPrefixes: string[]
    truncated: boolean
    cursor?: string
  }>
  createMultipartUpload(key: string): Promise<{
    uploadPart(partNumber: number, bytes: Uint8Array): Promise<R2Part>
    complete(parts: R2Part[]): Promise<unknown>
    abort(): Promise<void>
  }>
}

// R2 ends a message with its code; its page "Error codes" lists them.
const RANGE_PAST_END = 10039
const NO_SUCH_UPLOAD = 10024
/** An internal error, a service that is unavailable, and more than one write of a key in a second. */
const PASSING = [10001, 10043, 10058]
const LASTING: Record<number, ErrorCode> = {
  10002: 'ACCESS_DENIED',
  10003: 'ACCESS_DENIED',
  10006: 'NOT_FOUND',
  10020: 'INVALID_ARGUMENT',
  10042: 'ACCESS_DENIED',
  10069: 'ACCESS_DENIED',
}

const codeOf = (error: unknown) => Number(/\((\d{5})\)/.exec(String(error))?.[1])

function explain(cause: unknown): never {
  if (isOverRequestCap(cause)) throw requestCapError(cause)
  const code = codeOf(cause)
  if (PASSING.includes(code)) throw new Passing(String(cause), { cause })
  const lasting = LASTING[code]
  throw lasting ? new LakeError(lasting, `R2 refused with code ${code}; this error's cause says why`, { cause }) : cause
}

async function upload(bucket: R2Binding, key: string): Promise<StoreUpload> {
  const multipart = await bucket.createMultipartUpload(key)
  const parts: R2Part[] = []

  async function write(bytes: Uint8Array, index: number): Promise<void> {
    parts[index] = await multipart.uploadPart(index + 1, bytes)
  }

  async function complete(): Promise<void> {
    try {
      await multipart.complete(parts)
    } catch (error) {
      // After a lost reply, the retry finds the upload gone. Its name is unique, so a file there is ours.
      if (codeOf(error) !== NO_SUCH_UPLOAD || !(await bucket.head(key))) throw error
    }
  }

  return {
    isRepeatable: true,
    write: (bytes, index) => write(bytes, index).catch(explain),
    complete: () => complete().catch(explain),
    abort: () => multipart.abort(),
  }
}

async function get(bucket: R2Binding, key: string, { range, limit = Infinity }: StoreGetOptions) {
  const wanted = range && 'start' in range ? { offset: range.start, length: range.end - range.start } : range
  const object = await bucket.get(key, { range: wanted }).catch(async error => {
    if (codeOf(error) !== RANGE_PAST_END) throw error
    const head = await bucket.head(key)
    return (
      head && { size: head.size, etag: head.etag, uploaded: head.uploaded, arrayBuffer: async () => new ArrayBuffer(0) }
    )
  })
  if (!object) return null
  const bytes = new Uint8Array(object.size > limit ? new ArrayBuffer(0) : await object.arrayBuffer())
  return { bytes, size: object.size, etag: object.etag, modified: object.uploaded }
}

/** Holds tables in a Worker's R2 binding. In a location such as `r2://lake/events`, the key starts at `events`. */
export function r2Store(bucket: R2Binding): Store {
  if (typeof bucket?.createMultipartUpload !== 'function') throw expected('r2Store: bucket', 'an R2 binding', bucket)
  return trusted({
    get: (key, options) => get(bucket, key, options).catch(explain),
    async list(prefix, { recursive, after, cursor }) {
      const start = cursor ? { cursor } : after ? { startAfter: after } : {}
      const page = await bucket.list({ prefix, ...start, ...(!recursive && { delimiter: '/' }) }).catch(explain)
      if (page.truncated && !page.cursor) throw new Error('R2 cut a listing short, and gave no cursor')
      return {
        files: page.objects.map(({ key, size, uploaded }) => ({ key, size, modified: uploaded })),
        folders: page.delimitedPrefixes,
        cursor: page.truncated ? page.cursor : undefined,
      }
    },
    async put(key, bytes, { ifAbsent, ifMatch }) {
      const onlyIf = ifAbsent ? { etagDoesNotMatch: '*' } : ifMatch ? { etagMatches: ifMatch } : undefined
      const written = await bucket.put(key, bytes, { onlyIf }).catch(explain)
      return written && { etag: written.etag }
    },
    delete: key => bucket.delete(key).catch(explain),
    deleteMany: keys => bucket.delete(keys).catch(explain),
    upload: key => upload(bucket, key).catch(explain),
  })
}
