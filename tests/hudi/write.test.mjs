// What a write leaves in the folder, as pyarrow, fastavro and the hudi package see it.
import assert from 'node:assert/strict'
import { mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { test } from 'node:test'
import { crc32 } from 'node:zlib'
import { createTable, openTable } from 'lakelet'
import { oracle } from '../support/oracle.mjs'
import { assertSameRows } from '../support/rows.mjs'
import { filesUnder, tempDir } from '../support/temp.mjs'
import { dataFiles, editProperties, newTable, row } from './helpers.mjs'

const ORDERED = { 'hoodie.table.precombine.field': 'seen' }

const avroBody = path =>
  oracle
    .run('import fastavro, json\nreturn json.dumps(next(fastavro.reader(open(path, "rb"))))', { path })
    .then(JSON.parse)

const footer = path =>
  oracle
    .run(
      'import json\nreturn json.dumps({k.decode(): v.decode() for k, v in pq.read_metadata(path).metadata.items()})',
      { path },
    )
    .then(JSON.parse)

const timelineOf = (folder, version) => filesUnder(folder).filter(path => basename(path).startsWith(version))

/** An empty table as Spark's SQL leaves it. */
function version6Table(changes) {
  const folder = tempDir('hudi')
  const types = { id: 'int', v: 'string', seen: 'int', city: 'string' }
  const fields = Object.entries(types).map(([name, type]) => ({ name, type: [type, 'null'] }))
  mkdirSync(join(folder, '.hoodie'))
  writeFileSync(join(folder, '.hoodie/hoodie.properties'), '')
  editProperties(folder, {
    'hoodie.table.name': 'old',
    'hoodie.table.type': 'COPY_ON_WRITE',
    'hoodie.table.version': 6,
    'hoodie.timeline.layout.version': 1,
    'hoodie.table.recordkey.fields': 'id',
    'hoodie.table.partition.fields': 'city',
    'hoodie.table.keygenerator.class': 'org.apache.hudi.keygen.SimpleKeyGenerator',
    'hoodie.table.create.schema': JSON.stringify({ type: 'record', name: 'old', fields }).replaceAll(':', '\\:'),
    ...ORDERED,
    ...changes,
  })
  return folder
}

for (const version of [6, 8, 9]) {
  test(`the hudi package reads every write to a version ${version} table, and its history`, async () => {
    const table =
      version === 6
        ? await openTable(version6Table({ 'hoodie.index.type': 'GLOBAL_BLOOM' }), { hudi: { timelineZone: 'UTC' } })
        : (await newTable({ formatVersion: version, partitionBy: ['city'], properties: ORDERED })).table
    const folder = new URL(table.location, 'file://').pathname
    const steps = [
      [() => table.append([row(1), row(2), row(3, 'first', 1, 'Rome')]), [row(1), row(2), row(3, 'first', 1, 'Rome')]],
      [() => table.upsert([row(1, 'late', 0), row(3, 'moved', 2)]), [row(1), row(2), row(3, 'moved', 2)]],
      [() => table.update({ set: { v: 'set' }, filter: 'id = 2' }), [row(1), row(2, 'set'), row(3, 'moved', 2)]],
      [() => table.overwrite([row(4)], { filter: 'id > 1' }), [row(1), row(4)]],
      [() => table.delete('id = 1'), [row(4)]],
      [() => table.overwrite([row(5)]), [row(5)]],
    ]
    const versions = []
    for (const [write] of steps) versions.push((await write()).version)
    for (const [index, [, rows]] of steps.entries()) {
      await assertSameRows(table.at({ version: versions[index] }), rows)
      await assertSameRows(oracle.read('hudi', folder, { version: versions[index] }), rows)
    }
    const names = time => timelineOf(folder, time).map(path => path.replace(time, 'T').replace(/_\d{17}/, '_C'))
    const [timeline, completed] = version === 6 ? ['.hoodie/T', ''] : ['.hoodie/timeline/T', '_C']
    const expect = (...ends) => ends.map(end => timeline + end).sort()
    assert.deepEqual(names(versions[0]), expect('.commit.requested', '.inflight', `${completed}.commit`))
    assert.deepEqual(
      names(versions[5]),
      expect('.replacecommit.requested', '.replacecommit.inflight', `${completed}.replacecommit`),
    )
    const key = version === 9 ? 'hoodie.table.ordering.fields' : 'hoodie.table.precombine.field'
    assert.equal(table.properties[key], 'seen')
  })
}

test('a new table has what Spark looks for', async () => {
  const { table, folder } = await newTable({ partitionBy: ['city', 'seen'], data: [row(1, 'v', 7, 'a/b')] })
  const { properties } = table
  assert.equal(properties['hoodie.table.checksum'], String(crc32(`.${properties['hoodie.table.name']}`)))
  assert.equal(properties['hoodie.table.timeline.timezone'], 'UTC')
  assert.equal(properties['hoodie.table.keygenerator.type'], 'COMPLEX')
  assert.equal(properties['hoodie.table.version'], '9')
  const marker = readFileSync(join(folder, 'city=a%2Fb/seen=7/.hoodie_partition_metadata'), 'utf8')
  assert.equal(marker, `commitTime=${table.version}\npartitionDepth=2\n`)
  assert.match(dataFiles(folder)[0], new RegExp(`/[0-9a-f-]{36}-0_\\d+-\\d+-\\d+_${table.version}\\.parquet$`))
  assert.equal((await newTable()).table.properties['hoodie.table.version'], '8')
})

test('a rewrite keeps the file group, and copied rows keep their commit time', async () => {
  const { table, folder } = await newTable({ data: [row(1), row(2), row(10)] })
  const [first, [old]] = [table.version, dataFiles(folder)]
  await table.upsert([row(2, 'second'), row(3)])
  const [second, name] = [table.version, dataFiles(folder).find(path => path !== old)]
  assert.equal(name.split('_')[0], old.split('_')[0])
  const stored = await oracle.run('return pq.read_table(path)', { path: join(folder, name) })
  assert.deepEqual(Object.keys(stored[0]).slice(0, 6), [
    ...['commit_time', 'commit_seqno', 'record_key', 'partition_path', 'file_name'].map(name => `_hoodie_${name}`),
    'id',
  ])
  for (const each of stored) {
    const time = [2, 3].includes(each.id) ? second : first
    assert.deepEqual(
      [each._hoodie_commit_time, each._hoodie_record_key, each._hoodie_file_name],
      [time, `${each.id}`, name],
    )
    assert.ok(each._hoodie_commit_seqno.startsWith(`${time}_`))
  }
  const keys = await footer(join(folder, name))
  assert.deepEqual([keys.hoodie_min_record_key, keys.hoodie_max_record_key], ['1', '3'])
  assert.equal(JSON.parse(keys['parquet.avro.schema']).fields.length, 9)
  assert.deepEqual([...Buffer.from(keys['org.apache.hudi.bloomfilter'], 'base64').subarray(0, 4)], [255, 255, 255, 255])

  const commit = await avroBody(join(folder, timelineOf(folder, second).at(-1)))
  assert.deepEqual(
    JSON.parse(commit.extraMetadata.schema).fields.map(field => field.name),
    ['id', 'v', 'seen', 'city'],
  )
  const [{ path, prevCommit, fileSizeInBytes, numWrites, numInserts, numUpdateWrites }] =
    commit.partitionToWriteStats['']
  assert.deepEqual(
    [commit.operationType, path, prevCommit, fileSizeInBytes, numWrites, numInserts, numUpdateWrites],
    ['UPSERT', name, first, statSync(join(folder, name)).size, 4, 1, 1],
  )
})

test('deleting every row leaves an empty file, which small inserts fill', async () => {
  const { table, folder } = await newTable({ data: [row(1)] })
  await table.delete('true')
  assert.deepEqual(
    (await table.files()).map(file => file.rows),
    [0],
  )
  await assertSameRows(oracle.read('hudi', folder), [])
  for (const id of [2, 3]) await table.append([row(id)])
  assert.deepEqual(
    (await table.files()).map(file => file.rows),
    [2],
  )
  assert.equal(new Set(dataFiles(folder).map(path => path.split('_')[0])).size, 1)
})

test('null and the empty string share a folder and stay apart', async () => {
  const rows = [null, '', '__HIVE_DEFAULT_PARTITION__'].map((city, id) => row(id, 'v', 1, city))
  const { table, folder } = await newTable({ partitionBy: ['city'], data: rows })
  assert.deepEqual([...new Set(dataFiles(folder).map(dirname))], ['city=__HIVE_DEFAULT_PARTITION__'])
  await assertSameRows(table.scan({ filter: "city = ''" }), [rows[1]])
  assert.deepEqual(
    (await table.partitions()).map(({ partition }) => partition),
    [{ city: null }],
  )
  await table.delete('city IS NULL')
  await assertSameRows(table, rows.slice(1))
})

test('a complex key of one field is spelled as the stored rows spell it', async () => {
  for (const [written, key] of [
    ['SIMPLE', '2'],
    ['COMPLEX', 'id:2'],
  ]) {
    const { folder } = await newTable({ partitionBy: ['city'] })
    editProperties(folder, { 'hoodie.table.keygenerator.type': written })
    await (await openTable(folder)).append([row(1)])
    editProperties(folder, { 'hoodie.table.keygenerator.type': 'COMPLEX' })
    const table = await openTable(folder)
    await table.upsert([row(1, 'second'), row(2)])
    await assertSameRows(table.scan({ columns: ['_hoodie_record_key'], filter: 'id = 2' }), [
      { _hoodie_record_key: key },
    ])
    await assertSameRows(table, [row(1, 'second'), row(2)])
  }
})

test('a table without meta fields gets none', async () => {
  const { table, folder } = await newTable({ properties: { 'hoodie.populate.meta.fields': 'false' }, data: [row(1)] })
  await table.upsert([row(1, 'second')])
  await assertSameRows(table.scan({ columns: ['v', '_hoodie_record_key'] }), [
    { v: 'second', _hoodie_record_key: null },
  ])
  const changes = await table.changes({ from: table.version }).toArray()
  assert.deepEqual(changes.map(change => change._change_type).sort(), ['update_postimage', 'update_preimage'])
  await assertSameRows(oracle.read('hudi', folder), [row(1, 'second')])
})

test('instants in local time need the zone, and follow it', async () => {
  const folder = version6Table()
  await assert.rejects((await openTable(folder)).append([row(1)]), { code: 'UNSUPPORTED', message: /timelineZone/ })
  await assert.rejects(openTable(folder, { hudi: { timelineZone: 'Mars/Olympus' } }), { code: 'INVALID_ARGUMENT' })
  const [tokyo, before] = [await openTable(folder, { hudi: { timelineZone: 'Asia/Tokyo' } }), Date.now()]
  const { version } = await tokyo.append([row(1)])
  const [{ timestamp }] = await tokyo.history()
  assert.ok(timestamp >= before && timestamp <= Date.now())
  assert.equal(version, new Date(+timestamp + 9 * 3_600_000).toISOString().replace(/\D/g, ''))

  // A writer whose clock is hours behind must still come later, or its file would lose.
  const london = await openTable(folder, { hudi: { timelineZone: 'UTC' } })
  assert.ok((await london.upsert([row(1, 'second')])).version > version)
  await assertSameRows(oracle.read('hudi', folder), [row(1, 'second')])
})

test('a metadata table is removed only when asked', async () => {
  const { folder } = await newTable({ data: [row(1)] })
  editProperties(folder, {
    'hoodie.table.metadata.partitions': 'files',
    'hoodie.table.metadata.partitions.inflight': 'x',
  })
  mkdirSync(join(folder, '.hoodie/metadata/.hoodie/.temp'), { recursive: true })
  writeFileSync(join(folder, '.hoodie/metadata/.hoodie/hoodie.properties'), '')
  const [before, plain] = [filesUnder(folder), await openTable(folder)]
  for (const refused of [plain.append([row(2)]), plain.vacuum()]) {
    await assert.rejects(refused, { code: 'UNSUPPORTED', message: /removeMetadataTable/ })
  }
  assert.deepEqual(filesUnder(folder), before)

  await (await openTable(folder, { hudi: { removeMetadataTable: true } })).append([row(2)])
  assert.equal(statSync(join(folder, '.hoodie/metadata'), { throwIfNoEntry: false }), undefined)
  const { properties } = await plain.refresh()
  assert.equal(
    properties['hoodie.table.metadata.partitions'] + properties['hoodie.table.metadata.partitions.inflight'],
    '',
  )
  await assertSameRows(oracle.read('hudi', folder), [row(1), row(2)])
})

test('tables that we cannot write correctly are refused by name, even through an older handle', async () => {
  const refusals = [
    [{ 'hoodie.index.type': 'BUCKET' }, /bucket index/],
    [{ 'hoodie.table.cdc.enabled': true }, /change data capture/],
    [{ 'hoodie.table.keygenerator.type': 'TIMESTAMP' }, /key generator TIMESTAMP/],
    [{ 'hoodie.table.keygenerator.class': 'com.example.Keys' }, /key generator Keys/],
    [{ 'hoodie.record.merge.mode': 'CUSTOM', 'hoodie.compaction.payload.class': 'com.example.Sum' }, /com.example.Sum/],
    [{ 'hoodie.table.version': 10 }, /version 10/],
  ]
  for (const [changes, message] of refusals) {
    const { table, folder } = await newTable({ partitionBy: ['city'] })
    editProperties(folder, changes)
    await assert.rejects(table.upsert([row(1)]), { code: 'UNSUPPORTED', message })
    assert.deepEqual(dataFiles(folder), [])
  }
})

test('new tables that Hudi cannot hold are refused by name', async () => {
  const refusals = [
    [{ schema: { t: 'time' } }, /time/],
    [{ schema: { m: 'map<int,int>' } }, /keys of a Hudi map/],
    [{ schema: { 'a b': 'int' } }, /"a b"/],
    [{ schema: { _hoodie_file_name: 'string' } }, /_hoodie_file_name/],
    [{ schema: { ts: 'timestamp' }, partitionBy: ['day(ts)'] }, /day\(ts\)/],
    [{ schema: { ts: 'timestamp', n: 'int' }, partitionBy: ['ts'] }, /timestamp column "ts"/],
    [{ schema: { b: 'binary' }, primaryKey: 'b' }, /record key/],
    [{ schema: { n: 'int' }, formatVersion: 6 }, /8 or 9/],
    [{ schema: { n: 'int' }, properties: { 'hoodie.table.type': 'MERGE_ON_WRITE' } }, /COPY_ON_WRITE or MERGE_ON_READ/],
    [{ schema: { n: 'int' }, properties: { preCombineField: 'gone' } }, /"gone"/],
    [{ data: [{ key: '' }], primaryKey: 'key' }, /null or empty/],
  ]
  for (const [options, message] of refusals) {
    const folder = tempDir('hudi')
    await assert.rejects(createTable(folder, { format: 'hudi', ...options }), { message })
    assert.deepEqual(filesUnder(folder), [])
  }
})
