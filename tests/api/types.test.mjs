import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { test } from 'node:test'
import { compile } from '../support/compile.mjs'

test('a row type narrows what is read, and checks what is written', async () => {
  const source = readFileSync(new URL('typed-rows.ts', import.meta.url), 'utf8')
  assert.deepEqual(await compile({ 'typed-rows.ts': source }), [])
})
