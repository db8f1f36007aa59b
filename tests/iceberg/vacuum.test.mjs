// A vacuum deletes only the table's own files, and judges their ages by the store's clock.
import assert from 'node:assert/strict'
import { mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { test } from 'node:test'
import { openTable } from 'lakelet'
import { arrow } from '../support/oracle.mjs'
import { filesUnder, tempDir } from '../support/temp.mjs'
import {
  age,
  create,
  DAY_MS,
  editMetadata,
  FORCED,
  ids,
  inCatalog,
  pyiceberg,
  refuses,
  throughCatalog,
  withClockOff,
  withIds,
} from './helpers.mjs'

function plant(location, names) {
  for (const name of names) {
    mkdirSync(dirname(join(location, name)), { recursive: true })
    writeFileSync(join(location, name), 'planted')
  }
}

const present = (location, names) => names.filter(name => filesUnder(location).includes(name))

test("orphans go only from Iceberg's own folders, and only if they are younger than the table", async () => {
  const { table, location } = await create({ data: withIds(1) })
  age(location, 20)
  const older = ['data/older.parquet', 'metadata/older.avro']
  const others = [
    'notes.csv',
    'export.parquet',
    'reports/a.parquet',
    'data/notes.csv',
    'data/part-0.parquet',
    'metadata/README',
  ]
  const orphans = ['data/id=1/orphan.parquet', 'data/orphan.puffin', 'metadata/orphan.avro']
  plant(location, [...older, ...others, ...orphans])
  age(location, 30, older)
  age(location, 10, [...others, ...orphans])

  assert.deepEqual((await table.vacuum()).files.toSorted(), orphans)
  await table.vacuum(FORCED)
  assert.deepEqual(present(location, [...older, ...others]), [...older, ...others])
})

test('the age of the table is remembered after its first files have gone', async () => {
  const properties = { 'write.metadata.previous-versions-max': '1' }
  const { table, location } = await create({ data: withIds(1), properties })
  const first = filesUnder(location)
  age(location, 20)
  for (const id of [2, 3]) await table.overwrite(withIds(id))
  await table.vacuum(FORCED)
  assert.deepEqual(present(location, first), ['metadata/version-hint.text'])

  plant(location, ['data/orphan.parquet', 'data/older.parquet'])
  age(location, 10, ['data/orphan.parquet'])
  age(location, 30, ['data/older.parquet'])
  assert.deepEqual(
    (await table.vacuum()).files.filter(name => name.startsWith('data/')),
    ['data/orphan.parquet'],
  )
})

test('an imported file is erased with its rows, and the files that lay beside it stay', async () => {
  const { table, location } = await create()
  const siblings = ['import/other.parquet', 'data/other.parquet']
  const imported = ['import/a.parquet', 'data/b.parquet']
  plant(location, siblings)
  await pyiceberg(location, 'for file in files: pq.write_table(rows, file)\ntable.add_files(files)', {
    files: imported.map(name => join(location, name)),
    rows: arrow({ id: 'int' }, withIds(1)),
  })
  age(location, 30, imported)
  age(location, 20, siblings)
  await table.delete('id = 1')
  await table.vacuum(FORCED)
  assert.deepEqual(present(location, [...siblings, ...imported]), siblings)
})

test('a folder that two tables of a catalog share is refused, from either side', async () => {
  const location = tempDir('shared')
  const files = await inCatalog(
    location,
    `tables = [make("old"), make("new")]
return [table.append(rows(1)) or table.metadata_location for table in tables]`,
  )
  age(location, 10)
  const before = filesUnder(location)
  for (const file of files) {
    const table = await throughCatalog(location, () => file)
    await refuses(table.vacuum(), 'UNSUPPORTED', /metadata\.json is not part of this table's history/)
  }
  assert.deepEqual(filesUnder(location), before)
})

test('a failed commit is an orphan, but a table that was registered from the same metadata is not', async () => {
  const location = tempDir('forked')
  const [ours, , forked] = await inCatalog(
    location,
    `table = make()
table.append(rows(1))
twin = catalog.register_table("db.twin", table.metadata_location)
table.append(rows(2))
return [table.metadata_location, *(twin.append(rows(id)) or twin.metadata_location for id in (8, 9))]`,
  )
  const table = await throughCatalog(location, () => ours)
  await refuses(table.vacuum({ ...FORCED, dryRun: true }), 'UNSUPPORTED', new RegExp(basename(forked)))
  rmSync(forked)
  const { files } = await table.vacuum({ ...FORCED, dryRun: true })
  assert.equal(files.filter(name => name.endsWith('.parquet')).length, 2)
})

test('a table that Paimon publishes is read, but neither written nor vacuumed', async () => {
  const { location } = await create({ data: withIds(1) })
  await editMetadata(
    location,
    `metadata["current-snapshot-id"] = metadata["snapshots"][0]["snapshot-id"] = 1
del metadata["refs"], metadata["snapshot-log"]`,
  )
  plant(location, ['schema/schema-0', 'snapshot/snapshot-1'])
  const table = await openTable(location)
  assert.deepEqual(await ids(table), [1])
  await refuses(table.append(withIds(2)), 'UNSUPPORTED', /Paimon/)
  await refuses(table.vacuum(FORCED), 'UNSUPPORTED', /Paimon/)
})

test("metadata that is published apart from its table's files reads them where they are", async () => {
  const { location: published } = await create({ data: withIds(1) })
  const data = join(published, 'paimon')
  mkdirSync(data)
  await pyiceberg(published, 'pq.write_table(rows, file)\ntable.add_files([file])', {
    file: join(data, 'bucket-0.parquet'),
    rows: arrow({ id: 'int' }, withIds(2)),
  })
  await editMetadata(published, `metadata["location"] = ${JSON.stringify(data)}`)
  const table = await openTable(published)
  assert.deepEqual(await ids(table), [1, 2])
  await refuses(table.append(withIds(3)), 'UNSUPPORTED', /another engine/)
})

test("a writer's slow clock expires nothing early", async () => {
  const { table, location, versions } = await withClockOff(-30 * DAY_MS, async () => {
    const made = await create({ data: withIds(1) })
    const versions = [made.table.version]
    await made.table.createTag('kept', { at: { version: versions[0] } })
    for (const id of [2, 3]) versions.push((await made.table.overwrite(withIds(id))).version)
    await made.table.alter({ action: 'setProperties', properties: { 'history.expire.max-ref-age-ms': `${DAY_MS}` } })
    return { ...made, versions }
  })
  assert.deepEqual(await table.vacuum(), { files: [], bytes: 0, versionsExpired: 0, done: true })
  for (const [index, version] of versions.entries())
    assert.deepEqual(await ids(await table.at({ version })), [index + 1])

  age(location, 10)
  assert.equal((await table.vacuum()).versionsExpired, 2)
})

test('a version that a fast-forward has just replaced stays, however old it and the branch are', async () => {
  const { table, location } = await withClockOff(-30 * DAY_MS, () => create({ data: withIds(1) }))
  const { version } = table
  await withClockOff(-30 * DAY_MS, async () => {
    await table.createBranch('audit')
    await (await table.branch('audit')).overwrite(withIds(2))
  })
  age(location, 10)
  await withClockOff(-30 * DAY_MS, () => table.fastForward('main', 'audit'))
  await table.vacuum()
  assert.deepEqual(await ids(await table.at({ version })), [1])
})

test("a writer's fast clock does not keep a value from being erased", async () => {
  const { table, location } = await withClockOff(30 * DAY_MS, async () => {
    const made = await create({ data: withIds(1, 2), partitionBy: ['id'] })
    await made.table.delete('id = 1')
    return made
  })
  await table.vacuum(FORCED)
  assert.deepEqual(
    filesUnder(location).filter(name => name.includes('id=1')),
    [],
  )
  assert.equal((await table.history()).length, 1)
})
