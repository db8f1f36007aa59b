// Random Spark SQL expressions and rows. They favour mixed types and the edges of each type, and now and then
// an operand is of the wrong kind, or is spelled as only our own filters allow.

export const SCHEMA = {
  id: 'int',
  tiny: 'byte',
  n: 'int',
  big: 'long',
  f: 'float',
  d: 'double',
  price: 'decimal(10,2)',
  wide: 'decimal(38,18)',
  whole: 'decimal(38,0)',
  s: 'string',
  digits: 'string',
  stamp: 'string',
  flag: 'boolean',
  born: 'date',
  ts: 'timestamp',
  wall: 'timestamp_ntz',
}

const VALUES = {
  tiny: [0, 1, -1, 3, 127, -128],
  n: [0, 1, 2, 3, -7, 9, 100, 16777217, 2147483647, -2147483648],
  big: [0n, 1n, -3n, 1000n, 9007199254740993n, 9223372036854775807n, -9223372036854775808n],
  f: [0, -0, 0.1, 1.1, 2.5, -0.5, 100, 16777216, 3e38, Number.NaN].map(Math.fround),
  d: [0, 0.1, 0.125, 2.675, -1.5, 1 / 3, 1e-7, 2 ** 53, 2 ** 63, 1e300, Number.NaN, Number.NEGATIVE_INFINITY],
  price: ['0.00', '0.10', '20.00', '-2.55', '1.50', '99999999.99'],
  wide: [
    '0.000000000000000005',
    '1.100000000000000000',
    '-2.500000500000000000',
    `${'9'.repeat(20)}.${'9'.repeat(18)}`,
  ],
  whole: ['0', '1', '3', '-16777217', '9'.repeat(38)],
  s: ['', 'a', 'Abc', ' a b ', 'straße', 'İ', 'ΑΣ', '😀x', '100%', "it's", 'true', 'N', 'a\nb'],
  digits: ['0', '1', '-7', ' 12 ', '+3', '1.5', '0.1', '2.555', '1e2', '2147483648', 'NaN', 'x'],
  stamp: [
    ...['2024-03-05', '2024-3-5', '2024-03', '2024', ' 2024-03-05 ', '2024-03-05T23:30:00-05:00', '2024-02-30'],
    ...[
      '2024-03-05 23:30',
      '2024-12-31 23:59:59.1234567',
      '2024-03-05T00:30:00Z',
      '2024-03-05 noon',
      '2024-03-05 23:30Z',
    ],
  ],
  flag: [true, false],
  born: ['2024-03-05', '2024-02-29', '1969-12-31', '2024-01-01', '2023-11-20'],
  ts: ['2024-03-05T23:30:00Z', '2024-07-15T12:00:00.5Z', '2024-01-01T03:00:00Z', '1969-12-31T23:59:59.999999Z'],
  wall: ['2024-03-05T23:30:00', '2024-07-15T12:00:00.000001', '1969-12-31T23:59:59.5', '2024-01-01T00:00:00'],
}

export const randomRows = (random, count) =>
  random.array(count, id => {
    const cell = ([name, values]) => [name, random.chance(0.08) ? null : random.pick(values)]
    return { id, ...Object.fromEntries(Object.entries(VALUES).map(cell)) }
  })

// In a form, N stands for a number, S for a string, T for a date or a time, B for a condition, and X for any one kind.
const LEAVES = {
  N: [
    ...['tiny', 'n', 'n', 'big', 'f', 'f', 'd', 'price', 'price', 'wide', 'whole', '0', '1', '2', '3', '-7', '100'],
    ...['0.1', '1.1', '2.50', '.5', '0.000001', '1e-3', '1e2', '2147483648', '-2147483648', '5L', '2Y', '0.1F', '3BD'],
  ],
  S: ['s', 's', 'digits', 'stamp', "'a'", "''", "'12'", '"Abc"', "'it\\'s'", "'2024-03-05'"],
  T: [
    ...['born', 'born', 'ts', 'ts', 'wall', 'wall', "DATE '2024-03-05'", "TIMESTAMP '2024-03-05 20:00:00'"],
    ...["TIMESTAMP '2024-03-05T23:30:00+01:00'", "TIMESTAMP_NTZ '2024-03-05 23:30:00'"],
  ],
  B: ['flag', 'flag', 'TRUE', 'FALSE'],
}
const STRAYS = ['NULL', 'NULL', 'digits', 'stamp', 'flag', 'n', "'0.1'", "DOUBLE '1'", "'it''s'", "TIME '12:00'"]

const NUMBER_TYPES = ['TINYINT', 'INT', 'BIGINT', 'FLOAT', 'DOUBLE', 'DECIMAL(5,2)', 'DECIMAL(38,20)', 'DECIMAL']
const CHOICES = ['COALESCE(#, #)', 'IF($B, #, #)', 'CASE WHEN $B THEN # WHEN $B THEN # END', 'NULLIF(#, #)']
const choices = kind => CHOICES.map(form => form.replaceAll('#', () => `$${kind}`))
const FORMS = {
  N: [
    ...['+', '-', '*', '/', '%'].flatMap(operator => Array(4).fill(`($N ${operator} $N)`)),
    ...NUMBER_TYPES.flatMap(type => [`CAST($N AS ${type})`, `CAST(digits AS ${type})`]),
    ...['(- $N)', 'ABS($N)', 'ROUND($N)', 'ROUND($N, 1)', 'ROUND($N, 2)', 'LENGTH($S)', 'CAST($B AS INT)'],
    ...['YEAR', 'MONTH', 'DAY', 'HOUR', 'MINUTE', 'SECOND'].map(name => `${name}($T)`),
    'DATEDIFF($T, $T)',
    ...choices('N'),
  ],
  S: [
    ...['LOWER($S)', 'UPPER($S)', 'TRIM($S)', '($S || $X)', 'CONCAT($S, $S)', 'SUBSTRING($S, 2)', 'SUBSTR($S, -2, 1)'],
    ...['SUBSTRING($S, tiny, $N)', 'CAST($N AS STRING)', 'CAST($T AS STRING)', 'CAST($B AS STRING)'],
    ...["DATE_FORMAT($T, 'yyyy-MM')", "DATE_FORMAT($T, 'yyyy-MM-dd HH:mm:ss')", ...choices('S')],
  ],
  T: [
    ...['DATE', 'TIMESTAMP', 'TIMESTAMP_NTZ'].flatMap(type => [`CAST($T AS ${type})`, `CAST(stamp AS ${type})`]),
    ...['YEAR', 'MONTH', 'DAY', 'HOUR'].map(unit => `DATE_TRUNC('${unit}', $T)`),
    ...["TRUNC($T, 'MM')", 'TO_DATE($T)', 'TO_DATE(stamp)', ...choices('T')],
  ],
  B: [
    ...['=', '<>', '<', '<=', '>', '>=', '<=>'].flatMap(operator => [`($X ${operator} $X)`, `($N ${operator} $N)`]),
    ...['($X IN ($X, $X))', '($N NOT IN (1, 0.1, $N))', '($X BETWEEN $X AND $X)', '($X IS NULL)', '($B IS NOT TRUE)'],
    ...['($B AND $B)', '($B OR $B)', '(NOT $B)', "($S LIKE '_b%')", "($S LIKE '%\\%')", 'ISNAN($N)'],
    ...['CAST($N AS BOOLEAN)', 'CAST(s AS BOOLEAN)', '(n = 0 OR $N / n > 1)'],
  ],
}
const KINDS = ['N', 'N', 'N', 'S', 'T', 'T', 'B']

function expression(random, kind, depth) {
  if (depth === 0) return random.pick(random.chance(0.06) ? STRAYS : LEAVES[kind])
  const any = random.pick(KINDS)
  const operand = (_, wanted) => expression(random, wanted === 'X' ? any : wanted, random.int(0, depth - 1))
  return random.pick(FORMS[kind]).replace(/\$([NSTBX])/g, operand)
}

export const randomExpression = random => expression(random, random.pick([...KINDS, 'B', 'B', 'B']), random.int(1, 3))
