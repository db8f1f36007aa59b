// Reads a loose Parquet file as Arrow, which lakelet takes without loss. The reader loads on first use.
import { ImportError } from '../importer/decisions.ts'
import { startsWith } from '../importer/signatures.ts'

const BATCH_ROWS = 16_384

export const isParquet = async (file: File) =>
  /\.parquet$/i.test(file.name) || startsWith(new Uint8Array(await file.slice(0, 5).arrayBuffer()), 'PAR1\x15')

async function open(file: Blob) {
  const reader = await import('parquet-wasm/esm')
  await reader.default()
  try {
    if (file.size < 12 || (await file.slice(-4).text()) !== 'PAR1') throw new Error('its footer is missing')
    return await reader.ParquetFile.fromFile(file)
  } catch (error) {
    throw new ImportError(`This is not a whole Parquet file: ${error instanceof Error ? error.message : error}.`)
  }
}

export async function parquetRowCount(file: Blob): Promise<number> {
  const parquet = await open(file)
  return parquet.metadata().fileMetadata().numRows()
}

/** Gives Arrow IPC streams, one after another. The first has only the schema, which a file without rows needs. */
export async function* parquetBatches(file: Blob, options: { limit?: number; columns?: string[] } = {}) {
  const parquet = await open(file)
  if (options.limit !== undefined) {
    yield (await parquet.read(options)).intoIPCStream()
    return
  }
  if (!options.columns) yield parquet.schema().intoIPCStream()
  const batches = (await parquet.stream({ ...options, batchSize: BATCH_ROWS })).getReader()
  for (let next = await batches.read(); !next.done; next = await batches.read()) {
    yield next.value.intoIPCStream() as Uint8Array
  }
}
