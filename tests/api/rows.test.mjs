import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Random, seeds } from '../support/random.mjs'
import { assertSameRows } from '../support/rows.mjs'
import { assertRefused, byId, newTable } from './helpers.mjs'

const UUID = '00112233-4455-6677-8899-aabbccddeeff'
const same = value => [value, value, value]

/** For each type: what is written, what a row holds, and what a JSON-safe row holds. */
const VALUES = {
  boolean: [same(true), same(false)],
  int: [same(-(2 ** 31)), same(2 ** 31 - 1)],
  long: [
    [5, 5n, '5'],
    [-(2n ** 63n), -(2n ** 63n), '-9223372036854775808'],
  ],
  float: [same(1.5), [Number.NaN, Number.NaN, 'NaN']],
  double: [same(0.1), [-Infinity, -Infinity, '-Infinity']],
  'decimal(10,2)': [same('-0.05'), ['7', '7.00', '7.00'], same('0.00'), same('-99999999.99')],
  'decimal(20,4)': ['-0.0001', '12.0340', '450359962737.0495', '-450359962737.0496', '900719925474.0993'].map(same),
  'decimal(38,0)': [
    ...['4503599627370495', '4503599627370496', '-4503599627370497', '9007199254740993', '-4294967296'].map(same),
    [2n ** 64n, '18446744073709551616', '18446744073709551616'],
    same(`-${'9'.repeat(38)}`),
  ],
  'decimal(38,38)': [same(`0.${'0'.repeat(37)}1`), same(`-0.${'9'.repeat(38)}`)],
  date: ['1969-12-31', '0001-01-01', '2000-02-29', '9999-12-31'].map(day => [day, new Date(day), day]),
  time: [same('00:00:00'), same('23:59:59.999999'), ['12:30:00.5', '12:30:00.500000', '12:30:00.500000']],
  timestamp: [
    ['1969-12-31T23:59:59.999999Z', new Date(-1), '1969-12-31T23:59:59.999999Z'],
    [new Date(1), new Date(1), '1970-01-01T00:00:00.001000Z'],
    ['9999-12-31T23:59:59.999999Z', new Date('9999-12-31T23:59:59.999Z'), '9999-12-31T23:59:59.999999Z'],
    ['0001-01-01T00:00:00.000999Z', new Date('0001-01-01T00:00:00Z'), '0001-01-01T00:00:00.000999Z'],
  ],
  timestamp_ntz: [['2024-03-05T10:00:00.000001', new Date('2024-03-05T10:00Z'), '2024-03-05T10:00:00.000001']],
  timestamp_ns: [['1969-12-31T23:59:59.999999999Z', new Date(-1), '1969-12-31T23:59:59.999999999Z']],
  string: ['\ufeffstarts with a mark', '', 'plain', 'é😀日本', '\0', 'x'.repeat(70), `${'x'.repeat(60)}é`].map(same),
  uuid: [same(UUID)],
  binary: [
    [Uint8Array.of(0, 255), Uint8Array.of(0, 255), 'AP8='],
    [new ArrayBuffer(0), new Uint8Array(), ''],
  ],
  'fixed(2)': [[Buffer.from([1, 2]), Uint8Array.of(1, 2), 'AQI=']],
  'list<float>': [[Float32Array.of(1, 2), [1, 2], [1, 2]], same([]), [[undefined], [null], [null]]],
  'list<list<long>>': [
    [
      [[1], null, []],
      [[1n], null, []],
      [['1'], null, []],
    ],
  ],
  'map<long,string>': [
    [new Map([[1, null]]), new Map([[1n, null]]), [['1', null]]],
    [new Map(), new Map(), []],
  ],
  'struct<a:string,b:struct<c:int>>': [
    same({ a: 'é', b: { c: 1 } }),
    [{ a: undefined }, { a: null, b: null }, { a: null, b: null }],
  ],
}

for (const [type, values] of Object.entries(VALUES)) {
  test(`${type} as a row value and as JSON`, async () => {
    const cases = [same(null), ...values, same(null)]
    const column = which => cases.map((forms, id) => ({ id, value: forms[which] }))
    const table = await newTable({ schema: { id: 'int', value: type }, data: column(0), formatVersion: 3 })
    assert.deepEqual(byId(await table.scan().toArray()), column(1))
    assert.deepEqual(byId(JSON.parse(JSON.stringify(await table.scan({ json: true }).toArray()))), column(2))
  })
}

test('byte and short are numbers', async () => {
  const data = [{ a: -128, b: 32767 }]
  const table = await newTable({ format: 'delta', schema: { a: 'byte', b: 'short' }, data })
  assert.deepEqual(await table.scan().toArray(), data)
})

test('random rows survive being read as objects and written again', async () => {
  const schema = {
    text: 'string',
    amount: 'decimal(30,4)',
    day: 'date',
    nested: 'list<struct<n:long,tags:map<string,binary>,ok:boolean>>',
  }
  for (const seed of seeds(3)) {
    const random = new Random(seed)
    const data = Array.from({ length: 200 }, () => random.row(schema))
    const read = await (await newTable({ schema, data })).scan().toArray()
    await assertSameRows(newTable({ schema, data: read }), data, `seed ${seed}`)
  }
})

test('any name is an ordinary property', async () => {
  const data = JSON.parse(
    '[{"__proto__":{"__proto__":"inner"},"constructor":"c","a \\"b\\"":"q","7":"n","toString":"t"}]',
  )
  const [row] = await (await newTable({ data })).scan().toArray()
  assert.equal(Object.getPrototypeOf(row), Object.prototype)
  assert.equal(JSON.stringify(row), JSON.stringify(data[0]))
})

test('a time too far away for a Date is refused, and is exact as JSON', async () => {
  const { DateDay, makeData, makeVector, Table } = await import('apache-arrow')
  const day = makeVector(makeData({ type: new DateDay(), data: Int32Array.of(2 ** 31 - 1) }))
  const table = await newTable({ data: new Table({ day }) })
  await assertRefused(table.scan().toArray(), 'UNSUPPORTED', /"day".*json: true/)
  assert.deepEqual(await table.scan({ json: true }).toArray(), [{ day: '+5881580-07-11' }])
})

test('a value that cannot be stored is refused with its row and column', async () => {
  const table = await newTable({ schema: { id: 'int', s: 'struct<v:string>' } })
  const cycle = {}
  cycle.v = cycle
  const cases = [
    [() => 1, /a function cannot be stored/],
    [new Set(), /a Set cannot be stored/],
    [Promise.resolve(), /a Promise cannot be stored/],
    [new Date('no'), /an invalid Date cannot be stored/],
    ['\ud800', /surrogate/],
    [2n ** 127n, /more than 38 digits/],
    [cycle, /contains itself/],
  ]
  for (const [v, reason] of cases) {
    const pattern = new RegExp(`^Row 1, column "s\\.v.*${reason.source}`)
    await assertRefused(table.append([{ id: 1 }, { id: 2, s: { v } }]), 'INVALID_ARGUMENT', pattern)
  }
  await assertRefused(table.append([{ id: 1 }, [2]]), 'INVALID_ARGUMENT', /Row 1 must be a plain object, not an Array/)
  assert.equal(await table.scan().count(), 0)
})

test('text that is not the JSON form of its type is refused', async () => {
  const misfits = {
    long: ['1.5', '9223372036854775808', '', ' 1'],
    double: ['1.5', 'nan', 'inf'],
    binary: ['not base64', 'AP8', 'AP9='],
    'fixed(2)': ['AA=='],
    'map<string,int>': [[['a']], [['a', 1, 2]], Array(2).fill(['a', 1])],
  }
  for (const [type, values] of Object.entries(misfits)) {
    const table = await newTable({ schema: { value: type } })
    for (const value of values) await assertRefused(table.append([{ value }]), 'SCHEMA_MISMATCH', /"value"/)
  }
})

test('the Date of a timestamp keeps its finer digits until it is set to another time', async () => {
  const schema = { id: 'int', ts: 'timestamp' }
  const table = await newTable({ schema, data: [{ id: 0, ts: '9999-03-05T12:30:00.123456Z' }] })
  const [{ ts }] = await table.scan().toArray()
  assert.deepEqual(ts, new Date('9999-03-05T12:30:00.123Z'))
  assert.deepEqual(Reflect.ownKeys(ts), [])

  await table.append([{ id: 1, ts: Object.freeze(ts) }])
  await table.append([{ id: 2, ts: structuredClone(ts) }])
  ts.setUTCHours(13)
  await table.append([{ id: 3, ts }])
  assert.deepEqual(
    byId(await table.scan({ json: true }).toArray()).map(row => row.ts.slice(11)),
    ['12:30:00.123456Z', '12:30:00.123456Z', '12:30:00.123000Z', '13:30:00.123000Z'],
  )
})

test('nanoseconds that were read do not go silently into a column of microseconds', async () => {
  const data = [{ ts: '2024-03-05T12:30:00.123456789Z' }]
  const source = await newTable({ schema: { ts: 'timestamp_ns' }, data, formatVersion: 3 })
  const target = await newTable({ schema: { ts: 'timestamp' } })
  await assertRefused(target.append(await source.scan().toArray()), 'SCHEMA_MISMATCH', /123456789/)
})
