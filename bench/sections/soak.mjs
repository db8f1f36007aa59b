// Fifty callers share one workerd isolate and the default budget, on the tables of `shapes` at their usual size.
//
// The store answers after 30 ms. A lookup's time alone is the median of warm lookups on its table before the crowd
// comes, and each lookup in the crowd is divided by that. Memory is sampled every two seconds. At the end this
// process opens each table, and compares its rows with what the callers were told.
import { setTimeout as sleep } from 'node:timers/promises'
import { createTable, openTable } from 'lakelet'
import { serveBucket } from '../bucket.mjs'
import { atMost, megabytes } from '../report.mjs'
import { CALLERS, Crowd } from '../soak/crowd.mjs'
import { startIsolate } from '../soak/isolate.mjs'

const SHAPES = ['columns', 'text', 'lists', 'files', 'snapshots']
const LATENCY_MS = 30
const SAMPLE_MS = 2000
const LOOKUPS_ALONE = 7
const HUDI_ROWS = 100_000
const FAILURES_SHOWN = 10

const ISOLATE_MB = 128
const SLOWDOWN = 10

function percentile(numbers, share) {
  const sorted = numbers.toSorted((a, b) => a - b)
  return sorted[Math.ceil(share * sorted.length) - 1]
}

/** No other library writes Hudi here, so its table is a plain one by the build under test. */
async function writeHudiTable(storage, scale) {
  const rows = Math.round(HUDI_ROWS * scale)
  const data = Array.from({ length: rows }, (_, id) => ({ id, v: 0, note: `note ${id}`, part: 0 }))
  const schema = { id: 'long', v: 'long', note: 'string', part: 'int' }
  const definition = { format: 'hudi', schema, primaryKey: ['part', 'id'], partitionBy: ['part'] }
  await createTable('s3://bench/hudi/plain', { ...definition, data, storage })
  const lookups = Array.from({ length: 20 }, (_, n) => ({ part: 0, id: Math.floor((n * rows) / 20) }))
  return { name: 'hudi/plain', files: 1, rowsPerFile: rows, lastColumn: 'note', lookups }
}

/** Gives the sample with the most memory, once `running` has ended. */
async function peakMemory(isolate, running) {
  let isRunning = true
  const ended = running.finally(() => {
    isRunning = false
  })
  const total = ({ wasmBytes, heapBytes }) => wasmBytes + heapBytes
  let peak = await isolate.memory()
  while (isRunning) {
    await Promise.race([sleep(SAMPLE_MS), ended])
    const sample = await isolate.memory()
    if (total(sample) > total(peak)) peak = sample
  }
  return peak
}

async function measure(isolate, tables, storage, seconds) {
  const crowd = new Crowd(isolate, tables)
  for (const table of tables) {
    await isolate.run('open', { name: table.name, endpoint: storage.endpoint })
    const times = []
    for (const row of table.lookups.slice(0, LOOKUPS_ALONE)) times.push(await crowd.lookUp(table, row))
    table.aloneMs = percentile(times, 0.5)
  }

  const memory = await peakMemory(isolate, crowd.run(seconds))
  for (const table of tables) {
    table.wrongRows = await crowd.wrongRows(table, await openTable(`s3://bench/${table.name}`, { storage }))
  }
  return { crowd, memory }
}

async function runSoak(bench) {
  const shapes = []
  for (const shape of SHAPES) shapes.push(await bench.shape(shape, 1))
  const tables = shapes.flatMap(shape =>
    bench.peerFormats.map(format => ({ ...shape, name: `${format}/${shape.name}` })),
  )
  const folders = tables.map(table => table.name)
  const bucket = await serveBucket(shapes[0].bucket, folders, LATENCY_MS)
  let isolate
  try {
    const storage = { endpoint: bucket.url, region: 'us-east-1' }
    if (bench.formats.includes('hudi')) tables.push(await writeHudiTable(storage, bench.scale))
    isolate = await startIsolate()
    return { tables, ...(await measure(isolate, tables, storage, bench.seconds)) }
  } finally {
    await isolate?.close()
    bucket.close()
  }
}

const slowdowns = lookups => lookups.map(({ table, ms }) => ms / table.aloneMs)

export async function soak(bench, report) {
  let outcome
  async function totals() {
    outcome = await runSoak(bench)
    const { tables, crowd, memory } = outcome
    return {
      ...Object.fromEntries(Object.entries(crowd.calls).map(([kind, calls]) => [`${kind}s`, calls])),
      failed: atMost(crowd.failures.length, 0),
      'wrong rows': atMost(
        tables.reduce((sum, table) => sum + table.wrongRows, 0),
        0,
      ),
      'wasm MB': megabytes(memory.wasmBytes),
      'with the heap': atMost(megabytes(memory.wasmBytes + memory.heapBytes), ISOLATE_MB),
      'lookup p99, to alone': atMost(percentile(slowdowns(crowd.lookups), 0.99), SLOWDOWN),
    }
  }
  const callers = Object.entries(CALLERS).map(([kind, { count }]) => `${count} ${kind}`)
  await report.table(
    `Callers (${callers.join(', ')}) in workerd for ${bench.seconds} s, at a scale of ${bench.scale}`,
    [['soak', totals]],
  )
  if (!outcome) return

  const { tables, crowd } = outcome
  function lookupsOf(table) {
    const times = crowd.lookups.filter(lookup => lookup.table === table).map(({ ms }) => ms)
    return {
      'ms alone': table.aloneMs,
      lookups: times.length,
      median: percentile(times, 0.5),
      p99: percentile(times, 0.99),
    }
  }
  await report.table(
    'The lookups of the soak, by table',
    tables.map(table => [`soak ${table.name}`, () => lookupsOf(table)]),
  )
  for (const failure of crowd.failures.slice(0, FAILURES_SHOWN)) console.log(`FAILED ${failure}`)
  if (crowd.failures.length > 0 || tables.some(table => table.wrongRows > 0)) process.exitCode = 1
}
