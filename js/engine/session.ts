// One call's side in JavaScript. The engine calls the members under "Imports" while it is polled, so they only take
// notes: requests start, and the caller's code runs, once the poll has returned.
import { LakeError } from '../errors.js'
import type { Guarantee, Reply } from '../storage/backend.js'
import { copyChunks, lengthOf } from '../storage/body.js'
import { Call, type Operation } from '../storage/operation.js'
import { Remote } from '../storage/remote.js'
import type * as calls from './calls.generated.js'
import { Turns, zoneOffset } from './clock.js'
import type { Connection } from './connection.js'
import type { Instance } from './instance.js'
import type { Request } from './protocol.js'
import { failure, goesToStore, mayCommit, perform, type Source } from './requests.js'

export interface CallOptions {
  signal?: AbortSignal
  input?: Source
  onMetrics?: (metrics: calls.Metrics) => void
}

/** One part of a long answer. */
export interface Chunk {
  part: calls.Part
  bytes: Uint8Array
}

/** The end of a call that went well. */
interface Finished {
  reply: calls.Reply
}

interface Pending {
  id: number
  request: Request
  body: Uint8Array
  shielded: boolean
  /** Set while the request runs. */
  running?: AbortController
  reply?: Reply
}

const NO_BYTES = new Uint8Array(0)

let lastId = 0

export class Session {
  readonly #id = ++lastId >>> 0
  readonly #instance: Instance
  readonly #connection: Connection
  readonly #options: CallOptions
  readonly #call = new Call()
  readonly #pending = new Map<number, Pending>()
  /** Asked for during the present poll. */
  #fresh: Pending[] = []
  /** Storage requests that wait for a free slot, oldest first. */
  readonly #queued = new Set<Pending>()
  readonly #chunks: Pending[] = []
  #cancelled: AbortController[] = []
  #ready: number[] = []
  #inFlight = 0
  #staged = NO_BYTES
  #stagedLength = 0
  /** The counts that the caller has not been given yet. */
  #metrics: calls.Metrics | undefined
  readonly #turns = new Turns()
  #mayHaveCommitted = false
  /** Errors cannot cross into the engine, so it knows each by its place here. */
  readonly #causes: unknown[] = []
  #result: Finished | LakeError | undefined
  #wake: (() => void) | undefined

  constructor(instance: Instance, connection: Connection, call: calls.Call, options: CallOptions) {
    this.#instance = instance
    this.#connection = connection
    this.#options = options
    this.#result = instance.crash
    instance.dependants.add(this)
    instance.enter(glue => glue.start(this.#id, this, connection.scope, call))
  }

  /** Runs the call up to its next chunk, or to its reply. Nothing is decoded between two calls of this. */
  async advance(): Promise<Chunk | Finished> {
    const taken = this.#chunks.shift()
    if (taken) this.#answer(taken, {})
    for (;;) {
      if (this.#result === undefined) this.#poll()
      if (this.#result instanceof LakeError) throw this.#result
      const [next] = this.#chunks
      if (next?.request.op === 'send') return { part: next.request.part, bytes: next.body }
      if (this.#result) return this.#result
      if (this.#ready.length > 0) continue
      await new Promise<void>(resolve => {
        this.#wake = resolve
      })
    }
  }

  /** Fails what is not shielded, and lets the engine clean up and say how the call ended. */
  abort(): void {
    for (const pending of this.#pending.values()) if (!pending.shielded) this.#interrupt(pending)
  }

  /** Ends the call where it stands, and frees its share of the engine. */
  stop(error: LakeError): void {
    this.#end(error)
    this.#instance.dependants.delete(this)
    this.#instance.enter(glue => glue.cancel(this.#id))
  }

  /** Also cancels its requests, which in workerd only the request that made them may do. */
  close(): void {
    if (this.#result === undefined) this.stop(this.#abortError())
    this.#instance.dependants.delete(this)
    for (const id of this.#pending.keys()) this.release(id)
    this.#flush()
    this.#call.close()
  }

  crashed(error: LakeError): void {
    const unknown = `The commit may or may not have landed: refresh the table and look. ${error.message}`
    const [code, message] = this.#mayHaveCommitted ? ['COMMIT_UNKNOWN' as const, unknown] : [error.code, error.message]
    this.#end(new LakeError(code, message, { cause: error.cause }))
  }

  #end(result: Finished | LakeError): void {
    this.#result ??= result
    this.#wake?.()
  }

  #poll(): void {
    const ready = Uint32Array.from(this.#ready)
    this.#ready = []
    this.#instance.enter(glue => glue.poll(this.#id, ready))
    const fresh = this.#fresh
    this.#fresh = []
    for (const pending of fresh) {
      if (this.#result !== undefined || !this.#pending.has(pending.id)) continue
      if (this.aborted && !pending.shielded) this.#interrupt(pending)
      else if (pending.request.op === 'send') this.#chunks.push(pending)
      else if (goesToStore(pending.request)) this.#queued.add(pending)
      else void this.#run(pending)
    }
    this.#flush()
  }

  #flush(): void {
    const cancelled = this.#cancelled
    this.#cancelled = []
    for (const controller of cancelled) controller.abort()
    this.#fillSlots()
    const metrics = this.#metrics
    this.#metrics = undefined
    if (metrics) this.#options.onMetrics?.({ ...metrics, requests: this.requests, bytes: this.bytes })
  }

  #fillSlots(): void {
    for (const pending of this.#queued) {
      if (this.#inFlight >= this.#connection.router.options.concurrency || this.#result !== undefined) return
      this.#queued.delete(pending)
      this.#inFlight++
      void this.#run(pending)
    }
  }

  async #run(pending: Pending): Promise<void> {
    const { request, body } = pending
    if (request.op === 'send') return
    pending.running = new AbortController()
    pending.body = NO_BYTES
    this.#mayHaveCommitted ||= mayCommit(request, pending.shielded)
    const operation: Operation = { call: this.#call, signal: pending.running.signal, unsure: false }
    let reply: Reply
    try {
      reply = await perform(request, body, operation, this.#connection, this.#options.input)
    } catch (cause) {
      const isKnown = cause instanceof LakeError
      const error = isKnown ? cause : new LakeError('NETWORK', `A request (${request.op}) failed`, { cause })
      reply = failure(request, error, operation.unsure || !isKnown)
      if (error.cause !== undefined && error.code !== 'ABORTED') reply.cause = this.#causes.push(error.cause) - 1
    }
    if (request.op === 'turn') this.#turns.taken()
    this.#answer(pending, reply)
  }

  #interrupt(pending: Pending): void {
    const { running } = pending
    this.#queued.delete(pending)
    this.#answer(pending, failure(pending.request, this.#abortError(), running !== undefined))
    running?.abort()
  }

  #answer(pending: Pending, reply: Reply): void {
    if (pending.reply || !this.#pending.has(pending.id)) return
    pending.reply = reply
    this.#ready.push(pending.id)
    this.#wake?.()
    this.#leaveSlot(pending)
    this.#fillSlots()
  }

  #leaveSlot(pending: Pending): void {
    if (pending.running && goesToStore(pending.request)) this.#inFlight--
    pending.running = undefined
  }

  #abortError(): LakeError {
    return new LakeError('ABORTED', 'The call was aborted', { cause: this.#options.signal?.reason })
  }

  // Imports: `src/wasm/bridge.rs` describes them.

  stage(length: number): void {
    this.#staged = new Uint8Array(length)
    this.#stagedLength = 0
  }

  append(bytes: Uint8Array): void {
    this.#staged.set(bytes, this.#stagedLength)
    this.#stagedLength += bytes.length
  }

  begin(id: number, request: Request, shielded: boolean): void {
    const pending = { id, request, body: this.#staged, shielded }
    this.#staged = NO_BYTES
    this.#pending.set(id, pending)
    this.#fresh.push(pending)
  }

  reply(id: number): string | undefined {
    const reply = this.#pending.get(id)?.reply
    return reply && JSON.stringify({ ...reply, body: undefined, value: undefined, length: lengthOf(reply.body ?? []) })
  }

  value(id: number): object | undefined {
    return this.#pending.get(id)?.reply?.value
  }

  copyBody(id: number, target: Uint8Array): void {
    copyChunks(this.#pending.get(id)?.reply?.body ?? [], target)
  }

  release(id: number): void {
    const pending = this.#pending.get(id)
    if (!pending) return
    this.#pending.delete(id)
    this.#queued.delete(pending)
    if (pending.running) this.#cancelled.push(pending.running)
    this.#leaveSlot(pending)
  }

  succeed(reply: calls.Reply): void {
    this.#end({ reply })
  }

  fail({ code, message, cause: number }: calls.Failure): void {
    const cause = code === 'ABORTED' ? this.#options.signal?.reason : this.#causes[number ?? -1]
    this.#end(new LakeError(code, message, cause === undefined ? undefined : { cause }))
  }

  report(metrics: calls.Metrics): void {
    this.#metrics = metrics
  }

  get aborted(): boolean {
    return this.#options.signal?.aborted ?? false
  }

  get singleWriter(): boolean {
    return this.#connection.router.options.singleWriter ?? false
  }

  get hasCatalog(): boolean {
    return this.#connection.catalog !== undefined
  }

  get requests(): number {
    return this.#call.requests
  }

  get bytes(): number {
    return this.#call.bytes
  }

  zoneOffset(zone: string, atMs: number): number | undefined {
    return zoneOffset(zone, atMs)
  }

  isTurnDue(): boolean {
    return this.#turns.isDue()
  }

  rewind(): boolean {
    return this.#options.input?.rewind() ?? true
  }

  resolve(path: string): string {
    try {
      return this.#connection.router.resolve(path)
    } catch {
      // The request for it is refused, with the reason.
      return path
    }
  }

  remote(path: string, forWriting: boolean): Remote | undefined {
    const backend = this.#connection.router.find(path, forWriting)
    return backend instanceof Remote ? backend : undefined
  }

  guarantee(path: string): Guarantee | undefined {
    return this.#connection.router.find(path)?.guarantee
  }

  rememberGuarantee(path: string, guarantee: Guarantee): void {
    const backend = this.#connection.router.find(path)
    if (backend) backend.guarantee = guarantee
  }
}
