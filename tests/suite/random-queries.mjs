// Random queries for differential.test.mjs.
//
//   const { ours, duck, results, ordered } = randomQuery(random)
//
// The results are called c0, c1 and so on. `ordered` names those whose sequence the query decides, and `isCut` says
// that a LIMIT or an OFFSET may leave different rows of a tie.
import { fill, KINDS, PRUNABLE, randomColumn, randomExpression } from './random-expressions.mjs'

const both = text => ({ ours: text, duck: text })

/** A template literal, once for each dialect. */
const sql = (parts, ...values) => {
  const spelled = dialect => String.raw({ raw: parts }, ...values.map(value => value[dialect] ?? value))
  return { ours: spelled('ours'), duck: spelled('duck') }
}

const listed = items => ({
  ours: items.map(item => item.ours).join(', '),
  duck: items.map(item => item.duck).join(', '),
})

/** Columns are often bare, as those are what metadata can answer for. It never gives a constant. */
function randomValue(random, kind = random.pick(KINDS)) {
  if (random.chance(0.45)) return randomColumn(random, kind)
  const value = randomExpression(random, kind, random.int(1, 3))
  const hasColumn = /\b(id|qty|added|wide|zip|fare|score|ratio|city|note|ts|flag)\b/.test(value.ours)
  return hasColumn ? value : randomColumn(random, kind)
}

function randomWhere(random) {
  if (random.chance(0.3)) return both('')
  const test = () => (random.chance(0.5) ? fill(random, random.pick(PRUNABLE), 0) : randomExpression(random, 'bool', 3))
  return random.chance(0.7) ? sql`WHERE ${test()}` : sql`WHERE ${test()} ${random.pick(['AND', 'OR'])} ${test()}`
}

/** A result with `isRounded` is a quotient, which DuckDB gives as a double. It is close to ours, and sorts nothing. */
function randomAggregate(random) {
  const number = () => randomValue(random, random.pick(['int', 'decimal', 'double']))
  const distinct = random.chance(0.15) ? 'DISTINCT ' : ''
  const filter = random.chance(0.1) ? sql` FILTER (WHERE ${randomExpression(random, 'bool', 1)})` : ''
  const name = random.pick(['count(*)', 'count', 'count distinct', 'sum', 'sum', 'avg', 'min', 'max'])
  if (name === 'count(*)') return { kind: 'int', ...sql`count(*)${filter}` }
  if (name === 'count') return { kind: 'int', ...sql`count(${randomValue(random)})${filter}` }
  if (name === 'count distinct') return { kind: 'int', ...sql`count(DISTINCT ${randomValue(random)})${filter}` }
  const isArithmetic = name === 'sum' || name === 'avg'
  const argument = isArithmetic ? number() : randomValue(random)
  return { kind: argument.kind, isRounded: name === 'avg', ...sql`${name}(${distinct}${argument})${filter}` }
}

function randomQuotient(random) {
  const dividend = randomValue(random, 'decimal')
  const divisor = randomValue(random, random.pick(['int', 'decimal']))
  const duck = `${dividend.duck} / nullif(${divisor.duck}, 0)`
  return { kind: 'decimal', isRounded: true, ours: `${dividend.ours} / ${divisor.ours}`, duck }
}

const isNumber = ({ kind, isRounded }) => ['int', 'decimal', 'double'].includes(kind) && !isRounded

/** Something computed from a key or an aggregate. */
function derived(random, value) {
  if (value.isRounded || random.chance(0.75)) return value
  if (isNumber(value)) return { ...value, ...sql`${value} * 2 + count(*)` }
  return { kind: 'bool', ...sql`(${value} IS NULL)` }
}

/** A result by its position, its name, or its expression again. */
const reference = (random, results, index) => random.pick([both(String(index + 1)), both(`c${index}`), results[index]])

function plainQuery(random) {
  const results = random.array(random.int(1, 4), () => randomValue(random))
  const distinct = random.chance(0.25)
  if (!distinct && random.chance(0.15)) results.push(randomQuotient(random))
  return {
    results,
    distinct,
    clauses: both(''),
    unique: distinct ? null : [both('id')],
    other: () => randomValue(random),
  }
}

function groupedQuery(random) {
  const keys = random.array(random.pick([0, 0, 1, 1, 1, 2, 3]), () =>
    random.chance(0.3) ? { kind: 'text', ...both('city') } : randomValue(random),
  )
  const shown = keys.filter(() => random.chance(0.85))
  const aggregates = random.array(random.int(shown.length > 0 ? 0 : 1, 3), () => randomAggregate(random))
  const results = [...shown, ...aggregates.map(aggregate => derived(random, aggregate))]
  if (keys.length > 0 && random.chance(0.15)) results.push(derived(random, random.pick(keys)))

  const exactAggregate = () => {
    const aggregate = randomAggregate(random)
    return aggregate.isRounded ? { kind: 'int', ...both('count(*)') } : aggregate
  }
  const named = keys.map(key => (shown.includes(key) ? reference(random, results, shown.indexOf(key)) : key))
  let clauses = keys.length > 0 ? sql`GROUP BY ${listed(named)}` : both('')
  if (random.chance(0.3)) {
    const index = random.int(0, results.length - 1)
    const byName = !results[index].isRounded && random.chance(0.4)
    const subject = byName ? { ...results[index], ...both(`c${index}`) } : exactAggregate()
    const test = fill(random, isNumber(subject) ? '{OP} {INT}' : 'IS {NOT} NULL', 0)
    clauses = sql`${clauses} HAVING ${subject} ${test}`
  }
  const distinct = results.every(result => !result.isRounded) && random.chance(0.1)
  return { results, distinct, clauses, unique: distinct ? null : keys, other: exactAggregate }
}

export function randomQuery(random) {
  const { results, distinct, clauses, unique, other } = random.chance(0.45) ? plainQuery(random) : groupedQuery(random)
  const names = results.map((_, index) => `c${index}`)
  const sortable = [...results.keys()].filter(index => !results[index].isRounded)
  const directed = key =>
    sql`${key}${random.pick(['', ' ASC', ' DESC'])}${random.pick(['', ' NULLS FIRST', ' NULLS LAST'])}`

  let ordered = []
  let keys = []
  if (sortable.length > 0 && random.chance(0.7)) {
    const chosen = random.shuffle(sortable).slice(0, random.int(1, 2))
    keys = chosen.map(index => reference(random, results, index))
    ordered = chosen.map(index => names[index])
    if (random.chance(0.6)) {
      // With every tie broken, the order may start with something that is not selected.
      if (unique && random.chance(0.4)) keys.unshift(other())
      keys.push(...(unique ?? names.map(both)))
      ordered = names
    }
  }
  const limit = random.chance(keys.length > 0 ? 0.6 : 0.1) ? ` LIMIT ${random.pick([0, 1, 2, 5, 20, 1000])}` : ''
  const offset = random.chance(limit ? 0.3 : 0.03) ? ` OFFSET ${random.pick([0, 1, 3, 30])}` : ''

  const selected = listed(results.map((result, index) => sql`${result} AS c${index}`))
  const orderBy = keys.length > 0 ? sql` ORDER BY ${listed(keys.map(directed))}` : ''
  const from = sql`FROM t ${randomWhere(random)} ${clauses}`
  const text = sql`SELECT ${distinct ? 'DISTINCT ' : ''}${selected} ${from}${orderBy}${limit}${offset}`
  return { ...text, results, ordered, isCut: Boolean(limit || offset) }
}
