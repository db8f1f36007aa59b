// What we compare with. Other Parquet readers only decode: the library and the files are in memory before the clock starts.
import { Tally, timed, timeObjects } from './timing.mjs'

const download = urls => Promise.all(urls.map(async url => (await fetch(url)).arrayBuffer()))

export async function parquetWasm({ urls, columns }) {
  const [parquet, { tableFromIPC }] = await Promise.all([import('parquet-wasm'), import('apache-arrow')])
  // Only its build for browsers needs initialising.
  if (typeof parquet.default === 'function') await parquet.default()
  const files = (await download(urls)).map(bytes => (columns ? new Blob([bytes]) : new Uint8Array(bytes)))
  const options = { columns: columns ?? undefined, batchSize: 65536 }
  return timed(async () => {
    const tally = new Tally()
    for (const bytes of files) {
      // readParquet ignores `columns`.
      const file = columns && (await parquet.ParquetFile.fromFile(bytes))
      const table = tableFromIPC(
        (file ? await file.read(options) : parquet.readParquet(bytes, options)).intoIPCStream(),
      )
      file?.free()
      if (columns && table.numCols !== columns.length) throw new Error('the projection was ignored')
      for (const batch of table.batches) tally.add(batch.getChild('id').toArray())
    }
    return tally
  })
}

/** The least that fetching costs: a query's own reads, 64 at a time, with nothing planned or decoded. */
export async function fetchAlone({ endpoint, reads }) {
  await fetch(`${endpoint}/__reset`)
  const waiting = reads.values()
  async function work() {
    for (const { path, range, bytes } of waiting) {
      const headers = range && { range: `bytes=${range.start}-${range.end - 1}` }
      const reader = (await fetch(encodeURI(path.replace('s3:/', endpoint)), { headers })).body.getReader()
      let length = 0
      for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) length += chunk.value.length
      if (length !== bytes) throw new Error(`${path} gave ${length} bytes instead of ${bytes}`)
    }
  }
  return timed(() => Promise.all(Array.from({ length: 64 }, work)))
}

const loadHyparquet = async () => ({ ...(await import('hyparquet')), ...(await import('hyparquet-compressors')) })

export async function hyparquetColumns({ urls, columns }) {
  const [{ parquetRead, compressors }, files] = await Promise.all([loadHyparquet(), download(urls)])
  return timed(async () => {
    const tally = new Tally()
    const onChunk = ({ columnName, columnData }) => columnName === 'id' && tally.add(columnData)
    for (const file of files) await parquetRead({ file, columns: columns ?? undefined, compressors, onChunk })
    return tally
  })
}

export async function hyparquetObjects({ urls, columns }) {
  const [{ parquetReadObjects, compressors }, [file]] = await Promise.all([loadHyparquet(), download(urls)])
  return timeObjects(() => parquetReadObjects({ file, columns, compressors }))
}
