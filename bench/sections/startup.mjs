import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { gzipSync } from 'node:zlib'
import { root } from '../../scripts/lib/process.mjs'
import { check } from '../bench.mjs'
import { atMost, megabytes } from '../report.mjs'
import { inNode } from '../runtimes.mjs'

const RUNS = 7

function sizeOf(path, limit) {
  const bytes = readFileSync(join(root, path))
  return { MB: megabytes(bytes.length), 'gzip MB': atMost(megabytes(gzipSync(bytes, { level: 9 }).length), limit) }
}

export async function startup(bench, report) {
  await report.table('The size of the wasm', [
    ['lakelet', () => sizeOf('dist/lakelet.wasm', 2.5)],
    ['lakelet/read', () => sizeOf('dist/lakelet-read.wasm', 1.6)],
    ['parquet-wasm', () => sizeOf('node_modules/parquet-wasm/esm/parquet_wasm_bg.wasm')],
  ])

  const time = (job, input) =>
    bench.fastest(async () => check(await inNode('startup', job, input), { rows: 1, idSum: 0 }), RUNS)
  async function firstRow(format) {
    const location = await bench.folder(format, 'tiny')
    const [file] = await bench.dataFiles(format, 'tiny')
    const ours = await time('lakelet', { location })
    const theirs = await time('parquetWasm', { path: join(location, file) })
    return { ms: ours.ms, 'parquet-wasm ms': theirs.ms, 'to parquet-wasm': atMost(ours.ms / theirs.ms, 3) }
  }
  await report.table(
    'From the import to the first row of a local table of one file',
    bench.peerFormats.map(format => [`first_row ${format}`, () => firstRow(format)]),
  )
}
