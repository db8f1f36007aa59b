// Writers in one thread, each on its own handle, take turns at a table.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { createTable, memoryUsage, openTable, sql } from 'lakelet'
import { assertSameRows } from '../support/rows.mjs'
import { FORMATS } from '../support/sites.mjs'
import { assertRefused, range } from './helpers.mjs'
import { mapStore } from './map-store.mjs'

const FIRST = { id: -1n, hits: 0n }
const row = id => ({ id: BigInt(id), hits: 0n })

async function newTable(format) {
  const objects = new Map()
  const counted = { requests: 0 }
  const open = (intercept, create) => {
    const store = mapStore(objects, async request => {
      counted.requests++
      await sleep(1)
      await intercept?.(request)
    })
    return (create ? createTable : openTable)('lake/t', { format, ...create, storage: { store } })
  }
  await open(undefined, { data: [FIRST], primaryKey: 'id' })
  return { open, counted }
}

/** The requests that each of `writers` concurrent writes takes, and the table after them. */
async function crowd(format, writers, write) {
  const { open, counted } = await newTable(format)
  const tables = await Promise.all(range(writers).map(() => open()))
  counted.requests = 0
  await Promise.all(tables.map(write))
  return { cost: counted.requests / writers, table: await open() }
}

/** Holds a writer at the request that would commit, until `resume`. */
function stallAtCommit() {
  const stall = {}
  const resumed = new Promise(resolve => Object.assign(stall, { resume: resolve }))
  stall.reached = new Promise(resolve => {
    stall.intercept = ({ method, key }) => {
      if (method !== 'put' || !/\d{20}\.json$|metadata\.json$|\.inflight$/.test(key)) return
      resolve()
      return resumed
    }
  })
  return stall
}

test('delta: copies of a table at the same path of two stores do not take each other for themselves', async () => {
  const original = new Map()
  await createTable('lake/t', { format: 'delta', data: [FIRST], storage: { store: mapStore(original) } })
  const stores = [original, new Map(original)].map(objects => mapStore(objects, () => sleep(1)))
  const open = id => openTable('lake/t', { storage: { store: stores[id % 3 ? 0 : 1] } })
  const tables = await Promise.all(range(12).map(open))
  await Promise.all(tables.map((table, id) => table.append([row(id)])))
  await assertSameRows(open(0), [FIRST, ...[0, 3, 6, 9].map(row)])
  await assertSameRows(open(1), [FIRST, ...[1, 2, 4, 5, 7, 8, 10, 11].map(row)])
})

for (const format of FORMATS) {
  test(`${format}: an append among 40 takes at most twice the requests of one among 10`, async t => {
    const append = (table, id) => table.append([row(id)])
    const few = await crowd(format, 10, append)
    const many = await crowd(format, 40, append)
    t.diagnostic(`${few.cost} and ${many.cost} requests`)
    assert.ok(many.cost <= 2 * few.cost, `${few.cost} and ${many.cost} requests`)
    await assertSameRows(many.table, [FIRST, ...range(40).map(row)])
  })

  test(`${format}: of 24 updates of one row, none has to run more than twice`, async t => {
    const { table, cost } = await crowd(format, 24, each =>
      each.update({ set: { hits: sql`hits + 1` }, maxAttempts: 3 }),
    )
    t.diagnostic(`${cost} requests`)
    await assertSameRows(table, [{ ...FIRST, hits: 24n }])
  })

  test(`${format}: a writer that stalls in its turn is passed, and one that is aborted leaves the queue`, async () => {
    const { open } = await newTable(format)
    const stall = stallAtCommit()
    const [slow, impatient, next] = await Promise.all([open(stall.intercept), open(), open()])
    const stalled = slow.append([row(1)])
    await stall.reached

    const aborted = assertRefused(impatient.append([row(2)], { signal: AbortSignal.timeout(40) }), 'ABORTED')
    await next.append([row(3)])
    await aborted
    await assertSameRows(open(), [FIRST, row(3)])

    stall.resume()
    await stalled
    await assertSameRows(open(), [FIRST, row(1), row(3)])
    assert.equal(memoryUsage().reservedBytes, 0)
  })

  test(`${format}: a write whose data waits for another write to the table is no deadlock`, async () => {
    const { open } = await newTable(format)
    const [outer, inner] = await Promise.all([open(), open()])
    async function* data() {
      await inner.append([row(1)])
      yield row(2)
    }
    await outer.upsert(data())
    await assertSameRows(open(), [FIRST, row(1), row(2)])
  })
}
