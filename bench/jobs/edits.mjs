// Small changes to one large file.
import { readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { tableFromArrays } from 'apache-arrow'
import { configure, createTable, openTable, sql } from 'lakelet'
import { Random } from '../../tests/support/random.mjs'

const SCHEMA = { id: 'long', n: 'int', city: 'string', token: 'string', x: 'double', y: 'double', z: 'double' }
/** What a row takes as Arrow; a Hudi row has the offsets of five more columns. A row group is a quarter of the budget. */
const ROW_BYTES = { delta: 84, iceberg: 84, hudi: 104 }
const BATCH_ROWS = 2000

/** One file of so many row groups. A row takes about 42 bytes in it. */
export async function largeFile({ location, format, rows, rowGroups, options }) {
  const random = new Random(1)
  const word = () => random.int(2 ** 28, 2 ** 32 - 1).toString(16)
  const noise = () => Float64Array.from({ length: BATCH_ROWS }, () => random.fraction() + random.fraction() / 2 ** 32)
  function* data() {
    for (let first = 0; first < rows; first += BATCH_ROWS) {
      const each = make => Array.from({ length: BATCH_ROWS }, (_, i) => make(first + i))
      yield tableFromArrays({
        id: BigInt64Array.from(each(BigInt)),
        n: new Int32Array(BATCH_ROWS),
        city: each(() => `city ${random.int(100, 999)}`),
        token: each(() => word() + word() + word() + word()),
        x: noise(),
        y: noise(),
        z: noise(),
      })
    }
  }
  configure({ memoryBudget: Math.ceil((4 * rows * ROW_BYTES[format]) / rowGroups) })
  const table = await createTable(location, { format, schema: SCHEMA, primaryKey: 'id', ...options })
  await table.append(data(), { targetFileSize: 2 ** 30 })

  const scan = table.scan({ columns: ['n'] })
  await scan.toIPC()
  const [{ size }] = await table.files()
  return { size, rowGroups: scan.metrics.rowGroups.read }
}

const storedBytes = folder =>
  readdirSync(folder, { recursive: true })
    .map(name => statSync(join(folder, name)))
    .reduce((bytes, entry) => bytes + (entry.isFile() ? entry.size : 0), 0)

/** Adds one to `n` in the rows that match. */
export async function update({ location, filter = 'TRUE', mode }) {
  const table = await openTable(location)
  const bytesBefore = storedBytes(location)
  const start = process.cpuUsage()
  const { rowsUpdated } = await table.update({ set: { n: sql`n + 1` }, filter, mode, targetFileSize: 2 ** 30 })
  const { user, system } = process.cpuUsage(start)
  const rows = await table.scan({ filter: 'n = 1' }).count()
  return { cpuMs: (user + system) / 1000, addedBytes: storedBytes(location) - bytesBefore, rowsUpdated, rows }
}
