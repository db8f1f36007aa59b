// `maxRequests` and `maxBytes`: a read within them works, and one beyond them is refused before it passes them.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createTable, memoryUsage, openTable } from 'lakelet'
import { FORMATS } from '../support/sites.mjs'
import { assertRefused, idsOf, noise, range } from './helpers.mjs'
import { fault, mockS3, serveRanges } from './mocks.mjs'

const FILES = 12
const data = noise(FILES, 20_000).map(row => ({ ...row, p: row.id }))
const DEFINITION = { schema: { id: 'int', noise: 'binary', p: 'int' }, primaryKey: 'id', partitionBy: ['p'], data }

const STORES = {
  'a bucket': () => ({ location: 's3://lake/t', storage: mockS3(serveRanges).storage }),
  'a store in JavaScript': format => ({ location: `memory://guards/${format}`, storage: {} }),
}

for (const format of FORMATS) {
  for (const [name, make] of Object.entries(STORES)) {
    test(`a ${format} scan of ${name} stays within its limits`, async () => {
      const { location, storage } = make(format)
      await createTable(location, { format, ...DEFINITION, storage })

      /** On a new handle, so that each run needs the same. */
      async function run(limits) {
        const events = []
        const table = await openTable(location, { storage: { ...storage, onRequest: event => events.push(event) } })
        events.length = 0
        const outcome = await idsOf(table.scan(limits)).catch(error => error)
        return { outcome, maxRequests: events.length, maxBytes: events.reduce((sum, { bytes }) => sum + bytes, 0) }
      }

      const { maxRequests, maxBytes } = await run({})
      assert.deepEqual((await run({ maxRequests, maxBytes })).outcome, range(FILES))
      for (const [option, needed] of Object.entries({ maxRequests, maxBytes })) {
        for (const limit of [0, needed >> 1, needed - 1]) {
          const refused = await run({ [option]: limit })
          assert.deepEqual([refused.outcome.code, refused.outcome.message?.includes(option)], ['LIMIT', true])
          assert.ok(refused[option] <= limit, `${option} ${limit}: ${refused[option]}`)
        }
      }
      assert.equal(memoryUsage().reservedBytes, 0)
    })
  }
}

test('retries count, and a query has the same limits', async () => {
  const bucket = mockS3(serveRanges)
  const table = await createTable('s3://lake/t', { format: 'delta', ...DEFINITION, storage: bucket.storage })
  await assertRefused(table.query('SELECT max(noise) FROM t', { maxBytes: 30_000 }).toArray(), 'LIMIT', /maxBytes/)

  bucket.requests.length = 0
  bucket.hook = () => fault(500, 'InternalError')
  await assertRefused(table.scan({ filter: 'p = 1', maxRequests: 3 }).toArray(), 'LIMIT', /maxRequests/)
  assert.equal(bucket.requests.length, 3)
})
