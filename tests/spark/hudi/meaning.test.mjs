// Hudi's own rules, on tables that Spark wrote. Where we commit, Spark then writes on top.
import assert from 'node:assert/strict'
import { readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { test } from 'node:test'
import { openTable } from 'lakelet'
import { assertSameRows } from '../../support/rows.mjs'
import { filesUnder } from '../../support/temp.mjs'
import { hudiSession, OPTIONS } from './session.mjs'

const spark = await hudiSession()

const EAGER_ARCHIVE = {
  'hoodie.clean.commits.retained': '1',
  'hoodie.keep.min.commits': '2',
  'hoodie.keep.max.commits': '3',
  'hoodie.commits.archival.batch': '1',
}

/** A table with the columns `id`, `v`, `seen` and `city`, which Spark's first upsert makes. */
function sparkTable(name, options) {
  const settings = {
    'hoodie.table.name': name,
    'hoodie.datasource.write.recordkey.field': 'id',
    'hoodie.datasource.write.partitionpath.field': 'city',
    'hoodie.datasource.write.precombine.field': 'seen',
    ...options,
  }
  const write = (query, more) => spark.upsert(name, query, { ...settings, ...more })
  const folder = spark.location(name)
  return {
    folder,
    write,
    upsert: (values, more) => write(`SELECT * FROM VALUES ${values} AS t (id, v, seen, city)`, more),
    open: () => openTable(folder, { hudi: OPTIONS }),
    async assertRows(table, expected) {
      await assertSameRows(table.refresh(), expected)
      await assertSameRows(spark.read(name), expected, 'in Spark')
    },
  }
}

const row = (id, v, seen, city) => ({ id, v, seen, city })

test('a key is one row in each partition', async () => {
  const { upsert, open, assertRows } = sparkTable('partitioned')
  await upsert("(1, 'spark', 1, 'Oslo'), (1, 'spark', 1, 'Lima')")
  const table = await open()
  await table.upsert([row(1, 'ours', 2, 'Oslo'), row(1, 'ours', 2, 'Bern')])
  await upsert("(1, 'again', 3, 'Bern')")
  await assertRows(table, [row(1, 'ours', 2, 'Oslo'), row(1, 'spark', 1, 'Lima'), row(1, 'again', 3, 'Bern')])
})

test("a row that was updated in its old folder has that folder's value", async () => {
  const { upsert, open, assertRows } = sparkTable('in_place', {
    'hoodie.index.type': 'GLOBAL_SIMPLE',
    'hoodie.simple.index.update.partition.path': 'false',
  })
  await upsert("(1, 'first', 1, 'Oslo'), (2, 'first', 1, 'Oslo')")
  await upsert("(1, 'moved', 2, 'Lima')")
  const table = await open()
  await assertRows(table, [row(1, 'moved', 2, 'Oslo'), row(2, 'first', 1, 'Oslo')])
  assert.equal((await table.update({ set: { v: 'ours' }, filter: "city = 'Oslo'" })).rowsUpdated, 2)
  await upsert("(2, 'again', 2, 'Oslo')")
  await assertRows(table, [row(1, 'ours', 2, 'Oslo'), row(2, 'again', 2, 'Oslo')])
})

test('a key that Spark spells by a setting of its own is kept, and no new one is made', async () => {
  const { write, open, assertRows } = sparkTable('spelled', {
    'hoodie.datasource.write.recordkey.field': 'id,at',
    'hoodie.datasource.write.keygenerator.consistent.logical.timestamp.enabled': 'true',
  })
  const query = v => `SELECT 1 id, '${v}' v, 1 seen, 'Oslo' city, timestamp'2024-03-05 12:30:00' at`
  const stored = v => ({ ...row(1, v, 1, 'Oslo'), at: '2024-03-05T12:30:00.000000Z' })
  await write(query('first'))
  const table = await open()
  await table.update({ set: { v: 'updated' } })
  await table.upsert([stored('upserted')])
  for (const refused of [() => table.append([{ ...stored('new'), id: 2 }]), () => table.update({ set: { id: 2 } })]) {
    await assert.rejects(refused, { code: 'UNSUPPORTED', message: /consistent.logical.timestamp/ })
  }
  await write(query('again'))
  await assertRows(table, [stored('again')])
})

test('delete markers and null ordering values are never stored', async () => {
  const { write, open, assertRows } = sparkTable('marked')
  const query = ids => `SELECT explode(array(${ids})) id, 'spark' v, if(true, 1, null) seen, 'Oslo' city,
    false _hoodie_is_deleted`
  const marked = (id, v, _hoodie_is_deleted) => ({ ...row(id, v, 1, 'Oslo'), _hoodie_is_deleted })
  await write(query([1, 2]))
  const table = await open()
  await table.upsert([marked(1, 'ours', true), marked(9, 'ours', true)])
  await assert.rejects(table.append([marked(3, 'ours', true)]), { code: 'SCHEMA_MISMATCH' })
  await assert.rejects(table.update({ set: { seen: null } }), { code: 'SCHEMA_MISMATCH' })
  await write(query([2, 3]))
  await assertRows(table, [marked(2, 'spark', false), marked(3, 'spark', false)])
})

test('Spark rolls back its failed write after a commit of ours, and recovers its properties', async () => {
  const { folder, upsert, open, assertRows } = sparkTable('failed')
  await upsert("(1, 'spark', 1, 'Oslo'), (5, 'spark', 1, 'Oslo')")
  const properties = join(folder, '.hoodie/hoodie.properties')
  const [file] = filesUnder(folder).filter(path => /^Oslo\/[^.].*parquet$/.test(path))
  // With its file away, Spark's upsert fails after it has requested its instant.
  const bytes = readFileSync(join(folder, file))
  writeFileSync(join(folder, file), 'away')
  await assert.rejects(upsert("(1, 'fails', 2, 'Oslo')"))
  writeFileSync(join(folder, file), bytes)
  const count = pattern => filesUnder(folder).filter(path => pattern.test(basename(path))).length
  assert.deepEqual([count(/^\d+\.commit\.requested$/), count(/^\d+_\d+\.commit$/)], [2, 1])
  renameSync(properties, `${properties}.backup`)

  const table = await open()
  await table.upsert([row(2, 'ours', 1, 'Lima')])
  await upsert("(2, 'again', 2, 'Lima')")
  assert.equal(count(/^\d+_\d+\.rollback$/), 1)
  await assertRows(table, [row(1, 'spark', 1, 'Oslo'), row(5, 'spark', 1, 'Oslo'), row(2, 'again', 2, 'Lima')])
})

test("the table's types overrule those of older files", async () => {
  const { folder, write } = sparkTable('retyped', { 'hoodie.write.table.version': '6' })
  const rest = "1 seen, timestamp_micros(1709641800250) at, '' note"
  await write(`SELECT 1 id, 1.5D wide, 1.1F narrow, 1e10D large, 'Oslo' city, ${rest}`)
  await write(`SELECT 2 id, 'a' wide, 'b' narrow, 'c' large, 'Lima' city, ${rest}`)
  // As after Hudi 0.15, whose files hold milliseconds under a label of microseconds.
  for (const path of filesUnder(folder).filter(path => /^\.hoodie\/\d+\.commit$/.test(path))) {
    const commit = readFileSync(join(folder, path), 'utf8')
    writeFileSync(join(folder, path), commit.replaceAll('timestamp-micros', 'timestamp-millis'))
    rmSync(join(folder, '.hoodie', `.${basename(path)}.crc`), { force: true })
  }
  const table = await openTable(folder)
  await assertSameRows(table, spark.read('retyped'))
  const filter = "narrow = '1.1' AND at > '2024-01-01'"
  await assertSameRows(table.scan({ filter, columns: ['wide', 'large', 'at'] }), [
    { wide: '1.5', large: '1.0E10', at: '2024-03-05T12:30:00.250000Z' },
  ])
})

test('Spark reads and archives the commits that void those of frozen writers', async () => {
  const { folder, upsert, open, assertRows } = sparkTable('voided')
  await upsert("(1, 'spark', 1, 'Oslo')")
  for (const write of [
    table => table.update({ set: { v: 'void' } }),
    table => table.overwrite([row(7, 'void', 1, 'Oslo')]),
  ]) {
    // What a writer leaves when it freezes just before its commit arrives.
    const { version } = await write(await open())
    const commit = filesUnder(folder).find(path => basename(path).startsWith(`${version}_`))
    rmSync(join(folder, commit))
    const lease = { owner: 'frozen', expired: false, validUntil: 0, commits: [basename(commit)] }
    writeFileSync(join(folder, '.hoodie/.locks/table_lock.json'), JSON.stringify(lease))
    await (await open()).upsert([row(2, 'ours', 1, 'Lima')])
    assert.ok(filesUnder(folder).includes(commit))
  }
  const table = await open()
  await assertRows(table, [row(1, 'spark', 1, 'Oslo'), row(2, 'ours', 1, 'Lima')])
  for (const seen of [2, 3]) await upsert(`(2, 'again', ${seen}, 'Lima')`, EAGER_ARCHIVE)
  assert.ok(filesUnder(folder).some(path => /timeline\/history\/.*parquet$/.test(path)))
  await assertRows(table, [row(1, 'spark', 1, 'Oslo'), row(2, 'again', 3, 'Lima')])
})

test('a handle outlives the archiving of its commits but not its table, and an archived file is missed', async () => {
  const { folder, upsert, open } = sparkTable('archived', EAGER_ARCHIVE)
  await upsert("(1, 'spark', 1, 'Oslo')")
  const table = await openTable(folder)
  const [{ version: first }, [{ path }]] = [table, await table.files()]
  for (const seen of [1, 2, 3]) await upsert(`(2, 'spark', ${seen}, 'Lima')`)
  assert.ok(!filesUnder(folder).some(path => path.startsWith(`.hoodie/timeline/${first}`)))
  await assertSameRows(table.refresh(), [row(1, 'spark', 1, 'Oslo'), row(2, 'spark', 3, 'Lima')])

  // No zone was named, so the times of the commits' files have to tell it.
  const [newest, before] = await table.history()
  assert.equal((await table.at({ timestamp: newest.timestamp })).version, newest.version)
  const expired = { code: 'NOT_FOUND', message: new RegExp(`${before.version} has expired`) }
  await assert.rejects(table.at({ timestamp: new Date(newest.timestamp - 1) }), expired)

  rmSync(join(folder, 'Oslo', basename(path)))
  await assert.rejects((await open()).scan().toArray(), { code: 'NOT_FOUND', message: new RegExp(basename(path)) })

  const writer = await open()
  rmSync(folder, { recursive: true })
  await upsert("(3, 'other', 1, 'Oslo')")
  await assert.rejects(writer.delete('true'), { code: 'NOT_FOUND', message: /replaced/ })
  assert.equal(await (await open()).scan().count(), 1)
})
