// Log files that are larger than the memory budget. They are built here, byte by byte, and a Map says what they hold.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { configure, memoryUsage, openTable } from 'lakelet'
import { arrow, oracle } from '../support/oracle.mjs'
import { Random, seeds } from '../support/random.mjs'
import { assertSameRows } from '../support/rows.mjs'
import { bucket } from './bucket.mjs'
import { newTable, row } from './helpers.mjs'

const MB = 2 ** 20
const COLUMNS = { _hoodie_record_key: 'string', id: 'int', v: 'string', seen: 'int', city: 'string' }

const bigEndian = (number, width) => Buffer.from(number.toString(16).padStart(2 * width, '0'), 'hex')
const sized = bytes => Buffer.concat([bigEndian(bytes.length, 4), bytes])

/** Avro's encoding of a number that is not negative, or of a text. */
function avro(value) {
  if (typeof value === 'string') return Buffer.concat([avro(Buffer.byteLength(value)), Buffer.from(value)])
  const bytes = []
  for (let rest = 2 * value; rest > 0 || bytes.length === 0; rest >>= 7)
    bytes.push((rest & 127) | (rest > 127 ? 128 : 0))
  return Buffer.from(bytes)
}

function block(type, headers, content) {
  const entries = Object.entries(headers).flatMap(([key, text]) => [
    bigEndian(Number(key), 4),
    sized(Buffer.from(text)),
  ])
  const lead = [1, type, entries.length / 2].map(number => bigEndian(number, 4))
  const body = Buffer.concat([...lead, ...entries, bigEndian(content.length, 8), content, bigEndian(0, 4)])
  return Buffer.concat([Buffer.from('#HUDI#'), bigEndian(body.length + 8, 8), body, bigEndian(body.length + 14, 8)])
}

/** For records that have the columns of this one. */
function header(time, record) {
  const fields = Object.keys(record).map(name => ({ name, type: COLUMNS[name] }))
  return { 0: time, 2: JSON.stringify({ type: 'record', name: 'r', fields }), 7: String(fields.length < 5) }
}

function dataBlock(time, rows) {
  const keyed = rows.map(row => ({ _hoodie_record_key: String(row.id), ...row }))
  const records = keyed.map(row => sized(Buffer.concat(Object.values(row).map(avro))))
  return block(3, header(time, keyed[0]), Buffer.concat([bigEndian(3, 4), bigEndian(rows.length, 4), ...records]))
}

function deleteBlock(time, ids) {
  const records = ids.flatMap(id => [1, String(id), 0, 0].map(avro))
  const list = Buffer.concat([avro(ids.length), ...records, avro(0)])
  return block(1, { 0: time }, Buffer.concat([bigEndian(3, 4), sized(list)]))
}

/** A table of one file group, and a function that commits a log file to it. */
async function withLogs(data) {
  const store = bucket()
  const properties = { 'hoodie.table.type': 'MERGE_ON_READ', 'hoodie.table.precombine.field': 'seen' }
  await newTable({ location: 't', storage: store.storage, properties, data })
  const group = store
    .keys(/\.parquet$/)[0]
    .slice('t/'.length)
    .split('_')[0]
  let time = 21000101000000000n
  function commit(makeBlocks) {
    time += 1n
    store.set(`t/.${group}_${time}.log.1_0-1-1`, Buffer.concat(makeBlocks(String(time))))
    store.set(`t/.hoodie/timeline/${time}_${time}.deltacommit`, Buffer.from('{}'))
  }
  const open = () => openTable('t', { storage: store.storage })
  const bytesRead = pattern => store.take().reduce((sum, { key, bytes }) => sum + (pattern.test(key) ? bytes : 0), 0)
  const logBytes = () => store.keys(/\.log\./).reduce((sum, key) => sum + store.objects.get(key).size, 0)
  return { commit, open, bytesRead, logBytes }
}

function withBudget(t, bytes) {
  t.after(() => configure({ memoryBudget: 48 * MB }))
  configure({ memoryBudget: bytes })
}

const range = count => Array.from({ length: count }, (_, i) => i)

test('only the winning records are held, so hot keys take one pass', async t => {
  const { commit, open, bytesRead, logBytes } = await withLogs(range(100).map(id => row(id)))
  const version = n => range(100).map(id => row(id, `${n}`.padEnd(2000, 'x'), n))
  for (const n of range(4)) commit(time => range(10).map(i => dataBlock(time, version(2 + 10 * n + i))))
  withBudget(t, 4 * MB)
  assert.ok(logBytes() > 7 * MB)

  await assertSameRows(await open(), version(41))
  assert.ok(bytesRead(/\.log\./) < 1.5 * logBytes())
  assert.equal(memoryUsage().reservedBytes, 0)
})

for (const seed of seeds(2)) {
  test(`winners that do not fit are merged in passes (seed ${seed})`, async t => {
    const random = new Random(seed)
    const pick = limit => random.int(0, limit - 1)
    const base = range(3000).map(id => row(2 * id, 'base', 5))
    const { commit, open, bytesRead, logBytes } = await withLogs(base)

    // As in Hudi, the logs are merged with each other first, and then with the base file. Null is a delete.
    const logged = new Map()
    const later = (old, row) => (old && row.seen < old.seen ? old : { ...old, ...row })
    const update = (time, rows) => {
      for (const row of rows) logged.set(row.id, later(logged.get(row.id), row))
      return dataBlock(time, rows)
    }
    for (const n of range(5)) {
      commit(time => {
        const whole = update(
          time,
          range(1500).map(() => row(pick(7000), `${n}`.padEnd(300 + pick(600), 'é'), pick(10))),
        )
        const ids = range(300).map(() => pick(7000))
        for (const id of ids) logged.set(id, null)
        return [whole, deleteBlock(time, ids)]
      })
    }
    const patched = base.filter(({ id }) => id % 7 === 0 && logged.get(id) !== null)
    commit(time => [
      update(
        time,
        patched.map(({ id }) => ({ id, seen: 20, city: 'Rome' })),
      ),
    ])
    const expected = new Map(base.map(row => [row.id, row]))
    for (const [id, row] of logged) row ? expected.set(id, later(expected.get(id), row)) : expected.delete(id)

    withBudget(t, 4 * MB)
    const table = await open()
    await assertSameRows(table, [...expected.values()])
    const passes = bytesRead(/\.log\./) / logBytes()
    assert.ok(passes > 2 && passes < 20, `${passes} passes`)
    const some = [...expected.values()].filter(row => row.seen === 5)
    await assertSameRows(table.scan({ filter: 'seen = 5' }), some)
    assert.equal(await table.scan().count(), expected.size)
  })
}

test('a Parquet block is read by its pages', async t => {
  const { commit, open, logBytes } = await withLogs([row(0), row(5000)])
  const rows = range(3000).map(id => row(id, `${id}`.padEnd(2000, 'x'), 2))
  const keyed = rows.map(row => ({ _hoodie_record_key: String(row.id), ...row }))
  const parquet = await oracle.run(
    `sink = pa.BufferOutputStream()
pq.write_table(data, sink, compression="none", use_dictionary=False, data_page_size=50_000, write_batch_size=16)
return sink.getvalue().to_pybytes().hex()`,
    { data: arrow(COLUMNS, keyed) },
  )
  commit(time => [
    dataBlock(time, [row(1)]),
    block(5, header(time, keyed[0]), Buffer.from(parquet, 'hex')),
    deleteBlock(time, [0]),
  ])
  withBudget(t, 4 * MB)
  assert.ok(logBytes() > 5 * MB)
  await assertSameRows(await open(), [...rows.slice(1), row(5000)])
})

test('a delete block is streamed', async t => {
  const { commit, open } = await withLogs(range(1000).map(id => row(100 * id)))
  commit(time => [
    deleteBlock(
      time,
      range(60_000).map(i => i + 1),
    ),
  ])
  withBudget(t, 4 * MB)
  const ids = range(1000).filter(id => id === 0 || id > 600)
  await assertSameRows(
    await open(),
    ids.map(id => row(100 * id)),
  )
})

test('a lookup skips what it can of the base file, and a second one fetches no log', async () => {
  const noise = new Random(1)
  const data = range(60_000).map(id => row(id, `${noise.fraction()}${noise.fraction()}`, 5))
  const { commit, open, bytesRead } = await withLogs(data)
  commit(time => [dataBlock(time, [row(7, 'wins', 6), row(59_000, 'loses', 4)]), deleteBlock(time, [8])])
  const table = await open()
  await table.scan().toIPC()
  const whole = bytesRead(/\.parquet$/)

  await assertSameRows(table.scan({ filter: 'id IN (7, 8, 9)' }), [row(7, 'wins', 6), data[9]])
  assert.ok(bytesRead(/\.parquet$/) < whole / 2)
  await assertSameRows(table.scan({ filter: 'id = 59000' }), [data[59_000]])
  await assertSameRows(table.scan({ filter: 'seen = 4' }), [])
  assert.equal(bytesRead(/\.log\./), 0)
})
