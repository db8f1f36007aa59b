// Spark bears out each alter that we refuse for its sake, and follows the paths that we record.
import assert from 'node:assert/strict'
import { cpSync, renameSync } from 'node:fs'
import { test } from 'node:test'
import { createTable, openTable } from 'lakelet'
import { craft, withIds } from '../../iceberg/helpers.mjs'
import { REFUSED_ALTERS, TABLE } from '../../iceberg/refused-alters.mjs'
import { assertSameRows } from '../../support/rows.mjs'
import { connectSpark } from '../spark.mjs'

const spark = await connectSpark('iceberg')

const create = (name, options) => createTable(spark.location(name), { format: 'iceberg', ...TABLE, ...options })

// When this fails with a newer Spark, the refusal can go.
test('Spark refuses each alter that we refuse, or cannot read the table afterwards', async () => {
  const alters = REFUSED_ALTERS.filter(({ older }) => !older)
  const attempts = [{ name: 'control', sql: 'ADD COLUMN fine int' }]
  attempts.push(...alters.map(({ sql, java, type }, at) => ({ name: `refused${at}`, sql, java, type })))
  for (const { name, type } of attempts) {
    const table = await create(name, type && { schema: { ...TABLE.schema, odd: type } })
    await table.alter({ action: 'setPartitioning', partitionBy: [] })
  }
  const readable = await spark.python(
    `from py4j.protocol import Py4JJavaError
from pyspark.errors.exceptions.captured import CapturedException
iceberg = spark._jvm.org.apache.iceberg
readable = []
for name, sql, java in attempts:
    try:
        if sql: spark.sql(f"ALTER TABLE {name} {sql}")
        if java:
            table = iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, f"lake.db.{name}")
            exec(java, {"table": table, "expressions": iceberg.expressions.Expressions})
        spark.sql(f"SELECT * FROM {name}").collect()
        readable.append(name)
    except (Py4JJavaError, CapturedException) as error:
        assert "PARSE_SYNTAX_ERROR" not in str(error), error
return readable`,
    { attempts: attempts.map(({ name, sql = '', java = '' }) => [name, sql, java]) },
  )
  assert.deepEqual(readable, ['control'])
})

test('Spark changes properties after we rename and drop the columns that they name', async () => {
  const properties = { 'write.metadata.metrics.column.city': 'none', 'write.metadata.metrics.column.point.x': 'none' }
  const table = await create('renamed', { properties })
  await table.alter([
    { action: 'renameColumn', column: 'city', to: 'town' },
    { action: 'dropColumn', column: 'point' },
  ])
  const rows = spark.sql("ALTER TABLE renamed SET TBLPROPERTIES ('a' = 'b')", 'SELECT town FROM renamed')
  await assertSameRows(rows, [{ town: 'a' }])
})

test('a column that equality deletes compare is dropped only after a compaction, and Spark reads on', async () => {
  const fields = [
    { id: 1, name: 'id', type: 'long' },
    { id: 2, name: 'city', type: 'string' },
  ]
  const rows = ['a', 'b'].map((city, id) => ({ id, city }))
  const deletes = { name: 'keys', columns: [fields[1]], rows: [{ city: 'a' }], equality_ids: [2] }
  const location = await craft({ fields, manifests: [{ files: [{ name: 'a', rows }] }, { files: [deletes] }] })
  cpSync(location, spark.location('keyed'), { recursive: true })
  const table = await openTable(spark.location('keyed'))
  await table.append([{ id: 2, city: 'a' }])
  const drop = () => table.alter({ action: 'dropColumn', column: 'city' })
  await assert.rejects(drop(), { code: 'UNSUPPORTED' })
  await table.compact()
  await drop()
  await assertSameRows(spark.sql('SELECT * FROM keyed'), withIds(1n, 2n))
})

for (const [version, write] of [
  [2, table => table.compact()],
  [3, table => table.append(withIds(9n))],
]) {
  test(`Spark reads and writes its version ${version} table with deletes after a move and one write of ours`, async () => {
    const name = `moved${version}`
    await spark.sql(
      `CREATE TABLE before (id BIGINT) USING iceberg
       TBLPROPERTIES ('format-version' = '${version}', 'write.delete.mode' = 'merge-on-read')`,
      'INSERT INTO before SELECT id FROM range(0, 4, 1, 1)',
      'DELETE FROM before WHERE id = 1',
    )
    renameSync(spark.location('before'), spark.location(name))
    const table = await openTable(spark.location(name))
    await write(table)
    const rows = await spark.sql(`DELETE FROM ${name} WHERE id = 2`, `SELECT * FROM ${name} WHERE id < 9`)
    await assertSameRows(rows, withIds(0n, 3n))
    await assertSameRows((await table.refresh()).scan({ filter: 'id < 9' }), rows)
  })
}
