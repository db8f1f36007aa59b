// Fails a write at each of its requests in turn, before and after the request takes effect, once
// and for good. The table must be exactly the old or the new one, the write must say which unless it
// says COMMIT_UNKNOWN, and the next writer must get through. For `site`, see sites.mjs.
//
//   for (const write of Object.values(WRITES)) await sweepWrite(() => seaweedSite(seaweed, format), write)
//
// It moves the clock, so run no other test in the process at the same time.
import assert from 'node:assert/strict'
import { LakeError } from 'lakelet'
import { failAt, injectFaults, later } from './faults.mjs'
import { assertSameRows, rowsOf, sameRows } from './rows.mjs'

const PAST_ANY_LEASE_MS = 11 * 60_000
const AT_ONCE = 16

const row = (id, note = 'old') => ({ id: BigInt(id), part: id % 2 ? 'odd' : 'even', note })
const OLD_ROWS = [row(1), row(2), row(3)]

/** Each turns OLD_ROWS into `rows`. `prepare` may add history that leaves the rows as they are. */
export const WRITES = {
  append: { run: table => table.append([row(4), row(5)]), rows: [...OLD_ROWS, row(4), row(5)] },
  upsert: {
    run: (table, options) => table.upsert([row(1, 'new'), row(4)], { on: ['id'], ...options }),
    rows: [row(1, 'new'), row(2), row(3), row(4)],
  },
  overwrite: { run: table => table.overwrite([row(7)]), rows: [row(7)] },
  transaction: {
    run: (table, options) =>
      table.transaction(async tx => {
        await tx.upsert([row(1, 'interim'), row(4)])
        const count = await tx.scan({ filter: "part = 'odd'" }).count()
        await tx.update({ set: { note: `one of ${count}` }, filter: 'id = 1' })
      }, options),
    rows: [row(1, 'one of 2'), row(2), row(3), row(4)],
  },
  appender: {
    async run(table) {
      const appender = table.appender({ maxDelayMs: 60_000, maxRows: 2 })
      const [first, second] = await Promise.allSettled([4, 5].map(id => appender.append([row(id)])))
      assert.deepEqual(first, second)
      if (first.reason) throw first.reason
    },
    rows: [...OLD_ROWS, row(4), row(5)],
  },
}

/** The same write by merge-on-read. */
export const merging = write => ({ ...write, run: table => write.run(table, { mode: 'merge-on-read' }) })

export async function sweepWrite(newSite, write, { hasLeases = true } = {}) {
  // The first write to a store may probe it, so the second one is counted.
  await attempt(newSite, write)
  const { requests, error } = await attempt(newSite, write)
  assert.ifError(error)
  const cases = requests.flatMap(({ number }) =>
    ['before', 'after'].flatMap(fault => [false, true].map(forGood => ({ number, fault, forGood }))),
  )
  const outcomes = await inPool(cases, async failure => judge(await attempt(newSite, write, failure), write, failure))
  assert.ok(outcomes.some(({ failed }) => failed) && outcomes.some(({ failed }) => !failed))

  // A catalog has no leases, and refuses a commit from the future.
  await later(hasLeases ? PAST_ANY_LEASE_MS : 0, () =>
    inPool(outcomes, async ({ site, rows, context }) => {
      const table = await site.open()
      await table.append([row(9)]).catch(cause => assert.fail(`${context}: the next write failed: ${cause.message}`))
      await assertSameRows(table, [...rows, row(9)], `${context}, after the next write`)
    }),
  )
}

async function attempt(newSite, write, failure) {
  const site = await newSite()
  const schema = { id: 'long', part: 'string', note: 'string' }
  const created = await site.create({ schema, primaryKey: 'id', partitionBy: ['part'], data: OLD_ROWS })
  await write.prepare?.(created)
  const faults = injectFaults()
  // Nothing can answer a writer that is cut off for good, so it need not wait long.
  const table = await site.open({ fetch: faults.fetch, ...(failure?.forGood && { maxRetries: 1 }) })
  faults.requests.length = 0
  if (failure) faults.rule = failAt(failure.number, failure.fault, failure)
  const error = await write.run(table).then(
    () => undefined,
    reason => reason,
  )
  return { site, error, requests: faults.requests }
}

async function judge({ site, error, requests }, write, { number, fault, forGood }) {
  const { method, url } = requests[number - 1] ?? {}
  const outcome = error ? `${error.code}: ${error.message}` : 'success'
  const context = `request ${number} (${method} ${url}) failed ${fault} ${forGood ? 'for good' : 'once'}; ${outcome}`
  if (error) assert.ok(error instanceof LakeError && ['NETWORK', 'COMMIT_UNKNOWN'].includes(error.code), context)
  // A catalog's commit is a POST, which cannot be sent twice.
  if (!forGood && method !== 'POST') assert.equal(error, undefined, context)

  const rows = await rowsOf(site.open()).catch(cause => assert.fail(`${context}: unreadable: ${cause.message}`))
  const committed = error?.code === 'COMMIT_UNKNOWN' ? sameRows(rows, write.rows) : !error
  await assertSameRows(rows, committed ? write.rows : OLD_ROWS, context)
  return { site, rows, context, failed: Boolean(error) }
}

/** Maps several items at a time, and lets those in flight end before it reports a failure. */
export async function inPool(items, map) {
  const results = []
  const failures = []
  const queue = items.entries()
  const work = async () => {
    for (const [i, item] of queue) {
      if (failures.length === 0) results[i] = await map(item).catch(error => failures.push(error))
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, work))
  if (failures.length > 0) throw failures[0]
  return results
}
