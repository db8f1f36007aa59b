// Spark and lakelet take turns at hiding rows of the same Delta and Iceberg files.
import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { openTable, sql } from 'lakelet'
import { assertSameRows } from '../support/rows.mjs'
import { connectSpark } from './spark.mjs'

const ON_READ = { mode: 'merge-on-read' }
const ICEBERG_MODES = ['delete', 'update', 'merge'].map(verb => `'write.${verb}.mode' = 'merge-on-read'`).join()
const KINDS = [
  { name: 'delta', format: 'delta', properties: "'delta.enableDeletionVectors' = 'true'" },
  { name: 'iceberg v2', format: 'iceberg', properties: `'format-version' = '2', ${ICEBERG_MODES}` },
  { name: 'iceberg v3', format: 'iceberg', properties: `'format-version' = '3', ${ICEBERG_MODES}`, hasLineage: true },
]

const NEWEST_COMMIT = {
  delta: "return str(spark.sql('DESCRIBE HISTORY t LIMIT 1').first())",
  iceberg: "return str(spark.sql('SELECT * FROM lake.db.t.snapshots ORDER BY committed_at DESC').first())",
}

/** The rows that the steps below leave. */
function finalRows() {
  const changed = { 3: 110, 4: 10, 5: 7, 50: 7 }
  const ids = [...Array(40).keys(), 50].filter(id => ![0, 1, 2, 6, 39].includes(id))
  return ids.map(id => ({ id: BigInt(id), city: `c ${id % 2}`, n: changed[id] ?? 0 }))
}

describe('Spark reads the rows that we hid, and hides more of the same files', { concurrency: true }, () => {
  for (const { name, format, properties, hasLineage } of KINDS) {
    test(name, async () => {
      const spark = await connectSpark(format)
      await spark.sql(
        `CREATE TABLE t (id BIGINT, city STRING, n INT) USING ${format} PARTITIONED BY (city) TBLPROPERTIES (${properties})`,
        "INSERT INTO t SELECT id, concat('c ', id % 2), 0 FROM range(0, 40, 1, 1)",
        'DELETE FROM t WHERE id = 0',
      )
      const table = await openTable(spark.location('t'))
      const columns = ['id', 'city', 'n', ...(hasLineage ? ['_row_id', '_last_updated_sequence_number'] : [])]
      const agree = async () => {
        await table.refresh()
        await assertSameRows(table.scan({ columns }), spark.sql('REFRESH TABLE t', `SELECT ${columns} FROM t`))
      }

      await table.delete('id IN (1, 2, 39)', ON_READ)
      await table.update({ set: { n: sql`n + 10` }, filter: 'id IN (3, 4)', ...ON_READ })
      const upserted = [5, 50].map(id => ({ id, city: `c ${id % 2}`, n: 7 }))
      await table.upsert(upserted, { on: 'id', message: 'A correction', metadata: { by: 'ada' }, ...ON_READ })
      await agree()

      // Spark answers these from the statistics where it believes them to be tight.
      const [totals] = await spark.sql('SELECT count(*) AS n, min(id) AS least FROM t')
      assert.deepEqual(totals, { n: 37n, least: 3n })
      assert.match(await spark.python(NEWEST_COMMIT[format]), /^(?=.*A correction)(?=.*'ada')/)

      await spark.sql('UPDATE t SET n = n + 100 WHERE id = 3', 'DELETE FROM t WHERE id = 6')
      await agree()
      await assertSameRows(table, finalRows())
    })
  }
})
