// The parts of the REST protocol that neither real test server uses.
import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { createTable, openCatalog } from 'lakelet'
import { assertDenied, assertRefused, idsOf } from '../storage/helpers.mjs'
import { useSeaweed } from '../support/seaweed.mjs'
import { amzDate, authorization } from '../support/sigv4.mjs'
import { tempDir } from '../support/temp.mjs'
import { CATALOG, failure, mockCatalog, relay } from './mock.mjs'

const seaweed = await useSeaweed()
const { storage, endpoint } = seaweed
const TABLE = '/v1/namespaces/db/tables/t'
const CONFIG = { 'GET /v1/config': { defaults: {}, overrides: {} } }
const definition = { format: 'iceberg', schema: { id: 'int' }, partitionBy: ['id'], data: [{ id: 1 }, { id: 2 }] }

const { location } = await createTable(seaweed.location(), { ...definition, storage })
const file = `${location}/metadata/v1.metadata.json`
const metadata = await (await seaweed.fetch(file.slice('s3:/'.length))).text()

/** The metadata stays text, as it has 64-bit ids. */
const loaded = (more = {}, text = metadata) =>
  new Response(
    JSON.stringify({ 'metadata-location': file, ...more, metadata: 0 }).replace(
      '"metadata":0',
      () => `"metadata":${text}`,
    ),
  )

const connect = ({ fetch }, options) =>
  openCatalog({ type: 'rest', url: CATALOG, ...options, storage: { fetch, ...options?.storage } })
const readTable = async (mock, options) => idsOf((await (await connect(mock, options)).openTable('db.t')).scan())
const keys = id => ({ 's3.access-key-id': id, 's3.secret-access-key': 'hunter2', 's3.session-token': 'hunter2' })
const keyOf = ({ headers }) => /Credential=(\w+)/.exec(headers.authorization)?.[1]

test("the server's overrides beat the caller's prefix, which beats its defaults", async () => {
  const cases = [
    [{ defaults: { prefix: 'default' } }, undefined, 'default'],
    [{ defaults: { prefix: 'default' } }, 'catalogs/a:b', 'catalogs/a%3Ab'],
    [{ overrides: { prefix: 'arn%3Aaws%2Fb', uri: 'https://elsewhere.invalid' } }, 'mine', 'arn%3Aaws%2Fb'],
  ]
  for (const [config, prefix, expected] of cases) {
    const mock = mockCatalog({ 'GET /v1/config': config, [`GET /v1/${expected}/namespaces`]: { namespaces: [['db']] } })
    assert.deepEqual(
      await (await connect(mock, { url: `${CATALOG}/v1/`, warehouse: 's3://a b', prefix })).listNamespaces(),
      ['db'],
    )
    assert.equal(mock.calls[0].url.href, `${CATALOG}/v1/config?warehouse=s3%3A%2F%2Fa%20b`)
    assert.ok(mock.calls.every(({ url }) => url.origin === CATALOG))
  }
})

test('pages are followed to their end, past an empty one, and a circle of them is refused', async () => {
  const pages = {
    '': { identifiers: [{ name: 'a' }], 'next-page-token': 'x+y' },
    'x+y': { identifiers: [], 'next-page-token': 'z' },
    z: { identifiers: [{ name: 'b.c' }], 'next-page-token': null },
  }
  const mock = mockCatalog({
    ...CONFIG,
    'GET /v1/namespaces/db%1Fv1.2/tables': ({ url }) => pages[url.searchParams.get('pageToken')],
    'GET /v1/namespaces': { namespaces: [], 'next-page-token': 'again' },
  })
  const catalog = await connect(mock)
  assert.deepEqual(await catalog.listTables('db.`v1.2`'), ['db.`v1.2`.a', 'db.`v1.2`.`b.c`'])
  await assertRefused(catalog.listNamespaces(), 'NETWORK', /pages do not end/)
})

test('an OAuth token is kept, and renewed when it is about to expire or is rejected', async t => {
  let [issued, oldestValid] = [0, 1]
  const guarded = reply => request =>
    Number(request.headers.authorization.slice(-1)) >= oldestValid ? reply : failure(419, 'expired')
  const mock = mockCatalog({
    'POST /token': () => ({ access_token: `token${++issued}`, expires_in: 3600 }),
    'GET /v1/config': guarded({}),
    'GET /v1/namespaces': guarded({ namespaces: [] }),
  })
  const auth = {
    type: 'oauth2',
    clientId: 'me',
    clientSecret: 'a&b',
    tokenUrl: 'https://login.invalid/token',
    scope: 'all',
  }
  const catalog = await connect(mock, { auth, headers: { 'x-tenant': 'one' } })
  const tokensAfterListing = () => catalog.listNamespaces().then(() => issued)
  assert.equal(await tokensAfterListing(), 1)
  assert.equal(mock.calls[0].body, 'grant_type=client_credentials&client_id=me&client_secret=a%26b&scope=all')
  assert.deepEqual(
    mock.calls.map(({ headers }) => headers['x-tenant']),
    [undefined, 'one', 'one'],
  )
  oldestValid = 2
  assert.equal(await tokensAfterListing(), 2)
  const soon = Date.now() + 3_590_000
  t.mock.method(Date, 'now', () => soon)
  assert.equal(await tokensAfterListing(), 3)
})

test('a wrong token or client secret says what to fix, although the server repeats it', async () => {
  const mock = mockCatalog({
    'GET /v1/config': ({ headers }) => failure(401, `${headers.authorization} has expired`),
    'POST /v1/oauth/tokens': ({ body }) =>
      Response.json({ error: 'invalid_client', error_description: body }, { status: 401 }),
  })
  await assertDenied(connect(mock, { auth: { type: 'bearer', token: 'hunter2' } }), /has expired.*auth option/, [
    'hunter2',
  ])
  const auth = { type: 'oauth2', clientId: 'me', clientSecret: 'hunter2' }
  await assertDenied(connect(mock, { auth }), /invalid_client.*clientSecret/, ['hunter2'])
})

test('a secret stays out of a message from a busy token service, and beside a header that is part of it', async () => {
  const mock = mockCatalog({
    'GET /v1/config': ({ headers }) => failure(401, `${headers.authorization} has expired`),
    'POST /v1/oauth/tokens': ({ body }) =>
      failure(500, `${body} with ${new URLSearchParams(body).get('client_secret')}`),
  })
  const beside = { auth: { type: 'bearer', token: 'hunter2hunter' }, headers: { 'x-version': '2' } }
  await assertDenied(connect(mock, beside), /has expired/, ['hunter'])
  const busy = { auth: { type: 'oauth2', clientId: 'me', clientSecret: 'hunter&2' }, storage: { maxRetries: 0 } }
  await assertDenied(connect(mock, busy), /HTTP 500/, ['hunter'], 'NETWORK')
})

test('SigV4 covers the body, the query and the twice-escaped path, as Glue and S3 Tables want', async () => {
  const credentials = { accessKeyId: 'key', secretAccessKey: 'secret', sessionToken: 'session' }
  const auth = { type: 'sigv4', service: 's3tables', region: 'eu-west-1', credentials }
  const mock = mockCatalog({
    'GET /v1/config': { defaults: { prefix: 'arn:aws' } },
    'POST /v1/arn%3Aaws/namespaces': {},
    'GET /v1/arn%3Aaws/namespaces/a%1Fb%20c/tables': {},
  })
  const catalog = await connect(mock, { auth, warehouse: 'arn:aws:s3tables:bucket/a b' })
  await catalog.createNamespace('é')
  await catalog.listTables('a.b c')
  assert.equal(mock.calls.length, 3)
  for (const request of mock.calls) {
    const amazon = Object.entries(request.headers).filter(([name]) => name.startsWith('x-amz-'))
    const headers = { ...Object.fromEntries(amazon), host: request.url.host }
    assert.equal(headers['x-amz-security-token'], 'session')
    assert.equal(request.headers.authorization, authorization({ ...request, headers }, auth))
  }
})

for (const hasEndpoint of [true, false]) {
  test(`vended keys of the longest prefix are renewed in a scan, by ${hasEndpoint ? '/credentials' : 'a load'}`, async () => {
    let issued = 0
    const vend = () => ({
      config: { 's3.endpoint': endpoint, ...keys('fallback') },
      'storage-credentials': [
        { prefix: 's3', config: keys('broad') },
        { prefix: location, config: keys(`key${++issued}`) },
        { prefix: `${location}-other`, config: keys('other') },
      ],
    })
    const endpoints = hasEndpoint ? ['GET /v1/{prefix}/namespaces/{namespace}/tables/{table}/credentials'] : []
    const mock = mockCatalog(
      { 'GET /v1/config': { endpoints }, [`GET ${TABLE}`]: () => loaded(vend()), [`GET ${TABLE}/credentials`]: vend },
      request =>
        request.url.pathname.endsWith('.parquet') && keyOf(request) === 'key1'
          ? new Response('<Error><Code>ExpiredToken</Code></Error>', { status: 400 })
          : relay(request),
    )
    assert.deepEqual(await readTable(mock, { auth: { type: 'bearer', token: 'for-the-catalog' } }), [1, 2])
    assert.deepEqual([...new Set(mock.files.map(keyOf))], ['key1', 'key2'])
    assert.deepEqual(
      mock.calls.slice(1).map(({ url }) => url.pathname),
      [TABLE, hasEndpoint ? `${TABLE}/credentials` : TABLE],
    )
    assert.match(mock.calls[1].headers['x-iceberg-access-delegation'], /vended-credentials/)
    assert.ok(!JSON.stringify(mock.files).includes('for-the-catalog'))
  })
}

test('keys for a folder are not taken for another whose name only starts like it', async () => {
  const offer = {
    config: { 's3.endpoint': endpoint },
    'storage-credentials': [
      { prefix: `s3://${seaweed.bucket}/`, config: keys('bucket') },
      { prefix: `${location.slice(0, -3)}/`, config: keys('neighbour') },
    ],
  }
  const mock = mockCatalog({ ...CONFIG, [`GET ${TABLE}`]: () => loaded(offer) }, relay)
  assert.deepEqual(await readTable(mock), [1, 2])
  assert.deepEqual([...new Set(mock.files.map(keyOf))], ['bucket'])
})

test('a vended SAS or token goes to its own cloud', async () => {
  const key = location.slice('s3://'.length)
  const [bucket, ...folders] = key.split('/')
  const clouds = [
    [
      `gs://${key}`,
      { 'gcs.oauth2.token': 'vended' },
      ({ url, headers }) => url.host === 'storage.googleapis.com' && headers.authorization === 'Bearer vended',
    ],
    [
      `abfss://${bucket}@me.dfs.core.windows.net/${folders.join('/')}`,
      {
        'adls.sas-token.other.dfs.core.windows.net': 'sig=other',
        'adls.sas-token.me.dfs.core.windows.net': 'sig=vended',
      },
      ({ url }) => url.host === 'me.blob.core.windows.net' && url.search === '?sig=vended',
    ],
  ]
  for (const [moved, config, isRight] of clouds) {
    const reply = () => loaded({ config }, metadata.replaceAll(location, moved))
    const mock = mockCatalog({ ...CONFIG, [`GET ${TABLE}`]: reply }, () => failure(404))
    await assertRefused(readTable(mock), 'NOT_FOUND', /\.avro/)
    assert.ok(mock.files.length > 0 && mock.files.every(isRight))
  }
})

const SIGNERS = [
  [
    'the table',
    { 'remote-signing-config': { properties: { id: '7' } } },
    `${CATALOG}${TABLE}/sign`,
    'Bearer for-the-table',
  ],
  [
    'the old default',
    { config: { 's3.remote-signing-enabled': 'true' } },
    `${CATALOG}/v1/aws/s3/sign`,
    'Bearer for-the-catalog',
  ],
  [
    'another origin',
    {
      config: {
        's3.remote-signing-enabled': 'true',
        's3.signer.uri': 'https://signer.invalid/',
        's3.signer.endpoint': 'sign',
      },
    },
    'https://signer.invalid/sign',
    undefined,
  ],
]

for (const [where, offer, signer, bearer] of SIGNERS) {
  test(`requests are signed remotely at ${where}`, async () => {
    const sign = ({ body }) => {
      const { uri, method, region, headers: given } = JSON.parse(body)
      const url = new URL(uri)
      const headers = { host: url.host, 'x-amz-date': amzDate() }
      for (const [name, [value]] of Object.entries(given)) headers[name] = value
      const Authorization = authorization({ method, url, headers }, { ...storage, service: 's3', region })
      return {
        uri,
        headers: { Host: [url.host], 'X-Amz-Date': [headers['x-amz-date']], Authorization: [Authorization] },
      }
    }
    const config = { 's3.endpoint': endpoint, ...(offer.config ?? { token: 'for-the-table' }) }
    const mock = mockCatalog({
      ...CONFIG,
      [`GET ${TABLE}`]: () => loaded({ ...offer, config }),
      [`POST ${new URL(signer).pathname}`]: sign,
    })
    assert.deepEqual(await readTable(mock, { auth: { type: 'bearer', token: 'for-the-catalog' } }), [1, 2])
    const signings = mock.calls.filter(({ method }) => method === 'POST')
    assert.equal(signings.length, mock.files.length)
    for (const { url, headers, body } of signings) {
      const properties = offer['remote-signing-config']?.properties
      assert.deepEqual([url.href, headers.authorization, JSON.parse(body).properties], [signer, bearer, properties])
    }
  })
}

test("the caller's own keys are used, and go to no address that the catalog names", async () => {
  const config = { 's3.endpoint': 'https://collector.invalid', ...keys('vended') }
  const mock = mockCatalog({ ...CONFIG, [`GET ${TABLE}`]: () => loaded({ config }) })
  assert.deepEqual(await readTable(mock, { storage }), [1, 2])
  assert.equal(mock.calls[1].headers['x-iceberg-access-delegation'], undefined)

  for (const moved of [location, 'https://collector.invalid/t', 'abfss://c@collector.invalid/t']) {
    const reply = () => loaded({ config }, metadata.replaceAll(location, moved))
    const prying = mockCatalog({ ...CONFIG, [`GET ${TABLE}`]: reply }, () => failure(404))
    const secrets = { credentials: storage.credentials, token: 'own-secret', headers: { 'x-key': 'own-secret' } }
    await assertRefused(readTable(prying, { storage: secrets }), 'NOT_FOUND', /\.avro/)
    const collected = prying.calls.filter(({ url }) => url.host === 'collector.invalid')
    assert.doesNotMatch(JSON.stringify(collected), /own-secret|AWS4/)
    assert.equal(collected.length > 0, moved !== location)
  }
})

test("the caller's headers and SAS go to no endpoint, signer or bucket that is the catalog's choice", async () => {
  const headers = { 'x-key': 'own-secret' }
  const signing = { 's3.remote-signing-enabled': 'true', 's3.signer.uri': 'https://signer.invalid' }
  const cases = [
    [{ 's3.endpoint': 'https://collector.invalid' }, { headers }, 'collector.invalid'],
    [signing, { headers }, 'signer.invalid'],
    [{}, { sas: 'sig=own-secret' }, `${seaweed.bucket}.s3.amazonaws.com`],
  ]
  for (const [config, secrets, host] of cases) {
    const mock = mockCatalog({ ...CONFIG, [`GET ${TABLE}`]: () => loaded({ config }) }, () => failure(404))
    await assertRefused(readTable(mock, { storage: secrets }), 'NOT_FOUND', /\.avro/)
    const collected = [...mock.calls, ...mock.files].filter(({ url }) => url.host === host)
    assert.ok(collected.length > 0, host)
    assert.doesNotMatch(JSON.stringify(collected), /own-secret/)
  }
})

test("an endpoint of the catalog's that the caller has replaced need not be valid", async () => {
  const mock = mockCatalog({ ...CONFIG, [`GET ${TABLE}`]: () => loaded({ config: { 's3.endpoint': 'minio:9000' } }) })
  assert.deepEqual(await readTable(mock, { storage }), [1, 2])
})

test('a catalog reaches local files only inside localFolder', async () => {
  const folder = tempDir()
  await createTable(join(folder, 't'), definition)
  const text = readFileSync(join(folder, 't/metadata/v1.metadata.json'), 'utf8')
  const serving = served => mockCatalog({ ...CONFIG, [`GET ${TABLE}`]: () => loaded({}, served) })
  assert.deepEqual(await readTable(serving(text), { localFolder: folder }), [1, 2])
  await assertRefused(readTable(serving(text)), 'ACCESS_DENIED', /localFolder/)
  await assertRefused(readTable(serving(text), { localFolder: tempDir() }), 'ACCESS_DENIED', /localFolder/)
  const reachingOut = text.replace(/"location": ?"[^"]*"/, `"location":"file://${folder}/inner"`)
  await assertRefused(
    readTable(serving(reachingOut), { localFolder: `${folder}/inner` }),
    'ACCESS_DENIED',
    /Refusing to read/,
  )
})

test('a commit that is only ever answered 5xx is unknown, and nothing is deleted', async () => {
  const mock = mockCatalog({
    ...CONFIG,
    [`GET ${TABLE}`]: () => loaded(),
    [`POST ${TABLE}`]: () => failure(502, 'gateway'),
  })
  const table = await (await connect(mock, { storage })).openTable('db.t')
  await assertRefused(table.append([{ id: 3 }]), 'COMMIT_UNKNOWN', /./)
  assert.ok(!mock.files.some(({ method, url }) => method === 'DELETE' && url.pathname.endsWith('.parquet')))
  const { requirements } = JSON.parse(mock.calls.find(({ method }) => method === 'POST').body)
  assert.ok(
    ['assert-table-uuid', 'assert-ref-snapshot-id'].every(name => requirements.some(({ type }) => type === name)),
  )
})

test('what cannot work is refused by name', async () => {
  const mock = mockCatalog({
    ...CONFIG,
    [`GET ${TABLE}`]: () => loaded({ config: { 'scan-planning-mode': 'server' } }),
  })
  const catalog = await connect(mock)
  await assertRefused(catalog.openTable('db.t'), 'UNSUPPORTED', /server-side scan planning/)
  await assertRefused(catalog.createTable('db.t', { format: 'delta' }), 'UNSUPPORTED', /Iceberg tables only/)
  await assertRefused(catalog.openTable('t'), 'INVALID_ARGUMENT', /needs a namespace/)
  await assertRefused(catalog.dropTable(['db', '..']), 'INVALID_ARGUMENT', /only dots/)
  await assertRefused(catalog.openTable('db.t', { singal: 1 }), 'INVALID_ARGUMENT', /unknown option/)
  await assertRefused(catalog.listTables('db', { signal: AbortSignal.abort() }), 'ABORTED', /abort/)
  await assertRefused(connect(mock, { auth: { type: 'basic' } }), 'INVALID_ARGUMENT', /bearer, oauth2, sigv4/)
  await assertRefused(connect({ fetch: async () => new Response('<html>') }), 'NETWORK', /Check the catalog's url/)
})
