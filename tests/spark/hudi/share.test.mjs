// Spark and lakelet take turns at one copy-on-write table.
import assert from 'node:assert/strict'
import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { createTable, openTable } from 'lakelet'
import { Random } from '../../support/random.mjs'
import { assertSameRows } from '../../support/rows.mjs'
import { filesUnder } from '../../support/temp.mjs'
import { ALL_TYPES, hudiSession, MODERN, OPTIONS } from './session.mjs'

const spark = await hudiSession()

for (const formatVersion of [8, 9]) {
  test(`Spark reads our version ${formatVersion} table and upserts into it by the bloom index`, async () => {
    const [name, random] = [`ours${formatVersion}`, new Random(formatVersion)]
    const cities = ['Oslo', 'a/b: é%', null]
    const row = (id, seen) => ({ ...random.row(ALL_TYPES), ...MODERN, id: BigInt(id), city: cities[id % 3], seen })
    const rows = Array.from({ length: 12 }, (_, id) => row(id, 5n))
    const table = await createTable(spark.location(name), {
      format: 'hudi',
      formatVersion,
      schema: ALL_TYPES,
      primaryKey: 'id',
      partitionBy: ['city'],
      properties: { 'hoodie.table.precombine.field': 'seen' },
      data: rows.slice(0, 6),
    })
    await table.append(rows.slice(6))
    await assertSameRows(spark.read(name), rows)

    const [newer, late, added] = [row(1, 6n), row(3, 4n), row(12, 1n)]
    await spark.view('incoming', ALL_TYPES, [newer, row(2, 4n), late, added])
    await spark.upsert(name, 'SELECT * FROM incoming', { 'hoodie.index.type': 'BLOOM' })
    const expected = [...rows.with(1, newer), added]
    await assertSameRows(table.refresh(), expected)

    const ours = row(12, 2n)
    await table.upsert([ours, row(1, 5n)])
    await assertSameRows(spark.read(name), expected.with(12, ours))
  })
}

test('keys of every type are spelled as Spark spells them', async () => {
  const schema = { s: 'string', n: 'int', b: 'boolean', f: 'double', m: 'decimal(20,10)', d: 'date', t: 'timestamp' }
  const key = { s: 'é,😀:', n: -7, b: true, f: 1e10, m: '0.0000000100', d: '2024-03-05', t: MODERN.at }
  const keys = [key, { ...key, s: '', f: 0.5, m: '-10.5000000000' }, { ...key, s: 'abc', f: 100, n: 0 }]
  const table = await createTable(spark.location('keys'), {
    format: 'hudi',
    schema: { ...schema, v: 'int' },
    primaryKey: Object.keys(schema),
    partitionBy: ['d', 'b', 'n'],
    data: keys.map(key => ({ ...key, v: 1 })),
  })
  const updated = keys.map(key => ({ ...key, v: 2 }))
  await spark.view('incoming', { ...schema, v: 'int' }, updated)
  await spark.upsert('keys', 'SELECT * FROM incoming', { 'hoodie.index.type': 'BLOOM' })
  await assertSameRows(table.refresh(), updated)
})

for (const version of [6, 8, 9]) {
  test(`we write to Spark's version ${version} table, and Spark rebuilds its metadata table`, async () => {
    const name = `theirs${version}`
    const location = spark.location(name)
    await spark.sql(
      `CREATE TABLE ${name} (id INT, v STRING, seen BIGINT, city STRING) USING hudi PARTITIONED BY (city)
       TBLPROPERTIES (primaryKey = 'id', preCombineField = 'seen', hoodie.metadata.enable = 'true',
         hoodie.metadata.index.column.stats.enable = 'false', hoodie.write.table.version = '${version}')`,
      `INSERT INTO ${name} VALUES (1, 'spark', 5, 'Oslo'), (2, 'spark', 5, 'Oslo'), (3, 'spark', 5, 'Rome')`,
    )
    const refused = (await openTable(location)).append([{ id: 9 }])
    await assert.rejects(refused, { code: 'UNSUPPORTED', message: /removeMetadataTable/ })

    const table = await openTable(location, { hudi: OPTIONS })
    assert.equal(table.properties['hoodie.table.version'], String(version))
    await table.upsert([
      { id: 1, v: 'ours', seen: 6, city: 'Oslo' },
      { id: 4, v: 'ours', seen: 1, city: 'Bern' },
    ])
    assert.deepEqual(
      filesUnder(location).filter(path => path.startsWith('.hoodie/metadata/')),
      [],
    )
    await table.delete('id = 3')
    await table.alter({ action: 'widenColumn', column: 'id', type: 'long' })
    await table.append([{ id: 5, v: 'ours', seen: 1, city: 'Oslo', tip: 0.5 }], { mergeSchema: true })
    await assertSameRows(spark.read(name), table)

    await spark.upsert(name, "SELECT 4L id, 'spark' v, 2L seen, 'Bern' city, 1.5D tip, 'new' note", {
      'hoodie.metadata.enable': 'true',
      'hoodie.metadata.index.column.stats.enable': 'false',
    })
    assert.match(readFileSync(join(location, '.hoodie/hoodie.properties'), 'utf8'), /metadata\.partitions=files/)
    const expected = [
      { id: 1n, v: 'ours', seen: 6n, city: 'Oslo', tip: null, note: null },
      { id: 2n, v: 'spark', seen: 5n, city: 'Oslo', tip: null, note: null },
      { id: 4n, v: 'spark', seen: 2n, city: 'Bern', tip: 1.5, note: 'new' },
      { id: 5n, v: 'ours', seen: 1n, city: 'Oslo', tip: 0.5, note: null },
    ]
    await assertSameRows(table.refresh(), expected)
    await assertSameRows(spark.read(name, { 'hoodie.metadata.enable': 'true' }), expected)
  })
}

test('Spark reads the same rows after each way of managing a table, and goes on to clean and archive', async () => {
  const rows = (from, to) => Array.from({ length: to - from }, (_, i) => ({ id: from + i, v: from + i, part: i % 2 }))
  const table = await createTable(spark.location('managed'), {
    format: 'hudi',
    schema: { id: 'int', v: 'int', part: 'int' },
    primaryKey: 'id',
    partitionBy: ['part'],
    properties: { 'hoodie.parquet.small.file.limit': '0' },
    data: rows(0, 6),
  })
  const first = table.version
  const steps = {
    append: () => table.append(rows(6, 10)),
    savepoint: () => table.createTag('kept'),
    compact: () => table.compact({ sortBy: ['v'] }),
    overwrite: () => table.overwrite([{ id: 1, v: 100, part: 1 }], { filter: 'v > 2' }),
    'delete a whole group': () => table.delete('part = 0'),
    restore: () => table.restore({ version: first }),
    move: () => table.alter({ action: 'moveColumn', column: 'v', after: null }),
    vacuum: () => table.vacuum({ retainHours: 0, force: true }),
  }
  for (const [name, step] of Object.entries(steps)) {
    await step()
    await assertSameRows(spark.read('managed'), table, name)
  }
  const [{ version: saved }] = await table.refs()
  await assertSameRows(table.at({ ref: 'kept' }), rows(0, 10))
  const listed = await spark.sql(`CALL show_savepoints(path => '${spark.location('managed')}')`)
  assert.deepEqual(listed, [{ savepoint_time: saved }])

  await table.dropRef('kept')
  const eager = { 'hoodie.clean.commits.retained': '1', 'hoodie.keep.min.commits': '2', 'hoodie.keep.max.commits': '3' }
  for (const v of [7, 8]) await spark.upsert('managed', `SELECT ${v} v, 0 id, 0 part`, eager)
  assert.ok(existsSync(join(spark.location('managed'), '.hoodie/timeline/history/_version_')))
  await assertSameRows(table.refresh(), rows(0, 6).with(0, { id: 0, v: 8, part: 0 }))
  // It goes back to the oldest version that our vacuum kept, although the archive has earlier ones.
  assert.deepEqual(
    (await table.history()).map(({ operation }) => operation),
    ['UPSERT', 'UPSERT', 'ALTER_SCHEMA'],
  )
})

test('Spark follows our renames and drops with schema-on-read', async () => {
  const table = await createTable(spark.location('evolved'), {
    format: 'hudi',
    schema: { id: 'int', a: 'string', b: 'string', s: 'struct<x:int,l:list<int>>', m: 'decimal(5,2)' },
    primaryKey: 'id',
    properties: { 'hoodie.schema.on.read.enable': 'true', 'hoodie.parquet.small.file.limit': '0' },
    data: [1, 3].map(id => ({ id, a: 'was a', b: 'was b', s: { x: 1, l: [2] }, m: '1.50' })),
  })
  await table.alter([
    { action: 'dropColumn', column: 'b' },
    { action: 'renameColumn', column: 'a', to: 'b' },
    { action: 'renameColumn', column: 's.x', to: 'y' },
    { action: 'addColumn', column: 'c', type: 'string' },
    { action: 'widenColumn', column: 'm', type: 'decimal(12,2)' },
  ])
  await table.append([{ id: 2, c: 'new c', b: 'new b' }])
  const old = { b: 'was a', c: null, s: { y: 1, l: [2] }, m: '1.50' }
  const expected = [
    { id: 1, ...old },
    { id: 2, c: 'new c', b: 'new b', s: null, m: null },
    { id: 3, ...old },
  ]
  const onRead = { 'hoodie.schema.on.read.enable': 'true' }
  await assertSameRows(table, expected)
  await assertSameRows(spark.read('evolved', onRead), expected)

  await spark.view('incoming', Object.fromEntries(table.schema.fields.map(f => [f.name, f.type])), [
    { ...expected[0], c: 'set' },
  ])
  await spark.upsert('evolved', 'SELECT * FROM incoming', onRead)
  await assertSameRows(table.refresh(), expected.with(0, { ...expected[0], c: 'set' }))
})

test('Spark SQL takes a table without a key, and one with a key of one field and two partitions', async () => {
  const schema = { id: 'int', v: 'float', a: 'string', b: 'int' }
  const data = [1, 2].map(id => ({ id, v: 1.1, a: 'x', b: 7 }))
  for (const [name, primaryKey] of [
    ['keyless', undefined],
    ['complex', 'id'],
  ]) {
    const table = await createTable(spark.location(name), {
      format: 'hudi',
      schema,
      primaryKey,
      partitionBy: ['a', 'b'],
      data,
    })
    await table.alter({ action: 'widenColumn', column: 'v', type: 'double' })
    await spark.sql(`CREATE TABLE ${name} USING hudi LOCATION '${spark.location(name)}'`)
    await assertSameRows(spark.sql(`SELECT id, v, a, b FROM ${name}`), table)
    await spark.sql(`UPDATE ${name} SET v = 2 WHERE id = 1`)
    await assertSameRows(spark.sql(`SELECT id, v, a, b FROM ${name}`), table.refresh())
    assert.equal(await table.scan({ filter: 'v = 2' }).count(), 1)
  }
})
