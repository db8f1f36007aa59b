import assert from 'node:assert/strict'
import { copyFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { openTable } from 'lakelet'
import { oracle } from '../support/oracle.mjs'
import { assertSameRows } from '../support/rows.mjs'
import { filesUnder } from '../support/temp.mjs'
import { dataFiles, EVERYTHING, NO_FILLING, newTable, row } from './helpers.mjs'

test('compaction is a clustering, which keeps commit times and has no changes', async () => {
  const { table, folder } = await newTable({ properties: NO_FILLING, data: [row(1)] })
  await table.append([row(2)])
  const stamps = () => table.scan({ columns: ['id', '_hoodie_commit_time', '_hoodie_commit_seqno'] }).toArray()
  const before = await stamps()
  await table.compact()
  await assertSameRows(stamps(), before)
  const [{ operation, summary }] = await table.history()
  assert.deepEqual([operation, summary.action, summary.fileGroupsReplaced], ['CLUSTER', 'replacecommit', '2'])
  assert.equal(await table.changes({ from: table.version }).count(), 0)
  await assertSameRows(oracle.read('hudi', folder), [row(1), row(2)])
})

test('a savepoint keeps its files through a vacuum, and can be restored', async () => {
  const { table, folder } = await newTable({ data: [row(1)] })
  const saved = table.version
  await table.createTag('before')
  await assert.rejects(table.createTag('twice'), { code: 'ALREADY_EXISTS', message: /only one/ })
  await assert.rejects(table.createBranch('side'), { code: 'UNSUPPORTED' })
  const { version: between } = await table.upsert([row(1, 'second')])
  await table.overwrite([row(2)])
  await table.vacuum(EVERYTHING)
  assert.deepEqual(await table.refs(), [{ name: 'before', type: 'savepoint', version: saved }])
  assert.equal(dataFiles(folder).length, 2)
  await assert.rejects(table.at({ version: between }), { code: 'NOT_FOUND', message: /cleaned/ })
  await assert.rejects(table.createTag('late', { at: { version: between } }), { code: 'NOT_FOUND' })
  await table.restore({ ref: 'before' })
  await table.dropRef('before')
  await table.vacuum(EVERYTHING)
  assert.equal(dataFiles(folder).length, 1)
  await assertSameRows(oracle.read('hudi', folder), [row(1)])
})

test('a vacuum drops old instants, but not what they did', async () => {
  const { table, folder } = await newTable({ partitionBy: ['city'], data: [row(1, 'old', 1, 'Rome')] })
  const txn = { appId: 'loader', version: 7 }
  await table.append([row(2)], { txn })
  // Once the timeline starts after this file's time, it would count as committed.
  const [file] = dataFiles(folder)
  copyFileSync(join(folder, file), join(folder, `city=Oslo/stray-0_0-0-0_${BigInt(table.version) + 1n}.parquet`))
  await table.overwrite([row(3)], { filter: "city = 'Oslo'" })
  for (const id of [4, 5]) {
    await table.append([row(id)])
    await table.vacuum(EVERYTHING)
  }
  assert.equal(filesUnder(folder).filter(path => path.startsWith('.hoodie/timeline')).length, 6)
  const [reopened, rows] = [await openTable(folder), [row(1, 'old', 1, 'Rome'), row(3), row(4), row(5)]]
  assert.equal((await reopened.append([row(2)], { txn })).rowsAdded, 0)
  await assertSameRows(reopened, rows)
  await assertSameRows(oracle.read('hudi', folder), rows)
})

test('a handle from before a vacuum fails rather than lose rows', async () => {
  const { table, folder } = await newTable({ properties: NO_FILLING, data: [row(1)] })
  for (let i = 0; i < 17; i++) await table.alter({ action: 'setProperties', properties: { round: `${i}` } })
  const stale = await openTable(folder)
  await table.overwrite([row(2)])
  await table.vacuum(EVERYTHING)
  await assert.rejects(stale.scan().toArray(), { code: 'NOT_FOUND', message: /cleaned/ })
})

test('a deleted key is in no footer, filter or commit after a forced vacuum', async () => {
  const secret = 'zz-secret-key'
  const { table, folder } = await newTable({ schema: { id: 'string' }, data: [{ id: 'a' }, { id: secret }] })
  const holders = () => filesUnder(folder).filter(path => readFileSync(join(folder, path)).includes(secret))
  await table.delete(`id = '${secret}'`)
  assert.equal(holders().length, 1)
  await table.vacuum(EVERYTHING)
  assert.deepEqual(holders(), [])
})

test('columns are added, widened and moved; the rest needs schema-on-read', async () => {
  const schema = { id: 'int', f: 'float', v: 'string', s: 'struct<x:int>' }
  const { table } = await newTable({ schema, data: [{ id: 1, f: 1.1, v: 'v', s: { x: 1 } }] })
  const first = table.version
  await table.alter([
    { action: 'addColumn', column: 's.y', type: 'string' },
    { action: 'widenColumn', column: 's.x', type: 'long' },
    { action: 'widenColumn', column: 'f', type: 'double' },
    { action: 'moveColumn', column: 'v', after: null },
  ])
  assert.deepEqual(
    table.schema.fields.map(({ name }) => name),
    ['v', 'id', 'f', 's'],
  )
  await assertSameRows(table.scan({ filter: 'f = 1.1' }), [{ id: 1, f: 1.1, v: 'v', s: { x: 1n, y: null } }])

  const rename = { action: 'renameColumn', column: 'v', to: 'w' }
  for (const change of [rename, { action: 'dropColumn', column: 'v' }]) {
    await assert.rejects(table.alter(change), { code: 'UNSUPPORTED', message: /hoodie.schema.on.read.enable/ })
  }
  await table.alter([{ action: 'setProperties', properties: { 'hoodie.schema.on.read.enable': 'true' } }, rename])
  await table.alter({ action: 'addColumn', column: 'n', type: 'int' })
  await table.vacuum({ retainHours: 1, force: true })
  await assertSameRows((await table.at({ version: first })).scan({ columns: ['v'] }), [{ v: 'v' }])
  await table.vacuum(EVERYTHING)
  const reopened = await openTable(table.location)
  await assertSameRows(reopened.scan({ columns: ['n', 'w'], filter: "n IS NULL AND w = 'v'" }), [{ n: null, w: 'v' }])

  const refused = [
    { action: 'renameColumn', column: 'id', to: 'key' },
    { action: 'setPartitioning', partitionBy: ['w'] },
    { action: 'setSortOrder', sortBy: ['w'] },
    { action: 'setProperties', properties: { 'hoodie.table.recordkey.fields': 'w' } },
  ]
  for (const change of refused) await assert.rejects(table.alter(change), { code: 'UNSUPPORTED' })
})

test('a new column cannot take the name of one that was dropped or renamed', async () => {
  const schema = { id: 'int', a: 'string', b: 'string', s: 'struct<x:int,y:int>' }
  const { table } = await newTable({ schema, properties: { 'hoodie.schema.on.read.enable': 'true' } })
  const add = column => ({ action: 'addColumn', column, type: 'string' })
  const drop = column => ({ action: 'dropColumn', column })
  const refusal = { code: 'UNSUPPORTED', message: /has had another column named/ }

  await assert.rejects(table.alter([drop('a'), add('a')]), refusal)
  await table.alter([drop('a'), drop('s.x'), { action: 'renameColumn', column: 'b', to: 'c' }])
  for (const column of ['a', 'A', 'b', 's.x']) await assert.rejects(table.alter(add(column)), refusal)

  // The same names are free in another struct.
  await table.alter([add('x'), add('s.a')])
  assert.deepEqual(
    table.schema.fields.map(({ name }) => name),
    ['id', 'c', 's', 'x'],
  )
})

test('an alter after which Spark would miss its keys, or fail to write, is refused', async () => {
  const schema = { id: 'int', part: 'int', price: 'decimal(5,2)', flag: 'boolean' }
  const properties = { 'hoodie.schema.on.read.enable': 'true' }
  const { table } = await newTable({ schema, primaryKey: ['id', 'price'], partitionBy: ['part'], properties })
  const refusals = [
    [{ action: 'widenColumn', column: 'id', type: 'double' }, /"id".*spell/],
    [{ action: 'widenColumn', column: 'part', type: 'double' }, /"part".*spell/],
    [{ action: 'widenColumn', column: 'price', type: 'decimal(9,3)' }, /"price".*spell/],
    [{ action: 'addColumn', column: '_hoodie_is_deleted', type: 'string' }, /must be a boolean/],
    [{ action: 'renameColumn', column: 'flag', to: '_hoodie_is_deleted' }, /delete marker/],
  ]
  for (const [change, message] of refusals) await assert.rejects(table.alter(change), { code: 'UNSUPPORTED', message })
  await table.alter([
    { action: 'widenColumn', column: 'part', type: 'long' },
    { action: 'widenColumn', column: 'price', type: 'decimal(9,2)' },
  ])
})

test("a vacuum leaves other engines' files and an earlier table's, and a scan does not read them", async () => {
  const earlier = await newTable({ data: [row(7)] })
  await earlier.table.upsert([row(7, 'second')])
  const { table, folder } = await newTable({ data: [row(1)] })
  const foreign = ['notes.csv', 'part-0.parquet', ...dataFiles(earlier.folder)]
  for (const name of foreign.slice(0, 2)) writeFileSync(join(folder, name), 'theirs')
  for (const name of foreign.slice(2)) copyFileSync(join(earlier.folder, name), join(folder, name))
  for (const v of ['second', 'third']) {
    await table.upsert([row(1, v)])
    await table.vacuum(EVERYTHING)
    await assertSameRows(openTable(folder), [row(1, v)])
  }
  assert.ok(foreign.every(name => existsSync(join(folder, name))))
  assert.equal(dataFiles(folder).length, 4)
})

test("a vacuum keeps the live file where a failed task's is named like its successor", async () => {
  const { table, folder } = await newTable({ partitionBy: ['city'], data: [row(1)] })
  const [[live], first] = [dataFiles(folder), table.version]
  await table.append([row(2, 'first', 1, 'Rome')])
  const stray = live.replace(first, table.version)
  writeFileSync(join(folder, stray), 'half written')
  await table.vacuum(EVERYTHING)
  assert.ok(!existsSync(join(folder, stray)))
  await assertSameRows(openTable(folder), [row(1), row(2, 'first', 1, 'Rome')])
})

test('history has no expired version, and changes says that one has expired', async () => {
  for (const isTagged of [false, true]) {
    const { table, folder } = await newTable({ properties: NO_FILLING, data: [row(1)] })
    const first = table.version
    if (isTagged) await table.createTag('first')
    const { version: second } = await table.append([row(2)])
    await table.delete('id = 2')
    const stale = await openTable(folder)
    await table.append([row(3)])
    await table.vacuum(EVERYTHING)
    for (const handle of [table, await openTable(folder)]) {
      assert.deepEqual(
        (await handle.history()).map(({ version }) => version),
        [table.version],
      )
    }
    for (const handle of [table, stale, await openTable(folder)]) {
      for (const from of [first, second]) {
        await assert.rejects(handle.changes({ from }).toArray(), { code: 'NOT_FOUND', message: /expired/ })
      }
    }
  }
})

test('watch goes on through a vacuum that expired only what it had seen', async () => {
  const { table, folder } = await newTable({ data: [row(1)] })
  const versions = (await openTable(folder)).watch({ intervalMs: 1 })
  const { version } = await table.append([row(2)])
  await table.vacuum(EVERYTHING)
  assert.equal((await versions.next()).value.version, version)
  for (const id of [3, 4]) await table.append([row(id)])
  await table.vacuum(EVERYTHING)
  await assert.rejects(versions.next(), { code: 'NOT_FOUND', message: /expired/ })
})
