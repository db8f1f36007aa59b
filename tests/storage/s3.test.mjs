// S3, against SeaweedFS. Faults are injected in front of it.
import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { test } from 'node:test'
import { createTable, openTable } from 'lakelet'
import { injectFaults } from '../support/faults.mjs'
import { useSeaweed } from '../support/seaweed.mjs'
import { FORMATS } from '../support/sites.mjs'
import { assertDenied, assertRefused, exerciseStore, exerciseUpload, idsOf, noise, range, readIds } from './helpers.mjs'

const { location, storage, endpoint, bucket, presign, fetch: signedFetch } = await useSeaweed()
const { credentials } = storage
const ONE_ROW = { format: 'delta', schema: { id: 'int' }, primaryKey: 'id', data: [{ id: 1 }] }
const existing = (await createTable(location(), { ...ONE_ROW, storage })).location

const s3Error = (status, code, text = '') =>
  new Response(`<Error><Code>${code}</Code><Message>${text}</Message></Error>`, { status })

test('signed requests hold every format', () => exerciseStore(location('a b+é'), storage))

test('presigned URLs hold every format, and a large file', async () => {
  const keyless = { endpoint, sign: async request => presign(request) }
  await exerciseStore(location('a b'), keyless)
  await exerciseUpload(location(), keyless)
})

test('a large file goes in equal parts, although the reply to each step is lost once', async () => {
  const tried = new Set()
  const { fetch } = injectFaults(({ method, url }) => {
    if (/upload/.test(url) && !tried.has(method + url) && tried.add(method + url)) return 'after'
  })
  const events = await exerciseUpload(location(), { ...storage, fetch })
  const parts = events.filter(({ method, status }) => method === 'PUT' && status === 200)
  assert.deepEqual(
    parts.map(({ bytes }) => bytes === 5 << 20),
    [true, true, false],
  )
})

test('a completion that answers 200 with an error is tried again', async () => {
  let completions = 0
  const failingOnce = (url, init) =>
    init.method === 'POST' && url.includes('uploadId') && ++completions === 1
      ? s3Error(200, 'InternalError')
      : fetch(url, init)
  await exerciseUpload(location(), { ...storage, fetch: failingOnce })
  assert.equal(completions, 2)
})

test('an aborted write gives up its upload', async () => {
  const stop = new AbortController()
  const faults = injectFaults(({ url }) => void (url.includes('partNumber=2') && stop.abort()))
  const place = location()
  const definition = { format: 'delta', schema: { id: 'int', noise: 'binary' } }
  const table = await createTable(place, { ...definition, storage: { ...storage, fetch: faults.fetch } })
  await assertRefused(table.append(noise(110, 100_000), { signal: stop.signal }), 'ABORTED', /abort/)
  assert.ok(faults.requests.some(({ method, url }) => method === 'DELETE' && url.includes('uploadId')))
  assert.deepEqual(await readIds(place, storage), [])
})

test('a listing goes on past 1,000 keys', async () => {
  const table = await createTable(location(), { ...ONE_ROW, storage })
  const folder = table.location.replace('s3:/', '')
  for (const start of range(21)) {
    await Promise.all(
      range(50).map(i => signedFetch(`${folder}/${start}-${i}-${randomUUID()}.parquet`, { method: 'PUT', body: '' })),
    )
  }
  const { files } = await table.vacuum({ retainHours: 0, force: true, dryRun: true })
  assert.equal(files.filter(file => /^\d+-\d+-.*\.parquet$/.test(file)).length, 1050)
})

test('a store that drops preconditions is refused before anything is committed', async () => {
  const careless = (url, init) => {
    const { 'if-none-match': _, 'if-match': __, ...headers } = init.headers
    return fetch(presign({ method: init.method, url }), { ...init, headers })
  }
  const table = await openTable(existing, { storage: { endpoint, fetch: careless } })
  await assertRefused(table.append([{ id: 2 }]), 'UNSUPPORTED', /If-None-Match.*singleWriter/)
  assert.deepEqual(await readIds(existing, storage), [1])
})

test("S3's 409 on a conditional write means another try, not another writer", async () => {
  const tried = new Set()
  const racing = (url, init) =>
    init.headers['if-none-match'] && !tried.has(url) && tried.add(url)
      ? s3Error(409, 'ConditionalRequestConflict')
      : fetch(url, init)
  for (const format of FORMATS) {
    const table = await createTable(location(), { ...ONE_ROW, format, storage: { ...storage, fetch: racing } })
    await table.append([{ id: 2 }], { maxAttempts: 1 })
    assert.deepEqual(await readIds(table.location, storage), [1, 2])
  }
})

test('a denial that follows a lost reply does not pass for a commit that failed', async () => {
  const place = location()
  await createTable(place, { ...ONE_ROW, storage })
  let isLost = false
  const faults = injectFaults(({ method, url }) => {
    if (isLost) return 403
    isLost = method === 'PUT' && url.endsWith('1.json')
    return isLost ? 'after' : undefined
  })
  const table = await openTable(place, { storage: { ...storage, fetch: faults.fetch } })
  await assertRefused(table.append([{ id: 2 }]), 'COMMIT_UNKNOWN', /./)
  assert.deepEqual(await readIds(place, storage), [1, 2])
})

test('credentials that the store rejects in the middle of a scan are replaced, once', async () => {
  const place = location()
  const data = range(40).map(id => ({ id, part: id }))
  await createTable(place, {
    format: 'delta',
    schema: { id: 'int', part: 'int' },
    partitionBy: ['part'],
    data,
    storage,
  })
  let [issued, files] = [0, 0]
  const expiring = (url, init) => {
    const hasExpired = url.includes('.parquet') && ++files > 5 && init.headers['x-amz-security-token'] === 'session-1'
    return hasExpired
      ? s3Error(400, 'ExpiredToken')
      : fetch(presign({ method: init.method, url: url }), {
          headers: init.headers.range && { range: init.headers.range },
        })
  }
  const provider = async () => ({ ...credentials, sessionToken: `session-${++issued}` })
  assert.deepEqual(await readIds(place, { endpoint, credentials: provider, fetch: expiring }), range(40))
  assert.equal(issued, 2)
})

test('credentials are replaced before they expire, and not sooner', async t => {
  let issued = 0
  const provider = () => ++issued && { ...credentials, expiration: new Date(Date.now() + 300_000) }
  const table = await openTable(existing, { storage: { ...storage, credentials: provider } })
  await table.refresh()
  assert.equal(issued, 1)
  const soon = Date.now() + 270_000
  t.mock.method(Date, 'now', () => soon)
  assert.deepEqual(await idsOf((await table.refresh()).scan()), [1])
  assert.equal(issued, 2)
})

test('wrong keys, an expired token and a missing bucket say what to fix, and hold no secret', async () => {
  const secrets = ['hunter2', credentials.secretAccessKey]
  const withKeys = keys => openTable(existing, { storage: { ...storage, credentials: { ...credentials, ...keys } } })
  await assertDenied(withKeys({ secretAccessKey: 'hunter2' }), /signature is wrong.*storage.credentials/, secrets)
  await assertDenied(withKeys({ accessKeyId: 'nobody' }), /no such access key.*storage.credentials/, secrets)
  await assertDenied(openTable(existing, { storage: { endpoint } }), /give storage.credentials/, secrets)

  const expired = {
    credentials: { ...credentials, sessionToken: 'hunter2' },
    fetch: () => s3Error(400, 'ExpiredToken', 'hunter2'),
  }
  await assertDenied(openTable(existing, { storage: { endpoint, ...expired } }), /have expired. Renew/, secrets)
  const failing = { endpoint, credentials: () => Promise.reject(new Error('hunter2')) }
  await assertDenied(openTable(existing, { storage: failing }), /storage: credentials failed/, secrets)

  const elsewhere = existing.replace(bucket, 'no-such-bucket')
  await assertDenied(openTable(elsewhere, { storage }), /bucket does not exist/, secrets, 'NOT_FOUND')
})

test('onRequest reports each try, as the metrics count them', async t => {
  const events = []
  const faults = injectFaults()
  const table = await openTable(existing, {
    storage: { ...storage, fetch: faults.fetch, onRequest: event => events.push(event) },
  })
  assert.ok(events.some(({ method, path }) => method === 'LIST' && path === `${existing}/_delta_log`))
  events.length = 0
  faults.rule = () => (events.length === 0 ? 503 : undefined)
  const scan = table.scan()
  await scan.toArray()
  const [failed, ...others] = events
  assert.equal(failed.status, 503)
  assert.ok(others.every(({ start, end, status }) => failed.end < start && start <= end && status < 300))
  assert.deepEqual(
    [scan.metrics.requests, scan.metrics.bytes],
    [events.length, events.reduce((sum, { bytes }) => sum + bytes, 0)],
  )

  const logged = t.mock.method(console, 'error', () => {})
  assert.deepEqual(await readIds(existing, { ...storage, onRequest: () => assert.fail() }), [1])
  assert.ok(logged.mock.callCount() > 0)
})
