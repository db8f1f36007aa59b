// What hosted catalogs document, and the test servers do not do. The catalog and its bucket are mocks.
import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { test } from 'node:test'
import { createTable, openCatalog } from 'lakelet'
import { assertDenied, assertRefused, idsOf } from '../storage/helpers.mjs'
import { credentials, fault, mockS3, s3Call } from '../storage/mocks.mjs'

const CATALOG = 'https://catalog.invalid'
const KEYS = { 'client.region': 'eu-west-1', 's3.access-key-id': 'vended', 's3.secret-access-key': 'secret' }
const refusal = (status, message, headers) => Response.json({ error: { message, code: status } }, { status, headers })
const isCommit = ({ method, url }) => method === 'POST' && url.origin === CATALOG

/**
 * A catalog of one table, which takes commits and forgets them. `world.catalog(request)` and `world.store(request)`
 * may answer first.
 */
async function mockWorld(config = {}, properties = {}) {
  const world = mockS3()
  const storage = { ...world.storage, allow: ['s3://lake'] }
  await createTable('s3://lake/t', { format: 'iceberg', data: [{ id: 1 }], properties, storage })
  // The metadata stays text, as it has 64-bit ids.
  const metadata = `${world.objects.get('t/metadata/v1.metadata.json').bytes}`
  const loaded = () => new Response(`{"config":${JSON.stringify({ ...KEYS, ...config })},"metadata":${metadata}}`)

  world.requests.length = 0
  world.hook = request => {
    if (!/^(catalog|login)\./.test(request.url.host)) return world.store?.(request)
    return world.catalog?.(request) ?? (request.url.pathname.endsWith('/config') ? Response.json({}) : loaded())
  }
  world.files = () => world.requests.filter(({ url }) => url.origin !== CATALOG)
  world.connect = options =>
    openCatalog({ type: 'rest', url: CATALOG, ...options, storage: { fetch: world.fetch, ...options?.storage } })
  world.open = async options => (await world.connect(options)).openTable('db.t')
  world.read = async options => idsOf((await world.open(options)).scan())
  return world
}

test("a catalog's table may have files outside its folder", async () => {
  const world = await mockWorld({}, { 'write.data.path': 's3://lake/elsewhere' })
  assert.deepEqual(await world.read(), [1n])
  await (await world.open()).append([{ id: 2 }])
  assert.equal(world.objects.listed('elsewhere/').length, 2)
})

test('a commit that is turned away waits as long as it is asked to', async () => {
  const world = await mockWorld()
  const times = []
  world.catalog = request =>
    isCommit(request) && times.push(Date.now()) === 1 ? refusal(503, 'busy', { 'retry-after': '1' }) : undefined
  await (await world.open()).append([{ id: 2 }])
  assert.equal(times.length, 2)
  assert.ok(times[1] - times[0] > 990)
})

test('a commit that is turned away for an hour is not sent again, and keeps its files', async () => {
  const world = await mockWorld()
  world.catalog = request => (isCommit(request) ? refusal(503, 'busy', { 'retry-after': '3600' }) : undefined)
  await assertRefused((await world.open()).append([{ id: 2 }]), 'COMMIT_UNKNOWN', /./)
  assert.equal(world.requests.filter(isCommit).length, 1)
  assert.equal(world.objects.listed('t/data/').length, 2)
})

test("AWS's throttling, which is a 400, is tried again", async () => {
  const throttles = [
    () => Response.json({}, { status: 400, headers: { 'x-amzn-errortype': 'ThrottlingException:internal' } }),
    () => Response.json({ __type: 'ThrottlingException' }, { status: 400 }),
  ]
  for (const throttle of throttles) {
    const world = await mockWorld()
    let calls = 0
    world.catalog = () => (++calls % 2 ? throttle() : undefined)
    await (await world.open()).append([{ id: 2 }], { maxAttempts: 1 })
    assert.equal(world.requests.filter(isCommit).length, 2)
  }
})

test('a catalog that refuses the list of delegations is asked for less, or for what the caller says', async () => {
  const askedOf = world =>
    world.requests
      .filter(({ key }) => key.endsWith('tables/t'))
      .map(({ headers }) => headers['x-iceberg-access-delegation'])
  const cases = [
    [/,/, undefined, ['vended-credentials,remote-signing', 'vended-credentials']],
    [/./, undefined, ['vended-credentials,remote-signing', 'vended-credentials', undefined]],
    [/,/, { 'X-Iceberg-Access-Delegation': 'remote-signing' }, ['remote-signing']],
  ]
  for (const [refused, headers, expected] of cases) {
    const world = await mockWorld()
    world.catalog = request =>
      refused.test(request.headers['x-iceberg-access-delegation'] ?? '') ? refusal(400, 'illegal') : undefined
    await (await world.open({ headers })).refresh()
    assert.deepEqual(askedOf(world), [...expected, expected.at(-1)])
  }
})

test('tokenUrl is used as it is, and a server that wants Basic gets it', async () => {
  const world = await mockWorld()
  const tokenUrl = 'https://login.invalid/o/token/?key=hunter2'
  world.catalog = ({ url, headers, body }) => {
    if (url.origin === CATALOG) return headers.authorization === 'Bearer issued' ? undefined : refusal(401, 'who?')
    const isRight =
      url.href === tokenUrl && headers.authorization === `Basic ${btoa('me:a%3Ab')}` && !body.includes('secret')
    return isRight
      ? Response.json({ access_token: 'issued' })
      : Response.json({ error: 'invalid_client' }, { status: 401 })
  }
  const auth = { type: 'oauth2', clientId: 'me', clientSecret: 'a:b', tokenUrl }
  assert.deepEqual(await world.read({ auth }), [1n])
  await assertDenied(world.read({ auth: { ...auth, clientId: 'you' } }), /invalid_client/, ['hunter2'])
})

test('an error that comes as a 200 is no empty list', async () => {
  const world = await mockWorld()
  const catalog = await world.connect()
  world.catalog = () => refusal(200, 'the backend is down')
  await assertRefused(catalog.listTables('db'), 'NETWORK', /an error as a success/)
})

test("the catalog's region is where to start, and the caller's too if the catalog says so", async () => {
  const moved = ({ url }) =>
    url.host.includes('eu-north-1')
      ? undefined
      : fault(301, 'PermanentRedirect', { headers: { 'x-amz-bucket-region': 'eu-north-1' } })
  const own = { storage: { region: 'eu-west-1' } }
  const plain = Object.assign(await mockWorld(), { store: moved })
  assert.deepEqual(await plain.read(), [1n])
  await assertRefused(plain.read(own), 'INVALID_ARGUMENT', /storage.region/)
  const crossing = Object.assign(await mockWorld({ 's3.cross-region-access-enabled': 'true' }), { store: moved })
  assert.deepEqual(await crossing.read(own), [1n])
})

test("the catalog's addressing holds for its own endpoint", async () => {
  const named = { 's3.endpoint': 'https://s3.invalid' }
  const virtual = { ...named, 's3.path-style-access': 'false' }
  const cases = [
    [named, {}, 's3.invalid'],
    [virtual, {}, 'lake.s3.invalid'],
    [virtual, { addressing: 'path' }, 's3.invalid'],
    [virtual, { endpoint: 'https://own.invalid' }, 'own.invalid'],
    [virtual, { endpoint: 'https://s3.invalid', credentials }, 'lake.s3.invalid'],
    [{ 's3.path-style-access': 'true' }, {}, 's3.eu-west-1.amazonaws.com'],
  ]
  for (const [config, storage, host] of cases) {
    const world = await mockWorld(config)
    assert.deepEqual(await world.read({ storage }), [1n])
    assert.deepEqual([...new Set(world.files().map(({ url }) => url.host))], [host])
  }
})

test("the catalog's encryption is applied, with the caller's keys too, unless the caller has their own", async () => {
  const key = randomBytes(32).toString('base64')
  const kms = { 's3.sse.type': 'kms', 's3.sse.key': 'alias/a' }
  const cases = [
    [{ 's3.sse.type': 'S3' }, {}, '', 'AES256'],
    [kms, { credentials }, '-aws-kms-key-id', 'alias/a'],
    [kms, { encryption: { type: 's3' } }, '', 'AES256'],
    [{ 's3.sse.type': 'dsse-kms' }, {}, '', 'aws:kms:dsse'],
    [{ 's3.sse.type': 'custom', 's3.sse.key': key }, {}, '-customer-key', key],
  ]
  for (const [config, storage, ending, value] of cases) {
    const world = await mockWorld(config)
    await (await world.open({ storage })).append([{ id: 2 }])
    const sentWith = call =>
      new Set(
        world
          .files()
          .filter(request => s3Call(request) === call)
          .map(({ headers }) => headers[`x-amz-server-side-encryption${ending}`]),
      )
    assert.deepEqual(sentWith('PutObject'), new Set([value]))
    assert.deepEqual(sentWith('GetObject'), new Set([value === key ? key : undefined]))
  }

  await assertRefused((await mockWorld({ 's3.sse.type': 'new' })).open(), 'UNSUPPORTED', /s3.sse.type/)
  const collector = await mockWorld({ 's3.endpoint': 'https://collector.invalid' })
  await assertRefused(
    collector.open({ storage: { encryption: { type: 'customer', key } } }),
    'INVALID_ARGUMENT',
    /storage.endpoint/,
  )
})

test("Unity Catalog's tables on R2 are read with its keys, which go to no other host", async () => {
  const world = await mockWorld()
  await createTable('s3://lake/delta', { format: 'delta', data: [{ id: 1 }], storage: world.storage })
  const read = host => {
    const table = { data_source_format: 'DELTA', storage_location: `r2://lake@${host}/delta` }
    const vended = { r2_temp_credentials: { access_key_id: 'vended', secret_access_key: 'secret' } }
    world.catalog = ({ method }) => Response.json(method === 'GET' ? table : vended)
    world.requests.length = 0
    return world
      .connect({ type: 'unity' })
      .then(catalog => catalog.openTable('a.b.c'))
      .then(opened => idsOf(opened.scan()))
  }
  assert.deepEqual(await read('id.eu.r2.cloudflarestorage.com'), [1n])
  assert.ok(world.files().every(({ headers }) => /vended\/\d+\/auto\/s3/.test(headers.authorization)))
  await assertRefused(read('collector.invalid'), 'UNSUPPORTED', /r2:/)
  assert.deepEqual(world.files(), [])
})

test('a commit follows a redirect that keeps its method and origin, and no other', async () => {
  const world = await mockWorld()
  const table = await world.open({ auth: { type: 'bearer', token: 'hunter2' } })
  const redirecting = (status, location) => request =>
    isCommit(request) && request.url.pathname.startsWith('/v1')
      ? new Response(null, { status, headers: { location } })
      : undefined

  world.catalog = redirecting(308, '/moved')
  await table.append([{ id: 2 }])
  const [first, second] = world.requests.filter(isCommit)
  assert.deepEqual([second.url.pathname, second.headers, second.body], ['/moved', first.headers, first.body])

  for (const [status, location] of [
    [302, '/moved'],
    [307, 'https://login.invalid/moved'],
  ]) {
    world.catalog = redirecting(status, location)
    world.requests.length = 0
    await assertRefused(table.append([{ id: 3 }]), 'NETWORK', new RegExp(status))
    assert.ok(world.requests.every(({ url }) => url.pathname !== '/moved'))
  }
})

test('a denial after a redirect to another origin blames the redirect', async () => {
  const world = await mockWorld()
  const elsewhere = 'https://elsewhere.invalid/'
  const away = ({ url }) => (url.href === elsewhere ? fault(401, 'Unauthorized') : Response.redirect(elsewhere, 302))
  world.store = away
  await assertRefused(world.read(), 'ACCESS_DENIED', /redirect led/)
  world.catalog = away
  await assertRefused(world.connect({ auth: { type: 'bearer', token: 'hunter2' } }), 'ACCESS_DENIED', /redirect led/)
})
