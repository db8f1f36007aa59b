// Memory, files, folders and the caller's own store.
import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { join, relative } from 'node:path'
import { test } from 'node:test'
import { pathToFileURL } from 'node:url'
import { promisify } from 'node:util'
import { createTable, folderStore, openTable, r2Store } from 'lakelet'
import { root } from '../../scripts/lib/process.mjs'
import { FORMATS } from '../support/sites.mjs'
import { filesUnder, tempDir } from '../support/temp.mjs'
import { assertRefused, exerciseStore, exerciseUpload, idsOf, noise, range, readIds, until } from './helpers.mjs'

const ONE_ROW = { format: 'delta', schema: { id: 'int' }, primaryKey: 'id', data: [{ id: 1 }] }

/** The least that a store can be: flat pages of two keys, and no uploads. */
function plainStore({ honoursConditions = true } = {}) {
  const objects = new Map()
  let writes = 0
  return {
    objects,
    async get(key, { range }) {
      const object = objects.get(key)
      if (!object) return null
      return { ...object, bytes: object.bytes.slice(range?.suffix ? -range.suffix : range?.start, range?.end) }
    },
    async list(prefix, { cursor = '' }) {
      const keys = [...objects.keys()].filter(key => key.startsWith(prefix) && key > cursor).sort()
      return { files: keys.slice(0, 2).map(key => ({ key, ...objects.get(key) })), cursor: keys[2] && keys[1] }
    },
    async put(key, bytes, { ifAbsent, ifMatch }) {
      const present = objects.get(key)
      if (honoursConditions && ((ifAbsent && present) || (ifMatch && ifMatch !== present?.etag))) return null
      objects.set(key, { bytes, size: bytes.length, etag: `${++writes}`, modified: new Date() })
      return objects.get(key)
    },
    delete: async key => void objects.delete(key),
  }
}

test('memory holds every format', () => exerciseStore('memory://all'))

test('the file system holds every format, and keeps no scratch file', async () => {
  const folder = tempDir()
  await exerciseStore(folder)
  const parts = (await exerciseUpload(join(folder, 'large'))).filter(({ method }) => method === 'PUT')
  assert.equal(parts.length, 3)
  assert.deepEqual(
    filesUnder(folder).filter(name => name.includes('.lakelet-')),
    [],
  )
})

test("the caller's store holds every format, under the keys of the location", async () => {
  const store = plainStore()
  await exerciseStore('mine://bucket/lake', { store })
  assert.equal((await exerciseUpload('lake/large', { store })).length, 1)
  assert.deepEqual(
    [...store.objects.keys()].filter(key => !/^lake\/(delta|iceberg|hudi|large)\//.test(key)),
    [],
  )
})

test('a path, a relative path and a file URL name the same table', async () => {
  const folder = join(tempDir(), 'a b%20#?é')
  const { location } = await createTable(folder, ONE_ROW)
  assert.ok(existsSync(join(folder, '_delta_log')))
  for (const spelling of [`${folder}/`, relative('.', folder), pathToFileURL(folder), pathToFileURL(folder).href]) {
    const table = await openTable(spelling)
    assert.deepEqual([table.location, await idsOf(table.scan())], [location, [1]])
  }
})

test("a table's location opens it again", async () => {
  for (const place of [join(tempDir(), 'a b%20#?é'), 'memory://again/a b%20é']) {
    assert.deepEqual(await readIds((await createTable(place, ONE_ROW)).location), [1])
  }
})

test('processes that append to one local table lose no row', async () => {
  const folder = tempDir()
  for (const format of FORMATS) await createTable(join(folder, format), { ...ONE_ROW, format })
  const script = `
    import { openTable } from 'lakelet'
    const [folder, writer] = process.argv.slice(1)
    for (const format of ${JSON.stringify(FORMATS)}) {
      const table = await openTable(folder + '/' + format)
      for (let i = 0; i < 5; i++) await table.append([{ id: 2 + 5 * writer + i }])
    }`
  const write = writer =>
    promisify(execFile)(process.execPath, ['--input-type=module', '-e', script, folder, writer], { cwd: root })
  await Promise.all(range(3).map(write))
  for (const format of FORMATS) assert.deepEqual(await readIds(join(folder, format)), range(17).slice(1), format)
})

test("replacing a local file removes Hadoop's checksum of it", async () => {
  const folder = tempDir()
  const table = await createTable(folder, { ...ONE_ROW, format: 'iceberg' })
  const checksum = join(folder, 'metadata/.version-hint.text.crc')
  writeFileSync(checksum, 'stale')
  await table.append([{ id: 2 }])
  assert.ok(!existsSync(checksum))
})

test('a vacuum does not follow a link out of the table', async () => {
  const [folder, outside] = [tempDir(), tempDir()]
  const table = await createTable(folder, ONE_ROW)
  writeFileSync(join(outside, 'precious.parquet'), '')
  symlinkSync(outside, join(folder, 'link'))
  await assertRefused(table.vacuum({ retainHours: 0, force: true }), 'UNSUPPORTED', /symbolic link/)
  assert.deepEqual(filesUnder(outside), ['precious.parquet'])
})

test("a local table's properties cannot send a write out of its folder", async () => {
  const [folder, outside] = [tempDir(), tempDir()]
  const table = await createTable(folder, { ...ONE_ROW, format: 'iceberg' })
  await table.alter({ action: 'setProperties', properties: { 'write.data.path': outside } })
  await assertRefused(table.append([{ id: 2 }]), 'ACCESS_DENIED', /outside the table's folder/)
  assert.deepEqual([filesUnder(outside), await readIds(folder)], [[], [1]])
})

test('a local table that was opened by its metadata file still writes in its folder', async () => {
  const folder = tempDir()
  await createTable(folder, { ...ONE_ROW, format: 'iceberg' })
  await (await openTable(join(folder, 'metadata/v1.metadata.json'))).append([{ id: 2 }])
  assert.deepEqual(await readIds(folder), [1, 2])
})

test("the caller's store gets no key that leads out of it", async () => {
  const paths = [
    ['t', '../x.parquet', 'ACCESS_DENIED'],
    ['t', 'store://local//x.parquet', 'ACCESS_DENIED'],
    ['file:///t', '../x.parquet', 'ACCESS_DENIED'],
    ['t', '../../x.parquet', 'ACCESS_DENIED', ['.']],
    ['t', 'store://local//x.parquet', 'INVALID_ARGUMENT', ['.']],
  ]
  for (const [location, path, code, allow] of paths) {
    const store = plainStore()
    await createTable(location, { ...ONE_ROW, storage: { store } })
    const commit = store.objects.get('t/_delta_log/00000000000000000000.json')
    commit.bytes = Buffer.from(`${Buffer.from(commit.bytes)}`.replace(/"path":"[^"]+"/, `"path":"${path}"`))
    commit.size = commit.bytes.length
    await assertRefused(readIds(location, { store, allow }), code, /storage.allow|no key may/)
  }
})

test('an upload that begins only after its write was aborted is given up', async () => {
  const stop = new AbortController()
  const store = plainStore()
  let end
  let aborts = 0
  store.upload = async () => {
    stop.abort()
    await new Promise(resolve => {
      end = resolve
    })
    return { abort: async () => aborts++ }
  }
  const table = await createTable('t', { format: 'delta', schema: { id: 'int', noise: 'binary' }, storage: { store } })
  await assertRefused(table.append(noise(110, 100_000), { signal: stop.signal }), 'ABORTED', /abort/)
  end()
  await until(() => aborts === 1)
})

test('an R2 binding that says to slow down gets all of maxRetries, as a 429 does', async () => {
  let refusals = 0
  const binding = {
    createMultipartUpload() {},
    async get() {
      refusals++
      throw new Error('get: Reduce your concurrent request rate for the same object. (10058)')
    },
  }
  const storage = { store: r2Store(binding), maxRetries: 5 }
  await assertRefused(openTable('r2://lake/t/v1.metadata.json', { format: 'iceberg', storage }), 'NETWORK', /failed/)
  assert.equal(refusals, 6)
})

test('a local listing goes on past its first page', async () => {
  const folder = tempDir()
  const definition = { format: 'delta', schema: { id: 'int', p: 'string' }, partitionBy: ['p'] }
  const table = await createTable(folder, definition)
  for (const part of ['p=a', 'p=a.b', 'p=b']) {
    mkdirSync(join(folder, part))
    for (const _ of range(3500)) writeFileSync(join(folder, part, `part-${randomUUID()}.parquet`), '')
  }
  const { files } = await table.vacuum({ retainHours: 0, force: true, dryRun: true })
  const planted = files.filter(file => file.startsWith('p='))
  assert.deepEqual([planted.length, new Set(planted).size], [10_500, 10_500])
})

test('a store that ignores conditions is refused, unless there is a single writer', async () => {
  const store = plainStore({ honoursConditions: false })
  await assertRefused(createTable('t', { ...ONE_ROW, storage: { store } }), 'UNSUPPORTED', /singleWriter/)
  assert.deepEqual([...store.objects.keys()], [])
  await (await createTable('t', { ...ONE_ROW, storage: { store, singleWriter: true } })).append([{ id: 2 }])
  assert.deepEqual(await readIds('t', { store }), [1, 2])
})

test('a store that throws after each write has landed still commits each row once', async () => {
  const store = plainStore()
  const { put } = store
  const tried = new Set()
  store.put = async (key, ...rest) => {
    const written = await put(key, ...rest)
    if (!tried.has(key) && tried.add(key)) throw new Error('connection reset')
    return written
  }
  for (const format of FORMATS) {
    await (await createTable(format, { ...ONE_ROW, format, storage: { store } })).append([{ id: 2 }])
    assert.deepEqual(await readIds(format, { store }), [1, 2], format)
  }
})

test("a store's mistakes are named, and its own messages are not repeated", async () => {
  const store = plainStore()
  await createTable('t', { ...ONE_ROW, storage: { store } })
  const sizeless = { get: async (...given) => (await store.get(...given))?.bytes }
  await assertRefused(readIds('t', { store: sizeless }), 'INVALID_ARGUMENT', /bytes, size/)
  const cause = new Error('token=secret')
  const error = await readIds('t', { store: { get: () => Promise.reject(cause) }, maxRetries: 0 }).catch(e => e)
  assert.deepEqual([error.code, error.cause, error.message.includes('secret')], ['NETWORK', cause, false])
})

test('a folder of files is read, and not written', async () => {
  const folder = tempDir()
  for (const format of FORMATS) await createTable(join(folder, format), { ...ONE_ROW, format })
  const store = folderStore(
    new Map(filesUnder(folder).map(name => [name, new Blob([readFileSync(join(folder, name))])])),
  )
  for (const format of FORMATS) {
    const table = await openTable(format, { storage: { store } })
    assert.deepEqual(await idsOf(table.scan()), [1])
    await assertRefused(table.append([{ id: 2 }]), 'UNSUPPORTED', /read-only/)
  }
  assert.throws(() => folderStore('folder'), { code: 'INVALID_ARGUMENT' })
})

test('a wrong location or storage option is refused, and no secret in it is repeated', async () => {
  const fetch = () => assert.fail('no request is due')
  const cases = [
    ['', {}, /empty/],
    ['s3://', {}, /needs a name/],
    ['s3:/b/t?sig=hunter2', {}, /two slashes after s3:/],
    ['s3://a#b/t', {}, /valid bucket/],
    ['s3://key:hunter2@bucket/t', {}, /password/],
    ['https://me:hunter2@127.0.0.1/t', {}, /user name/],
    ['http://127.0.0.1/100%?sig=hunter2', {}, /%25/],
    ['az://container/t', {}, /storage.account/],
    ['s3://b/t', { endpoint: 'localhost:9000' }, /endpoint must be an http/],
    ['s3://b/t', { region: 'x.example/' }, /region must be/],
    ['s3://b/t', { endpont: 'x' }, /Did you mean "endpoint"/],
    ['s3://b/t', { credentials: 'hunter2' }, /accessKeyId, secretAccessKey/],
    ['s3://b/t', { credentials: { accessKeyId: 'a', secretAccessKey: 'hunter2\n' } }, /secretAccessKey must be/],
    ['s3://b/t', { credentials: async () => ({ secretAccessKey: 'hunter2' }) }, /accessKeyId must be/],
    ['s3://b/t', { headers: { key: 'hunter2\r\nx: y' } }, /headers.key must be/],
    ['s3://b/t', { store: {} }, /get method/],
    ['s3://b/t', { sign: () => 'data:,hunter2' }, /http:\/\/ or https:/],
  ]
  for (const [location, storage, pattern] of cases) {
    const opening = openTable(location, { storage: { ...storage, fetch } })
    await assertRefused(opening, 'INVALID_ARGUMENT', pattern)
    await assert.rejects(opening, ({ message }) => !message.includes('hunter2'))
  }
  await assertRefused(openTable('hdfs://name/t'), 'UNSUPPORTED', /hdfs:\/\/ need storage.store/)
  await assertRefused(openTable('opfs://name/t'), 'UNSUPPORTED', /needs a browser/)
})
