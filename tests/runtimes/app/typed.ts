// Compiled by a consumer's strict TypeScript, never run.
import { createTable, fromDebezium, LakeError, openTable, type Row, readTask, sql, type Table } from 'lakelet'
import * as read from 'lakelet/read'

const table: Table = await openTable('s3://lake/trips', { at: { version: 3n }, storage: { region: 'auto' } })
const rows: Row[] = await table.scan({ filter: sql`${sql.column('id')} = ${1}` }).toArray()
const copy = await createTable(new URL('memory://copy'), { format: 'hudi', schema: table.schema, data: table.scan() })
await copy.append(rows)
const batch = fromDebezium([], { on: 'id' })
await copy.upsert(batch.rows, batch.options)
for (const task of (await table.scan().plan()).tasks) new Response(await readTask(task).toIPC())

// @ts-expect-error: not a format
await createTable('t', { format: 'parquet' })
// @ts-expect-error: not an option
table.scan({ where: 'id = 1' })
// @ts-expect-error: not a code
new LakeError('OOPS', '')

const readOnly: read.Table = await read.openTable('s3://lake/trips')
await copy.append(readOnly.scan())
// @ts-expect-error: it changes the table
await (await readOnly.at({ version: 1n })).append(rows)
// @ts-expect-error: it changes the catalog
await (await read.openCatalog({ type: 'rest', url: 'https://catalog.example' })).dropTable('a.b')
