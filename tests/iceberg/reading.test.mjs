// Tables that pyiceberg wrote, and how their newest metadata is found.
import assert from 'node:assert/strict'
import { readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { createTable, openTable } from 'lakelet'
import { injectFaults } from '../support/faults.mjs'
import { arrow, oracle } from '../support/oracle.mjs'
import { assertSameRows } from '../support/rows.mjs'
import { serve } from '../support/serve.mjs'
import { tempDir } from '../support/temp.mjs'
import { ids, inspect, keptFiles, pyiceberg, refuses, withIds } from './helpers.mjs'

async function written(options, location = tempDir('iceberg')) {
  await oracle.write('iceberg', location, options)
  return location
}

/** Versions 1 to `count` of the metadata, each adding the row with that id. */
async function versions(count, location = tempDir('iceberg')) {
  const table = await createTable(location, { format: 'iceberg', data: withIds(1) })
  for (let id = 2; id <= count; id++) await table.append(withIds(id))
  return { location, table, file: name => join(location, 'metadata', name) }
}

test('every transform prunes as pyiceberg partitioned, below zero too', async () => {
  const schema = { id: 'int', ts: 'timestamp', name: 'string' }
  const rows = [
    { id: -1, ts: '1969-12-31T23:30:00.000000Z', name: 'éclair' },
    { id: -11, ts: '1968-06-01T00:00:00.000000Z', name: 'apple' },
    { id: 34, ts: '2024-03-05T12:30:00.000000Z', name: 'zebra' },
    { id: 35, ts: null, name: null },
  ]
  const properties = { 'write.metadata.metrics.default': 'none' }
  const filters = { id: 'id = -1', ts: "ts = TIMESTAMP '1969-12-31 23:30:00'", name: "name = 'éclair'" }
  const times = ['year', 'month', 'day', 'hour'].map(unit => `${unit}(ts)`)
  for (const term of ['bucket(64, id)', 'truncate(10, id)', 'bucket(64, name)', 'truncate(1, name)', ...times]) {
    const table = await openTable(await written({ schema, commits: [rows], partitionBy: [term], properties }))
    const filter = filters[/(\w+)\)/.exec(term)[1]]
    assert.deepEqual([table.partitioning, await ids(table, filter), await keptFiles(table, filter)], [[term], [-1], 1])
    assert.deepEqual(await ids(table, 'id != 34'), [-11, -1, 35], term)
  }
})

test('each manifest is pruned by its own spec, and old bounds by their old width', async () => {
  const schema = { id: 'int', city: 'string', score: 'float' }
  const row = (id, city) => ({ id, city, score: id / 2 })
  const location = await written({ schema, commits: [[row(1, 'a'), row(2, 'b')]], partitionBy: ['city'] })
  await pyiceberg(
    location,
    `from pyiceberg.types import DoubleType, LongType
with table.update_spec() as spec: spec.remove_field("city"); spec.add_field("id", "truncate[10]")
with table.update_schema() as columns: columns.update_column("id", LongType()); columns.update_column("score", DoubleType())
table.update_schema().rename_column("city", "town").commit()
table.append(rows)`,
    { rows: arrow({ id: 'long', town: 'string', score: 'double' }, [{ id: 2n ** 40n, town: 'a', score: 9 }]) },
  )
  const table = await openTable(location)
  await assertSameRows(table, oracle.read('iceberg', location))
  for (const [filter, expected] of [
    ["town = 'a'", [1, 2 ** 40]],
    ['id = 2', [2]],
    ['id > 2', [2 ** 40]],
    ['score < 1', [1]],
  ]) {
    assert.deepEqual([await ids(table, filter), await keptFiles(table, filter)], [expected, expected.length], filter)
  }
  const [, first] = await table.history()
  await assertSameRows(await table.at({ version: first.version }), [row(1, 'a'), row(2, 'b')])
})

test('time travel follows the snapshot log, and refs their snapshots', async () => {
  const location = await written({ schema: { id: 'int' }, commits: [withIds(1), withIds(2)] })
  await pyiceberg(
    location,
    `first, second = [snapshot.snapshot_id for snapshot in table.snapshots()]
table.manage_snapshots().create_tag(second, "tag").create_branch(first, "side").commit()
table.append(rows, branch="side")
table.manage_snapshots().rollback_to_snapshot(first).commit()`,
    { rows: arrow({ id: 'int' }, withIds(3)) },
  )
  const times = (await inspect(location, 'return [entry.timestamp_ms for entry in table.history()]')).map(Number)
  const table = await openTable(location)
  const at = async point => ids(await table.at(point))
  assert.deepEqual([await ids(table), await at({ ref: 'tag' }), await at({ ref: 'side' })], [[1], [1, 2], [1, 3]])
  assert.deepEqual(await at({ timestamp: new Date(times[1]) }), [1, 2])
  assert.deepEqual(await at({ timestamp: new Date() }), [1])
  await refuses(at({ timestamp: new Date(times[0] - 1) }), 'NOT_FOUND', /no version at or before/)
  await refuses(at({ version: '5' }), 'NOT_FOUND', /no snapshot 5/)
  await refuses(at({ ref: 'none' }), 'NOT_FOUND', /"none"/)
  const refs = (await table.refs()).map(({ name, type }) => `${name} ${type}`)
  assert.deepEqual(refs, ['main branch', 'side branch', 'tag tag'])
})

test('a lagging, empty or missing hint still leads to the newest version, with and without listing', async t => {
  const root = tempDir('site')
  const { location, file } = await versions(7, join(root, 't'))
  const server = await serve({ root })
  t.after(server.close)
  for (const hint of ['7', '2\n', '', null]) {
    if (hint === null) rmSync(file('version-hint.text'))
    else writeFileSync(file('version-hint.text'), hint)
    for (const place of [location, `${server.url}/t`]) assert.equal(await (await openTable(place)).scan().count(), 7)
  }
  assert.deepEqual(await ids(await openTable(file('v2.metadata.json'))), [1, 2])
})

test('an older version never stands in for a damaged newest one', async t => {
  const root = tempDir('site')
  const { location, file } = await versions(3, join(root, 't'))
  const server = await serve({ root })
  t.after(server.close)
  const newest = file('v3.metadata.json')
  for (const damage of [
    () => writeFileSync(newest, readFileSync(newest).subarray(0, 300)),
    () => writeFileSync(newest, ''),
    () => rmSync(newest),
  ]) {
    damage()
    for (const place of [location, `${server.url}/t`]) await refuses(openTable(place), 'CORRUPT', /v3\.metadata\.json/)
  }
})

test('opening takes two round trips and a count three, and no metadata is fetched twice', async t => {
  const root = tempDir('bucket')
  await written({ schema: { id: 'int' }, commits: [withIds(1), withIds(2), withIds(3)] }, join(root, 'lake/t'))
  const server = await serve({ root, listing: true, latencyMs: 250 })
  t.after(server.close)
  const traffic = injectFaults()
  const table = await openTable('s3://lake/t', {
    format: 'iceberg',
    storage: { endpoint: server.url, fetch: traffic.fetch },
  })
  assert.ok(server.stats().rounds <= 2)
  assert.equal(await table.scan().count(), 3)
  assert.ok(server.stats().rounds <= 3)
  await ids(table, 'id = 1')
  traffic.requests.length = 0
  assert.deepEqual(await ids(table, 'id = 2'), [2])
  assert.deepEqual(
    traffic.requests.filter(({ url }) => url.includes('metadata')),
    [],
  )
})
