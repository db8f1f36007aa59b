// What we write, as pyiceberg reads it and writes on top of it.
import assert from 'node:assert/strict'
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { openTable } from 'lakelet'
import { arrow, oracle } from '../support/oracle.mjs'
import { assertSameRows } from '../support/rows.mjs'
import { filesUnder, tempDir } from '../support/temp.mjs'
import { create, FORCED, ids, inspect, newestMetadata, pyiceberg, refuses, withIds } from './helpers.mjs'

const agree = (table, location) => assertSameRows(table, oracle.read('iceberg', location))

test('partition values of every type are those that pyiceberg computes', async () => {
  const schema = {
    id: 'int',
    n: 'long',
    name: 'string',
    ts: 'timestamp',
    day: 'date',
    fare: 'decimal(9,2)',
    key: 'uuid',
  }
  const data = [
    {
      id: -1,
      n: -1n,
      name: '😀a/b',
      ts: '1969-12-31T23:30:00.000000Z',
      day: '1969-12-31',
      fare: '-0.05',
      key: 'f79c3e09-677c-4bbd-a479-3f349cb785e7',
    },
    {
      id: 34,
      n: 2n ** 40n,
      name: '100%',
      ts: '2024-03-05T12:30:00.000001Z',
      day: '2024-03-05',
      fare: '14.20',
      key: '079c3e09-677c-4bbd-a479-3f349cb785e7',
    },
    { id: 5, n: null, name: null, ts: null, day: null, fare: null, key: null },
  ]
  const buckets = Object.keys(schema).map(column => `bucket(97, ${column})`)
  const truncated = ['id', 'n', 'name', 'fare'].map(column => `truncate(2, ${column})`)
  for (const partitionBy of [
    buckets,
    [...truncated, 'hour(ts)', 'month(day)'],
    ['name', 'ts', 'day', 'fare'],
    ['day(ts)', 'year(day)'],
  ]) {
    const { table, location } = await create({ schema, data, partitionBy })
    await agree(table, location)
    const pairs = await inspect(
      location,
      `from pyiceberg.partitioning import _to_partition_representation as stored
pairs = []
for task in table.scan().plan_files():
    [row] = pq.ParquetFile(task.file.file_path.removeprefix("file://")).read().to_pylist()
    for at, field in enumerate(table.spec().fields):
        source = table.schema().find_field(field.source_id)
        expected = field.transform.transform(source.field_type)(stored(source.field_type, row[source.name]))
        pairs.append([repr(task.file.partition[at]), repr(expected)])
return pairs`,
    )
    assert.equal(pairs.length, 3 * partitionBy.length)
    for (const [ours, theirs] of pairs) assert.equal(ours, theirs)
  }
})

test('string bounds are cut on code points and rounded up, or left out as the table asks', async () => {
  const name = `${'😀'.repeat(15)}a${'z'.repeat(9)}`
  const properties = { 'write.metadata.metrics.column.secret': 'counts' }
  const { location } = await create({
    schema: { name: 'string', secret: 'string' },
    data: [{ name, secret: 'x' }],
    properties,
  })
  const bounds = await inspect(
    location,
    `[task] = table.scan().plan_files()
return [[bound.decode() for bound in bounds.values()] for bounds in (task.file.lower_bounds, task.file.upper_bounds)]`,
  )
  assert.deepEqual(bounds, [[`${'😀'.repeat(15)}a`], [`${'😀'.repeat(15)}b`]])
})

test('pyiceberg and lakelet take turns, and the totals stay true', async () => {
  const { table, location } = await create({
    data: withIds(1, 2, 11),
    partitionBy: ['truncate(10, id)'],
    sortBy: ['id desc'],
  })
  await pyiceberg(location, 'table.append(rows); table.delete("id = 2")', {
    rows: arrow({ id: 'int' }, withIds(3, 21)),
  })
  await table.delete('id = 21')
  await table.update({ set: { id: 4 }, filter: 'id = 3' })
  await pyiceberg(location, 'table.delete("id = 11")')
  for (let id = 30; id < 40; id++) await table.append(withIds(id))
  await table.overwrite(withIds(31), { filter: 'id > 30' })
  assert.deepEqual(await ids(table), [1, 4, 30, 31])
  await agree(table, location)
  const [{ summary, operation }] = await table.history({ limit: 1 })
  const { size } = await table.health()
  const totals = [operation, summary['total-records'], summary['total-data-files'], summary['total-files-size']]
  assert.deepEqual(totals, ['overwrite', '4', '4', String(size)])
  for (const { version } of await table.history()) {
    await assertSameRows(await table.at({ version }), oracle.read('iceberg', location, { version }))
  }
})

test('compaction merges manifests once, and changes no row', async () => {
  const { table, location } = await create({ partitionBy: ['id'] })
  for (let id = 0; id < 4; id++) await table.append(withIds(id))
  const { version, filesRemoved } = await table.compact()
  assert.equal(filesRemoved, 0)
  assert.equal(Number(await inspect(location, 'return len(table.current_snapshot().manifests(table.io))')), 1)
  assert.equal((await table.compact()).version, version)
  assert.deepEqual(await table.changes({ from: version }).toArray(), [])
  await agree(table, location)
})

test('schema, partitioning and order evolve without reusing an id', async () => {
  const schema = { id: 'int', city: 'string', point: 'struct<x:float>' }
  const { table, location } = await create({
    schema,
    data: [{ id: 1, city: 'a', point: { x: 0.5 } }],
    partitionBy: ['city'],
  })
  await refuses(table.alter({ action: 'dropColumn', column: 'city' }), 'INVALID_ARGUMENT', /partition/)
  await table.alter([
    { action: 'setPartitioning', partitionBy: ['bucket(4, id)'] },
    { action: 'setSortOrder', sortBy: ['id desc'] },
    { action: 'widenColumn', column: 'id', type: 'long' },
    { action: 'widenColumn', column: 'point.x', type: 'double' },
    { action: 'addColumn', column: 'point.tags', type: 'list<string>' },
    { action: 'renameColumn', column: 'city', to: 'town' },
  ])
  await table.append([{ id: 2, town: 'b', point: { x: 1, tags: ['t'] }, extra: 'new' }], { mergeSchema: true })
  await agree(table, location)
  await table.alter([
    { action: 'dropColumn', column: 'extra' },
    { action: 'setPartitioning', partitionBy: ['town'] },
  ])
  await table.alter([
    { action: 'addColumn', column: 'extra', type: 'string' },
    { action: 'setSortOrder', sortBy: [] },
  ])
  assert.deepEqual(await ids(table, 'extra IS NULL'), [1, 2])
  await table.delete('id = 1')
  await agree(table, location)
  const metadata = newestMetadata(location)
  assert.deepEqual(
    [metadata['default-spec-id'], metadata['last-partition-id'], metadata['default-sort-order-id']],
    [0, 1001, 0],
  )

  await refuses(
    table.alter({ action: 'addColumn', column: 'r', type: 'int not null' }),
    /UNSUPPORTED|INVALID_ARGUMENT/,
    /required|null/,
  )
  await refuses(
    table.alter({ action: 'widenColumn', column: 'id', type: 'decimal(30,0)' }),
    'UNSUPPORTED',
    /cannot change long/,
  )
  await refuses(table.alter({ action: 'addColumn', column: 'n', type: 'timestamp_ns' }), 'UNSUPPORTED', /version 3/)
})

test('version 1 is refused for writing until it is upgraded, and rows get ids in version 3', async () => {
  const location = tempDir('iceberg')
  await oracle.write('iceberg', location, {
    schema: { id: 'int' },
    commits: [withIds(1, 2)],
    properties: { 'format-version': '1' },
  })
  const table = await openTable(location)
  await refuses(table.append(withIds(3)), 'UNSUPPORTED', /version 1.*format-version/)
  const upgrade = version => table.alter({ action: 'setProperties', properties: { 'format-version': version } })
  await upgrade('2')
  await table.append(withIds(3))
  await agree(table, location)
  await upgrade('3')
  await refuses(upgrade('2'), 'UNSUPPORTED', /cannot be changed/)
  await table.append(withIds(4))
  const rows = await table.scan({ columns: ['_row_id'] }).toArray()
  assert.deepEqual(rows.map(row => row._row_id).sort(), [0n, 1n, 2n, 3n])
  await agree(table, location)
})

test('row ids survive updates, merges and compaction, and pair changes', async () => {
  const { table } = await create({ schema: { id: 'int', n: 'int' }, data: withIds(0, 1), formatVersion: 3 })
  for (let id = 2; id < 12; id++) await table.append(withIds(id))
  const lineage = () => table.scan({ columns: ['id', '_row_id', '_last_updated_sequence_number'] }).toArray()
  const before = await lineage()
  assert.equal(new Set(before.map(row => row._row_id)).size, 12)
  const { version } = await table.update({ set: { n: 1 }, filter: 'id = 1' })
  await table.compact()
  await assertSameRows(
    lineage(),
    before.map(row => (row.id === 1 ? { ...row, _last_updated_sequence_number: 12n } : row)),
  )
  await assertSameRows(
    table
      .changes({ from: version, columns: ['id', 'n', '_change_type'] })
      .toArray()
      .then(rows => rows.map(({ id, n, _change_type }) => ({ id, n, _change_type }))),
    [
      { id: 1, n: null, _change_type: 'update_preimage' },
      { id: 1, n: 1, _change_type: 'update_postimage' },
    ],
  )
})

test('a restore is a new version, with the changes that undo the later ones', async () => {
  const { table, location } = await create({ data: withIds(1, 2) })
  const first = table.version
  await table.delete('id = 1')
  await table.append(withIds(3))
  const { version } = await table.restore({ version: first })
  assert.deepEqual([await ids(table), (await table.history()).length], [[1, 2], 4])
  const changes = await table.changes({ from: version }).toArray()
  assert.deepEqual(changes.map(row => `${row._change_type} ${row.id}`).sort(), ['delete 3', 'insert 1'])
  await table.vacuum(FORCED)
  await agree(table, location)
})

test('branches are written and fast-forwarded, and a vacuum keeps what any ref needs', async () => {
  const { table, location } = await create({ data: withIds(1) })
  await table.createTag('first')
  await table.createBranch('audit')
  await refuses(table.createTag('audit'), 'ALREADY_EXISTS', /audit/)
  await refuses(table.branch('first'), 'INVALID_ARGUMENT', /tag/)
  await refuses(table.dropRef('main'), 'INVALID_ARGUMENT', /main/)
  const audit = await table.branch('audit')
  await audit.overwrite(withIds(2))
  await table.fastForward('main', 'audit')
  await audit.overwrite(withIds(3))
  await table.overwrite(withIds(4))
  await refuses(table.fastForward('main', 'audit'), 'INVALID_ARGUMENT', /does not descend/)

  assert.equal((await table.vacuum(FORCED)).versionsExpired, 1)
  const byRef =
    'return [table.scan(snapshot_id=table.refs()[name].snapshot_id).to_arrow() for name in ("first", "audit", "main")]'
  assert.deepEqual(await inspect(location, byRef), [withIds(1), withIds(3), withIds(4)])
  await table.dropRef('first')
  await table.dropRef('audit')
  await table.vacuum(FORCED)
  assert.equal(filesUnder(location).filter(name => name.endsWith('.parquet')).length, 1)
})

test("a vacuum follows the table's retention settings", async () => {
  const { table, location } = await create({
    data: withIds(1),
    properties: { 'history.expire.min-snapshots-to-keep': '2' },
  })
  await table.createTag('brief')
  await pyiceberg(
    location,
    'table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "brief", 1).commit()',
  )
  for (const id of [2, 3]) await table.overwrite(withIds(id))
  assert.deepEqual((await table.vacuum()).files, [])
  await table.vacuum(FORCED)
  assert.deepEqual([(await table.history()).length, (await table.refs()).length], [2, 1])
  await table.alter({ action: 'setProperties', properties: { 'gc.enabled': 'false' } })
  await refuses(table.vacuum(), 'UNSUPPORTED', /gc\.enabled/)
})

for (const deleter of ['lakelet', 'pyiceberg']) {
  test(`a forced vacuum leaves no trace of a partition that ${deleter} deleted`, async () => {
    const data = ['erase-me', 'keep'].map((name, id) => ({ id, name, note: name }))
    const { table, location } = await create({ schema: undefined, data, partitionBy: ['name'] })
    if (deleter === 'lakelet') await table.delete('id = 0')
    else await pyiceberg(location, 'table.delete("id = 0")')
    writeFileSync(join(location, 'data/orphan.parquet'), '')
    const planned = await table.vacuum({ ...FORCED, dryRun: true })
    assert.deepEqual(await table.vacuum(FORCED), planned)
    assert.ok(!existsSync(join(location, 'data/orphan.parquet')))
    const names = filesUnder(location)
    const paths = names.filter(name => name.endsWith('.avro')).map(name => join(location, name))
    const records = await oracle.run(
      'import fastavro\nreturn [repr(list(fastavro.reader(open(path, "rb")))) for path in paths]',
      { paths },
    )
    const everything = [...names, ...records, ...names.map(name => readFileSync(join(location, name), 'latin1'))].join()
    assert.ok(everything.includes('keep') && !everything.includes('erase-me'))
    await agree(table, location)
  })
}

test('metadata is gzipped and cleaned up where the properties say so', async () => {
  const properties = {
    'write.metadata.compression-codec': 'gzip',
    'write.metadata.delete-after-commit.enabled': 'true',
    'write.metadata.previous-versions-max': '1',
    'write.data.path': 'files',
  }
  const { table, location } = await create({ data: withIds(1), properties })
  const stale = await openTable(location)
  for (const id of [2, 3, 4]) await table.append(withIds(id))
  await stale.append(withIds(5))
  const names = filesUnder(location)
  assert.deepEqual(
    names.filter(name => name.endsWith('.json')),
    [4, 5].map(n => `metadata/v${n}.gz.metadata.json`),
  )
  assert.equal(names.filter(name => name.startsWith('files/')).length, 5)
  const read = 'from pyiceberg.table import StaticTable\nreturn StaticTable.from_metadata(file).scan().to_arrow()'
  await assertSameRows(
    oracle.run(read, { file: join(location, 'metadata/v5.gz.metadata.json') }),
    withIds(1, 2, 3, 4, 5),
  )
})

test('a txn is remembered after its snapshot has expired', async () => {
  const { table } = await create()
  const txn = { appId: 'app', version: 1 }
  await table.append(withIds(1), { txn })
  await table.append(withIds(2))
  await table.vacuum(FORCED)
  await table.append(withIds(1), { txn })
  assert.deepEqual([await ids(table), table.properties], [[1, 2], {}])
})

test('the name mapping follows the schema, for files that are added without ids', async () => {
  const { table, location } = await create({ schema: { id: 'int', old: 'string' } })
  const addFile = (schema, row) =>
    pyiceberg(location, 'pq.write_table(rows, file); table.add_files([file])', {
      file: join(location, `${row.id}.parquet`),
      rows: arrow(schema, [row]),
    })
  await addFile({ id: 'int', old: 'string' }, { id: 1, old: 'a' })
  await table.alter([
    { action: 'renameColumn', column: 'old', to: 'new' },
    { action: 'addColumn', column: 'old', type: 'string' },
    { action: 'addColumn', column: 'n', type: 'int' },
  ])
  await addFile({ id: 'int', new: 'string', n: 'int' }, { id: 2, new: 'b', n: 5 })
  await assertSameRows(table.refresh(), [
    { id: 1, new: 'a', old: null, n: null },
    { id: 2, new: 'b', old: null, n: 5 },
  ])
  await agree(table, location)
})

test('a column can be dropped once only old files are partitioned by it', async () => {
  const data = ['a', 'b', 'b'].map((city, id) => ({ id, city }))
  const { table, location } = await create({ schema: { id: 'int', city: 'string' }, data, partitionBy: ['city'] })
  await table.alter([
    { action: 'setPartitioning', partitionBy: [] },
    { action: 'dropColumn', column: 'city' },
  ])
  assert.equal((await table.partitions()).length, 2)
  await table.delete('id = 1')
  await table.compact()
  assert.deepEqual(await table.scan({ filter: 'id > 0' }).toArray(), withIds(2))
  await agree(table, location)
})
