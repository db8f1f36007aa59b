// Spark reads, prunes and changes files whose column chunks we copied as bytes. A small budget makes a small file large.
import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { describe, test } from 'node:test'
import { configure, openTable } from 'lakelet'
import { OPTIONS } from './hudi/session.mjs'
import { connectSpark } from './spark.mjs'

configure({ memoryBudget: 6 * 2 ** 20 })

const ROWS = 20_000
const ROW_GROUP_BYTES = 200_000
const SMALL_ROW_GROUPS = {
  delta: '',
  iceberg: `TBLPROPERTIES ('write.parquet.row-group-size-bytes' = '${ROW_GROUP_BYTES}')`,
  hudi: `TBLPROPERTIES (primaryKey = 'id', 'hoodie.metadata.enable' = 'false',
    'hoodie.parquet.block.size' = '${ROW_GROUP_BYTES}')`,
}

async function onlyFile(table) {
  const files = await table.files()
  assert.equal(files.length, 1)
  return readFileSync(new URL(files[0].path))
}

/** How many of a hundred pieces of `before` are also in `after`. */
function sharedPieces(before, after) {
  const starts = Array.from({ length: 100 }, (_, n) => Math.floor((n * before.length) / 100))
  return starts.filter(start => after.includes(before.subarray(start, start + 200))).length
}

describe('Spark reads a file that we changed by copying its chunks', { concurrency: true }, () => {
  for (const [format, properties] of Object.entries(SMALL_ROW_GROUPS)) {
    test(format, async () => {
      const spark = await connectSpark(format)
      await spark.sql(
        `SET parquet.block.size=${ROW_GROUP_BYTES}`,
        `CREATE TABLE t (id BIGINT, n INT, body STRING) USING ${format} ${properties}`,
        `INSERT INTO t SELECT id, 0, sha2(string(id), 512) FROM range(0, ${ROWS}, 1, 1)`,
      )
      const table = await openTable(spark.location('t'), { hudi: OPTIONS })
      const before = await onlyFile(table)
      await table.update({ set: { n: 7 }, filter: 'id = 12345' })
      await table.delete('id = 3')
      assert.ok(sharedPieces(before, await onlyFile(table)) > 50)

      const totals = 'SELECT count_if(body = sha2(string(id), 512)) AS intact, sum(n) AS total FROM t'
      assert.deepEqual(await spark.sql('REFRESH TABLE t', totals), [{ intact: BigInt(ROWS - 1), total: 7n }])
      const found = await spark.sql('SELECT id FROM t WHERE n = 7 OR id IN (3, 19999) ORDER BY id')
      assert.deepEqual(found, [{ id: 12345n }, { id: 19999n }])

      await spark.sql('UPDATE t SET n = n + 1 WHERE id = 12345')
      const changed = (await table.refresh()).scan({ columns: ['id', 'n'], filter: 'n > 0' })
      assert.deepEqual(await changed.toArray(), [{ id: 12345n, n: 8 }])
    })
  }
})
