// The paths that we record lead other engines to the files.
import assert from 'node:assert/strict'
import { cpSync, readFileSync, renameSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { createTable, openTable } from 'lakelet'
import { mapStore } from '../suite/map-store.mjs'
import { oracle } from '../support/oracle.mjs'
import { assertSameRows } from '../support/rows.mjs'
import { filesUnder, tempDir } from '../support/temp.mjs'
import { craft, create, FORCED, ids, inspect, newestMetadata, refuses, withIds } from './helpers.mjs'

function move(location, to = tempDir('moved')) {
  renameSync(location, to)
  return to
}

const pyicebergReads = (location, ...numbers) => assertSameRows(oracle.read('iceberg', location), withIds(...numbers))

test('pyiceberg reads a moved table after one write of ours, and we still read its past', async () => {
  const made = await create({ data: withIds(1, 2), partitionBy: ['id'] })
  const first = made.table.version
  await made.table.createBranch('side')

  const location = move(made.location)
  const table = await openTable(location)
  const { version } = await table.delete('id = 1')
  await pyicebergReads(location, 2)
  assert.deepEqual(await ids(await table.at({ version: first })), [1, 2])
  const changes = await table.changes({ from: version }).toArray()
  assert.deepEqual(
    changes.map(row => `${row._change_type} ${row.id}`),
    ['delete 1'],
  )

  const again = move(location)
  const side = await (await openTable(again)).branch('side')
  await side.append(withIds(3))
  const ofSide = 'return table.scan(snapshot_id=table.refs()["side"].snapshot_id).to_arrow()'
  await assertSameRows(inspect(again, ofSide), withIds(1, 2, 3))
  await (await openTable(again)).compact()
  await pyicebergReads(again, 2)
})

test('a copy writes and vacuums in its own folder alone, whatever its properties name', async () => {
  const original = tempDir('original')
  const properties = { 'write.data.path': `${original}/files` }
  await createTable(original, { format: 'iceberg', schema: { id: 'int' }, data: withIds(1, 2), properties })
  const before = filesUnder(original)
  const copy = tempDir('copy')
  cpSync(original, copy, { recursive: true })

  const table = await openTable(copy)
  await table.delete('id = 1')
  await table.vacuum(FORCED)
  assert.deepEqual(filesUnder(original), before)
  const { properties: stored, ...metadata } = newestMetadata(copy)
  assert.ok(!JSON.stringify(metadata).includes(original))
  assert.equal(stored['write.data.path'], `file://${copy}/files`)
  await pyicebergReads(copy, 2)
})

test('deletes that name their data files by path still apply after a move', async () => {
  const ID = { id: 1, name: 'id', type: 'long' }
  const data = (name, ...numbers) => ({ name, rows: withIds(...numbers) })
  const location = await craft({
    fields: [ID],
    metadata: { 'format-version': 3, 'next-row-id': 0 },
    manifests: [
      { files: [data('a', 1, 2), data('b', 3, 4)] },
      { files: [{ name: 'positions', positions: [['a', 0]] }] },
      { files: [{ name: 'vector', vector: ['b', [0]] }] },
    ],
  })
  const table = await openTable(move(location))
  await table.append(withIds(5))
  assert.deepEqual(await ids(table), [2, 4, 5])
  await table.compact()
  await table.vacuum(FORCED)
  assert.deepEqual(await ids(await openTable(table.location)), [2, 4, 5])
})

/** Where a table in a Map records its newest manifest list, after it is made at one root and written at another. */
async function recordedAfter(madeAt, writtenAt) {
  const objects = new Map()
  const storage = { store: mapStore(objects) }
  await createTable(madeAt, { format: 'iceberg', data: withIds(1), storage })
  await (await openTable(writtenAt, { storage })).append(withIds(2))
  assert.deepEqual(await ids(await openTable(madeAt, { storage })), [1, 2])
  const { location, snapshots } = JSON.parse(new TextDecoder().decode(objects.get('t/metadata/v2.metadata.json').bytes))
  assert.ok(snapshots.at(-1)['manifest-list'].startsWith(`${location}/metadata/`))
  return location
}

test('R2 is recorded as s3://, and another name for a location does not replace it', async () => {
  for (const [madeAt, writtenAt, expected] of [
    ['r2://lake/t', 'r2://lake/t', 's3://lake/t'],
    ['r2://lake@account.r2.cloudflarestorage.com/t', 'r2://lake/t', 's3://lake/t'],
    ['s3://lake/t', 'r2://binding/t', 's3://lake/t'],
    ['s3://lake/t', 't', 's3://lake/t'],
    ['s3://lake/t', 'https://cdn.invalid/t', 's3://lake/t'],
    ['gs://lake/t', 's3://lake/t', 'gs://lake/t'],
    ['s3://lake/t', 's3://other/t', 's3://other/t'],
    ['t', 'r2://lake/t', 's3://lake/t'],
  ]) {
    assert.equal(await recordedAfter(madeAt, writtenAt), expected, `${madeAt} as ${writtenAt}`)
  }
})

test('a table that is built with recordedLocation is read there, and names its first folder nowhere', async () => {
  const served = join(tempDir('served'), 't')
  const { location } = await create({ data: withIds(1), recordedLocation: `file://${served}/` })
  const table = await openTable(location)
  await table.append(withIds(2))
  await table.delete('id = 1')
  await table.vacuum(FORCED)
  assert.deepEqual([await ids(table), table.properties], [[2], {}])
  for (const name of filesUnder(location)) assert.ok(!readFileSync(join(location, name)).includes(location), name)
  await pyicebergReads(move(location, served), 2)

  for (const recordedLocation of ['tables/t', 'https://cdn.invalid/t?token=1', 's3://lake/../t']) {
    await refuses(create({ recordedLocation }), 'INVALID_ARGUMENT', /recordedLocation/)
  }
})

test('a table that is reached through a mount can keep its location', async () => {
  const made = await create({ data: withIds(1) })
  const table = await openTable(move(made.location, join(tempDir('mount'), 't')))
  await table.alter({ action: 'setProperties', properties: { 'lakelet.keep-location': 'true' } })
  await table.append(withIds(2))
  await pyicebergReads(move(new URL(table.location), made.location), 1, 2)
})
