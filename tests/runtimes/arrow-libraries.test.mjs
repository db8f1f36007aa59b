// Data from Flechette, and from the older apache-arrow in which DuckDB-Wasm gives its results.
import assert from 'node:assert/strict'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { describe, test } from 'node:test'
import { ensureNodeModules } from '../../scripts/lib/tools.mjs'
import { assertRefused, newTable } from '../api/helpers.mjs'
import { Random } from '../support/random.mjs'
import { assertSameRows } from '../support/rows.mjs'
import { here } from './installed.mjs'

await ensureNodeModules(here)
const require = createRequire(import.meta.url)

const schema = {
  id: 'long',
  amount: 'decimal(38,10)',
  day: 'date',
  ts: 'timestamp',
  text: 'string',
  nested: 'list<struct<at:timestamp,ok:boolean>>',
  lookup: 'map<string,long>',
}
const random = new Random(1)
const rows = random.array(40, () => random.row(schema))
const ipc = await (await newTable({ schema, data: rows })).scan().toIPC()

describe('Flechette', async () => {
  const { tableFromIPC, tableToIPC } = await import('@uwdata/flechette')
  const table = tableFromIPC(ipc)

  test('has tables that are refused by name, since their values are rounded', async () => {
    for (const data of [table, [table]]) await assertRefused(newTable({ data }), 'UNSUPPORTED', /Flechette.*tableToIPC/)
  })

  for (const format of ['stream', 'file']) {
    test(`writes a ${format} that is read exactly`, async () => {
      const bytes = tableToIPC(table, { format })
      const pieces = [bytes.subarray(0, 99), bytes.subarray(99)]
      for (const data of [bytes, pieces]) await assertSameRows(newTable({ data }), rows)
    })
  }
})

describe('DuckDB-Wasm', async () => {
  const duckdb = require('@duckdb/duckdb-wasm/dist/duckdb-node-blocking.cjs')
  const bundle = { mainModule: join(here, 'node_modules/@duckdb/duckdb-wasm/dist/duckdb-eh.wasm') }
  const database = await duckdb.createDuckDB({ mvp: bundle, eh: bundle }, new duckdb.VoidLogger(), duckdb.NODE_RUNTIME)
  await database.instantiate()
  const result = database.connect().query(`
    SELECT sum(i) AS total, -1.25::DECIMAL(9,2) AS price, TIMESTAMP '2024-03-05 12:30:00.123456' AS ts,
      DATE '1969-12-31' AS day, 18446744073709551615::UBIGINT AS big, [{'n': 1}] AS items, 'b'::ENUM('a', 'b') AS choice
    FROM range(5) AS t(i)`)

  test('gives a table that is read exactly', async () => {
    const table = await newTable({ data: result })
    assert.deepEqual(await table.scan({ json: true }).toArray(), [
      {
        total: '10',
        price: '-1.25',
        ts: '2024-03-05T12:30:00.123456',
        day: '1969-12-31',
        big: '18446744073709551615',
        items: [{ n: 1 }],
        choice: 'b',
      },
    ])
  })

  test('gives rows whose Arrow values are refused by column', async () => {
    const [row] = result.toArray()
    await assertRefused(newTable({ data: [row] }), 'INVALID_ARGUMENT', /Row 0 .*Arrow table itself/)
    for (const column of ['total', 'price', 'items']) {
      const data = [{ [column]: row.toJSON()[column] }]
      await assertRefused(newTable({ data }), 'INVALID_ARGUMENT', new RegExp(`"${column}".*Arrow table itself`))
    }
  })
})

test('apache-arrow 17 gives tables, slices and files that are read exactly', async () => {
  const { tableFromIPC, tableToIPC } = require('apache-arrow')
  const table = tableFromIPC(ipc)
  for (const data of [table, [table.slice(0, 11), table.slice(11)], tableToIPC(table, 'file')]) {
    await assertSameRows(newTable({ data }), rows)
  }
})
