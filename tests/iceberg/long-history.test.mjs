// Metadata that is large beside the budget: many snapshots, and manifests of many files.
import assert from 'node:assert/strict'
import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, test } from 'node:test'
import { gunzipSync, gzipSync } from 'node:zlib'
import { createTable, memoryUsage, openTable } from 'lakelet'
import { assertRefused, range } from '../suite/helpers.mjs'
import { MB, Traffic, withBudget } from '../support/counted.mjs'
import { oracle } from '../support/oracle.mjs'
import { tempDir } from '../support/temp.mjs'
import { craft, FORCED } from './helpers.mjs'

const START_MS = 1_600_000_000_000
const dateOf = id => START_MS + id * 60_000
const ids = async scan => (await scan.toArray()).map(row => row.id).sort()

/** A table whose snapshots are numbered from 1. The first half has the row 1, and the rest the rows 1 and 2. */
async function withSnapshots(count, { gzipped = false } = {}) {
  const location = tempDir('history')
  const table = await createTable(location, { format: 'iceberg', schema: { id: 'int' }, data: [{ id: 1 }] })
  await table.append([{ id: 2 }])

  const folder = join(location, 'metadata')
  const path = join(folder, `v${readFileSync(join(folder, 'version-hint.text'))}.metadata.json`)
  const metadata = JSON.parse(readFileSync(path))
  const snapshots = range(count).map(index => ({
    ...metadata.snapshots[index < count / 2 ? 0 : 1],
    'snapshot-id': index + 1,
    'parent-snapshot-id': index || undefined,
    'sequence-number': index + 1,
    'timestamp-ms': dateOf(index + 1),
  }))
  const text = JSON.stringify({
    ...metadata,
    properties: gzipped ? { 'write.metadata.compression-codec': 'gzip' } : {},
    'current-snapshot-id': count,
    'last-sequence-number': count,
    refs: { main: { 'snapshot-id': count, type: 'branch' }, first: { 'snapshot-id': 1, type: 'tag' } },
    snapshots,
    'snapshot-log': range(count).map(index => ({ 'snapshot-id': index + 1, 'timestamp-ms': dateOf(index + 1) })),
  })
  rmSync(path)
  writeFileSync(gzipped ? path.replace('.metadata.', '.gz.metadata.') : path, gzipped ? gzipSync(text) : text)
  return { location, folder, snapshots, textBytes: text.length }
}

for (const gzipped of [false, true]) {
  test(`a history of more than half the budget is cached and written back whole${gzipped ? ', gzipped' : ''}`, async () => {
    const { location, folder, snapshots, textBytes } = await withSnapshots(4000, { gzipped })
    assert.ok(textBytes > 2 * MB)

    await withBudget(4 * MB, async () => {
      const traffic = new Traffic()
      const table = await openTable(location, { storage: traffic.storage })
      const { result, requests } = await traffic.of(() => ids(table.scan()))
      assert.deepEqual(result, [1, 2])
      assert.ok(requests.every(({ path }) => !path.endsWith('.metadata.json')))

      const handles = await Promise.all(range(3).map(() => openTable(location)))
      await Promise.all(handles.map((handle, index) => handle.append([{ id: 3 + index }])))
    })

    const name = `v${readFileSync(join(folder, 'version-hint.text'))}${gzipped ? '.gz' : ''}.metadata.json`
    const stored = readFileSync(join(folder, name))
    const written = JSON.parse(gzipped ? gunzipSync(stored) : stored)
    assert.deepEqual(written.snapshots.slice(0, -3), JSON.parse(JSON.stringify(snapshots)))
    assert.equal(written['snapshot-log'].length, 4003)
    const read = `from pyiceberg.table import StaticTable
return sorted(StaticTable.from_metadata(path).scan().to_arrow()["id"].to_pylist())`
    assert.deepEqual((await oracle.run(read, { path: join(folder, name) })).map(Number), [1, 2, 3, 4, 5])
  })
}

describe('a history that does not fit the budget even compressed', () => {
  const COUNT = 6000
  let made
  const inSmallBudget = run => async () => {
    made ??= await withSnapshots(COUNT)
    await withBudget(2 * MB, async () => run(await openTable(made.location)))
  }

  test(
    'is read at any snapshot, tag or time',
    inSmallBudget(async table => {
      assert.ok(made.textBytes > 3 * MB)
      assert.deepEqual(await ids(table.scan()), [1, 2])
      assert.deepEqual(await ids((await table.at({ ref: 'first' })).scan()), [1])
      for (const id of [1, 3000, 3001, COUNT]) {
        assert.deepEqual(await ids((await table.at({ version: `${id}` })).scan()), id > 3000 ? [1, 2] : [1])
        assert.equal((await table.at({ timestamp: new Date(dateOf(id) + 30_000) })).version, `${id}`)
      }
      await assertRefused(table.at({ version: `${COUNT + 1}` }), 'NOT_FOUND')
    }),
  )

  test(
    'gives the changes and the history of a stretch, and refuses a longer one',
    inSmallBudget(async table => {
      assert.deepEqual(await ids(table.changes({ from: '2990', to: '3010' })), [2])
      assert.deepEqual(
        (await table.history({ limit: 3 })).map(entry => entry.version),
        ['6000', '5999', '5998'],
      )
      await assertRefused(table.changes({ from: '2' }).toArray(), 'LIMIT', 'snapshots')
      await assertRefused(table.history({ limit: COUNT }), 'LIMIT', 'snapshots')
    }),
  )

  test(
    'refuses every change before it writes a file',
    inSmallBudget(async table => {
      const before = readdirSync(made.location, { recursive: true })
      await assertRefused(table.append([{ id: 3 }]), 'LIMIT', 'snapshots')
      await assertRefused(table.vacuum(FORCED), 'LIMIT', 'snapshots')
      await assertRefused(table.vacuum({ ...FORCED, dryRun: true }), 'LIMIT', 'snapshots')
      assert.deepEqual(readdirSync(made.location, { recursive: true }), before)
    }),
  )
})

test('a member of the metadata is refused by the size of its tree, before that is built', async () => {
  const statistics = range(300_000).map(() => ({ '': 0 }))
  const location = await craft({ fields: [{ id: 1, name: 'id', type: 'int' }], manifests: [] })
  const path = join(location, 'metadata/v1.metadata.json')
  writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path)), statistics }))

  await assertRefused(openTable(location), 'LIMIT', 'v1.metadata.json')
  assert.ok(memoryUsage().wasmBytes < 64 * MB)
})

/** One real file for each manifest, then entries of files that do not exist. Ids rise through all of them. */
async function withManifests(count, filesEach, { padding = 0, codec = 'deflate', blockBytes = 16_000 } = {}) {
  const files = manifest => [{ name: `${manifest}.parquet`, rows: [{ id: manifest * filesEach }] }]
  const manifests = range(count).map(manifest => ({ files: files(manifest) }))
  const location = await craft({ fields: [{ id: 1, name: 'id', type: 'int' }], manifests })
  await oracle.run(
    `import fastavro, json, os, struct
def rewrite(path, change, **options):
    with open(path, "rb") as file:
        reader = fastavro.reader(file)
        schema, records = json.loads(reader.metadata["avro.schema"]), change(list(reader))
    with open(path, "wb") as file:
        fastavro.writer(file, schema, records, **options)
def entry(first, manifest, index):
    bounds = [{"key": 1, "value": struct.pack("<i", manifest * filesEach + index)}]
    path = first["data_file"]["file_path"] + (f"-{index}" + "x" * padding if index else "")
    return first | {"data_file": first["data_file"] | {"file_path": path, "lower_bounds": bounds, "upper_bounds": bounds}}
for manifest in range(count):
    grown = lambda records: [entry(records[0], manifest, index) for index in range(filesEach)]
    rewrite(f"{location}/metadata/m{manifest}.avro", grown, codec=codec, sync_interval=blockBytes)
counted = lambda listed: listed | {"length": os.path.getsize(listed["path"]), "added_files": filesEach, "added_rows": filesEach}
rewrite(f"{location}/metadata/list.avro", lambda records: [counted(listed) for listed in records])`,
    { location, count, filesEach, padding, codec, blockBytes },
  )
  return location
}

test('a manifest that is larger than the budget is read in parts, and found out if it is cut', async () => {
  const location = await withManifests(1, 3000, { padding: 800, codec: 'null' })
  const path = join(location, 'metadata/m0.avro')
  assert.ok(statSync(path).size > 2 * MB)

  await withBudget(2 * MB, async () => {
    const table = await openTable(location)
    assert.deepEqual(await ids(table.scan({ filter: 'id <= 0' })), [0])
    assert.equal((await table.scan({ filter: 'id > 0' }).plan()).tasks.length, 2999)

    writeFileSync(path, readFileSync(path).subarray(0, -5000))
    await assertRefused((await openTable(location)).scan({ filter: 'id < 0' }).count(), 'CORRUPT', 'm0.avro')
  })
})

test('a block of a manifest that inflates beyond the budget is refused', async () => {
  const location = await withManifests(1, 3000, { padding: 800, blockBytes: 10 * MB })
  await withBudget(2 * MB, async () => {
    await assertRefused((await openTable(location)).scan({ filter: 'id = 0' }).toArray(), 'LIMIT', 'm0.avro')
  })
})

test('a second lookup reads only the manifest that may hold its key', async () => {
  const location = await withManifests(20, 200, { padding: 500, codec: 'null' })
  await withBudget(2 * MB, async () => {
    const traffic = new Traffic()
    const table = await openTable(location, { storage: traffic.storage })
    assert.deepEqual(await ids(table.scan({ filter: 'id = 0' })), [0])

    for (const id of [1000, 2000, 3000]) {
      const { result, requests } = await traffic.of(() => ids(table.scan({ filter: `id = ${id}` })))
      assert.deepEqual(result, [id])
      assert.ok(requests.filter(({ path }) => path.endsWith('.avro')).length <= 1)
    }
  })
})

test('the changes of an append of more files than the budget can list come in parts', async () => {
  const location = await withManifests(1, 5000, { padding: 500 })
  const path = join(location, 'metadata/v1.metadata.json')
  writeFileSync(path, readFileSync(path, 'utf8').replace('"overwrite"', '"append"'))

  await withBudget(2 * MB, async () => {
    const changes = (await openTable(location)).changes({ from: '1', filter: "_change_type = 'delete'" })
    assert.deepEqual(await changes.toArray(), [])
    assert.equal(changes.metrics.files.skipped, 5000)
  })
})
