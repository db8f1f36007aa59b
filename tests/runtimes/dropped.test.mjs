// In workerd, a request that is dropped while it writes holds up no other, and costs no row.
import assert from 'node:assert/strict'
import { join } from 'node:path'
import { after, describe, test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { here, installedApp } from './installed.mjs'
import { startWorker } from './workerd.mjs'

const app = await installedApp(join(here, 'app'))
const worker = await startWorker(join(app, 'dropping.js'), { r2Buckets: ['LAKE'] })
after(() => worker.dispose())

async function send(table, query) {
  const response = await worker.dispatchFetch(new URL(`/${table}?${new URLSearchParams(query)}`, await worker.ready))
  assert.equal(response.status, 200, await response.clone().text())
  return response.json()
}

/** A dropped Hudi writer that had the lock holds it until its lease ends, so that one is dropped earlier. */
const MOMENTS = [
  ['delta', 'just before its commit', { dropAt: '\\d\\.json$' }],
  ['delta', 'just after its commit', { dropAt: '\\d\\.json$', after: '' }],
  ['iceberg', 'just before its commit', { dropAt: 'metadata\\.json$' }],
  ['iceberg', 'just after its commit', { dropAt: 'metadata\\.json$', after: '' }],
  ['hudi', 'while it stores a file', { dropAt: '\\.parquet$' }],
]

for (const [number, [format, moment, drop]] of MOMENTS.entries()) {
  describe(`${format}: a request is dropped ${moment}`, () => {
    test("another takes over the appender's batch, and each row is stored once", async () => {
      const table = `appender-${number}`
      await send(table, { create: format })
      const waiting = [1, 2].map(id => send(table, { id, through: 'appender' }))
      await sleep(300)
      // The call that fills the batch writes it.
      assert.equal(await send(table, { id: 3, through: 'appender', ...drop }), 'dropped')
      for (const { rowsAdded } of await Promise.all(waiting)) assert.equal(rowsAdded, 1)
      assert.deepEqual(await send(table), [-1, 0, 1, 2, 3])
    })

    test('writers on other handles pass it', async () => {
      const table = `handles-${number}`
      await send(table, { create: format })
      assert.equal(await send(table, { id: 9, ...drop }), 'dropped')
      await Promise.all([1, 2, 3].map(id => send(table, { id })))
      assert.deepEqual(await send(table), [-1, 0, 1, 2, 3, ...('after' in drop ? [9] : [])])
    })
  })
}
