import assert from 'node:assert/strict'
import { LakeError } from 'lakelet'

export const SCHEMA = { id: 'long not null', part: 'string', note: 'string' }
export const TABLE = { schema: SCHEMA, primaryKey: 'id', partitionBy: ['part'] }
export const EVERYTHING_OLD = { retainHours: 0, force: true }

export const DAY_MS = 86_400_000

export const row = (id, note = 'old') => ({ id: BigInt(id), part: id % 2 ? 'odd' : 'even', note })
export const rows = (...ids) => ids.map(id => row(id))
export const range = length => Array.from({ length }, (_, i) => i)

/** `code` is one code or several. The message must have each of `mentions`, as text or as a pattern. */
export async function assertRefused(promise, code, ...mentions) {
  const error = await promise.then(
    () => assert.fail(`expected ${code}, but the call succeeded`),
    reason => reason,
  )
  assert.ok(error instanceof LakeError, error)
  assert.ok([code].flat().includes(error.code), `expected ${code}, not ${error.code}: ${error.message}`)
  for (const mention of mentions) {
    assert.ok(mention.test?.(error.message) ?? error.message.includes(mention), `no ${mention} in: ${error.message}`)
  }
}

/** Five versions, of which four leave files that only history needs. Gives the rows of each version. */
export async function writeHistory(site, options) {
  const table = await site.create({ ...TABLE, data: rows(1, 2, 3), ...options })
  const states = [{ version: table.version, rows: rows(1, 2, 3) }]
  const steps = [
    [() => table.append(rows(4, 5)), rows(1, 2, 3, 4, 5)],
    [() => table.delete('id = 1'), rows(2, 3, 4, 5)],
    [() => table.upsert([row(2, 'new')]), [row(2, 'new'), ...rows(3, 4, 5)]],
    [() => table.append(rows(6)), [row(2, 'new'), ...rows(3, 4, 5, 6)]],
  ]
  for (const [write, expected] of steps) states.push({ version: (await write()).version, rows: expected })
  return { table, states, live: states.at(-1).rows }
}

/** Each format in each mode. `create` and `write` are options for `createTable` and for a write. */
export const KINDS = [
  { name: 'delta', create: { format: 'delta' } },
  {
    name: 'delta with a change feed',
    create: { format: 'delta', properties: { 'delta.enableChangeDataFeed': 'true' } },
  },
  {
    name: 'delta with deletion vectors and a change feed',
    create: {
      format: 'delta',
      properties: { 'delta.enableDeletionVectors': 'true', 'delta.enableChangeDataFeed': 'true' },
    },
    write: { mode: 'merge-on-read' },
  },
  { name: 'iceberg', create: { format: 'iceberg' } },
  { name: 'iceberg with position deletes', create: { format: 'iceberg' }, write: { mode: 'merge-on-read' } },
  {
    name: 'iceberg with deletion vectors',
    create: { format: 'iceberg', formatVersion: 3 },
    write: { mode: 'merge-on-read' },
  },
  { name: 'hudi', create: { format: 'hudi' } },
  {
    name: 'hudi with logs',
    create: { format: 'hudi', properties: { 'hoodie.table.type': 'MERGE_ON_READ' } },
    write: { mode: 'merge-on-read' },
  },
]
