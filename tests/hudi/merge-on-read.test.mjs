// Writes to merge-on-read tables: what goes to a log, what cannot, and what becomes of logs.
import assert from 'node:assert/strict'
import { rmSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { configure, openTable, sql } from 'lakelet'
import { later } from '../support/faults.mjs'
import { oracle } from '../support/oracle.mjs'
import { Random } from '../support/random.mjs'
import { assertSameRows } from '../support/rows.mjs'
import { filesUnder } from '../support/temp.mjs'
import { dataFiles, EVERYTHING, hookedStore, newTable, row } from './helpers.mjs'

const MERGE_ON_READ = { 'hoodie.table.type': 'MERGE_ON_READ' }
const BY_SEEN = { 'hoodie.table.precombine.field': 'seen' }
const MINUTE = 60_000

const mergeOnRead = ({ properties, ...options } = {}) =>
  newTable({ data: [row(1), row(2), row(3)], ...options, properties: { ...MERGE_ON_READ, ...properties } })
const logFiles = folder => filesUnder(folder).filter(path => path.includes('.log.') && !path.includes('.hoodie/'))
const actions = folder => filesUnder(join(folder, '.hoodie/timeline')).map(name => name.replace(/^[\d_]+\./, ''))

async function changesOf(table, { version }) {
  const changes = await table.changes({ from: version, to: version }).toArray()
  return changes.map(({ id, v, _change_type }) => `${id} ${v} ${_change_type}`).sort()
}

const KINDS = {
  'version 8': {},
  'version 9 with an ordering field': { formatVersion: 9, properties: BY_SEEN },
  partitions: { partitionBy: ['city'], properties: BY_SEEN },
  'no key': { primaryKey: undefined },
  'no meta fields': { properties: { 'hoodie.populate.meta.fields': 'false' } },
}

for (const [name, options] of Object.entries(KINDS)) {
  test(`${name}: changes go to logs, and a compaction folds them in`, async () => {
    const { table, folder } = await mergeOnRead(options)
    const { version: first } = table
    const baseFiles = dataFiles(folder)

    const updated = await table.update({ set: { v: 'updated' }, filter: 'id = 1' })
    const deleted = await table.delete('id = 2')
    const upserted = await table.upsert([row(3, 'upserted', 2)], { on: 'id' })
    assert.deepEqual([updated.rowsUpdated, deleted.rowsRemoved, upserted.rowsUpdated], [1, 1, 1])
    assert.deepEqual([dataFiles(folder), logFiles(folder).length], [baseFiles, 3])
    const expected = [row(1, 'updated'), row(3, 'upserted', 2)]
    await assertSameRows(table, expected)
    await assertSameRows(openTable(folder), expected)
    if (name !== 'no meta fields') await assertSameRows(oracle.read('hudi', folder), expected)

    assert.equal((await table.compact()).done, true)
    assert.deepEqual(actions(folder).slice(-3).sort(), ['commit', 'compaction.inflight', 'compaction.requested'])
    assert.equal((await table.history())[0].operation, 'COMPACT')
    await assertSameRows(table.scan({ baseFilesOnly: true }), expected)
    assert.equal((await table.compact()).filesAdded, 0)

    await assertSameRows(table.at({ version: deleted.version }), [row(1, 'updated'), row(3)])
    assert.deepEqual(await changesOf(table, updated), ['1 first update_preimage', '1 updated update_postimage'])
    assert.deepEqual(await changesOf(table, deleted), ['2 first delete'])
    assert.deepEqual(await changesOf(table, table), [])

    await table.restore({ version: updated.version })
    await assertSameRows(table, [row(1, 'updated'), row(2), row(3)])
    await table.vacuum(EVERYTHING)
    assert.deepEqual([dataFiles(folder).length, logFiles(folder)], [1, []])
    await assert.rejects(table.at({ version: first }), { code: 'NOT_FOUND' })
  })
}

test('updating one row of a large file stores a few kilobytes', async () => {
  const random = new Random(1)
  const data = random.array(20_000, id => row(id, `${random.fraction()}${random.fraction()}`))
  const { table, folder } = await mergeOnRead({ data })
  const size = () => filesUnder(folder).reduce((sum, path) => sum + statSync(join(folder, path)).size, 0)
  const before = size()
  await table.update({ set: { v: 'new' }, filter: 'id = 777' })
  assert.ok(before > 400_000 && size() - before < 10_000, `${before} and ${size()} bytes`)
})

test('a change that a log record would not make gets a new base file', async () => {
  const twice = [row(1, 'a'), row(1, 'b'), row(2)]
  const cases = [
    [[row(1, 'v', 5), row(2)], t => t.update({ set: { seen: 4 }, filter: 'id = 1' }), [row(1, 'v', 4), row(2)]],
    [twice, t => t.delete("v = 'a'"), twice.slice(1)],
    [twice, t => t.delete('id = 1'), [row(2)]],
    [twice, t => t.update({ set: { seen: 7 }, filter: 'id = 1' }), [row(1, 'a', 7), row(1, 'b', 7), row(2)]],
    [twice, t => t.delete('id = 2', { mode: 'copy-on-write' }), twice.slice(0, 2)],
  ]
  for (const [data, change, expected] of cases) {
    const { table, folder } = await mergeOnRead({ data, properties: BY_SEEN })
    const { rowsUpdated, rowsRemoved } = await change(table)
    await assertSameRows(openTable(folder), expected, String(change))
    assert.deepEqual(logFiles(folder), [])
    assert.equal(rowsRemoved, data.length - expected.length)
    assert.ok(rowsUpdated <= 2)
  }
})

test('changes that outgrow their share of the budget get a new base file', async t => {
  const data = Array.from({ length: 3000 }, (_, id) => row(id, 'x'.repeat(300)))
  const { table, folder } = await mergeOnRead({ data })
  t.after(() => configure({ memoryBudget: 48 * 2 ** 20 }))
  configure({ memoryBudget: 6 * 2 ** 20 })
  assert.equal((await table.update({ set: { seen: 2 } })).rowsUpdated, 3000)
  assert.deepEqual([await table.scan({ filter: 'seen = 2' }).count(), logFiles(folder)], [3000, []])
})

test('a row that gets another key or partition leaves its file group', async () => {
  const { table, folder } = await mergeOnRead({ partitionBy: ['city'], properties: BY_SEEN })
  await table.update({ set: { id: sql`id + 1` }, filter: 'id >= 2' })
  await table.upsert([row(1, 'moved', 2, 'Rome')])
  await assertSameRows(openTable(folder), [row(1, 'moved', 2, 'Rome'), row(3), row(4)])
})

test('a deleted key that comes back is in one base file only', async () => {
  const back = row(1, 'back', 1)
  const data = [row(1, 'v', 9), row(2), row(7, 'back', 1, 'Rome'), row(8, 'v', 1, 'Rome')]
  const ways = [
    table => table.upsert([back]),
    table => table.append([back]),
    (_, stale) => stale.append([back]),
    table => table.overwrite([back], { filter: 'id = 1' }),
    table => table.update({ set: { id: 1, city: 'Oslo' }, filter: 'id = 7' }),
  ]
  for (const bringBack of ways) {
    const { table, folder } = await mergeOnRead({ data, partitionBy: ['city'], properties: BY_SEEN })
    const stale = await openTable(folder)
    await table.delete('id = 1')
    await bringBack(table, stale)
    await table.refresh()
    await assertSameRows(table.scan({ filter: 'id = 1' }), [back], String(bringBack))
    await assertSameRows(table.scan({ filter: 'id = 1', baseFilesOnly: true }), [back], String(bringBack))
  }
})

test('a row that moves back, beside an update of the file group that it left, is in one base file there', async () => {
  const data = [row(1), row(2), row(3, 'v', 1, 'Rome')]
  const { table } = await mergeOnRead({
    data,
    partitionBy: ['city'],
    properties: { 'hoodie.parquet.small.file.limit': '0' },
  })
  await table.upsert([row(1, 'away', 1, 'Rome')])
  const rows = [row(1, 'back'), row(2, 'updated')]
  await table.upsert(rows)
  await assertSameRows(table.scan({ filter: "city = 'Oslo'", baseFilesOnly: true }), rows)
})

test('a mode that the table cannot take is refused by name', async () => {
  const { table } = await newTable({ data: [row(1), row(2)] })
  const refusal = { code: 'UNSUPPORTED', message: /merge-on-read.*hoodie.table.type/ }
  await assert.rejects(table.delete('id = 1', { mode: 'merge-on-read' }), refusal)
  await assertSameRows(table.refresh(), [row(1), row(2)])
})

test('a vacuum keeps the instant of each log that it keeps, and the logs of a savepoint', async () => {
  const { table, folder } = await mergeOnRead()
  const { version } = await table.update({ set: { v: 'logged' }, filter: 'id = 1' })
  await table.delete('id = 2')
  await table.vacuum(EVERYTHING)
  assert.ok(filesUnder(folder).some(path => path.includes(`timeline/${version}_`)))

  await table.createTag('kept')
  await table.compact()
  await table.vacuum(EVERYTHING)
  await assertSameRows(openTable(folder, { at: { ref: 'kept' } }), [row(1, 'logged'), row(3)])
  await table.dropRef('kept')
  await table.vacuum(EVERYTHING)
  assert.deepEqual([dataFiles(folder).length, logFiles(folder)], [1, []])
  await assertSameRows(openTable(folder), [row(1, 'logged'), row(3)])
})

test('a lost log file is noticed, however old', async () => {
  const { table, folder } = await mergeOnRead()
  await table.delete('id = 1')
  const [log] = logFiles(folder)
  for (let seen = 2; seen < 20; seen++) await table.update({ set: { seen }, filter: 'id = 2' })
  rmSync(join(folder, log))
  await assert.rejects((await openTable(folder)).scan().toArray(), { code: 'NOT_FOUND' })
})

/** A table in memory, and a second handle whose requests can be hooked. */
async function twoWriters() {
  const store = hookedStore()
  const { table } = await mergeOnRead({ location: 't', storage: store.storage })
  const hooks = hookedStore(store.objects)
  const other = await openTable('t', { storage: { ...hooks.storage, maxRetries: 0 } })
  return { store, table, hooks, other }
}

const increment = table => table.update({ set: { seen: sql`seen + 1` }, filter: 'id = 1' })

for (const [name, write, seen] of [
  ['an update', increment, 4],
  ['a compaction', table => table.compact(), 3],
]) {
  test(`${name} runs again when another writer logs a change to its file group first`, async () => {
    const { store, table, hooks, other } = await twoWriters()
    await increment(table)
    hooks.before = async (method, key) => {
      if (method !== 'put' || !key.endsWith('table_lock.json')) return
      hooks.before = () => {}
      await increment(table)
    }
    await write(other)
    await assertSameRows(table.refresh(), [row(1, 'first', seen), row(2), row(3)])
    assert.equal(store.keys(/^t\/\.[^/]*\.log\./).length, seen - 1)
  })

  test(`${name} that dies before it completes is rolled back`, async () => {
    const { store, table, hooks, other } = await twoWriters()
    await increment(table)
    const before = store.keys(/\.log\.|\.parquet$/)
    let isDead = false
    hooks.before = (method, key) => {
      isDead ||= method === 'put' && /_\d{17}\.\w*commit$/.test(key)
      if (isDead) throw new Error('the writer is dead')
    }
    await assert.rejects(write(other))
    await assertSameRows(table.refresh(), [row(1, 'first', 2), row(2), row(3)])

    await later(10 * MINUTE, () => table.append([row(4)]))
    await later(11 * MINUTE, () => table.delete('id = 2', { mode: 'copy-on-write' }))
    await assertSameRows(table, [row(1, 'first', 2), row(3), row(4)])
    assert.equal(store.keys(/^t\/[^/]*(\.log\.|\.parquet$)/).length, before.length + 2)
  })
}

test("a log may follow Spark's plan for a compaction, and a new base file may not", async () => {
  const { store, table } = await twoWriters()
  await increment(table)
  const time = new Date(Date.now() + 1000).toISOString().replace(/\D/g, '')
  const fileId = store
    .keys(/\.parquet$/)[0]
    .slice('t/'.length)
    .split('_')[0]
  const plan = JSON.stringify({ operations: [{ partitionPath: '', fileId }] })
  store.write(`t/.hoodie/timeline/${time}.compaction.requested`, plan)

  await later(10 * MINUTE, () => increment(table))
  await assertSameRows(table, [row(1, 'first', 3), row(2), row(3)])
  await assert.rejects(table.delete('id = 2', { mode: 'copy-on-write' }), { code: 'CONFLICT', message: /compaction/ })
  assert.equal(store.keys(/compaction/).length, 1)
})
