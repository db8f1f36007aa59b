// Runs calls in the wasm engine; `src/wasm` is the other half.
import { untilAborted } from '../storage/operation.js'
import { checkAbort } from '../waiting.js'
import type { Connection } from './connection.js'
import { instance } from './instance.js'
import { droppedStreams, keepAlive } from './orphans.js'
import { type CallOptions, Session } from './session.js'

export { Connection } from './connection.js'
export { setLoader } from './instance.js'
export type { EngineMetrics } from './protocol.js'
export type { CallOptions }

/** What `table::execute` takes. */
interface EngineRequest {
  table: { root: string }
  call: object
}

async function begin(connection: Connection, request: EngineRequest, options: CallOptions, onAbort: 'abort' | 'close') {
  connection.router.checkRoot(request.table.root)
  const { signal } = options
  const engine = await untilAborted(instance, signal)
  checkAbort(signal)
  const session = new Session(engine, connection, request, options)
  const listener = () => session[onAbort]()
  signal?.addEventListener('abort', listener)
  const signOff = keepAlive(session)
  const end = () => {
    signOff()
    signal?.removeEventListener('abort', listener)
    session.close()
  }
  return { session, end }
}

/** Runs a call to its reply. After an abort it still cleans up, and a commit that is under way is finished. */
export async function call<T>(connection: Connection, request: EngineRequest, options: CallOptions): Promise<T> {
  const { session, end } = await begin(connection, request, options, 'abort')
  try {
    return JSON.parse((await session.advance()) as string)
  } finally {
    end()
  }
}

/** Gives the chunks that a call sends, each made when it is asked for. */
export async function* stream(
  connection: Connection,
  request: EngineRequest,
  options: CallOptions,
): AsyncGenerator<Uint8Array, void> {
  const running = await begin(connection, request, options, 'close')
  droppedStreams?.register(running, running.session, running)
  try {
    for (;;) {
      const next = await running.session.advance()
      if (typeof next === 'string') return
      yield next
    }
  } finally {
    droppedStreams?.unregister(running)
    running.end()
  }
}
