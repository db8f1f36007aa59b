// Parquet files that pyarrow writes in many ways, each read as the one file of a Delta table.
import assert from 'node:assert/strict'
import { readFileSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, test } from 'node:test'
import { createTable, openTable } from 'lakelet'
import { arrow, oracle } from '../support/oracle.mjs'
import { Random, seeds } from '../support/random.mjs'
import { assertSameRows, rowsOf } from '../support/rows.mjs'
import { FORMATS, localSite } from '../support/sites.mjs'
import { tempDir } from '../support/temp.mjs'
import * as thrift from '../support/thrift.mjs'
import { checkFilters, compare, literal, orderedColumns, sortedBy } from './filters.mjs'
import { assertRefused } from './helpers.mjs'

const SCHEMA = {
  id: 'long',
  b: 'byte',
  i: 'int',
  l: 'long',
  f: 'float',
  d: 'double',
  price: 'decimal(9,2)',
  wide: 'decimal(38,10)',
  s: 'string',
  bytes: 'binary',
  flag: 'boolean',
  born: 'date',
  ts: 'timestamp',
  tags: 'list<string>',
  scores: 'map<string,list<int>>',
  nest: 'struct<x:int,s:string>',
}
const SMALL_PAGES = { data_page_size: 64, write_batch_size: 7, row_group_size: 150 }

/** The value that occurs least often, which most row groups therefore lack. */
function rarest(values, kind) {
  const counts = values.map(value => values.filter(other => compare(kind, value, '=', other)).length)
  return values[counts.indexOf(Math.min(...counts))]
}

/**
 * `stored` is the file's schema where that is not the table's, `prepare` is Python that may change
 * `data`, `edit` changes the footer, given the second column's page offsets, and `stats` go into the log.
 */
async function tableOver(schema, rows, { stored = schema, options = {}, prepare = '', edit, stats } = {}) {
  const folder = tempDir('parquet')
  await createTable(folder, { format: 'delta', schema })
  const path = join(folder, 'data.parquet')
  const code = `${prepare}\npq.write_table(data, path, **options)\nchunk = pq.read_metadata(path).row_group(0).column(1)\nreturn [chunk.dictionary_page_offset, chunk.data_page_offset]`
  const offsets = await oracle.run(code, {
    data: arrow(stored, rows),
    path,
    options: { store_schema: false, ...options },
  })
  if (edit) editFooter(path, footer => edit(footer, offsets))
  const add = { path: 'data.parquet', partitionValues: {}, size: statSync(path).size, modificationTime: 0 }
  const action = { add: { ...add, dataChange: true, stats: stats && JSON.stringify(stats) } }
  writeFileSync(join(folder, '_delta_log/00000000000000000001.json'), `${JSON.stringify(action)}\n`)
  return openTable(folder)
}

/** `edit` takes and gives the footer as hex. */
function editFooter(path, edit) {
  const file = readFileSync(path)
  const start = file.length - 8 - file.readUInt32LE(file.length - 8)
  const before = file.subarray(start, -8).toString('hex')
  const footer = Buffer.from(edit(before), 'hex')
  assert.notEqual(footer.toString('hex'), before, 'the edit found its place')
  const tail = Buffer.from(file.subarray(-8))
  tail.writeUInt32LE(footer.length)
  writeFileSync(path, Buffer.concat([file.subarray(0, start), footer, tail]))
}

const withIds = (name, values) => values.map((value, i) => ({ id: BigInt(i), [name]: value }))

async function assertFinds(table, expectations) {
  for (const [filter, ids] of Object.entries(expectations)) {
    const scan = table.scan({ filter, columns: ['id'] })
    assert.deepEqual((await rowsOf(scan)).map(({ id }) => Number(id)).sort(), ids, filter)
    assert.equal(await scan.count(), ids.length, `count of ${filter}`)
  }
}

const plain = column_encoding => ({ use_dictionary: false, column_encoding })
const each = (names, encoding) => Object.fromEntries(names.map(name => [name, encoding]))

const LAYOUTS = {
  ...Object.fromEntries(
    ['none', 'snappy', 'gzip', 'zstd', 'lz4', 'brotli'].flatMap(compression =>
      ['1.0', '2.0'].map(version => [
        `${compression} in pages v${version}`,
        { compression, data_page_version: version },
      ]),
    ),
  ),
  'plain values': { use_dictionary: false },
  'a dictionary that overflows into plain values': { dictionary_pagesize_limit: 100 },
  'delta encodings': plain({
    ...each(['id', 'i', 'l', 'born', 'ts'], 'DELTA_BINARY_PACKED'),
    ...each(['s', 'wide'], 'DELTA_BYTE_ARRAY'),
    bytes: 'DELTA_LENGTH_BYTE_ARRAY',
    flag: 'RLE',
  }),
  'byte stream split': plain(each(['i', 'l', 'f', 'd', 'wide'], 'BYTE_STREAM_SPLIT')),
  'decimals as integers': { store_decimal_as_integer: true },
  'format version 1.0 with INT96 and old list names': {
    version: '1.0',
    use_deprecated_int96_timestamps: true,
    use_compliant_nested_type: false,
  },
  'page checksums and an Arrow schema': { write_page_checksum: true, store_schema: true },
  'no statistics': { write_statistics: false },
}

function randomRows(random, length) {
  const column = random.pick(orderedColumns(SCHEMA))
  const rows = sortedBy(
    random.array(length, () => random.row(SCHEMA)),
    column,
  )
  return { rows: rows.map((row, i) => ({ ...row, id: BigInt(i) })), favoured: ['id', column.name] }
}

for (const seed of seeds(1)) {
  describe(`codecs and encodings, seed ${seed}`, () => {
    for (const [i, [name, layout]] of Object.entries(LAYOUTS).entries()) {
      test(name, async () => {
        const random = new Random(seed * 100 + i)
        const { rows, favoured } = randomRows(random, 400)
        for (const write_page_index of [false, true]) {
          const table = await tableOver(SCHEMA, rows, { options: { ...SMALL_PAGES, ...layout, write_page_index } })
          await assertSameRows(table, rows)
          await checkFilters(table, { random, schema: SCHEMA, rows, count: 8, favoured })
        }
      })
    }
  })

  test(`pages that start at different rows in each column are skipped in step, seed ${seed}`, async () => {
    const random = new Random(seed)
    const { rows, favoured } = randomRows(random, 6000)
    const options = { compression: 'none', data_page_size: 900, write_batch_size: 13, row_group_size: 4000 }
    for (const use_dictionary of [false, true]) {
      const table = await tableOver(SCHEMA, rows, { options: { ...options, use_dictionary, write_page_index: true } })
      const skipped = await checkFilters(table, { random, schema: SCHEMA, rows, count: 24, favoured })
      assert.ok(skipped.pages > 0 && skipped.rowGroups > 0)
      await assertSameRows(
        table.scan({ filter: 'id IN (0, 1234, 3999, 4000, 5999)' }),
        [0, 1234, 3999, 4000, 5999].map(i => rows[i]),
      )
    }
  })

  test(`bloom filters on every type skip row groups and never hide a match, seed ${seed}`, async () => {
    const random = new Random(seed)
    const { rows } = randomRows(random, 300)
    const columns = orderedColumns(SCHEMA).filter(({ kind }) => kind !== 'boolean')
    const names = columns.map(({ name }) => name)
    for (const store_decimal_as_integer of [false, true]) {
      const options = { row_group_size: 20, bloom_filter_options: each(names, { ndv: 20 }), store_decimal_as_integer }
      // Without statistics, only a bloom filter can rule a row group out.
      const { location } = await tableOver(SCHEMA, rows, { options: { ...options, write_statistics: false } })

      // Each filter gets a new handle: a file this small is fetched whole, with its bloom filters, only the first time.
      for (let i = 0; i < 80; i++) {
        await checkFilters(await openTable(location), { random, schema: SCHEMA, rows, count: 1 })
      }
      for (const { name, kind, of } of columns) {
        // Zero and NaN have several encodings, so a bloom filter cannot rule them out.
        const values = rows.map(of).filter(value => value !== null && value !== 0 && !Number.isNaN(value))
        const value = rarest(values, kind)
        const filter = `${name} = ${literal(kind, value)}`
        const expected = rows.filter(row => compare(kind, of(row), '=', value)).map(({ id }) => ({ id }))
        const scan = (await openTable(location)).scan({ filter, columns: ['id'] })
        await assertSameRows(scan, expected, filter)
        assert.ok(scan.metrics.rowGroups.skipped > 0, `no row group was skipped for ${filter}`)
      }
    }
  })
}

test('a changed value in a page with a checksum is CORRUPT', async () => {
  const options = { compression: 'none', write_statistics: false, write_page_checksum: true }
  const table = await tableOver({ id: 'long', s: 'string' }, withIds('s', ['genuine']), { options })
  const path = new URL(`${table.location}/data.parquet`, 'file:')
  writeFileSync(path, readFileSync(path, 'latin1').replace('genuine', 'changed'), 'latin1')
  await assertRefused(table.scan().toArray(), 'CORRUPT', 'data.parquet')
})

describe('a large file', () => {
  const random = new Random(1)
  const rows = random.array(60_000, i => ({ id: BigInt(i), key: random.below(2n ** 120n).toString(36) }))
  const schema = { id: 'long', key: 'string' }
  const layout = { use_dictionary: false, row_group_size: 20_000, data_page_size: 8000 }

  async function cost(options, filter) {
    const scan = (await tableOver(schema, rows, { options: { ...layout, ...options } })).scan({ filter })
    await assertSameRows(scan, [rows[31_234]])
    return scan.metrics
  }

  test('is fetched in part through its page index', async () => {
    const [without, indexed] = [await cost({}, 'id = 31234'), await cost({ write_page_index: true }, 'id = 31234')]
    assert.deepEqual(without.rowGroups, { read: 1, skipped: 2 })
    assert.ok(indexed.pages.skipped > 10 * indexed.pages.read)
    assert.ok(indexed.bytes < without.bytes / 2, `${indexed.bytes} against ${without.bytes} bytes`)
  })

  test('has row groups ruled out by bloom filters', async () => {
    const filter = `key = '${rows[31_234].key}'`
    assert.deepEqual((await cost({}, filter)).rowGroups, { read: 3, skipped: 0 })
    const bloom = await cost({ bloom_filter_options: { key: { ndv: 20_000, fpp: 0.001 } } }, filter)
    assert.deepEqual(bloom.rowGroups, { read: 1, skipped: 2 })
  })
})

describe('statistics', () => {
  const integers = [{ id: 'long', n: 'long' }, withIds('n', [1000n, 5000n, null, 9000n])]
  const integerFinds = { 'n = 5000': [1], 'n IS NULL': [2], 'n IS NOT NULL': [0, 1, 3], 'NOT (n < 1000)': [0, 1, 3] }

  test('that are missing prove nothing', async () => {
    const bounds = { minValues: { n: 1000 }, maxValues: { n: 9000 } }
    for (const stats of [undefined, {}, { numRecords: 4 }, { numRecords: 4, ...bounds }]) {
      await assertFinds(await tableOver(...integers, { stats, options: { write_statistics: false } }), integerFinds)
    }
  })

  test('that are inverted are ignored', async () => {
    const stats = { numRecords: 4, minValues: { n: 9000 }, maxValues: { n: 1000 }, nullCount: { n: 1 } }
    const [low, high] = ['e803000000000000', '2823000000000000']
    const edit = footer => footer.replace(new RegExp(`${low}|${high}`, 'g'), found => (found === low ? high : low))
    await assertFinds(await tableOver(...integers, { stats, edit }), integerFinds)
  })

  test('are not negated: NOT keeps a file that may also match', async () => {
    const stats = { numRecords: 4, minValues: { n: 1000 }, maxValues: { n: 9000 }, nullCount: { n: 1 } }
    await assertFinds(await tableOver(...integers, { stats }), {
      'NOT (n = 5000)': [0, 3],
      'NOT (n > 0)': [],
      'NOT (n > 0 AND id = 0)': [1, 2, 3],
      'NOT (n IN (1000, NULL))': [],
      'NOT (NOT (n >= 1000))': [0, 1, 3],
    })
  })

  test('leave NaN out, yet it sorts highest; the two zeros are equal', async () => {
    for (const type of ['float', 'double']) {
      const stats = { numRecords: 4, minValues: { x: 0 }, maxValues: { x: 0 }, nullCount: { x: 0 } }
      const options = { row_group_size: 2, write_page_index: true, bloom_filter_options: { x: { ndv: 4 } } }
      const table = await tableOver({ id: 'long', x: type }, withIds('x', [-0, Number.NaN, 0, 0]), { stats, options })
      await assertFinds(table, {
        'x > 100': [1],
        "x >= 'Infinity'": [1],
        'x != 0': [1],
        "x = 'NaN'": [1],
        'x <= 0': [0, 2, 3],
        'x = 0': [0, 2, 3],
        "x IN ('-0.0')": [0, 2, 3],
        'x < 0': [],
      })
    }
  })

  test('order strings by unsigned bytes and decimals by sign', async () => {
    const options = { row_group_size: 2 }
    const strings = await tableOver({ id: 'long', s: 'string' }, withIds('s', ['a', 'é', '\uFFFD', '😀']), { options })
    await assertFinds(strings, { "s > 'z'": [1, 2, 3], "s > '\uFFFD'": [3], "s < 'é'": [0] })
    const decimals = withIds('n', ['-1.00', '1.00', '-200.00', '-1.28'])
    const table = await tableOver({ id: 'long', n: 'decimal(20,2)' }, decimals, { options })
    await assertFinds(table, { 'n < 0': [0, 2, 3], 'n > -1.28': [0, 1], 'n = -200': [2] })
  })

  test('in the deprecated fields, which ordered bytes as signed, are not trusted', async () => {
    // null_count 0, max_value "b", min_value "aa", then a flag become max "b", min "aé", null_count 0, that flag.
    const edit = footer => footer.replace('360028016218026161' + '11', '180162180361c3a91600' + '41')
    const table = await tableOver({ id: 'long', s: 'string' }, withIds('s', ['aa', 'aé', 'b']), { edit })
    await assertFinds(table, { "s = 'aa'": [0], "s < 'ab'": [0] })
  })
})

describe('an old file', () => {
  test('has INT96 timestamps outside the range of nanoseconds', async () => {
    const times = ['1600-01-01T00:00:00.000001Z', '1969-12-31T23:59:59.999999Z', '9999-12-31T23:59:59.999999Z']
    const options = { use_deprecated_int96_timestamps: true }
    const table = await tableOver({ id: 'long', ts: 'timestamp' }, withIds('ts', times), { options })
    await assertSameRows(table, withIds('ts', times))
    await assertFinds(table, { "ts > TIMESTAMP '2300-01-01 00:00:00'": [2], "ts < '1677-01-01'": [0] })
  })

  for (const unit of ['ms', 'ns']) {
    test(`has timestamps in ${unit}`, async () => {
      const rows = withIds('ts', ['1969-12-31T23:59:59.999000Z', '2024-03-05T12:30:00.001000Z'])
      const table = await tableOver({ id: 'long', ts: 'timestamp' }, rows, {
        prepare: `globals()['data'] = data.set_column(1, 'ts', data['ts'].cast(pa.timestamp('${unit}', 'UTC')))`,
        options: { row_group_size: 1, write_page_index: true, bloom_filter_options: { ts: { ndv: 2 } } },
      })
      await assertSameRows(table, rows)
      await assertFinds(table, {
        "ts = '2024-03-05 12:30:00.001'": [1],
        "ts > '2024-03-05 12:30:00.000999'": [1],
        "ts < '1969-12-31 23:59:59.999001'": [0],
        "ts = '2024-03-05 12:30:00.001001'": [],
      })
    })
  }

  test('has narrower types than the table, in its values, bounds and bloom filters', async () => {
    const stored = { id: 'long', n: 'int', x: 'float', price: 'decimal(5,2)' }
    const rows = [
      { id: 0n, n: -7, x: 0.5, price: '-1.50' },
      { id: 1n, n: 2_000_000_000, x: Math.fround(0.1), price: '999.99' },
    ]
    const options = {
      row_group_size: 1,
      write_page_index: true,
      bloom_filter_options: each(['n', 'x', 'price'], { ndv: 2 }),
    }
    const table = await tableOver({ id: 'long', n: 'long', x: 'double', price: 'decimal(22,4)' }, rows, {
      stored,
      options,
    })
    await assertSameRows(
      table,
      rows.map(row => ({ ...row, n: BigInt(row.n), price: `${row.price}00` })),
    )
    await assertFinds(table, {
      'n = -7': [0],
      'n < 3000000000': [0, 1],
      'n = 4294967289': [],
      'x = 0.5': [0],
      'x > 0.1': [0, 1],
      [`x = ${Math.fround(0.1)}`]: [1],
      'price = 999.99': [1],
      'price > -1.5001': [0, 1],
    })
  })

  test('does not say where its dictionary is', async () => {
    const varint = n => (n < 128 ? [n] : [(n % 128) + 128, ...varint(n >> 7)])
    const offsetField = offset => `26${Buffer.from(varint(offset * 2)).toString('hex')}`
    // Such writers point the first data page's offset at the dictionary.
    const edit = (footer, [dictionary, data]) =>
      footer.replace(`${offsetField(data)}${offsetField(dictionary)}1c`, `${offsetField(dictionary)}3c`)
    const rows = withIds(
      's',
      new Random(1).array(3000, i => `word ${i % 50}`),
    )
    for (const write_page_index of [false, true]) {
      const options = { data_page_size: 64, write_batch_size: 100, write_page_index }
      const table = await tableOver({ id: 'long', s: 'string' }, rows, { options, edit })
      await assertSameRows(table, rows)
      await assertSameRows(table.scan({ filter: 'id = 2345' }), [rows[2345]])
    }
  })
})

describe("another writer's footer", () => {
  const schema = { id: 'long', n: 'int', s: 'string' }
  const rows = [1, 5, 9].map((n, i) => ({ id: BigInt(i), n, s: ['apple', 'mango', 'zebra crossing'][i] }))
  const finds = { 'n = 9': [2], "s = 'zebra crossing'": [2], 'n IS NOT NULL': [0, 1, 2] }

  /** The numbers are field ids of parquet.thrift. `change` gets the footer, and the ColumnMetaData of `n` and `s`. */
  function tableWith(change, options) {
    function edit(hex) {
      const footer = thrift.decodeStruct(Buffer.from(hex, 'hex'))
      const [, n, s] = footer[4].value[0][1].value.map(chunk => chunk[3].value)
      change({ footer, n, s })
      return thrift.encodeStruct(footer).toString('hex')
    }
    return tableOver(schema, rows, { edit, options })
  }

  async function skipsByFooter(table, filter) {
    const scan = table.scan({ filter })
    assert.deepEqual(await scan.toArray(), [])
    return scan.metrics.rowGroups.skipped === 1
  }

  const { Kind, binary, i32, i64, list, struct } = thrift
  const ODDITIES = {
    'a list where a number is due': ({ s }) => Object.assign(s, { 15: list(Kind.struct, [{ 1: i32(1) }]) }),
    'text where a struct is due': ({ s }) => Object.assign(s, { 12: binary('none'), 17: binary('none') }),
    'a struct where a number is due': ({ footer }) => Object.assign(footer[2].value[1], { 9: struct({}) }),
    'an unknown field that is a map': ({ s }) => Object.assign(s, { 99: { kind: Kind.map, value: [1, 0x55, 2, 4] } }),
    'an unknown encoding that no page has': ({ n }) => n[2].value.push(99n),
    'an empty list without a type': ({ footer }) => Object.assign(footer, { 5: list(0, []) }),
    'a value that is not UTF-8': ({ footer }) =>
      Object.assign(footer, { 5: list(Kind.struct, [{ 1: binary('key'), 2: binary([255]) }]), 6: binary([255]) }),
    'an empty path for a chunk': ({ footer }) => Object.assign(footer[4].value[0][1].value[1], { 1: binary('') }),
    'a converted type that its logical type overrules': ({ footer }) =>
      Object.assign(footer[2].value[3], { 6: i32(4) }),
    'a negative null count': ({ n }) => Object.assign(n[12].value, { 3: i64(-1) }),
    'empty bounds of a number': ({ n }) => Object.assign(n, { 12: struct({ 5: binary(''), 6: binary('') }) }),
    'a count of all nulls beside bounds': ({ footer, n }) => {
      n[12].value[3] = i64(3)
      delete footer[7]
    },
  }
  for (const [name, change] of Object.entries(ODDITIES)) {
    test(`may have ${name}`, async () => {
      const table = await tableWith(change)
      await assertSameRows(table, rows)
      await assertFinds(table, finds)
    })
  }

  test("may leave out a decimal's older fields, or the repetition of a required column", async () => {
    const rows = [{ id: 0n, price: '-1.50', whole: '7' }]
    const prepare = `globals()['data'] = data.cast(data.schema.set(0, data.schema.field(0).with_nullable(False)))`
    function edit(hex) {
      const footer = thrift.decodeStruct(Buffer.from(hex, 'hex'))
      const [, id, price, whole] = footer[2].value
      for (const [element, fields] of [
        [id, [3]],
        [price, [6, 7, 8]],
        [whole, [7, 10]],
      ]) {
        for (const field of fields) delete element[field]
      }
      return thrift.encodeStruct(footer).toString('hex')
    }
    const schema = { id: 'long', price: 'decimal(9,2)', whole: 'decimal(9,0)' }
    await assertSameRows(tableOver(schema, rows, { prepare, edit }), rows)
  })

  const NO_ORDER = {
    'names no order': footer => delete footer[7],
    'names an unknown order': footer => footer[7].value.fill({ 9: struct({}) }),
    "names the floats' order for other types": footer => footer[7].value.fill({ 2: struct({}) }),
  }
  for (const [name, change] of Object.entries(NO_ORDER)) {
    test(`that ${name} has no bounds, and its page index none`, async () => {
      const table = await tableWith(
        ({ footer, n, s }) => {
          change(footer)
          s[12].value[5] = binary('zebra')
          n[12] = struct({ 5: binary([5, 0, 0, 0]), 6: binary([1, 0, 0, 0]) })
        },
        { write_page_index: true },
      )
      // The page index is now the last place that has the greatest string.
      const path = new URL(`${table.location}/data.parquet`, 'file:')
      const file = readFileSync(path)
      file.write('a', file.lastIndexOf('\x0ezebra crossing') + 1)
      writeFileSync(path, file)
      await assertFinds(table, finds)
    })
  }

  test('that names no order still skips by the deprecated bounds of signed numbers', async () => {
    const table = await tableWith(({ footer }) => delete footer[7])
    assert.deepEqual([await skipsByFooter(table, 'n = 10'), await skipsByFooter(table, "s = 'zz'")], [true, false])
  })
})

for (const format of FORMATS) {
  test(`${format}: every page that we write has a checksum, which pyarrow verifies`, async () => {
    const schema = { id: 'long', word: 'string', tags: 'list<string>', none: 'int' }
    const data = new Random(1).array(3000, i => ({ id: BigInt(i), word: `w${i % 7}`, tags: [`t${i % 3}`], none: null }))
    const table = await localSite(format).create({ schema, data, primaryKey: 'id' })
    const path = new URL((await table.files())[0].path, 'file:').pathname
    const read = 'pq.read_table(path, columns=columns, page_checksum_verification=True)'
    await assertSameRows(oracle.run(`return ${read}`, { path, columns: Object.keys(schema) }), data)

    // The last byte of each chunk's dictionary, and of its last data page.
    const places = await oracle.run(
      `group = pq.read_metadata(path).row_group(0)
chunks = [group.column(i) for i in range(group.num_columns)]
ends = [(c.dictionary_page_offset or c.data_page_offset) + c.total_compressed_size for c in chunks]
return [end - 1 for end in ends + [c.data_page_offset for c in chunks if c.has_dictionary_page]]`,
      { path },
    )
    const whole = readFileSync(path)
    for (const place of places) {
      const damaged = Buffer.from(whole)
      damaged[Number(place)] ^= 1
      writeFileSync(path, damaged)
      await assert.rejects(oracle.run(`return ${read}`, { path, columns: null }), /CRC checksum verification failed/)
    }
    await assertRefused((await openTable(table.location)).scan().toArray(), 'CORRUPT', 'checksum')
  })
}
