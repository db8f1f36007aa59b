import * as check from './arguments.js'
import { ABORTABLE, READ, WATCHABLE, WRITE } from './arguments.js'
import { ask, callOptions, commit, list, pinned, type TableState, type Target } from './calls.js'
import { LakeError } from './errors.js'
import { Input } from './input/index.js'
import {
  amount,
  anything,
  checkOptions,
  flag,
  invalid,
  listOf,
  oneOf,
  recordOf,
  text,
  texts,
  wholeFrom,
} from './options.js'
import { originOf, Scan, type ScanOrigin } from './scan.js'
import { Sql } from './sql.js'
import { spell } from './storage/location.js'
import type {
  Abortable,
  Alteration,
  AppendOptions,
  At,
  ChangesOptions,
  CompactOptions,
  CompactResult,
  Data,
  FileInfo,
  Filter,
  Format,
  Health,
  HistoryEntry,
  HistoryOptions,
  InspectOptions,
  OverwriteOptions,
  PartitionInfo,
  RefInfo,
  RefOptions,
  ScanOptions,
  Schema,
  UpdateOptions,
  UpsertOptions,
  VacuumOptions,
  VacuumResult,
  Watchable,
  WatchOptions,
  WriteOptions,
  WriteResult,
} from './types.js'
import { Queue } from './waiting.js'
import { type History, watch } from './watch.js'

const INSPECT = { ...WATCHABLE, filter: check.filter }
const NEW_REF = { ...ABORTABLE, at: check.at }
const SCAN = { ...READ, limit: wholeFrom(0), offset: wholeFrom(0), baseFilesOnly: flag }
const UPSERT = {
  ...WRITE,
  on: check.key,
  orderBy: text,
  deleteWhere: check.filter,
  whenMatched: oneOf('replace', 'patch'),
  whenLate: oneOf('ignore', 'insert'),
}

/** As `DEFAULT_ATTEMPTS` in `src/commit/publish.rs`. */
const DEFAULT_ATTEMPTS = 100

/** The checked options of a write. */
type WriteArguments = Watchable & { maxAttempts?: number } & Record<string, unknown>

/**
 * The branch that a handle follows, or null if it stays at a point in history.
 * @internal
 */
export type Branch = string | null

/** @internal */
export const MAIN = 'main'

/**
 * A Delta, Iceberg or Hudi table at one version. The handle moves when you write through it or call `refresh`.
 * Each write is one atomic commit, and writes through one handle run in the order of their calls.
 */
export class Table {
  readonly #origin: Target
  readonly #branch: Branch
  readonly #writes = new Queue()
  #state: TableState

  /** @internal */
  constructor(origin: Target, state: TableState, branch: Branch = MAIN) {
    this.#origin = origin
    this.#state = state
    this.#branch = branch
  }

  /** The table's root, without any query string or secret. */
  get location(): string {
    return spell(this.#origin.connection.router.locationOf(this.#state.root))
  }

  /** Which of the three formats the table is in. */
  get format(): Format {
    return this.#state.format
  }

  /** The Delta version, Iceberg snapshot id or Hudi instant; null before the first snapshot. */
  get version(): string | null {
    return this.#state.version
  }

  /** The columns at this version. */
  get schema(): Schema {
    return this.#state.schema
  }

  /** Such as `['city', 'day(ts)']`. */
  get partitioning(): string[] {
    return this.#state.partitioning
  }

  /** The columns that `upsert` matches on by default; empty if the table declares none. */
  get primaryKey(): string[] {
    return this.#state.primaryKey
  }

  /** The format's own table properties. */
  get properties(): Record<string, string> {
    return this.#state.properties
  }

  /** Queries the rows of the present version, whatever happens to the handle afterwards. */
  scan(options?: ScanOptions): Scan {
    return this.#scan(this.#state, options)
  }

  /**
   * Queries the rows that changed in versions `from` to `to`, both included. Each has the table's columns and
   * `_change_type`, `_commit_version` and `_commit_timestamp`.
   */
  changes(options: ChangesOptions): Scan {
    return new Scan(() => {
      const checks = { ...READ, from: check.version, to: check.version }
      const { signal, onProgress, json, from, to, ...read } = checkOptions('changes', options, checks, ['from'])
      return { target: this.#target, read: { ...read, source: { changes: { from, to } } }, signal, onProgress, json }
    })
  }

  /** This version and those before it, newest first. */
  async history(options?: HistoryOptions): Promise<HistoryEntry[]> {
    const { limit, signal } = checkOptions('history', options, { ...ABORTABLE, limit: wholeFrom(0) })
    return (await this.#history(this.#state, limit, signal)).entries
  }

  /** A read-only table at another point, with that point's schema. */
  async at(at: At, options?: Abortable): Promise<Table> {
    const request = { at: { at: check.at(at, 'at') } }
    return new Table(this.#origin, await this.#ask(request, checkOptions('at', options, ABORTABLE)), null)
  }

  /** Moves to the newest version, fetching only what is new. */
  async refresh(options?: Abortable): Promise<this> {
    const abortable = checkOptions('refresh', options, ABORTABLE)
    // When another call moves the handle meanwhile, nothing says whose state is newer, so ask again from there.
    // A call that moves it during the second try began after this one did, and is fresh enough.
    for (let tries = 0; tries < 2; tries++) {
      const from = this.#state
      if (this.#move(from, await this.#ask({ refresh: {} }, abortable))) break
    }
    return this
  }

  /** Polls for versions after the present one and gives each once, oldest first, moving the handle along. */
  watch(options?: WatchOptions): AsyncGenerator<HistoryEntry, void> {
    const start = this.#state
    const poll = async (signal?: AbortSignal) => {
      await this.refresh({ signal })
      const state = this.#state
      return { version: state.version, history: (limit: number) => this.#history(state, limit, signal) }
    }
    return watch(start.version, poll, options)
  }

  /** Adds rows. */
  async append(data: Data, options?: AppendOptions): Promise<WriteResult> {
    return this.#writeData('append', checkOptions('append', options, { ...WRITE, mergeSchema: flag }), data)
  }

  /** Replaces all rows, or those that match `filter`. */
  async overwrite(data: Data, options?: OverwriteOptions): Promise<WriteResult> {
    const checked = checkOptions('overwrite', options, { ...WRITE, filter: check.filter })
    check.refuseUndefinedFilter('overwrite', options)
    return this.#writeData('overwrite', checked, data)
  }

  /** Removes the rows for which the filter is true. `'TRUE'` removes them all. */
  async delete(filter: Filter, options?: WriteOptions): Promise<WriteResult> {
    const checked = checkOptions('delete', options, WRITE)
    return this.#write('delete', { ...checked, filter: check.filter(filter, 'delete: filter') })
  }

  /** Sets columns of all rows, or of those that match `filter`. */
  async update(options: UpdateOptions): Promise<WriteResult> {
    const checks = { ...WRITE, set: recordOf(anything), filter: check.filter }
    const { set, ...checked } = checkOptions('update', options, checks, ['set'])
    check.refuseUndefinedFilter('update', options)
    const entries = Object.entries(set)
    if (entries.length === 0) throw invalid('update: set names no column')
    const computed = Object.fromEntries(entries.filter(([, value]) => value instanceof Sql))
    const values = Object.fromEntries(entries.filter(([, value]) => !(value instanceof Sql)))
    const expressions = recordOf(check.filter)(computed, 'update: set')
    return this.#write('update', { ...checked, expressions }, new Input([values]))
  }

  /** Replaces the rows whose key is in `data`, and adds the others. */
  async upsert(data: Data, options?: UpsertOptions): Promise<WriteResult> {
    return this.#writeData('upsert', checkOptions('upsert', options, UPSERT), data)
  }

  /** Changes columns, partitioning or properties in one commit, without rewriting data. */
  async alter(changes: Alteration | readonly Alteration[], options?: WriteOptions): Promise<WriteResult> {
    const checked = listOf(check.alteration)(Array.isArray(changes) ? changes : [changes], 'alter: changes')
    return this.#write('alter', { ...checkOptions('alter', options, WRITE), changes: checked })
  }

  /** Commits an earlier state as the newest version. */
  async restore(at: At, options?: WriteOptions): Promise<WriteResult> {
    return this.#write('restore', { ...checkOptions('restore', options, WRITE), at: check.at(at, 'restore') })
  }

  /** Rewrites small files and files with deletes into fewer. The rows stay the same. */
  async compact(options?: CompactOptions): Promise<CompactResult> {
    const checks = { ...WRITE, filter: check.filter, sortBy: texts, zOrderBy: texts, maxBytes: wholeFrom(1) }
    return this.#write('compact', checkOptions('compact', options, checks))
  }

  /** Expires old versions and deletes the files that no retained version needs. */
  async vacuum(options?: VacuumOptions): Promise<VacuumResult> {
    const checks = { ...WATCHABLE, retainHours: amount, dryRun: flag, force: flag }
    const { signal, onProgress, ...vacuum } = checkOptions('vacuum', options, checks)
    return this.#commit({ vacuum }, { signal, onProgress })
  }

  /** A handle that reads and writes an Iceberg branch. */
  async branch(name: string, options?: Abortable): Promise<Table> {
    const request = { branch: { name: text(name, 'branch: name') } }
    return new Table(this.#origin, await this.#ask(request, checkOptions('branch', options, ABORTABLE)), name)
  }

  /** Starts an Iceberg branch. */
  async createBranch(name: string, options?: RefOptions): Promise<void> {
    const { at, signal } = checkOptions('createBranch', options, NEW_REF)
    await this.#editRef({ createBranch: { name: text(name, 'createBranch: name'), at } }, { signal })
  }

  /** Names a version and keeps it from `vacuum`: an Iceberg tag or a Hudi savepoint. */
  async createTag(name: string, options?: RefOptions): Promise<void> {
    const { at, signal } = checkOptions('createTag', options, NEW_REF)
    await this.#editRef({ createTag: { name: text(name, 'createTag: name'), at } }, { signal })
  }

  /** Removes a branch, tag or savepoint, or lets `vacuum` take the files that a clone shares. */
  async dropRef(name: string, options?: Abortable): Promise<void> {
    await this.#editRef({ drop: { name: text(name, 'dropRef: name') } }, checkOptions('dropRef', options, ABORTABLE))
  }

  /** Moves the Iceberg branch `name` to the head of the ref `to`, which must descend from it. */
  async fastForward(name: string, to: string, options?: Abortable): Promise<void> {
    const fastForward = { name: text(name, 'fastForward: name'), to: text(to, 'fastForward: to') }
    await this.#editRef({ fastForward }, checkOptions('fastForward', options, ABORTABLE))
  }

  /** Makes a Delta table that shares this version's data files, with the same storage options. */
  async clone(location: string | URL, options?: Watchable): Promise<Table> {
    const watched = callOptions(checkOptions('clone', options, WATCHABLE))
    const connection = this.#origin.connection.sibling(location)
    const request = { clone: { target: connection.root } }
    const state = await ask<TableState>(this.#target, request, watched)
    return new Table({ connection, table: { root: connection.root } }, state)
  }

  /** The data files of this version, or those that may hold a row matching `filter`. */
  async files(options?: InspectOptions): Promise<FileInfo[]> {
    const { filter, ...watched } = checkOptions('files', options, INSPECT)
    return list(this.#target, { files: { filter } }, callOptions(watched))
  }

  /** What `files` gives, summed by partition. */
  async partitions(options?: InspectOptions): Promise<PartitionInfo[]> {
    const { filter, ...watched } = checkOptions('partitions', options, INSPECT)
    return list(this.#target, { partitions: { filter } }, callOptions(watched))
  }

  /** Iceberg's branches and tags, Hudi's savepoints, or Delta's clones. */
  async refs(options?: Abortable): Promise<RefInfo[]> {
    return this.#ask({ refs: {} }, checkOptions('refs', options, ABORTABLE))
  }

  /** Figures that say whether `compact` would help. */
  async health(options?: Watchable): Promise<Health> {
    return this.#ask({ health: {} }, checkOptions('health', options, WATCHABLE))
  }

  get #target(): Target {
    return pinned(this.#origin, this.#state)
  }

  #ask<T>(request: object, watched: Watchable): Promise<T> {
    return ask(this.#target, request, callOptions(watched))
  }

  #scan(state: TableState, options?: ScanOptions): Scan {
    return new Scan(() => {
      const checked = checkOptions('scan', options, SCAN)
      const { signal, onProgress, json, baseFilesOnly, ...read } = checked
      const { root, format, pin } = state
      const at = (other: TableState) => this.#scan(other, checked)
      return {
        target: pinned(this.#origin, state),
        read: { ...read, source: { table: { baseFilesOnly } } },
        origin:
          this.#branch === null ? undefined : { root, format, branch: this.#branch, pin, filter: read.filter, at },
        signal,
        onProgress,
        json,
      }
    })
  }

  async #history(state: TableState, limit?: number, signal?: AbortSignal): Promise<History> {
    const { entries, predecessor } = await ask<History>(pinned(this.#origin, state), { history: { limit } }, { signal })
    return { entries: entries.map(entry => ({ ...entry, timestamp: new Date(entry.timestamp) })), predecessor }
  }

  /** Takes on the state that a call reached, unless another call has moved the handle elsewhere since it began. */
  #move(from: TableState, to: TableState): boolean {
    if (this.#state.pin !== from.pin && this.#state.pin !== to.pin) return false
    this.#state = to
    return true
  }

  #write<T>(name: string, checked: WriteArguments, input?: Input): Promise<T> {
    return this.#commit(writeRequest(name, checked), checked, input)
  }

  #writeData(name: string, checked: WriteArguments, data: Data): Promise<WriteResult> {
    const origin = originOf(data)
    const { root, format, pin } = this.#state
    if (origin?.root !== root || origin.format !== format || origin.branch !== this.#branch) {
      return this.#write(name, checked, new Input(data))
    }
    // An older scan was kept for the rows of its own version, so newer ones must not stand in for them.
    const attempts =
      origin.pin === pin && checked.ifVersion === undefined ? (checked.maxAttempts ?? DEFAULT_ATTEMPTS) : 1
    return this.#inTurn(() => this.#writeOwnScan(name, checked, data, origin, attempts), checked.signal)
  }

  /** Writes a scan of this table, and scans again whenever another writer has changed what it read. */
  async #writeOwnScan(name: string, checked: WriteArguments, data: Data, origin: ScanOrigin, attempts: number) {
    let { pin } = origin
    let rows = data
    for (let attempt = 1; ; attempt++) {
      const request = writeRequest(name, { ...checked, scanned: { pin, filter: origin.filter } })
      try {
        return await this.#commitNow<WriteResult>(request, checked, new Input(rows))
      } catch (error) {
        if (!(error instanceof LakeError && error.code === 'CONFLICT') || attempt >= attempts) throw error
        await this.refresh({ signal: checked.signal })
        if (this.#state.pin === pin) throw error
      }
      pin = this.#state.pin
      rows = origin.at(this.#state)
    }
  }

  #editRef(edit: object, abortable: Abortable): Promise<unknown> {
    return this.#commit({ editRef: { edit } }, abortable)
  }

  #commit<T>(request: object, watched: Watchable, input?: Input): Promise<T> {
    return this.#inTurn(() => this.#commitNow(request, watched, input), watched.signal)
  }

  /** Runs a write once those that were called before it have ended. */
  #inTurn<T>(write: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    if (this.#branch === null) {
      throw invalid('This table was opened at a point in its history and is read-only. Open it without "at" to write')
    }
    return this.#writes.run(write, signal)
  }

  async #commitNow<T>(request: object, watched: Watchable, input?: Input): Promise<T> {
    const from = this.#state
    const { table, result } = await commit<T>(this.#target, request, watched, input)
    if (!this.#move(from, table)) {
      // The commit stands whether or not the newest version can be found out, and the handle must show it.
      await this.refresh().catch(() => {
        this.#state = table
      })
    }
    return result
  }
}

function writeRequest(name: string, checked: WriteArguments): object {
  const { signal: _, onProgress: __, txn, ifVersion, targetFileSize, maxAttempts, ...rest } = checked
  return { [name]: { ...rest, options: { txn, ifVersion, targetFileSize, maxAttempts } } }
}
