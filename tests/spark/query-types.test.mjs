// A query's results must have the names, the types and the values that Spark gives them.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { tableFromIPC } from 'apache-arrow'
import { createTable } from 'lakelet'
import { rowsFromIPC, spell } from '../support/rows.mjs'
import { tempDir } from '../support/temp.mjs'
import { connectSpark } from './spark.mjs'

const SCHEMA = {
  b: 'byte',
  i: 'int',
  l: 'long',
  f: 'float',
  x: 'double',
  d: 'decimal(10,2)',
  w: 'decimal(38,10)',
  s: 'string',
  dt: 'date',
  ts: 'timestamp',
}

const ROW = {
  b: 3,
  i: -7,
  l: 1250n,
  f: 1.5,
  x: -2.5,
  d: '20.05',
  w: '1.2345678951',
  s: ' ab.Cd éf',
  dt: '2024-01-31',
  ts: '2021-01-03T10:20:30.250000Z',
}

const list = text => text.trim().split(/\s*[;\n]\s*/)

/** Their names are compared too. */
const NAMED = list(`
  b + b; b + 1; i * l; i / i; i % b; f + f; f * 2; f / f; x - d; d + i; d * 2; d * 1.5; d / 3; d / d; d % 7; w * w; w / l
  -i; abs(d); 1; 1.50; 'text'; i > 1; i != 1; s || s; CAST(i AS long); TRY_CAST(s AS int); CAST(i + 1 AS decimal(5,1))
  round(d); round(d, 1); round(x); round(l, -2); round(d, -1); round(f, 1)
  coalesce(i, l); coalesce(d, 0); coalesce(f, 0); coalesce(i, 1.5); greatest(i, d); least(f, x); nullif(i, 1)
  lower(s); upper(s); initcap(s); trim(s); ltrim(s); rtrim(s); length(s); octet_length(s); substring(s, -3, 2)
  left(s, 3); right(s, 3); right(s, -1); lpad(s, 12, 'xy'); rpad(s, 3, 'x'); repeat(s, 2); replace(s, 'b', 'xx'); reverse(s)
  instr(s, 'f'); contains(s, 'Cd'); startswith(s, ' a'); endswith(s, 'x'); split_part(s, '.', -1); concat_ws('-', s, i)
  year(ts); quarter(dt); weekofyear(ts); dayofweek(ts); weekday(ts); dayofyear(dt); hour(ts); second(ts)
  date_add(dt, 30); date_sub(ts, i); add_months(dt, 1); last_day(ts); datediff(dt, ts); make_date(2024, b, 31)
  date_trunc('week', ts); trunc(dt, 'week'); date_format(ts, 'yyyy/MM'); unix_seconds(ts); unix_millis(ts)
  timestamp_seconds(l); timestamp_millis(i); to_date(ts)`)

const ALIASED = list(`
  1e3; -2147483648; 3000000000; mod(l, i); floor(x); ceil(d); floor(i); sign(i); sqrt(l); power(i, 2); exp(0); ln(x); log10(100)
  log(l); log(2, 8); locate('b', s); substring(s FROM 2 FOR 3); TRY_CAST(l AS byte); i::long
  CASE i WHEN -7 THEN d ELSE l END; CASE WHEN i > 0 THEN dt ELSE ts END; if(i > 0, f, b); s ILIKE '%CD É_'
  dt + 1; dt + INTERVAL 1 MONTH; dt - INTERVAL 7 DAYS; dt + INTERVAL 2 HOURS; ts - INTERVAL '1 day 30 minutes'
  ts + INTERVAL '1' YEAR; extract(second FROM ts); extract(dow FROM ts); date_part('week', ts); CAST(i > 0 AS int)`)

const AGGREGATES = list(`
  count(*); count(s); count(DISTINCT s); count_if(i < 0); sum(b); sum(l); sum(f); sum(d); sum(w); sum(DISTINCT i); sum(d * i)
  avg(i); avg(f); avg(d); avg(w); min(b); max(f); min(d); max(s); min(dt); max(ts); sum(d) / count(*); round(avg(d), 2)`)

function described(ipc) {
  const [row] = rowsFromIPC(ipc)
  // Spark spells the zone of a timestamp as its session does.
  const typeOf = field => String(field.type).replace(/, \S+>/, ', zoned>')
  return tableFromIPC(ipc).schema.fields.map(field => `${field.name}: ${typeOf(field)} = ${spell(row[field.name])}`)
}

test('results have the names, types and values of Spark', async () => {
  const table = await createTable(tempDir('types'), { format: 'delta', schema: SCHEMA, data: [ROW] })
  const spark = await connectSpark('delta')
  await spark.view('t', SCHEMA, [ROW])

  const aliased = ALIASED.map(text => `${text} AS \`${text}\``)
  for (const results of [[...NAMED, ...aliased], AGGREGATES]) {
    const query = `SELECT ${results.join(', ')} FROM t`
    const bytes = await spark.python(
      `data = spark.sql(query).toArrow()
sink = pa.BufferOutputStream()
with pa.ipc.new_stream(sink, data.schema) as writer: writer.write_table(data)
return sink.getvalue().to_pybytes().hex()`,
      { query },
    )
    assert.deepEqual(described(await table.query(query).toIPC()), described(Buffer.from(bytes, 'hex')))
  }
})
