// What a scan gives, as objects or as JSON, can be written back and finds its own row.
import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { createTable, sql } from 'lakelet'
import { Random, seeds } from '../support/random.mjs'
import { assertSameRows, rowsOf } from '../support/rows.mjs'
import { FORMATS } from '../support/sites.mjs'

const EVERYWHERE = [
  ...['boolean', 'int', 'long', 'float', 'double', 'decimal(9,2)', 'decimal(38,10)'],
  ...['string', 'binary', 'date', 'timestamp', 'timestamp_ntz'],
]
const TYPES = {
  delta: [...EVERYWHERE, 'byte', 'short'],
  iceberg: [...EVERYWHERE, 'time', 'uuid', 'fixed(3)', 'timestamp_ns', 'timestamp_ntz_ns'],
  hudi: EVERYWHERE,
}
const FORMS = {
  objects: table => table.scan().toArray(),
  JSON: async table => JSON.parse(JSON.stringify(await table.scan({ json: true }).toArray())),
}

let tables = 0
function newTable(format, schema, data) {
  const formatVersion = format === 'iceberg' ? 3 : undefined
  return createTable(`memory://round-trip/${tables++}`, { format, formatVersion, schema, data, primaryKey: 'id' })
}

function randomValue(random, type) {
  const value = random.value(`${type.replace('_ns', '')} not null`)
  if (type.endsWith('_ns')) return value.replace(/\.\d{6}/, micros => `${micros}${random.int(100, 999)}`)
  // JSON has one zero.
  return value === 0 ? 0 : value
}

/** Columns `c0`, `c1`… of each type, and the same again in a struct, a list of structs, and maps. */
function randomTable(format, random) {
  const columns = TYPES[format].map((type, i) => ({ name: `c${i}`, type }))
  const struct = `struct<${columns.map(({ name, type }) => `${name}:${type}`)}>`
  const schema = { id: 'int not null', note: 'string', inner: struct, deep: `map<string,list<${struct}>>` }
  const keyTypes = format === 'hudi' ? [] : ['long', 'binary', 'timestamp']
  for (const { name, type } of columns) schema[name] = type
  for (const type of keyTypes) schema[`by_${type}`] = `map<${type},double>`

  const values = () => columns.map(({ name, type }) => [name, random.chance(0.1) ? null : randomValue(random, type)])
  const record = () => Object.fromEntries(values())
  const maps = () => keyTypes.map(type => [`by_${type}`, new Map([[randomValue(random, type), Number.NaN]])])
  const row = id => ({
    id,
    note: 'old',
    inner: record(),
    deep: new Map(random.array(random.int(0, 2), i => [`key ${i}`, random.array(random.int(0, 2), record)])),
    ...record(),
    ...Object.fromEntries(maps()),
  })
  return { columns, schema, data: random.array(24, row) }
}

const idsOf = rows => rows.map(row => row.id).sort((a, b) => a - b)

for (const format of FORMATS) {
  for (const seed of seeds(1)) {
    for (const [form, read] of Object.entries(FORMS)) {
      describe(`${format}, as ${form}, seed ${seed}`, () => {
        const { columns, schema, data } = randomTable(format, new Random(seed))

        test('rows are appended, upserted and set without a change', async () => {
          const table = await newTable(format, schema, data)
          const stored = await rowsOf(table)
          const rows = await read(table)
          await assertSameRows(newTable(format, schema, rows), stored)

          await table.upsert(rows.map(row => ({ ...row, note: 'new' })))
          const { id, note, ...set } = rows[0]
          await table.update({ set, filter: sql`id = ${id}` })
          const expected = stored.map(row => ({ ...row, note: 'new' }))
          await assertSameRows(table, expected)
        })

        test('each value finds the rows that hold it', async () => {
          const table = await newTable(format, schema, data)
          const rows = await read(table)
          const exact = await FORMS.JSON(table)
          for (const path of columns.flatMap(({ name }) => [[name], ['inner', name]])) {
            const valueIn = row => path.reduce((parent, name) => parent[name], row)
            const chosen = rows.filter(row => valueIn(row) !== null).slice(0, 4)
            const wanted = exact.filter(row => chosen.some(({ id }) => id === row.id)).map(valueIn)
            const expected = idsOf(exact.filter(row => wanted.includes(valueIn(row))))
            const [first, ...others] = chosen.map(valueIn)
            const filter = sql`${sql.column(...path)} = ${first} OR ${sql.column(...path)} IN ${others}`
            assert.deepEqual(idsOf(await table.scan({ filter, columns: ['id'] }).toArray()), expected, String(filter))
          }
        })

        test('each value is its own key, and ties with itself in orderBy', async () => {
          const random = new Random(seed)
          for (const type of TYPES[format]) {
            const value = type.startsWith('timestamp') ? finest(type) : randomValue(random, type)
            const table = await newTable(format, { id: 'int', value: type, note: 'string' }, [{ id: 1, value }])
            const [stored] = await rowsOf(table)
            const [row] = await read(table)
            for (const options of [{ on: ['id', 'value'] }, { orderBy: 'value' }]) {
              const note = Object.keys(options)[0]
              await table.upsert([{ ...row, note }], options)
              await assertSameRows(table, [{ ...stored, note }], `${type} as ${note}`)
            }
          }
        })
      })
    }
  }
}

function finest(type) {
  return `1969-12-31T23:59:59.999999${type.endsWith('_ns') ? '999' : ''}${type.includes('_ntz') ? '' : 'Z'}`
}

for (const [form, read] of Object.entries(FORMS)) {
  test(`a variant and a geometry are written back as ${form}`, async () => {
    const variant = { metadata: Uint8Array.of(1, 0, 0), value: Uint8Array.of(12, 7) }
    const point = Uint8Array.of(1, 1, 0, 0, 0, ...new Uint8Array(16))
    const data = [{ id: 1, variant, point }]
    const table = await newTable('iceberg', { id: 'int', variant: 'variant', point: 'geometry' }, data)
    await table.upsert(await read(table))
    assert.deepEqual(await table.scan().toArray(), data)
  })
}
