import assert from 'node:assert/strict'
import { test } from 'node:test'
import { fromDebezium, fromDms } from 'lakelet'
import { FORMATS } from '../support/sites.mjs'
import { byId, isLakeError, newTable } from './helpers.mjs'

const apply = (table, { rows, options }) => table.upsert(rows, options)
const contents = async table => byId(await table.scan({ json: true }).toArray())
const event = (op, lsn, row) => ({
  op,
  source: { lsn },
  before: op === 'd' ? row : null,
  after: op === 'd' ? null : row,
})

for (const format of FORMATS) {
  test(`${format}: Debezium events apply in log order, within a batch and between batches`, async () => {
    const table = await newTable({
      format,
      schema: { id: 'int', name: 'string not null', lsn: 'long' },
      primaryKey: 'id',
    })
    const options = { on: 'id', orderBy: 'lsn' }
    await apply(
      table,
      fromDebezium(
        [1, 2, 3].map(id => event('r', 10, { id, name: 'snapshot' })),
        options,
      ),
    )
    const events = [
      event('u', 30, { id: 1, name: 'newest' }),
      { payload: event('u', 20, { id: 1, name: 'older' }) },
      event('d', 21, { id: 2, name: null }),
      null,
      event('u', 5, { id: 3, name: 'late' }),
      event('c', 22, { id: 4, name: 'brief' }),
      event('d', 23, { id: 4, name: '' }),
      { op: 'm', message: {} },
    ]
    await apply(table, fromDebezium(events, options))
    assert.deepEqual(await contents(table), [
      { id: 1, name: 'newest', lsn: '30' },
      { id: 3, name: 'snapshot', lsn: '10' },
    ])
  })
}

test("a MySQL position counts the binlog's file before the offset in it", () => {
  const at = (file, pos, name) => ({ op: 'u', after: { id: 1, name }, source: { file, pos, ts_ms: 1 } })
  const { rows } = fromDebezium([at('bin.000010', 4, 'later'), at('bin.000009', 900, 'earlier')], { on: 'id' })
  assert.deepEqual(
    rows.map(row => row.name),
    ['later'],
  )
})

test("Debezium's encodings are undone when the schema comes with the event", async () => {
  const fields = [
    { field: 'day', type: 'int32', name: 'io.debezium.time.Date' },
    { field: 'at', type: 'int64', name: 'io.debezium.time.MicroTimestamp' },
    { field: 'clock', type: 'int64', name: 'io.debezium.time.MicroTime' },
    { field: 'price', type: 'bytes', name: 'org.apache.kafka.connect.data.Decimal', parameters: { scale: '2' } },
    { field: 'raw', type: 'bytes' },
  ]
  const after = { id: 1, day: -1, at: 1_709_632_800_000_001, clock: 1_500_000, price: '/wY=', raw: 'AP8=' }
  const schema = { id: 'int', day: 'date', at: 'timestamp', clock: 'time', price: 'decimal(5,2)', raw: 'binary' }
  const table = await newTable({ schema })
  await apply(
    table,
    fromDebezium([{ schema: { fields: [{ field: 'after', fields }] }, payload: event('c', 1, after) }], { on: 'id' }),
  )
  assert.deepEqual(await contents(table), [
    {
      id: 1,
      day: '1969-12-31',
      at: '2024-03-05T10:00:00.000001Z',
      clock: '00:00:01.500000',
      price: '-2.50',
      raw: 'AP8=',
    },
  ])
})

test('DMS messages apply in time order', async () => {
  const message = (operation, second, data) => ({
    data,
    metadata: { 'record-type': 'data', operation, timestamp: `2024-03-05T10:00:0${second}.000000Z` },
  })
  const table = await newTable({ schema: { id: 'int', name: 'string', changed: 'timestamp' } })
  const options = { on: ['id'], orderBy: 'changed' }
  await apply(
    table,
    fromDms([message('load', 1, { id: 1, name: 'a' }), message('insert', 1, { id: 2, name: 'b' })], options),
  )
  const control = { control: {}, metadata: { 'record-type': 'control', operation: 'create-table' } }
  const messages = [message('update', 3, { id: 1, name: 'new' }), message('update', 2, { id: 1, name: 'old' }), control]
  await apply(table, fromDms([...messages, message('delete', 4, { id: 2 })], options))
  assert.deepEqual(await contents(table), [{ id: 1, name: 'new', changed: '2024-03-05T10:00:03.000000Z' }])
})

test('the rows of a DMS file apply in their order', async () => {
  const table = await newTable({ schema: { id: 'int', name: 'string' }, data: [{ id: 2, name: 'stored' }] })
  const records = [
    { id: 1, name: 'load' },
    { Op: 'D', id: 1 },
    { Op: 'I', id: 1, name: 'again' },
    { Op: 'D', id: 2 },
  ]
  await apply(table, fromDms(records, { on: 'id' }))
  assert.deepEqual(await contents(table), [{ id: 1, name: 'again' }])
})

test('a record that cannot be applied is refused by its number', () => {
  const refused = (record, code, pattern, options) =>
    assert.throws(
      () => fromDebezium([null, record], { on: 'id', ...options }),
      isLakeError(code, new RegExp(`record 1.*${pattern}`)),
    )
  refused('{"op":"c"}', 'INVALID_ARGUMENT', 'parsed JSON')
  refused({ id: 1 }, 'INVALID_ARGUMENT', 'not a Debezium change event')
  refused({ payload: undefined }, 'INVALID_ARGUMENT', 'not a Debezium change event')
  refused({ op: 't' }, 'UNSUPPORTED', 'truncates')
  refused(event('c', 1, { name: 'a' }), 'INVALID_ARGUMENT', 'key column "id"')
  refused(event('u', 1, { id: 1, text: '__debezium_unavailable_value' }), 'INVALID_ARGUMENT', 'REPLICA IDENTITY')
  refused(event('c', 2 ** 60, { id: 1 }), 'INVALID_ARGUMENT', 'rounded')
  refused({ op: 'c', after: { id: 1 } }, 'INVALID_ARGUMENT', 'no position', { orderBy: 'lsn' })
  assert.throws(() => fromDms([{ Op: 'X', id: 1 }], { on: 'id' }), isLakeError('INVALID_ARGUMENT', /Op must be/))
})

test("Debezium's stand-in for an unchanged value is refused in a column of any type", () => {
  const text = '__debezium_unavailable_value'
  const standIns = {
    bytea: btoa(text),
    'text[]': [text],
    'int[]': [...Buffer.from(text)],
    'uuid[]': ['b68a35a7-17ad-35b3-af2a-ae46edb4545a'],
    hstore: JSON.stringify({ [text]: text }),
  }
  for (const [type, value] of Object.entries(standIns)) {
    const read = () => fromDebezium([event('u', 1, { id: 1, value })], { on: 'id' })
    assert.throws(read, isLakeError('INVALID_ARGUMENT', /REPLICA IDENTITY/), type)
  }
  const row = { id: 1, note: `about ${text}`, codes: [95, 95] }
  const [{ note, codes }] = fromDebezium([event('u', 1, row)], { on: 'id' }).rows
  assert.deepEqual({ id: 1, note, codes }, row)
})

const ORDERED = { on: 'id', orderBy: 'seq' }
const names = async table => (await contents(table)).map(({ id, name }) => `${id}:${name}`)
const newUsers = (format, seq = 'long') =>
  newTable({ format, schema: { id: 'int', name: 'string', seq }, primaryKey: 'id' })

/** For each connector, the `source` of a snapshot row, and that of the change with a number. */
const NOW = 1_767_225_600_000
const SOURCES = {
  PostgreSQL: [{ snapshot: 'incremental', lsn: null, ts_ms: NOW }, lsn => ({ lsn, ts_ms: NOW })],
  MySQL: [{ snapshot: 'incremental', file: '', pos: 0, ts_ms: NOW }, pos => ({ file: 'bin.000001', pos, ts_ms: NOW })],
  Oracle: [{ snapshot: 'incremental', scn: null, ts_ms: NOW }, scn => ({ scn: String(scn), ts_ms: NOW })],
  // The changes were committed while the snapshot was being read.
  'SQL Server': [{ snapshot: 'true', change_lsn: null, ts_ms: NOW }, n => ({ ts_ms: NOW - 100 + n })],
}

for (const format of FORMATS) {
  for (const [connector, [snapshot, sourceAt]] of Object.entries(SOURCES)) {
    test(`${format}: a snapshot row of ${connector} has no position, and loses to the changes after it`, async () => {
      const read = id => ({ op: 'r', after: { id, name: 'read' }, source: snapshot })
      const update = { op: 'u', after: { id: 1, name: 'new' }, source: sourceAt(10) }
      const remove = { op: 'd', before: { id: 2 }, source: sourceAt(20) }
      const events = [read(1), read(2), update, remove, read(3)]
      for (const batches of [[events], events.map(each => [each])]) {
        const table = await newUsers(format)
        for (const batch of batches) await apply(table, fromDebezium(batch, ORDERED))
        await apply(table, fromDebezium([read(1)], ORDERED))
        assert.deepEqual(await names(table), ['1:new', '3:read'])
      }
    })
  }

  test(`${format}: the two halves of a new primary key may come in two batches`, async () => {
    const table = await newUsers(format)
    const events = [event('c', 1, { id: 1, name: 'a' }), event('d', 2, { id: 1 }), event('c', 2, { id: 2, name: 'a' })]
    for (const each of events) await apply(table, fromDebezium([each], ORDERED))
    assert.deepEqual(await names(table), ['2:a'])
  })

  test(`${format}: a DMS update that changes the key removes the old one`, async () => {
    const metadata = { 'record-type': 'data', operation: 'update', timestamp: '2024-03-05T10:00:00Z' }
    const table = await newUsers(format, 'timestamp')
    await table.append([1, 2, 3, 4].map(id => ({ id, name: 'old' })))
    const records = [
      { data: { id: 11, name: 'image' }, 'before-image': { id: 1 }, metadata },
      { data: { id: 12, BI_id: 2, name: 'column' }, metadata },
      { data: { id: 3, name: 'same' }, previous: {}, metadata },
      { Op: 'U', id: '14', BI_id: '4', name: 'file', BI_name: 'old', seq: '2024-03-05 10:00:00' },
      { Op: 'I', id: '15', BI_id: '', name: 'insert', seq: '2024-03-05 10:00:00' },
    ]
    await apply(table, fromDms(records, ORDERED))
    assert.deepEqual(await names(table), ['3:same', '11:image', '12:column', '14:file', '15:insert'])
  })

  test(`${format}: DMS's numbers may be text, and are ordered as numbers`, async () => {
    const schema = { id: 'int', ratio: 'float', ok: 'boolean', code: 'string', seq: 'decimal(35,0)' }
    const table = await newTable({ format, schema, primaryKey: 'id' })
    const records = [
      { Op: 'I', id: '2', ratio: '', ok: '0', code: '', seq: '' },
      { Op: 'U', id: '1', ratio: '1.5E+1', ok: 'true', code: '007', seq: '10' },
      { Op: 'U', id: '1', ratio: '0', ok: 'false', code: 'late', seq: '9' },
    ]
    await apply(table, fromDms(records, ORDERED))
    assert.deepEqual(await contents(table), [
      { id: 1, ratio: 15, ok: true, code: '007', seq: '10' },
      { id: 2, ratio: null, ok: false, code: '', seq: null },
    ])
    for (const misfit of [{ id: '1.5' }, { id: '3000000000' }, { ratio: '1e99' }]) {
      const write = apply(table, fromDms([{ ...records[1], ...misfit }], ORDERED))
      await assert.rejects(write, isLakeError('SCHEMA_MISMATCH', /does not fit/))
    }
  })
}

test('a snapshot row takes the place of the change before it in the batch', () => {
  const read = { op: 'r', after: { id: 1, name: 'read' }, source: { lsn: null } }
  const events = [event('u', 20, { id: 1, name: 'changed' }), read, event('u', 10, { id: 1, name: 'late' })]
  const [{ name, seq }] = fromDebezium(events, ORDERED).rows
  assert.deepEqual([name, seq], ['read', 20n])
})

test('changes at one position, or at times of different lengths, keep the order of the log', () => {
  const winner = (sources, toRecord, from) => from(sources.map(toRecord), { on: 'id' }).rows[0].index
  const debezium = (source, index) => ({ op: 'u', after: { id: 1, index }, source })
  const mysql = [1, 0].map(row => ({ file: 'bin.000001', pos: 4, row }))
  const sqlServer = ['0010', '000f'].map(slot => ({ ts_ms: 1, commit_lsn: '27:58:0011', change_lsn: `27:58:${slot}` }))
  assert.equal(winner(mysql, debezium, fromDebezium), 0)
  assert.equal(winner(sqlServer, debezium, fromDebezium), 0)

  const dms = (timestamp, index) => ({
    data: { id: 1, index },
    metadata: { 'record-type': 'data', operation: 'update', timestamp },
  })
  assert.equal(winner(['2024-03-05T10:00:01.5Z', '2024-03-05T10:00:01Z'], dms, fromDms), 0)
  for (const [high, low] of [
    ['.5', '0.25'],
    ['1E+1', '9'],
    [0.5, 1e-7],
    ['-1', '-1.5'],
    [10n, '9'],
  ]) {
    const records = [high, low].map(seq => ({ Op: 'U', id: 1, seq }))
    assert.equal(fromDms(records, ORDERED).rows[0].seq, high)
  }
})

test('a delete needs only its key, and an update that changes `on` removes the old key', async () => {
  const standIn = '__debezium_unavailable_value'
  const table = await newUsers('delta')
  await table.append([1, 2].map(id => ({ id, name: 'old' })))
  const moved = { op: 'u', before: { id: 2, name: standIn }, after: { id: 3, name: 'moved' }, source: { lsn: 2 } }
  await apply(table, fromDebezium([event('d', 1, { id: 1, name: standIn }), moved], ORDERED))
  assert.deepEqual(await names(table), ['3:moved'])
  const keyless = () => fromDebezium([event('d', 1, { name: standIn })], { on: 'name' })
  assert.throws(keyless, isLakeError('INVALID_ARGUMENT', /REPLICA IDENTITY/))
})

test("each of Debezium's time types goes into the column that suits it", async () => {
  const times = [
    ['Date', 19_787, 'date', '2024-03-05'],
    ['IsoDate', '2024-03-05Z', 'date', '2024-03-05'],
    ['Time', 45_000_001, 'time', '12:30:00.001000'],
    ['MicroTime', 45_000e6, 'time', '12:30:00'],
    ['MicroTime', -3_020_399_000_001, 'string', '-838:59:59.000001'],
    ['NanoTime', 45_000e9 + 1000, 'time', '12:30:00.000001'],
    ['NanoTime', 45_000e9 + 100, 'string', '12:30:00.000000100'],
    ['IsoTime', '12:30:00.5Z', 'time', '12:30:00.500000'],
    ['ZonedTime', '00:30:00.25+01:00', 'time', '23:30:00.250000'],
    ['Timestamp', -1, 'timestamp_ntz', '1969-12-31T23:59:59.999000'],
    ['MicroTimestamp', -1, 'timestamp_ntz', '1969-12-31T23:59:59.999999'],
    ['NanoTimestamp', 1_709_641_800_000_000_100n, 'timestamp_ntz_ns', '2024-03-05T12:30:00.000000100'],
    ['IsoTimestamp', '2024-03-05T12:30:00.000001Z', 'timestamp_ntz', '2024-03-05T12:30:00.000001'],
    ['ZonedTimestamp', '2024-03-05T13:30:00+01:00', 'timestamp', '2024-03-05T12:30:00.000000Z'],
    ['Year', 2024, 'int', 2024],
    ['MicroDuration', 1_500_000, 'long', '1500000'],
    ['NanoDuration', 1500, 'long', '1500'],
    ['Interval', 'P1Y2M3DT4H5M6.78S', 'string', 'P1Y2M3DT4H5M6.78S'],
  ]
  const columns = part => Object.fromEntries(times.map((time, i) => [`c${i}`, time[part]]))
  const fields = times.map(([name], i) => ({ field: `c${i}`, name: `io.debezium.time.${name}` }))
  const message = { schema: { fields: [{ field: 'after', fields }] }, payload: event('c', 1, { id: 1, ...columns(1) }) }
  const table = await newTable({ schema: { id: 'int', ...columns(2) }, formatVersion: 3 })
  await apply(table, fromDebezium([message], { on: 'id' }))
  assert.deepEqual(await contents(table), [{ id: 1, ...columns(3) }])
})
