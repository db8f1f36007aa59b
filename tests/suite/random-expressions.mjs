// Random expressions over the table of differential.test.mjs, each in our spelling and in DuckDB's.
//
//   randomExpression(random, 'text', 2)   // { kind: 'text', ours: 'lower(note)', duck: 'lower(note)' }
//
// In a template, `{text}` is any expression of that kind, and `{TEXT}` a literal. A second template is DuckDB's, in
// which `$1` is the first operand. Each of those stands for another name, or for a difference in docs/filters.md.

export const DAYS = ['1969-12-31', '2023-12-31', '2024-01-01', '2024-01-31', '2024-02-29', '2024-03-05', '2024-12-30']
export const CLOCKS = ['00:00:00.000000', '00:00:00.000001', '09:30:15.250000', '12:00:00.000000', '23:59:59.999999']
export const CITIES = ['Oslo', 'oslo', 'Lima', 'São Paulo']

const LONG = 'a prefix that is longer than any bound which a writer keeps whole, and then '
export const NOTES = ['', ' ', 'a', 'A', 'ab', ' a b ', 'b.a.b', "it's", '100%', 'a_b', 'Éa', '日本', '\uFFFD', '😀']
NOTES.push(`${LONG}a`, `${LONG}z`, `z${LONG}a`, `z${LONG}z`)

const quoted = text => `'${text.replaceAll("'", "''")}'`

const LITERALS = {
  INT: random => `(${random.int(-6, 12)})`,
  ID: random => String(random.int(-5, 260)),
  COUNT: random => String(random.int(1, 4)),
  DECIMAL: random => `(${(random.int(-40, 80) / 4).toFixed(2)})`,
  TEXT: random => quoted(random.pick([...NOTES, ...CITIES])),
  CITY: random => quoted(random.pick(CITIES)),
  PART: random => quoted(random.pick(['a', 'b', '.', 'sl', ' ', 'É'])),
  PATTERN: random => quoted(random.array(random.int(1, 3), () => random.pick([...'%%%_aAbOoé', '\\%', 'sl'])).join('')),
  DATE: random => `DATE '${random.pick(DAYS)}'`,
  TIMESTAMP: random => `TIMESTAMP '${random.pick(DAYS)} ${random.pick(CLOCKS)}'`,
  OP: random => random.pick(['=', '!=', '<>', '<', '<=', '>', '>=']),
  NOT: random => random.pick(['', 'NOT']),
  SIGN: random => random.pick(['+', '-']),
  CALENDAR: random => random.pick(['YEAR', 'MONTH', 'MONTHS', 'WEEK', 'DAYS']),
  CLOCK: random => random.pick(['HOUR', 'MINUTES', 'SECOND']),
  UNIT: random => quoted(random.pick(['year', 'quarter', 'month', 'week', 'day', 'hour', 'minute', 'second'])),
}

export const COLUMNS = {
  int: ['id', 'qty', 'added', 'wide', 'address.zip'],
  decimal: ['fare'],
  double: ['score'],
  float: ['ratio'],
  text: ['city', 'note'],
  date: ['day'],
  timestamp: ['ts'],
  bool: ['flag'],
}

const CONSTANTS = {
  int: '{INT}',
  decimal: '{DECIMAL}',
  double: 'CAST({DECIMAL} AS double)',
  float: 'ratio',
  text: '{TEXT}',
  date: '{DATE}',
  timestamp: '{TIMESTAMP}',
  bool: '(id {OP} {ID})',
}

/** What every kind has. */
const choices = kind => [
  `coalesce({${kind}}, {${kind}})`,
  `nullif({${kind}}, {${kind}})`,
  `greatest({${kind}}, {${kind}})`,
  `least({${kind}}, {${kind}}, {${kind}})`,
  `CASE WHEN {bool} THEN {${kind}} ELSE {${kind}} END`,
  `CASE WHEN {bool} THEN {${kind}} WHEN {bool} THEN {${kind}} END`,
  `CASE {int} WHEN {INT} THEN {${kind}} WHEN {int} THEN NULL ELSE {${kind}} END`,
]

const comparisons = kind => [
  `({${kind}} {OP} {${kind}})`,
  `({${kind}} IS {NOT} NULL)`,
  `({${kind}} IS {NOT} DISTINCT FROM {${kind}})`,
  `({${kind}} {NOT} BETWEEN {${kind}} AND {${kind}})`,
]

/** The tests that bounds can decide. */
export const PRUNABLE = [
  '(id {OP} {ID})',
  '(id {NOT} BETWEEN {ID} AND {ID})',
  '(id {NOT} IN ({ID}, {ID}, {ID}))',
  '(added {OP} {INT})',
  '(added IS {NOT} NULL)',
  '(wide {OP} {DECIMAL})',
  '(address.zip {OP} {INT})',
  '(city {OP} {CITY})',
  '(city {NOT} IN ({CITY}, {CITY}))',
  '(city IS {NOT} NULL)',
  '(note {OP} {TEXT})',
  '(day {OP} {DATE})',
  '(ts {OP} {TIMESTAMP})',
  '(ts {OP} {DATE} {SIGN} INTERVAL {COUNT} {CLOCK})',
  '(CAST(ts AS date) {OP} {DATE})',
  '(year(day) {NOT} IN (1969, 2023))',
  '(date_trunc({UNIT}, ts) {OP} {TIMESTAMP})',
  '(ts {SIGN} INTERVAL {COUNT} {CALENDAR} {OP} {TIMESTAMP})',
  '(fare {OP} {DECIMAL})',
  '(score {OP} {DECIMAL})',
  "(score {OP} CAST('NaN' AS double))",
  '(score {NOT} IN ({INT}, {DECIMAL}))',
  '(ratio {OP} {DECIMAL})',
  '(ratio {OP} 0.1)',
]

const TEMPLATES = {
  int: [
    ...choices('int'),
    '({int} {SIGN} {int})',
    '({int} * {int})',
    '(- {int})',
    'abs({int})',
    ['({int} % {int})', '($1 % nullif($2, 0))'],
    ['CAST({decimal} AS long)', 'CAST(trunc($1) AS bigint)'],
    'CAST({bool} AS int)',
    'length({text})',
    'instr({text}, {PART})',
    ['octet_length({text})', 'strlen($1)'],
    ...['year', 'quarter', 'month', 'day', 'dayofyear', 'weekofyear'].map(part => `${part}({date})`),
    ...['year', 'day', 'hour', 'minute', 'second'].map(part => `${part}({timestamp})`),
    'extract(month FROM {timestamp})',
    ['dayofweek({date})', '(dayofweek($1) + 1)'],
    ['datediff({date}, {date})', '($1 - $2)'],
  ],
  decimal: [
    ...choices('decimal'),
    '({decimal} {SIGN} {decimal})',
    '({decimal} {SIGN} {int})',
    '({decimal} * {INT})',
    '(fare * {DECIMAL})',
    ['({decimal} % {DECIMAL})', '($1 % nullif($2, 0))'],
    '(- {decimal})',
    'abs({decimal})',
    'round({decimal}, 1)',
    'floor({decimal})',
    'ceil({decimal})',
    'coalesce({decimal}, {INT})',
    'CAST({decimal} AS decimal(14,1))',
    'CAST({int} AS decimal(14,2))',
  ],
  // Their values are multiples of a small power of two, so that a sum is the same in any order.
  double: [
    ...choices('double'),
    '({double} {SIGN} {double})',
    '({double} {SIGN} {int})',
    '({double} * {double})',
    '({double} * fare)',
    '({int} / 4)',
    '({double} / 2)',
    ['({double} % {int})', '($1 % nullif($2, 0))'],
    '(- {double})',
    'abs({double})',
    'round({double})',
    'coalesce({double}, {INT})',
    'CAST({int} AS double)',
  ],
  float: ['ratio', 'abs(ratio)', '(- ratio)'],
  text: [
    ...choices('text'),
    ...['lower', 'upper', 'trim', 'ltrim', 'rtrim', 'reverse'].map(name => `${name}({text})`),
    '({text} || {text})',
    ['concat({text}, {int})', '($1 || CAST($2 AS varchar))'],
    "concat_ws('-', {text}, {text})",
    'substring({text}, {COUNT})',
    'substr({text}, {COUNT}, {COUNT})',
    'left({text}, {COUNT})',
    'right({text}, {COUNT})',
    "lpad({text}, {COUNT}, 'xy')",
    "rpad({text}, {COUNT}, 'é')",
    'repeat({text}, {COUNT})',
    'replace({text}, {PART}, {PART})',
    ['split_part({text}, {PART}, {COUNT})', 'CASE WHEN $1 IS NOT NULL THEN split_part($1, $2, $3) END'],
    'CAST({int} AS string)',
    'CAST(fare AS string)',
    'CAST({date} AS string)',
    ["date_format({timestamp}, 'yyyy-MM-dd HH:mm')", "strftime($1, '%Y-%m-%d %H:%M')"],
  ],
  date: [
    ...choices('date'),
    'CAST({timestamp} AS date)',
    'last_day({date})',
    '({date} {SIGN} {COUNT})',
    ['({date} {SIGN} INTERVAL {COUNT} {CALENDAR})', 'CAST($1 $2 INTERVAL $3 $4 AS date)'],
    ['date_add({date}, qty)', '($1 + qty)'],
    ['add_months({date}, {INT})', 'CAST($1 + to_months($2) AS date)'],
    ["trunc({date}, 'month')", "CAST(date_trunc('month', $1) AS date)"],
  ],
  timestamp: [
    ...choices('timestamp'),
    'CAST({date} AS timestamp)',
    ['date_trunc({UNIT}, {timestamp})', 'CAST(date_trunc($1, $2) AS timestamp)'],
    '({timestamp} {SIGN} INTERVAL {COUNT} {CALENDAR})',
    "({timestamp} {SIGN} INTERVAL '{COUNT} hours {COUNT} minutes')",
    '({date} {SIGN} INTERVAL {COUNT} {CLOCK})',
  ],
  bool: [
    ...PRUNABLE,
    ...['int', 'decimal', 'double', 'text', 'date', 'timestamp'].flatMap(comparisons),
    ...Array(4).fill(['({bool} AND {bool})', '({bool} OR {bool})', '(NOT {bool})']).flat(),
    'coalesce({bool}, {bool})',
    '({bool} IS {NOT} TRUE)',
    '({int} {OP} {decimal})',
    '({int} {OP} {double})',
    '({date} {OP} {timestamp})',
    '({int} {NOT} IN ({INT}, {int}, NULL))',
    '({text} {NOT} IN ({TEXT}, {CITY}))',
    ['({double} / {int} {OP} {INT})', '($1 / nullif($2, 0) $3 $4)'],
    ['({text} {NOT} LIKE {PATTERN})', "($1 $2 LIKE $3 ESCAPE '\\')"],
    ['({text} {NOT} ILIKE {PATTERN})', "($1 $2 ILIKE $3 ESCAPE '\\')"],
    'contains({text}, {PART})',
    ['startswith({text}, {TEXT})', 'starts_with($1, $2)'],
    ['endswith({text}, {PART})', 'ends_with($1, $2)'],
    ['isnan({double})', 'coalesce(isnan($1), false)'],
  ],
}

export const KINDS = Object.keys(TEMPLATES)

/** Fills in a template. Its operands nest at most `depth` deep. */
export function fill(random, template, depth) {
  const [ourTemplate, duckTemplate] = [template].flat()
  const operands = []
  const numbered = ourTemplate.replace(/\{(\w+)\}/g, (_, name) => {
    const literal = LITERALS[name]?.(random)
    const isExpression = literal === undefined
    operands.push(
      isExpression ? randomExpression(random, name, random.int(0, depth)) : { ours: literal, duck: literal },
    )
    return `$${operands.length}`
  })
  const spelled = (text, dialect) => text.replace(/\$(\d)/g, (_, position) => operands[position - 1][dialect])
  return { ours: spelled(numbered, 'ours'), duck: spelled(duckTemplate ?? numbered, 'duck') }
}

export function randomColumn(random, kind) {
  const name = random.pick(COLUMNS[kind])
  return { kind, ours: name, duck: name }
}

export function randomExpression(random, kind, depth) {
  if (depth === 0 && random.chance(0.75)) return randomColumn(random, kind)
  return { kind, ...fill(random, depth === 0 ? CONSTANTS[kind] : random.pick(TEMPLATES[kind]), depth - 1) }
}
