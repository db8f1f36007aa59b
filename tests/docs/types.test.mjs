import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { test } from 'node:test'
import * as lakelet from 'lakelet'
import { root } from '../../scripts/lib/process.mjs'
import { compile } from '../support/compile.mjs'
import { blocksOf, pages } from './blocks.mjs'

/** What the examples may use without declaring it: see blocks.mjs, and the set-ups. */
const GLOBALS = {
  ...Object.fromEntries(Object.keys(lakelet).map(name => [name, `typeof lakelet.${name}`])),
  table: 'lakelet.Table',
  rows: '{ id: bigint, city: string, fare: number, day: Date, ts: Date }[]',
  catalog: 'lakelet.Catalog',
  auth: 'lakelet.CatalogAuth',
  storage: 'lakelet.StorageOptions',
  credentials: '{ accessKeyId: string, secretAccessKey: string }',
  showDirectoryPicker: '(options?: object) => Promise<FileSystemDirectoryHandle>',
  ...Object.fromEntries(
    [
      'endpoint',
      'region',
      'accessKeyId',
      'secretAccessKey',
      'url',
      'prefix',
      'warehouse',
      'token',
      'workspaceUrl',
      'tableBucketArn',
    ].map(name => [name, 'string']),
  ),
}

/** Blocks of TypeScript are only compiled. */
function typeScriptBlocksOf(page) {
  const text = readFileSync(join(root, page), 'utf8')
  return Array.from(text.matchAll(/^```ts\n([\s\S]*?)^```/gm), ({ 1: code, index }) => {
    return { page, line: text.slice(0, index).split('\n').length, setups: [], code }
  })
}

test('the examples of the manual compile as strict TypeScript', async () => {
  const declarations = Object.entries(GLOBALS).map(([name, type]) => `const ${name}: ${type}`)
  const files = { 'globals.ts': `import * as lakelet from 'lakelet'\ndeclare global {\n${declarations.join('\n')}\n}` }
  for (const { page, line, setups, code } of pages().flatMap(page => [
    ...blocksOf(page),
    ...typeScriptBlocksOf(page),
  ])) {
    // A whole file is a JavaScript program for one runtime, with that runtime's globals.
    if (!setups.some(name => name.startsWith('file:'))) files[`${basename(page, '.md')}-${line}.ts`] = code
  }
  assert.deepEqual(await compile(files), [])
})

test('the compiler is as strict as that', async () => {
  const errors = await compile({ 'wrong.ts': 'const wrong: { limit?: number } = { limit: undefined }' })
  assert.match(errors.join(), /exactOptionalPropertyTypes/)
})
