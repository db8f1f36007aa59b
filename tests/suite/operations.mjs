// What each operation of the model test does to the table, and what that must mean for its rows.
import assert from 'node:assert/strict'
import { sql } from 'lakelet'
import { AWKWARD_PARTITIONS } from '../support/random.mjs'
import { assertSameRows } from '../support/rows.mjs'
import { checkFilters, literal, randomFilter } from './filters.mjs'

const assertCounts = ({ rowsAdded, rowsRemoved, rowsUpdated }, { added = 0, removed = 0, updated = 0 }) =>
  assert.deepEqual({ added: rowsAdded, removed: rowsRemoved, updated: rowsUpdated }, { added, removed, updated })

/** A filter that some rows match and others do not. */
function splitting({ random, schema, rows }) {
  for (;;) {
    const filter = randomFilter(random, schema, rows, ['part'])
    const matching = rows.filter(filter.test).length
    if (matching > 0 && matching < rows.length) return { ...filter, matching }
  }
}

const mapEntries = (object, map) => Object.fromEntries(Object.entries(object).flatMap(map))

/** Hudi widens a float through its shortest text, so 0.1 stays 0.1. */
function keepDigits(float) {
  for (let digits = 1; float && digits <= 9; digits++) {
    const short = Number(float.toPrecision(digits))
    if (Math.fround(short) === float) return short
  }
  return float
}

async function append(model, options) {
  const rows = model.newRows()
  assertCounts(await model.table.append(rows, options), { added: rows.length })
  model.rows = [...model.rows, ...rows]
}

async function update(model, set, change) {
  const { text, test, matching } = splitting(model)
  assertCounts(await model.table.update({ set, filter: text, ...model.write }), { updated: matching })
  model.rows = model.rows.map(row => (test(row) ? { ...row, ...change(row) } : row))
}

async function compact({ table }, options) {
  const before = await table.files()
  const { filesAdded, filesRemoved, ...result } = await table.compact(options)
  assertCounts(result, {})
  assert.equal((await table.files()).length, before.length + filesAdded - filesRemoved)
}

const WRITES = {
  append,

  async appendOnce(model) {
    const txn = { appId: 'model', version: 7 }
    await append(model, { txn })
    assertCounts(await model.table.append(model.newRows(), { txn }), {})
  },

  async overwrite(model) {
    const rows = model.newRows()
    assertCounts(await model.table.overwrite(rows, model.write), { added: rows.length, removed: model.rows.length })
    model.rows = rows
  },

  async overwritePartition(model) {
    const { part } = model.random.pick(model.rows)
    const rows = model.newRows().map(row => ({ ...row, part }))
    const kept = model.rows.filter(row => row.part !== part)
    const filter = part === null ? 'part IS NULL' : `part = ${literal('string', part)}`
    assertCounts(await model.table.overwrite(rows, { filter, ...model.write }), {
      added: rows.length,
      removed: model.rows.length - kept.length,
    })
    model.rows = [...kept, ...rows]
  },

  async delete(model) {
    const { text, test, matching } = splitting(model)
    assertCounts(await model.table.delete(text, model.write), { removed: matching })
    model.rows = model.rows.filter(row => !test(row))
  },

  updateToValues(model) {
    const { id, part, rank, ...values } = model.newRow()
    const set = Object.fromEntries(model.random.shuffle(Object.entries(values)).slice(0, 8))
    return update(model, set, () => set)
  },

  updateAcrossPartitions(model) {
    const part = model.random.pick(AWKWARD_PARTITIONS)
    const set = { part, rank: sql`rank + 1`, flag: sql`NOT flag`, s: sql`part` }
    return update(model, set, row => ({
      part,
      rank: row.rank + 1,
      flag: row.flag === null ? null : !row.flag,
      s: row.part,
    }))
  },

  async upsert(model) {
    const replacements = model.random
      .shuffle(model.rows)
      .slice(0, 4)
      .map(({ id }) => model.newRow(id))
    const fresh = model.newRows()
    const result = await model.table.upsert(model.random.shuffle([...replacements, ...fresh]), {
      on: ['id'],
      ...model.write,
    })
    assertCounts(result, { added: fresh.length, updated: replacements.length })
    const kept = model.rows.filter(row => !replacements.some(({ id }) => id === row.id))
    model.rows = [...kept, ...replacements, ...fresh]
  },

  async upsertOutOfOrder(model) {
    const { random } = model
    const ids = [...random.shuffle(model.rows).slice(0, 5), ...model.newRows()].map(({ id }) => id)
    const records = random.array(20, () => ({ ...model.newRow(random.pick(ids)), gone: random.chance(0.3) }))
    await model.table.upsert(records, { on: ['id'], orderBy: 'rank', deleteWhere: 'gone', ...model.write })
    const winners = new Map(model.rows.map(row => [row.id, row]))
    for (const record of records) if (record.rank > (winners.get(record.id)?.rank ?? -1)) winners.set(record.id, record)
    const plain = ({ gone, ...row }) => row
    model.rows = [...winners.values()].filter(({ gone }) => !gone).map(row => ('gone' in row ? plain(row) : row))
  },

  async merge(model) {
    const matched = model.random.shuffle(model.rows).slice(0, 3)
    const changes = matched.map(({ id }) => model.newRow(id))
    const set = { rank: sql`target.rank + source.rank`, s: sql`source.s`, tags: sql`source.tags` }
    const options = { on: 'id', whenMatched: { set }, whenNotMatched: 'ignore', ...model.write }
    assertCounts(await model.table.upsert([...changes, ...model.newRows()], options), { updated: matched.length })
    model.rows = model.rows.map(row => {
      const change = changes.find(({ id }) => id === row.id)
      return change ? { ...row, rank: row.rank + change.rank, s: change.s, tags: change.tags } : row
    })
  },
}

/** The writes that a transaction can make. */
const STEPS = ['append', 'overwritePartition', 'delete', 'updateToValues', 'updateAcrossPartitions', 'upsert', 'merge']

const COMPOUND = {
  /** Runs other operations with `tx` in the table's place. */
  async transaction(model) {
    const { table, write, random } = model
    const body = async tx => {
      Object.assign(model, { table: tx, write: undefined })
      for (const name of random.shuffle(STEPS).slice(0, 5)) {
        if (model.rows.length < 6) await append(model)
        await WRITES[name](model)
        await assertSameRows(tx.scan(), model.rows, `in a transaction, after ${name}`)
        await checkFilters(tx, { ...model, count: 1, favoured: ['part'] })
      }
    }
    await table.transaction(body, write).finally(() => Object.assign(model, { table, write }))
  },

  async appender(model) {
    const appender = model.table.appender({ on: 'id' })
    const rows = model.newRows()
    const repeated = [model.random.pick(model.rows), rows[0]].map(({ id }) => model.newRow(id))
    const results = await Promise.all([...rows, ...repeated].map(row => appender.append([row])))
    assert.deepEqual(
      results.map(({ rowsAdded }) => rowsAdded),
      [...rows.map(() => 1), 0, 0],
    )
    model.rows = [...model.rows, ...rows]
  },

  async erase(model) {
    const { text, test, matching } = splitting(model)
    assertCounts(await model.table.erase(text), { removed: matching })
    model.rows = model.rows.filter(row => !test(row))
    model.expire()
  },
}

const ALTERATIONS = {
  async addColumn(model) {
    await model.table.alter([
      { action: 'addColumn', column: 'added', type: 'decimal(18,4)' },
      { action: 'addColumn', column: 'nest.more', type: 'date' },
    ])
    const schema = { ...model.schema, nest: model.schema.nest.replace(/>$/, ',more:date>'), added: 'decimal(18,4)' }
    model.evolve(schema, row => ({ ...row, added: null, nest: row.nest && { ...row.nest, more: null } }))
  },

  async mergeSchema(model) {
    model.evolve({ ...model.schema, merged: 'string' }, row => ({ ...row, merged: null }))
    const rows = model.newRows().map(row => ({ ...row, merged: `row ${row.id}` }))
    await model.table.append(rows, { mergeSchema: true })
    model.rows = [...model.rows, ...rows]
  },

  /** The name comes back, and the old values must not. Hudi refuses a name that was used before. */
  async dropColumn(model) {
    const name = model.format === 'hudi' ? 'fresh' : 'spare'
    await model.table.alter({ action: 'dropColumn', column: 'spare' })
    await model.table.alter({ action: 'addColumn', column: name, type: 'string' })
    const { spare, ...rest } = model.schema
    model.evolve({ ...rest, [name]: spare }, ({ spare: _, ...row }) => ({ ...row, [name]: null }))
  },

  async renameColumn(model) {
    await model.table.alter([
      { action: 'renameColumn', column: 'l', to: 'large' },
      { action: 'renameColumn', column: 'nest.x', to: 'y' },
    ])
    const rename = (object, from, to) =>
      object && mapEntries(object, ([name, value]) => [[name === from ? to : name, value]])
    const schema = { ...rename(model.schema, 'l', 'large'), nest: model.schema.nest.replace('<x:', '<y:') }
    model.evolve(schema, row => ({ ...rename(row, 'l', 'large'), nest: rename(row.nest, 'x', 'y') }))
  },

  async widenColumn(model) {
    const decimalsToo = model.format !== 'hudi' || model.table.properties['hoodie.schema.on.read.enable']
    const wider = { i: 'long', f: 'double', ...(decimalsToo && { price: 'decimal(20,2)' }) }
    await model.table.alter(Object.entries(wider).map(([column, type]) => ({ action: 'widenColumn', column, type })))
    const widenFloat = model.format === 'hudi' ? keepDigits : float => float
    const widen = ({ i, f, ...row }) => ({ ...row, i: i === null ? null : BigInt(i), f: widenFloat(f) })
    model.evolve({ ...model.schema, ...wider }, widen)
  },

  async moveColumn(model) {
    await model.table.alter({ action: 'moveColumn', column: 'd', after: 'id' })
    model.evolve({ id: undefined, d: undefined, ...model.schema }, row => row)
  },

  async setProperties({ table }) {
    await table.alter({ action: 'setProperties', properties: { note: 'a=b: é' } })
    assert.equal(table.properties.note, 'a=b: é')
  },

  async setPartitioning({ table }) {
    const partitionBy = ['truncate(1, part)', 'year(born)']
    await table.alter({ action: 'setPartitioning', partitionBy })
    assert.deepEqual(table.partitioning, partitionBy)
  },
}

const MAINTENANCE = {
  /** The formats differ on whether a restore brings a schema back, so it stays within one. */
  async restore(model) {
    await append(model)
    model.record()
    await WRITES.delete(model)
    model.record()
    const partitioning = String(model.table.partitioning)
    const alike = model.versions
      .slice(0, -1)
      .filter(each => each.schema === model.schema && each.partitioning === partitioning)
    const { version, rows } = model.random.pick(alike)
    await model.table.restore({ version })
    model.rows = rows
  },

  compact: model => compact(model),
  sort: model => compact(model, { sortBy: ['s', 'ts desc'] }),
  zOrder: model => compact(model, { zOrderBy: ['rank', 'd'] }),

  async tag(model) {
    await append(model)
    model.record()
    const { rows, table } = model
    await table.createTag('kept')
    await WRITES.delete(model)
    await assertSameRows(table.at({ ref: 'kept' }), rows, 'at the tag')
    await table.dropRef('kept')
  },

  async vacuum({ table }) {
    const { files, versionsExpired } = await table.vacuum()
    assert.deepEqual({ files, versionsExpired }, { files: [], versionsExpired: 0 })
  },

  async forcedVacuum(model) {
    await model.table.vacuum({ retainHours: 0, force: true })
    model.expire()
  },
}

export const OPERATIONS = { ...WRITES, ...COMPOUND, ...ALTERATIONS, ...MAINTENANCE }
