import assert from 'node:assert/strict'
import { test } from 'node:test'
import * as arrow from 'apache-arrow'
import { oracle } from '../support/oracle.mjs'
import { Random } from '../support/random.mjs'
import { assertSameRows } from '../support/rows.mjs'
import { assertRefused, idsOf, newTable } from './helpers.mjs'

const schema = {
  id: 'long',
  flag: 'boolean',
  ratio: 'float',
  amount: 'decimal(38,10)',
  day: 'date',
  clock: 'time',
  ts: 'timestamp',
  local: 'timestamp_ntz',
  text: 'string',
  raw: 'binary',
  nested: 'list<struct<at:timestamp,price:decimal(10,2)>>',
  lookup: 'map<string,timestamp>',
  point: 'struct<x:int,ok:boolean,tags:list<string>>',
}
const random = new Random(1)
const rows = Array.from({ length: 60 }, () => random.row(schema))
const source = await newTable({ schema, data: rows })
const ipc = await source.scan().toIPC()
const ids = (length, first = 0) => Array.from({ length }, (_, i) => ({ id: first + i }))

const FORMS = {
  'IPC bytes': () => ipc,
  'an ArrayBuffer': () => ipc.slice().buffer,
  'IPC bytes cut anywhere': function* () {
    for (let at = 0; at < ipc.length; at += 997) yield ipc.subarray(at, at + 997)
  },
  'a ReadableStream': () => source.scan().stream(),
  'a Scan': () => source.scan(),
  "Arrow's file format": () => arrow.tableToIPC(arrow.tableFromIPC(ipc), 'file'),
  'an Arrow table': () => arrow.tableFromIPC(ipc),
  'an Arrow record batch': () => arrow.tableFromIPC(ipc).batches[0],
  'an array of record batches': () =>
    arrow.tableFromIPC(ipc).batches.flatMap(batch => [batch.slice(0, 9), batch.slice(9)]),
  'a RecordBatchReader': () => arrow.RecordBatchReader.from(ipc),
  'slices of an Arrow table': async function* () {
    const table = arrow.tableFromIPC(ipc)
    yield* [table.slice(0, 3), table.slice(3, 3), table.slice(3, 21), table.slice(21)]
  },
}

for (const [name, data] of Object.entries(FORMS)) {
  test(`${name} keeps every type and every digit`, async () => {
    const copy = await newTable({ data: data() })
    assert.deepEqual(copy.schema, source.schema)
    await assertSameRows(copy, rows)
  })
}

test("pyarrow's other layouts give the same rows as IPC bytes and as an Arrow table", async () => {
  const hex = await oracle.run(`
t = pa.table({
    'word': pa.array(['a', None, 'a']).dictionary_encode(),
    'large': pa.array(['é', '', None], pa.large_string()),
    'view': pa.array(['more than twelve bytes', 'short', None], pa.string_view()),
    'pair': pa.array([[1, 2], None, [3, None]], pa.list_(pa.int32(), 2)),
    'unsigned': pa.array([0, 2**32 - 1, None], pa.uint32()),
    'seconds': pa.array([-1, 0, None], pa.timestamp('s', 'Asia/Tokyo')),
    'day': pa.array([-86400000, 0, None], pa.date64()),
    'clock': pa.array([1, 0, None], pa.time32('ms')),
})
sink = pa.BufferOutputStream()
with pa.ipc.new_stream(sink, t.schema) as writer:
    writer.write_table(t)
return sink.getvalue().to_pybytes().hex()`)
  const bytes = Buffer.from(hex, 'hex')
  const columns = {
    word: ['a', null, 'a'],
    large: ['é', '', null],
    view: ['more than twelve bytes', 'short', null],
    pair: [[1, 2], null, [3, null]],
    unsigned: [0n, 4294967295n, null],
    seconds: [new Date(-1000), new Date(0), null],
    day: [new Date('1969-12-31'), new Date(0), null],
    clock: ['00:00:00.001000', '00:00:00', null],
  }
  const expected = [0, 1, 2].map(i =>
    Object.fromEntries(Object.entries(columns).map(([name, values]) => [name, values[i]])),
  )
  for (const data of [bytes, arrow.tableFromIPC(bytes)]) {
    assert.deepEqual(await (await newTable({ data })).scan().toArray(), expected)
  }
})

test('an Arrow type that no format stores is refused by column', async () => {
  const wait = arrow.makeVector(arrow.makeData({ type: new arrow.DurationSecond(), data: BigInt64Array.of(1n) }))
  await assertRefused(newTable({ data: new arrow.Table({ wait }) }), 'UNSUPPORTED', /"wait".*Duration/)
})

test('an empty Arrow table still gives its schema', async () => {
  const empty = await newTable({ data: arrow.tableFromIPC(await source.scan({ filter: 'FALSE' }).toIPC()) })
  assert.deepEqual(empty.schema, source.schema)
})

test('a stream may mix single rows, arrays and Arrow, and reuse its row', async () => {
  const table = await newTable({ schema: { id: 'int' } })
  async function* mixed() {
    const row = {}
    for (row.id of [0, 1]) yield row
    yield arrow.tableToIPC(arrow.tableFromArrays({ id: Int32Array.of(2, 3) }))
    yield ids(2, 4)
    yield arrow.tableFromArrays({ id: Int32Array.of(6) })
  }
  assert.equal((await table.append(mixed())).rowsAdded, 7)
  assert.deepEqual(await idsOf(table.scan()), [0, 1, 2, 3, 4, 5, 6])
})

test('rows of changing shapes stay right across chunks', async () => {
  const text = id => `${id}`.repeat(200)
  const data = ids(5000).map(({ id }) => (id % 3 ? { id, text: text(id) } : { text: undefined, id }))
  const table = await newTable({ schema: { id: 'int', text: 'string' }, data })
  await assertSameRows(
    table,
    data.map(row => ({ id: row.id, text: row.text ?? null })),
  )
})

test('a source that fails commits nothing, and its error is the cause', async () => {
  const table = await newTable({ schema: { id: 'int' } })
  const cause = new Error('the disk is gone')
  async function* failing() {
    yield ids(10)
    throw cause
  }
  await assert.rejects(table.append(failing()), {
    name: 'LakeError',
    code: 'INVALID_ARGUMENT',
    message: /disk is gone/,
    cause,
  })
  assert.equal(await (await table.refresh()).scan().count(), 0)
})

test('a write that fails closes its source', { timeout: 120_000 }, async () => {
  const table = await newTable({ schema: { id: 'int' } })
  let write
  await new Promise(closed => {
    function* endless() {
      try {
        for (;;) yield { colour: 'red' }
      } finally {
        closed()
      }
    }
    write = assertRefused(table.append(endless()), 'SCHEMA_MISMATCH', /colour/)
  })
  await write
})

test('an array may hold arrays of rows, as any other iterable may', async () => {
  const table = await newTable({ schema: { id: 'int' }, data: [ids(2), ids(1, 2)] })
  assert.deepEqual(await idsOf(table.scan()), [0, 1, 2])
})

test('an object whose values are all behind getters is refused, and not written as nulls', async () => {
  class Point {
    #x = 1
    get x() {
      return this.#x
    }
  }
  const table = await newTable({ schema: { x: 'int', point: 'struct<x:int>' } })
  await assertRefused(table.append([new Point()]), 'INVALID_ARGUMENT', /^Row 0: .*no properties of its own/)
  await assertRefused(table.append([{ point: new Point() }]), 'INVALID_ARGUMENT', /"point": .*no properties of its own/)
  await table.append([{}, Object.create(null)])
  const nulls = { x: null, point: null }
  assert.deepEqual(await table.scan().toArray(), [nulls, nulls])
})

test('an aborted write cancels a stream that has stalled', async () => {
  const table = await newTable({ schema: { id: 'int' } })
  const stop = new AbortController()
  let isCancelled = false
  const source = {
    pull: () => void setImmediate(() => stop.abort()),
    cancel() {
      isCancelled = true
    },
  }
  const stalled = new ReadableStream(source, { highWaterMark: 0 })
  await assertRefused(table.append(stalled, { signal: stop.signal }), 'ABORTED', /abort/)
  assert.ok(isCancelled)
})

function* cutUp(bytes, size) {
  for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size)
}

test("Arrow's file format keeps its dictionaries and batches, whoever wrote it", async () => {
  const words = arrow.tableFromArrays({ word: ['a', 'b', 'a'] })
  const twice = ['a', 'b', 'a', 'a', 'b', 'a'].map(word => ({ word }))
  await assertSameRows(newTable({ data: arrow.tableToIPC(words.concat(words), 'file') }), twice)

  const hex = await oracle.run(`
t = pa.table({'word': pa.array(['a', 'b', 'a']).dictionary_encode()})
sink = pa.BufferOutputStream()
with pa.ipc.new_file(sink, t.schema, options=pa.ipc.IpcWriteOptions(compression='zstd')) as writer:
    writer.write_table(t, max_chunksize=2)
return sink.getvalue().to_pybytes().hex()`)
  const file = Buffer.from(hex, 'hex')
  for (const data of [[file, file], Buffer.concat([file, file]), cutUp(Buffer.concat([file, file]), 7)]) {
    await assertSameRows(newTable({ data }), twice)
  }
})

test('a file whose schema is only in its footer is refused by name when it comes in pieces', async () => {
  const file = arrow.tableToIPC(arrow.tableFromIPC(ipc), 'file')
  await assertRefused(newTable({ data: cutUp(file, 100) }), 'INVALID_ARGUMENT', /file format.*whole file/)
})

test('bytes of another kind are called what they are', async () => {
  const kinds = [
    ['PAR1\x15\x04\x15\x10', /a Parquet file/],
    ['id,city\n1,Oslo\n', /CSV/],
    ['\ufeffby,år\n', /CSV/],
    ['a\n1', /CSV/],
    ['{"id": 1}\n', /JSON text/],
    ['Obj\x01\x04\x14avro', /an Avro file/],
  ]
  const table = await newTable({ schema: { id: 'int' } })
  for (const [text, name] of kinds) {
    const bytes = Buffer.from(text)
    for (const data of [bytes, cutUp(bytes, 1)]) await assertRefused(table.append(data), 'INVALID_ARGUMENT', name)
  }
  for (const data of ['id\n1', new Blob(['id\n1']), ['id', '1']]) {
    await assertRefused(table.append(data), 'INVALID_ARGUMENT', /CSV/)
  }
})

test("an Arrow table's strings are never taken for the JSON form of another type", async () => {
  const table = await newTable({ schema: { raw: 'binary' } })
  await assertRefused(table.append(arrow.tableFromArrays({ raw: ['Oslo'] })), 'SCHEMA_MISMATCH', /"raw"/)
})
