// Compiles TypeScript against the built package, as a strict user's project would.
//
//   const errors = await compile({ 'app.ts': "import { sql } from 'lakelet'" })   // the compiler's lines
import { execFile } from 'node:child_process'
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { root } from '../../scripts/lib/process.mjs'
import { tempDir } from './temp.mjs'

const OPTIONS = {
  strict: true,
  exactOptionalPropertyTypes: true,
  noEmit: true,
  skipLibCheck: true,
  target: 'esnext',
  module: 'nodenext',
  moduleDetection: 'force',
  lib: ['esnext', 'dom', 'dom.iterable', 'dom.asynciterable'],
  types: ['node'],
}

export async function compile(files) {
  const folder = tempDir('types')
  mkdirSync(join(folder, 'node_modules'))
  symlinkSync(root, join(folder, 'node_modules/lakelet'))
  for (const name of ['apache-arrow', '@types']) {
    symlinkSync(join(root, 'node_modules', name), join(folder, 'node_modules', name))
  }
  const config = { compilerOptions: OPTIONS, files: Object.keys(files) }
  const project = { ...files, 'package.json': '{ "type": "module" }', 'tsconfig.json': JSON.stringify(config) }
  for (const [name, text] of Object.entries(project)) writeFileSync(join(folder, name), text)

  const compiled = promisify(execFile)(join(root, 'node_modules/.bin/tsc'), ['--pretty', 'false'], { cwd: folder })
  return compiled.then(
    () => [],
    error => (error.stdout || error.message).trim().split('\n'),
  )
}
