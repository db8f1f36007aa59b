// Follows a table's history by polling.
import { ABORTABLE } from './arguments.js'
import { LakeError } from './errors.js'
import { checkOptions, wholeFrom } from './options.js'
import type { HistoryEntry, WatchOptions } from './types.js'
import { checkAbort, sleep } from './waiting.js'

export interface History {
  /** Newest first. */
  entries: HistoryEntry[]
  /** The version that the oldest entry was committed on, where there is one and the format records it. */
  predecessor: string | null
}

/** The table as one poll found it. */
interface Polled {
  version: string | null
  history(limit: number): Promise<History>
}

/** Every entry after the version `seen`, newest first. */
async function since(table: Polled, seen: string | null): Promise<HistoryEntry[]> {
  for (let limit = 2; ; limit *= 8) {
    const { entries, predecessor } = await table.history(limit)
    const index = entries.findIndex(entry => entry.version === seen)
    if (index >= 0) return entries.slice(0, index)
    const isWhole = entries.length < limit
    if (entries.length > 0 && predecessor === seen && (seen !== null || isWhole)) return entries
    if (isWhole) throw lostTrack(seen)
  }
}

function lostTrack(seen: string | null): LakeError {
  const cause = seen === null ? 'its first versions have expired' : `version ${seen} has expired or was rolled back`
  return new LakeError('NOT_FOUND', `watch has missed changes to the table: ${cause}. Scan it, and watch from there`)
}

/** Gives each version after `start`. `poll` moves the handle to the newest version. */
export async function* watch(
  start: string | null,
  poll: (signal?: AbortSignal) => Promise<Polled>,
  options?: WatchOptions,
): AsyncGenerator<HistoryEntry, void> {
  const { intervalMs = 5000, signal } = checkOptions('watch', options, { ...ABORTABLE, intervalMs: wholeFrom(1) })
  for (let seen = start; ; await sleep(intervalMs, signal)) {
    const table = await poll(signal)
    if (table.version === seen) continue
    for (const entry of (await since(table, seen)).reverse()) {
      checkAbort(signal)
      seen = entry.version
      yield entry
    }
  }
}
