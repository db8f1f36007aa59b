// Constraints, generated columns and the other rules of a Delta table, as Spark means them.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { openTable } from 'lakelet'
import { assertSameRows, rowsOf } from '../support/rows.mjs'
import { column, declareTable, generated, metadataOf, struct } from './declared.mjs'
import { find, newTable, refuses, writeCommit } from './helpers.mjs'

const set = properties => ({ action: 'setProperties', properties })
const checked = condition => ({ configuration: { 'delta.constraints.rule': condition } })
const fieldsAt = (root, version) => JSON.parse(find(root, version, 'metaData')[0].schemaString).fields

test("generated columns have Spark's types, rounding and casts", async () => {
  const { table } = await declareTable([
    ...[column('total', 'decimal(10,2)'), column('n', 'integer'), column('f', 'float'), column('at', 'string')],
    generated('each', 'decimal(21,13)', 'total / n'),
    generated('taxed', 'double', 'f * 1.1'),
    generated('twice', 'integer', 'n * 2'),
    generated('day', 'date', 'CAST(at AS DATE)'),
  ])
  const row = { total: '-20.00', n: 3, f: 100, at: '2024-03-05T23:30:00-05:00' }
  await table.append([row])
  await assertSameRows(table, [{ ...row, each: '-6.6666666666667', taxed: 100 * 1.1, twice: 6, day: '2024-03-05' }])
  await refuses(table.append([row, { ...row, n: 0 }]), 'SCHEMA_MISMATCH', 'Row 1')
  await refuses(table.append([{ ...row, n: 2 ** 30 }]), 'SCHEMA_MISMATCH', '"twice"')
})

test('a row that only deletes is not held to the rules', async () => {
  const fields = [column('id', 'integer'), column('n', 'integer'), generated('share', 'double', '1 / n')]
  const { table } = await declareTable(fields, checked('10 / n > 0'))
  await table.append([{ id: 1, n: 1 }])
  await table.upsert([{ id: 1, n: 0 }], { on: ['id'], deleteWhere: 'n = 0' })
  await assertSameRows(table, [])
})

test("a result that depends on Spark's time zone is given, kept, or computed in the zone that is set", async () => {
  const fields = [column('id', 'integer'), column('ts', 'timestamp'), generated('day', 'date', 'CAST(ts AS DATE)')]
  const { table } = await declareTable(fields, { partitionColumns: ['day'] })
  const ts = '2024-03-06T04:00:00.000000Z'
  await refuses(table.append([{ id: 1, ts }]), 'UNSUPPORTED', 'lakelet.timeZone')
  await refuses(table.append([{ id: 1, ts, day: '2024-03-07' }]), 'SCHEMA_MISMATCH', 'every time zone')
  await table.append([{ id: 1, ts, day: '2024-03-05' }])
  await table.upsert(await rowsOf(table), { on: ['id'] })
  await table.update({ set: { id: 2, ts } })
  await refuses(table.update({ set: { ts: '2024-04-01T04:00:00Z' } }), 'UNSUPPORTED', 'lakelet.timeZone')

  await refuses(table.alter(set({ 'lakelet.timeZone': 'Europe/Oslo' })), 'INVALID_ARGUMENT', '+05:30')
  await table.alter(set({ 'lakelet.timeZone': '-08:00' }))
  await table.append([{ id: 3, ts }])
  await assertSameRows(
    table,
    [2, 3].map(id => ({ id, ts, day: '2024-03-05' })),
  )
})

test('a constraint that depends on the zone decides the rows on which all zones agree', async () => {
  const { table } = await declareTable([column('ts', 'timestamp')], checked("ts >= '2024-01-01'"))
  await table.append([{ ts: '2024-01-02T00:00:00Z' }])
  await refuses(table.append([{ ts: '2023-12-30T00:00:00Z' }]), 'SCHEMA_MISMATCH', 'rule')
  await refuses(table.append([{ ts: '2024-01-01T01:00:00Z' }]), 'UNSUPPORTED', 'time zone')
})

test('the periods that lakelet 0.1.0 declared are still computed in UTC', async () => {
  const periods = [
    generated('ts_year', 'date', "CAST(DATE_TRUNC('YEAR', `ts`) AS DATE)"),
    generated('ts_month', 'date', "CAST(DATE_TRUNC('MONTH', `ts`) AS DATE)"),
    generated('ts_day', 'date', 'CAST(`ts` AS DATE)'),
    generated('ts_hour', 'timestamp', "DATE_TRUNC('HOUR', `ts`)"),
  ]
  const partitionColumns = periods.map(({ name }) => name)
  const { table } = await declareTable([column('ts', 'timestamp'), ...periods], { partitionColumns })
  const ts = '2023-12-31T23:30:00.000000Z'
  await table.append([{ ts }])
  assert.deepEqual(table.partitioning, ['year(ts)', 'month(ts)', 'day(ts)', 'hour(ts)'])
  await assertSameRows(table, [
    { ts, ts_year: '2023-01-01', ts_month: '2023-12-01', ts_day: '2023-12-31', ts_hour: '2023-12-31T23:00:00.000000Z' },
  ])
})

for (const unit of ['day', 'hour']) {
  test(`${unit}(ts) prunes exactly, without statistics`, async () => {
    const { table } = await newTable({
      schema: { ts: 'timestamp', date: 'int' },
      partitionBy: [`${unit}(ts)`],
      properties: { 'delta.dataSkippingNumIndexedCols': '0' },
      data: [{ ts: '2024-03-05T23:59:59.999999Z' }, { ts: '2024-03-06T00:00:00Z' }],
    })
    for (const filter of ["ts >= '2024-03-06'", "ts < '2024-03-06'"]) {
      assert.deepEqual((await table.scan({ filter }).plan()).files, { kept: 1, skipped: 1 })
      assert.equal((await table.scan({ filter }).toArray()).length, 1)
    }
  })
}

test('copied rows keep a partition value without a zone, and new rows get one with it', async () => {
  const schema = { id: 'int', ts: 'timestamp' }
  const [local, utc] = ['2024-03-05 20:00:00', '2024-03-05T20:00:00Z']
  const { root } = await newTable({ schema, partitionBy: ['ts'], data: [1, 2, 3].map(id => ({ id, ts: utc })) })
  const [protocol, metaData, add] = ['protocol', 'metaData', 'add'].map(kind => find(root, 0, kind)[0])
  writeCommit(root, 0, { protocol }, { metaData }, { add: { ...add, partitionValues: { ts: local } } })
  const table = await openTable(root)
  const recorded = ({ version }) =>
    find(root, version, 'add')
      .map(file => `${JSON.parse(file.stats).numRecords} in ${file.partitionValues.ts}`)
      .sort()

  const upserted = await table.upsert(
    [3, 4].map(id => ({ id, ts: utc })),
    { on: ['id'] },
  )
  assert.deepEqual(recorded(upserted), [`1 in ${utc}`, `3 in ${local}`])
  const moved = await table.update({ set: { ts: '2025-01-01T00:00:00Z' }, filter: 'id = 1' })
  assert.deepEqual(recorded(moved), ['1 in 2025-01-01T00:00:00Z', `2 in ${local}`])
  await table.append([{ id: 5, ts: utc }])
  assert.deepEqual(recorded(await table.compact({ sortBy: ['id'], filter: 'id > 1' })), [
    `2 in ${local}`,
    `2 in ${utc}`,
  ])
})

test('required fields and lengths hold at any depth', async () => {
  const texts = { type: 'array', elementType: struct(column('a', 'string'), column('b', 'string')), containsNull: true }
  const names = { type: 'map', keyType: 'string', valueType: 'string', valueContainsNull: true }
  const { table } = await declareTable([
    column('place', struct(column('area', struct({ ...column('zip', 'integer'), nullable: false })))),
    column('texts', texts, { __CHAR_VARCHAR_TYPE_STRING: 'array<struct<a:string,b:varchar(2)>>' }),
    column('names', names, { __CHAR_VARCHAR_TYPE_STRING: 'map<char(1),string>' }),
  ])
  const sound = { place: { area: { zip: 1 } }, texts: [null, { a: 'long', b: '😀é' }], names: new Map([['k', 'long']]) }
  for (const [change, words] of [
    [{ place: null }, 'zip'],
    [{ place: { area: null } }, 'zip'],
    [{ texts: [{ b: 'abc' }] }, 'varchar(2)'],
    [{ names: new Map([['kk', '']]) }, 'char(1)'],
  ]) {
    await refuses(table.append([sound, { ...sound, ...change }]), 'SCHEMA_MISMATCH', words)
  }
  await table.append([sound])
  await assertSameRows(table, [sound])
  const addField = { action: 'addColumn', column: 'texts.element.c', type: 'string' }
  await refuses(table.alter(addField), 'UNSUPPORTED', 'varchar')
})

test('an expression in a table without the feature means nothing, also after the protocol is raised', async () => {
  const fields = [column('id', 'integer'), generated('next', 'integer', 'id + 1')]
  const { root, table } = await declareTable(fields, { minWriterVersion: 2 })
  await table.append([{ id: 1, next: 100 }])
  await table.alter(set({ 'delta.enableChangeDataFeed': 'true' }))
  await table.update({ set: { id: 2 } })
  await assertSameRows(table, [{ id: 2, next: 100 }])
  assert.deepEqual(fieldsAt(root, 2)[1].metadata, {})
})

test('a restore keeps the furthest identity value, in either direction', async () => {
  const identity = (name, step, mark) =>
    column(name, 'long', { 'delta.identity.step': step, 'delta.identity.highWaterMark': mark })
  const before = [identity('up', 1, 5), identity('down', -1, -5), identity('unused', 1)]
  const { root, table } = await declareTable(before, { minWriterVersion: 6 })
  const after = [identity('up', 1, 9), identity('down', -1, -9), identity('unused', 1, 3), column('added', 'long')]
  writeCommit(root, 1, metadataOf(after))
  await table.restore({ version: '0' })
  assert.deepEqual(fieldsAt(root, 2), after.slice(0, 3))
})

test('a constraint that Spark would not read as it is meant is not stored', async () => {
  const { table } = await newTable({ schema: { n: 'int', s: 'string', größe: 'int', ts: 'timestamp' } })
  for (const condition of [
    ...[`"s" <> ''`, "s <> 'it''s'", 'größe > 0', "n < DOUBLE '1'", 'n NOT IN ()', 'CAST(n AS bool)', 'n + 1'],
    ...["ts > '2024-01-01'", 'hour(ts) < 18', "s LIKE 'a\\\\b'", 'nvl(n, 1, 2) > 0'],
  ]) {
    await refuses(table.alter(set({ 'delta.constraints.rule': condition })), 'UNSUPPORTED', 'rule')
  }
  await table.alter(set({ 'delta.constraints.rule': "`größe` > 0 AND s <> 'it\\'s' AND ts > '2024-01-01 00:00:00Z'" }))
  await refuses(table.append([{ größe: 1, s: "it's", ts: new Date() }]), 'SCHEMA_MISMATCH', 'rule')
})

test('an alter that Spark refuses is refused', async () => {
  const { table } = await newTable({ schema: { n: 'int', flag: 'boolean', p: 'string' }, partitionBy: ['p'] })
  const mapping = set({ 'delta.columnMapping.mode': 'name' })
  const stats = names => set({ 'delta.dataSkippingStatsColumns': names })
  const drop = name => ({ action: 'dropColumn', column: name })
  const addSpaced = { action: 'addColumn', column: 'a b', type: 'int' }
  for (const [change, code, words] of [
    [addSpaced, 'UNSUPPORTED', 'column mapping'],
    [{ action: 'addColumn', column: 's', type: 'struct<x:int not null>' }, 'INVALID_ARGUMENT', 'required'],
    [{ action: 'addColumn', column: 'l', type: 'list<struct<x:int not null>>' }, 'INVALID_ARGUMENT', 'required'],
    [[mapping, drop('n'), drop('flag')], 'INVALID_ARGUMENT', 'besides'],
    [stats('missing'), 'INVALID_ARGUMENT', 'missing'],
    [stats('p'), 'INVALID_ARGUMENT', 'partition column'],
    [stats('flag'), 'INVALID_ARGUMENT', 'without statistics'],
    [stats('n, N'), 'INVALID_ARGUMENT', 'twice'],
    [set({ 'delta.appendonly': 'true' }), 'INVALID_ARGUMENT', 'delta.appendOnly'],
    [set({ 'delta.appendOnly': ' true' }), 'INVALID_ARGUMENT', "'true' or 'false'"],
    [set({ 'delta.tomorrow': '1' }), 'UNSUPPORTED', 'delta.tomorrow'],
    [set({ 'delta.isolationLevel': 'none' }), 'INVALID_ARGUMENT', 'Serializable'],
    [set({ 'delta.setTransactionRetentionDuration': '1 month' }), 'INVALID_ARGUMENT', 'duration'],
    [set({ 'delta.feature.columnMapping-preview': 'supported' }), 'UNSUPPORTED', 'preview'],
  ]) {
    await refuses(table.alter(change), code, words)
  }
  assert.equal(table.version, '0')
  await table.alter([mapping, addSpaced, stats('n, `a b`')])
})

test('a generated column keeps its type, and a rule that we cannot evaluate binds only its own columns', async () => {
  const fields = [column('n', 'integer'), column('other', 'integer'), generated('hashed', 'integer', 'hash(n)')]
  const { table } = await declareTable(fields)
  await table.alter(set({ 'delta.enableTypeWidening': 'true' }))
  const widen = name => table.alter({ action: 'widenColumn', column: name, type: 'long' })
  await refuses(widen('hashed'), 'UNSUPPORTED', 'keep the type')
  await refuses(widen('n'), 'UNSUPPORTED', 'cannot change')
  await widen('other')
})

test('writer version 7 lists column mapping, though reader version 2 implies it', async () => {
  const { root, table } = await newTable({ schema: { id: 'int' }, properties: { 'delta.minWriterVersion': '7' } })
  await table.alter(set({ 'delta.minReaderVersion': '2' }))
  assert.ok(find(root, 1, 'protocol')[0].writerFeatures.includes('columnMapping'))
})
