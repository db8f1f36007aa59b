// Spark and lakelet take turns on one Delta table.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createTable, openTable, sql } from 'lakelet'
import { logNames, refuses } from '../../delta/helpers.mjs'
import { assertSameRows, rowsOf } from '../../support/rows.mjs'
import { connectSpark } from '../spark.mjs'

const spark = await connectSpark('delta')
const byPath = name => `delta.\`${spark.location(name)}\``
const set = properties => ({ action: 'setProperties', properties })

async function assertAgree(table, name, count, filter = 'TRUE') {
  const theirs = await spark.sql(`SELECT * FROM ${byPath(name)} WHERE ${filter}`)
  assert.equal(theirs.length, count)
  await assertSameRows((await table.refresh()).scan({ filter }), theirs)
}

async function assertSameChanges(table, name, from, count) {
  const theirs = await spark.sql(
    `SELECT * EXCEPT (_commit_version), CAST(_commit_version AS STRING) AS _commit_version
     FROM table_changes_by_path('${spark.location(name)}', ${from})`,
  )
  assert.equal(theirs.length, count)
  await assertSameRows((await table.refresh()).changes({ from: String(from) }), theirs)
}

test('Spark reads a default table through our checkpoint, prunes by our statistics, and writes on top', async () => {
  const schema = {
    ...{ id: 'long not null', city: 'string', ts: 'timestamp', fare: 'decimal(30,2)', d: 'double', 'a b': 'string' },
    ...{ tags: 'list<string>', place: 'struct<zip:int>', counts: 'map<string,long>', raw: 'binary' },
  }
  const row = id => ({
    ...{ id, city: ['a b', '12:30', '100%', null][id % 4], ts: `2024-03-0${1 + (id % 3)}T12:00:00.00000${id}Z` },
    ...{ fare: `1234567890123456789012345${id}.25`, d: id === 4 ? Number.NaN : id, 'a b': `${'é'.repeat(40)}${id}` },
    ...{ tags: ['x', null], place: { zip: id }, counts: new Map([['k', 1n]]), raw: Uint8Array.of(id, 255) },
  })
  const options = { schema, partitionBy: ['city', 'day(ts)'], properties: { 'delta.checkpointInterval': '4' } }
  const table = await createTable(spark.location('plain'), { format: 'delta', primaryKey: 'id', ...options })
  await table.append([0, 1, 2, 3, 4, 5].map(row), { txn: { appId: 'loader', version: 1 } })
  await table.upsert([5, 6].map(row))
  await table.update({ set: { d: sql`d + 1` }, filter: 'id = 1' })
  await table.delete('id = 0')
  const filter = `d > 100 OR ts = TIMESTAMP '${row(2).ts}' OR fare = ${row(3).fare} OR \`a b\` = '${row(6)['a b']}'`
  await assertAgree(table, 'plain', 4, filter)
  await spark.sql(
    `INSERT INTO ${byPath('plain')} (id, city, ts) VALUES (7, 'a/b', TIMESTAMP '1969-12-31 23:59:59')`,
    `UPDATE ${byPath('plain')} SET d = -1 WHERE id = 2`,
  )
  await table.delete('id = 3')
  await table.vacuum({ retainHours: 0, force: true })
  await spark.sql(`DELETE FROM ${byPath('plain')} WHERE id = 1`)
  await assertAgree(table, 'plain', 5)
})

test("we change Spark's table with deletion vectors, id mapping and a feed, and the feeds agree", async () => {
  await spark.sql(
    `CREATE TABLE rich (id BIGINT, \`my n\` INT, s STRUCT<l: ARRAY<STRUCT<x: INT>>>, p STRING) USING delta PARTITIONED BY (p)
     TBLPROPERTIES ('delta.enableDeletionVectors' = 'true', 'delta.columnMapping.mode' = 'id',
       'delta.enableChangeDataFeed' = 'true', 'delta.enableInCommitTimestamps' = 'true')`,
    `INSERT INTO rich SELECT id, 0, struct(array(struct(1))), IF(id < 6, 'a', 'b') FROM range(0, 12, 1, 1)`,
    'DELETE FROM rich WHERE id IN (1, 7)',
    'UPDATE rich SET `my n` = 1 WHERE id = 8',
  )
  const table = await openTable(spark.location('rich'))
  assert.equal((await table.health()).deletedRows, 3)
  const clone = await table.clone(spark.location('rich_clone'))
  await table.update({ set: { 'my n': 2 }, filter: 'id IN (1, 2)' })
  await table.upsert(
    [7, 9].map(id => ({ id, 'my n': 3, s: { l: [{ x: 2 }] }, p: 'c' })),
    { on: ['id'] },
  )
  await table.delete("p = 'a' AND id > 3")
  await table.compact()
  await assertAgree(table, 'rich', 9)
  await table.restore({ version: '3' })
  await assertAgree(table, 'rich', 10)
  await assertSameChanges(table, 'rich', 1, 42)
  await assertAgree(clone, 'rich_clone', 10)
})

test('Spark follows our schema changes, and we read its clone of the result', async () => {
  const schema = { id: 'int', f: 'float', note: 'string', s: 'struct<a:short>', day: 'date' }
  const data = [{ id: 1, f: 0.1, note: 'old', s: { a: 1 }, day: '2024-03-05' }]
  const table = await createTable(spark.location('evolved'), { format: 'delta', schema, data })
  await table.alter([
    set({ 'delta.columnMapping.mode': 'name', 'delta.enableTypeWidening': 'true' }),
    { action: 'renameColumn', column: 's.a', to: 'b' },
    { action: 'dropColumn', column: 'note' },
    { action: 'addColumn', column: 'note', type: 'string' },
    ...Object.entries({ id: 'long', f: 'double', 's.b': 'decimal(12,2)', day: 'timestamp_ntz' }).map(
      ([column, type]) => ({ action: 'widenColumn', column, type }),
    ),
  ])
  await table.append([{ id: 2 ** 40, f: 0.1, note: 'new', s: { b: '0.50' }, day: '2024-03-05T12:00:00.000001' }])
  await spark.sql(
    `ALTER TABLE ${byPath('evolved')} ADD COLUMN extra INT`,
    `CREATE TABLE evolved_clone SHALLOW CLONE ${byPath('evolved')}`,
  )
  await assertAgree(table, 'evolved', 2)
  await assertSameRows(
    openTable(spark.location('evolved_clone'), { storage: { allow: [spark.location('evolved')] } }),
    table,
  )
})

test("Spark's rules bind us, and its V2 checkpoints outlive our vacuum", async () => {
  await spark.python(
    `api, session = spark._jvm.io.delta.tables.DeltaTable, spark._jsparkSession
month = api.columnBuilder(session, "month").dataType("STRING").generatedAlwaysAs("DATE_FORMAT(ts, 'yyyy-MM')")
(api.create(session).tableName("ruled").addColumn("id", "BIGINT", False)
  .addColumn("code", "VARCHAR(3)").addColumn("ts", "TIMESTAMP").addColumn(month.build())
  .partitionedBy(spark._jvm.PythonUtils.toSeq(["month"]))
  .property("delta.checkpointPolicy", "v2").property("delta.checkpointInterval", "2").execute())`,
  )
  await spark.sql(
    'ALTER TABLE ruled ADD CONSTRAINT positive CHECK (id > 0)',
    "INSERT INTO ruled (id, code, ts) VALUES (1, 'abc', TIMESTAMP '2024-03-05 12:00:00')",
  )
  const table = await openTable(spark.location('ruled'))
  assert.ok(logNames(spark.location('ruled')).includes('_sidecars'))
  for (const [row, words] of [
    [{ id: 0 }, 'positive'],
    [{ id: null }, 'required'],
    [{ id: 2, code: 'abcd' }, 'varchar(3)'],
  ]) {
    await refuses(table.append([row]), 'SCHEMA_MISMATCH', words)
  }
  // Only near the ends of a month does its name depend on Spark's time zone.
  const midnight = { id: 2, ts: '2024-04-01T00:00:00Z' }
  await refuses(table.append([midnight]), 'UNSUPPORTED', 'lakelet.timeZone')
  await table.append([
    { ...midnight, month: '2024-04' },
    { id: 4, ts: '2024-03-15T00:00:00Z' },
  ])
  await table.append([{ id: 3 }])
  await assertAgree(table, 'ruled', 1, "ts >= TIMESTAMP '2024-04-01 00:00:00'")
  const rows = await rowsOf(table)
  await table.vacuum({ retainHours: 0, force: true })
  await assertSameRows(spark.sql(`SELECT * FROM ${byPath('ruled')}`), rows)
})
