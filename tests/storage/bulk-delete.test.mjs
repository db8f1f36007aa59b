// A vacuum deletes in bulk, and believes no more of a reply than it says.
import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { test } from 'node:test'
import { createTable, r2Store } from 'lakelet'
import { useSeaweed } from '../support/seaweed.mjs'
import { FORMATS } from '../support/sites.mjs'
import { assertRefused, exerciseBulkDelete, range } from './helpers.mjs'
import { fault, keysToDelete, mockBinding, mockS3, s3Call } from './mocks.mjs'

const FORCED = { retainHours: 0, force: true }
const UUID = randomUUID()
/** Named as the leftover of a failed write is. */
const orphan = number => `t/part-it's-${number}-${UUID}.parquet`

for (const format of FORMATS) {
  test(`a vacuum of 200 ${format} files takes under 50 requests`, async () => {
    await exerciseBulkDelete('s3://lake/t', format, mockS3().storage)
    await exerciseBulkDelete('r2://lake/t', format, { store: r2Store(mockBinding()) })
  })
}

test('a real server takes the request', async () => {
  const { location, storage } = await useSeaweed()
  await exerciseBulkDelete(location('a & <b>'), 'delta', storage)
})

/** A table with `count` orphans, in a bucket whose bulk deletes `answer` may take over. */
async function littered(count, answer, extra) {
  const bucket = mockS3((request, service) =>
    s3Call(request) === 'DeleteObjects' ? answer(request, service) : undefined,
  )
  const storage = { ...bucket.storage, maxRetries: 1, ...extra }
  bucket.table = await createTable('s3://lake/t', { format: 'delta', schema: { id: 'int' }, storage })
  for (const i of range(count)) bucket.objects.put(orphan(i))
  bucket.count = call =>
    bucket.requests.filter(request => s3Call(request) === call && !request.key.includes('lakelet')).length
  bucket.left = () => [...bucket.objects.keys()].filter(key => key.includes(UUID))
  return bucket
}

test('no request names more than 1,000 keys', async () => {
  const bucket = await littered(1200, request =>
    keysToDelete(request).length > 1000 ? fault(400, 'MalformedXML') : undefined,
  )
  await bucket.table.vacuum(FORCED)
  assert.deepEqual(bucket.left(), [])
  assert.ok(bucket.count('DeleteObject') < 5)
})

/** Deletes all keys but one, and reports that one as `spelt`. */
const sparing =
  (spared, spelt) =>
  (request, { objects }) => {
    for (const key of keysToDelete(request)) if (key !== spared) objects.delete(key)
    return new Response(`<DeleteResult><Error><Key>${spelt}</Key><Code>InternalError</Code></Error></DeleteResult>`)
  }

test('what a bulk delete leaves is deleted singly', async () => {
  const answers = [
    sparing(orphan(3), orphan(3)),
    sparing(orphan(3), orphan(3).replace("'", '&apos;')),
    () => fault(501, 'NotImplemented'),
    () => fault(403, 'AccessDenied'),
    () => fault(200, 'InternalError'),
    () => new Response('<DeleteResult>'),
    () => Promise.reject(new TypeError('fetch failed')),
  ]
  for (const answer of answers) {
    const bucket = await littered(10, answer)
    await bucket.table.vacuum(FORCED)
    assert.deepEqual([bucket.count('DeleteObjects') > 0, bucket.left()], [true, []])
  }
})

test('a key that may not be deleted fails the vacuum by its name', async () => {
  const locked = orphan(3)
  const bucket = await littered(10, sparing(locked, locked))
  const { hook } = bucket
  bucket.hook = (request, service) => (request.key === locked ? fault(403, 'AccessDenied') : hook(request, service))
  await assertRefused(bucket.table.vacuum(FORCED), 'ACCESS_DENIED', /it's-3-/)
})

test('a signer is shown each file that is deleted', async () => {
  const bucket = await littered(10, () => undefined, { sign: ({ url }) => url })
  await bucket.table.vacuum(FORCED)
  assert.deepEqual([bucket.count('DeleteObjects'), bucket.left()], [0, []])
})
