// A write changes only what was asked, and a handle stays with one table.
import assert from 'node:assert/strict'
import { rmSync } from 'node:fs'
import { describe, test } from 'node:test'
import { later } from '../support/faults.mjs'
import { assertSameRows } from '../support/rows.mjs'
import { FORMATS, localSite, siteAt } from '../support/sites.mjs'
import { filesUnder } from '../support/temp.mjs'
import { assertRefused, DAY_MS, EVERYTHING_OLD, row, rows, TABLE } from './helpers.mjs'
import { mapStore } from './map-store.mjs'

/** A table of the rows 1 and 2. `meanwhile(write)` has another writer commit when this one next stores a data file. */
async function contested(format) {
  const objects = new Map()
  const site = siteAt(format, 's3://bucket/t', { store: mapStore(objects) })
  await site.create({ ...TABLE, data: rows(1, 2) })
  let pending
  const store = mapStore(objects, async ({ method, key }) => {
    const write = method === 'put' && key.endsWith('.parquet') && pending
    if (!write) return
    pending = undefined
    await write(await site.open())
  })
  const meanwhile = write => {
    pending = write
  }
  return { site, table: await site.open({ store }), meanwhile }
}

for (const format of FORMATS) {
  describe(format, () => {
    test('a write of its own scan scans again when another writer changes what it read', async () => {
      for (const dataOf of [scan => scan, scan => scan.stream()]) {
        const { site, table, meanwhile } = await contested(format)
        meanwhile(other => other.append(rows(3)))
        await table.overwrite(dataOf(table.scan({ filter: 'id <> 2' })))
        await assertSameRows(site.open(), rows(1, 3))
      }

      const { site, table, meanwhile } = await contested(format)
      meanwhile(other => other.update({ set: { note: 'new' }, filter: 'id = 1' }))
      await table.upsert(table.scan())
      await assertSameRows(site.open(), [row(1, 'new'), row(2)])
    })

    test('so does one from a handle that has fallen behind, unless it has one attempt', async () => {
      const { site, table } = await contested(format)
      await (await site.open()).append(rows(3))
      await assertRefused(table.overwrite(table.scan(), { maxAttempts: 1 }), 'CONFLICT', 'out of date')
      await table.overwrite((await site.open()).scan({ filter: 'id > 1' }))
      await assertSameRows(site.open(), rows(2, 3))
    })

    test('a scan that was kept is refused once its rows have changed, and one of a point in history is not', async () => {
      const { site, table } = await contested(format)
      const { version } = table
      const all = table.scan()
      const even = table.scan({ filter: "part = 'even'" })
      await table.append(rows(3))
      await assertRefused(table.overwrite(all), 'CONFLICT', 'table.at')
      await table.overwrite(even, { filter: "part = 'even'" })
      await assertSameRows(site.open(), rows(1, 2, 3))
      await table.overwrite((await table.at({ version })).scan())
      await assertSameRows(site.open(), rows(1, 2))
    })

    test('a table at the same path in another store is another table', async () => {
      const [source, target] = [await contested(format), await contested(format)]
      await source.table.append(rows(3))
      await target.table.overwrite(source.table.scan())
      await assertSameRows(target.site.open(), rows(1, 2, 3))
    })

    test('ifVersion commits on that version alone, and a repeat with its txn is still a no-op', async () => {
      const { site, table, meanwhile } = await contested(format)
      const options = { ifVersion: table.version, txn: { appId: 'form', version: 1 } }
      for (const added of [1, 0]) assert.equal((await table.append(rows(3), options)).rowsAdded, added)
      await assertRefused(table.delete('TRUE', { ifVersion: options.ifVersion }), 'CONFLICT', 'ifVersion')
      meanwhile(other => other.append(rows(4)))
      await assertRefused(table.append(rows(5), { ifVersion: table.version }), 'CONFLICT', 'ifVersion')
      await assertSameRows(site.open(), rows(1, 2, 3, 4))
    })

    test('a filter that is given as undefined is refused where it would mean every row', async () => {
      const { site, table } = await contested(format)
      await assertRefused(table.update({ set: { note: 'x' }, filter: undefined }), 'INVALID_ARGUMENT', 'undefined')
      await assertRefused(table.overwrite(rows(9), { filter: undefined }), 'INVALID_ARGUMENT', 'undefined')
      await assertSameRows(site.open(), rows(1, 2))
    })

    test('a handle neither reads nor writes a table that has taken the place of its own', async () => {
      const site = localSite(format)
      const old = await site.create({ ...TABLE, data: rows(1) })
      const first = old.version
      await old.append(rows(2))
      rmSync(site.location, { recursive: true })
      const current = await site.create({ ...TABLE, data: rows(7) })
      for (const id of [8, 9]) await current.append(rows(id))
      const before = filesUnder(site.location)
      const calls = [
        () => old.append(rows(3)),
        () => old.delete('TRUE'),
        () => old.compact(),
        () => old.vacuum(EVERYTHING_OLD),
        () => old.refresh(),
        () => old.scan().toArray(),
        async () => (await old.at({ version: first })).scan().toArray(),
        () => old.changes({ from: first }).toArray(),
      ]
      for (const call of calls) await assertRefused(call(), 'NOT_FOUND')
      assert.deepEqual(filesUnder(site.location), before)
    })

    test('watch fails rather than pass over versions that have expired', async () => {
      const site = siteAt(format, 's3://bucket/t', { store: mapStore(new Map()) })
      const { writer, watching } = await later(-40 * DAY_MS, async () => {
        const writer = await site.create({ ...TABLE, data: rows(0) })
        const watching = (await site.open()).watch({ intervalMs: 5 })
        for (let id = 1; id < 13; id++) await writer.append(rows(id))
        return { writer, watching }
      })
      await writer.append(rows(13))
      await writer.vacuum()
      await assertRefused(watching.next(), 'NOT_FOUND', /expired/)
    })
  })
}

test('watch outlives a vacuum that expires only what it has seen', async () => {
  const site = localSite('delta')
  const writer = await site.create({ ...TABLE, data: rows(1) })
  await writer.overwrite(rows(2))
  const watching = (await site.open()).watch({ intervalMs: 5 })
  await writer.vacuum(EVERYTHING_OLD)
  assert.equal((await watching.next()).value.version, writer.version)
})

test('a scan of one branch may be written to another', async () => {
  const table = await localSite('iceberg').create({ ...TABLE, data: rows(1) })
  await table.createBranch('audit')
  const audit = await table.branch('audit')
  await audit.append(rows(2))
  await table.append(rows(3))
  await table.overwrite(audit.scan())
  await assertSameRows(table, rows(1, 2))
})

test('each method of a scan takes a signal, and refuses other options', async () => {
  const scan = (await localSite('delta').create({ ...TABLE, data: rows(1) })).scan()
  const runs = ['toArray', 'toIPC', 'count', 'plan', 'explain'].map(method => options => scan[method](options))
  for (const run of [...runs, options => scan.stream(options).getReader().read()]) {
    await assertRefused(run({ signal: AbortSignal.abort() }), 'ABORTED')
    await assertRefused(run({ limit: 1 }), 'INVALID_ARGUMENT', 'limit')
  }
})
