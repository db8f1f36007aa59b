// Writers in several isolates that race on one table with default options. Each race creates the table, asserts the
// outcome and gives the rows that the table must hold. For `site`, see sites.mjs.
//
//   const rows = await raceAppends(site)    // 8 writers × 5 appends on a flaky network
//   await raceIncrements(site)              // read-modify-write updates of one row
//   await raceTransfers(site)               // transactions that each move money between two rows
//   await raceAppenders(site)               // appenders with `on`, which are all given the same events
import assert from 'node:assert/strict'
import { flakyNetwork, injectFaults } from './faults.mjs'
import { isolateOf } from './isolates.mjs'
import { assertSameRows } from './rows.mjs'

export const RACE_SCHEMA = { id: 'long', writer: 'int' }

const range = length => Array.from({ length }, (_, i) => i)

/** Lets every writer end before a failure is reported. */
async function all(promises) {
  const results = await Promise.allSettled(promises)
  const failure = results.find(({ status }) => status === 'rejected')
  if (failure) throw failure.reason
  return results.map(({ value }) => value)
}

/** `rival()` is another engine that appends at the same time, and resolves to its rows. */
export async function raceAppends(site, { writers = 8, appends = 5, rule = flakyNetwork(), rival } = {}) {
  await site.create({ schema: RACE_SCHEMA, primaryKey: 'id' })
  const faults = injectFaults(rule)
  const versions = []

  async function write(writer) {
    const table = await site.open({ fetch: faults.fetch }, await isolateOf(writer))
    const written = []
    for (const append of range(appends)) {
      const rows = range(2).map(row => ({ id: BigInt(writer * 1000 + append * 10 + row), writer }))
      const result = await table.append(rows)
      assert.equal(result.rowsAdded, rows.length)
      versions.push(result.version)
      written.push(...rows)
    }
    return written
  }

  const rows = (await all([...range(writers).map(write), rival?.() ?? []])).flat()
  const table = await site.open()
  await assertSameRows(table, rows)
  assert.equal(new Set(versions).size, writers * appends, 'each append has a version of its own')
  const history = (await table.history()).map(({ version }) => version)
  for (const version of versions) assert.ok(history.includes(version), `${version} is in the history`)
  assert.ok(faults.requests.some(({ fault }) => fault))
  return rows
}

/** An update may give up with CONFLICT, which must mean that it changed nothing. */
export async function raceIncrements(site, { writers = 4, increments = 4, rule = flakyNetwork(), mode } = {}) {
  const bystander = { id: 2n, hits: 0n }
  await site.create({ schema: { id: 'long', hits: 'long' }, primaryKey: 'id', data: [{ id: 1n, hits: 0n }, bystander] })
  const faults = injectFaults(rule)

  async function increment(writer) {
    const { sql } = await isolateOf(writer)
    const table = await site.open({ fetch: faults.fetch }, await isolateOf(writer))
    for (let done = 0, conflicts = 0; done < increments; ) {
      try {
        const { rowsUpdated } = await table.update({ set: { hits: sql`hits + 1` }, filter: 'id = 1', mode })
        assert.equal(rowsUpdated, 1)
        done++
      } catch (error) {
        if (error.code !== 'CONFLICT' || ++conflicts > writers * increments) throw error
      }
    }
  }

  await all(range(writers).map(increment))
  const rows = [{ id: 1n, hits: BigInt(writers * increments) }, bystander]
  await assertSameRows(site.open(), rows)
  return rows
}

/** Each transfer reads two balances in JavaScript, writes both back, and logs itself as a new row. */
export async function raceTransfers(site, { writers = 4, transfers = 3, rule = flakyNetwork(), mode } = {}) {
  const ACCOUNTS = 3
  const account = (id, balance) => ({ id: BigInt(id), balance })
  const balances = range(ACCOUNTS).map(() => 100n)
  const data = balances.map((balance, id) => account(id, balance))
  await site.create({ schema: { id: 'long', balance: 'long' }, primaryKey: 'id', data })
  const faults = injectFaults(rule)
  const log = []

  async function transfer(writer) {
    const { sql } = await isolateOf(writer)
    const table = await site.open({ fetch: faults.fetch }, await isolateOf(writer))
    for (const round of range(transfers)) {
      const [from, to] = [(writer + round) % ACCOUNTS, (writer + round + 1) % ACCOUNTS]
      const amount = BigInt(writer + 1)
      const entry = account(100 * (writer + 1) + round, amount)
      const body = async tx => {
        const both = await tx.scan({ filter: sql`id IN ${[from, to]}` }).toArray()
        const balanceOf = id => both.find(row => row.id === BigInt(id)).balance
        await tx.update({ set: { balance: balanceOf(from) - amount }, filter: sql`id = ${from}` })
        await tx.upsert([account(to, balanceOf(to) + amount)])
        await tx.append([entry])
      }
      await table.transaction(body, { mode })
      balances[from] -= amount
      balances[to] += amount
      log.push(entry)
    }
  }

  await all(range(writers).map(transfer))
  const rows = [...balances.map((balance, id) => account(id, balance)), ...log]
  await assertSameRows(site.open(), rows)
  return rows
}

/** Every event goes to two appenders, as if a client had sent it again to another isolate. */
export async function raceAppenders(site, { appenders = 4, events = 24, rule = flakyNetwork() } = {}) {
  await site.create({ schema: RACE_SCHEMA, primaryKey: 'id' })
  const faults = injectFaults(rule)
  const open = async writer => site.open({ fetch: faults.fetch }, await isolateOf(writer))
  const opened = (await all(range(appenders).map(open))).map(table => table.appender({ on: 'id', maxRows: 4 }))

  const rows = range(events).map(id => ({ id: BigInt(id), writer: 0 }))
  const results = await all(rows.flatMap((row, id) => [id, id + 1].map(to => opened[to % appenders].append([row]))))
  assert.equal(
    results.reduce((sum, { rowsAdded }) => sum + rowsAdded, 0),
    events,
  )
  await assertSameRows(site.open(), rows)
  return rows
}
