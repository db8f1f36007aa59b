import assert from 'node:assert/strict'
import { test } from 'node:test'

test('importing lakelet/slim does not take the engine away from lakelet', async () => {
  const { createTable } = await import('lakelet')
  await import('lakelet/slim')
  const table = await createTable('memory://entries/t', { format: 'delta', data: [{ id: 1 }] })
  assert.deepEqual(await table.scan().toArray(), [{ id: 1n }])
})
