// The errors that R2 documents for a binding, which Miniflare does not give. The binding is a mock.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createTable, r2Store } from 'lakelet'
import { assertRefused, exerciseUpload, readIds } from './helpers.mjs'
import { mockBinding } from './mocks.mjs'

const TABLE = 'r2://lake/t'

test('each step of an upload is tried again after a passing error, or a lost reply', async () => {
  const due = new Map([
    ['createMultipartUpload', 10043],
    ['uploadPart', 10001],
    ['complete', 10043],
    ['completed', 10001],
  ])
  const binding = mockBinding(name => {
    const code = due.get(name)
    if (due.delete(name)) throw new Error(`${name}: We encountered an internal error. (${code})`)
  })
  await exerciseUpload(TABLE, { store: r2Store(binding) })
  assert.equal(due.size, 0)
})

test('a lasting error ends the call at once, and no commit is left in doubt', async () => {
  const errors = [
    ['Too many API requests by single worker invocation.', 'LIMIT', /subrequests/],
    ['put: The object is locked by the bucket policy. (10069)', 'ACCESS_DENIED', /10069/],
  ]
  for (const [message, code, pattern] of errors) {
    const binding = mockBinding()
    const storage = { store: r2Store(binding) }
    const table = await createTable(TABLE, { format: 'delta', data: [{ id: 1 }], storage })
    let refusals = 0
    binding.hook = (name, key) => {
      if (name === 'put' && key.includes('_delta_log') && ++refusals) throw new Error(message)
    }
    await assertRefused(table.append([{ id: 2 }]), code, pattern)
    assert.deepEqual([refusals, await readIds(TABLE, storage)], [1, [1n]])
  }
})
