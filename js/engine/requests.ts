// Carries out what a call's future asks for.
import { LakeError } from '../errors.js'
import { type Backend, doubtful, type Reply, type Span } from '../storage/backend.js'
import type { Operation } from '../storage/operation.js'
import type { Router } from '../storage/router.js'
import { sleep } from '../waiting.js'
import { nextTurn } from './clock.js'
import type { Connection } from './connection.js'
import type { Request, StorageRequest } from './protocol.js'

/** The data of a write. */
export interface Source {
  next(): Promise<{ kind: 'values' | 'arrow'; bytes: Uint8Array } | null>
  rewind(): boolean
}

export async function perform(
  request: Exclude<Request, { op: 'send' }>,
  body: Uint8Array,
  operation: Operation,
  connection: Connection,
  input: Source | undefined,
): Promise<Reply> {
  switch (request.op) {
    case 'sleep':
      await sleep(request.ms, operation.signal)
      return {}
    case 'turn':
      await nextTurn()
      return {}
    case 'receive': {
      const piece = await input?.next()
      return piece ? { body: [piece.bytes], isArrow: piece.kind === 'arrow' } : { outcome: 'missing' }
    }
    case 'catalog':
      if (!connection.catalog) throw new LakeError('INVALID_ARGUMENT', 'This table was not opened through a catalog')
      return connection.catalog(request.call, body, operation)
    default:
      return reachStore(request, body, operation, connection.router)
  }
}

function read(router: Router, named: string, span: Span, operation: Operation): Promise<Reply> {
  const path = router.resolve(named)
  return router.forReading(path).read(path, span, operation)
}

/** Gives the paths that may still exist. Every path is checked before any is deleted. */
async function deleteBatch(router: Router, paths: string[], operation: Operation): Promise<string[]> {
  const byBackend = new Map<Backend, string[]>()
  for (const path of paths) {
    const backend = router.forWriting(path)
    const own = byBackend.get(backend) ?? []
    own.push(path)
    byBackend.set(backend, own)
  }
  const remaining: string[] = []
  for (const [backend, own] of byBackend) remaining.push(...(await backend.deleteBatch(own, operation)))
  return remaining
}

async function reachStore(request: StorageRequest, body: Uint8Array, operation: Operation, router: Router) {
  const { path } = request
  const { uploads } = operation.call
  switch (request.op) {
    case 'read':
      return read(router, path, { limit: request.limit }, operation)
    case 'readRange':
      return read(router, path, { start: request.start, end: request.end }, operation)
    case 'readTail':
      return read(router, path, { suffix: request.suffix }, operation)
    case 'list': {
      const page = {
        recursive: request.recursive,
        after: request.after ?? undefined,
        cursor: request.cursor ?? undefined,
      }
      return router.forReading(path).list(path, page, operation)
    }
    case 'write':
      return router.forWriting(path).write(path, body, request, operation)
    case 'delete':
      await router.forWriting(path).delete(path, operation)
      return {}
    case 'deleteBatch':
      return { remaining: await deleteBatch(router, JSON.parse(new TextDecoder().decode(body)), operation) }
    case 'forward': {
      const backend = request.method === 'GET' ? router.forReading(path) : router.forWriting(path)
      return backend.forward(path, { ...request, body }, operation)
    }
    case 'beginUpload':
      uploads.set(path, await router.forWriting(path).upload(path, operation))
      return {}
    case 'writePart':
      await uploads.get(path)?.write(body, operation)
      return {}
    case 'completeUpload':
    case 'abortUpload':
      await (request.op === 'abortUpload' ? uploads.get(path)?.abort() : uploads.get(path)?.complete(operation))
      uploads.delete(path)
      return {}
  }
}

/** An error tells the engine that nothing changed, so a write that may have landed is reported otherwise. */
export function failure(request: Request, error: LakeError, mayHaveLanded: boolean): Reply {
  if (mayHaveLanded && request.op === 'write') return doubtful(error)
  if (mayHaveLanded && request.op === 'catalog' && request.call !== 'load') return { status: 0 }
  return { outcome: 'failed', code: error.code, message: error.message }
}

/** Errs towards yes: it decides whether a crash is `COMMIT_UNKNOWN`. */
export function mayCommit(request: Request, shielded: boolean): boolean {
  if (request.op === 'catalog') return request.call !== 'load'
  return request.op === 'write' && (shielded || request.ifAbsent || (request.etag ?? request.generation) !== null)
}
