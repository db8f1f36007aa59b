// A table reaches only its own files, and what `storage.allow` adds.
import assert from 'node:assert/strict'
import { cpSync, mkdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { createTable, openTable, r2Store, readTask } from 'lakelet'
import { FORMATS } from '../support/sites.mjs'
import { filesUnder, tempDir } from '../support/temp.mjs'
import { assertRefused, idsOf, readIds, tableNaming } from './helpers.mjs'
import { mockBinding, mockS3 } from './mocks.mjs'

const assertOutOfReach = promise => assertRefused(promise, 'ACCESS_DENIED', /storage\.allow/)
const isParquet = name => name.endsWith('.parquet')

/** A bucket with a table `t`, whose one file is named by `nameOf`, and a table `t-private` that has that file. */
async function prying(nameOf) {
  const bucket = mockS3()
  await createTable('s3://lake/t-private', { format: 'delta', data: [{ id: 7 }], storage: bucket.storage })
  const log = `${bucket.objects.get('t-private/_delta_log/00000000000000000000.json').bytes}`
  const [, file] = /"path":"([^"]+)"/.exec(log)
  const forged = log.replace(file, () => nameOf(file))
  bucket.objects.put('t/_delta_log/00000000000000000000.json', forged)
  bucket.requests.length = 0
  return bucket
}

const WAYS_OUT = [
  's3://lake/t-private',
  's3a://lake/t-private',
  's3://lake/t/../t-private',
  '../t-private',
  'a/../../t-private',
  '%2e%2e/t-private',
  '..%2Ft-private',
]

for (const folder of WAYS_OUT) {
  test(`a file in ${folder} is not asked for, unless it is allowed`, async () => {
    const { storage, requests } = await prying(file => `${folder}/${file}`)
    const table = await openTable('s3://lake/t', { storage })
    const [task] = (await table.scan().plan()).tasks
    await assertOutOfReach(table.scan().toArray())
    await assertOutOfReach(table.update({ set: { id: 8 } }))
    await assertOutOfReach(readTask(task, { storage }).toArray())
    await assertOutOfReach(readIds('s3://lake/t', { ...storage, allow: ['s3://lake/t-priv'] }))
    assert.ok(requests.every(({ url }) => !url.href.includes('t-private')))

    const allowed = { ...storage, allow: ['s3a://lake/t-private/'] }
    assert.deepEqual(await readIds('s3://lake/t', allowed), [7n])
    assert.deepEqual(await idsOf(readTask(task, { storage: allowed })), [7n])
  })
}

test('no path climbs out of what is allowed', async () => {
  const climbs = ['../../lake/t-private', '..%5Ct-private', 's3://lake/open/../t-private', 's3://other/t', '/t-private']
  for (const folder of climbs) {
    const { storage, requests } = await prying(file => `${folder}/${file}`)
    await assertOutOfReach(readIds('s3://lake/t', { ...storage, allow: ['s3://lake/open'] }))
    assert.ok(!requests.some(({ key }) => isParquet(key)), folder)
  }
})

test('dots that stay inside the table are resolved', async () => {
  for (const detour of ['./', 'a/../']) {
    const folder = tempDir()
    await tableNaming(folder, name => detour + name)
    assert.deepEqual(await readIds(folder), [1n])
  }
})

test("an allowed URL's query goes to that place alone", async () => {
  const bucket = await prying(file => `https://lake.files.invalid/t-private/${file}`)
  const storage = { ...bucket.storage, allow: ['https://lake.files.invalid/t-private?sig=1'] }
  assert.deepEqual(await readIds('s3://lake/t', storage), [7n])
  for (const { key, query } of bucket.requests) assert.equal(query.has('sig'), isParquet(key))
})

test('an Iceberg table writes beside its folder only where that is allowed', async () => {
  const { storage, objects } = mockS3()
  const definition = { format: 'iceberg', data: [{ id: 1 }], properties: { 'write.data.path': 's3://lake/t-data' } }
  await assertOutOfReach(createTable('s3://lake/t', { ...definition, storage }))
  assert.deepEqual([...objects.keys()].filter(isParquet), [])

  const allowed = { ...storage, allow: ['s3://lake/t-data'] }
  await createTable('s3://lake/t', { ...definition, storage: allowed })
  assert.match([...objects.keys()].find(isParquet), /^t-data\//)
  assert.deepEqual(await readIds('s3://lake/t', allowed), [1n])
  await assertOutOfReach(readIds('s3://lake/t', storage))
})

test("a metadata file outside a table's metadata folder cannot claim that table's root", async () => {
  const folder = tempDir()
  await createTable(join(folder, 'private'), { format: 'iceberg', data: [{ id: 7 }] })
  const upload = join(folder, 'upload.metadata.json')
  writeFileSync(upload, readFileSync(join(folder, 'private/metadata/v1.metadata.json')))
  await assertOutOfReach(readIds(upload))
  await assertOutOfReach(openTable(upload).then(table => table.scan().plan()))
  assert.deepEqual(await readIds(upload, { allow: [join(folder, 'private')] }), [7n])
})

for (const format of FORMATS) {
  test(`a symbolic link does not lead out of a local ${format} table`, async () => {
    const outside = tempDir()
    const folder = tempDir()
    const definition = { format, schema: { id: 'int', p: 'string' }, primaryKey: 'id', partitionBy: ['p'] }
    const table = await createTable(folder, { ...definition, data: [{ id: 1, p: 'a' }] })
    const file = join(folder, filesUnder(folder).find(isParquet))
    renameSync(file, join(outside, 'secret.parquet'))
    symlinkSync(join(outside, 'secret.parquet'), file)
    await assertOutOfReach(readIds(folder))
    assert.deepEqual(await readIds(folder, { allow: [outside] }), [1])

    symlinkSync(outside, join(file, '../..', 'p=b'))
    await assert.rejects(table.append([{ id: 2, p: 'b' }]), /symbolic link/)
    assert.deepEqual(filesUnder(outside), ['secret.parquet'])
  })
}

test('a table may itself lie behind a symbolic link', async () => {
  const folder = tempDir()
  mkdirSync(join(folder, 'real'))
  symlinkSync(join(folder, 'real'), join(folder, 'link'))
  const table = await createTable(join(folder, 'link/t'), { format: 'delta', data: [{ id: 1 }] })
  await table.append([{ id: 2 }])
  cpSync(join(folder, 'real/t'), join(folder, 'real/copy'), { recursive: true })
  assert.deepEqual(await readIds(join(folder, 'link/copy')), [1n, 2n])
})

test("a clone's handle reaches its source, and a later one needs that allowed", async () => {
  const places = [
    ['memory://reach', {}],
    [tempDir(), {}],
    ['r2://lake', { store: r2Store(mockBinding()) }],
  ]
  for (const [place, storage] of places) {
    const source = await createTable(`${place}/source`, { format: 'delta', data: [{ id: 1 }], storage })
    assert.deepEqual(await idsOf((await source.clone(`${place}/clone`)).scan()), [1n])
    await assertOutOfReach(readIds(`${place}/clone`, storage))
    assert.deepEqual(await readIds(`${place}/clone`, { ...storage, allow: [source.location] }), [1n])
  }
})

test('allow takes a list of locations', async () => {
  for (const allow of ['s3://lake', [''], ['s3://'], [1], ['s3://lake/a/../b']]) {
    await assertRefused(openTable('memory://reach/t', { storage: { allow } }), 'INVALID_ARGUMENT', /storage: allow/)
  }
})
