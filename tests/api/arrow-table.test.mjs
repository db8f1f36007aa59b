// apache-arrow's tables as the data of a write: every type in every layout, nested, chunked and sliced.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import * as arrow from 'apache-arrow'
import { Random, seeds } from '../support/random.mjs'
import { assertSameRows, dateText, decimalText, timestampText, timeText } from '../support/rows.mjs'
import { assertRefused, newTable } from './helpers.mjs'

// A kind has an Arrow `type`, and `make(random, length)`, which gives an array's `data` and the `values` that it means.

const field = (name, { type }) => new arrow.Field(name, type, true)

function packBits(flags) {
  const bits = new Uint8Array(Math.ceil(flags.length / 8))
  for (const [i, flag] of flags.entries()) bits[i >> 3] |= flag << (i & 7)
  return bits
}

/** Adds nulls over the values that `fill` makes, and cuts the array out of a longer one. */
function kind(type, fill) {
  function make(random, wanted, nullShare = random.pick([0, 0.2, 0.2, 0.9])) {
    const before = random.pick([0, 0, 3, 8, 13])
    const length = before + wanted + random.pick([0, 5])
    const { values, ...buffers } = fill(random, length)
    const valid = values.map(() => !random.chance(nullShare))
    const nullBitmap = nullShare > 0 ? packBits(valid) : undefined
    const data = arrow.makeData({ type, length, nullBitmap, ...buffers })
    const meant = values.map((value, i) => (valid[i] ? value : null))
    return { data: data.slice(before, wanted), values: meant.slice(before, before + wanted) }
  }
  return { type, make }
}

/** Little-endian integers of `width` bytes. */
const integers = (type, width, draw, mean) =>
  kind(type, (random, length) => {
    const numbers = random.array(length, () => BigInt(draw(random)))
    const bytesOf = number => random.array(width, i => Number(BigInt.asUintN(8, number >> BigInt(8 * i))))
    return { data: new type.ArrayType(Uint8Array.from(numbers.flatMap(bytesOf)).buffer), values: numbers.map(mean) }
  })

const signed = limit => random => random.below(2n * limit - 1n) - limit + 1n
const int = (type, mean) => {
  const limit = 1n << BigInt(type.bitWidth)
  return integers(type, type.bitWidth / 8, type.isSigned ? signed(limit / 2n) : random => random.below(limit), mean)
}
const decimal = (precision, bits) =>
  integers(new arrow.Decimal(2, precision, bits), bits / 8, signed(10n ** BigInt(precision)), n => decimalText(n, 2))

/** Each unit in nanoseconds, and the finest step in that unit that a table keeps. */
const UNITS = [10n ** 9n, 10n ** 6n, 1000n, 1n].map((nanos, unit) => ({ unit, nanos, step: unit === 3 ? 1000n : 1n }))
const time = ({ unit, nanos, step }) => {
  const type = new arrow.Time(unit, unit < 2 ? 32 : 64)
  const draw = random => random.below((86_400n * 10n ** 9n) / nanos / step) * step
  return integers(type, type.bitWidth / 8, draw, n => timeText(n * nanos))
}
const timestamp = ({ unit, nanos, step }, zone) => {
  const draw = random => signed(10n ** 18n / nanos / step)(random) * step
  return integers(new arrow.Timestamp(unit, zone), 8, draw, n => timestampText(n * nanos, Boolean(zone)))
}

/** Laid out by apache-arrow's own builder. */
const built = (type, draw) =>
  kind(type, (random, length) => {
    const values = random.array(length, () =>
      typeof draw === 'string' ? random.value(`${draw} not null`) : draw(random),
    )
    const builder = arrow.makeBuilder({ type })
    for (const value of values) builder.append(value)
    const { values: data, valueOffsets, variadicBuffers } = builder.finish().flush()
    return { data, views: data, valueOffsets, variadicBuffers, values }
  })

const LEAVES = [
  ...[new arrow.Int8(), new arrow.Int16(), new arrow.Int32(), new arrow.Uint8(), new arrow.Uint16()].map(type =>
    int(type, Number),
  ),
  ...[new arrow.Int64(), new arrow.Uint32()].map(type => int(type, BigInt)),
  int(new arrow.Uint64(), String),
  built(new arrow.Bool(), 'boolean'),
  built(new arrow.Float16(), random => random.int(-400, 400) / 4),
  built(new arrow.Float32(), 'float'),
  built(new arrow.Float64(), 'double'),
  ...[decimal(9, 32), decimal(18, 64), decimal(38, 128), decimal(38, 256)],
  integers(new arrow.DateDay(), 4, signed(50_000n), n => dateText(Number(n))),
  integers(
    new arrow.DateMillisecond(),
    8,
    random => random.int(-999, 999) * 86_400_000,
    n => dateText(Number(n) / 86_400_000),
  ),
  ...UNITS.flatMap(unit => [time(unit), timestamp(unit), timestamp(unit, 'Asia/Tokyo')]),
  ...[new arrow.Utf8(), new arrow.LargeUtf8(), new arrow.Utf8View()].map(type => built(type, 'string')),
  ...[new arrow.Binary(), new arrow.LargeBinary(), new arrow.BinaryView()].map(type => built(type, 'binary')),
  built(new arrow.FixedSizeBinary(3), 'fixed(3)'),
]

/** Offsets that need not start at zero, and the items between them. */
function ranges(random, length, makeItems) {
  const offsets = [random.int(0, 2)]
  for (let i = 0; i < length; i++) offsets.push(offsets[i] + random.int(0, 3))
  const items = makeItems(offsets[length])
  return {
    offsets,
    child: items.data,
    values: random.array(length, i => items.values.slice(offsets[i], offsets[i + 1])),
  }
}

const list = (Type, toOffsets) => item =>
  kind(new Type(field('item', item)), (random, length) => {
    const { offsets, child, values } = ranges(random, length, count => item.make(random, count))
    return { valueOffsets: toOffsets(offsets), child, values }
  })

const fixedSizeList = item =>
  kind(new arrow.FixedSizeList(2, field('item', item)), (random, length) => {
    const { data, values } = item.make(random, 2 * length)
    return { child: data, values: random.array(length, i => values.slice(2 * i, 2 * i + 2)) }
  })

const struct = members =>
  kind(new arrow.Struct(Object.entries(members).map(([name, member]) => field(name, member))), (random, length) => {
    const names = Object.keys(members)
    const arrays = names.map(name => members[name].make(random, length))
    const values = random.array(length, i => Object.fromEntries(names.map((name, n) => [name, arrays[n].values[i]])))
    return { children: arrays.map(({ data }) => data), values }
  })

const distinctKeys = {
  type: new arrow.Int32(),
  make(random, length) {
    const values = random.array(length, i => i)
    return { data: arrow.makeData({ type: this.type, data: Int32Array.from(values) }), values }
  },
}

function map(value) {
  const entry = struct({ key: distinctKeys, value })
  return kind(new arrow.Map_(field('entries', entry)), (random, length) => {
    const { offsets, child, values } = ranges(random, length, count => entry.make(random, count, 0))
    const maps = values.map(entries => new Map(entries.map(({ key, value }) => [key, value])))
    return { valueOffsets: Int32Array.from(offsets), child, values: maps }
  })
}

/** In two chunks, as after a delta. */
const dictionary = Keys => entry => {
  const keyType = new Keys()
  return kind(new arrow.Dictionary(entry.type, keyType), (random, length) => {
    const chunks = [entry.make(random, 4), entry.make(random, 3)]
    const entries = chunks.flatMap(({ values }) => values)
    const keys = random.array(length, () => random.int(0, 6))
    return {
      data: keyType.ArrayType.from(keys, keyType.bitWidth === 64 ? BigInt : Number),
      dictionary: new arrow.Vector(chunks.map(({ data }) => data)),
      values: keys.map(key => entries[key]),
    }
  })
}

const NESTINGS = [
  list(arrow.List, offsets => Int32Array.from(offsets)),
  list(arrow.LargeList, offsets => BigInt64Array.from(offsets, BigInt)),
  fixedSizeList,
  member => struct({ a: member, b: LEAVES[0] }),
  map,
  ...[arrow.Int8, arrow.Uint16, arrow.Int32, arrow.Int64].map(dictionary),
]

for (const seed of seeds(3)) {
  test(`every type keeps its values, however it is nested and sliced, seed ${seed}`, async () => {
    const random = new Random(seed)
    const nest = inner => random.pick(NESTINGS)(inner)
    const kinds = [...LEAVES, ...LEAVES.map(nest), ...NESTINGS.map(outer => outer(nest(random.pick(LEAVES))))]
    const row = struct(Object.fromEntries(kinds.map((column, i) => [`c${i}`, column])))
    const schema = new arrow.Schema(row.type.children)
    const arrays = [37, 0, 1, 70].map(length => row.make(random, length, 0))
    const batches = arrays.map(({ data }) => new arrow.RecordBatch(schema, data))
    const rows = arrays.flatMap(({ values }) => values)

    await assertSameRows(newTable({ data: batches }), rows)

    const start = random.int(1, 30)
    const end = random.int(start + 1, 69)
    const slice = new arrow.Table(batches[3]).slice(start, end)
    await assertSameRows(newTable({ data: slice }), arrays[3].values.slice(start, end))
  })
}

test('a batch and a dictionary that are larger than one message arrive whole', async () => {
  // The first rows are short, so that the size they suggest for a message is too large.
  const text = id => (id < 2000 ? `${id}` : `${id}`.repeat(id === 2500 ? 300_000 : 200))
  const rows = Array.from({ length: 5000 }, (_, id) => ({ id, text: id % 7 ? text(id) : null }))
  const id = arrow.makeVector(Int32Array.from(rows, row => row.id))
  const texts = rows.map(row => row.text)
  for (const type of [new arrow.Utf8(), new arrow.Dictionary(new arrow.Utf8(), new arrow.Int32())]) {
    await assertSameRows(newTable({ data: new arrow.Table({ id, text: arrow.vectorFromArray(texts, type) }) }), rows)
  }
})

test('columns of the null type, and those that apache-arrow pads, are null', async () => {
  const data = new arrow.RecordBatch({
    id: arrow.makeData({ type: new arrow.Int32(), data: Int32Array.of(1, 2, 3) }),
    short: arrow.vectorFromArray(['a'], new arrow.Utf8()).data[0],
    none: arrow.makeData({ type: new arrow.Null(), length: 3 }),
  })
  await assertSameRows(newTable({ schema: { id: 'int', short: 'string', none: 'long' }, data }), [
    { id: 1, short: 'a', none: null },
    { id: 2, short: null, none: null },
    { id: 3, short: null, none: null },
  ])
})

const ints = (...values) => arrow.vectorFromArray(values, new arrow.Int32()).data[0]
const tableOf = x => new arrow.Table({ x: arrow.makeVector(x) })

test('an array of another type than its field declares is never misread', async () => {
  const type = new arrow.Struct([new arrow.Field('n', new arrow.Float32())])
  const data = arrow.makeData({ type, length: 1, children: [ints(7)] })
  await assertSameRows(newTable({ data: new arrow.RecordBatch(new arrow.Schema(type.children), data) }), [{ n: 7 }])
  await assertRefused(newTable({ data: tableOf(data) }), 'INVALID_ARGUMENT', /"n".*holds Int32/)
})

test('a map with a repeated or null key is refused by column', async () => {
  const entry = struct({ key: distinctKeys, value: distinctKeys })
  for (const keys of [ints(1, 1), ints(1, null)]) {
    const child = arrow.makeData({ type: entry.type, length: 2, children: [keys, ints(1, 2)] })
    const type = new arrow.Map_(field('entries', entry))
    const data = tableOf(arrow.makeData({ type, length: 1, valueOffsets: Int32Array.of(0, 2), child }))
    await assertRefused(newTable({ data }), 'SCHEMA_MISMATCH', /column "x".*(twice|null key)/i)
  }
})

test('damaged arrays and repeated names are refused', async () => {
  const window = Int32Array.of(1, 2, 3).subarray(0, 2)
  const short = arrow.makeData({ type: new arrow.Int32(), length: 3, data: window })
  await assertRefused(newTable({ data: tableOf(short) }), 'INVALID_ARGUMENT', /outside its buffer/)

  const type = new arrow.Dictionary(new arrow.Int32(), new arrow.Int32())
  const stray = arrow.makeData({ type, data: Int32Array.of(1), dictionary: arrow.makeVector(ints(5)) })
  await assertRefused(newTable({ data: tableOf(stray) }), 'INVALID_ARGUMENT', /dictionary lacks/)

  const twice = tableOf(ints(1)).selectAt([0, 0])
  await assertRefused(newTable({ data: twice }), 'INVALID_ARGUMENT', /two columns named "x"/)
})

test('a table does not complete IPC bytes that were cut short, and its rows are counted', async () => {
  const table = await newTable({ schema: { x: 'int' } })
  const data = tableOf(ints(1, 2))
  await assertRefused(table.append([arrow.tableToIPC(data).slice(0, -12), data]), 'INVALID_ARGUMENT', /cut short/)
  await assertRefused(table.append([data, [{ x: Symbol() }]]), 'INVALID_ARGUMENT', /^Row 2,/)
  assert.equal(await table.scan().count(), 0)
})
