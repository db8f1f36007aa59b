// `opfs://NAME`: a folder of the browser's origin-private file system. A file is written under a scratch name and moved
// into place under a Web Lock, so tabs see it whole or not at all, and a tab that is closed leaves no lock behind.
import { LakeError } from '../../errors.js'
import { trusted } from '../hosted.js'
import type { Store, StorePutOptions } from '../store.js'
import { fileAt, locate, readBlob, readHandles, unlessMissing } from './handles.js'
import { listTree, scratchName } from './listing.js'

/** Only small files are ever swapped, and file times are too coarse to tell their states apart. */
const TAGGED_BYTES = 4096

type Movable = FileSystemFileHandle & { move(folder: FileSystemDirectoryHandle, name: string): Promise<void> }

/** What workers have. The DOM's types leave it out. */
interface SyncAccess {
  write(bytes: Uint8Array): number
  flush(): void
  close(): void
}

interface Writer {
  write(bytes: Uint8Array<ArrayBuffer>): Promise<void>
  close(): Promise<void>
  abort(): Promise<void>
}

/** Only a worker can ask for a flush to disk. A page has just the stream, which flushes as its browser sees fit. */
async function writerOf(
  handle: FileSystemFileHandle & { createSyncAccessHandle?(): Promise<SyncAccess> },
): Promise<Writer> {
  if (!handle.createSyncAccessHandle) return handle.createWritable()
  const access = await handle.createSyncAccessHandle()
  return {
    async write(bytes) {
      if (access.write(bytes) !== bytes.length) throw new DOMException('The write was cut short', 'QuotaExceededError')
    },
    async close() {
      access.flush()
      access.close()
    },
    abort: async () => access.close(),
  }
}

async function etagOf(bytes: Uint8Array): Promise<string | undefined> {
  if (bytes.length > TAGGED_BYTES) return undefined
  return new Uint32Array(await crypto.subtle.digest('SHA-256', bytes as Uint8Array<ArrayBuffer>)).join('-')
}

function explain(cause: unknown): never {
  const { name } = cause as Error
  if (name === 'QuotaExceededError')
    throw new LakeError('LIMIT', "The browser's storage for this site is full", { cause })
  if (name === 'SecurityError')
    throw new LakeError('ACCESS_DENIED', 'The browser lets this page store no files', { cause })
  throw cause
}

export function opfsStore(name: string): Store {
  if (!globalThis.navigator?.storage?.getDirectory || !navigator.locks) {
    throw new LakeError('UNSUPPORTED', 'opfs:// needs a browser, and a page served over HTTPS or from localhost')
  }
  const root = () => navigator.storage.getDirectory()
  const locked = <T>(key: string, mode: LockMode, run: () => Promise<T>): Promise<T> =>
    navigator.locks.request(`lakelet:${name}/${key}`, { mode }, run) as Promise<T>

  async function holds(key: string, { ifAbsent, ifMatch }: Partial<StorePutOptions>): Promise<boolean> {
    if (!ifAbsent && !ifMatch) return true
    const file = await fileAt(await root(), `${name}/${key}`)
    if (ifAbsent) return !file
    return file !== undefined && (await etagOf(new Uint8Array(await file.arrayBuffer()))) === ifMatch
  }

  async function begin(key: string) {
    const target = await locate(await root(), `${name}/${key}`, true)
    const scratch = scratchName()
    const handle = (await target.folder.getFileHandle(scratch, { create: true })) as Movable
    const writer = await writerOf(handle)
    const abort = async () => {
      await writer.abort().catch(() => {})
      await target.folder.removeEntry(scratch).catch(() => {})
    }
    const publish = async (condition: Partial<StorePutOptions>) => {
      await writer.close()
      return locked(key, 'exclusive', async () => {
        if (!(await holds(key, condition))) return false
        await handle.move(target.folder, target.name)
        return true
      })
    }
    return { write: (bytes: Uint8Array) => writer.write(bytes as Uint8Array<ArrayBuffer>), publish, abort }
  }

  async function put(key: string, bytes: Uint8Array, options: StorePutOptions) {
    const etag = await etagOf(bytes)
    const file = await begin(key)
    let isPublished = false
    try {
      await file.write(bytes)
      isPublished = await file.publish(options)
      return isPublished ? { etag } : null
    } finally {
      if (!isPublished) await file.abort()
    }
  }

  return trusted({
    get: (key, options) =>
      locked(key, 'shared', async () => {
        const object = await readBlob(await fileAt(await root(), `${name}/${key}`), options)
        return object && !options.range ? { ...object, etag: await etagOf(object.bytes) } : object
      }).catch(explain),
    list: (prefix, options) =>
      listTree(async folder => readHandles(await root(), `${name}/${folder}`), prefix, options).catch(explain),
    put: (key, bytes, options) => put(key, bytes, options).catch(explain),
    delete: key =>
      locked(key, 'exclusive', async () => {
        const target = await locate(await root(), `${name}/${key}`)
        await target.folder.removeEntry(target.name)
      }).catch(unlessMissing),
    async upload(key) {
      const { write, publish, abort } = await begin(key).catch(explain)
      return { write: bytes => write(bytes).catch(explain), complete: async () => void (await publish({})), abort }
    },
  })
}
