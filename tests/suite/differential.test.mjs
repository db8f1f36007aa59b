// Random queries must give what DuckDB gives for the same rows. Each seed makes a table in every format and mode, and
// asks 5,400 queries of them in all. LAKELET_QUERIES sets how many each table gets.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { arrow, oracle } from '../support/oracle.mjs'
import { Random, seeds } from '../support/random.mjs'
import { rowsOf, spell } from '../support/rows.mjs'
import { FORMATS, siteAt } from '../support/sites.mjs'
import { CITIES, CLOCKS, DAYS, NOTES } from './random-expressions.mjs'
import { randomQuery } from './random-queries.mjs'

const QUERIES = Number(process.env.LAKELET_QUERIES ?? 900)
const ROWS_PER_COMMIT = 50

const SHARED = {
  id: 'long not null',
  city: 'string',
  qty: 'int',
  fare: 'decimal(10,2)',
  score: 'double',
  ratio: 'float',
  day: 'date',
  ts: 'timestamp',
  flag: 'boolean',
  address: 'struct<zip:int>',
}
const FIRST_SCHEMA = { ...SHARED, remark: 'string', wide: 'int' }
const LAST_SCHEMA = { ...SHARED, note: 'string', wide: 'long', added: 'int' }

const PROPERTIES = {
  delta: { 'delta.columnMapping.mode': 'name', 'delta.enableTypeWidening': 'true' },
  hudi: { 'hoodie.schema.on.read.enable': 'true' },
}
const MERGE_ON_READ = {
  delta: { 'delta.enableDeletionVectors': 'true' },
  hudi: { 'hoodie.table.type': 'MERGE_ON_READ' },
}

/** Few values, for ties. Only some commits have nulls or NaNs, so that the bounds of their files differ. */
function randomRows(random, commit) {
  const nullShare = random.pick([0, 0.15, 0.3])
  const specials = random.chance(0.6) ? [Number.NaN, Number.NaN, Number.POSITIVE_INFINITY, -0] : [0]
  const cities = random.shuffle([...CITIES, null]).slice(0, 3)
  const maybe = value => (random.chance(nullShare) ? null : value)
  const float = () => (random.chance(0.1) ? random.pick(specials) : random.int(-12, 12 + commit * 4) / 4)
  return random.array(ROWS_PER_COMMIT, index => ({
    id: BigInt(commit * ROWS_PER_COMMIT + index),
    city: random.pick(cities),
    qty: maybe(random.int(-3, 6)),
    fare: maybe((random.int(-20, 60) / 4).toFixed(2)),
    score: maybe(float()),
    ratio: maybe(Math.fround(random.chance(0.1) ? 0.1 : float())),
    day: maybe(random.pick(DAYS.slice(commit, commit + 3))),
    ts: maybe(`${random.pick(DAYS.slice(commit, commit + 3))}T${random.pick(CLOCKS)}Z`),
    flag: maybe(random.chance(0.5)),
    address: maybe({ zip: maybe(random.int(0, 4)) }),
    note: maybe(random.pick(NOTES)),
    wide: maybe(BigInt(random.int(commit - 4, commit + 4))),
    added: commit < 2 ? null : maybe(random.int(-2, 8)),
  }))
}

/** Gives the table, and the rows that it should have. */
async function makeTable(random, format, mode) {
  const commits = random.array(5, commit => randomRows(random, commit))
  const asFirstStored = ({ note, added: _, ...row }) => ({ ...row, remark: note })
  const table = await siteAt(format, `memory://differential/${crypto.randomUUID()}`).create({
    schema: FIRST_SCHEMA,
    primaryKey: 'id',
    partitionBy: ['city'],
    properties: { ...PROPERTIES[format], ...(mode === 'merge-on-read' ? MERGE_ON_READ[format] : {}) },
    data: commits[0].map(asFirstStored),
  })
  await table.append(commits[1].map(asFirstStored))
  await table.alter([
    { action: 'renameColumn', column: 'remark', to: 'note' },
    { action: 'widenColumn', column: 'wide', type: 'long' },
    { action: 'addColumn', column: 'added', type: 'int' },
  ])
  for (const rows of commits.slice(2)) await table.append(rows)

  // The least and the greatest id go, so that bounds alone would give wrong answers.
  const rows = commits.flat()
  const deleted = [0n, rows.at(-1).id, ...random.array(6, () => rows[random.int(0, 2 * ROWS_PER_COMMIT)].id)]
  await table.delete(`id IN (${deleted})`, { mode })
  const updated = random.array(3, () => rows[random.int(ROWS_PER_COMMIT, 3 * ROWS_PER_COMMIT)].id)
  await table.update({ filter: `id IN (${updated})`, set: { qty: 40, score: -9 }, mode })
  const live = rows.filter(row => !deleted.includes(row.id))
  return { table, rows: live.map(row => (updated.includes(row.id) ? { ...row, qty: 40, score: -9 } : row)) }
}

/** For each query, its rows or the text of its error. DuckDB has the timestamps without a zone, and so in UTC. */
function askDuckDb(rows, queries) {
  const withoutZone = rows.map(row => ({ ...row, ts: row.ts?.slice(0, -1) ?? null }))
  return oracle.run(
    `import duckdb
db = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1})
db.execute("SET default_null_order = 'nulls_first_on_asc_last_on_desc'")
db.register("given", data)
db.execute("CREATE TABLE t AS SELECT * FROM given")
def answer(query):
    try:
        return db.sql(query).to_arrow_table()
    except duckdb.Error as error:
        return str(error)
return [answer(query) for query in queries]`,
    { data: arrow({ ...LAST_SCHEMA, ts: 'timestamp_ntz' }, withoutZone), queries: queries.map(query => query.duck) },
  )
}

/** One spelling for a value, whichever type of its kind an engine gives it. */
function comparable(value, { kind, isRounded }) {
  if (value === null) return null
  if (isRounded || kind === 'double' || kind === 'float') return Number(value) + 0
  if (kind === 'int' || kind === 'decimal')
    return String(value)
      .replace(/(\.\d*?)0*$/, '$1')
      .replace(/\.$/, '')
  return kind === 'timestamp' ? value.replace('Z', '') : value
}

/** Whether our quotient, a double or a decimal with the places of `sample`, is DuckDB's double as those would round it. */
function closeness(sample) {
  const halfPlace = typeof sample === 'string' ? 0.5 * 10 ** -sample.split('.')[1].length : 0
  const isNear = (a, b) => Math.abs(a - b) <= halfPlace + 1e-12 * Math.abs(a)
  return (a, b) => Object.is(a, b) || (Number.isFinite(a) && Number.isFinite(b) && isNear(a, b))
}

/** Says how two results differ, if they do. */
function difference({ results, ordered, isCut }, ourRows, duckRows) {
  if (ourRows.length !== duckRows.length) return `${ourRows.length} rows, not ${duckRows.length}`
  const tuples = rows => rows.map(row => results.map((result, index) => comparable(row[`c${index}`], result)))
  const sample = index => ourRows.map(row => row[`c${index}`]).find(value => value !== null)
  const isSame = results.map((result, index) => (result.isRounded ? closeness(sample(index)) : Object.is))
  const firstMismatch = (ours, ducks, columns) => {
    const matches = (row, other) => index => isSame[index](row[index], other[index])
    const at = ours.findIndex((row, index) => !columns.every(matches(row, ducks[index])))
    return at < 0 ? undefined : `row ${at} is ${spell(ours[at])}, not ${spell(ducks[at])}`
  }
  const all = [...results.keys()]
  const inOrder = firstMismatch(
    tuples(ourRows),
    tuples(duckRows),
    all.filter(index => ordered.includes(`c${index}`)),
  )
  if (inOrder || isCut) return inOrder

  const exactFirst = [
    ...all.filter(index => !results[index].isRounded),
    ...all.filter(index => results[index].isRounded),
  ]
  const compareRows = (a, b) => {
    for (const index of exactFirst) {
      const [left, right] = [a[index], b[index]]
      if (isSame[index](left, right)) continue
      if (Number.isFinite(left) && Number.isFinite(right)) return left - right
      const rank = value => (Number.isFinite(value) ? '' : spell(value))
      return rank(left) < rank(right) ? -1 : 1
    }
    return 0
  }
  return firstMismatch(tuples(ourRows).sort(compareRows), tuples(duckRows).sort(compareRows), all)
}

for (const seed of seeds(1)) {
  for (const [index, format] of FORMATS.entries()) {
    for (const mode of ['copy-on-write', 'merge-on-read']) {
      test(`random queries of ${format} with ${mode} agree with DuckDB, seed ${seed}`, async () => {
        const random = new Random(seed * 10 + index * 2 + Number(mode === 'merge-on-read'))
        const { table, rows } = await makeTable(random, format, mode)
        const queries = random.array(QUERIES, () => randomQuery(random))
        const expected = await askDuckDb(rows, queries)

        const faults = []
        let overflows = 0
        for (const [index, query] of queries.entries()) {
          const ours = await rowsOf(table.query(query.ours)).catch(error => error.message)
          const errors = [ours, expected[index]].filter(answer => typeof answer === 'string')
          // The engines give integers different widths, so one may overflow where the other does not.
          if (errors.length > 0 && errors.every(error => /overflow|out of range|does not fit/i.test(error))) overflows++
          else {
            const fault = errors[0] ?? difference(query, ours, expected[index])
            if (fault) faults.push(`${query.ours}\n    ${fault}`)
          }
        }
        faults.sort((a, b) => a.length - b.length)
        assert.ok(faults.length === 0, `${faults.length} differences; the shortest:\n${faults.slice(0, 6).join('\n')}`)
        assert.ok(overflows <= 1 + QUERIES / 100, `${overflows} queries overflowed`)
      })
    }
  }
}
