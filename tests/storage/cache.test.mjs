// `storage.cache`: what it saves, whom it answers, and that it is never stale.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createTable, openCatalog, openTable, readTask } from 'lakelet'
import { FORMATS } from '../support/sites.mjs'
import { assertRefused, idsOf, noise, range, readIds } from './helpers.mjs'
import { fault, mockS3, serveRanges } from './mocks.mjs'

const TABLE = 's3://lake/t'
const isData = ({ key }) => /\.(parquet|avro)$/.test(key)

class MapCache {
  entries = new Map()

  async match(url) {
    const entry = this.entries.get(url)
    return entry && new Response(entry.bytes, entry)
  }

  async put(url, response) {
    this.entries.set(url, { bytes: Buffer.from(await response.arrayBuffer()), headers: [...response.headers] })
  }
}

async function bucketWith(format, data, bucket = mockS3(serveRanges)) {
  const definition = { format, schema: { id: 'int', noise: 'binary' }, primaryKey: 'id', data }
  bucket.table = await createTable(TABLE, { ...definition, storage: bucket.storage })
  bucket.cache ??= new MapCache()
  bucket.cached = { ...bucket.storage, cache: bucket.cache }
  /** Opens the table anew, as a reloaded page does. */
  bucket.read = async options => {
    bucket.requests.length = 0
    const rows = await (await openTable(TABLE, { storage: bucket.cached })).scan(options).toArray()
    return { rows: rows.sort((a, b) => a.id - b.id), fetched: bucket.requests.filter(isData).map(({ key }) => key) }
  }
  return bucket
}

for (const format of FORMATS) {
  test(`a ${format} query that is repeated fetches no data, and after a commit only what is new`, async () => {
    const rows = noise(31, 10_000)
    const bucket = await bucketWith(format, rows.slice(0, 30))
    const first = await bucket.read()
    assert.ok(first.fetched.length > 0)
    assert.deepEqual(await bucket.read(), { rows: rows.slice(0, 30), fetched: [] })

    await bucket.table.append(rows.slice(30))
    const later = await bucket.read()
    assert.deepEqual(later.rows, rows)
    assert.ok(!later.fetched.some(key => first.fetched.includes(key)), `${later.fetched}`)
  })
}

test('a query that cuts a file in other places is answered too', async () => {
  const rows = noise(600, 10_000)
  const bucket = await bucketWith('delta', rows)
  await bucket.read()
  const { rows: found, fetched } = await bucket.read({ filter: 'id = 300' })
  assert.deepEqual(found, [rows[300]])
  assert.deepEqual(fetched, [])
})

/** Gives the table's one data file another name. */
function renameDataFile({ objects }, name) {
  const key = [...objects.keys()].find(key => key.endsWith('.parquet'))
  const commit = 't/_delta_log/00000000000000000000.json'
  objects.put(commit, `${objects.get(commit).bytes}`.replace(key.slice(2), name))
  objects.put(`t/${name}`, objects.get(key).bytes)
}

for (const name of ['part-0.parquet', 'part-01234567-89ab-cdef-0123-456789abcdef.parquet']) {
  test(`a table that is made again with the name ${name} gives its own rows`, async () => {
    const bucket = mockS3(serveRanges)
    for (const id of [1, 2]) {
      bucket.objects.clear()
      await bucketWith('delta', [{ id }], bucket)
      renameDataFile(bucket, name)
      assert.deepEqual(await readIds(TABLE, bucket.cached), [id])
      assert.deepEqual((await bucket.read()).fetched, [])
    }
  })
}

test('a table that is made again with plain names and even the same id gives its own rows', async () => {
  const bucket = mockS3(serveRanges)
  const commit = 't/_delta_log/00000000000000000000.json'
  for (const id of [1, 2]) {
    bucket.objects.clear()
    await bucketWith('delta', [{ id }], bucket)
    renameDataFile(bucket, 'part-0.parquet')
    bucket.objects.put(commit, `${bucket.objects.get(commit).bytes}`.replace(/"id":"[^"]+"/, '"id":"t"'))
    assert.deepEqual(await readIds(TABLE, bucket.cached), [id])
  }
})

test('a file that a later version writes again under its plain name is fetched again', async () => {
  const bucket = await bucketWith('delta', [{ id: 1 }])
  renameDataFile(bucket, 'part-0.parquet')
  await bucket.read()
  const other = await bucketWith('delta', [{ id: 2 }])
  renameDataFile(other, 'part-0.parquet')
  const add = `${other.objects.get('t/_delta_log/00000000000000000000.json').bytes}`.match(/^\{"add".*\n/m)[0]
  bucket.objects.put('t/part-0.parquet', other.objects.get('t/part-0.parquet').bytes)
  bucket.objects.put('t/_delta_log/00000000000000000001.json', add)
  assert.deepEqual(await readIds(TABLE, bucket.cached), [2])
})

test('a caller whom the store refuses gets nothing, by a task either', async () => {
  const bucket = await bucketWith('delta', [{ id: 1 }])
  await bucket.read()
  const [task] = (await bucket.table.scan().plan()).tasks
  bucket.hook = () => fault(403, 'InvalidAccessKeyId')
  await assertRefused(readIds(TABLE, bucket.cached), 'ACCESS_DENIED', /access key/)
  await assertRefused(idsOf(readTask(task, { storage: bucket.cached })), 'ACCESS_DENIED', /access key/)
})

test("a catalog's word does not open the cache to a caller whom the store refuses", async () => {
  const bucket = await bucketWith('iceberg', [{ id: 1 }])
  const location = 't/metadata/v1.metadata.json'
  const loaded = `{"metadata-location":"s3://lake/${location}","metadata":${bucket.objects.get(location).bytes}}`
  const fetch = async (url, init) =>
    url.includes('catalog.invalid') ? new Response(url.endsWith('/config') ? '{}' : loaded) : bucket.fetch(url, init)
  const catalog = await openCatalog({
    type: 'rest',
    url: 'https://catalog.invalid',
    storage: { ...bucket.cached, fetch },
  })
  const read = async () => idsOf((await catalog.openTable('db.t')).scan())
  await read()
  bucket.requests.length = 0
  assert.deepEqual(await read(), [1])
  assert.equal(bucket.requests.length, 1)

  bucket.hook = () => fault(403, 'InvalidAccessKeyId')
  await assertRefused(read(), 'ACCESS_DENIED', /access key/)
})

test('the cache holds no secret', async () => {
  const bucket = await bucketWith('iceberg', [{ id: 1 }])
  const credentials = { accessKeyId: 'hunter2', secretAccessKey: 'hunter2', sessionToken: 'hunter2' }
  await readIds(`${TABLE}?sig=hunter2`, { ...bucket.cached, credentials, headers: { 'x-key': 'hunter2' } })
  const texts = [...bucket.cache.entries].map(([url, { bytes, headers }]) => `${url} ${headers} ${bytes}`)
  assert.ok(texts.length > 0 && texts.every(text => !text.includes('hunter2')))
})

test('a cache that has lost entries, holds wrong ones or fails costs only requests', async () => {
  const rows = noise(30, 10_000)
  const bucket = await bucketWith('iceberg', rows)
  await bucket.read()
  const { entries } = bucket.cache
  const damages = [url => entries.delete(url), url => entries.set(url, { bytes: Buffer.from('x') })]
  for (const damage of damages) {
    for (const at of range(entries.size)) {
      damage([...entries.keys()].sort()[at])
      assert.deepEqual((await bucket.read()).rows, rows)
    }
    assert.deepEqual((await bucket.read()).fetched, [])
  }

  const failing = () => Promise.reject(new Error('quota'))
  bucket.cached.cache = { match: failing, put: failing }
  assert.deepEqual((await bucket.read()).rows, rows)
})

test('a write looks at the store, and not at the cache', async () => {
  const bucket = await bucketWith('delta', [{ id: 1 }])
  await bucket.read()
  const table = await openTable(TABLE, { storage: bucket.cached })
  await table.delete('id = 1')
  bucket.objects.delete([...bucket.objects.keys()].find(key => key.endsWith('.parquet')))
  await assertRefused(table.restore({ version: '0' }), 'NOT_FOUND', /\.parquet/)
})

test('anything but a cache is refused', async () => {
  const storage = { cache: Promise.resolve(new MapCache()) }
  await assertRefused(openTable('memory://cache/t', { storage }), 'INVALID_ARGUMENT', /await caches.open/)
})
