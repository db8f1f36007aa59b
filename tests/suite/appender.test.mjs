// The appender, and the upkeep that follows a write.
import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { createTable, memoryUsage, openTable } from 'lakelet'
import { assertSameRows } from '../support/rows.mjs'
import { FORMATS } from '../support/sites.mjs'
import { assertRefused, range, row, rows, TABLE } from './helpers.mjs'
import { mapStore } from './map-store.mjs'

/** `hooks.intercept` has a say before each request. */
async function newTable(format, options) {
  const objects = new Map()
  const hooks = {}
  const storage = { store: mapStore(objects, request => hooks.intercept?.(request)), maxRetries: 0 }
  const table = await createTable('lake/t', { format, ...TABLE, ...options, storage })
  return { table, objects, hooks, open: () => openTable('lake/t', { storage }) }
}

const versionsOf = results => new Set(results.map(({ version }) => version))

/** Without this, Hudi's appends fill a small file and leave nothing to compact. */
const NO_FILLING = { 'hoodie.parquet.small.file.limit': '0' }

for (const format of FORMATS) {
  describe(format, () => {
    test('200 concurrent calls make one commit, and each bad row fails only its own call', async () => {
      const { table, open } = await newTable(format)
      const before = (await table.history()).length
      const bad = new Map([
        [3, [row(1003), { id: 'three' }]],
        [50, [{ ...row(50), colour: 'red' }]],
        [51, [{ id: null }]],
        [52, range(13).map(id => row(id, 'x'.repeat(2 ** 20)))],
        [120, ['text']],
        ...(format === 'delta' ? [[199, [{ ...row(199), part: '' }]]] : []),
      ])
      const appender = table.appender()
      const outcomes = await Promise.allSettled(range(200).map(id => appender.append(bad.get(id) ?? rows(id))))

      assert.deepEqual(
        range(200).filter(id => outcomes[id].reason),
        [...bad.keys()],
      )
      assert.match(outcomes[3].reason.message, /^Row 1, column "id"/)
      assert.deepEqual(outcomes[0].value, { version: table.version, rowsAdded: 1, rowsRemoved: 0, rowsUpdated: 0 })
      assert.equal((await table.history()).length, before + 1)
      await assertSameRows(open(), rows(...range(200).filter(id => !bad.has(id))))
      assert.equal(memoryUsage().reservedBytes, 0)
    })

    test('maxRows ends a batch, close flushes the last, and an aborted call leaves it', async () => {
      const { table, open } = await newTable(format)
      const appender = table.appender({ maxRows: 4, maxDelayMs: 3_600_000 })
      const calls = range(9).map(id => appender.append(rows(id)))
      assert.equal(versionsOf(await Promise.all(calls.slice(0, 8))).size, 2)
      await assertRefused(appender.append(rows(99), { signal: AbortSignal.timeout(5) }), 'ABORTED')

      await appender.close()
      await assertSameRows(open(), rows(...range(9)))
      assert.equal((await calls[8]).rowsAdded, 1)
      await assertRefused(appender.append(rows(10)), 'INVALID_ARGUMENT', 'closed')
    })

    test('with on, a key is added once, whether the table, the batch or another appender has it', async () => {
      const { table, open } = await newTable(format, { data: rows(1) })
      const appender = table.appender({ on: 'id' })
      const calls = [
        [row(1, 'again'), row(2)],
        [{ note: 'no key' }],
        [row(2, 'again')],
        [row(3), row(3, 'again'), row(4)],
      ]
      const outcomes = await Promise.allSettled(calls.map(each => appender.append(each)))
      assert.deepEqual(
        outcomes.map(({ value, reason }) => value?.rowsAdded ?? reason.code),
        [1, 'SCHEMA_MISMATCH', 0, 2],
      )

      const rivals = [appender, (await open()).appender({ on: 'id' })]
      await Promise.all(rivals.map(each => each.append(rows(5))))
      await assertSameRows(open(), rows(1, 2, 3, 4, 5))
    })

    test('a batch that cannot be stored fails its calls, and the next one goes through', async () => {
      const { table, hooks, open } = await newTable(format)
      const appender = table.appender({ maxDelayMs: 0 })
      hooks.intercept = ({ method, key }) => assert.ok(method !== 'put' || !key.endsWith('.parquet'))
      await Promise.all([1, 2].map(id => assertRefused(appender.append(rows(id)), 'NETWORK')))
      hooks.intercept = undefined
      await appender.append(rows(3))
      await assertSameRows(open(), rows(3))
    })

    test('120 appends with autoCompact leave at most 30 files, and few of them pay for it', async t => {
      const { table, open } = await newTable(format, { partitionBy: [], properties: NO_FILLING })
      for (const id of range(120)) await table.append(rows(id), { autoCompact: true })
      const files = (await table.files()).length
      const compactions = (await table.history()).filter(({ operation }) => /OPTIMIZE|replace|CLUSTER/.test(operation))
      t.diagnostic(`${files} files after ${compactions.length} compactions`)
      assert.ok(files <= 30 && compactions.length <= 8)
      await assertSameRows(open(), rows(...range(120)))
    })

    test('a crowd of appends with autoCompact leaves few files too', async () => {
      const { open } = await newTable(format, { properties: NO_FILLING })
      const tables = await Promise.all(range(40).map(open))
      await Promise.all(tables.map((table, id) => table.append(rows(id), { autoCompact: true })))
      assert.ok((await (await open()).files()).length <= 18)
      await assertSameRows(open(), rows(...range(40)))
    })

    test('with waitUntil the write resolves first, and a failed compaction does not fail it', async t => {
      const { table, hooks, open } = await newTable(format, { partitionBy: [], properties: NO_FILLING })
      await table.append(
        range(20).map(id => rows(id)),
        { targetFileSize: 1 },
      )
      const files = async () => (await (await open()).files()).length
      const before = await files()
      const isCompacting = ({ method, key }) =>
        method === 'get' && key.endsWith('.parquet') && !key.includes('_delta_log')

      const logged = t.mock.method(console, 'error', () => {})
      hooks.intercept = request => assert.ok(!isCompacting(request))
      await table.append(rows(20), { autoCompact: true })
      assert.equal(logged.mock.callCount(), 1)

      let release
      const released = new Promise(resolve => {
        release = resolve
      })
      hooks.intercept = request => isCompacting(request) && released
      const later = []
      await table.append(rows(21), { autoCompact: true, waitUntil: work => later.push(work) })
      assert.equal(await files(), before + 2)
      release()
      await Promise.all(later)
      assert.ok((await files()) < 5)
      await assertSameRows(table, rows(...range(22)))
    })
  })
}

test("waitUntil takes Delta's checkpoint", async () => {
  const { table, objects, hooks } = await newTable('delta', { properties: { 'delta.checkpointInterval': '1' } })
  let release
  const released = new Promise(resolve => {
    release = resolve
  })
  hooks.intercept = ({ method, key }) => method === 'put' && key.includes('checkpoint') && released
  const hasCheckpoint = () => [...objects.keys()].some(key => key.endsWith('.checkpoint.parquet'))

  const later = []
  assert.equal((await table.appender({ waitUntil: work => later.push(work) }).append(rows(1))).version, '1')
  assert.ok(!hasCheckpoint())
  release()
  await Promise.all(later)
  assert.ok(hasCheckpoint())
})
