// A function that keeps times in order must skip files, and no row that it would match.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { localSite } from '../support/sites.mjs'

const COMMITS = [
  ['1969-12-31T00:00:00Z', '1969-12-31T23:59:59.999999Z'],
  ['2024-01-30T23:00:00Z', '2024-01-31T01:00:00Z', null],
  ['2024-03-05T00:00:00Z', '2024-03-05T23:59:59Z'],
]

/** A filter, the rows that it keeps, and the files that it reads. */
const casesOf = format => [
  ["to_date(ts) = '2024-03-05'", 2, 1],
  ['year(ts) IN (1969, 1971)', 2, 1],
  ['year(ts) != 2024', 2, 1],
  ["date_trunc('month', ts) = '2024-01-01'", 2, 1],
  ["ts + INTERVAL 2 HOURS BETWEEN '2024-01-31' AND '2024-01-31 02:00'", 1, 1],
  ['unix_seconds(ts) < -1', 1, 1],
  // In Delta, a null count of zero skips no file.
  ['to_date(ts) IS NULL', 1, format === 'delta' ? 3 : 1],
  // Both rows of January land on 29 February, in the opposite order.
  ["ts + INTERVAL 1 MONTH BETWEEN '2024-02-29' AND '2024-02-29 12:00'", 1, 3],
]

for (const format of ['delta', 'iceberg']) {
  test(`${format} skips files through functions of a timestamp`, async () => {
    const table = await localSite(format).create({ schema: { ts: 'timestamp' } })
    for (const times of COMMITS) await table.append(times.map(ts => ({ ts })))
    for (const [filter, rows, files] of casesOf(format)) {
      const scan = table.scan({ filter })
      const kept = (await scan.explain()).filter(file => file.skippedBy === null)
      assert.equal((await scan.toArray()).length, rows, filter)
      assert.equal(kept.length, files, filter)
    }
  })
}
