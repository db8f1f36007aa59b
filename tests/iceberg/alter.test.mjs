// An alter that Spark refuses, or after which it cannot read, is refused. tests/spark/iceberg asks Spark itself.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { create, inspect, refuses } from './helpers.mjs'
import { REFUSED_ALTERS, TABLE } from './refused-alters.mjs'

test('each is refused by name, and commits nothing', async () => {
  const { table } = await create(TABLE)
  await table.alter({ action: 'setPartitioning', partitionBy: [] })
  const described = () => JSON.stringify([table.schema, table.partitioning, table.properties])
  const before = described()
  for (const { change, code, message } of REFUSED_ALTERS) await refuses(table.alter(change), code, message)
  await table.refresh()
  assert.equal(described(), before)
})

test('mergeSchema and createTable do not make a table that Java cannot load either', async () => {
  const { table } = await create(TABLE)
  await table.alter({ action: 'setPartitioning', partitionBy: [] })
  for (const name of ['ts_day', '_file', 'point.x']) {
    await refuses(table.append([{ id: 2, [name]: 'a' }], { mergeSchema: true }), 'INVALID_ARGUMENT', new RegExp(name))
  }
  await refuses(create({ schema: { 'a.b': 'int', a: 'struct<b:int>' } }), 'INVALID_ARGUMENT', /a\.b/)
})

test('a table that Spark cannot read in any case may change as before', async () => {
  const { table } = await create({ schema: { id: 'int', opens: 'time', _file: 'string' } })
  await table.alter([
    { action: 'addColumn', column: 'closes', type: 'time' },
    { action: 'renameColumn', column: '_file', to: 'file' },
  ])
  assert.deepEqual(
    table.schema.fields.map(column => column.name),
    ['id', 'opens', 'file', 'closes'],
  )
})

test("a column's properties follow it through renames at any depth, and go with it", async () => {
  const metrics = name => `write.metadata.metrics.column.${name}`
  const bloom = name => `write.parquet.bloom-filter-enabled.column.${name}`
  const { table, location } = await create({
    schema: {
      a: 'string',
      b: 'string',
      who: 'struct<name:string>',
      stops: 'list<struct<x:int>>',
      gone: 'struct<y:int>',
    },
    properties: {
      [metrics('a')]: 'none',
      [metrics('b')]: 'full',
      [bloom('a')]: 'true',
      [metrics('who.name')]: 'counts',
      [metrics('stops.x')]: 'none',
      [metrics('gone.y')]: 'none',
    },
  })
  const rename = (column, to) => ({ action: 'renameColumn', column, to })
  await table.alter([
    rename('a', 'c'),
    rename('b', 'a'),
    rename('who', 'person'),
    rename('stops', 'visits'),
    { action: 'dropColumn', column: 'gone' },
  ])
  assert.deepEqual(table.properties, {
    [metrics('c')]: 'none',
    [metrics('a')]: 'full',
    [bloom('c')]: 'true',
    [metrics('person.name')]: 'counts',
    [metrics('visits.element.x')]: 'none',
  })
  await table.append([{ c: 'secret', a: 'public', person: { name: 'secret' } }])
  const bounds =
    '[task] = table.scan().plan_files()\nreturn [bound.decode() for bound in task.file.lower_bounds.values()]'
  assert.deepEqual(await inspect(location, bounds), ['public'])
})
