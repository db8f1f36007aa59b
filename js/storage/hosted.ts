// A store that lives in JavaScript: the caller's own, or a built-in local one.
import { LakeError } from '../errors.js'
import { invalid } from '../options.js'
import { checkAbort } from '../waiting.js'
import {
  type Condition,
  CREATE_AND_SWAP,
  doubtful,
  type Guarantee,
  type PageRequest,
  type Reply,
  type Span,
  type Upload,
} from './backend.js'
import { bounds, concat, largestBody, tooLarge } from './body.js'
import type { Settings } from './checks.js'
import { climbs } from './location.js'
import {
  attempt,
  type Meter,
  type Operation,
  retrying,
  type Subject,
  THROWN_RETRIES,
  Transient,
  withTimeout,
} from './operation.js'
import { isOverRequestCap, requestCapError } from './services/workers.js'
import type { Store, StoreUpload } from './store.js'
import { isThrottling } from './throttle.js'

/** A request to such a store keeps its slot between tries, so the tries of a throttled burst are spread over this. */
const THROTTLED_SPREAD_MS = 500

const guarantees = new WeakMap<Store, Guarantee>()

/** Spares a store of ours the probe of its conditional writes. */
export function trusted(store: Store): Store {
  guarantees.set(store, CREATE_AND_SWAP)
  return store
}

const lacks = (method: string, path: string) =>
  new LakeError(
    'UNSUPPORTED',
    `The store of ${path} has no ${method} method${method === 'list' ? '' : ': it is read-only'}`,
  )

/** Thrown by a store of ours for a fault that is known to pass, which is worth as many tries as a 429. */
export class Passing extends Error {}

/** Parts that stay behind belong to no table. */
async function giveUp(upload: StoreUpload, timeoutMs: number): Promise<void> {
  try {
    await withTimeout('The end of an upload', timeoutMs, new AbortController().signal, () => upload.abort())
  } catch {}
}

/** By the members that the errors of the clouds' SDKs have. */
function saysSlowDown(error: unknown): boolean {
  const { status, statusCode, $metadata, code, name, message } = Object(error)
  const texts = [code, name, message].filter(text => typeof text === 'string')
  return isThrottling(status ?? statusCode ?? $metadata?.httpStatusCode, texts.join())
}

type Run<T> = (meter: Meter, signal: AbortSignal) => Promise<T>

interface UploadStep<T> {
  method: Subject['method']
  /** The bytes that it sends. */
  sending?: number
  run: Run<T>
}

export class Hosted {
  readonly #store: Store
  /** What a path has in front of its key, the slash included. */
  readonly #prefix: string
  readonly #settings: Settings

  constructor(store: Store, prefix: string, settings: Settings) {
    this.#store = store
    this.#prefix = prefix
    this.#settings = settings
  }

  /** Unknown until the engine has probed the store. */
  get guarantee(): Guarantee | undefined {
    return guarantees.get(this.#store)
  }

  set guarantee(guarantee: Guarantee) {
    guarantees.set(this.#store, guarantee)
  }

  read(path: string, span: Span, operation: Operation): Promise<Reply> {
    const range = 'limit' in span ? undefined : span
    const ownLimit = 'limit' in span ? span.limit : undefined
    return this.#retry({ method: 'GET', path, ...(range && { range }) }, 0, operation, async (meter, signal) => {
      const limit = ownLimit === undefined ? undefined : Math.min(ownLimit, largestBody(), meter.bytesLeft)
      const object = await this.#store.get(this.#keyOf(path), { range, limit, signal })
      meter.status = !object ? 404 : range ? 206 : 200
      if (!object) return { outcome: 'missing' }
      const { bytes, size, etag, modified } = object
      const [start, end] = bounds(range, size)
      if (end - start > Math.min(ownLimit ?? Infinity, largestBody())) throw tooLarge(path, ownLimit)
      if (end - start > (limit ?? Infinity)) throw operation.call.traffic.overBytes()
      if (!ArrayBuffer.isView(bytes) || !Number.isSafeInteger(size) || bytes.length !== end - start) {
        throw invalid(`storage.store must give ${path} as { bytes, size }: the range asked for, and the whole size`)
      }
      meter.count(bytes.length)
      return { body: [bytes], size, etag, modified: modified?.getTime() }
    })
  }

  async list(folder: string, { recursive, after, cursor }: PageRequest, operation: Operation): Promise<Reply> {
    const list = this.#store.list?.bind(this.#store)
    if (!list) return doubtful(lacks('list', folder))
    const prefix = this.#keyOf(`${folder}/`)
    return this.#retry({ method: 'LIST', path: folder }, 0, operation, async (meter, signal) => {
      const page = await list(prefix, { recursive, after: after && prefix + after, cursor, signal })
      meter.status = 200
      const folders = new Set(page.folders?.map(key => key.replace(/\/$/, '')))
      const files: Reply['files'] = []
      for (const { key, size, modified } of page.files) {
        const slash = recursive ? -1 : key.indexOf('/', prefix.length)
        if (slash >= 0) folders.add(key.slice(0, slash))
        else if (!key.endsWith('/')) files.push([this.#prefix + key, size, modified.getTime()])
      }
      return { files, folders: [...folders].map(key => this.#prefix + key), cursor: page.cursor || undefined }
    })
  }

  async write(path: string, bytes: Uint8Array, { ifAbsent, etag }: Condition, operation: Operation): Promise<Reply> {
    const put = this.#store.put?.bind(this.#store)
    if (!put) throw lacks('put', path)
    return this.#retry({ method: 'PUT', path }, bytes.length, operation, async (meter, signal) => {
      const written = await put(this.#keyOf(path), bytes, {
        ifAbsent,
        ifMatch: etag ?? undefined,
        signal,
      })
      meter.status = written === null ? 412 : 200
      if (written !== null) return { etag: written?.etag }
      // The caller's store may have retries of its own.
      if (ifAbsent || etag) return { outcome: 'refused', maybeOurs: true }
      throw invalid(`storage.store refused to write ${path}, although there was no condition`)
    })
  }

  async delete(path: string, operation: Operation): Promise<void> {
    const remove = this.#store.delete?.bind(this.#store)
    if (!remove) throw lacks('delete', path)
    await this.#retry({ method: 'DELETE', path }, 0, operation, async meter => {
      await remove(this.#keyOf(path))
      meter.status = 204
    })
  }

  /** Gives the files that may still exist, for the engine to delete singly. */
  async deleteBatch(paths: string[], operation: Operation): Promise<string[]> {
    const removeMany = this.#store.deleteMany?.bind(this.#store)
    if (!removeMany) return paths
    const subject: Subject = { method: 'DELETE', path: paths[0] as string, files: paths.length }
    try {
      await this.#retry(subject, 0, operation, async meter => {
        await removeMany(paths.map(path => this.#keyOf(path)))
        meter.status = 204
      })
      return []
    } catch {
      checkAbort(operation.signal)
      return paths
    }
  }

  async upload(path: string, operation: Operation): Promise<Upload> {
    const begin = this.#store.upload?.bind(this.#store)
    if (!begin) return this.#gatheredUpload(path)
    const send = <T>(step: UploadStep<T>, current: Operation, isRepeatable = false) => {
      const run: Run<T> = async (meter, signal) => {
        const result = await step.run(meter, signal)
        meter.status = 200
        return result
      }
      return this.#retry({ method: step.method, path }, step.sending ?? 0, current, run, isRepeatable)
    }
    const { timeoutMs } = this.#settings
    const start: Run<StoreUpload> = async (_, signal) => {
      const begun = await begin(this.#keyOf(path))
      // After an abort or a time-out, nobody waits for it any more.
      if (signal.aborted) await giveUp(begun, timeoutMs)
      return begun
    }

    const upload = await send({ method: 'POST', run: start }, operation, true)
    // Unless the store says otherwise, a part that is sent again would be appended again.
    const { isRepeatable } = upload
    let parts = 0
    return {
      write: (bytes, current) => {
        const index = parts++
        return send(
          { method: 'PUT', sending: bytes.length, run: () => upload.write(bytes, index) },
          current,
          isRepeatable,
        )
      },
      complete: current => send({ method: 'POST', run: () => upload.complete() }, current, isRepeatable),
      abort: () => giveUp(upload, timeoutMs),
    }
  }

  /** Where there is no way to send parts, they are gathered for one write. */
  #gatheredUpload(path: string): Upload {
    const parts: Uint8Array[] = []
    return {
      write: async bytes => void parts.push(bytes),
      complete: async operation => void (await this.write(path, concat(parts), {}, operation)),
      abort: async () => {},
    }
  }

  #keyOf(path: string): string {
    const key = path.slice(this.#prefix.length)
    if (climbs(key) || /^[/\\]/.test(key)) {
      throw invalid(`${path} leads out of its store: no key may start with a slash, or have a segment . or ..`)
    }
    return key
  }

  #retry<T>(subject: Subject, sending: number, operation: Operation, run: Run<T>, repeatable = true) {
    const guarded: Run<T> = (meter, signal) =>
      run(meter, signal).catch(cause => {
        if (cause instanceof LakeError) throw cause
        if (isOverRequestCap(cause)) throw new Transient(requestCapError(cause), { unsure: true, maxRetries: 0 })
        const message = `The store failed on ${subject.method} ${subject.path}; this error's cause says why`
        const isBusy = saysSlowDown(cause)
        meter.isThrottled = isBusy || cause instanceof Passing
        const maxRetries = meter.isThrottled ? undefined : THROWN_RETRIES
        const afterMs = isBusy ? Math.random() * THROTTLED_SPREAD_MS : 0
        throw new Transient(new LakeError('NETWORK', message, { cause }), { unsure: true, maxRetries, afterMs })
      })
    return retrying(
      operation,
      this.#settings,
      () => attempt(operation, this.#settings, subject, sending, guarded),
      repeatable,
    )
  }
}
