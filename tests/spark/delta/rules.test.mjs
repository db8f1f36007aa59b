// Spark and lakelet get the same random constraints, generated columns and rows. We must agree with Spark, in each
// of two time zones, or refuse as UNSUPPORTED.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { column, declareTable, generated } from '../../delta/declared.mjs'
import { Random, seeds } from '../../support/random.mjs'
import { rowsOf } from '../../support/rows.mjs'
import { connectSpark } from '../spark.mjs'
import { randomExpression, randomRows, SCHEMA } from './expressions.mjs'

const EXPRESSIONS = 200
const ROWS = 12
const ZONES = ['America/Los_Angeles', 'Asia/Kolkata']
const COLUMNS = Object.entries(SCHEMA).map(([name, type]) => column(name, type === 'int' ? 'integer' : type))

const spark = await connectSpark('delta')

/** For each expression its type, or null if Spark refuses it. */
const typesOf = expressions =>
  spark.python(
    `frame, types = spark.table("input"), []
for text in expressions:
    try:
        types.append(frame.selectExpr(text).schema[0].dataType.jsonValue())
    except Exception:
        types.append(None)
return types`,
    { expressions },
  )

/**
 * One query gives, for each row, `e0`, `e1`, …: the value in a list, or null where Spark fails.
 * `TryEval` catches the failure. The `IF` keeps the optimizer from moving any part out of it.
 */
const evaluate = (expressions, zone) =>
  spark.python(
    `from pyspark.sql import Column
spark.conf.set("spark.sql.session.timeZone", zone)
sql = spark._jvm.org.apache.spark.sql
parser = spark._jsparkSession.sessionState().sqlParser()
try_eval, to_column = sql.catalyst.expressions.TryEval, sql.classic.ExpressionUtils.column
def attempt(text):
    return Column(to_column(try_eval(parser.parseExpression(f"IF(id >= 0, ARRAY({text}), NULL)"))))
return spark.table("input").select("id", *(attempt(text).alias(f"e{i}") for i, text in enumerate(expressions)))`,
    { expressions, zone },
  )

/** Appends the rows that the table takes. Gives for each row `{ value }`, or `{ error }` with its refusal. */
async function append(table, rows) {
  const outcomes = []
  let left = rows
  while (left.length > 0) {
    const error = await table.append(left).then(
      () => undefined,
      reason => reason,
    )
    if (!error) break
    const index = /^Row (\d+)/.exec(error.message)?.[1]
    const refused = index === undefined ? left : [left[index]]
    for (const { id } of refused) outcomes[id] = { error }
    left = left.filter(row => !refused.includes(row))
  }
  for (const { id, g } of await rowsOf(table)) outcomes[id] = { value: g }
  return outcomes
}

/** A condition becomes a constraint, and anything else a generated column of Spark's type. */
async function ourOutcomes({ text, type }, rows, properties) {
  const used = COLUMNS.filter(({ name }) => name === 'id' || new RegExp(`\\b${name}\\b`).test(text))
  const condition = type === null ? `(${text}) IS NULL OR TRUE` : type === 'boolean' ? text : undefined
  const { table } = condition
    ? await declareTable(used, { configuration: { 'delta.constraints.rule': condition, ...properties } })
    : await declareTable([...used, generated('g', type, text)], { configuration: properties })
  const narrowed = rows.map(row => Object.fromEntries(used.map(({ name }) => [name, row[name]])))
  return append(table, narrowed)
}

/** `theirs` is Spark's value in a list, or null if it failed. */
function verdict(type, ours, theirs) {
  if (ours.error?.code === 'UNSUPPORTED') return /time zone/.test(ours.error.message) ? 'zone' : 'refused'
  const isRejected = theirs === null || (type === 'boolean' && theirs[0] !== true)
  if (ours.error) return ours.error.code === 'SCHEMA_MISMATCH' && isRejected ? 'bothReject' : 'differ'
  if (isRejected) return 'differ'
  return type === 'boolean' || ours.value === theirs[0] || Object.is(ours.value, theirs[0]) ? 'same' : 'differ'
}

for (const seed of seeds(1)) {
  test(`random rules mean to us what they mean to Spark, seed ${seed}`, async t => {
    const random = new Random(seed)
    const rows = randomRows(random, ROWS)
    const texts = random.array(EXPRESSIONS, () => randomExpression(random))
    await spark.view('input', SCHEMA, rows)
    const rules = (await typesOf(texts)).map((type, i) => ({ text: texts[i], type }))
    const valid = rules.filter(({ type }) => type !== null && type !== 'void' && !type.startsWith('interval'))
    const results = {}
    for (const zone of ZONES) {
      const validTexts = valid.map(({ text }) => text)
      results[zone] = (await evaluate(validTexts, zone)).toSorted((a, b) => a.id - b.id)
    }

    const counts = { same: 0, bothReject: 0, zone: 0, refused: 0, differ: 0 }
    const differences = []
    function compare(index, outcomes, zone) {
      const { text, type } = valid[index]
      for (const [id, ours] of outcomes.entries()) {
        const theirs = results[zone][id][`e${index}`]
        const found = verdict(type, ours, theirs)
        counts[found]++
        if (found !== 'differ') continue
        const inputs = Object.entries(rows[id]).filter(([name]) => new RegExp(`\\b${name}\\b`).test(text))
        differences.push(`${text} in ${zone} on ${inputs.join(' ')}: ${ours.error ?? ours.value}, not [${theirs}]`)
      }
    }
    for (const [index, rule] of valid.entries()) {
      const outcomes = await ourOutcomes(rule, rows, {})
      for (const zone of ZONES) compare(index, outcomes, zone)
      if (outcomes.some(({ error }) => error?.message.includes('lakelet.timeZone'))) {
        compare(index, await ourOutcomes(rule, rows, { 'lakelet.timeZone': '+05:30' }), 'Asia/Kolkata')
      }
    }
    const invalid = rules.filter(({ type }) => type === null)
    for (const rule of invalid) {
      const [{ error }] = await ourOutcomes(rule, rows.slice(0, 1), {})
      if (error?.code !== 'UNSUPPORTED') differences.push(`${rule.text}: Spark refuses it, and we do not`)
    }

    t.diagnostic(JSON.stringify({ valid: valid.length, invalid: invalid.length, ...counts }))
    assert.deepEqual(differences.slice(0, 20), [])
    // Refusing everything would agree too.
    assert.ok(counts.same + counts.bothReject > 4 * (counts.zone + counts.refused), JSON.stringify(counts))
  })
}
