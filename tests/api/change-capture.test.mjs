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
