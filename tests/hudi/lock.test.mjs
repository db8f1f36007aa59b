// Writers beside each other, on a store in memory that can stall or fail any request.
import assert from 'node:assert/strict'
import { existsSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { LakeError, openTable, sql } from 'lakelet'
import { later } from '../support/faults.mjs'
import { assertSameRows } from '../support/rows.mjs'
import { EVERYTHING, hookedStore, newTable, row } from './helpers.mjs'

const LOCK = 't/.hoodie/.locks/table_lock.json'
const COMPLETED = /_\d{17}\.commit$/
const MINUTE = 60_000

/** Gives the table, and `writer()`, which opens it through hooks of its own. */
async function sharedTable(options) {
  const store = hookedStore()
  const { table } = await newTable({ location: 't', storage: store.storage, data: [row(1)], ...options })
  async function writer(storage) {
    const hooks = hookedStore(store.objects)
    return Object.assign(hooks, { table: await openTable('t', { storage: { ...hooks.storage, ...storage } }) })
  }
  return { store, table, writer }
}

/** Holds the first request that matches. Resolves, when it comes, to a function that lets it go. */
function stall(hooks, wanted, pattern, when = 'before') {
  return new Promise(arrived => {
    hooks[when] = (method, key) => {
      if (method !== wanted || !pattern.test(key)) return
      hooks[when] = () => {}
      return new Promise(arrived)
    }
  })
}

/** From the first put that matches on, every request fails. */
function dieAt(hooks, pattern) {
  let dead = false
  hooks.before = (method, key) => {
    dead ||= method === 'put' && pattern.test(key)
    if (dead) throw new LakeError('ACCESS_DENIED', 'dead')
  }
}

const leftovers = store => store.keys(/\.heartbeat|\.temp/)

test('a write holds the lock in the form that Spark reads, and lets it go', async () => {
  const { store, table } = await sharedTable()
  const stalled = stall(store, 'put', COMPLETED)
  const write = table.append([row(2)])
  const resume = await stalled
  const { commits, ...held } = JSON.parse(store.text(LOCK))
  assert.deepEqual(Object.keys(held).sort(), ['expired', 'owner', 'validUntil'])
  assert.ok(!held.expired && held.validUntil > Date.now())
  assert.deepEqual(
    leftovers(store).map(key => /heartbeat\/\d{17}$|\.parquet\.marker\.MERGE$/.test(key)),
    [true, true],
  )
  resume()
  await write
  assert.equal(`t/.hoodie/timeline/${commits}`, store.keys(COMPLETED).at(-1))
  assert.deepEqual(JSON.parse(store.text(LOCK)), { ...held, expired: true })
  assert.deepEqual(leftovers(store), [])
})

test("another's lock is respected until its lease has run out", async t => {
  const { store, table } = await sharedTable()
  const lock = JSON.stringify({ owner: 'spark', validUntil: Date.now() + 5 * MINUTE, expired: false })
  store.write(LOCK, lock)
  const [before, now] = [store.keys(/./), Date.now]
  let looks = 0
  store.before = (_, key) => {
    if (key === LOCK) looks++
  }
  const clock = t.mock.method(Date, 'now', () => now() + looks * 5000)
  await assert.rejects(table.append([row(2)]), { code: 'CONFLICT', message: /table_lock\.json/ })
  clock.mock.restore()
  assert.deepEqual([store.keys(/./), store.text(LOCK)], [before, lock])
  await later(5 * MINUTE + 1000, () => table.append([row(2)]))
  await assertSameRows(table, [row(1), row(2)])
})

test('a lost reply neither strands the lock nor doubles the commit', async () => {
  for (const pattern of [/table_lock/, COMPLETED, /heartbeat/, /requested/]) {
    const { store, table } = await sharedTable()
    let puts = 0
    store.after = (method, key) => {
      if (method === 'put' && pattern.test(key) && puts++ % 2 === 0) throw new Error('the reply was lost')
    }
    await table.append([row(2)])
    assert.ok(puts > 0 && JSON.parse(store.text(LOCK)).expired, `${pattern}`)
    await assertSameRows(table.refresh(), [row(1), row(2)])
    assert.deepEqual(leftovers(store), [])
  }
})

test('a commit in doubt runs again once another writer has had the lock', async () => {
  const { table, writer } = await sharedTable()
  const slow = await writer({ maxRetries: 0 })
  const stalled = stall(slow, 'put', COMPLETED)
  const write = slow.table.upsert([row(2, 'slow')])
  const resume = await stalled
  await later(2 * MINUTE, async () => {
    await table.upsert([row(3, 'quick')])
    resume(Promise.reject(new Error('the request was lost')))
    await write
  })
  await assertSameRows(table.refresh(), [row(1), row(2, 'slow'), row(3, 'quick')])
})

const increment = table => table.update({ set: { seen: sql`seen + 1` } })

const FROZEN_WRITES = {
  update: [increment, [row(1, 'first', 3)]],
  append: [table => table.append([row(2)]), [row(1, 'first', 2), row(2)]],
  overwrite: [table => table.overwrite([row(2)]), [row(2)]],
}

for (const [name, [write, expected]] of Object.entries(FROZEN_WRITES)) {
  for (const vacuums of [false, true]) {
    const beside = vacuums ? 'a forced vacuum and an update' : 'an update'
    test(`an ${name} that is frozen past its lease loses nothing beside ${beside}`, async () => {
      const { store, table, writer } = await sharedTable({ data: [row(1, 'first', 0)] })
      await increment(table)
      const frozen = await writer()
      const stalled = stall(frozen, 'put', /_\d{17}\.\w*commit$/)
      const writing = write(frozen.table)
      const resume = await stalled
      await later(2 * MINUTE, async () => {
        if (vacuums) await table.vacuum(EVERYTHING)
        await increment(table)
        if (vacuums) await table.vacuum(EVERYTHING)
        await assertSameRows(table, [row(1, 'first', 2)])
        resume()
        await writing
        await assertSameRows(table.refresh(), expected)
        await table.vacuum(EVERYTHING)
      })
      await assertSameRows(openTable('t', { storage: store.storage }), expected)
      assert.deepEqual(leftovers(store), [])
    })
  }
}

test('a commit that landed before its writer froze is not made twice', async () => {
  const { table, writer } = await sharedTable()
  const frozen = await writer()
  const stalled = stall(frozen, 'put', COMPLETED, 'after')
  const writing = increment(frozen.table)
  const resume = await stalled
  await later(2 * MINUTE, async () => {
    await increment(table)
    resume()
    await writing
  })
  await assertSameRows(table.refresh(), [row(1, 'first', 3)])
})

test('a frozen commit stays void when the writer that took its lock dies too', async () => {
  const { table, writer } = await sharedTable()
  const [frozen, dying] = [await writer(), await writer()]
  const stalled = stall(frozen, 'put', COMPLETED)
  const writing = increment(frozen.table)
  const resume = await stalled
  dieAt(dying, COMPLETED)
  await later(2 * MINUTE, () => assert.rejects(increment(dying.table)))
  await later(4 * MINUTE, async () => {
    await increment(table)
    resume()
    await writing
  })
  await assertSameRows(table.refresh(), [row(1, 'first', 3)])
})

test('a frozen writer takes its commit back when an engine that voids nothing has passed it', async () => {
  const { store, table, writer } = await sharedTable()
  const frozen = await writer()
  const stalled = stall(frozen, 'put', COMPLETED)
  const writing = increment(frozen.table)
  const resume = await stalled
  store.write(LOCK, JSON.stringify({ owner: 'spark', validUntil: 0, expired: true }))
  await later(2 * MINUTE, () => increment(table))
  await later(3 * MINUTE, () => {
    resume()
    return writing
  })
  await assertSameRows(table.refresh(), [row(1, 'first', 3)])
})

test('a writer whose clock is fast does not take a live one for dead', async () => {
  const { table, folder } = await newTable({ data: [row(1)] })
  const pending = join(folder, `.hoodie/timeline/${BigInt(table.version) + 1n}.inflight`)
  writeFileSync(pending, '')
  await later(60 * MINUTE, () => table.append([row(2)]))
  assert.ok(existsSync(pending))
})

test("a failed write of Spark's gets the heartbeat that Spark needs to roll it back", async () => {
  const { store, table } = await sharedTable()
  const time = BigInt(table.version) + 1n
  store.write(`t/.hoodie/timeline/${time}.commit.requested`, '')
  await table.append([row(2)])
  assert.deepEqual(leftovers(store), [`t/.hoodie/.heartbeat/${time}`])
  await later(6 * MINUTE, () => table.append([row(3)]))
  assert.deepEqual(store.keys(new RegExp(`/${time}`)), [])
})

test("a frozen alter does not write its properties over another's", async () => {
  const { table, writer } = await sharedTable()
  const frozen = await writer()
  const stalled = stall(frozen, 'put', /hoodie\.properties$/)
  const writing = frozen.table.alter({ action: 'setProperties', properties: { slow: 'set' } })
  const resume = await stalled
  await later(2 * MINUTE, async () => {
    await table.alter({ action: 'setProperties', properties: { quick: 'set' } })
    resume()
    await writing
  })
  const { properties } = await table.refresh()
  assert.deepEqual([properties.slow, properties.quick], ['set', 'set'])
})

test('a commit without a reply is sent again only under a renewed lease', async t => {
  const { table, writer } = await sharedTable()
  const slow = await writer({ timeoutMs: 2000 })
  const { setTimeout } = globalThis
  t.mock.method(globalThis, 'setTimeout', (wake, ms, ...rest) => setTimeout(wake, ms === 40_000 ? 200 : ms, ...rest))
  const puts = []
  slow.before = (method, key) => {
    if (method !== 'put' || !(key === LOCK || COMPLETED.test(key))) return
    puts.push(key === LOCK ? 'lock' : 'commit')
    if (puts.length === 2) return new Promise(() => {})
  }
  await slow.table.append([row(2)])
  assert.deepEqual(puts, ['lock', 'commit', 'lock', 'commit', 'lock'])
  await assertSameRows(table.refresh(), [row(1), row(2)])
})

test("a writer that has lost the lock does not put old properties back over another's", async () => {
  const { table, writer } = await sharedTable()
  const slow = await writer()
  const stalled = stall(slow, 'put', /hoodie\.properties$/, 'after')
  const write = slow.table.alter({ action: 'setProperties', properties: { slow: 'set' } })
  const resume = await stalled
  await later(2 * MINUTE, async () => {
    await table.alter({ action: 'setProperties', properties: { quick: 'set' } })
    resume()
    await write
  })
  const { properties } = await table.refresh()
  assert.deepEqual([properties.slow, properties.quick], ['set', 'set'])
})

test('two upserts of one new key leave one row', async () => {
  const { table, writer } = await sharedTable({ partitionBy: ['city'] })
  const slow = await writer()
  const stalled = stall(slow, 'put', /\.parquet$/)
  const write = slow.table.upsert([row(2, 'slow', 1, 'Rome')])
  const resume = await stalled
  await table.upsert([row(2, 'quick', 1, 'Bern')])
  resume()
  await write
  await assertSameRows(table.refresh(), [row(1), row(2, 'slow', 1, 'Rome')])
})

test('a commit that began earlier and completes later is the newer version', async () => {
  const { table, writer } = await sharedTable({ partitionBy: ['city'] })
  const slow = await writer()
  const stalled = stall(slow, 'put', /\.parquet$/)
  const write = slow.table.append([row(2, 'slow', 1, 'Rome')])
  const resume = await stalled
  const quick = await table.append([row(3, 'quick', 1, 'Bern')])
  resume()
  const { version } = await write
  assert.ok(version < quick.version)
  assert.equal((await table.refresh()).version, version)
  assert.deepEqual(
    (await table.changes({ from: quick.version }).toArray()).map(({ id }) => id),
    [3, 2],
  )
  assert.equal(await (await table.at({ version: quick.version })).scan().count(), 2)
})

test("a dead writer's instant is invisible, and is rolled back once its heartbeat is old", async () => {
  const { store, table, writer } = await sharedTable()
  const dying = await writer()
  dieAt(dying, /table_lock/)
  await assert.rejects(dying.table.append([row(2)]))
  const time = store
    .keys(/heartbeat/)[0]
    .split('/')
    .at(-1)
  const traces = () => store.keys(new RegExp(time))
  assert.equal(traces().length, 5)
  await table.append([row(3)])
  await table.vacuum({ retainHours: 0, force: true })
  assert.equal(traces().length, 5)
  await assertSameRows(table, [row(1), row(3)])
  await later(6 * MINUTE, () => table.append([row(4)]))
  assert.deepEqual(traces(), [])
  await assertSameRows(table.refresh(), [row(1), row(3), row(4)])
})

test('a writer that was taken for dead starts again', async () => {
  const { store, table, writer } = await sharedTable({ partitionBy: ['city'] })
  const frozen = await writer()
  const stalled = stall(frozen, 'put', /table_lock/)
  const write = frozen.table.append([row(2, 'frozen', 1, 'Rome')])
  const resume = await stalled
  await later(6 * MINUTE, async () => {
    await table.append([row(3)])
    assert.deepEqual(store.keys(/Rome.*parquet/), [])
    resume()
    await write
  })
  await assertSameRows(table.refresh(), [row(1), row(2, 'frozen', 1, 'Rome'), row(3)])
})

test('a creator that died leaves no table, and the next one starts clean', async () => {
  const store = hookedStore()
  dieAt(store, /hoodie\.properties/)
  await assert.rejects(newTable({ location: 't', storage: store.storage, data: [row(1)] }))
  store.before = () => {}
  await assert.rejects(openTable('t', { storage: store.storage }), { code: 'NOT_FOUND' })
  const { table } = await later(2 * MINUTE, () => newTable({ location: 't', storage: store.storage, data: [row(2)] }))
  await assertSameRows(table.refresh(), [row(2)])
})

test('a file group in a pending clustering is left alone', async () => {
  const { store, table } = await sharedTable()
  const fileId = store
    .keys(/parquet$/)[0]
    .slice(2)
    .split('_')[0]
  const plan = `t/.hoodie/timeline/${BigInt(table.version) + 1n}.clustering.requested`
  store.write(plan, JSON.stringify({ clusteringPlan: { inputGroups: [{ slices: [{ partitionPath: '', fileId }] }] } }))
  await assert.rejects(table.delete('id = 1'), { code: 'CONFLICT', message: /pending clustering/ })
  await later(6 * MINUTE, () => table.append([row(2)]))
  assert.equal((await table.files()).length, 2)
  assert.ok(store.objects.has(plan))
})
