// What a key means, and the rows that Hudi's writers never store.
import assert from 'node:assert/strict'
import { mkdirSync, readdirSync, renameSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { openTable } from 'lakelet'
import { oracle } from '../support/oracle.mjs'
import { assertSameRows } from '../support/rows.mjs'
import { AS_SPARK_MAKES_IT, editProperties, newTable, row, SCHEMA } from './helpers.mjs'

const inCity = (city, v = 'first') => row(1, v, 1, city)

test("a key moves between the partitions of our table, and is one row in each of Spark's", async () => {
  const cases = [
    [{}, [inCity('Rome', 'new')]],
    [{ 'lakelet.table.id': null }, [inCity('Rome', 'new')]],
    [{ ...AS_SPARK_MAKES_IT, 'hoodie.index.type': 'GLOBAL_SIMPLE' }, [inCity('Rome', 'new')]],
    [AS_SPARK_MAKES_IT, [inCity('Oslo'), inCity('Rome', 'new')]],
  ]
  for (const [changes, expected] of cases) {
    const { folder } = await newTable({ partitionBy: ['city'], data: [inCity('Oslo')] })
    editProperties(folder, changes)
    await (await openTable(folder)).upsert([inCity('Rome', 'new')])
    await assertSameRows(oracle.read('hudi', folder), expected)
  }
})

test('changes pairs a key with its own partition', async () => {
  const { folder } = await newTable({ partitionBy: ['city'], data: [inCity('Oslo'), inCity('Rome')] })
  editProperties(folder, AS_SPARK_MAKES_IT)
  const table = await openTable(folder)
  const { version } = await table.update({ set: { v: 'new' } })
  const changes = await table.changes({ from: version }).toArray()
  assert.deepEqual(changes.map(({ city, _change_type }) => `${city} ${_change_type}`).sort(), [
    'Oslo update_postimage',
    'Oslo update_preimage',
    'Rome update_postimage',
    'Rome update_preimage',
  ])
})

test('a record key follows its columns', async () => {
  const { table } = await newTable({ data: [row(1), row(2)] })
  await table.update({ set: { id: 5 }, filter: 'id = 1' })
  await table.update({ set: { v: 'new' } })
  await assertSameRows(table.scan({ columns: ['id', '_hoodie_record_key'] }), [
    { id: 5, _hoodie_record_key: '5' },
    { id: 2, _hoodie_record_key: '2' },
  ])
})

test('no write stores a delete marker or a null ordering value', async () => {
  const marked = (id, _hoodie_is_deleted) => ({ ...row(id), _hoodie_is_deleted })
  const { table } = await newTable({
    schema: { ...SCHEMA, _hoodie_is_deleted: 'boolean' },
    properties: { preCombineField: 'seen' },
    data: [marked(1, false), marked(2, null)],
  })
  const unordered = { ...marked(3, false), seen: null }
  const refusals = [
    [() => table.append([marked(3, true)]), /delete marker/],
    [() => table.overwrite([marked(3, true)]), /delete marker/],
    [() => table.update({ set: { _hoodie_is_deleted: true } }), /delete marker/],
    [() => table.append([unordered]), /ordering field/],
    [() => table.upsert([unordered]), /ordering field/],
    [() => table.overwrite([unordered]), /ordering field/],
    [() => table.update({ set: { seen: null } }), /ordering field/],
  ]
  for (const [write, message] of refusals) await assert.rejects(write, { code: 'SCHEMA_MISMATCH', message })
  await table.upsert([marked(1, true), marked(9, true)])
  await assertSameRows(table, [marked(2, null)])
})

test("no write stores the table's own delete marker", async () => {
  const { folder } = await newTable()
  const prefix = 'hoodie.record.merge.property.hoodie.payload.delete'
  editProperties(folder, { [`${prefix}.field`]: 'v', [`${prefix}.marker`]: "it's gone" })
  const table = await openTable(folder)
  await assert.rejects(table.upsert([row(1, "it's gone")]), { code: 'SCHEMA_MISMATCH', message: /delete marker/ })
  await table.upsert([row(1)])
})

test('no row is added to a table whose folders are not as its properties say', async () => {
  const { folder } = await newTable({ partitionBy: ['city'], data: [row(1), row(2)] })
  editProperties(folder, { 'hoodie.datasource.write.hive_style_partitioning': false })
  const table = await openTable(folder)
  await assert.rejects(table.append([row(3)]), { code: 'UNSUPPORTED', message: /city=Oslo/ })
  await table.delete('id = 1')
  await assertSameRows(table, [row(2)])
})

test("a table is not made over an earlier one's data files", async () => {
  const { folder } = await newTable({ data: [row(1)] })
  mkdirSync(join(folder, 'aside'))
  renameSync(join(folder, '.hoodie'), join(folder, 'aside/metadata'))
  await assert.rejects(newTable({ location: folder }), { code: 'ALREADY_EXISTS', message: /earlier Hudi table/ })
  assert.ok(!readdirSync(folder).includes('.hoodie'))
})
