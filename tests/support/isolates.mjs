// Copies of the package that share nothing, as separate isolates would. Writers in one copy take turns at a table, so
// only those in different copies race.
//
//   const { openTable, sql } = await isolateOf(writer)
import { cpSync, symlinkSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { fileURLToPath, pathToFileURL } from 'node:url'
import * as lakelet from 'lakelet'
import { tempDir } from './temp.mjs'

const ISOLATES = 3
const DIST = dirname(fileURLToPath(import.meta.resolve('lakelet')))

const copies = [lakelet]

function importCopy() {
  const folder = tempDir('isolate')
  cpSync(DIST, folder, { recursive: true, filter: path => !/\.(wasm|ts)$/.test(path) })
  symlinkSync(join(DIST, 'lakelet.wasm'), join(folder, 'lakelet.wasm'))
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ type: 'module' }))
  return import(pathToFileURL(join(folder, 'node.js')))
}

/** The package as the writer of this number has it. */
export async function isolateOf(writer) {
  copies[writer % ISOLATES] ??= importCopy()
  return copies[writer % ISOLATES]
}
