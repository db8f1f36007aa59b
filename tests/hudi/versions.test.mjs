// Which table and which version a handle or a time means, and what shows when files are lost.
import assert from 'node:assert/strict'
import { cpSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { describe, test } from 'node:test'
import { openTable } from 'lakelet'
import { later } from '../support/faults.mjs'
import { oracle } from '../support/oracle.mjs'
import { assertSameRows } from '../support/rows.mjs'
import { filesUnder, tempDir } from '../support/temp.mjs'
import { bucket } from './bucket.mjs'
import { AS_SPARK_MAKES_IT, dataFiles, EVERYTHING, editProperties, hookedStore, newTable, row } from './helpers.mjs'

const HOUR = 3_600_000
const COMPLETED = /_\d{17}\.commit$/

const inRome = id => row(id, 'first', 1, 'Rome')

/** Takes lakelet's own entries out of every commit, as if another engine had made them. */
const disown = folder =>
  oracle.run(
    `import fastavro, pathlib
for path in pathlib.Path(folder).glob(".hoodie/timeline/*_*.commit"):
    reader = fastavro.reader(path.open("rb"))
    [body] = reader
    body["extraMetadata"] = {"schema": body["extraMetadata"]["schema"]}
    with path.open("wb") as file: fastavro.writer(file, reader.writer_schema, [body])`,
    { folder },
  )

for (const [maker, changes] of Object.entries({ lakelet: {}, Spark: AS_SPARK_MAKES_IT })) {
  describe(`a handle of a table that ${maker} made`, () => {
    async function made(rows) {
      const { folder } = await newTable({ partitionBy: ['city'], data: rows })
      editProperties(folder, changes)
      return { folder, table: await openTable(folder) }
    }

    test('is refused when an older table or a newer one has taken its place', async () => {
      const older = await made([inRome(7)])
      const { table, folder } = await made([row(1)])
      const newer = await made([inRome(7)])
      await older.table.append([inRome(8)])
      await older.table.vacuum(EVERYTHING)
      for (const other of [older, newer]) {
        rmSync(folder, { recursive: true })
        cpSync(other.folder, folder, { recursive: true })
        const calls = [
          () => table.refresh(),
          () => table.scan().toArray(),
          () => table.append([row(2)]),
          () => table.delete('true'),
          () => table.vacuum(EVERYTHING),
        ]
        for (const call of calls) await assert.rejects(call, { code: 'NOT_FOUND', message: /replaced/ })
        assert.deepEqual(filesUnder(folder), filesUnder(other.folder))
      }
    })

    test('moves on when every commit that it knew has been vacuumed', async () => {
      const { table, folder } = await made([row(1)])
      const other = await openTable(folder)
      for (const id of [2, 3]) {
        await other.append([row(id)])
        await other.vacuum(EVERYTHING)
      }
      await table.append([row(4)])
      await assertSameRows(table, [row(1), row(2), row(3), row(4)])
    })
  })
}

test('the backup stands in for properties that are missing or cut', async () => {
  for (const damage of [rmSync, path => writeFileSync(path, 'hoodie.table.na')]) {
    const { folder } = await newTable({ data: [row(1)] })
    const path = join(folder, '.hoodie/hoodie.properties')
    writeFileSync(`${path}.backup`, readFileSync(path))
    damage(path)
    const table = await openTable(folder)
    await table.append([row(2)])
    await table.alter({ action: 'setProperties', properties: { note: 'set' } })
    assert.equal((await openTable(folder)).properties.note, 'set')
    await assertSameRows(oracle.read('hudi', folder), [row(1), row(2)])
  }
})

describe('a file that is lost long after its commit', async () => {
  const { table, folder: original } = await newTable({ partitionBy: ['city'], data: [row(1), row(2)] })
  await table.delete('id = 1')
  const lost = `city=Oslo/${basename((await table.files())[0].path)}`
  for (let id = 3; id < 21; id++) await table.append([inRome(id)])

  async function assertNoticed(prepare, message) {
    const folder = tempDir('hudi')
    cpSync(original, folder, { recursive: true })
    await prepare(folder)
    for (const path of [lost, 'city=Oslo']) {
      rmSync(join(folder, path), { recursive: true })
      for (const filter of ['true', "city = 'Oslo'"]) {
        await assert.rejects((await openTable(folder)).scan({ filter }).toArray(), { code: 'NOT_FOUND', message })
      }
      assert.equal(await (await openTable(folder)).scan({ filter: "city = 'Rome' AND id < 21" }).count(), 18)
    }
  }

  test('is named', () => assertNoticed(() => {}, new RegExp(lost)))

  test("is named in another engine's table", () => assertNoticed(disown, new RegExp(lost)))

  test('is noticed when a vacuum has deleted that commit', () =>
    assertNoticed(async folder => (await openTable(folder)).vacuum(EVERYTHING), /city=Oslo has lost/))

  test("is noticed in another engine's table that we have written to and vacuumed", () =>
    assertNoticed(async folder => {
      await disown(folder)
      const table = await openTable(folder)
      await table.append([inRome(21)])
      await table.vacuum(EVERYTHING)
    }, /city=Oslo has lost/))

  test('keeps its older file from a vacuum', async () => {
    const folder = tempDir('hudi')
    cpSync(original, folder, { recursive: true })
    rmSync(join(folder, lost))
    await (await openTable(folder)).vacuum(EVERYTHING)
    assert.equal(dataFiles(folder).filter(path => path.startsWith('city=Oslo')).length, 1)
  })
})

test('a scan and an ordered upsert read no more commits as the history grows', async () => {
  const store = hookedStore()
  const options = { location: 't', storage: store.storage, properties: { preCombineField: 'seen' } }
  const { table } = await newTable({ ...options, data: [row(0)] })
  for (let id = 1; id < 24; id++) await table.append([row(id)])
  const read = new Set()
  store.before = (method, key) => void (method === 'get' && COMPLETED.test(key) && read.add(key))
  const fresh = await openTable('t', { storage: store.storage })
  assert.equal(await fresh.scan().count(), 24)
  await fresh.upsert([row(99)])
  assert.equal(read.size, 16)
})

test("a scan of another engine's table fails if a clean runs while it is listed", async () => {
  const { table, folder } = await newTable({ partitionBy: ['city'], data: [row(1)] })
  await table.append([inRome(2)])
  await table.vacuum(EVERYTHING)
  await disown(folder)
  const store = hookedStore()
  for (const path of filesUnder(folder)) await store.storage.store.put(`t/${path}`, readFileSync(join(folder, path)))
  const writer = await openTable('t', { storage: hookedStore(store.objects).storage })
  const reader = await openTable('t', { storage: store.storage })
  await writer.delete('id = 1')
  store.before = (method, key) => (method === 'list' && key === 't/' ? writer.vacuum(EVERYTHING) : undefined)
  await assert.rejects(reader.scan().toArray(), { code: 'NOT_FOUND', message: /expired/ })
})

describe('time travel', () => {
  const start = Date.now() - 100 * HOUR

  /** Three commits, an hour apart by the store. Each writer's clock is off by its `skews` entry. */
  async function written(skews) {
    const offset = hour => start + hour * HOUR + skews[hour] - Date.now()
    const { table, folder } = await later(offset(0), () => newTable({ data: [row(0)] }))
    for (const hour of [1, 2]) await later(offset(hour), () => table.append([row(hour)]))
    const commits = filesUnder(folder).filter(path => COMPLETED.test(path))
    for (const [hour, path] of commits.entries()) {
      const stored = new Date(start + hour * HOUR + 2000)
      utimesSync(join(folder, path), stored, stored)
    }
    return folder
  }

  const countAt = async (folder, hours, hudi) =>
    (await openTable(folder, { at: { timestamp: new Date(start + hours * HOUR) }, hudi })).scan().count()

  const countsOf = (folder, hudi) => Promise.all([0.5, 1.5, 2.5].map(hours => countAt(folder, hours, hudi)))

  function copyOf(folder) {
    const copy = tempDir('hudi')
    cpSync(folder, copy, { recursive: true })
    return copy
  }

  test('goes by the store where a clock was slow or fast', async () => {
    assert.deepEqual(await countsOf(await written([0, 0, -5 * HOUR])), [1, 2, 3])
    assert.deepEqual(await countsOf(await written([0, 5 * HOUR, 0])), [1, 2, 3])
  })

  test("goes by the instants in a copy, whose files have the copy's time", async () => {
    assert.deepEqual(await countsOf(copyOf(await written([0, 0, 0]))), [1, 2, 3])
  })

  test('finds the zone of local instants from the store, or asks for it', async () => {
    const folder = await written(Array(3).fill(9 * HOUR))
    editProperties(folder, { 'hoodie.table.timeline.timezone': 'LOCAL' })
    assert.deepEqual(await countsOf(folder), [1, 2, 3])
    const [{ timestamp }] = await (await openTable(folder)).history()
    assert.equal(Math.round((timestamp - start) / HOUR), 2)

    const copy = copyOf(folder)
    await assert.rejects(countAt(copy, 1.5), { code: 'INVALID_ARGUMENT', message: /timelineZone/ })
    assert.equal(await countAt(copy, 50), 3)
    assert.deepEqual(await countsOf(copy, { timelineZone: 'Asia/Tokyo' }), [1, 2, 3])
  })
})

test("a clock that runs fast puts no instant in the store's future", async () => {
  const { storage, keys } = bucket()
  const open = () => openTable('t', { storage })
  await later(5 * HOUR, async () => {
    await newTable({ location: 't', storage, data: [row(1)] })
    await (await open()).upsert([row(1, 'second')])
    await (await open()).createTag('tag')
    await (await open()).append([row(2)])
    await (await open()).vacuum(EVERYTHING)
  })
  const soon = new Date(Date.now() + 5000).toISOString().replace(/\D/g, '')
  const times = keys(/./).flatMap(key => key.match(/\d{17}/g) ?? [])
  assert.deepEqual(
    times.filter(time => time > soon),
    [],
  )
  await assertSameRows(open(), [row(1, 'second'), row(2)])
})
