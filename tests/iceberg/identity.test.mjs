// A root or a handle means one table and its committed state, or is refused.
import assert from 'node:assert/strict'
import { cpSync, rmSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { createTable, openTable } from 'lakelet'
import { mapStore } from '../suite/map-store.mjs'
import { arrow, oracle } from '../support/oracle.mjs'
import { filesUnder, tempDir } from '../support/temp.mjs'
import { create, FORCED, ids, inCatalog, refuses, setHint, throughCatalog, withIds } from './helpers.mjs'

const unsettled = (promise, newest) => refuses(promise, 'UNSUPPORTED', new RegExp(`openCatalog.*${basename(newest)}`))

/** A catalog's table, with the files of its first and second append. */
async function twoAppends() {
  const location = tempDir('owned')
  const [first, second] = await inCatalog(
    location,
    `table = make()
return [table.append(rows(id)) or table.metadata_location for id in (1, 2)]`,
  )
  return { location, first, second }
}

test("the root of a catalog's table is refused, and each of its files is read as it is", async () => {
  const { location, first, second } = await twoAppends()
  await unsettled(openTable(location), second)
  await refuses(createTable(location, { format: 'iceberg', data: withIds(1) }), 'ALREADY_EXISTS', /iceberg/)

  const older = await openTable(first)
  assert.deepEqual([await ids(older), await ids(await older.at({ ref: 'main' }))], [[1], [1]])
  await unsettled(older.refresh(), second)

  const before = filesUnder(location)
  const newest = await openTable(second)
  assert.deepEqual(await ids(await newest.refresh()), [1, 2])
  await refuses(newest.append(withIds(3)), 'UNSUPPORTED', /openCatalog/)
  assert.deepEqual(filesUnder(location), before)
})

test('a hint settles which file is current, unless a file comes after the one that it names', async () => {
  const { location, first, second } = await twoAppends()
  for (const hint of [basename(second), basename(second, '.metadata.json'), '2']) {
    setHint(location, hint)
    assert.deepEqual(await ids(await openTable(location)), [1, 2], hint)
  }
  for (const hint of [basename(first), '1', '00009-missing', '']) {
    setHint(location, hint)
    await unsettled(openTable(location), second)
  }

  // A writer that lost the race for the second version.
  cpSync(first, join(location, 'metadata/00002-lost.metadata.json'))
  setHint(location, basename(second))
  assert.deepEqual(await ids(await openTable(location)), [1, 2])
  setHint(location, '2')
  await refuses(openTable(location), 'UNSUPPORTED', /openCatalog/)
})

test("a dropped table's files are not taken for those of the table that has its folder now", async () => {
  const { location, second: dropped } = await twoAppends()
  const live = await inCatalog(location, 'table = make()\ntable.append(rows(7))\nreturn table.metadata_location')
  await unsettled(openTable(location), live)
  setHint(location, basename(dropped))
  await unsettled(openTable(location), live)
  setHint(location, basename(live))
  assert.deepEqual(await ids(await openTable(location)), [7])
})

test('a table that a catalog has taken over is neither opened nor vacuumed by path', async () => {
  const { location, table } = await create({ data: withIds(1) })
  const newest = await oracle.run(
    'table = iceberg_table(location)\ntable.append(rows)\nreturn table.metadata_location',
    {
      location,
      rows: arrow({ id: 'int' }, withIds(2)),
    },
  )
  await unsettled(openTable(location), newest)
  await refuses(table.vacuum(FORCED), 'UNSUPPORTED', /another table may share the folder/)
  assert.deepEqual(await ids(await openTable(newest)), [1, 2])
})

test("BigQuery's export is found beside its stub", async () => {
  const { location, second } = await twoAppends()
  const exported = join(location, 'metadata/v1750000000.metadata.json')
  cpSync(second, exported)
  for (const name of filesUnder(location).filter(name => name.startsWith('metadata/0000') && name.endsWith('.json'))) {
    rmSync(join(location, name))
  }
  writeFileSync(join(location, 'metadata/v0.metadata.json'), '{"current-snapshot-id":-1}')
  await unsettled(openTable(location), exported)
  setHint(location, '1750000000')
  assert.deepEqual(await ids(await openTable(location)), [1, 2])
})

test('a handle does not follow its name to another table, with or without its snapshot in the cache', async () => {
  for (const evicts of [false, true]) {
    const { location, table } = await create({ data: withIds(1) })
    rmSync(location, { recursive: true })
    await createTable(location, { format: 'iceberg', data: withIds(7) })
    // The engine keeps the snapshots of only so many tables.
    for (let other = 0; evicts && other < 80; other++) await openTable(location)
    const before = filesUnder(location)
    for (const call of [() => table.append(withIds(2)), () => table.delete('id > 0'), () => table.vacuum(FORCED)]) {
      await refuses(call(), 'NOT_FOUND', /another table/)
    }
    await assert.rejects(ids(table), { code: 'NOT_FOUND' })
    assert.deepEqual(filesUnder(location), before)
  }
})

test("a catalog's handle does not follow its name to another table", async () => {
  let { location, second: current } = await twoAppends()
  const table = await throughCatalog(location, () => current)
  current = await inCatalog(location, 'table = make()\ntable.append(rows(7))\nreturn table.metadata_location')
  for (const call of [() => table.refresh(), () => table.append(withIds(3)), () => table.vacuum(FORCED)]) {
    await refuses(call(), 'NOT_FOUND', /another table/)
  }
})

/** A table in a Map, and a handle on it that runs `meanwhile` just before its next commit reaches the store. */
async function withLateWriter(options, meanwhile) {
  const objects = new Map()
  const storage = { store: mapStore(objects) }
  const make = more => createTable('s3://lake/t', { format: 'iceberg', storage, ...options, ...more })
  const open = () => openTable('s3://lake/t', { storage })
  const table = await make()
  let isLate = true
  const store = mapStore(objects, async ({ method, key }) => {
    if (!isLate || method !== 'put' || !key.endsWith('.metadata.json')) return
    isLate = false
    await meanwhile({ table, objects, make })
    await sleep(3)
  })
  return { late: await openTable('s3://lake/t', { storage: { store } }), open }
}

test('a commit that takes a name which a clean-up has just freed is made again', async () => {
  const properties = { 'write.metadata.previous-versions-max': '1' }
  const { late, open } = await withLateWriter({ data: withIds(1) }, async ({ table, objects }) => {
    await table.alter({ action: 'setProperties', properties })
    for (const id of [2, 3]) await table.append(withIds(id))
    await table.vacuum(FORCED)
    assert.ok(!objects.has('t/metadata/v2.metadata.json'))
  })
  await late.append(withIds(9))
  assert.deepEqual(await ids(await open()), [1, 2, 3, 9])
})

test('a commit in flight does not take over a table that has replaced its own', async () => {
  const { late, open } = await withLateWriter({ data: withIds(1) }, async ({ objects, make }) => {
    objects.clear()
    await make({ data: withIds(7) })
  })
  await refuses(late.append(withIds(9)), 'NOT_FOUND', /another table/)
  assert.deepEqual(await ids(await open()), [7])
})

test('the hint does not move back when a writer is slow to store it', async () => {
  const objects = new Map()
  const quick = await createTable('s3://lake/t', {
    format: 'iceberg',
    data: withIds(1),
    storage: { store: mapStore(objects) },
  })
  let isSlow = true
  const store = mapStore(objects, async ({ method, key }) => {
    if (!isSlow || method !== 'put' || !key.endsWith('version-hint.text')) return
    isSlow = false
    await quick.append(withIds(3))
  })
  await (await openTable('s3://lake/t', { storage: { store } })).append(withIds(2))
  assert.equal(new TextDecoder().decode(objects.get('t/metadata/version-hint.text').bytes), '3')
  assert.deepEqual(await ids(await quick.refresh()), [1, 2, 3])
})
