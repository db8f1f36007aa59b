// Links that break, stores that throttle or fall silent, hooks that fail, and replies that are too large.
import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { createTable, LakeError, memoryUsage, openCatalog, openTable } from 'lakelet'
import { FORMATS } from '../support/sites.mjs'
import { assertRefused, idsOf, noise, range, readIds, until } from './helpers.mjs'
import { credentials, fault, mockS3, rangeOf } from './mocks.mjs'

const TABLE = 's3://lake/t'
const MB = 2 ** 20
const never = () => new Promise(() => {})
const isData = ({ key }) => key.endsWith('.parquet')

async function bucketWith(options) {
  const bucket = mockS3()
  const schema = { id: 'int', ...(options.partitionBy ? { p: 'int' } : { noise: 'binary' }) }
  await createTable(TABLE, { format: 'delta', schema, primaryKey: 'id', ...options, storage: bucket.storage })
  bucket.requests.length = 0
  return bucket
}

const manyFiles = count => bucketWith({ partitionBy: ['p'], data: range(count).map(id => ({ id, p: id })) })

describe('a body that breaks off', () => {
  const ROWS = noise(60, 10_000)
  const BREAKS = { fails: to => to.error(new TypeError('terminated')), stalls: never }

  /** Makes each reply to a read break after `length` bytes. `bend` may change its headers. */
  function breakReplies(bucket, length, { breaking = BREAKS.fails, bend } = {}) {
    const link = { sent: 0 }
    bucket.hook = request => {
      const object = request.method === 'GET' && bucket.objects.get(request.key)
      if (!object) return
      const { status, headers, bytes } = rangeOf(object, request)
      bend?.(headers, request)
      const chunks = [bytes.subarray(0, length)]
      link.sent += chunks[0].length
      const pull = to => {
        if (chunks.length > 0) return to.enqueue(chunks.pop())
        return bytes.length > length ? breaking(to) : to.close()
      }
      return new Response(new ReadableStream({ pull }, { highWaterMark: 0 }), { status, headers })
    }
    return link
  }

  async function assertReadsAll(storage) {
    const rows = await (await openTable(TABLE, { storage })).scan().toArray()
    assert.deepEqual(rows, ROWS)
  }

  for (const format of FORMATS) {
    test(`goes on where it stopped, in each file of a ${format} table`, async () => {
      const bucket = await bucketWith({ format, data: ROWS.slice(0, 1) })
      const whole = breakReplies(bucket, Infinity)
      assert.deepEqual(await readIds(TABLE, bucket.storage), [0])
      const broken = breakReplies(bucket, 500)
      const table = await openTable(TABLE, { storage: { ...bucket.storage, maxRetries: 1 } })
      assert.deepEqual(await table.scan().toArray(), ROWS.slice(0, 1))
      assert.equal(broken.sent, whole.sent)
    })
  }

  const HOSTS = {
    'stalls in place of failing': { breaking: BREAKS.stalls },
    'gives no Content-Length': { bend: headers => headers.delete('content-length') },
    'hides Content-Range': { bend: headers => headers.delete('content-range') },
  }
  for (const [quirk, options] of Object.entries(HOSTS)) {
    test(`goes on from a host that ${quirk}`, async () => {
      const bucket = await bucketWith({ data: ROWS })
      const link = breakReplies(bucket, 100_000, options)
      await assertReadsAll({ ...bucket.storage, timeoutMs: 200 })
      assert.ok(link.sent < 800_000, `${link.sent} bytes`)
    })
  }

  test('is not joined to the rest of another version of its file', async () => {
    const bucket = await bucketWith({ format: 'iceberg', data: [{ id: 1 }], properties: { a: 'old', z: 'old' } })
    const key = 't/metadata/v1.metadata.json'
    const text = `${bucket.objects.get(key).bytes}`
    const replaceOnce = () => bucket.requests.length === 1 && bucket.objects.put(key, text.replaceAll('"old"', '"new"'))
    breakReplies(bucket, text.indexOf('"old"') + 5, { bend: replaceOnce })
    const { properties } = await openTable(`s3://lake/${key}`, { format: 'iceberg', storage: bucket.storage })
    assert.deepEqual([properties.a, properties.z], ['new', 'new'])
  })

  for (const etag of [undefined, 'W/"1"']) {
    test(`starts again when its ETag is ${etag}, and those tries end`, async () => {
      const bucket = await bucketWith({ data: ROWS })
      const bend = headers => (etag ? headers.set('etag', etag) : headers.delete('etag'))
      breakReplies(bucket, 100_000, { bend })
      await assertRefused(readIds(TABLE, { ...bucket.storage, maxRetries: 2 }), 'NETWORK', /\.parquet/)
      const ranges = bucket.requests.filter(isData).map(({ headers }) => headers.range)
      assert.deepEqual(ranges.slice(-3), Array(3).fill(ranges.at(-1)))
    })
  }
})

describe('a store that throttles', () => {
  const FILES = 300
  const CAPACITY = 4

  /** Serves so many requests at a time, and refuses the rest. */
  function limited(refuse) {
    const counts = { running: 0, served: 0, refused: 0 }
    counts.admit = async () => {
      const isRefused = counts.running >= CAPACITY
      counts[isRefused ? 'refused' : 'served']++
      if (isRefused) return sleep(5).then(refuse)
      counts.running++
      await sleep(5)
      counts.running--
    }
    return counts
  }

  for (const [status, code] of [
    [503, 'SlowDown'],
    [429, ''],
    [400, 'KMS.ThrottlingException'],
  ]) {
    test(`with ${status} ${code} gets fewer requests at a time`, async () => {
      const bucket = await manyFiles(FILES)
      const counts = limited(() => fault(status, code))
      bucket.hook = counts.admit
      assert.deepEqual(await readIds(TABLE, bucket.storage), range(FILES))
      assert.ok(counts.refused > 0 && counts.refused < counts.served / 2, JSON.stringify(counts))
    })
  }

  test("by the errors of the caller's own store gets fewer too", async () => {
    const { objects } = await manyFiles(FILES)
    const counts = limited(() => Promise.reject(Object.assign(new Error('busy'), { name: 'SlowDown' })))
    const get = async (key, { range }) => {
      await counts.admit()
      const bytes = objects.get(key)?.bytes
      return bytes ? { bytes: bytes.subarray(range?.start, range?.end), size: bytes.length } : null
    }
    assert.deepEqual(await readIds('t', { store: { get } }), range(FILES))
    assert.ok(counts.refused > 0 && counts.refused < counts.served, JSON.stringify(counts))
  })
})

describe("the caller's function", () => {
  const HOOKS = {
    credentials: { location: TABLE, answer: () => credentials },
    sign: { location: TABLE, answer: ({ url }) => url },
    token: { location: 'https://lake.invalid/t', answer: () => 'token' },
  }
  const FAULTS = { throws: () => Promise.reject(new Error('busy')), hangs: never }

  for (const [name, { location, answer }] of Object.entries(HOOKS)) {
    for (const [fault, fail] of Object.entries(FAULTS)) {
      test(`for ${name} is asked again when it ${fault}, but not for ever`, async () => {
        const { fetch } = await manyFiles(2)
        let calls = 0
        const storage = failures => ({
          fetch,
          region: 'eu-west-1',
          timeoutMs: 100,
          concurrency: 1,
          [name]: request => (++calls <= failures ? fail() : answer(request)),
        })
        assert.deepEqual(await readIds(location, storage(2)), [0, 1])

        calls = 0
        const opening = openTable(`${location}/v1.metadata.json`, { format: 'iceberg', storage: storage(Infinity) })
        const [code, tries] = fault === 'hangs' ? ['NETWORK', 3] : ['ACCESS_DENIED', 5]
        await assertRefused(opening, code, new RegExp(`storage: ${name} (failed|timed out)`))
        assert.equal(calls, tries)
      })
    }
  }

  test('is not asked again after it throws a LakeError', async () => {
    let calls = 0
    const refusing = () => ++calls && Promise.reject(new LakeError('ACCESS_DENIED', 'signed out'))
    const storage = { fetch: never, region: 'eu-west-1', credentials: refusing }
    await assertRefused(
      openTable(`${TABLE}/v1.metadata.json`, { format: 'iceberg', storage }),
      'ACCESS_DENIED',
      /failed/,
    )
    assert.equal(calls, 1)
  })

  test("for a catalog's token is asked again", async () => {
    let calls = 0
    const token = () => (++calls < 3 ? FAULTS.throws() : 'token')
    const storage = { fetch: async () => Response.json({}) }
    await openCatalog({ type: 'rest', url: 'https://catalog.invalid', auth: { type: 'bearer', token }, storage })
    assert.equal(calls, 3)
  })

  for (const [fault, fail] of Object.entries(FAULTS)) {
    test(`that ${fault} while the keys in hand hold fails nothing, until they expire`, async t => {
      const bucket = await manyFiles(3)
      const expiration = new Date(Date.now() + 3_600_000)
      let calls = 0
      const provider = () => (++calls === 1 ? { ...credentials, expiration } : fail())
      const storage = { ...bucket.storage, credentials: provider, timeoutMs: 100 }
      const table = await openTable(TABLE, { storage })

      const clock = t.mock.method(Date, 'now', () => expiration - 30_000)
      assert.deepEqual(await idsOf(table.scan()), [0, 1, 2])
      assert.ok(calls > 1)
      clock.mock.mockImplementation(() => +expiration)
      await assert.rejects(table.refresh(), /storage: credentials/)
    })
  }
})

describe('an abort on a store that has fallen silent', () => {
  for (const format of FORMATS) {
    test(`ends a ${format} append at any request, before a request times out`, async () => {
      const definition = { format, partitionBy: ['p'], data: [{ id: 0, p: 0 }] }
      const added = [1, 2].map(id => ({ id, p: id }))
      const counted = await bucketWith(definition)
      await (await openTable(TABLE, { storage: counted.storage })).append(added)

      async function abortAfter(answered) {
        const bucket = await bucketWith(definition)
        const stop = new AbortController()
        const table = await openTable(TABLE, { storage: { ...bucket.storage, timeoutMs: 3000 } })
        const unanswered = []
        bucket.requests.length = 0
        bucket.hook = ({ method, url }) => {
          if (bucket.requests.length <= answered) return
          unanswered.push(`${method} ${url}`)
          stop.abort()
          return never()
        }
        const code = await table.append(added, { signal: stop.signal }).then(
          () => 'committed',
          error => error.code,
        )
        assert.equal(new Set(unanswered).size, unanswered.length, 'no request is tried again')

        bucket.hook = undefined
        const allowed = { committed: ['0,1,2'], ABORTED: ['0'], COMMIT_UNKNOWN: ['0', '0,1,2'] }[code]
        const ids = `${await readIds(TABLE, bucket.storage)}`
        assert.ok(allowed?.includes(ids), `after ${answered} requests: ${code}, with the rows ${ids}`)
      }
      await Promise.all(range(counted.requests.length).map(abortAfter))
      assert.equal(memoryUsage().reservedBytes, 0)
    })
  }

  test('ends an upload in parts that the store cannot give up', async () => {
    const { objects } = await bucketWith({ data: noise(1, 1) })
    let parts = 0
    const store = {
      get: async key => (objects.has(key) ? { ...objects.get(key), size: objects.get(key).bytes.length } : null),
      put: never,
      upload: async () => ({ write: () => ++parts && never(), complete: never, abort: never }),
    }
    const table = await openTable('t', { storage: { store, singleWriter: true, timeoutMs: 3000 } })
    const stop = new AbortController()
    const appending = table.append(noise(120, 100_000), { signal: stop.signal })
    await until(() => parts > 0)
    stop.abort()
    await assertRefused(appending, 'ABORTED', /abort/)
  })
})

describe('a reply that cannot fit the budget', () => {
  function huge() {
    const link = { pulled: 0 }
    const pull = to => to.enqueue(new Uint8Array(++link.pulled && MB))
    const body = () => new ReadableStream({ pull }, { highWaterMark: 0 })
    link.reply = () => new Response(body(), { headers: { 'content-length': 100 * MB } })
    return link
  }

  test('is refused by its Content-Length', async () => {
    const link = huge()
    const storage = { fetch: async () => link.reply() }
    await assertRefused(openTable('https://lake.invalid/t', { format: 'hudi', storage }), 'LIMIT', /memoryBudget/)
    assert.equal(link.pulled, 0)
  })

  test('is refused by the size that a store gives', async () => {
    const get = async (_, { limit }) => ({ bytes: new Uint8Array(limit < 100 * MB ? 0 : 100 * MB), size: 100 * MB })
    await assertRefused(openTable('t', { format: 'hudi', storage: { store: { get } } }), 'LIMIT', /memoryBudget/)
  })

  test('is refused from a catalog', async () => {
    const link = huge()
    const storage = { fetch: async url => (url.endsWith('/config') ? Response.json({}) : link.reply()) }
    const catalog = await openCatalog({ type: 'rest', url: 'https://catalog.invalid', storage })
    await assertRefused(catalog.openTable('db.t'), 'LIMIT', /memoryBudget/)
    assert.equal(link.pulled, 0)
  })
})
