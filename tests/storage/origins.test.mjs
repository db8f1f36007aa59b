// Where requests go, and what they carry. Cloud addresses end at an injected `fetch`.
import assert from 'node:assert/strict'
import { createHash } from 'node:crypto'
import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { createTable, folderStore, openTable, readTask } from 'lakelet'
import { useSeaweed } from '../support/seaweed.mjs'
import { filesUnder, tempDir } from '../support/temp.mjs'
import {
  assertDenied,
  assertRefused,
  exerciseStore,
  host,
  idsOf,
  readIds,
  servedFolder,
  tableNaming,
} from './helpers.mjs'

const { root, url } = await servedFolder({ listing: true })
const credentials = { accessKeyId: 'key', secretAccessKey: 'secret', sessionToken: 'hunter2' }
const SECRETS = { credentials, headers: { 'X-Key': 'hunter2' } }
const carriesSecret = request => /hunter2|AWS4/.test(JSON.stringify(request))

/** Serves `root`, and notes what it is asked. */
const mirror = () =>
  host(async (request, response) => {
    const { range } = request.headers
    const reply = await fetch(url + request.url, { headers: range && { range } })
    response.writeHead(reply.status, Object.fromEntries(reply.headers)).end(Buffer.from(await reply.arrayBuffer()))
  })

/** Stands in for AWS, with `root`'s folders as buckets. */
function amazon() {
  const seen = []
  const standIn = (target, { headers }) => {
    seen.push({ target, headers })
    const { host, pathname, search } = new URL(target)
    return fetch(`${url}/${host.split('.')[0]}${pathname}${search}`, {
      headers: headers.range && { range: headers.range },
    })
  }
  return { seen, fetch: standIn }
}

test('a file that the metadata places on another origin is fetched without any secret', async () => {
  const [home, other] = [await mirror(), await mirror()]
  await tableNaming(join(root, 'b/away'), name => `${other.url}/b/away/${name}`)
  const allow = [`${other.url}/b/away`]
  assert.deepEqual(await readIds('s3://b/away', { ...SECRETS, allow, endpoint: home.url }), [1n])
  const sign = () => ({ headers: { 'x-signature': 'hunter2' } })
  assert.deepEqual(await readIds(`${home.url}/b/away?sig=hunter2`, { ...SECRETS, allow, token: 'hunter2', sign }), [1n])
  assert.ok(home.seen.every(carriesSecret))
  assert.deepEqual(other.seen.map(carriesSecret), [false, false])
})

test('an allowed bucket on another origin gets a signature only if it asks for one, and never the headers', async () => {
  await createTable(join(root, 'other/t'), { format: 'delta', data: [{ id: 1 }] })
  const file = readdirSync(join(root, 'other/t')).find(name => name.endsWith('.parquet'))
  await tableNaming(join(root, 'b/beside'), () => `s3a://other/t/${file}`)
  const aws = amazon()
  const allow = ['s3://other/t']
  assert.deepEqual(await readIds('s3://b/beside', { ...SECRETS, allow, fetch: aws.fetch }), [1n])
  for (const request of aws.seen) assert.equal(carriesSecret(request), request.target.startsWith('https://b.s3.'))

  const closed = (target, init) =>
    init.headers.authorization ? aws.fetch(target, init) : new Response('', { status: 403 })
  assert.deepEqual(await readIds('s3://b/beside', { ...SECRETS, allow, fetch: closed }), [1n])
  assert.match(aws.seen.at(-1).target, /^https:..other.s3/)
  assert.equal(aws.seen.at(-1).headers['x-key'], undefined)

  const home = await mirror()
  assert.deepEqual(await readIds('s3://b/beside', { ...SECRETS, allow, endpoint: home.url }), [1n])
  assert.ok(home.seen.every(carriesSecret))
})

test("a path cannot put a host in a bucket's place", async () => {
  const aws = amazon()
  for (const [i, bucket] of ['127.0.0.1%23', 'x@127.0.0.1', '127.0.0.1:1%3F', '..'].entries()) {
    await tableNaming(join(root, `b/host${i}`), name => `s3://${bucket}/${name}`)
    await assertRefused(readIds(`s3://b/host${i}`, { ...SECRETS, fetch: aws.fetch }), 'ACCESS_DENIED', /storage.allow/)
    await assertRefused(
      readIds(`s3://${bucket}/t`, { ...SECRETS, fetch: aws.fetch }),
      'INVALID_ARGUMENT',
      /valid bucket|segment/,
    )
  }
  assert.ok(aws.seen.every(({ target }) => target.startsWith('https://b.s3.amazonaws.com')))
})

test('a redirect keeps the secrets within their origin, and drops them beyond it', async () => {
  await createTable(join(root, 'b/moved'), { format: 'delta', data: [{ id: 1 }] })
  const other = await mirror()
  const home = await host(({ url: path }, response) => {
    const location = path.startsWith('/old') ? path.replace('/old', '/b') : other.url + path
    response.writeHead(307, { location }).end()
  })
  assert.deepEqual(await readIds(`${home.url}/old/moved`, { ...SECRETS, token: 'hunter2' }), [1n])
  assert.ok(home.seen.every(carriesSecret) && !other.seen.some(carriesSecret))
})

test('a redirect is followed only to HTTP', async () => {
  const asked = []
  const fetch = async url => {
    asked.push(url)
    return new Response(null, { status: 307, headers: { location: `file://${root}/b` } })
  }
  await assert.rejects(readIds('https://tables.example/t', { token: 'hunter2', fetch }), /redirect cannot be followed/)
  assert.ok(asked.length > 0 && asked.every(url => url.startsWith('https://tables.example/')))
})

test('only a local table can name a local file', async () => {
  for (const [i, scheme] of ['file://', 'file:', 'FILE://localhost'].entries()) {
    const folder = join(root, `b/local${i}`)
    await tableNaming(folder, name => `${scheme}${folder}/${name}`)
    assert.deepEqual(await readIds(folder), [1n])
    const files = new Map(filesUnder(folder).map(name => [name, new Blob([readFileSync(join(folder, name))])]))
    const ways = [[`${url}/b/local${i}`], [`s3://b/local${i}`, { endpoint: url }], ['', { store: folderStore(files) }]]
    for (const [location, storage] of ways)
      await assertRefused(readIds(location, storage), 'ACCESS_DENIED', /Refusing to read file:/)

    const [task] = (await (await openTable(`${url}/b/local${i}`)).scan().plan()).tasks
    await assertRefused(readTask(task).toArray(), 'ACCESS_DENIED', /Refusing to read file:/)
  }
})

test('a remote table cannot name a table in memory', async () => {
  const [{ path }] = await (await createTable('memory://private/t', { format: 'delta', data: [{ id: 1 }] })).files()
  await tableNaming(join(root, 'b/memory'), () => path)
  await assertRefused(readIds(`${url}/b/memory`), 'ACCESS_DENIED', /Refusing to read memory:/)
})

test('a local clone of a remote table reads that table, and still no other local file', async () => {
  await createTable(join(root, 'b/source'), { format: 'delta', data: [{ id: 1 }] })
  const clone = await (await openTable(`${url}/b/source`)).clone(tempDir())
  await clone.append([{ id: 2 }])
  assert.deepEqual(await idsOf(clone.scan()), [1n, 2n])

  const folder = join(root, 'b/prying')
  await tableNaming(folder, name => `file://${folder}/${name}`)
  const prying = (await openTable(`${url}/b/prying`)).clone(tempDir()).then(cloned => cloned.scan().toArray())
  await assertRefused(prying, 'ACCESS_DENIED', /Refusing to read file:/)
})

test("a remote table's properties cannot send rows to a local folder or another origin", async () => {
  const { location, storage } = await useSeaweed()
  const [other, folder] = [await mirror(), join(tempDir(), 'planted')]
  for (const elsewhere of [other.url, `file://${folder}`]) {
    const properties = { 'write.data.path': elsewhere }
    const creating = createTable(location(), { format: 'iceberg', data: [{ id: 1 }], properties, storage })
    await assert.rejects(creating, ({ message }) => message.includes(elsewhere))
  }
  assert.deepEqual([other.seen, existsSync(folder)], [[], false])
})

test('each kind of location has its address', async () => {
  const sas = '?sv=1&sig=x'
  const cases = [
    ['s3://lake/t', {}, 'https://lake.s3.amazonaws.com/t'],
    ['s3a://lake/a b=1', { region: 'eu-west-1' }, 'https://lake.s3.eu-west-1.amazonaws.com/a%20b%3D1'],
    ['s3://my.lake/t', { region: 'cn-north-1' }, 'https://s3.cn-north-1.amazonaws.com.cn/my.lake/t'],
    [new URL('s3://lake/a b'), { endpoint: 'http://127.0.0.1:1/s3/' }, 'http://127.0.0.1:1/s3/lake/a%20b'],
    ['gs://lake/t', {}, 'https://storage.googleapis.com/lake/t'],
    ['az://lake/t', { account: 'me', sas }, 'https://me.blob.core.windows.net/lake/t', sas],
    [`abfss://lake@me.dfs.core.windows.net/t${sas}`, {}, 'https://me.blob.core.windows.net/lake/t', sas],
    [`https://me.blob.core.windows.net/lake/t${sas}`, {}, 'https://me.blob.core.windows.net/lake/t', sas],
    ['http://127.0.0.1:1/refs%2Fmain/a=1', {}, 'http://127.0.0.1:1/refs%2Fmain/a=1'],
  ]
  for (const [location, storage, base, query = ''] of cases) {
    const targets = []
    const missing = target => targets.push(target) && new Response('', { status: 404 })
    await assertRefused(openTable(location, { storage: { ...storage, fetch: missing } }), 'NOT_FOUND', /no Delta/)
    assert.ok(targets.includes(`${base}/_delta_log/_last_checkpoint${query}`), `${location}: ${targets}`)
  }
})

test("a table's location and its tasks keep the escapes of its URL", async () => {
  await createTable(join(root, 'escaped'), { format: 'delta', data: [{ id: 1 }] })
  for (const folder of ['refs%2Fmain', 'a%252Fb%3F%23']) {
    const location = `http://127.0.0.1:1/${folder}`
    const only = (target, init) =>
      target.startsWith(`${location}/`)
        ? fetch(`${url}/escaped${target.slice(location.length)}`, init)
        : new Response('', { status: 404 })
    const storage = { fetch: only }
    const table = await openTable(location, { storage })
    assert.equal(table.location, location)
    const { tasks } = await table.scan().plan()
    assert.deepEqual(await readTask(tasks[0], { storage }).toArray(), [{ id: 1n }])
  }
})

test("a bucket's region is found when none is given, and named when a wrong one is", async () => {
  await createTable(join(root, 'b/regional'), { format: 'delta', data: [{ id: 1 }] })
  const aws = amazon()
  const wrongRegion = '<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-north-1</Region></Error>'
  const regional = (target, init) =>
    target.includes('.eu-north-1.') && init.headers.authorization.includes('/eu-north-1/')
      ? aws.fetch(target, init)
      : new Response(wrongRegion, { status: 400 })
  assert.deepEqual(await readIds('s3://b/regional', { credentials, fetch: regional }), [1n])
  const wrong = readIds('s3://b/regional', { credentials, region: 'us-west-2', fetch: regional })
  await assertRefused(wrong, 'INVALID_ARGUMENT', /set storage.region to eu-north-1/)
})

test("a server of the caller's own that runs at Amazon is probed like any other", async () => {
  const { location, endpoint, presign } = await useSeaweed()
  const careless = (target, { method, body }) => {
    const { pathname, search } = new URL(target)
    return fetch(presign({ method, url: endpoint + pathname + search }), { method, body })
  }
  const storage = { endpoint: 'https://s3-gateway-1.eu-west-1.elb.amazonaws.com', fetch: careless }
  const creating = createTable(location(), { format: 'delta', data: [{ id: 1 }], storage })
  await assertRefused(creating, 'UNSUPPORTED', /singleWriter/)
})

test('GCS is written with its own preconditions and a token', async () => {
  const { location, bucket, fetch: signedFetch } = await useSeaweed()
  // Google's XML API, played by SeaweedFS: a generation stands for an ETag, and ETag conditions are ignored.
  const etags = new Map()
  async function google(target, { method, headers, body }) {
    const { origin, pathname, search } = new URL(target)
    assert.equal(origin, 'https://storage.googleapis.com')
    if (headers.authorization !== 'Bearer good')
      return new Response('<Error><Code>AuthenticationRequired</Code></Error>', { status: 401 })
    const wanted = headers['x-goog-if-generation-match']
    const condition = wanted === '0' ? { 'if-none-match': '*' } : wanted && { 'if-match': etags.get(wanted) }
    const reply = await signedFetch(pathname + search, {
      method,
      body,
      headers: { ...condition, ...(headers.range && { range: headers.range }) },
    })
    const etag = reply.headers.get('etag')
    if (!etag) return reply
    const generation = String(createHash('md5').update(etag).digest().readUIntBE(0, 6))
    etags.set(generation, etag)
    return new Response(reply.body, {
      status: reply.status,
      headers: [...reply.headers, ['x-goog-generation', generation]],
    })
  }
  const tokens = ['stale', 'good']
  await exerciseStore(location().replace('s3:', 'gs:'), { fetch: google, token: () => tokens.shift() ?? 'good' })
  await assertDenied(openTable(`gs://${bucket}/t`, { storage: { fetch: google, token: 'hunter2' } }), /storage.token/, [
    'hunter2',
  ])
})
