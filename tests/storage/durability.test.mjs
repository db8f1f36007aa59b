// What a local write has stored is on disk when it resolves. The calls to sync are watched; no power is cut.
import assert from 'node:assert/strict'
import { fstatSync, readdirSync, statSync } from 'node:fs'
import { open } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { test } from 'node:test'
import { createTable } from 'lakelet'
import { FORMATS } from '../support/sites.mjs'
import { filesUnder, tempDir } from '../support/temp.mjs'
import { noise, readIds } from './helpers.mjs'

const handle = await open(tempDir())
const FileHandle = Object.getPrototypeOf(handle)
const { sync } = FileHandle
await handle.close()

for (const format of FORMATS) {
  test(`each file of a ${format} table is synced, and each folder once it has the file's name`, async t => {
    const top = tempDir()
    const syncedFiles = new Set()
    const syncedNames = new Set()
    const everything = () => readdirSync(top, { recursive: true }).map(name => join(top, name))
    t.mock.method(FileHandle, 'sync', function () {
      const { ino } = fstatSync(this.fd)
      syncedFiles.add(ino)
      for (const path of everything()) if (statSync(dirname(path)).ino === ino) syncedNames.add(path)
      return sync.call(this)
    })

    const definition = {
      format,
      schema: { id: 'int', p: 'string', noise: 'binary' },
      primaryKey: 'id',
      partitionBy: ['p'],
    }
    const table = await createTable(join(top, 'new/t'), { ...definition, data: [{ id: -1, p: 'small' }] })
    await table.append(noise(60, 100_000).map(row => ({ ...row, p: 'in parts' })))

    for (const name of filesUnder(top)) {
      const file = join(top, name)
      assert.ok(syncedFiles.has(statSync(file).ino), `the content of ${name}`)
      for (let path = file; path !== top; path = dirname(path)) assert.ok(syncedNames.has(path), `the name ${path}`)
    }
  })
}

test('a commit whose folder fails to sync once is neither lost nor made twice', async t => {
  const folder = tempDir()
  const table = await createTable(folder, { format: 'delta', data: [{ id: 1 }] })
  const log = statSync(join(folder, '_delta_log')).ino
  let syncs = 0
  t.mock.method(FileHandle, 'sync', async function () {
    if (fstatSync(this.fd).ino === log && ++syncs === 1) throw Object.assign(new Error('full'), { code: 'ENOSPC' })
    return sync.call(this)
  })
  await table.append([{ id: 2 }])
  assert.deepEqual([syncs, await readIds(folder)], [2, [1n, 2n]])
})
