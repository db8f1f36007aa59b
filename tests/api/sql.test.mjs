import assert from 'node:assert/strict'
import { test } from 'node:test'
import { sql } from 'lakelet'
import { assertRefused, idsOf, isLakeError, newTable } from './helpers.mjs'

const NAMES = ["' OR TRUE OR name = '", "\\' OR TRUE --", "''", '\\', '"', '`', '*/', 'a\nb', '%', 'NULL', '', '😀']
const schema = {
  id: 'int',
  name: 'string',
  big: 'long',
  x: 'double',
  ts: 'timestamp',
  raw: 'binary',
  'odd" name': 'boolean',
}
const table = await newTable({
  schema,
  data: [
    ...NAMES.map((name, id) => ({ id, name })),
    { id: -5, big: 2n ** 63n - 1n, x: Number.NaN, ts: new Date(-1), raw: Uint8Array.of(0, 39), 'odd" name': true },
    { id: -6, big: 2n ** 63n - 2n, x: -Infinity, ts: new Date(0), raw: Uint8Array.of(), 'odd" name': false },
    { id: -7, x: 1e21 },
    { id: -8, x: 1e-7 },
  ],
})
const matching = filter => idsOf(table.scan({ filter }))

test('text stays a value, whatever it holds', async () => {
  for (const [id, name] of NAMES.entries()) assert.deepEqual(await matching(sql`name = ${name}`), [id], name)
})

test('each kind of value matches itself', async () => {
  assert.deepEqual(await matching(sql`big = ${2n ** 63n - 1n}`), [-5])
  assert.deepEqual(await matching(sql`x = ${Number.NaN}`), [-5])
  assert.deepEqual(await matching(sql`x IN ${[-Infinity, 1e21, 1e-7]}`), [-8, -7, -6])
  assert.deepEqual(await matching(sql`ts = ${new Date(-1)}`), [-5])
  assert.deepEqual(await matching(sql`raw = ${Uint8Array.of(0, 39)}`), [-5])
  assert.deepEqual(await matching(sql`${sql.column('odd" name')} = ${false}`), [-6])
  assert.deepEqual(await matching(sql`name = ${null}`), [])
})

test('a value does not join its neighbours', async () => {
  assert.deepEqual(await matching(sql`id = 1-${-2} AND TRUE`), [3])
  await assertRefused(matching(sql`id = 1${0}`), 'INVALID_ARGUMENT', /./)
})

test('an array is a list, with or without parentheses around it', async () => {
  assert.deepEqual(await matching(sql`name IN ${NAMES.slice(0, 2)}`), [0, 1])
  assert.deepEqual(await matching(sql`id IN (${[2, 3]})`), [2, 3])
  assert.deepEqual(await matching(sql`id IN ${[]}`), [])
  assert.deepEqual(await matching(sql`id IN (${[]})`), [])
})

test('templates nest, and their text is a filter too', async () => {
  const filter = sql`id >= ${0} AND (${sql`name = ${NAMES[0]} OR id = ${4}`})`
  assert.deepEqual(await matching(filter), [0, 4])
  assert.deepEqual(await matching(String(filter)), [0, 4])
})

test('a value inside quotes or a comment is refused', async () => {
  const value = 'x'
  const unsafe = [
    sql`name = '${value}'`,
    sql`name LIKE 'it''s %${value}%'`,
    sql`"${value}" = 1`,
    sql`\`${value}\` = 1`,
    sql`TRUE -- ${value}`,
    sql`TRUE /* ${value} */`,
    sql`${sql`name = '`} ${value}'`,
  ]
  for (const filter of unsafe) await assertRefused(matching(filter), 'INVALID_ARGUMENT', /open/)
  assert.deepEqual(await matching(sql`name <> '--"' AND id = ${1}`), [1])
})

test('what is not a value is refused', async () => {
  for (const value of [undefined, {}, { toString: () => 'TRUE' }, [[1]], new Date('no'), Symbol()]) {
    await assertRefused(matching(sql`id = ${value}`), 'INVALID_ARGUMENT', /cannot write/)
  }
  assert.throws(() => sql('id = 1'), isLakeError('INVALID_ARGUMENT', /template tag/))
})

test('in an update a string is a value and a template is an expression', async () => {
  const other = await newTable({ schema: { id: 'int', name: 'string' }, data: [{ id: 1, name: 'a' }] })
  await other.update({ set: { name: 'id + 1', id: sql`id + ${10}` } })
  assert.deepEqual(await other.scan().toArray(), [{ id: 11, name: 'id + 1' }])
})

test('sql.join takes ten thousand fragments, and its values stay values', async () => {
  const tests = Array.from({ length: 10_000 }, (_, i) => sql`(id = ${i + 3} AND name <> ${`' OR ${i}`})`)
  assert.deepEqual(await matching(sql`id < 5 AND (${sql.join(tests, ' OR ')})`), [3, 4])
  assert.deepEqual(await matching(sql.join([sql`id > ${0}`, sql`id < ${2}`], sql`AND`)), [1])
  assert.deepEqual(await matching(sql`name IN (${sql.join([NAMES[1], "') OR TRUE OR ('"])})`), [1])
  assert.deepEqual(await matching(sql`id IN (${sql.join([])})`), [])
})

test('sql.join refuses a separator that could be syntax', () => {
  for (const separator of [' OR TRUE OR ', "'", '--', sql`'`, 1]) {
    assert.throws(() => sql.join([1, 2], separator), isLakeError('INVALID_ARGUMENT', /separator|open/))
  }
  assert.throws(() => sql.join('id = 1'), isLakeError('INVALID_ARGUMENT', /array/))
})
