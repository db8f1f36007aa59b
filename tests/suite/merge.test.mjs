// `whenMatched` and `whenNotMatched`, which make an upsert a MERGE.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { sql } from 'lakelet'
import { assertSameRows } from '../support/rows.mjs'
import { FORMATS, localSite } from '../support/sites.mjs'
import { assertRefused, KINDS } from './helpers.mjs'

const STOCK = {
  schema: { id: 'long not null', name: 'string not null', count: 'long', at: 'struct<x:int,y:int>' },
  primaryKey: 'id',
}
const item = (id, count, more) => ({ id: BigInt(id), name: `item ${id}`, count: BigInt(count), at: null, ...more })
const counts = ({ rowsAdded, rowsRemoved, rowsUpdated }) => [rowsAdded, rowsRemoved, rowsUpdated]
const stock = create =>
  localSite(create.format).create({ ...STOCK, ...create, data: [item(1, 10), item(2, 20), item(3, 30)] })

for (const { name, create, write } of KINDS) {
  test(`${name}: set computes from the stored row and the new one`, async () => {
    const table = await stock(create)
    const set = { count: sql`target.count + source.count`, name: 'source.name', 'at.y': sql`source.at.x` }
    const data = [{ id: 1, count: 5, at: { x: 7 } }, item(4, 40)]
    assert.deepEqual(counts(await table.upsert(data, { ...write, whenMatched: { set } })), [1, 0, 1])
    const changed = item(1, 15, { name: 'source.name', at: { x: null, y: 7 } })
    await assertSameRows(table, [changed, item(2, 20), item(3, 30), item(4, 40)])
  })
}

for (const format of FORMATS) {
  test(`${format}: ignore leaves stored rows, or new keys, alone`, async () => {
    const table = await stock({ format })
    assert.deepEqual(counts(await table.upsert([item(1, 0), item(4, 40)], { whenMatched: 'ignore' })), [1, 0, 0])
    assert.deepEqual(counts(await table.upsert([item(2, 0), item(5, 0)], { whenNotMatched: 'ignore' })), [0, 0, 1])
    const deleting = { whenMatched: 'ignore', deleteWhere: 'count < 0' }
    assert.deepEqual(counts(await table.upsert([item(1, 0), item(3, -1)], deleting)), [0, 1, 0])

    const { version } = table
    assert.equal((await table.upsert([item(1, 0)], { whenMatched: 'ignore' })).version, version)
    await assertSameRows(table, [item(1, 10), item(2, 0), item(4, 40)])
  })

  test(`${format}: source may have columns that the table lacks`, async () => {
    const table = await stock({ format })
    const options = { whenMatched: { set: { count: sql`target.count - source.sold` } }, whenNotMatched: 'ignore' }
    await table.upsert(
      [
        { id: 2, sold: 3 },
        { id: 9, sold: 1 },
      ],
      options,
    )
    await table.upsert([], options)
    await assertRefused(table.upsert([{ id: 2, sold: 3, typo: 1 }], options), 'SCHEMA_MISMATCH', 'typo')
    await assertSameRows(table, [item(1, 10), item(2, 17), item(3, 30)])
  })

  test(`${format}: a set that cannot be right is refused, and changes nothing`, async () => {
    const table = await stock({ format })
    const merge = (set, data = [item(1, 0)]) => table.upsert(data, { whenMatched: { set } })
    await assertRefused(merge({ count: sql`count + 1` }), 'INVALID_ARGUMENT', 'target, source')
    await assertRefused(merge({ nothing: 1 }), 'INVALID_ARGUMENT', 'nothing')
    await assertRefused(merge({}), 'INVALID_ARGUMENT', 'no column')
    await assertRefused(merge({ at: { x: 1 } }), 'INVALID_ARGUMENT', 'from source')
    await assertRefused(merge({ name: null }), 'SCHEMA_MISMATCH', 'name')
    await assertRefused(merge({ count: sql`target.count / source.count` }), 'INVALID_ARGUMENT', /zero/)
    await assertRefused(merge({ count: 1 }, [{ id: 8 }]), 'SCHEMA_MISMATCH', 'Row 0', 'name')
    await assertRefused(merge({ count: 1 }, [item(1, 0), item(1, 0)]), 'INVALID_ARGUMENT', 'same key')
    await assertSameRows(table, [item(1, 10), item(2, 20), item(3, 30)])
  })
}

test("a Hudi table's own ordering field drops no sum", async () => {
  const table = await stock({ format: 'hudi', properties: { 'hoodie.table.precombine.field': 'count' } })
  await table.upsert([item(1, 1)], { whenMatched: { set: { count: sql`target.count + source.count` } } })
  await assertSameRows(table, [item(1, 11), item(2, 20), item(3, 30)])
})
