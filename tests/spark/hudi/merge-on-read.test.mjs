// Spark and lakelet take turns at one merge-on-read table.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createTable, openTable, sql } from 'lakelet'
import { Random } from '../../support/random.mjs'
import { assertSameRows } from '../../support/rows.mjs'
import { filesUnder } from '../../support/temp.mjs'
import { ALL_TYPES, hudiSession, MODERN, OPTIONS } from './session.mjs'

const spark = await hudiSession()

const EVERYTHING = { retainHours: 0, force: true }
const MERGE_ON_READ = { 'hoodie.table.type': 'MERGE_ON_READ', 'hoodie.table.precombine.field': 'seen' }
const AS_MERGE_ON_READ = { 'hoodie.datasource.write.table.type': 'MERGE_ON_READ' }
const logFiles = name =>
  filesUnder(spark.location(name)).filter(path => /\.log\.(?!.*crc$)/.test(path) && !path.startsWith('.hoodie/'))

for (const formatVersion of [8, 9]) {
  test(`Spark reads our version ${formatVersion} logs, changes the same rows, and reads our compaction`, async () => {
    const name = `logs${formatVersion}`
    const random = new Random(formatVersion)
    const cities = ['Oslo', 'a/b: é%']
    const row = (id, seen) => ({ ...random.row(ALL_TYPES), ...MODERN, id: BigInt(id), city: cities[id % 2], seen })
    const rows = new Map(random.array(10, id => [id, row(id, 5n)]))
    const table = await createTable(spark.location(name), {
      format: 'hudi',
      formatVersion,
      schema: ALL_TYPES,
      primaryKey: 'id',
      partitionBy: ['city'],
      properties: MERGE_ON_READ,
      data: [...rows.values()],
    })
    const changed = (...changes) => changes.map(row => rows.set(Number(row.id), row) && row)

    await table.upsert(changed(row(1, 6n), row(2, 5n), row(3, 7n), row(4, 9n)))
    await table.delete('id IN (4, 5)')
    rows.delete(4)
    rows.delete(5)
    assert.equal(logFiles(name).length, 4)
    await assertSameRows(spark.read(name), [...rows.values()])

    await spark.view('incoming', ALL_TYPES, [...changed(row(1, 8n), row(4, 10n)), row(3, 6n)])
    await spark.upsert(name, 'SELECT * FROM incoming', AS_MERGE_ON_READ)
    await assertSameRows(table.refresh(), [...rows.values()])

    // The vacuum must leave Spark the means to tell that the logs are older than the compaction.
    await table.upsert(changed(row(1, 8n)))
    await table.vacuum(EVERYTHING)
    await table.upsert(changed(row(2, 5n)))
    await table.compact()
    assert.equal((await table.history())[0].operation, 'COMPACT')
    await assertSameRows(spark.read(name), [...rows.values()])

    // A lower ordering value, and a deleted key that comes back.
    await table.update({ set: { seen: 1 }, filter: 'id = 6' })
    changed({ ...rows.get(6), seen: 1n })
    await table.delete('id = 7')
    await table.upsert(changed(row(7, 1n)))
    await spark.view('incoming', ALL_TYPES, changed(row(7, 6n)))
    await spark.upsert(name, 'SELECT * FROM incoming', AS_MERGE_ON_READ)
    await assertSameRows(table.refresh(), [...rows.values()])
    await assertSameRows(spark.read(name), [...rows.values()])
  })
}

for (const version of [6, 9]) {
  test(`we write to Spark's version ${version} table, and Spark compacts, cleans and archives it`, async () => {
    const name = `theirs${version}`
    const path = spark.location(name)
    await spark.sql(
      `CREATE TABLE ${name} (id INT, v STRING, seen INT) USING hudi TBLPROPERTIES (type = 'mor', primaryKey = 'id',
        preCombineField = 'seen', 'hoodie.write.table.version' = '${version}', 'hoodie.write.auto.upgrade' = 'false',
        'hoodie.metadata.enable' = 'false')`,
      `INSERT INTO ${name} VALUES (1, 'a', 1), (2, 'a', 1), (3, 'a', 1), (4, 'a', 1)`,
      `UPDATE ${name} SET v = 'spark' WHERE id <= 2`,
    )
    const table = await openTable(path, { hudi: OPTIONS })
    await table.compact()
    await table.update({ set: { v: sql`concat(v, '+')` }, filter: 'id IN (1, 3)' })
    await table.delete('id = 2')
    assert.equal(logFiles(name).length, version === 6 ? 1 : 3)
    const row = (id, v) => ({ id, v, seen: 1 })
    await assertSameRows(spark.read(name), [row(1, 'spark+'), row(3, 'a+'), row(4, 'a')])

    await spark.upsert(name, "SELECT 3 AS id, 'last' AS v, 1 AS seen", {
      ...AS_MERGE_ON_READ,
      'hoodie.write.table.version': String(version),
      'hoodie.write.auto.upgrade': 'false',
      'hoodie.compact.inline': 'true',
      'hoodie.compact.inline.max.delta.commits': '1',
      'hoodie.clean.commits.retained': '1',
      'hoodie.keep.min.commits': '2',
      'hoodie.keep.max.commits': '3',
    })
    const expected = [row(1, 'spark+'), row(3, 'last'), row(4, 'a')]
    await assertSameRows((await table.refresh()).scan({ baseFilesOnly: true }), expected)
    assert.equal((await table.history()).filter(({ operation }) => operation === 'COMPACT').length, 2)
    await assertSameRows(spark.read(name), expected)
  })
}

test('we add a log behind a compaction that Spark has planned, and Spark then runs it', async () => {
  const path = spark.location('planned')
  const row = (id, v) => ({ id, v, seen: 1 })
  const schema = { id: 'int', v: 'string', seen: 'int' }
  const data = [row(1, 'a'), row(2, 'a'), row(3, 'a')]
  const table = await createTable(path, { format: 'hudi', schema, primaryKey: 'id', properties: MERGE_ON_READ, data })
  await table.upsert([row(1, 'before')])
  const options = 'hoodie.metadata.enable=false,hoodie.compact.inline.max.delta.commits=1'
  const compact = op => spark.sql(`CALL run_compaction(op => '${op}', path => '${path}', options => '${options}')`)

  assert.equal((await compact('schedule')).length, 1)
  await table.upsert([row(2, 'after')])
  await compact('run')
  const expected = [row(1, 'before'), row(2, 'after'), row(3, 'a')]
  await assertSameRows(table.refresh(), expected)
  await assertSameRows(table.scan({ baseFilesOnly: true }), expected.with(1, data[1]))
  await assertSameRows(spark.read('planned'), expected)
})
