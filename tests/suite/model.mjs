// Runs every operation once, in a seeded order, on a table and on an array of rows, and checks that
// they agree: now, through `changes`, and at every earlier version.
//
//   await runModel({ variant: VARIANTS[0], seed, location, afterStep })
//
// `afterStep(model, name)` lets another engine read the table.
import assert from 'node:assert/strict'
import { createTable, openTable } from 'lakelet'
import { AWKWARD_PARTITIONS, Random } from '../support/random.mjs'
import { assertSameRows, rowsOf, subtractRows } from '../support/rows.mjs'
import { MERGE_ON_READ } from '../support/sites.mjs'
import { checkFilters } from './filters.mjs'
import { OPERATIONS } from './operations.mjs'

const COLUMNS = {
  id: 'long not null',
  part: 'string',
  rank: 'int',
  flag: 'boolean',
  i: 'int',
  l: 'long',
  f: 'float',
  d: 'double',
  price: 'decimal(9,2)',
  wide: 'decimal(38,10)',
  s: 'string',
  bytes: 'binary',
  born: 'date',
  ts: 'timestamp',
  wall: 'timestamp_ntz',
  tags: 'list<string>',
  scores: 'map<string,double>',
  nest: 'struct<x:int,s:string,points:list<struct<at:timestamp,n:long>>>',
  spare: 'string',
}
const OWN_COLUMNS = {
  delta: { tiny: 'byte', short: 'short', counts: 'map<int,list<date>>' },
  iceberg: { clock: 'time', uid: 'uuid', code: 'fixed(3)', counts: 'map<int,list<date>>' },
  hudi: {},
}
const MAPPED = {
  'delta.columnMapping.mode': 'name',
  'delta.enableChangeDataFeed': 'true',
  'delta.checkpointInterval': '4',
}
const MERGING = { write: { mode: 'merge-on-read' }, beyondPython: true }
const BY_NAME = ['dropColumn', 'renameColumn']

/**
 * `without` names the operations that such a table refuses, and `write` has options for each write of rows. Python's
 * library cannot read a table that is `beyondPython`.
 */
export const VARIANTS = [
  {
    name: 'delta',
    create: { format: 'delta', partitionBy: ['part'] },
    without: [...BY_NAME, 'widenColumn', 'setPartitioning', 'tag'],
  },
  {
    name: 'delta with column mapping and a change feed',
    create: {
      format: 'delta',
      partitionBy: ['flag', 'born'],
      properties: MAPPED,
    },
    without: ['widenColumn', 'setPartitioning', 'tag'],
  },
  {
    name: 'delta with type widening',
    create: { format: 'delta', partitionBy: ['part'], properties: { ...MAPPED, 'delta.enableTypeWidening': 'true' } },
    beyondPython: true,
    without: ['setPartitioning', 'tag'],
  },
  { name: 'iceberg v2', create: { format: 'iceberg', partitionBy: ['part'] }, without: [] },
  {
    name: 'iceberg v3 with a sort order',
    create: { format: 'iceberg', formatVersion: 3, partitionBy: ['day(ts)', 'bucket(2, id)'], sortBy: ['s desc'] },
    without: [],
  },
  { name: 'hudi 8', create: { format: 'hudi', partitionBy: ['part'] }, without: [...BY_NAME, 'setPartitioning'] },
  { name: 'hudi 9', create: { format: 'hudi', formatVersion: 9 }, without: [...BY_NAME, 'setPartitioning'] },
  {
    name: 'hudi with schema on read',
    create: { format: 'hudi', partitionBy: ['part'], properties: { 'hoodie.schema.on.read.enable': 'true' } },
    beyondPython: true,
    without: ['setPartitioning'],
  },
  {
    name: 'delta by merge-on-read, with a change feed',
    create: { format: 'delta', partitionBy: ['part'], properties: { ...MAPPED, ...MERGE_ON_READ.delta } },
    ...MERGING,
    without: ['widenColumn', 'setPartitioning', 'tag'],
  },
  {
    name: 'iceberg v2 by merge-on-read',
    create: { format: 'iceberg', partitionBy: ['part'] },
    ...MERGING,
    without: [],
  },
  { name: 'iceberg v3 by merge-on-read', create: { format: 'iceberg', formatVersion: 3 }, ...MERGING, without: [] },
  {
    name: 'hudi by merge-on-read',
    create: { format: 'hudi', partitionBy: ['part'], properties: MERGE_ON_READ.hudi },
    ...MERGING,
    without: [...BY_NAME, 'setPartitioning'],
  },
]

class Model {
  rows = []
  /** The versions that can still be read, oldest first. `current` has their rows under today's schema. */
  versions = []
  #nextId = 0n

  constructor(format, random, schema, location) {
    Object.assign(this, { format, random, schema, location })
  }

  newRow(id = this.#nextId++) {
    const { random } = this
    return { ...random.row(this.schema), id, part: random.pick(AWKWARD_PARTITIONS), rank: random.int(0, 1e6) }
  }

  newRows() {
    return this.random.array(this.random.int(4, 10), () => this.newRow())
  }

  /** `convert` gives a row's form under the new schema. */
  evolve(schema, convert) {
    this.schema = schema
    this.rows = this.rows.map(convert)
    for (const each of this.versions) each.current = each.current.map(convert)
  }

  /** Forgets all but the table's version. That keeps its own schema, which in Iceberg may be older than today's. */
  expire() {
    this.versions = this.versions.filter(({ version }) => version === this.table.version)
  }

  /** In Iceberg, changing the schema makes no version. */
  record() {
    const { version } = this.table
    if (version === this.versions.at(-1)?.version) return
    const { schema, rows, table } = this
    this.versions.push({ version, schema, rows, current: rows, partitioning: String(table.partitioning) })
  }
}

export async function runModel({ variant, seed, location, omit = [], skip = [], afterStep }) {
  const { format } = variant.create
  const random = new Random(seed * 1000 + VARIANTS.indexOf(variant))
  const columns = Object.entries({ ...COLUMNS, ...OWN_COLUMNS[format] }).filter(([name]) => !omit.includes(name))
  const model = new Model(format, random, Object.fromEntries(columns), location)
  model.write = variant.write
  const names = Object.keys(OPERATIONS).filter(name => ![...variant.without, ...skip].includes(name))
  const done = []
  try {
    for (const name of ['create', 'append', ...random.shuffle(names)]) {
      if (name !== 'create' && model.rows.length < 6) await step(model, 'append', done)
      if (name === 'create') await create(model, variant, done)
      else await step(model, name, done)
      await afterStep?.(model, name)
    }
    await checkHistory(model)
  } catch (error) {
    throw new Error(`after ${done.join(', ')}:\n${error.message}`, { cause: error })
  }
}

async function create(model, variant, done) {
  done.push('create')
  model.rows = model.newRows()
  const options = { ...variant.create, schema: model.schema, primaryKey: 'id', data: model.rows }
  model.table = await createTable(model.location, options)
  model.record()
  await checkNewest(model)
}

async function step(model, name, done) {
  done.push(name)
  if (name === 'forcedVacuum' || name === 'erase') await checkHistory(model)
  const before = model.versions.at(-1)
  await OPERATIONS[name](model)
  model.record()
  await checkNewest(model)
  if (before === model.versions.at(-1) || !model.versions.includes(before)) return
  const changes = await replay(model, before, model.versions.slice(model.versions.indexOf(before) + 1))
  if (name === 'restore') return
  const untouched = new Set(before.current.filter(row => model.rows.includes(row)).map(({ id }) => id))
  const copied = model.schema === before.schema ? changes.filter(({ id }) => untouched.has(id)) : []
  assert.deepEqual(copied, [], 'rows that were only copied are no changes')
}

async function checkNewest({ table, location, random, schema, rows }) {
  const reopened = await openTable(location)
  assert.equal(reopened.version, table.version)
  const fields = reopened.schema.fields.map(({ name, type, nullable }) => [name, nullable ? type : `${type} not null`])
  assert.deepEqual(fields, Object.entries(schema))
  await assertSameRows(table, rows, 'through the handle that wrote')
  await assertSameRows(reopened, rows, 'reopened')
  assert.equal(await reopened.scan().count(), rows.length)
  await checkFilters(reopened, { random, schema, rows, count: 3, favoured: ['part'] })
}

/** Applies the changes of `versions` to the rows of `base`, and must arrive at the rows of each. */
async function replay({ table }, base, versions) {
  const changes = await rowsOf(table.changes({ from: versions[0].version, to: versions.at(-1).version }))
  let rows = base.current
  for (const { version, current } of versions) {
    const of = (...types) =>
      changes
        .filter(change => change._commit_version === version && types.includes(change._change_type))
        .map(({ _change_type, _commit_version, _commit_timestamp, ...row }) => row)
    const removed = of('delete', 'update_preimage')
    await assertSameRows(subtractRows(removed, rows), [], `the changes of ${version} remove rows that were not there`)
    assert.equal(of('update_preimage').length, of('update_postimage').length)
    rows = [...subtractRows(rows, removed), ...of('insert', 'update_postimage')]
    await assertSameRows(rows, current, `replaying the changes of ${version}`)
  }
  return changes
}

async function checkHistory(model) {
  const table = await openTable(model.location)
  const history = (await table.history()).map(({ version }) => version).reverse()
  const known = model.versions.map(({ version }) => version)
  assert.deepEqual(
    history.filter(version => known.includes(version)),
    known,
  )
  for (const { version, rows } of model.versions) await assertSameRows(table.at({ version }), rows, `at ${version}`)
  const [first, ...rest] = model.versions
  if (rest.length > 0) await replay({ table }, first, rest)
}
