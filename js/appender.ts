// Gathers concurrent appends into few commits.
//
// workerd lets no request await another's promise, and may drop a request at any time. So callers share only plain
// data: each watches the queue on its own timer, any of them may write the oldest batch, and if that one falls silent
// another takes its place.
import { ABORTABLE, waitUntil } from './arguments.js'
import type * as calls from './engine/calls.generated.js'
import { LakeError } from './errors.js'
import { maxRowBytes } from './input/limits.js'
import { ValueWriter } from './input/values.js'
import { checkOptions, expected, invalid } from './options.js'
import type { NewRow, Untyped } from './row-types.js'
import type { Abortable, AppenderCallOptions, WaitUntil, WriteResult } from './types.js'
import { BEAT_MS, checkAbort, SILENCE_MS, sleep } from './waiting.js'

const DEFAULT_DELAY_MS = 100
const DEFAULT_ROWS = 10_000

/** A batch is in the engine's memory whole, so it is full at this size too. */
const MAX_BATCH_BYTES = 2 << 20

/** The timers of all waiting callers together fire about this often in a millisecond, at most. */
const POLLS_PER_MS = 20
const MIN_POLL_MS = 2
const MAX_POLL_MS = 100

/**
 * One try at committing a batch.
 * @internal
 */
export interface BatchWrite {
  batch: Omit<calls.Batch, 'on'>
  /** The encoded rows of each call. */
  pieces: Uint8Array[]
  /** True once another caller has taken the batch over. */
  isCancelled(): boolean
  waitUntil: WaitUntil | undefined
}

/**
 * What an appender needs of its table.
 * @internal
 */
export interface AppenderTarget {
  version(): string | null
  commit(write: BatchWrite): Promise<{ version: string | null; outcomes: calls.CallOutcome[] }>
  /** Never rejects. */
  afterCommit(waitUntil: WaitUntil | undefined): Promise<void>
}

/** One call of `append`. */
interface Entry {
  piece: Uint8Array
  rows: number
  outcome?: WriteResult | LakeError
}

/** The caller that is writing a batch. */
interface Writer {
  beats: number
}

/** What a waiting caller has seen of that one. */
interface Watch {
  writer?: Writer
  beats: number
  silentMs: number
}

interface Batch {
  entries: Entry[]
  rows: number
  bytes: number
  openedAt: number
  /** Set by the first try, from when the batch no longer changes. */
  started?: { id: string; since: string | null }
  writer?: Writer
}

/** Gathers concurrent calls into few commits. `table.appender()` makes one, which requests may share. */
export class Appender<R = Untyped> {
  readonly #target: AppenderTarget
  readonly #maxDelayMs: number
  readonly #maxRows: number
  readonly #waitUntil: WaitUntil | undefined
  /** Oldest first. They are committed in this order, one at a time. */
  #batches: Batch[] = []
  #waiting = 0
  #isClosed = false

  /** @internal */
  constructor(target: AppenderTarget, options: { maxDelayMs?: number; maxRows?: number; waitUntil?: WaitUntil }) {
    this.#target = target
    this.#maxDelayMs = options.maxDelayMs ?? DEFAULT_DELAY_MS
    this.#maxRows = options.maxRows ?? DEFAULT_ROWS
    this.#waitUntil = options.waitUntil
  }

  /** Resolves once the rows are committed. If the table refuses one of them, none is, and no other call suffers. */
  async append(rows: readonly NewRow<R>[], options?: AppenderCallOptions): Promise<WriteResult> {
    const { signal, ...own } = checkOptions('append', options, { ...ABORTABLE, waitUntil })
    if (this.#isClosed) throw invalid('append: the appender is closed')
    if (!Array.isArray(rows)) throw expected('append: rows', 'an array of rows', rows)
    checkAbort(signal)
    if (rows.length === 0) return { version: this.#target.version(), rowsAdded: 0, rowsRemoved: 0, rowsUpdated: 0 }

    const entry: Entry = { piece: encode(rows), rows: rows.length }
    const batch = this.#enqueue(entry)

    const isDone = () => {
      if (signal?.aborted && !batch.started) {
        this.#withdraw(entry, batch)
        checkAbort(signal)
      }
      return entry.outcome !== undefined
    }
    await this.#workUntil(isDone, own.waitUntil ?? this.#waitUntil)
    if (entry.outcome instanceof LakeError) throw entry.outcome
    return entry.outcome as WriteResult
  }

  /** Commits the rows that wait, and takes no more. A failure is reported to the calls whose rows it concerns. */
  async close(options?: Abortable): Promise<void> {
    const { signal } = checkOptions('close', options, ABORTABLE)
    this.#isClosed = true
    const isDone = () => {
      checkAbort(signal)
      return this.#batches.length === 0
    }
    await this.#workUntil(isDone, this.#waitUntil)
  }

  #enqueue(entry: Entry): Batch {
    const hasRoom = ({ started, rows, bytes }: Batch) =>
      !started && rows + entry.rows <= this.#maxRows && bytes + entry.piece.length <= MAX_BATCH_BYTES
    let batch = this.#batches.at(-1)
    if (!batch || !hasRoom(batch)) {
      batch = { entries: [], rows: 0, bytes: 0, openedAt: Date.now() }
      this.#batches.push(batch)
    }
    batch.entries.push(entry)
    batch.rows += entry.rows
    batch.bytes += entry.piece.length
    return batch
  }

  #withdraw(entry: Entry, batch: Batch): void {
    batch.entries.splice(batch.entries.indexOf(entry), 1)
    batch.rows -= entry.rows
    batch.bytes -= entry.piece.length
    if (batch.entries.length === 0) this.#remove(batch)
  }

  #remove(batch: Batch): void {
    this.#batches = this.#batches.filter(other => other !== batch)
  }

  /** Writes the oldest batch whenever it is due and nobody else does, and otherwise waits. */
  async #workUntil(isDone: () => boolean, handOver: WaitUntil | undefined): Promise<void> {
    const watch: Watch = { beats: 0, silentMs: 0 }
    let waitedMs = 0
    while (!isDone()) {
      const oldest = this.#batches[0] as Batch
      const dueInMs = this.#dueInMs(oldest, waitedMs)
      if (!oldest.writer && dueInMs <= 0) {
        await this.#write(oldest, handOver)
        continue
      }

      const pollMs = Math.max(MIN_POLL_MS, this.#waiting / POLLS_PER_MS, Math.min(waitedMs / 8, MAX_POLL_MS))
      const sleepMs = Math.ceil(oldest.writer ? pollMs : Math.min(pollMs, dueInMs))
      this.#waiting++
      await sleep(sleepMs)
      this.#waiting = Math.max(0, this.#waiting - 1)
      waitedMs += sleepMs
      if (hasFallenSilent(oldest.writer, watch, sleepMs)) oldest.writer = undefined
    }
  }

  /** The caller's own sleeps count too, since the clock may be set back. */
  #dueInMs(batch: Batch, waitedMs: number): number {
    const isFull = this.#batches.length > 1 || batch.rows >= this.#maxRows || batch.bytes >= MAX_BATCH_BYTES
    if (isFull || this.#isClosed || batch.started) return 0
    const leftMs = this.#maxDelayMs - Math.max(Date.now() - batch.openedAt, waitedMs)
    // Each caller sleeps once, so calls that are made in one go stay together however long they take to encode.
    return waitedMs === 0 ? Math.max(1, leftMs) : leftMs
  }

  /** Gives each entry its outcome, unless another caller takes the batch over first. */
  async #write(batch: Batch, handOver: WaitUntil | undefined): Promise<void> {
    const writer = { beats: 0 }
    const heart = setInterval(() => writer.beats++, BEAT_MS)
    const isResumed = batch.started !== undefined
    batch.started ??= { id: crypto.getRandomValues(new Uint32Array(3)).join('-'), since: this.#target.version() }
    batch.writer = writer

    const isCancelled = () => batch.writer !== writer
    const pieces = batch.entries.map(entry => entry.piece)
    const write = { batch: { ...batch.started, isResumed }, pieces, isCancelled, waitUntil: handOver }
    const ended = await this.#target.commit(write).catch((error: unknown) => batchFailure(error, isResumed))
    clearInterval(heart)
    if (isCancelled()) return

    for (const [i, entry] of batch.entries.entries()) {
      entry.outcome = ended instanceof LakeError ? ended : outcomeOf(ended.outcomes[i], ended.version)
    }
    this.#remove(batch)
    // Dropped requests never count themselves out.
    if (this.#batches.length === 0) this.#waiting = 0
    if (!(ended instanceof LakeError)) await this.#target.afterCommit(handOver)
  }
}

/** A call's rows go to the engine as one piece, which may be as large as one row. */
function encode(rows: readonly unknown[]): Uint8Array {
  const values = new ValueWriter()
  for (const row of rows) {
    values.row(row)
    if (values.length > maxRowBytes()) {
      const limit = `${Math.floor(maxRowBytes() / 1024)} kB`
      throw new LakeError('LIMIT', `One call to an appender takes at most ${limit} of rows. Give these to table.append`)
    }
  }
  return values.take()
}

/** Time is counted in the watcher's own sleeps, so a stretch of computing that holds up every timer is only one. */
function hasFallenSilent(writer: Writer | undefined, watch: Watch, sleptMs: number): boolean {
  const isSame = writer !== undefined && writer === watch.writer && writer.beats === watch.beats
  watch.silentMs = isSame ? watch.silentMs + Math.min(sleptMs, BEAT_MS) : 0
  watch.writer = writer
  watch.beats = writer?.beats ?? 0
  return watch.silentMs > SILENCE_MS
}

/** After a try that was cut off, a failure of the next no longer proves that nothing was committed. */
function batchFailure(cause: unknown, isResumed: boolean): LakeError {
  if (cause instanceof LakeError && (!isResumed || cause.code === 'COMMIT_UNKNOWN')) return cause
  const reason = cause instanceof Error ? cause.message : 'The commit failed'
  return new LakeError('COMMIT_UNKNOWN', `The rows may or may not have been committed. ${reason}`, { cause })
}

function outcomeOf(outcome: calls.CallOutcome | undefined, version: string | null): WriteResult | LakeError {
  if (outcome && 'refused' in outcome) return new LakeError(outcome.refused.code, outcome.refused.message)
  return { version, rowsAdded: outcome?.added ?? 0, rowsRemoved: 0, rowsUpdated: 0 }
}
