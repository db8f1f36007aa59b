// Merge-on-read by position, in Delta and Iceberg: data files stay, and every call sees the same rows as after a copy.
import assert from 'node:assert/strict'
import { cpSync, readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { describe, test } from 'node:test'
import { openTable, sql } from 'lakelet'
import { assertRefused, EVERYTHING_OLD, range, row, rows, TABLE } from '../suite/helpers.mjs'
import { oracle } from '../support/oracle.mjs'
import { assertSameRows, rowsOf } from '../support/rows.mjs'
import { localSite } from '../support/sites.mjs'
import { tempDir } from '../support/temp.mjs'

const ON_READ = { mode: 'merge-on-read' }
const VECTORS = { 'delta.enableDeletionVectors': 'true' }
const KINDS = {
  delta: { format: 'delta', properties: { ...VECTORS, 'delta.checkpointInterval': '3' } },
  'delta with a change feed': { format: 'delta', properties: { ...VECTORS, 'delta.enableChangeDataFeed': 'true' } },
  'iceberg v2': { format: 'iceberg' },
  'iceberg v3': { format: 'iceberg', formatVersion: 3 },
}

const storedFiles = root => readdirSync(root, { recursive: true }).filter(name => statSync(join(root, name)).isFile())
const overlayFiles = root => storedFiles(root).filter(name => /deletion_vector_|-deletes\./.test(name))
const dataFiles = async table => (await table.files()).map(file => file.path)
const changesOf = (table, { version }) =>
  rowsOf(table.changes({ from: version, to: version, columns: ['id', 'part', 'note', '_change_type'] }))

const STEPS = {
  delete: (table, mode) => table.delete('id IN (0, 3)', mode),
  'a second delete in the same files': (table, mode) => table.delete('id IN (4, 5)', mode),
  update: (table, mode) => table.update({ set: { note: sql`note || '!'` }, filter: 'id IN (6, 7, 8)', ...mode }),
  'an update that moves a row': (table, mode) => table.update({ set: { part: 'far' }, filter: 'id = 9', ...mode }),
  upsert: (table, mode) => table.upsert([row(6, 'new'), row(10, 'new'), row(3, 'back'), row(99)], mode),
  overwrite: (table, mode) => table.overwrite([row(12, 'over')], { filter: 'id BETWEEN 11 AND 13', ...mode }),
}

for (const [kind, { format, ...options }] of Object.entries(KINDS)) {
  describe(kind, () => {
    const create = (site, data = rows(...range(20))) => site.create({ ...TABLE, ...options, data })

    test('each write gives the rows, counts and changes that a copy gives, and leaves the files', async () => {
      const site = localSite(format)
      const table = await create(site)
      const copied = await create(localSite(format))
      const first = await dataFiles(table)

      const states = []
      for (const [name, step] of Object.entries(STEPS)) {
        const ours = await step(table, ON_READ)
        const theirs = await step(copied, {})
        assert.deepEqual({ ...ours, version: 0 }, { ...theirs, version: 0 }, name)

        const expected = await rowsOf(copied)
        await assertSameRows(site.open(), expected, name)
        await assertSameRows(oracle.read(format, site.location), expected, `${name}, in Python`)
        await assertSameRows(changesOf(table, ours), changesOf(copied, theirs), `the changes of ${name}`)
        assert.equal(await table.scan().count(), expected.length, name)
        states.push({ version: ours.version, expected })
      }
      const last = await dataFiles(table)
      assert.deepEqual(
        first.filter(path => !last.includes(path)),
        [],
      )
      for (const { version, expected } of states) await assertSameRows(await table.at({ version }), expected)
    })

    test('restore, vacuum and compact keep the overlays that are needed, and no others', async () => {
      const site = localSite(format)
      const table = await create(site)
      const { version } = await table.delete('id = 1', ON_READ)
      await table.delete('id IN (3, 5)', ON_READ)
      await table.restore({ version })
      const live = rows(...range(20).filter(id => id !== 1))

      await table.vacuum(EVERYTHING_OLD)
      assert.equal(overlayFiles(site.location).length, 1)
      await assertSameRows(site.open(), live)

      await table.compact()
      await table.vacuum(EVERYTHING_OLD)
      assert.deepEqual(overlayFiles(site.location), [])
      await assertSameRows(oracle.read(format, site.location), live)
    })

    test('many deletes in one file leave it one overlay', async () => {
      const site = localSite(format)
      const table = await create(site)
      for (const id of [1, 3, 5, 7]) await table.delete(`id = ${id}`, ON_READ)
      await table.vacuum(EVERYTHING_OLD)
      assert.equal(overlayFiles(site.location).length, 1)
      await assertSameRows(oracle.read(format, site.location), rows(...range(20).filter(id => id > 7 || id % 2 === 0)))
    })

    test('a file whose last rows change is removed with its overlay, and a copy brings no hidden row back', async () => {
      const site = localSite(format)
      const table = await create(site, rows(0, 1, 2, 3, 5))
      await table.delete('id IN (0, 1)', ON_READ)
      await table.delete('id = 2', ON_READ)
      await table.update({ set: { note: 'copied' }, filter: 'id = 3' })
      await table.vacuum(EVERYTHING_OLD)

      assert.deepEqual([(await table.files()).length, overlayFiles(site.location)], [1, []])
      await assertSameRows(oracle.read(format, site.location), [row(3, 'copied'), row(5)])
    })

    test('writers that hide rows of one file, or compact it, lose no change', async () => {
      const site = localSite(format)
      await (await create(site)).append(rows(20))
      const handles = await Promise.all(range(5).map(() => site.open()))
      const compacting = handles.pop().compact()
      await Promise.all([compacting, ...handles.map((table, n) => table.delete(`id = ${2 * n}`, ON_READ))])
      await assertSameRows(site.open(), rows(...range(21).filter(id => id > 6 || id % 2)))
    })

    test('positions are right across row groups and pages that the filter skips', async () => {
      const site = localSite(format)
      const table = await site.create({ schema: { id: 'long', _pos: 'long' }, ...options })
      await table.append(range(150_000).map(id => ({ id, _pos: 7 })))
      await table.delete('id IN (0, 65536, 149999)', ON_READ)
      await table.update({ set: { _pos: 8 }, filter: 'id BETWEEN 99999 AND 100001', ...ON_READ })

      const near = 'id < 2 OR id BETWEEN 65535 AND 65537 OR id BETWEEN 99998 AND 100002 OR id > 149997'
      const kept = [1, 65535, 65537, 99998, 100002, 149998].map(id => ({ id: BigInt(id), _pos: 7n }))
      const updated = [99999, 100000, 100001].map(id => ({ id: BigInt(id), _pos: 8n }))
      await assertSameRows(table.scan({ filter: near }), [...kept, ...updated])
      assert.equal(await table.scan().count(), 149_997)
    })

    test('a table that was copied to another place takes more deletes', async () => {
      const site = localSite(format)
      await (await create(site)).delete('id = 0', ON_READ)
      const copy = tempDir('copy')
      cpSync(site.location, copy, { recursive: true })

      const table = await openTable(copy)
      await table.delete('id IN (1, 2)', ON_READ)
      await table.delete('id IN (3, 4)', ON_READ)
      await assertSameRows(openTable(copy), rows(...range(20).slice(5)))
    })
  })
}

test('Delta refuses merge-on-read until the table turns deletion vectors on, and an append needs none', async () => {
  const table = await localSite('delta').create({ ...TABLE, data: rows(1, 3) })
  await table.append(rows(5), ON_READ)
  await assertRefused(table.delete('id = 1', ON_READ), 'UNSUPPORTED', 'delta.enableDeletionVectors')

  await table.alter({ action: 'setProperties', properties: VECTORS })
  await table.delete('id = 1', ON_READ)
  await assertSameRows(table, rows(3, 5))
})

test('a Delta file keeps its statistics under a deletion vector, marked as wide', async () => {
  const site = localSite('delta')
  const table = await site.create({ ...TABLE, properties: VECTORS, data: rows(1, 3, 5) })
  await table.delete('id = 5', ON_READ)

  const stats = await oracle.run(
    `import json, pathlib
lines = (pathlib.Path(location) / '_delta_log' / f'{1:020}.json').read_text().splitlines()
return [action['add']['stats'] for action in map(json.loads, lines) if 'add' in action]`,
    { location: site.location },
  )
  const { numRecords, tightBounds, maxValues } = JSON.parse(stats)
  assert.deepEqual([numRecords, tightBounds, maxValues.id], [3, false, 5])
})

test('Iceberg rows keep their ids through a merge-on-read update, and only the updated one a new sequence', async () => {
  const table = await localSite('iceberg').create({ ...TABLE, formatVersion: 3, data: rows(1, 3, 5) })
  const lineage = () => rowsOf(table.scan({ columns: ['id', '_row_id', '_last_updated_sequence_number'] }))
  const before = await lineage()
  await table.update({ set: { note: 'new' }, filter: 'id = 3', ...ON_READ })
  await assertSameRows(
    lineage(),
    before.map(row => (row.id === 3n ? { ...row, _last_updated_sequence_number: 2n } : row)),
  )
})

test('an Iceberg table that is upgraded to version 3 moves its position deletes into vectors', async () => {
  const site = localSite('iceberg')
  const table = await site.create({ ...TABLE, data: rows(1, 3, 5, 7) })
  await table.delete('id = 1', ON_READ)
  await table.alter({ action: 'setProperties', properties: { 'format-version': '3' } })
  await table.delete('id = 3', ON_READ)
  await assertSameRows(site.open(), rows(5, 7))
  await assertSameRows(oracle.read('iceberg', site.location), rows(5, 7), 'in Python')
})
