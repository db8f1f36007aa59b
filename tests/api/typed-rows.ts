// What must compile, and what must not. types.test.mjs compiles this file; nothing runs it.
import {
  createTable,
  fromDebezium,
  openCatalog,
  openTable,
  type Row,
  type Scan,
  type ScanOptions,
  sql,
  type Table,
} from 'lakelet'
import * as read from 'lakelet/read'

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false

/** `rowsAre<Expected>()(scan)` compiles only if the scan's rows have exactly that type. */
declare function rowsAre<Expected>(): <R>(scan: Scan<R>, ...mismatch: Same<R, Expected> extends true ? [] : [R]) => void

interface Trip {
  id: bigint
  city: string
  fare: number | null
  ts: Date
  address: { zip: number; seen: Date[] } | null
}

const trips = await openTable<Trip>('./trips')
const trip: Trip = { id: 1n, city: 'Oslo', fare: 1, ts: new Date(), address: null }
declare const text: string
declare const maybeText: string | undefined

// Reads
rowsAre<Trip>()(trips.scan())
rowsAre<Trip>()(trips.scan({ filter: sql`id = ${1}`, limit: 5, json: false }))
rowsAre<{ id: bigint; fare: number | null }>()(trips.scan({ columns: ['id', 'fare'] }))
rowsAre<{ address: { zip: number } | null }>()(trips.scan({ columns: ['address.zip'] }))
rowsAre<{ id: string; ts: string }>()(trips.scan({ columns: ['id', 'ts'], json: true }))
rowsAre<{ address: { zip: number; seen: string[] } | null }>()(trips.scan({ columns: ['address'], json: true }))
rowsAre<Trip>()((await trips.at({ version: 1 })).scan())
rowsAre<{ city: string }>()((await read.openTable<Trip>('./trips')).scan({ columns: ['city'] }))
rowsAre<Trip>()((await (await openCatalog({ type: 'rest', url: text })).openTable<Trip>('a.b')).scan())
rowsAre<{ total: bigint }>()(trips.query<{ total: bigint }>('SELECT count(*) AS total FROM t'))
rowsAre<{ total: string }>()(trips.query<{ total: bigint }>('SELECT count(*) AS total FROM t', { json: true }))
rowsAre<Row>()(trips.query('SELECT 1 FROM t'))
for await (const change of trips.changes({ from: 1, columns: ['id'] })) change._change_type.concat(`${change.id + 1n}`)

const page = await trips.scan({ orderBy: ['ts desc', 'id', 'lower(city) asc', text, sql`id`], after: maybeText }).page()
page.rows satisfies Trip[]
trips.scan({ orderBy: 'fare desc nulls first', after: page.next, filter: maybeText, signal: undefined })

// @ts-expect-error
trips.scan({ columns: ['id', 'fair'] })
// @ts-expect-error
trips.scan({ columns: ['address.city'] })
// @ts-expect-error
trips.scan({ orderBy: ['id', 'tss desc'] })
// @ts-expect-error
for await (const row of trips.scan({ columns: ['id'] })) row.city

// Writes
await trips.append([trip, { id: 2n, city: 'Lima', ts: new Date() }])
await trips.append(trips.scan())
await trips.append(await trips.scan().toIPC())
await trips.append([{ ...trip, tip: 1 }], { mergeSchema: true })
await trips.upsert([trip], { on: ['id'], orderBy: 'ts' })
await trips.upsert([{ id: 1n, fare: 2 }], { on: 'id', whenMatched: 'patch' })
await trips.upsert([{ id: 1n, gone: true }], { deleteWhere: 'gone' })
await trips.update({ set: { fare: sql`fare * 2`, city: 'Pune', 'address.zip': 7 } })
await trips.appender({ on: 'id' }).append([trip])
await trips.transaction(async tx => rowsAre<{ id: bigint }>()(tx.scan({ columns: ['id'] })), {
  ifVersion: trips.version,
})

// @ts-expect-error
await trips.transaction(tx => tx.update({ set: { fair: 1 } }))
// @ts-expect-error
await trips.appender().append([{ id: 'one' }])
// @ts-expect-error
await trips.append([{ ...trip, fare: 'free' }])
// @ts-expect-error
await trips.append([{ id: 1n, cty: 'Oslo', ts: new Date() }])
// @ts-expect-error
await trips.overwrite([{ id: 1n }])
// @ts-expect-error
await trips.upsert([trip], { on: 'key' })
// @ts-expect-error
await trips.update({ set: { fair: 1 } })
// @ts-expect-error
await trips.update({ set: { fare: 'free' } })

// Without a row type, anything goes, and a typed table passes for an untyped one.
const plain = await openTable('./trips')
const options: ScanOptions = { columns: [text], orderBy: [text], json: true }
rowsAre<Row>()(plain.scan(options))
rowsAre<Row>()(plain.scan({ columns: ['any'], orderBy: ['any desc'], json: true }))
rowsAre<Row>()(plain.changes({ from: 1 }))
rowsAre<Row>()((await createTable('./new', { format: 'delta', data: [{ id: 1 }] })).scan())
await plain.append([{ any: 1 }, trip])
await plain.update({ set: { [text]: 1 } })
await plain.upsert(trips.scan(), { on: [text] })
const annotated: Table<Trip> = await openTable('./trips')
const readOnly: read.Table = await openTable('./trips')
const batch = fromDebezium([], { on: 'id' })
await annotated.upsert(batch.rows, batch.options)
await plain.upsert(batch.rows, batch.options)
rowsAre<Row>()(readOnly.scan({ columns: [text] }))
trips satisfies read.Table
trips satisfies Table
trips satisfies read.Table<Trip>
