// Logs as other writers spell them.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { openTable } from 'lakelet'
import { assertSameRows } from '../support/rows.mjs'
import { find, ids, newTable, writeCommit } from './helpers.mjs'

/** Makes a table, and opens it after `change` has edited the actions of its commit. */
async function edited(options, change) {
  const { root } = await newTable(options)
  const [protocol, metaData, add] = ['protocol', 'metaData', 'add'].map(kind => find(root, 0, kind)[0])
  change({ metaData, add })
  writeCommit(root, 0, { protocol }, { metaData }, { add })
  return openTable(root)
}

test('partition values are read as Spark casts them', async () => {
  for (const [type, text, p] of [
    ['timestamp', '2024-03-05 12:00:00.1234567891', '2024-03-05T12:00:00.123456Z'],
    ['timestamp', '2024-03-05T13:00:00.123456789+01:00', '2024-03-05T12:00:00.123456Z'],
    ['timestamp_ntz', '2024-03-05T12:00:00.000000999+01:00', '2024-03-05T12:00:00.000000'],
    ['date', '2024-03-05T23:30:00-05:00', '2024-03-05'],
    ['decimal(5,2)', '1.0050000000000001', '1.01'],
    ['decimal(5,2)', '1E+2', '100.00'],
    ['int', ' 7 ', 7],
    ['int', '7.0', 7],
    ['boolean', '1', true],
    ['string', ' a ', ' a '],
  ]) {
    const options = { schema: { id: 'long', p: type }, partitionBy: ['p'], data: ids(1) }
    const table = await edited(options, ({ add }) => Object.assign(add.partitionValues, { p: text }))
    await assertSameRows(table, [{ id: 1n, p }], text)
  }
})

test('a null stands for an absent field, and a negative size for an unknown one', async () => {
  const table = await edited({ data: ids(1) }, ({ metaData, add }) => {
    Object.assign(metaData, { partitionColumns: null, configuration: null, format: null })
    Object.assign(add, { partitionValues: null, size: -1, stats: null, dataChange: null })
  })
  await assertSameRows(table, ids(1))
})

test('a bound with more digits than its column does not hide the value', async () => {
  const bound = { ts: '2024-03-05T12:00:00.000001999Z' }
  const data = [{ ts: '2024-03-05T12:00:00.000001Z' }]
  const table = await edited({ schema: { ts: 'timestamp' }, data }, ({ add }) => {
    add.stats = JSON.stringify({ numRecords: '1', minValues: bound, maxValues: bound })
  })
  await assertSameRows(table.scan({ filter: `ts = '${data[0].ts}'` }), data)
})

test('a null count of zero for a column that the file lacks proves no match', async () => {
  const table = await edited({ data: ids(1, 2) }, ({ metaData, add }) => {
    const schema = JSON.parse(metaData.schemaString)
    schema.fields.push({ name: 'x', type: 'long' })
    metaData.schemaString = JSON.stringify(schema)
    add.stats = JSON.stringify({ numRecords: 2, minValues: { x: null }, nullCount: { x: 0 } })
  })
  for (const filter of ['x IS NOT NULL', 'NOT (x IS NULL)', 'x IS DISTINCT FROM NULL']) {
    assert.equal(await table.scan({ filter }).count(), 0, filter)
    await table.delete(filter)
  }
  assert.equal(await table.scan({ filter: 'x IS NULL' }).count(), 2)
})

test("an inline deletion vector may end in a short group, as Rust's Z85 has it", async () => {
  // The magic number, one 32-bit bitmap with one container, and in that the position 1.
  const bytes = Buffer.from(
    'd1d33964' + '010000000000000000000000' + '3a30000001000000' + '0000000010000000' + '0100',
    'hex',
  )
  const alphabet = '0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#'
  let text = ''
  for (let start = 0; start < bytes.length; start += 4) {
    const length = Math.min(4, bytes.length - start)
    const number = bytes.readUIntBE(start, length)
    for (const place of [4, 3, 2, 1, 0]) text += place > length ? '#' : alphabet[Math.floor(number / 85 ** place) % 85]
  }
  const options = { data: ids(0, 1, 2), properties: { 'delta.enableDeletionVectors': 'true' } }
  const table = await edited(options, ({ add }) => {
    add.deletionVector = { storageType: 'i', pathOrInlineDv: text, sizeInBytes: bytes.length, cardinality: 1 }
  })
  await assertSameRows(table, ids(0, 2))
})

test('a checkpoint without statistics as JSON has them as structs', async () => {
  const properties = { 'delta.checkpoint.writeStatsAsJson': 'false', 'delta.checkpointInterval': '1' }
  const { root, table } = await newTable({ data: ids(1), properties })
  await table.append(ids(2))
  const reopened = await openTable(root)
  assert.deepEqual((await reopened.scan({ filter: 'id = 2' }).plan()).files, { kept: 1, skipped: 1 })
})
