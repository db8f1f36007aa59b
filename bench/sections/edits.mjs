// What one changed row costs in a large file, by copy-on-write and by merge-on-read, on local tables.
import assert from 'node:assert/strict'
import { cpSync, rmSync } from 'node:fs'
import { tempDir } from '../../tests/support/temp.mjs'
import { atMost, megabytes } from '../report.mjs'
import { inNode } from '../runtimes.mjs'

const ROWS = 2_400_000
const ROW_GROUPS = 16
const RUNS = 2

/** What lets a table be written in either mode. */
const OPTIONS = {
  delta: { properties: { 'delta.enableDeletionVectors': 'true' } },
  iceberg: {},
  hudi: { properties: { 'hoodie.table.type': 'MERGE_ON_READ' } },
}

export async function oneRow(format, rows = ROWS) {
  const source = tempDir('edits')
  const input = { location: source, format, rows, rowGroups: ROW_GROUPS, options: OPTIONS[format] }
  const { size, rowGroups } = await inNode('edits', 'largeFile', input)
  const original = tempDir('original')
  cpSync(source, original, { recursive: true })

  /** The cheapest of several runs, each on the table as it was written. */
  async function cheapest(options, matches) {
    const runs = []
    for (let run = 0; run < RUNS; run++) {
      rmSync(source, { recursive: true })
      cpSync(original, source, { recursive: true })
      const result = await inNode('edits', 'update', { location: source, ...options })
      assert.deepEqual([result.rowsUpdated, result.rows], [matches, matches])
      runs.push(result)
    }
    return runs.sort((a, b) => a.cpuMs - b.cpuMs)[0]
  }
  const filter = `id = ${rows / 3}`
  const all = await cheapest({ mode: 'copy-on-write' }, rows)
  const copied = await cheapest({ mode: 'copy-on-write', filter }, 1)
  const merged = await cheapest({ mode: 'merge-on-read', filter }, 1)
  for (const folder of [source, original]) rmSync(folder, { recursive: true })

  return {
    'file MB': megabytes(size),
    'row groups': rowGroups,
    'all rows, CPU ms': all.cpuMs,
    'one row, CPU ms': copied.cpuMs,
    'one / all': atMost(copied.cpuMs / all.cpuMs, 0.25),
    'merge-on-read, CPU ms': merged.cpuMs,
    'merge-on-read, kB added': atMost(merged.addedBytes / 1000, 50),
  }
}

export async function edits(bench, report) {
  await report.table(
    'update() of one row of a large file, and of all',
    bench.formats.map(format => [`one_row ${format}`, () => oneRow(format)]),
  )
}
