// node capped.mjs REQUEST_FILE: makes one call, then an ordinary one, and prints how both went.
// limits.test.mjs runs it under a cap on memory and time.
import { readFileSync } from 'node:fs'
import { configure, createTable, memoryUsage, openTable } from 'lakelet'
import { OVER_LIMITS } from './over-limits.mjs'

const { location, filter, create, limit } = JSON.parse(readFileSync(process.argv[2], 'utf8'))

const shortened = text => (text.length > 600 ? `${text.slice(0, 300)}…${text.slice(-300)}` : text)

async function call() {
  if (limit) return OVER_LIMITS[limit].call().then(() => ({}))
  const table = await (create ? createTable(location, create) : openTable(location))
  return { rows: (await table.scan({ filter }).toArray()).length }
}

const outcome = await call().catch(({ code, message }) => ({ code, message: shortened(message) }))
const { wasmBytes } = memoryUsage()
configure({ memoryBudget: 48 * 2 ** 20 })
const next = await createTable('memory://next', { format: 'delta', data: [{ id: 1 }] })
console.log(JSON.stringify({ ...outcome, wasmBytes, nextRows: await next.scan().count() }))
