// The changes that we refuse for Spark's sake, on TABLE once its partitioning has been removed.
//
// `sql` is the same change in Spark, which must refuse it or fail to read the result. Where SQL cannot spell the change,
// `java` is a call that Iceberg's library refuses, or `type` a column's type that makes a table unreadable. The `older`
// one makes the table unreadable only before Iceberg's library learnt to pass over dropped columns.
export const TABLE = {
  formatVersion: 3,
  schema: { id: 'int', city: 'string', ts: 'timestamp', day: 'date', point: 'struct<x:int>', nothing: 'void' },
  data: [{ id: 1, city: 'a', ts: new Date(0), day: '2024-03-05' }],
  partitionBy: ['day(ts)', 'city'],
}

const add = (column, type) => ({ action: 'addColumn', column, type })
const rename = (column, to) => ({ action: 'renameColumn', column, to })
const invalid = (change, message, more) => ({ change, code: 'INVALID_ARGUMENT', message, ...more })
const unsupported = (change, message, more) => ({ change, code: 'UNSUPPORTED', message, ...more })

function property(key, value, refusal = invalid) {
  const change = { action: 'setProperties', properties: { [key]: value } }
  return refusal(change, new RegExp(key), { sql: `SET TBLPROPERTIES ('${key}' = '${value}')` })
}

export const REFUSED_ALTERS = [
  invalid(add('ts_day', 'date'), /ts_day/, { sql: 'ADD COLUMN ts_day date' }),
  invalid(rename('id', 'ts_day'), /ts_day/, { sql: 'RENAME COLUMN id TO ts_day' }),
  invalid([{ action: 'dropColumn', column: 'city' }, add('city', 'int')], /city/, { older: true }),
  invalid(add('`point.x`', 'int'), /point\.x/, { sql: 'ADD COLUMN `point.x` int' }),
  invalid(add('_file', 'string'), /_file/, { sql: 'ADD COLUMN _file string' }),
  invalid(rename('id', '_partition'), /_partition/, { sql: 'RENAME COLUMN id TO _partition' }),
  unsupported(add('opens', 'time'), /Spark.*time/, { type: 'time' }),
  unsupported(add('point.at', 'list<timestamp_ns>'), /Spark.*timestamp_ns/, { type: 'list<timestamp_ns>' }),
  unsupported(add('shape', 'geometry'), /Spark.*geometry/, { type: 'geometry' }),
  unsupported({ action: 'widenColumn', column: 'day', type: 'timestamp_ntz' }, /Spark.*date/, {
    sql: 'ALTER COLUMN day TYPE timestamp_ntz',
  }),
  unsupported({ action: 'widenColumn', column: 'nothing', type: 'int' }, /void/, {
    sql: 'ALTER COLUMN nothing TYPE int',
  }),
  invalid({ action: 'setPartitioning', partitionBy: ['year(ts)', 'hour(ts)'] }, /redundant/, {
    java: 'table.updateSpec().addField(expressions.year("ts")).addField(expressions.hour("ts")).commit()',
  }),
  property('write.metadata.metrics.column.missing', 'none'),
  property('write.metadata.compression-codec', 'zstd'),
  property('write.metadata.path', '/elsewhere', unsupported),
  property('read.split.target-size', '128MB'),
  property('sort-order', 'id'),
  property('location', '/elsewhere'),
]
