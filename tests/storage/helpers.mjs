import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { after } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { createTable, openTable } from 'lakelet'
import { idsOf } from '../api/helpers.mjs'
import { assertSameRows } from '../support/rows.mjs'
import { serve } from '../support/serve.mjs'
import { FORMATS } from '../support/sites.mjs'
import { tempDir } from '../support/temp.mjs'

export { assertRefused, idsOf } from '../api/helpers.mjs'

export const range = length => Array.from({ length }, (_, i) => i)

/** Rows that no codec shrinks. */
export const noise = (count, bytes, first = 0) =>
  range(count).map(i => ({ id: first + i, noise: new Uint8Array(randomBytes(bytes)) }))

export const readIds = async (location, storage) => idsOf((await openTable(location, { storage })).scan())

/** A loopback server that ends with the tests of the file. `seen` holds each request's method, URL and headers. */
export async function host(handle) {
  const seen = []
  const server = createServer((request, response) => {
    const { method, url, headers } = request
    seen.push({ method, url, headers })
    handle(request, response)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  after(() => server.close().closeAllConnections())
  return { url: `http://127.0.0.1:${server.address().port}`, seen }
}

/** A new folder, and a read-only server over it. */
export async function servedFolder(options) {
  const root = tempDir()
  const { url, close } = await serve({ root, ...options })
  after(close)
  return { root, url }
}

/** A local Delta table of one row, whose log names its data file by what `rename` makes of the file's name. */
export async function tableNaming(folder, rename) {
  await createTable(folder, { format: 'delta', data: [{ id: 1 }] })
  const commit = join(folder, '_delta_log/00000000000000000000.json')
  const log = readFileSync(commit, 'utf8')
  const [, name] = /"path":"([^"]+)"/.exec(log)
  writeFileSync(
    commit,
    log.replace(name, () => rename(name)),
  )
}

export async function until(condition) {
  for (const deadline = Date.now() + 60_000; !condition(); await sleep(10))
    assert.ok(Date.now() < deadline, `${condition}`)
}

export const assertDenied = (promise, pattern, secrets, code = 'ACCESS_DENIED') =>
  assert.rejects(promise, error => {
    assert.equal(error.code, code, error.message)
    assert.match(error.message, pattern)
    for (const secret of secrets) assert.ok(!error.stack.includes(secret), error.stack)
    return true
  })

/** Every kind of request in every format, with keys that need escaping and writers that collide. */
export async function exerciseStore(folder, storage) {
  const cities = ['a b', 'a/b', '12:30', '100%', 'é', 'a+b', "it's (1)*", 'x?y#z', '<&>']
  const rows = cities.map((city, id) => ({ id, city }))
  for (const format of FORMATS) {
    const location = `${folder}/${format}`
    const definition = { schema: { id: 'int', city: 'string' }, primaryKey: 'id', partitionBy: ['city'] }
    const table = await createTable(location, { format, ...definition, data: rows, storage })
    const rivals = await Promise.all(range(3).map(() => openTable(location, { storage })))
    const added = range(3).map(i => ({ id: 100 + i, city: `new ${i}` }))
    await Promise.all(rivals.map((rival, i) => rival.append([added[i]])))
    await table.update({ set: { city: 'moved' }, filter: 'id = 0' })
    const { files } = await table.vacuum({ retainHours: 0, force: true })
    assert.ok(files.length > 0, `${format}: the vacuum finds the replaced file`)
    assert.deepEqual(
      (await table.vacuum({ retainHours: 0, force: true, dryRun: true })).files.filter(file => files.includes(file)),
      [],
    )
    await assertSameRows(
      openTable(location, { storage }),
      [{ id: 0, city: 'moved' }, ...rows.slice(1), ...added],
      format,
    )
  }
}

/** Writes a file of three parts, and gives the requests that named it. */
export async function exerciseUpload(location, storage) {
  const events = []
  const rows = noise(110, 100_000)
  const watched = { ...storage, onRequest: event => events.push(event) }
  await createTable(location, { format: 'delta', schema: { id: 'int', noise: 'binary' }, data: rows, storage: watched })
  const read = await (await openTable(location, { storage })).scan().toArray()
  assert.equal(read.length, rows.length)
  for (const { id, noise } of read) assert.ok(Buffer.from(noise).equals(rows[id].noise))
  return events.filter(({ path }) => path.endsWith('.parquet'))
}

/** Replaces 200 files, and vacuums them in under 50 requests. */
export async function exerciseBulkDelete(location, format, storage) {
  const definition = { format, schema: { id: 'int', p: 'int' }, primaryKey: 'id', partitionBy: ['p'] }
  let requests = 0
  const counted = { ...storage, onRequest: () => requests++ }
  const table = await createTable(location, {
    ...definition,
    data: range(200).map(id => ({ id, p: id })),
    storage: counted,
  })
  await table.overwrite([{ id: 200, p: 0 }])

  const vacuum = async dryRun => (await table.vacuum({ retainHours: 0, force: true, dryRun })).files
  const isData = name => /p=\d+\/[^.].*\.parquet$/.test(name)
  requests = 0
  assert.equal((await vacuum(false)).filter(isData).length, 200)
  assert.ok(requests < 50, `${requests} requests`)
  assert.deepEqual((await vacuum(true)).filter(isData), [])
  assert.deepEqual(await readIds(location, storage), [200])
}
