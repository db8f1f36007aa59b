// What listing and the timeline cost as a table grows.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { openTable } from 'lakelet'
import { assertSameRows } from '../support/rows.mjs'
import { bucket } from './bucket.mjs'
import { EVERYTHING, newTable, row } from './helpers.mjs'

const range = count => Array.from({ length: count }, (_, i) => i)
const listings = store => store.take().filter(({ method }) => method === 'list')
const keysListed = store => listings(store).reduce((sum, { keys }) => sum + keys, 0)
const open = store => openTable('t', { storage: store.storage })

async function withAppends(count, options) {
  const store = bucket()
  const { table } = await newTable({ location: 't', storage: store.storage, ...options })
  for (const id of range(count)) await table.append([row(id)])
  return { store, table }
}

/** Copies of a table's only data file, in `folders` partitions. Its commit is replaced by one that names no files. */
async function withCopies(folders, filesEach, options) {
  const store = bucket(options)
  await newTable({ location: 't', storage: store.storage, partitionBy: ['seen'], data: [row(1, 'v', 0)] })
  const [file] = store.keys(/\.parquet$/)
  for (const n of range(folders * filesEach).slice(1)) {
    store.set(file.replace('seen=0/', `seen=${n % folders}/${n}-`), store.objects.get(file).bytes)
  }
  store.set(store.keys(/\d\.commit$/)[0], Buffer.from('{}'))
  return store
}

async function plannedFiles(table, filter) {
  const { tasks } = await table.scan({ filter }).plan()
  return tasks.length
}

test('many small partitions cost a request for each page of files', async () => {
  const store = await withCopies(3000, 3)
  const table = await open(store)
  store.take()
  assert.equal(await plannedFiles(table), 9000)
  assert.ok(listings(store).length <= 14)
  assert.equal(await plannedFiles(table), 9000)
  assert.equal(listings(store).length, 0)

  const fresh = await open(store)
  assert.equal(await plannedFiles(fresh, 'seen = 7'), 3)
  store.take()
  assert.equal(await plannedFiles(fresh, 'seen = 2999'), 3)
  assert.ok(listings(store).length <= 2)
  assert.equal(await plannedFiles(fresh, 'seen >= 1000'), 6000)
  assert.ok(listings(store).length <= 14)
})

test('large partitions are listed side by side', async () => {
  const store = await withCopies(8, 900)
  assert.equal(await plannedFiles(await open(store)), 7200)
  assert.equal(listings(store).filter(({ key }) => key.startsWith('t/seen=')).length, 8)
})

for (const startsAfter of [true, false]) {
  test(`a walk passes a long timeline, in a store that ${startsAfter ? 'can' : 'cannot'} skip it`, async () => {
    const store = await withCopies(500, 1, { startsAfter })
    for (const n of range(6000)) store.set(`t/.hoodie/.aux/${n}`, Buffer.alloc(0))
    const table = await open(store)
    store.take()
    assert.equal(await plannedFiles(table), 500)
    assert.equal(listings(store).filter(({ key }) => key === 't/').length, startsAfter ? 2 : 8)
  })
}

test('an append lists as much after 170 commits as after 110', async () => {
  const { store, table } = await withAppends(110, { partitionBy: ['city'] })
  const cost = async id => {
    store.take()
    await table.append([row(id)])
    await assertSameRows(table.scan({ filter: `id = ${id}` }), [row(id)])
    return keysListed(store)
  }
  await cost(110)
  const early = await cost(111)
  for (const id of range(170).slice(112)) await table.append([row(id)])
  await cost(170)
  assert.equal(await cost(171), early)
  await assertSameRows(
    await open(store),
    range(172).map(id => row(id)),
  )
})

test('a handle on a long timeline sees what happens far from its end', async () => {
  const { store, table } = await withAppends(105)
  const other = await open(store)
  const history = await table.history({ limit: 200 })

  await other.append([row(1000)])
  await other.createTag('old', { at: { version: history[90].version } })
  await table.refresh()
  assert.equal(await table.scan().count(), 106)
  assert.deepEqual(
    (await table.refs()).map(({ name }) => name),
    ['old'],
  )
  await other.dropRef('old')

  // Another engine, whose clock is far behind, takes the lock and empties the table.
  await table.append([row(1001)])
  const times = new Set(history.map(({ version }) => BigInt(version)))
  const time = [...times].slice(60, 100).find(time => !times.has(time + 1n)) + 1n
  const group = store
    .keys(/\.parquet$/)
    .at(-1)
    .slice('t/'.length)
    .split('_')[0]
  const completion = store
    .keys(/\d\.commit$/)
    .at(-1)
    .match(/_(\d+)\./)[1]
  const body = { partitionToReplaceFileIds: { '': [group] } }
  store.set(`t/.hoodie/timeline/${time}_${BigInt(completion) + 1n}.replacecommit`, Buffer.from(JSON.stringify(body)))
  store.set('t/.hoodie/.locks/table_lock.json', Buffer.from('{"expired":true,"validUntil":0,"owner":"spark"}'))
  await table.append([row(1002)])
  await assertSameRows(table, [row(1002)])
  await assertSameRows(await open(store), [row(1002)])

  await other.vacuum(EVERYTHING)
  await table.refresh()
  assert.equal((await table.history()).length, 1)
})

test('a txn that is new, or was last used long ago, is found without reading the history', async () => {
  const store = bucket()
  const { table } = await newTable({ location: 't', storage: store.storage })
  await table.append([row(0)], { txn: { appId: 'old', version: 1 } })
  for (const id of range(20)) await table.alter({ action: 'setProperties', properties: { n: String(id) } })

  const fresh = await open(store)
  store.take()
  assert.equal((await fresh.append([row(0)], { txn: { appId: 'old', version: 1 } })).rowsAdded, 0)
  assert.deepEqual(
    store.take().filter(({ key }) => key.endsWith('.commit')),
    [],
  )
  assert.equal((await fresh.append([row(1)], { txn: { appId: 'new', version: 1 } })).rowsAdded, 1)
})
