// What every request has in common, whatever it goes to: retries, a time-out, abort and accounting.
import { LakeError } from '../errors.js'
import { checkAbort, sleep } from '../waiting.js'
import type { Upload } from './backend.js'
import type { RequestEvent } from './options.js'

const FIRST_DELAY_MS = 25
const LONGEST_DELAY_MS = 2000
/** A server that asks for a longer wait is not tried again. */
const LONGEST_RETRY_AFTER_MS = 60_000
const STALL_RETRIES = 2
/** A time-out is counted in ticks, so that a thread that was busy does not take the wait for a stall. */
const TICKS = 4
/** `fetch` shows no progress of an upload, so it gets one more time-out for each of these. */
const UPLOAD_BYTES_PER_TIMEOUT = 2 ** 20

/** What the requests of one call share. Nothing pending is shared between calls, which workerd forbids. */
export class Call {
  requests = 0
  bytes = 0
  readonly uploads = new Map<string, Upload>()
  #ended: AbortController | undefined

  /** For work that serves several of the call's requests, and so must outlive any one of them. */
  sharedOperation(): Operation {
    this.#ended ??= new AbortController()
    return { call: this, signal: this.#ended.signal, unsure: false }
  }

  close(): void {
    this.#ended?.abort()
    for (const upload of this.uploads.values()) void upload.abort()
    this.uploads.clear()
  }
}

/** One request with its retries. */
export interface Operation {
  call: Call
  signal: AbortSignal
  /** A try may have taken effect although it failed. */
  unsure: boolean
}

export interface Policy {
  timeoutMs: number
  maxRetries: number
  onRequest?: (event: RequestEvent) => void
}

/** A failure that another try may not meet. */
export class Transient extends Error {
  constructor(
    readonly error: LakeError,
    readonly hints: { unsure: boolean; maxRetries?: number; afterMs?: number },
  ) {
    super(error.message)
  }
}

/** Waits before another try, or gives up with `error` if the wait is too long for a call. */
export async function waitAsAsked(ms: number, error: LakeError, signal: AbortSignal): Promise<void> {
  if (ms <= LONGEST_RETRY_AFTER_MS) return sleep(ms, signal)
  const advice = `The server asks for ${Math.ceil(ms / 1000)} seconds before another try (Retry-After)`
  throw new LakeError(error.code, `${error.message}. ${advice}`)
}

/** With `repeatable` false, a try that may have taken effect is the last. */
export async function retrying<T>(operation: Operation, policy: Policy, run: () => Promise<T>, repeatable = true) {
  for (let retries = 0; ; retries++) {
    try {
      return await run()
    } catch (failure) {
      if (!(failure instanceof Transient)) throw failure
      const { unsure, maxRetries = policy.maxRetries, afterMs = 0 } = failure.hints
      operation.unsure ||= unsure
      if (retries >= Math.min(maxRetries, policy.maxRetries) || (unsure && !repeatable)) throw failure.error
      const delay = Math.min(FIRST_DELAY_MS * 2 ** retries, LONGEST_DELAY_MS) * (0.5 + Math.random() / 2)
      await waitAsAsked(Math.max(delay, afterMs), failure.error, operation.signal)
    }
  }
}

/** Stops waiting on an abort, even for code that ignores its signal. */
export async function untilAborted<T>(run: () => Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  checkAbort(signal)
  if (!signal) return run()
  let listener = () => {}
  const aborted = new Promise<undefined>(resolve => {
    listener = () => resolve(undefined)
    signal.addEventListener('abort', listener)
  })
  try {
    return (await Promise.race([run(), aborted])) as T
  } finally {
    signal.removeEventListener('abort', listener)
    checkAbort(signal)
  }
}

export type Subject = Pick<RequestEvent, 'method' | 'path' | 'range' | 'files'>

/** What one try reports as it goes. */
export interface Meter {
  signal: AbortSignal
  status: number
  count(bytes: number): void
}

/** One try, which sends `sending` bytes. */
export async function attempt<T>(
  { call, signal }: Operation,
  { timeoutMs, onRequest }: Policy,
  subject: Subject,
  sending: number,
  run: (meter: Meter) => Promise<T>,
): Promise<T> {
  checkAbort(signal)
  const controller = new AbortController()
  const stop = () => controller.abort()
  signal.addEventListener('abort', stop)
  const start = performance.now()
  let bytes = 0
  const count = (more: number) => {
    bytes += more
    call.bytes += more
  }
  const meter = { signal: controller.signal, status: 0, count }
  call.requests++
  count(sending)

  // Before its reply, a request may be waiting for one of the few connections that the others keep busy.
  const progress = () => (meter.status === 0 ? call.bytes : -1 - bytes)
  const patience = TICKS * (1 + sending / UPLOAD_BYTES_PER_TIMEOUT)
  let seen = progress()
  let silence = 0
  const watchdog = setInterval(
    () => {
      silence = progress() === seen ? silence + 1 : 0
      seen = progress()
      if (silence >= patience) stop()
    },
    Math.min(timeoutMs / TICKS, 2 ** 31 - 1),
  )

  try {
    return await untilAborted(() => run(meter), controller.signal)
  } catch (failure) {
    checkAbort(signal)
    if (!controller.signal.aborted) throw failure
    const message = `The request for ${subject.path} timed out: nothing came for ${timeoutMs} ms (storage.timeoutMs)`
    throw new Transient(new LakeError('NETWORK', message), { unsure: true, maxRetries: STALL_RETRIES })
  } finally {
    clearInterval(watchdog)
    signal.removeEventListener('abort', stop)
    onRequest?.({ ...subject, status: meter.status, bytes, start, end: performance.now() })
  }
}
