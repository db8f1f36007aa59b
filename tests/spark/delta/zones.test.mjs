// Delta tables shared with a Spark whose session is not in UTC.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createTable, openTable } from 'lakelet'
import { refuses } from '../../delta/helpers.mjs'
import { assertSameRows } from '../../support/rows.mjs'
import { connectSpark } from '../spark.mjs'

const spark = await connectSpark('delta')
await spark.sql("SET TIME ZONE 'America/Los_Angeles'")
const byPath = name => `delta.\`${spark.location(name)}\``
const hours = time => Date.parse(time) / 3_600_000
const idsOf = rows => rows.map(row => row.id).sort()

test('Spark in Los Angeles reads, filters, inserts into and rewrites a table with day(ts) and its siblings', async () => {
  // The wall clock is one that Los Angeles skipped.
  const row = (id, ts) => ({ id, ts, wall: '2024-03-10T02:30:00.000000' })
  const table = await createTable(spark.location('periods'), {
    format: 'delta',
    schema: { id: 'int', ts: 'timestamp', wall: 'timestamp_ntz' },
    partitionBy: ['day(ts)', 'year(ts)', 'month(ts)', 'hour(ts)', 'month(wall)', 'hour(wall)'],
    data: [row(1, '2024-01-01T04:00:00Z'), row(2, '2024-01-01T09:00:00Z'), row(3, '1969-12-31T23:59:59.999999Z')],
  })
  const name = byPath('periods')
  const newYearsEve = "ts >= '2023-12-31 00:00:00' AND ts < '2024-01-01 00:00:00'"
  assert.deepEqual(idsOf(await spark.sql(`SELECT id FROM ${name} WHERE ${newYearsEve}`)), [1])

  await spark.sql(
    `INSERT INTO ${name} (id, ts, wall) VALUES (4, TIMESTAMP '2023-12-31 20:00:00', TIMESTAMP_NTZ '2024-03-10 02:30:00')`,
  )
  // Spark checks the generated columns of our row as it copies it.
  const rewritten = await spark.sql(`OPTIMIZE ${name}`, `SELECT id FROM ${name} WHERE ${newYearsEve}`)
  assert.deepEqual(idsOf(rewritten), [1, 4])
  await assertSameRows(table.refresh(), spark.sql(`SELECT * FROM ${name}`))

  const periods = {
    ...{ ts_day: '2024-01-01', ts_year: '2024-01-01', ts_month: '2024-01-01', ts_hour: hours('2024-01-01T04:00Z') },
    ...{ wall_month: '2024-03-01', wall_hour: hours('2024-03-10T02:00Z') },
  }
  const expected = [1, 4].map(id => ({ ...row(id, '2024-01-01T04:00:00.000000Z'), ...periods }))
  await assertSameRows(table.scan({ filter: "ts = '2024-01-01T04:00:00Z'" }), expected)
})

test("what Spark computed in its zone stays through our rewrites, and Spark's filters still find it", async () => {
  await spark.python(
    `api, session = spark._jvm.io.delta.tables.DeltaTable, spark._jsparkSession
day = api.columnBuilder(session, "day").dataType("DATE").generatedAlwaysAs("CAST(ts AS DATE)")
(api.create(session).tableName("local").addColumn("id", "INT").addColumn("note", "STRING").addColumn("ts", "TIMESTAMP")
  .addColumn(day.build()).partitionedBy(spark._jvm.PythonUtils.toSeq(["day", "ts"]))
  .property("delta.enableChangeDataFeed", "true").execute())`,
  )
  const evening = "TIMESTAMP '2024-03-05 20:00:00'"
  await spark.sql(
    // As before Delta 3.3, a partition value is the wall clock of the writer's zone.
    'SET spark.databricks.delta.write.utcTimestampPartitionValues = false',
    `INSERT INTO local (id, ts) VALUES (1, ${evening}), (2, ${evening})`,
    `INSERT INTO local (id, ts) VALUES (3, ${evening})`,
  )
  const table = await openTable(spark.location('local'))
  await table.update({ set: { note: 'changed' }, filter: 'id = 1' })
  assert.equal((await table.compact()).filesRemoved, 2)
  await table.delete('id = 2')
  await refuses(table.append([{ id: 4, ts: '2024-03-06T04:00:00Z' }]), 'UNSUPPORTED', 'time zone')
  await table.append([{ id: 4, ts: '2024-03-06T04:00:00Z', day: '2024-03-05' }])

  const where = `WHERE ts = ${evening} AND day = '2024-03-05'`
  assert.deepEqual(idsOf(await spark.sql(`SELECT id FROM ${byPath('local')} ${where}`)), [1, 3, 4])
  const changes = await spark.sql(`SELECT id FROM table_changes_by_path('${spark.location('local')}', 3) ${where}`)
  assert.deepEqual(idsOf(changes), [1, 1, 2, 4])
})
