// What S3 and its kin document, and SeaweedFS does not do. The bucket is a mock.
import assert from 'node:assert/strict'
import { randomBytes, randomUUID } from 'node:crypto'
import { test } from 'node:test'
import { createTable, openTable } from 'lakelet'
import { FORMATS } from '../support/sites.mjs'
import { assertDenied, assertRefused, exerciseUpload, range, readIds } from './helpers.mjs'
import { credentials, fault, md5, mockS3, s3Call, s3Page } from './mocks.mjs'

const TABLE = 's3://lake/t'
const DEFINITION = { schema: { id: 'int', p: 'string' }, primaryKey: 'id', partitionBy: ['p'] }
const FORCED = { retainHours: 0, force: true }

/** A bucket with a table of `commits` commits, each of one row. */
async function bucketWith(format, commits = 1, properties = {}) {
  const bucket = mockS3()
  const options = { format, ...DEFINITION, properties, data: [{ id: 0, p: 'a' }], storage: bucket.storage }
  bucket.table = await createTable(TABLE, options)
  for (const id of range(commits).slice(1)) await bucket.table.append([{ id, p: 'a' }])
  bucket.requests.length = 0
  return bucket
}

/** Answers the first request of a kind with `reply`. */
function once(call, reply) {
  let isDue = true
  return request => {
    if (!isDue || s3Call(request) !== call) return undefined
    isDue = false
    return reply()
  }
}

/** Lists in pages of three. `pageOf(entries, query)` gives `{ start, ending(last) }`. */
const paging =
  pageOf =>
  ({ query }, { objects }) => {
    if (!query.has('list-type')) return undefined
    const entries = objects.listed(query.get('prefix'), query.get('delimiter'))
    const { start, ending } = pageOf(entries, query)
    const page = entries.slice(start, start + 3)
    return s3Page(
      page,
      start + 3 < entries.length ? `<IsTruncated>true</IsTruncated>${ending(page.at(-1))}` : undefined,
    )
  }

const afterKey = (entries, key) => entries.filter(({ name }) => name <= (key ?? '')).length

const PAGINGS = {
  'knows only markers': paging((entries, query) => ({
    start: afterKey(entries, query.get('marker')),
    ending: last => `<NextMarker>${last.name}</NextMarker>`,
  })),
  'gives neither token nor marker': paging((entries, query) => ({
    start: afterKey(entries, query.get('start-after')),
    ending: () => '',
  })),
  'neither sorts nor takes start-after': paging((entries, query) => {
    entries.reverse()
    const start = Number(query.get('continuation-token'))
    return { start, ending: () => `<NextContinuationToken>${start + 3}</NextContinuationToken>` }
  }),
  'refuses start-after': ({ query }) => (query.has('start-after') ? fault(400, 'InvalidRequest') : undefined),
  'ignores the delimiter': ({ query }, { objects }) =>
    query.has('list-type') ? s3Page(objects.listed(query.get('prefix'))) : undefined,
}

for (const format of FORMATS) {
  test(`a ${format} table is whole, however the store pages`, async () => {
    const bucket = await bucketWith(format, 8, format === 'delta' ? { 'delta.checkpointInterval': '3' } : {})
    bucket.objects.delete('t/metadata/version-hint.text')
    for (const [name, hook] of Object.entries(PAGINGS)) {
      bucket.hook = hook
      assert.deepEqual(await readIds(TABLE, bucket.storage), range(8), name)
    }
  })

  test(`folder markers are no files of a ${format} table, and odd keys are`, async () => {
    const { table, objects, storage } = await bucketWith(format)
    const markers = [...objects.keys()].flatMap(key =>
      Array.from(key.matchAll(/\//g), ({ index }) => key.slice(0, index)),
    )
    for (const folder of markers) for (const ending of ['/', '_$folder$']) objects.put(folder + ending)
    assert.deepEqual(
      (await table.vacuum({ ...FORCED, dryRun: true })).files.filter(name => !objects.has(`t/${name}`)),
      [],
    )
    await table.vacuum(FORCED)
    assert.ok(markers.every(folder => objects.has(`${folder}/`) && objects.has(`${folder}_$folder$`)))

    for (const key of ['t//x', 't/_delta_log//x', 't/metadata//x', 't/.hoodie/timeline//x', 't/p=a//x']) {
      if (objects.listed(key.slice(0, -2)).length > 0) objects.put(key)
    }
    await (await openTable(TABLE, { storage })).append([{ id: 1, p: 'a' }])
    await table.vacuum(FORCED)
    assert.deepEqual(await readIds(TABLE, storage), [0, 1])
  })
}

test('a key is listed as it is spelt', async () => {
  const { table, objects } = await bucketWith('delta')
  const names = [`p=a//part-${randomUUID()}.parquet`, `p= a & <b> /part-${randomUUID()}.parquet`]
  for (const name of names) objects.put(`t/${name}`)
  const { files } = await table.vacuum({ ...FORCED, dryRun: true })
  assert.deepEqual(files.filter(name => name.startsWith('p=')).sort(), names.sort())
})

test('a listing that cannot go on, or goes in a circle, is an error', async () => {
  const bucket = await bucketWith('delta')
  const endings = [() => '', token => `<NextContinuationToken>${token === 'a' ? 'b' : 'a'}</NextContinuationToken>`]
  for (const ending of endings) {
    bucket.hook = ({ query }) =>
      query.has('list-type')
        ? s3Page([], `<IsTruncated>true</IsTruncated>${ending(query.get('continuation-token'))}`)
        : undefined
    await assertRefused(readIds(TABLE, bucket.storage), 'NETWORK', /listing/)
  }
})

const FALSE_SUCCESSES = {
  'an error': () => fault(200, 'InternalError'),
  'only white space': () => new Response('<?xml version="1.0"?>\n  '),
  'a cut document': () => new Response('<ListBucketResult><IsTruncated>false</IsTruncated>'),
}

test('a 200 is not taken for a listing or an upload unless its body says so', async () => {
  for (const reply of Object.values(FALSE_SUCCESSES)) {
    const bucket = await bucketWith('delta', 2)
    bucket.hook = request => (s3Call(request) === 'ListObjects' ? reply() : undefined)
    await assertRefused(readIds(TABLE, { ...bucket.storage, maxRetries: 1 }), 'NETWORK', /Cannot list/)

    const hooks = [once('CreateMultipartUpload', reply), once('CompleteMultipartUpload', reply)]
    bucket.hook = request => hooks.map(hook => hook(request)).find(Boolean)
    await exerciseUpload('s3://lake/large', bucket.storage)
  }
})

test('a write or read that only looks done is tried again', async () => {
  const cases = [
    ['PutObject', () => fault(200, 'InternalError')],
    ['PutObject', () => new Response('', { status: 202 })],
    ['PutObject', () => fault(400, 'KMS.ThrottlingException')],
    ['PutObject', () => fault(400, 'BadDigest')],
    ['GetObject', () => new Response('', { status: 202 })],
    ['GetObject', () => new Response('PAR1', { headers: { 'content-length': '900' } })],
  ]
  for (const [call, reply] of cases) {
    const bucket = await bucketWith('delta')
    const hook = once(call, reply)
    bucket.hook = request => (request.key.endsWith('.parquet') ? hook(request) : undefined)
    await bucket.table.append([{ id: 1, p: 'a' }])
    assert.deepEqual(await readIds(TABLE, bucket.storage), [0, 1])
  }
})

test('a bucket that asks for checksums gets them, with parts too', async () => {
  const bucket = mockS3(({ method, headers, body }) => {
    if (method !== 'PUT' || headers['content-md5'] === md5(body)) return undefined
    return fault(400, 'InvalidRequest', { text: 'Content-MD5 OR x-amz-checksum- HTTP header is required' })
  })
  const events = await exerciseUpload(TABLE, bucket.storage)
  assert.equal(events.filter(({ status }) => status === 400).length, 1)
})

test("a redirect to the bucket's region is signed anew, for reads and writes", async () => {
  const regional = 'lake.s3.eu-west-1.amazonaws.com'
  const redirects = [
    () => fault(307, 'TemporaryRedirect', { headers: { location: 'https://lake.s3-eu-west-1.amazonaws.com/' } }),
    () => fault(301, 'PermanentRedirect', { headers: { 'x-amz-bucket-region': 'eu-west-1' } }),
    () =>
      new Response(`<Error><Code>PermanentRedirect</Code><Endpoint>${regional}</Endpoint></Error>`, { status: 301 }),
  ]
  for (const redirect of redirects) {
    const { fetch } = mockS3(({ url, headers }) => {
      if (url.host === 'lake.s3.amazonaws.com') return redirect()
      return url.host === regional && headers.authorization?.includes('/eu-west-1/')
        ? undefined
        : fault(403, 'AccessDenied')
    })
    await createTable(TABLE, { format: 'delta', data: [{ id: 1 }], storage: { fetch, credentials } })
    assert.deepEqual(await readIds(TABLE, { fetch, credentials }), [1n])
  }
})

test('addressing says where the name of the bucket goes', async () => {
  const cases = [
    [TABLE, { addressing: 'path' }, 'https://s3.eu-west-1.amazonaws.com/lake/'],
    [TABLE, { endpoint: 'https://s3.invalid:9/a', addressing: 'virtual-hosted' }, 'https://lake.s3.invalid:9/a/'],
    [TABLE, { endpoint: 'http://127.0.0.1:1', addressing: 'virtual-hosted' }, 'http://127.0.0.1:1/lake/'],
    [TABLE, { endpoint: 'https://oss-eu-central-1.aliyuncs.com' }, 'https://lake.oss-eu-central-1.aliyuncs.com/'],
    ['s3://my.lake/t', { addressing: 'virtual-hosted' }, 'https://my.lake.s3.eu-west-1.amazonaws.com/'],
    [
      's3://a--euw1-az1--x-s3/t',
      {},
      'https://a--euw1-az1--x-s3.s3express-euw1-az1.eu-west-1.amazonaws.com/',
      'eu-west-1/s3express',
    ],
    ['r2://lake@id.r2.cloudflarestorage.com/t', {}, 'https://id.r2.cloudflarestorage.com/lake/', 'auto/s3'],
  ]
  for (const [location, options, base, scope = 'eu-west-1/s3'] of cases) {
    const { storage, requests } = mockS3()
    await assertRefused(readIds(location, { ...storage, ...options }), 'NOT_FOUND', /no Delta/)
    assert.ok(
      requests.some(({ url }) => url.href === `${base}t/_delta_log/_last_checkpoint`),
      base,
    )
    assert.ok(
      requests.every(({ headers }) => headers.authorization.includes(`/${scope}/aws4_request`)),
      scope,
    )
  }
})

test('a store that refuses the path style gets the other, unless the caller insists', async () => {
  const bucket = await bucketWith('delta')
  bucket.hook = ({ url }) => (url.host === 's3.invalid' ? fault(403, 'SecondLevelDomainForbidden') : undefined)
  const storage = { ...bucket.storage, endpoint: 'https://s3.invalid' }
  assert.deepEqual(await readIds(TABLE, storage), [0])
  await assertRefused(readIds(TABLE, { ...storage, addressing: 'path' }), 'ACCESS_DENIED', /storage.addressing/)
})

const KEY = randomBytes(32)
const CUSTOMER = { type: 'customer', key: KEY.toString('base64') }
const CREATING = ['CreateMultipartUpload', 'PutObject']
const ENCRYPTIONS = [
  [{ type: 's3' }, { '': 'AES256' }, CREATING],
  [{ type: 'kms' }, { '': 'aws:kms' }, CREATING],
  [{ type: 'kms', key: 'alias/a' }, { '': 'aws:kms', '-aws-kms-key-id': 'alias/a' }, CREATING],
  [
    CUSTOMER,
    { '-customer-algorithm': 'AES256', '-customer-key': CUSTOMER.key, '-customer-key-md5': md5(KEY) },
    [...CREATING, 'UploadPart', 'CompleteMultipartUpload', 'GetObject'],
  ],
]

for (const [encryption, expected, calls] of ENCRYPTIONS) {
  test(`encryption of type ${encryption.type}${encryption.key ? ' with a key' : ''} goes with just the requests that take it`, async () => {
    const bucket = mockS3()
    const storage = { ...bucket.storage, encryption }
    await exerciseUpload(TABLE, storage)
    const table = await openTable(TABLE, { storage })
    await table.delete('TRUE')
    await table.vacuum(FORCED)

    for (const request of bucket.requests) {
      const sent = Object.entries(request.headers).filter(([name]) => name.includes('encryption'))
      const byEnding = sent.map(([name, value]) => [name.replace('x-amz-server-side-encryption', ''), value])
      assert.deepEqual(Object.fromEntries(byEnding), calls.includes(s3Call(request)) ? expected : {}, s3Call(request))
      assert.ok(sent.every(([name]) => request.headers.authorization.includes(name)))
    }
    assert.ok(calls.every(call => bucket.requests.some(request => s3Call(request) === call)))
  })
}

test("a customer's key follows no redirect, and encryption is never left out in silence", async () => {
  const bucket = await bucketWith('delta')
  bucket.hook = ({ url }) =>
    url.host === 'lake.mirror.invalid'
      ? undefined
      : Response.redirect(`https://lake.mirror.invalid${url.pathname}${url.search}`, 302)
  assert.deepEqual(await readIds(TABLE, { ...bucket.storage, encryption: CUSTOMER }), [0])
  assert.ok(!JSON.stringify(bucket.requests.filter(({ url }) => url.host.includes('mirror'))).includes(CUSTOMER.key))

  for (const location of ['memory://sse/t', 'gs://lake/new']) {
    const storage = { fetch: mockS3().fetch, encryption: { type: 's3' } }
    await assertRefused(
      createTable(location, { format: 'delta', data: [{ id: 1 }], storage }),
      'UNSUPPORTED',
      /storage.encryption/,
    )
  }
  for (const encryption of [
    's3',
    { type: 'aes' },
    { type: 's3', key: 'hunter2' },
    { type: 'customer', key: 'hunter2' },
  ]) {
    await assertDenied(readIds(TABLE, { ...bucket.storage, encryption }), /encryption/, ['hunter2'], 'INVALID_ARGUMENT')
  }
})

test('a wait that is too long for a call is reported, and not cut short', async () => {
  const serverTime = Date.UTC(2001, 0, 1)
  const byDate = {
    date: new Date(serverTime).toUTCString(),
    'retry-after': new Date(serverTime + 600_000).toUTCString(),
  }
  for (const headers of [{ 'retry-after': '600' }, byDate]) {
    const { storage, requests } = mockS3(() => fault(503, 'SlowDown', { headers }))
    await assertRefused(readIds(`${TABLE}/metadata/v1.metadata.json`, storage), 'NETWORK', /600 seconds/)
    assert.equal(new Set(requests.map(({ url }) => url.href)).size, requests.length)
  }
})

for (const format of FORMATS) {
  test(`a Worker that runs out of subrequests in a ${format} append says so at once`, async () => {
    const counted = await bucketWith(format)
    await counted.table.append([{ id: 1, p: 'a' }])
    for (const cap of range(counted.requests.length)) {
      const bucket = await bucketWith(format)
      bucket.hook = () => {
        if (bucket.requests.length > cap) throw new Error('Too many subrequests by single Worker invocation.')
      }
      const error = await bucket.table.append([{ id: 1, p: 'a' }]).then(
        () => undefined,
        thrown => thrown,
      )
      // Iceberg needs a request after its commit, to see that the table is still the same one.
      const isUnconfirmed = bucket.objects.has('t/metadata/v2.metadata.json')
      const code = isUnconfirmed ? 'COMMIT_UNKNOWN' : 'LIMIT'
      if (error) assert.deepEqual([error.code, /subrequests/.test(error.message)], [code, true], `${cap}: ${error}`)
      bucket.hook = undefined
      assert.deepEqual(await readIds(TABLE, bucket.storage), error && !isUnconfirmed ? [0] : [0, 1])
    }
  })
}

test("a CDN's cached 404 hides no commit", async () => {
  for (const format of ['delta', 'iceberg']) {
    const bucket = await bucketWith(format, 2)
    if (format === 'iceberg') bucket.objects.put('t/metadata/version-hint.text', '1')
    for (const headers of [{ age: '30' }, { 'cf-cache-status': 'HIT' }]) {
      const isNewest = key => /00001\.json$|v2\.metadata/.test(key)
      bucket.hook = ({ key, url }) =>
        isNewest(key) && !url.search ? new Response('', { status: 404, headers }) : undefined
      assert.deepEqual(await readIds('https://lake.cdn.invalid/t', { fetch: bucket.fetch }), [0, 1])
    }
  }
})
