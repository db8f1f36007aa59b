// A write's memory follows the budget, whatever the shape of its rows. Wasm memory never shrinks, so one cap holds for
// every test of this file.
import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { afterEach, beforeEach, describe, test } from 'node:test'
import { configure, memoryUsage, sql } from 'lakelet'
import { oracle } from '../support/oracle.mjs'
import { FORMATS, localSite } from '../support/sites.mjs'

const MB = 2 ** 20
const BUDGET = 8 * MB
/** The store takes parts of 5 MB, so a sort that spills needs more. */
const SORTING_BUDGET = 12 * MB
const WASM_CAP = 32 * MB

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i))
const columns = (count, make) => Object.fromEntries(times(count, c => [`c${c}`, make(c)]))
const text = length => randomBytes(length / 2).toString('hex')
const isLimit = pattern => error => error.code === 'LIMIT' && pattern.test(error.message)

beforeEach(() => configure({ memoryBudget: BUDGET }))
afterEach(() => {
  const { wasmBytes, reservedBytes } = memoryUsage()
  assert.ok(wasmBytes <= WASM_CAP, `${wasmBytes / MB} MB of wasm memory`)
  assert.equal(reservedBytes, 0)
})

const SHAPES = {
  '300 columns': { rows: 2000, schema: columns(300, () => 'long'), values: id => columns(300, c => (id * c) % 1000) },
  'long text': { rows: 120, schema: { body: 'string' }, values: () => ({ body: text(100_000) }) },
  lists: { rows: 300, schema: { items: 'list<double>' }, values: id => ({ items: times(id * 20, Math.random) }) },
}

for (const [index, [name, { rows, schema, values }]] of Object.entries(SHAPES).entries()) {
  const format = FORMATS[index]
  test(`${format}: a table with ${name} is appended to, changed and compacted`, async () => {
    const row = id => ({ id, n: 0, ...values(id) })
    function* generate(first, end) {
      for (let id = first; id < end; id++) yield row(id)
    }
    const table = await localSite(format).create({ schema: { id: 'int', n: 'int', ...schema }, primaryKey: ['id'] })
    await table.append(generate(0, rows / 2))
    await table.append(generate(rows / 2, rows))
    await table.update({ set: { n: sql`n + 1` } })
    await table.upsert([row(1), row(rows)])
    await table.delete('id = 2')
    configure({ memoryBudget: SORTING_BUDGET })
    await table.compact({ sortBy: ['id desc'] })

    const found = []
    for await (const { id, n } of table.scan()) found[id] = n
    const expected = times(rows + 1, id => (id === 1 || id === rows ? 0 : 1))
    delete expected[2]
    assert.deepEqual(found, expected)
  })
}

test('a file ends when its footer is full, and compaction then leaves it alone', async () => {
  const table = await localSite('delta').create({ schema: columns(500, () => 'long') })
  await table.append(times(3000, id => columns(500, () => id % 2)))
  assert.ok((await table.files()).length > 2)

  await table.compact()
  assert.equal((await table.compact()).filesRemoved, 0)
  assert.equal(await table.scan({ filter: 'c499 = 1' }).count(), 1500)
})

describe('rows that leave most fields out', () => {
  const items = `list<struct<${times(100, f => `f${f}:double`)}>>`

  test('are taken a few at a time, as objects or as Arrow', async () => {
    const site = localSite('delta')
    const table = await site.create({ schema: { id: 'long', items } })
    await table.append(times(300, id => ({ id, items: times(20, i => ({ [`f${(id + i) % 100}`]: 1.5 })) })))
    const narrow = times(300, id => ({ id, items: times(20, () => ({ f7: 1.5 })) }))
    await table.append((await localSite('delta').create({ data: narrow })).scan())

    const code = `
items = pc.list_flatten(delta_table(location, None).to_pyarrow_table()['items'])
return [float(sum(pc.sum(field).as_py() or 0 for field in items.flatten())), float(len(items))]`
    const [sum, count] = await oracle.run(`import pyarrow.compute as pc${code}`, { location: site.location })
    assert.deepEqual([sum, count], [18_000, 12_000])
  })

  test('are refused if one alone would not fit, and a scan beside them goes on', async () => {
    const other = await localSite('delta').create({ data: times(1000, id => ({ id })) })
    const data = [{ items: times(2000, i => ({ [`k${i}`]: 1 })) }]
    const refused = assert.rejects(localSite('delta').create({ format: 'delta', data }), isLimit(/Row 0 would take/))
    assert.equal((await other.scan().toArray()).length, 1000)
    await refused
  })
})

describe('the largest row', () => {
  for (const format of FORMATS) {
    test(`${format}: what is accepted can be read, changed and compacted`, async () => {
      const table = await localSite(format).create({ schema: { id: 'int', body: 'binary' }, primaryKey: ['id'] })
      const row = id => ({ id, body: new Uint8Array(randomBytes(BUDGET / 8 - 1024)) })
      const rows = times(5, row)
      await table.append(rows.slice(0, 3))
      await table.append(rows.slice(3))
      await table.delete('id = 1')
      await table.update({ set: { id: 7 }, filter: 'id = 0' })
      await table.compact()
      assert.deepEqual((await table.scan({ filter: 'id = 7' }).toArray())[0].body, rows[0].body)
      assert.equal((await table.scan().toArray()).length, 4)
    })
  }

  test('a larger one is refused by its size, wherever it is given', async () => {
    const table = await localSite('delta').create({ data: [{ id: 1, body: 'a', items: [1.5] }], primaryKey: ['id'] })
    for (const length of [BUDGET / 8 + 1, 25 * BUDGET]) {
      const body = 'x'.repeat(length)
      await assert.rejects(table.append([{ id: 2 }, { id: 3, body }]), isLimit(/Row 1.*memoryBudget/))
      await assert.rejects(table.upsert([{ id: 1, body }]), isLimit(/Row 0/))
      await assert.rejects(table.update({ set: { body } }), isLimit(/Row 0/))
    }
    await assert.rejects(table.append([{ items: new Array(1e6) }]), isLimit(/more values/))
    await assert.rejects(table.append([{ items: new Array(1e9) }]), isLimit(/Row 0, column "items"/))
    assert.equal(table.version, '0')
  })

  test('an update may lengthen many rows, but none past that size', async () => {
    const table = await localSite('delta').create({ data: times(400, id => ({ id, body: '' })) })
    await table.update({ set: { body: 'x'.repeat(100_000) } })
    assert.equal(await table.scan({ filter: 'length(body) = 100000' }).count(), 400)

    const tripled = { set: { body: sql`body || body || body` }, filter: 'id = 7' }
    await table.update(tripled)
    await table.update(tripled)
    await assert.rejects(table.update(tripled), isLimit(/An updated row would take/))
  })

  test('text of several bytes a character is stored whole', async () => {
    const data = [{ body: `${'é'.repeat(100_001)}😀${'語😀'.repeat(60_000)}` }]
    assert.deepEqual(await (await localSite('delta').create({ data })).scan().toArray(), data)
  })
})

test('no write fails in a crowd that would work alone', async () => {
  const rows = (first, count) => times(count, i => ({ id: first + i, body: text(1000) }))
  const writes = [
    table => table.append(rows(2000, 3000)),
    table => table.upsert(rows(1000, 2000)),
    table => table.update({ set: { body: sql`body || '!'` } }),
    table => table.compact({ sortBy: ['body'] }),
  ]
  const tables = []
  for (let i = 0; i < 12; i++) {
    tables.push(await localSite(FORMATS[i % 3]).create({ data: rows(0, 2000), primaryKey: ['id'] }))
  }
  await Promise.all(tables.map((table, i) => writes[i % 4](table)))
  const counts = await Promise.all(tables.map(table => table.scan().count()))
  assert.deepEqual(
    counts,
    times(12, i => [5000, 3000, 2000, 2000][i % 4]),
  )
})
