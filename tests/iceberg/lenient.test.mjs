// What other writers leave out or spell otherwise is read where its meaning is plain.
import assert from 'node:assert/strict'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { openTable } from 'lakelet'
import { oracle } from '../support/oracle.mjs'
import { assertSameRows } from '../support/rows.mjs'
import { tempDir } from '../support/temp.mjs'
import {
  craft,
  editMetadata,
  FORCED,
  ids,
  keptFiles,
  newestMetadata,
  pyiceberg,
  refuses,
  rewriteAvro,
  withIds,
} from './helpers.mjs'

const ID = { id: 1, name: 'id', type: 'long' }
const V3 = { 'format-version': 3, 'next-row-id': 0 }

/** A table of pyiceberg's, whose manifest lists have a block for each manifest. */
async function threeAppends(options) {
  const location = tempDir('iceberg')
  const commits = [withIds(1), withIds(2), withIds(3)]
  await oracle.write('iceberg', location, { schema: { id: 'int' }, commits, ...options })
  await rewriteAvro(location)
  return location
}

const inflate = (location, from) =>
  editMetadata(
    location,
    `for snapshot in metadata["snapshots"][${from}:]:
    for key in ("total-data-files", "total-records", "total-delete-files"):
        snapshot["summary"][key] = str(int(snapshot["summary"][key]) + 2)`,
  )

test('totals that are too high, from the start or from the last commit, hide no rows and add none', async () => {
  for (const from of [0, 2]) {
    const location = await threeAppends()
    await inflate(location, from)
    const table = await openTable(location)
    assert.deepEqual([await ids(table), await table.scan().count()], [[1, 2, 3], 3])

    await pyiceberg(
      location,
      'table.maintenance.expire_snapshots().by_ids([s.snapshot_id for s in table.snapshots()[:2]]).commit()',
    )
    await table.append(withIds(4))
    const [{ summary }] = await table.history()
    assert.deepEqual([await ids(table), summary['total-records']], [[1, 2, 3, 4], '4'])
  }
})

test('a list that is cut between blocks is corrupt, whether or not the totals were too high', async () => {
  for (const isInflated of [false, true]) {
    const location = await threeAppends()
    if (isInflated) await inflate(location, 0)
    const path = newestMetadata(location).snapshots.at(-1)['manifest-list'].replace('file://', '')
    const whole = readFileSync(path)
    const marker = whole.subarray(-16)
    let cuts = 0
    for (let end = whole.indexOf(marker) + 16; end < whole.length; end = whole.indexOf(marker, end) + 16) {
      writeFileSync(path, whole.subarray(0, end))
      await refuses(ids(await openTable(location)), 'CORRUPT', /cut short/)
      cuts++
    }
    assert.equal(cuts, 3)
  }
})

test('manifests and lists without field ids are read by name', async () => {
  const location = await threeAppends({ partitionBy: ['truncate(2, id)'] })
  await rewriteAvro(location, { keepIds: false })
  const table = await openTable(location)
  assert.deepEqual([await ids(table), await keptFiles(table, 'id = 3')], [[1, 2, 3], 1])
  await table.delete('id = 2')
  assert.deepEqual(await ids(table), [1, 3])
})

test('absent members, other cases and a byte order mark mean what they do to Java or pyiceberg', async () => {
  const location = await threeAppends()
  await editMetadata(
    location,
    `del metadata["partition-specs"][0]["spec-id"]
first = metadata["snapshots"][0]
first["schema-id"] = 99
metadata["refs"]["first"] = {"snapshot-id": first["snapshot-id"], "type": "TAG"}
metadata["default-sort-order-id"] = 1
metadata["sort-orders"] = [{"order-id": 1, "fields": [{"source-id": 1, "transform": "IDENTITY", "direction": "DESC"}]}]`,
  )
  const file = join(location, `metadata/v${readFileSync(join(location, 'metadata/version-hint.text'))}.metadata.json`)
  writeFileSync(file, `\ufeff${readFileSync(file)}`)

  const table = await openTable(location)
  assert.deepEqual(await ids(await table.at({ ref: 'first' })), [1])
  await refuses(table.branch('first'), 'INVALID_ARGUMENT', /tag/)
  await table.overwrite(withIds(5, null, 6))
  assert.deepEqual(await table.scan().toArray(), withIds(6, 5, null))
})

test("a deletion vector is read although its file's size is -1, as Paimon records it", async () => {
  const manifests = [
    { files: [{ name: 'a', rows: withIds(1, 2, 3) }] },
    { files: [{ name: 'vector', vector: ['a', [1]], file_size_in_bytes: -1 }] },
  ]
  assert.deepEqual(await ids(await openTable(await craft({ fields: [ID], manifests, metadata: V3 }))), [1, 3])
})

test('a default value may have more digits than its type, if they are zeros', async () => {
  const defaults = [
    ['decimal(9, 2)', '14.2000', '14.20'],
    ['decimal(9,2)', '1E+2', '100.00'],
    ['timestamptz', '2017-11-16T22:31:08.123456000+00:00', '2017-11-16T22:31:08.123456Z'],
    ['long', '7', 7n],
  ]
  const added = defaults.map(([type, text], at) => ({ id: at + 2, name: `c${at}`, type, 'initial-default': text }))
  const manifests = [{ files: [{ name: 'a', rows: withIds(1), columns: [ID] }] }]
  const table = await openTable(await craft({ fields: [ID, ...added], manifests, metadata: V3 }))
  await assertSameRows(table, [{ id: 1n, ...Object.fromEntries(defaults.map(([, , value], at) => [`c${at}`, value])) }])
})

test('a path with // in it is read, and kept by a vacuum', async () => {
  const location = await threeAppends()
  await pyiceberg(
    location,
    'pq.write_table(table.scan().to_arrow().cast(pa.schema([("id", pa.int32())])), file)\ntable.add_files([file])',
    {
      file: `${location}//data//doubled.parquet`,
    },
  )
  const table = await openTable(location)
  await table.vacuum(FORCED)
  assert.deepEqual(await ids(await openTable(location)), [1, 1, 2, 2, 3, 3])
})
