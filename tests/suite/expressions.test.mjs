// Expressions that could change or select the wrong value are refused, in every format.
import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { sql } from 'lakelet'
import { assertSameRows } from '../support/rows.mjs'
import { FORMATS, localSite } from '../support/sites.mjs'
import { assertRefused } from './helpers.mjs'

for (const format of FORMATS) {
  describe(format, () => {
    test('dividing by zero fails an update unless it is guarded, and is null in a filter', async () => {
      const data = [
        { id: 1, n: 6, by: 2 },
        { id: 2, n: 7, by: 0 },
        { id: 3, n: null, by: 0 },
      ]
      const table = await localSite(format).create({ schema: { id: 'int', n: 'int', by: 'int' }, data })
      for (const n of [sql`n / by`, sql`n % by`, sql`coalesce(n / by, 1)`, sql`n * 1.0 / CAST(by AS double)`]) {
        await assertRefused(table.update({ set: { n } }), 'INVALID_ARGUMENT', '"n"', 'divides by zero')
      }
      await assertSameRows(table, data)
      assert.equal(await table.scan({ filter: 'n / by IS NULL' }).count(), 2)

      await table.update({ set: { n: sql`n / by` }, filter: 'id <> 2' })
      await table.update({ set: { n: sql`CASE WHEN by = 0 OR n / by > 9 THEN n ELSE n * by END` } })
      await assertSameRows(table, data)
      await table.update({ set: { n: sql`n / nullif(by, 0)` } })
      await assertSameRows(table.scan({ columns: ['n'] }), [{ n: 3 }, { n: null }, { n: null }])
    })

    test('a number past 2^53 does not stand for a long or a decimal', async () => {
      const schema = { id: 'long', wide: 'decimal(20,0)', d: 'double', f: 'float' }
      const data = [{ id: 2n ** 53n, wide: String(2n ** 53n), d: 1e20, f: Math.fround(1e20) }]
      const table = await localSite(format).create({ schema, data })
      const rounded = 2 ** 53
      for (const filter of [
        ...[sql`id = ${rounded}`, sql`${rounded} >= wide`, sql`id IN ${[1, rounded]}`, sql`id <=> ${rounded}`],
        ...[sql`id BETWEEN 0 AND ${rounded}`, sql`id - ${rounded} = 0`, sql`-id = -${rounded}`],
        ...[sql`id = ${rounded} + 0`, sql`id = CAST(${rounded} AS long)`, sql`coalesce(id, ${rounded}) > 0`],
      ]) {
        await assertRefused(table.delete(filter), 'INVALID_ARGUMENT', 'bigint')
      }
      await assertRefused(table.update({ set: { id: sql`${rounded} - 2` } }), 'INVALID_ARGUMENT', 'bigint')
      const allowed = sql`id = ${2n ** 53n} AND d = ${1e20} AND f = ${1e20} AND id < ${Number.POSITIVE_INFINITY}`
      await assertSameRows(table.scan({ filter: allowed }), data)
    })
  })
}
