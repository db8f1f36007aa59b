// Keeps ranges of immutable files in a `Cache` of the Cache API. Each file has an entry for every range that was
// fetched, and an index of them, since a later query may cut the file in other places. A key is a digest, and an entry
// has only bytes of the file, so the cache holds no secret. Whatever goes wrong with it is a miss.
import type { Reply, Span } from './backend.js'
import { bounds } from './body.js'
import { hasUniqueName } from './immutable.js'
import { isBelow } from './location.js'
import { withTimeout } from './operation.js'
import type { RangeStorage } from './options.js'

/** No server has this name. The number changes with the layout of the entries. */
const KEY_PREFIX = 'https://lakelet.invalid/1/'
/** A Worker's cache keeps only what has a lifetime. */
const HEADERS = { 'cache-control': 'max-age=31536000, immutable' }
/** A cache that takes longer than this is slower than the store. */
const TIMEOUT_MS = 5000
const REMEMBERED_FILES = 1000
const PIECES_PER_FILE = 2000

/** The table that a call reads, as its metadata in the store describes it. */
export interface TableIdentity {
  root: string
  /** Differs for a table that is made again at the same place. */
  table: string
  /** Differs for each version too. */
  version: string
}

export interface CachedFile extends TableIdentity {
  path: string
  /** The URL of its bucket or host, if it has one. */
  base?: string
}

/** What a read of the store has brought. */
export interface Fetched {
  start: number
  bytes: Uint8Array
  size?: number
  modified?: number
}

type Piece = [start: number, end: number]

interface Index {
  pieces: Piece[]
  size?: number
  modified?: number
}

async function digest(text: string): Promise<string> {
  const bytes = new Uint8Array(await crypto.subtle.digest('SHA-256', new TextEncoder().encode(text)))
  return Array.from(bytes, byte => byte.toString(16).padStart(2, '0')).join('')
}

/** The fewest pieces that hold a range, in order. Nothing if a part of it is missing. */
function cover(pieces: Piece[], start: number, end: number): Piece[] | undefined {
  const chosen: Piece[] = []
  for (let at = start; at < end; ) {
    let best: Piece | undefined
    for (const piece of pieces) if (piece[0] <= at && piece[1] > (best?.[1] ?? at)) best = piece
    if (!best) return undefined
    chosen.push(best)
    at = best[1]
  }
  return chosen
}

/** The offsets that a span asks for. Nothing if they depend on a size that is not known. */
function offsetsOf(span: Span, { size }: Index): Piece | undefined {
  if ('start' in span) return [span.start, span.end]
  if (size === undefined) return undefined
  if ('suffix' in span) return bounds(span, size)
  return size <= span.limit ? [0, size] : undefined
}

/** The cache, as one opened table uses it. */
export class RangeCache {
  readonly #storage: RangeStorage
  /** What the caller opened. Entries are not shared with a table elsewhere that claims the same files. */
  readonly #opened: string
  /** Finished values only, which the requests of a Worker can share. */
  readonly #indexes = new Map<string, Index>()
  #isAdmitted: boolean
  /** The last scope and its digest. Its text may hold a schema of a thousand columns. */
  #scope = { text: '', digest: '' }
  #newestCommit = { path: '', stamp: '' }

  /** `isAdmitted` is false if opening the table does not show that the store lets this caller read it. */
  constructor(storage: RangeStorage, opened: string, isAdmitted: boolean) {
    this.#storage = storage
    this.#opened = opened
    this.#isAdmitted = isAdmitted
  }

  /** Tools that give files plain names may also give every table the same id, so such a file goes by this too. */
  noteCommit(path: string, stamp: string): void {
    if (path >= this.#newestCommit.path) this.#newestCommit = { path, stamp }
  }

  async get(file: CachedFile, span: Span, signal: AbortSignal): Promise<Reply> {
    const found = this.#isAdmitted && (await this.#quietly(() => this.#find(file, span), signal))
    return found || { outcome: 'missing' }
  }

  async put(file: CachedFile, fetched: Fetched, signal: AbortSignal): Promise<void> {
    this.#isAdmitted ||= isBelow(file.root, file.path)
    if (this.#isAdmitted) await this.#quietly(() => this.#add(file, fetched), signal)
  }

  #quietly<T>(run: () => Promise<T>, signal: AbortSignal): Promise<T | undefined> {
    return withTimeout('The cache', TIMEOUT_MS, signal, run).catch(() => undefined)
  }

  async #find(file: CachedFile, span: Span): Promise<Reply | undefined> {
    const key = await this.#keyOf(file)
    const index = await this.#indexOf(key)
    const offsets = offsetsOf(span, index)
    const pieces = offsets && cover(index.pieces, ...offsets)
    if (!offsets || !pieces) return undefined

    const body: Uint8Array[] = []
    let at = offsets[0]
    for (const piece of pieces) {
      const [start, end] = piece
      const stored = await (await this.#storage.match(`${key}/${start}-${end}`))?.arrayBuffer()
      if (stored?.byteLength !== end - start) {
        // It has been evicted, and would hide the piece that is fetched in its place.
        index.pieces = index.pieces.filter(other => other !== piece)
        return undefined
      }
      const wanted = new Uint8Array(stored).subarray(at - start, offsets[1] - start)
      // A copy of a part lets the rest go.
      body.push(wanted.length < stored.byteLength ? wanted.slice() : wanted)
      at = end
    }
    return { body, size: index.size, modified: index.modified }
  }

  async #add(file: CachedFile, { start, bytes, size, modified }: Fetched): Promise<void> {
    const key = await this.#keyOf(file)
    const end = start + bytes.length
    await this.#write(`${key}/${start}-${end}`, bytes as Uint8Array<ArrayBuffer>)

    const index = await this.#indexOf(key)
    const others = index.pieces.filter(piece => piece[0] < start || piece[1] > end)
    index.pieces = [...others.slice(1 - PIECES_PER_FILE), [start, end]]
    index.size ??= size
    index.modified ??= modified
    // Writes may finish in any order, so the last to finish makes sure that it has written the latest.
    for (let written: Piece[] | undefined; written !== index.pieces; ) {
      written = index.pieces
      await this.#write(key, JSON.stringify(index))
    }
  }

  #write(key: string, body: BodyInit): Promise<void> {
    return this.#storage.put(key, new Response(body, { headers: HEADERS }))
  }

  async #keyOf({ root, table, version, path, base }: CachedFile): Promise<string> {
    const scope = this.#scope.text === table ? this.#scope : { text: table, digest: await digest(table) }
    this.#scope = scope
    const parts = [
      this.#opened,
      root,
      scope.digest,
      hasUniqueName(path) ? '' : [version, this.#newestCommit],
      base,
      path,
    ]
    return KEY_PREFIX + (await digest(JSON.stringify(parts)))
  }

  async #indexOf(key: string): Promise<Index> {
    const known = this.#indexes.get(key)
    if (known) return known

    const stored = (await (await this.#storage.match(key))?.json().catch(() => undefined)) as Index | undefined
    // Another request may have loaded it meanwhile.
    const index = this.#indexes.get(key) ?? (Array.isArray(stored?.pieces) ? stored : { pieces: [] })
    if (this.#indexes.size >= REMEMBERED_FILES) this.#indexes.delete(this.#indexes.keys().next().value as string)
    this.#indexes.set(key, index)
    return index
  }
}
