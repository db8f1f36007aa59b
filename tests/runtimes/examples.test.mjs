// The programs in docs/examples, against the packed tarball.
import assert from 'node:assert/strict'
import { symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, test } from 'node:test'
import * as vite from 'vite'
import { createTable } from '../../dist/node.js'
import { root } from '../../scripts/lib/process.mjs'
import { ensureNodeModules, launchChromium } from '../../scripts/lib/tools.mjs'
import { serve } from '../support/serve.mjs'
import { tempDir } from '../support/temp.mjs'
import { here, installedApp } from './installed.mjs'
import { servePages } from './pages.mjs'
import { startWorker } from './workerd.mjs'

const app = await installedApp(join(root, 'docs/examples'))

test('the Worker on R2', async t => {
  // Counts the calls to the binding. PUT gives the count once all work has ended, and PATCH stands for the cron trigger.
  const counting = `
    import worker from './r2-worker.js'
    let calls = 0
    let busy = 0
    const get = (bucket, name) => typeof bucket[name] !== 'function' ? bucket[name] : (...args) => (calls++, bucket[name](...args))
    export default {
      async fetch(request, { LAKE }, ctx) {
        const env = { LAKE: new Proxy(LAKE, { get }) }
        if (request.method === 'PATCH') return worker.scheduled({}, env).then(() => Response.json({}))
        if (request.method === 'PUT') {
          while (busy > 0) await scheduler.wait(5)
          return Response.json(calls)
        }
        const waitUntil = work => (busy++, ctx.waitUntil(work.finally(() => busy--)))
        const response = await worker.fetch(request, env, { waitUntil })
        return Response.json({ status: response.status, body: await response.json() })
      },
    }`
  writeFileSync(join(app, 'counting.js'), counting)
  const worker = await startWorker(join(app, 'counting.js'), { r2Buckets: ['LAKE'] })
  t.after(() => worker.dispose())
  const send = async (path, init) => (await worker.dispatchFetch(new URL(path, await worker.ready), init)).json()
  const ts = '2024-03-05T10:00:00.000000Z'
  const event = (id, user = `user ${id}`) => ({ id: String(id), user, kind: 'click', amount: '0.10', ts })
  const append = rows => send('/', { method: 'POST', body: JSON.stringify(rows) })
  const get = (path, query) => send(`${path}?${new URLSearchParams(query)}`)
  const ids = Array.from({ length: 50 }, (_, id) => id)

  async function counted(work) {
    const before = await send('/', { method: 'PUT' })
    const result = await work()
    return { result, calls: (await send('/', { method: 'PUT' })) - before }
  }

  await t.test('stores 50 concurrent events, the first of which makes the table, in under 40 calls', async () => {
    const { result, calls } = await counted(() => Promise.all(ids.map(id => append([{ ...event(id), id }]))))
    for (const { status, body } of result) assert.deepEqual([status, body.rowsAdded], [200, 1], JSON.stringify(body))
    t.diagnostic(`${calls} calls to R2, ${new Set(result.map(reply => reply.body.version)).size} commits`)
    assert.ok(calls > 0 && calls < 40, `${calls} calls`)
  })

  await t.test('answers 50 concurrent queries', async () => {
    const replies = await Promise.all(ids.map(id => get('/', { user: `user ${id}` })))
    assert.deepEqual(
      replies.map(reply => reply.body),
      ids.map(id => ({ rows: [event(id)], next: null })),
    )
  })

  await t.test('serves pages and a total within 50 calls after 55 commits that all hold the user', async () => {
    const busy = Array.from({ length: 55 }, (_, i) => event(100 + i, 'ada'))
    for (const row of busy) await append([{ ...row, id: Number(row.id) }])
    await send('/', { method: 'PATCH' })

    const first = await counted(() => get('/', { user: 'ada' }))
    const total = await counted(() => get('/total', { user: 'ada' }))
    await append([{ ...event(1, 'ada'), id: 1 }])
    const second = await get('/', { user: 'ada', after: first.result.body.next })
    assert.deepEqual([...first.result.body.rows, ...second.body.rows], busy.toReversed())
    assert.equal(second.body.next, null)
    assert.deepEqual(total.result.body, { events: '55', amount: '5.50' })
    t.diagnostic(`${first.calls} and ${total.calls} calls to R2`)
    assert.ok(Math.max(first.calls, total.calls) <= 50)
  })

  await t.test("treats a visitor's input as data, and a bad event fails only its own request", async () => {
    assert.deepEqual((await get('/', { user: "' OR TRUE OR user = '" })).body.rows, [])
    assert.equal((await get('/', { user: 'ada', after: 'nonsense' })).status, 400)
    const [bad, good, text] = await Promise.all([
      append([{ id: 1, colour: 'red' }]),
      append([{ id: 2 }]),
      append('text'),
    ])
    assert.deepEqual([bad.status, good.status, text.status], [400, 200, 400])
    assert.match(bad.body.error, /colour/)
  })
})

describe('in Chromium', () => {
  const trips = Array.from({ length: 6000 }, (_, id) => ({
    id,
    city: ['Oslo', 'Lima', 'Pune'][id % 3],
    fare: (id % 40) + 0.5,
  }))
  const total = rows => rows.reduce((sum, row) => sum + row.fare, 0)

  /** Builds an example with Vite, and calls its export with the URL of the trips. */
  async function callExample(t, file, name) {
    const [outDir, lake] = [tempDir('site'), tempDir('lake')]
    await createTable(join(lake, 'trips'), { format: 'iceberg', data: trips, partitionBy: ['city'] })
    writeFileSync(join(app, 'entry.js'), `import { ${name} } from './${file}'; window.example = ${name}`)
    writeFileSync(join(app, 'index.html'), '<script type="module" src="./entry.js"></script>')
    await vite.build({
      root: app,
      configFile: false,
      logLevel: 'error',
      build: { outDir, reportCompressedSize: false },
    })

    const [host, pages, browser] = await Promise.all([serve({ root: lake }), servePages(outDir), launchChromium()])
    t.after(() => Promise.all([browser.close(), host.close(), pages.close()]))
    const page = await browser.newPage()
    await page.goto(pages.url)
    return page.evaluate(url => window.example(url), `${host.url}/trips`)
  }

  test('the scan spread over Web Workers', async t => {
    assert.equal(await callExample(t, 'parallel-scan.js', 'totalFare'), total(trips.filter(trip => trip.fare > 10)))
  })

  test('the stream into DuckDB-Wasm', async t => {
    await ensureNodeModules(here)
    symlinkSync(join(here, 'node_modules/@duckdb'), join(app, 'node_modules/@duckdb'))
    const fares = city => total(trips.filter(trip => trip.city === city))
    assert.deepEqual(await callExample(t, 'duckdb.js', 'faresByCountry'), [
      { country: 'Norway', total: fares('Oslo') },
      { country: 'Peru', total: fares('Lima') },
    ])
  })
})
