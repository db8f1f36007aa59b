// Lookups, slow streams, upserts and aborts share a small budget. Nothing is timed: `npm run bench -- soak` does that.
import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { configure, createTable, memoryUsage } from 'lakelet'
import { FORMATS } from '../support/sites.mjs'
import { range } from './helpers.mjs'

const BUDGET = 12 * 2 ** 20
const ROWS = 3000
const FIRST_NEW_ID = 10_000

const labels = Object.fromEntries(range(30).map(n => [`c${n}`, 'int']))
const schema = { id: 'int', part: 'int', noise: 'binary', ...labels }
const idsOf = rows => rows.map(({ id }) => id).sort((a, b) => a - b)

test('in a crowd, no call fails that works alone, and no row is lost', async t => {
  const data = range(ROWS).map(id => ({ id, part: 0, noise: randomBytes(1000), c7: id }))
  const tables = []
  for (const format of FORMATS) {
    const definition = { format, schema, primaryKey: 'id', partitionBy: ['part'] }
    tables.push(await createTable(`memory://crowd/${format}`, { ...definition, data }))
  }
  configure({ memoryBudget: BUDGET })
  t.after(() => configure({ memoryBudget: 48 * 2 ** 20 }))
  const added = new Map(tables.map(table => [table, []]))

  async function lookUp(table, caller) {
    for (const id of range(3).map(round => caller * 50 + round)) {
      assert.deepEqual(await table.scan({ filter: `id = ${id}`, columns: ['c7'] }).toArray(), [{ c7: id }])
    }
  }

  async function streamSlowly(table) {
    const ids = []
    for await (const { id } of table.scan({ filter: 'part = 0' })) {
      if (ids.push({ id }) % 500 === 1) await sleep(100)
    }
    assert.deepEqual(idsOf(ids), range(ROWS))
  }

  async function upsert(table, caller, signal) {
    const id = FIRST_NEW_ID + caller
    await table.upsert([{ id, part: 1 }], { signal })
    added.get(table).push({ id })
  }

  async function abort(table, caller) {
    const signal = AbortSignal.timeout(caller * 3)
    const calling = caller % 2 ? upsert(table, caller, signal) : table.scan({ signal }).toArray()
    await calling.catch(error => assert.equal(error.code, 'ABORTED', error.message))
  }

  const kinds = [lookUp, streamSlowly, lookUp, upsert, abort]
  await Promise.all(range(50).map(caller => kinds[caller % kinds.length](tables[caller % tables.length], caller)))

  assert.equal(memoryUsage().reservedBytes, 0)
  for (const table of tables) {
    const stored = await (await table.refresh()).scan({ columns: ['id'] }).toArray()
    assert.deepEqual(idsOf(stored), [...range(ROWS), ...idsOf(added.get(table))], table.format)
  }
})
