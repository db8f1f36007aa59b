// Runs the function of a transaction for the engine, whose commit loop asks for one write after another.
import * as check from './arguments.js'
import type * as calls from './engine/calls.generated.js'
import type { StepRequest } from './engine/protocol.js'
import type { Source } from './engine/requests.js'
import { LakeError } from './errors.js'
import { Input } from './input/index.js'
import { checkOptions, invalid } from './options.js'
import type { ColumnName, Json, NewRow, PartialRow, Row, RowRead, Untyped } from './row-types.js'
import { originOf, type Scan } from './scan.js'
import type { Sql } from './sql.js'
import type { Table } from './table.js'
import type {
  Data,
  Filter,
  OverwriteOptions,
  QueryOptions,
  RowCounts,
  ScanOptionsOf,
  UpdateOptions,
  UpsertOptions,
  WriteOptions,
} from './types.js'
import { APPEND, OVERWRITE, UPDATE, UPSERT, updateOf } from './writes.js'

/** The options of a write but those that belong to the whole transaction. */
type Own<Options> = Omit<Options, keyof WriteOptions>

/**
 * What the function of `table.transaction` reads and writes through. A read sees the writes that have resolved
 * before it is made. Writes run in the order of their calls, and once one has failed, so does the transaction.
 */
export class Transaction<R = Untyped> {
  readonly #run: Run

  /** @internal */
  constructor(run: Run) {
    this.#run = run
  }

  /** As `table.scan`. It can be run until the transaction ends. */
  scan<Columns extends ColumnName<R> = never, AsJson extends boolean = false, Order extends string = never>(
    options?: ScanOptionsOf<R, Columns, AsJson, Order>,
  ): Scan<RowRead<R, Columns, AsJson>> {
    return (this.#run.table as Table<R>).scan(options)
  }

  /** As `table.query`. It can be run until the transaction ends. */
  query<Result extends object = Row>(select: string | Sql, options: QueryOptions & { json: true }): Scan<Json<Result>>
  query<Result extends object = Row>(select: string | Sql, options?: QueryOptions): Scan<Result>
  query(select: string | Sql, options?: QueryOptions): Scan {
    return this.#run.table.query(select, options)
  }

  /** Adds rows. */
  append(data: Data<NewRow<R>>, options?: Record<string, never>): Promise<RowCounts> {
    return this.#run.write(() => withData({ append: checkOptions('append', options, APPEND) }, data))
  }

  /** Replaces all rows, or those that match `filter`. */
  overwrite(data: Data<NewRow<R>>, options?: Own<OverwriteOptions>): Promise<RowCounts> {
    return this.#run.write(() => {
      const overwrite = checkOptions('overwrite', options, OVERWRITE)
      check.refuseUndefinedFilter('overwrite', options)
      return withData({ overwrite }, data)
    })
  }

  /** Removes the rows for which the filter is true. */
  delete(filter: Filter, options?: Record<string, never>): Promise<RowCounts> {
    return this.#run.write(() => {
      if (Object.keys(options ?? {}).length > 0) throw invalid('delete: give its options to the whole transaction')
      return { change: { delete: check.filter(filter, 'delete: filter') } }
    })
  }

  /** Sets columns of all rows, or of those that match `filter`. */
  update(options: Own<UpdateOptions<R>>): Promise<RowCounts> {
    return this.#run.write(() => {
      const update = checkOptions('update', options, UPDATE, ['set'])
      check.refuseUndefinedFilter('update', options)
      return updateOf(update)
    })
  }

  /** Replaces the rows whose key is in `data`, and adds the others. */
  upsert(data: Data, options: Own<UpsertOptions> & { deleteWhere: Filter }): Promise<RowCounts>
  upsert(data: Data<PartialRow<R>>, options?: Own<UpsertOptions<R>>): Promise<RowCounts>
  upsert(data: Data, options?: object): Promise<RowCounts> {
    return this.#run.write(() => withData({ upsert: checkOptions('upsert', options, UPSERT) }, data))
  }
}

interface Write {
  change: calls.RowChange
  input?: Input
  scanned?: calls.ScanOrigin
}

interface QueuedWrite extends Write {
  resolve(counts: RowCounts): void
  reject(error: unknown): void
}

function withData(change: calls.RowChange, data: Data): Write {
  return { change, input: new Input(data), scanned: originOf(data) }
}

/** One run of the function. */
class Run {
  /** Reads the table as the writes so far have left it. */
  table: Table
  /** The first is the one that the engine is working on, or will next. */
  readonly queue: QueuedWrite[] = []
  /** Resolves when the function has returned or thrown. */
  settled: Promise<void> = Promise.resolve()
  returned: { value: unknown } | undefined
  /** What the function threw, or else why a write's arguments were refused. */
  failed: { error: unknown } | undefined
  /** Why it takes no more writes. */
  #ended: { error: unknown } | undefined
  #wake: (() => void) | undefined

  constructor(table: Table) {
    this.table = table
  }

  start(body: (tx: Transaction) => unknown): void {
    // The call may have been aborted while the run before this one wound up.
    if (this.#ended) return
    const run = async () => {
      try {
        this.returned = { value: await body(new Transaction(this)) }
      } catch (error) {
        this.failed = { error }
      }
      this.#wake?.()
    }
    this.settled = run()
  }

  write(prepare: () => Write): Promise<RowCounts> {
    const written = new Promise<RowCounts>((resolve, reject) => {
      try {
        const refusal = this.#ended ?? this.failed
        if (refusal) throw refusal.error
        this.queue.push({ ...prepare(), resolve, reject })
      } catch (error) {
        if (!this.#ended) this.failed ??= { error }
        reject(error)
      }
      this.#wake?.()
    })
    // The transaction reports the failure of a write that nobody awaits.
    written.catch(() => {})
    return written
  }

  finishWrite(table: Table, { rowsAdded, rowsRemoved, rowsUpdated }: calls.WriteResult): void {
    const write = this.queue.shift()
    this.table = table
    write?.input?.close()
    write?.resolve({ rowsAdded, rowsRemoved, rowsUpdated })
  }

  async nextStep(): Promise<calls.Step> {
    for (;;) {
      const [write] = this.queue
      if (this.failed || this.#ended) return 'rollBack'
      if (write) return { write: { change: write.change, scanned: write.scanned ?? null } }
      if (this.returned) {
        this.end(invalid('The transaction has ended. Await each of its writes inside its function'))
        return 'commit'
      }
      await new Promise<void>(resolve => {
        this.#wake = resolve
      })
    }
  }

  /** Fails the writes that wait, and any that follow. */
  end(error: unknown): void {
    this.#ended ??= { error }
    for (const write of this.queue.splice(0)) {
      write.input?.close()
      write.reject(error)
    }
    this.#wake?.()
  }
}

/**
 * The data of a transaction's call: its steps, and the rows of the one at hand.
 * @internal
 */
export class Steps implements Source {
  readonly #body: (tx: Transaction) => unknown
  readonly #tableAt: (state: calls.TableState) => Table
  #run: Run | undefined

  constructor(body: (tx: Transaction) => unknown, tableAt: (state: calls.TableState) => Table) {
    this.#body = body
    this.#tableAt = tableAt
  }

  /** What the last run of the function returned. */
  get value(): unknown {
    return this.#run?.returned?.value
  }

  async step({ table, result }: StepRequest): Promise<calls.Step> {
    if (this.#run && result) {
      this.#run.finishWrite(this.#tableAt(table), result)
      return this.#run.nextStep()
    }

    const earlier = this.#run
    earlier?.end(new LakeError('CONFLICT', 'Another writer has changed the table, so the transaction starts again'))
    const run = new Run(this.#tableAt(table))
    this.#run = run
    // Two runs never overlap.
    await earlier?.settled
    run.start(this.#body)
    return run.nextStep()
  }

  async next(): ReturnType<Source['next']> {
    return (await this.#run?.queue[0]?.input?.next()) ?? null
  }

  rewind(): boolean {
    return this.#run?.queue[0]?.input?.rewind() ?? true
  }

  /** After the engine's call has failed with `error`: the error to report, which is the function's own if it has one. */
  async fail(error: unknown): Promise<unknown> {
    const run = this.#run
    if (!run) return error
    const wasWriting = run.queue.length > 0
    run.end(run.failed?.error ?? error)
    // A function that awaits a write learns of the failure now, and may have more to say.
    if (wasWriting && !(error instanceof LakeError && error.code === 'ABORTED')) await run.settled
    return run.failed ? run.failed.error : error
  }
}
