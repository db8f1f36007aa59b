import { expected } from '../../options.js'
import { Throttled, trusted } from '../hosted.js'
import type { Store, StoreGetOptions } from '../store.js'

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
  delete(key: string): Promise<void>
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

const RANGE_PAST_END = /\(10039\)/
/** R2 takes one write of a key in a second, which a lock or a contested commit exceeds. */
const TOO_MANY_REQUESTS = /\(10058\)/

function explain(cause: unknown): never {
  throw TOO_MANY_REQUESTS.test(String(cause)) ? new Throttled(String(cause), { cause }) : cause
}

async function get(bucket: R2Binding, key: string, { range, limit = Infinity }: StoreGetOptions) {
  const wanted = range && 'start' in range ? { offset: range.start, length: range.end - range.start } : range
  const object = await bucket.get(key, { range: wanted }).catch(async error => {
    if (!RANGE_PAST_END.test(String(error))) throw error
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
    async upload(key) {
      const upload = await bucket.createMultipartUpload(key)
      const parts: R2Part[] = []
      return {
        write: async bytes => void parts.push(await upload.uploadPart(parts.length + 1, bytes)),
        complete: async () => void (await upload.complete(parts)),
        abort: () => upload.abort(),
      }
    },
  })
}
