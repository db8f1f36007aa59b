// compact, restore and vacuum within a number of requests, and among more files than the budget could hold.
import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { describe, test } from 'node:test'
import { configure, createTable, openTable } from 'lakelet'
import { mapStore } from '../suite/map-store.mjs'
import { FORMATS } from '../support/sites.mjs'

const MB = 2 ** 20
const LOCATION = 's3://bucket/t'
const times = (count, make) => Array.from({ length: count }, (_, i) => make(i))

function site() {
  const objects = new Map()
  const counter = { requests: 0 }
  const storage = { store: mapStore(objects, () => void counter.requests++) }
  return { objects, counter, storage, open: () => openTable(LOCATION, { storage }) }
}

/** Calls `step` on a new handle, which has nothing cached, until it is done. Gives each result. */
async function untilDone({ open, counter }, maxRequests, step) {
  const results = []
  while (!results.at(-1)?.done) {
    assert.ok(results.length < 30, 'it does not come to an end')
    const table = await open()
    counter.requests = 0
    results.push(await step(table))
    assert.ok(counter.requests <= maxRequests, `step ${results.length} made ${counter.requests} requests`)
  }
  return results
}

for (const format of FORMATS) {
  describe(`${format}: maxRequests`, () => {
    // Hudi reads its commits before it can tell which files are live.
    const maxRequests = format === 'hudi' ? 70 : 45
    async function scattered(place) {
      configure({ memoryBudget: 48 * MB })
      const properties = format === 'hudi' ? { 'hoodie.parquet.small.file.limit': '0' } : {}
      const schema = { id: 'int', part: 'int' }
      const options = { format, schema, primaryKey: ['id'], partitionBy: ['part'], properties, storage: place.storage }
      const table = await createTable(LOCATION, options)
      for (let i = 0; i < 30; i++) await table.append(times(2, part => ({ id: 2 * i + part, part })))
      return table
    }

    test('compact and vacuum stay within it, and come to an end', async () => {
      const place = site()
      await scattered(place)
      const compactions = await untilDone(place, maxRequests, table => table.compact({ maxRequests }))
      assert.ok(compactions.length > 1)
      assert.equal((await (await place.open()).files()).length, 2)

      const options = { retainHours: 0, force: true, maxRequests }
      const vacuums = await untilDone(place, maxRequests, table => table.vacuum(options))
      assert.ok(vacuums.length > 1)
      assert.equal([...place.objects.keys()].filter(key => /part=.*\.parquet$/.test(key)).length, 2)
      assert.equal((await (await place.open()).scan().toArray()).length, 60)
    })

    test('too few for any progress are refused, and nothing changes', async () => {
      const place = site()
      const table = await scattered(place)
      const before = [...place.objects.keys()]
      const refusal = { code: 'LIMIT', message: /maxRequests is 3/ }
      await assert.rejects(table.compact({ maxRequests: 3 }), refusal)
      await assert.rejects(table.vacuum({ retainHours: 0, force: true, maxRequests: 3 }), refusal)
      assert.deepEqual([...place.objects.keys()], before)
    })
  })
}

describe('among more files than the budget holds', () => {
  /** A Delta table with a one-row file in each of these partitions, added by version 1, and one more from version 0. */
  async function manyFiles(partitions) {
    const place = site()
    const { objects, storage } = place
    await createTable(LOCATION, { format: 'delta', partitionBy: ['p'], data: [{ id: 1, p: -1 }], storage })
    const [key, file] = [...objects].find(([name]) => name.endsWith('.parquet'))
    const root = key.slice(0, key.indexOf('p='))
    const add = p => {
      const path = `p=${p}/part-${randomUUID()}.parquet`
      objects.set(root + path, file)
      const stats = '{"numRecords":1}'
      return { path, partitionValues: { p: `${p}` }, size: file.size, modificationTime: 1, dataChange: true, stats }
    }
    const bytes = Buffer.from(partitions.map(p => `${JSON.stringify({ add: add(p) })}\n`).join(''))
    objects.set(`${root}_delta_log/${'1'.padStart(20, '0')}.json`, { ...file, bytes, size: bytes.length })
    configure({ memoryBudget: 2 * MB })
    return { ...place, table: await place.open(), fileSize: file.size }
  }

  test('a compaction reads only the files that it merges', async () => {
    const { table, counter, fileSize } = await manyFiles(times(5000, i => i % 10))
    counter.requests = 0
    const { filesRemoved, done } = await table.compact({ maxBytes: 20 * fileSize })
    assert.deepEqual([filesRemoved, done], [20, false])
    assert.ok(counter.requests < 35, `${counter.requests} requests`)
    assert.equal(await table.scan().count(), 5001)
  })

  test('a compaction finds the one partition with two files, however far apart they are', async () => {
    const { table } = await manyFiles([...times(5000, i => i), 7])
    assert.equal((await table.compact()).filesRemoved, 2)
    const { filesRemoved, done } = await table.compact()
    assert.deepEqual([filesRemoved, done], [0, true])
  })

  test('a restore holds only the files that differ', async () => {
    const { table } = await manyFiles(times(5000, i => i % 100))
    await table.delete('p = 3')
    await table.append([{ id: 2, p: 3 }])
    const { rowsAdded, rowsRemoved } = await table.restore({ version: 1 })
    assert.deepEqual([rowsAdded, rowsRemoved], [50, 1])
    assert.equal(await table.scan().count(), 5001)
  })
})
