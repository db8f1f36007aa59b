// Evolution, restore, clones and vacuum.
import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { existsSync, mkdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { test } from 'node:test'
import { createTable, LakeError, openTable } from 'lakelet'
import { EVERYTHING_OLD } from '../suite/helpers.mjs'
import { mapStore } from '../suite/map-store.mjs'
import { oracle } from '../support/oracle.mjs'
import { assertSameRows } from '../support/rows.mjs'
import { filesUnder, tempDir } from '../support/temp.mjs'
import { age, find, ids, logFile, logNames, newTable, range, refuses, writeCommit } from './helpers.mjs'

const set = properties => ({ action: 'setProperties', properties })
const MAPPING = { 'delta.columnMapping.mode': 'name' }
const dataFiles = root => filesUnder(root).filter(path => !path.startsWith('_delta_log'))

test('adding and moving columns leaves the protocol alone', async () => {
  const { root, table } = await newTable({ data: [{ id: 1n, s: { a: 'x' } }] })
  await table.alter([
    { action: 'addColumn', column: 's.b', type: 'int' },
    { action: 'moveColumn', column: 's', after: null },
  ])
  await table.append([{ id: 2, s: { a: 'y', b: 3 }, note: 'new' }], { mergeSchema: true })
  assert.deepEqual([...find(root, 1, 'protocol'), ...find(root, 2, 'protocol')], [])
  await assertSameRows(oracle.read('delta', root), [
    { id: 1n, s: { a: 'x', b: null }, note: null },
    { id: 2n, s: { a: 'y', b: 3 }, note: 'new' },
  ])
})

test('renaming and dropping wait for column mapping, and a dropped name starts empty', async () => {
  const data = [{ id: 1n, city: 'Oslo', note: 'old', s: { a: 1n } }]
  const { root, table } = await newTable({ data, partitionBy: ['city'], primaryKey: 'id' })
  const rename = (column, to) => ({ action: 'renameColumn', column, to })
  const drop = { action: 'dropColumn', column: 'note' }
  for (const change of [drop, rename('s.a', 'b')])
    await refuses(table.alter(change), 'UNSUPPORTED', 'columnMapping.mode')
  await table.alter([set(MAPPING), rename('id', 'key'), rename('city', 'town'), rename('s.a', 'b'), drop])
  await table.alter({ action: 'addColumn', column: 'note', type: 'string' })
  await table.upsert([{ key: 2, town: 'Rome', note: 'new', s: { b: 2 } }])
  const expected = [
    { key: 1n, town: 'Oslo', note: null, s: { b: 1n } },
    { key: 2n, town: 'Rome', note: 'new', s: { b: 2n } },
  ]
  await assertSameRows(openTable(root), expected)
  await assertSameRows(oracle.read('delta', root), expected)
  assert.deepEqual(find(root, 3, 'add')[0].partitionValues, { city: 'Rome' })
  await assertSameRows(table.at({ version: '0' }), data)
  await refuses(table.alter(set({ 'delta.columnMapping.mode': null })), 'UNSUPPORTED', "from 'none' to 'name'")
  await refuses(table.alter({ action: 'setPartitioning', partitionBy: [] }), 'UNSUPPORTED', 'partitioning')
})

test('a column that an expression uses cannot change', async () => {
  const properties = { ...MAPPING, 'delta.constraints.positive': 's.n > 0' }
  const schema = { ts: 'timestamp', s: 'struct<n:int,m:int>' }
  const { table } = await newTable({ schema, partitionBy: ['day(ts)'], properties })
  for (const column of ['ts', 's', 's.n']) {
    await refuses(table.alter({ action: 'renameColumn', column, to: 'x' }), 'UNSUPPORTED', 'cannot change')
  }
  await table.alter({ action: 'renameColumn', column: 's.m', to: 'x' })
})

test('widening waits for its property, and is recorded on the nearest field', async () => {
  const { root, table } = await newTable({ schema: { n: 'int', l: 'list<float>' }, data: [{ n: 1, l: [0.5] }] })
  const widen = [
    { action: 'widenColumn', column: 'n', type: 'long' },
    { action: 'widenColumn', column: 'l.element', type: 'double' },
  ]
  await refuses(table.alter(widen), 'UNSUPPORTED', 'delta.enableTypeWidening')
  await table.alter([set({ 'delta.enableTypeWidening': 'true' }), ...widen])
  assert.deepEqual(
    JSON.parse(find(root, 1, 'metaData')[0].schemaString).fields.map(field => field.metadata['delta.typeChanges']),
    [[{ fromType: 'integer', toType: 'long' }], [{ fromType: 'float', toType: 'double', fieldPath: 'element' }]],
  )
  await assertSameRows(openTable(root), [{ n: 1n, l: [0.5] }])
})

test('restore brings back files with their statistics, and the schema', async () => {
  const { root, table } = await newTable({ data: ids(1, 2) })
  await table.overwrite(ids(3))
  await table.append([{ id: 4, note: 'x' }], { mergeSchema: true })
  await table.restore({ version: '0' })
  await assertSameRows(oracle.read('delta', root), ids(1, 2))
  await assertSameRows(table, ids(1, 2))
  assert.equal(find(root, 3, 'add')[0].stats, find(root, 0, 'add')[0].stats)
})

test("a clone shares its source's files, and neither writing to it nor vacuuming it touches them", async () => {
  const data = ['a b', '100%'].map((p, id) => ({ id: BigInt(id), p }))
  const { root, table } = await newTable({ data, partitionBy: ['p'] })
  const target = tempDir()
  const clone = await table.clone(target)
  const before = filesUnder(root)
  const storage = { allow: [root] }
  assert.deepEqual(dataFiles(target), [])
  await assertSameRows(openTable(target, { storage }), data)
  await clone.delete('id = 0')
  await clone.vacuum({ retainHours: 0, force: true })
  await assertSameRows(openTable(target, { storage }), [data[1]])
  assert.deepEqual(filesUnder(root), before)
  await refuses(table.clone(target), 'ALREADY_EXISTS', target)
})

test("no vacuum of the source takes a clone's files, until its ref is dropped", async () => {
  const { root, table } = await newTable({ data: ids(0) })
  const clone = await table.clone(tempDir())
  const shared = join(root, find(root, 0, 'add')[0].path)
  await table.overwrite(ids(1))
  age(root, 40)
  for (const options of [undefined, EVERYTHING_OLD]) await (await openTable(root)).vacuum(options)
  await assertSameRows(clone, ids(0))
  await assertSameRows(oracle.read('delta', root), ids(1))
  assert.deepEqual(await table.refs(), [{ name: clone.location, type: 'clone', version: '0' }])

  await refuses(table.dropRef('elsewhere'), 'UNSUPPORTED', 'no clone named')
  await table.dropRef(clone.location)
  assert.deepEqual(await table.refs(), [])
  await table.vacuum(EVERYTHING_OLD)
  assert.equal(existsSync(shared), false)
})

test('a version that a vacuum has expired is not cloned', async () => {
  const { root, table } = await newTable({ data: ids(0) })
  const first = await table.at({ version: '0' })
  await table.overwrite(ids(1))
  age(root, 10)
  await table.vacuum()
  await refuses(first.clone(tempDir()), 'NOT_FOUND', 'expired')
  assert.deepEqual(await table.refs(), [])
})

test('a clone of a source that cannot be written to has its own copy of the rows', async () => {
  const objects = new Map()
  const source = await createTable('s3://bucket/a', {
    format: 'delta',
    data: ids(0),
    storage: { store: mapStore(objects) },
  })
  const store = mapStore(objects, ({ method, key }) => {
    if (method === 'put' && key.startsWith('a/')) throw new LakeError('ACCESS_DENIED', 'read only')
  })
  await (await openTable('s3://bucket/a', { storage: { store } })).clone('s3://bucket/b')
  await source.overwrite(ids(1))
  await source.vacuum(EVERYTHING_OLD)
  await assertSameRows(openTable('s3://bucket/b', { storage: { store } }), ids(0))
})

test("vacuum takes a converted table's old files once the log has removed them, and no job's output", async () => {
  const { root, table } = await newTable({ data: ids(0) })
  const [add] = find(root, 0, 'add')
  writeFileSync(join(root, 'converted'), readFileSync(join(root, add.path)))
  utimesSync(join(root, 'converted'), 1, 1)
  writeCommit(root, 1, { add: { ...add, path: 'converted' } })
  await table.overwrite(ids(1))
  const output = `part-00000-${randomUUID()}-c000.snappy.parquet`
  for (const name of [output, '_SUCCESS']) writeFileSync(join(root, name), 'x')
  await table.vacuum(EVERYTHING_OLD)
  const left = [output, '_SUCCESS', basename((await table.files())[0].path)]
  assert.deepEqual(dataFiles(root), left.sort())
})

test('a default vacuum keeps a week of versions, hidden files and recent uploads', async () => {
  const { root, table } = await newTable({ data: ids(0) })
  await table.overwrite(ids(1))
  mkdirSync(join(root, '_checkpoints'))
  const orphan = `part-00000-${randomUUID()}-c000.snappy.parquet`
  for (const name of [orphan, '_checkpoints/state']) writeFileSync(join(root, name), 'x')
  age(root, 10)
  await table.overwrite(ids(2))
  writeFileSync(join(root, `part-00001-${randomUUID()}-c000.snappy.parquet`), 'x')
  const expected = [find(root, 0, 'add')[0].path, orphan].sort()
  assert.deepEqual((await table.vacuum({ dryRun: true })).files.sort(), expected)
  assert.deepEqual((await table.vacuum()).files.sort(), expected)
  assert.deepEqual([table.version, find(root, 3, 'metaData')], ['3', []])
  await assertSameRows(table.at({ version: '1' }), ids(1))
  await refuses(table.restore({ version: '0' }), 'NOT_FOUND', 'vacuum')
})

test('a version that a vacuum has expired is not restored, even while its files are still there', async () => {
  const { root, table } = await newTable({ data: ids(0) })
  await table.overwrite(ids(1))
  age(root, 10)
  await table.overwrite(ids(2))
  const doomed = join(root, find(root, 0, 'add')[0].path)
  const bytes = readFileSync(doomed)
  await table.vacuum()
  writeFileSync(doomed, bytes)
  await refuses(table.restore({ version: '0' }), 'NOT_FOUND', 'expired')
  await table.restore({ version: '1' })
  await assertSameRows(oracle.read('delta', root), ids(1))
})

test('vacuum keeps a live file that the log names by another address, or under another vector', async () => {
  const { root, table } = await newTable({ data: ids(0) })
  await table.append(ids(1))
  const [[first], [second]] = [find(root, 0, 'add'), find(root, 1, 'add')]
  const deletionVector = { storageType: 'u', pathOrInlineDv: 'ab^-aqEH.-t@S}K{vb[*k^', sizeInBytes: 40, cardinality: 1 }
  mkdirSync(join(root, 'ab'))
  writeFileSync(join(root, 'ab/deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin'), 'x')
  const removals = [first, second].map(({ path }) => ({ remove: { path, deletionTimestamp: 1, dataChange: true } }))
  const aliased = { ...first, path: `file:///mounted/elsewhere/${first.path}` }
  writeCommit(root, 2, ...removals, { add: aliased }, { add: { ...second, deletionVector } })
  age(root, 10)
  assert.deepEqual((await (await openTable(root)).vacuum()).files, [])
})

test('the log is cleaned up to a checkpoint that covers its retention', async () => {
  const { root, table } = await newTable({ data: ids(0), properties: { 'delta.checkpointInterval': '3' } })
  for (const id of [1, 2, 3, 4]) await table.append(ids(id))
  age(root, 40)
  for (const id of [5, 6]) await table.append(ids(id))
  assert.equal((await table.vacuum()).versionsExpired, 3)
  assert.deepEqual([existsSync(logFile(root, 2)), existsSync(logFile(root, 3))], [false, true])
  await assertSameRows(oracle.read('delta', root, { version: '3' }), ids(...range(4)))
  await assertSameRows(table.at({ version: '4' }), ids(...range(5)))
})

test('a forced vacuum leaves no trace of a deleted value, and a stale handle still commits safely', async () => {
  const data = ['kept', 'secret'].flatMap(p => [p, 'other'].map(text => ({ p, text })))
  const properties = { 'delta.enableChangeDataFeed': 'true', 'delta.checkpointInterval': '1' }
  const { root, table } = await newTable({ data, partitionBy: ['p'], properties })
  const stale = await openTable(root)
  await table.delete("p = 'secret'")
  const { files } = await table.vacuum({ retainHours: 0, force: true, dryRun: true })
  assert.deepEqual((await table.vacuum({ retainHours: 0, force: true })).files, files)
  assert.deepEqual(
    logNames(root).map(name => name.replace(/^0+/, '')),
    ['2.checkpoint.parquet', '2.json', '_last_checkpoint'],
  )
  const contents = await oracle.run(
    'return [str(pq.ParquetFile(p).read().to_pylist()) if p.endswith("parquet") else open(p).read() for p in paths]',
    { paths: filesUnder(root).map(path => join(root, path)) },
  )
  assert.doesNotMatch([...filesUnder(root), ...contents].join(), /secret/)
  assert.deepEqual((await table.vacuum({ retainHours: 0, force: true })).files, [])
  await assertSameRows(table, data.slice(0, 2))
  await stale.append([data[0]])
  await assertSameRows(oracle.read('delta', root), [data[0], ...data.slice(0, 2)])
})

test('vacuum refuses a table that it could not write to, or whose log it cannot read', async () => {
  const { root, table } = await newTable({ data: ids(0) })
  await table.overwrite(ids(1))
  writeCommit(root, 2, { protocol: { minReaderVersion: 1, minWriterVersion: 7, writerFeatures: ['tomorrow'] } })
  await refuses(table.vacuum({ retainHours: 0, force: true }), 'UNSUPPORTED', 'tomorrow')
  rmSync(logFile(root, 1))
  await refuses(table.vacuum({ retainHours: 0, force: true }), 'CORRUPT', '00000000000000000001.json')
  assert.equal(dataFiles(root).length, 2)
})
