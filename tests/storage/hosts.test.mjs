// Static hosts: a real server, whose replies are bent in the ways that hosts bend them.
import assert from 'node:assert/strict'
import { join } from 'node:path'
import { test } from 'node:test'
import { createTable, openTable } from 'lakelet'
import { assertRefused, host, idsOf, noise, range, readIds, servedFolder } from './helpers.mjs'

const { root, url } = await servedFolder()
const NAMES = ['delta', 'iceberg']
const COMMITS = 13

for (const format of NAMES) {
  const definition = { schema: { id: 'int', part: 'string', noise: 'binary' }, partitionBy: ['part'] }
  const table = await createTable(join(root, 'a b', format), { format, ...definition, data: noise(30, 100_000, 100) })
  for (const id of range(COMMITS)) await table.append([{ id, part: 'x+y é%' }])
}
const IDS = [...range(COMMITS), ...range(130).slice(100)]

const edited = (response, edit, body = response.body) => {
  const headers = new Headers(response.headers)
  edit(headers)
  return new Response(body, { status: response.status, headers })
}
const page = () => new Response('\n<!DOCTYPE html><title>App</title>', { headers: { 'content-type': 'text/html' } })
const whenMissing = reply => async (target, init) => {
  const response = await fetch(target, init)
  return response.status === 404 ? reply() : response
}
const hiding =
  (...names) =>
  async (target, init) =>
    edited(await fetch(target, init), headers => {
      for (const name of names) headers.delete(name)
    })
const ignoringRanges = (target, init) => fetch(target, { ...init, headers: {} })

const QUIRKS = {
  'has none': fetch,
  'refuses HEAD': (target, init) => (init.method === 'GET' ? fetch(target, init) : new Response('', { status: 405 })),
  'ignores Range': ignoringRanges,
  'ignores Range and compresses': async (target, init) =>
    edited(await ignoringRanges(target, init), headers => headers.set('content-length', '20')),
  'hides headers from CORS': hiding('content-range', 'etag'),
  'gives no lengths at all': hiding('content-range', 'content-length', 'etag', 'last-modified'),
  'answers 403 for a missing file': whenMissing(
    () => new Response('<Error><Code>AccessDenied</Code></Error>', { status: 403 }),
  ),
  'answers 200 with a page for a missing file': whenMissing(page),
  'sends at most 256 kB of a range': (target, init) => {
    const [, start, end] = /(\d+)-(\d+)/.exec(init.headers.range) ?? []
    return fetch(target, start ? { headers: { range: `bytes=${start}-${Math.min(end, +start + 256_000)}` } } : init)
  },
}

for (const [quirk, bent] of Object.entries(QUIRKS)) {
  test(`a host that ${quirk} gives the newest rows`, async () => {
    const storage = { fetch: bent }
    for (const format of NAMES) {
      const table = await openTable(`${url}/a%20b/${format}/`, { storage })
      assert.deepEqual(await idsOf(table.scan({ columns: ['id'] })), IDS, format)
      assert.deepEqual(await idsOf((await table.refresh()).scan()), IDS, format)
    }
    await assertRefused(openTable(`${url}/nothing`, { storage }), 'NOT_FOUND', /no Delta, Iceberg or Hudi table/)
  })
}

test('a scan fetches a file once from a host that ignores Range', async () => {
  const scan = (await openTable(`${url}/a b/iceberg`, { storage: { fetch: ignoringRanges } })).scan({
    filter: 'id >= 100',
  })
  await scan.toIPC()
  assert.ok(scan.metrics.bytes < 1.2 * 30 * 100_000, `${scan.metrics.bytes} bytes`)
})

test("the query of the table's URL goes with each request, and into no result or message", async () => {
  const [targets, events] = [[], []]
  const guarded = (target, init) => targets.push(target) && fetch(target, init)
  const storage = { fetch: guarded, onRequest: event => events.push(event) }
  const table = await openTable(`${url}/a b/delta?sig=hunter2%2B&v=1`, { storage })
  const shown = [await table.scan().plan(), await table.files(), table.location, await idsOf(table.scan()), events]
  const error = await openTable(`${url}/nothing?sig=hunter2%2B&v=1`, { storage }).catch(error => error)
  assert.ok(targets.every(target => target.endsWith('?sig=hunter2%2B&v=1')))
  assert.ok(!JSON.stringify([shown, error.message]).includes('hunter2'))
})

test('a page or the wrong range in place of a data file is an error that names it', async () => {
  const onData = reply => (target, init) =>
    /part=.*\.parquet/.test(target) ? reply(target, init) : fetch(target, init)
  const read = reply => readIds(`${url}/a b/delta`, { fetch: onData(reply) })
  await assertRefused(read(page), 'NOT_FOUND', /\.parquet.*HTML page/)
  const shifted = async (target, init) => edited(await fetch(target, init), h => h.set('content-range', 'bytes 7-9/99'))
  await assertRefused(read(shifted), 'NETWORK', /other bytes of .*\.parquet/)
})

test('a reply that breaks off is fetched again', async () => {
  const tried = new Set()
  const breaking = await host(async (request, response) => {
    const { range } = request.headers
    const reply = await fetch(url + request.url, { headers: range && { range } })
    const body = Buffer.from(await reply.arrayBuffer())
    response.writeHead(reply.status, Object.fromEntries(reply.headers))
    if (tried.has(request.url + range)) return response.end(body)
    tried.add(request.url + range)
    response.write(body.subarray(0, body.length >> 1), () => response.destroy())
  })
  assert.deepEqual(await readIds(`${breaking.url}/a b/iceberg`), IDS)
})

test('a metadata file without end is refused', async () => {
  const megabyte = new Uint8Array(1 << 20)
  const endless = () => new Response(new ReadableStream({ pull: controller => controller.enqueue(megabyte) }))
  await assertRefused(
    openTable(`${url}/t/v1.metadata.json`, { storage: { fetch: endless } }),
    'LIMIT',
    /v1.metadata.json.*48 MB/,
  )
  // Iceberg's large metadata is read in ranges, which starts with a request for its end.
  const asIceberg = { format: 'iceberg', storage: { fetch: endless } }
  await assertRefused(openTable(`${url}/t/v1.metadata.json`, asIceberg), 'LIMIT', /v1.metadata.json.*512 MB/)
})

test('a static host takes no writes', async () => {
  const table = await openTable(`${url}/a b/delta`)
  await assertRefused(table.append([{ id: 0 }]), 'UNSUPPORTED', /405/)
})

test('Retry-After is heeded, and retries end', async () => {
  const times = []
  const busy = () => times.push(performance.now()) && new Response('', { status: 429, headers: { 'retry-after': '1' } })
  await assertRefused(
    openTable(`${url}/t/v1.metadata.json`, { format: 'iceberg', storage: { fetch: busy, maxRetries: 1 } }),
    'NETWORK',
    /429/,
  )
  assert.equal(times.length, 2)
  assert.ok(times[1] - times[0] > 900)
})
