// What an upsert does with columns that its rows lack, and with changes that come late.
import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { oracle } from '../support/oracle.mjs'
import { assertSameRows } from '../support/rows.mjs'
import { FORMATS, localSite, siteAt } from '../support/sites.mjs'
import { assertRefused, EVERYTHING_OLD } from './helpers.mjs'
import { mapStore } from './map-store.mjs'

const PEOPLE = { schema: { id: 'int', name: 'string not null', email: 'string', city: 'string' }, primaryKey: 'id' }
const ADA = { id: 1, name: 'Ada', email: 'ada@example.com', city: 'Oslo' }
const ALAN = { id: 2, name: 'Alan', email: null, city: 'Lima' }
const CHANGES = { orderBy: 'seen', deleteWhere: 'gone' }

const put = (id, seen) => ({ id, seen, gone: false })
const remove = (id, seen) => ({ id, seen, gone: true })
const idsOf = async table => (await table.scan().toArray()).map(row => row.id).sort()

for (const format of FORMATS) {
  describe(format, () => {
    test('a stored value in a column that no new row names is erased only on request', async () => {
      const site = localSite(format)
      const table = await site.create({ ...PEOPLE, data: [ADA, ALAN] })
      const { email: _, ...withoutEmail } = ADA
      await assertRefused(table.upsert([withoutEmail]), 'SCHEMA_MISMATCH', 'Row 0, column "email"', 'whenMatched')
      await assertRefused(table.upsert(table.scan({ columns: ['id', 'name'] })), 'SCHEMA_MISMATCH', '"email"')
      await assertSameRows(site.open(), [ADA, ALAN])

      // Nothing is stored there for these.
      await table.upsert([2, 3].map(id => ({ id, name: 'New', city: 'Rome' })))
      await table.upsert([withoutEmail], { whenMatched: 'replace' })
      const others = [2, 3].map(id => ({ id, name: 'New', email: null, city: 'Rome' }))
      await assertSameRows(site.open(), [{ ...ADA, email: null }, ...others])
    })

    test('so is one in a field of a struct, also inside a list', async () => {
      const schema = { id: 'int', home: 'struct<city:string,zip:string>', stops: 'list<struct<x:int,y:int>>' }
      const stored = { id: 1, home: { city: 'Oslo', zip: '0150' }, stops: [{ x: 1, y: 2 }] }
      const table = await localSite(format).create({ schema, primaryKey: 'id', data: [stored] })
      for (const options of [{}, { whenMatched: 'patch' }]) {
        await assertRefused(
          table.upsert([{ ...stored, home: { city: 'Rome' } }], options),
          'SCHEMA_MISMATCH',
          'home.zip',
        )
        await assertRefused(table.upsert([{ ...stored, stops: [{ x: 5 }] }], options), 'SCHEMA_MISMATCH', '.y"')
      }
      await table.upsert([{ ...stored, home: null }])
      await assertSameRows(table, [{ ...stored, home: null }])
    })

    test('a patch sets the properties that each row has, and new rows must still be whole', async () => {
      const site = localSite(format)
      const table = await site.create({ ...PEOPLE, partitionBy: ['city'], data: [ADA, ALAN] })
      const patches = [
        { id: 1, email: null, name: undefined },
        { id: 2, city: 'Rome' },
        { id: 3, name: 'Grace', city: 'Oslo' },
      ]
      const result = await table.upsert(patches, { whenMatched: 'patch' })
      assert.deepEqual([result.rowsUpdated, result.rowsAdded], [2, 1])
      const expected = [
        { ...ADA, email: null },
        { ...ALAN, city: 'Rome' },
        { id: 3, name: 'Grace', email: null, city: 'Oslo' },
      ]
      for (const patch of [{ id: 4 }, { id: 1, name: null }]) {
        await assertRefused(table.upsert([patch], { whenMatched: 'patch' }), 'SCHEMA_MISMATCH', '"name"')
      }
      await assertSameRows(oracle.read(format, site.location), expected)
    })

    test('ordered patches of one key are refused where keeping only the last would lose one', async () => {
      const table = await localSite(format).create({ primaryKey: 'id', data: [{ id: 1, a: 'a', b: 'b', seen: 1 }] })
      const options = { whenMatched: 'patch', orderBy: 'seen' }
      const first = { id: 1, a: 'first', seen: 2 }
      await assertRefused(table.upsert([first, { id: 1, b: 'x', seen: 3 }], options), 'INVALID_ARGUMENT', '"a"')
      await assertRefused(table.upsert([{ id: 1, a: 'x' }], options), 'INVALID_ARGUMENT', '"seen"')
      await table.upsert([{ id: 1, a: 'last', seen: 3 }, first], options)
      await assertSameRows(table, [{ id: 1n, a: 'last', b: 'b', seen: 3n }])
    })

    const ORDERS = {
      long: [-5, 20, 30],
      double: [-0.5, 0, 1e300],
      'decimal(38,2)': ['-1.00', `1${'0'.repeat(30)}.00`, `1${'0'.repeat(30)}.01`],
      timestamp: [1, 2, 3].map(micros => `2024-03-05T12:30:00.00000${micros}Z`),
      string: [1, 2, 3].map(last => `2024-03-05 12:30:00.00000${last}`),
    }
    for (const [type, [early, deleted, after]] of Object.entries(ORDERS)) {
      test(`a change that is older than a delete does not bring its row back, by a ${type}`, async () => {
        const site = localSite(format)
        const table = await site.create({ schema: { id: 'int', seen: type }, primaryKey: 'id' })
        await table.upsert([put(1, early), put(2, early)], CHANGES)
        await table.upsert([remove(1, deleted)], CHANGES)
        const again = [put(2, early), put(1, early)]
        await assertRefused((await site.open()).upsert(again, CHANGES), 'INVALID_ARGUMENT', 'Row 1', 'whenLate')
        await table.upsert([...again, put(3, deleted)], { ...CHANGES, whenLate: 'ignore' })
        assert.deepEqual(await idsOf(table), [2, 3])
        await table.upsert([put(1, after)], CHANGES)
        await table.upsert([put(4, early)], { ...CHANGES, whenLate: 'insert' })
        assert.deepEqual(await idsOf(table), [1, 2, 3, 4])
      })
    }

    test('nor when the delete came first, or was followed by other commits and a forced vacuum', async () => {
      const site = localSite(format)
      const table = await site.create({ schema: { id: 'int', seen: 'long' }, primaryKey: 'id' })
      await table.upsert([remove(1, 20)], CHANGES)
      await table.upsert([remove(5, 10), put(2, 30)], CHANGES)
      await table.overwrite([{ id: 3, seen: 40 }])
      await table.vacuum(EVERYTHING_OLD)
      const late = (await site.open()).upsert([{ id: 1, seen: 15 }], { orderBy: 'seen' })
      await assertRefused(late, 'INVALID_ARGUMENT', 'whenLate')
      await assertSameRows(oracle.read(format, site.location), [{ id: 3, seen: 40n }])
    })

    test('nor when the delete commits while the change is being written', async () => {
      const objects = new Map()
      const site = siteAt(format, 's3://bucket/t', { store: mapStore(objects) })
      const other = await site.create({ schema: { id: 'int', seen: 'long' }, primaryKey: 'id' })
      let deleting
      const store = mapStore(objects, ({ method, key }) => {
        if (method === 'put' && key.endsWith('.parquet')) deleting ??= other.upsert([remove(1, 20)], CHANGES)
        return deleting
      })
      await (await site.open({ store })).upsert([put(1, 10)], { ...CHANGES, whenLate: 'ignore' })
      assert.deepEqual(await idsOf(await site.open()), [])
    })
  })
}

describe('a Hudi key that two partitions hold', () => {
  const twice = [
    { id: 1, city: 'Oslo', note: 'a' },
    { id: 1, city: 'Lima', note: 'b' },
  ]
  const create = data => {
    const schema = { id: 'int', city: 'string', note: 'string' }
    return localSite('hudi').create({ schema, primaryKey: 'id', partitionBy: ['city'], data })
  }

  test('is two rows, each changed and deleted in its own partition', async () => {
    const table = await create(twice)
    await table.upsert(await table.scan().toArray())
    await table.upsert([{ ...twice[0], note: 'new' }], { on: 'id' })
    await assertSameRows(table, [{ ...twice[0], note: 'new' }, twice[1]])
    await assertRefused(table.upsert([{ id: 1 }], { deleteWhere: 'TRUE' }), 'INVALID_ARGUMENT', 'several partitions')
    await table.upsert([twice[0]], { deleteWhere: 'TRUE' })
    await assertSameRows(table, [twice[1]])
  })

  test('while a key that one partition holds moves, and may come only once', async () => {
    const table = await create([twice[0]])
    await assertRefused(table.upsert(twice), 'INVALID_ARGUMENT', 'same key')
    await table.upsert([twice[1]])
    await assertSameRows(table, [twice[1]])
  })
})
