// `setWasm` with what is no engine. The tests of the runtimes give it a real one.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { openTable, setWasm } from 'lakelet/slim'
import { assertRefused } from './helpers.mjs'

test('a download that fails before the first call is reported by that call', async () => {
  const cause = new Error('offline')
  setWasm(Promise.reject(cause))
  await nextTurn()
  await assert.rejects(openTable('memory://slim/t'), { code: 'NETWORK', cause })
})

test('the address of the file is refused in place of the file', async () => {
  setWasm('./lakelet.wasm')
  await assertRefused(openTable('memory://slim/t'), 'INVALID_ARGUMENT', /setWasm.*not a string/)
})
