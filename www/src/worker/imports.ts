// Previews a file and writes it, as a new table or into the open one.
import { createTable, type Data, type Field, type Format, type Row } from 'lakelet'
import { type Answers, type Choice, Decisions, ImportError } from '../importer/decisions.ts'
import { type Imported, importText, namesToAppend, rowsOf } from '../importer/index.ts'
import type { Watch } from '../protocol.ts'
import { isSample } from '../source.ts'
import { toWritableRow } from '../values/convert.ts'
import { membersOf, typeText } from '../values/types.ts'
import { size } from '../values/units.ts'
import { createInHome } from './home.ts'
import { isParquet, parquetBatches, parquetRowCount } from './parquet.ts'
import { held, writable } from './views.ts'

export interface ImportRequest {
  file: File
  format: Format
  /** The view of the table to append to. */
  appendTo?: number
  /** That of a text file. */
  encoding: string
  answers: Answers
  types: Record<string, string>
}

export interface Preview {
  fields: Field[]
  rows: Row[]
  rowCount: number
  choices: Choice[]
  notes: string[]
  /** Parquet files bring their own types. */
  isTyped: boolean
}

/** Text is read whole, because any row may change a column's type. */
const MOST_TEXT_BYTES = 100e6
const PREVIEW_ROWS = 8
const CHUNK_ROWS = 5000

const targetOf = ({ appendTo }: ImportRequest) =>
  appendTo === undefined ? undefined : membersOf(held(appendTo).table.schema.fields)

function* chunksOf(imported: Imported): Generator<Row[]> {
  for (let at = 0; at < imported.rowCount; at += CHUNK_ROWS) {
    yield rowsOf(imported, at, at + CHUNK_ROWS).map(row => toWritableRow(row, imported.columns))
  }
}

async function readText(request: ImportRequest): Promise<{ preview: Preview; data: Data }> {
  const { file } = request
  if (file.size > MOST_TEXT_BYTES) {
    throw new ImportError(`This page reads text files of up to ${size(MOST_TEXT_BYTES)}. Split it, or use Parquet.`)
  }
  const imported = importText(file.name, new Uint8Array(await file.arrayBuffer()), {
    ...request,
    target: targetOf(request),
  })
  const { columns, rowCount, decisions } = imported
  const fields = columns.map(({ name, type }) => ({ name, type: typeText(type), nullable: true }))
  const { choices, notes } = decisions
  const preview = { fields, rows: rowsOf(imported, 0, PREVIEW_ROWS), rowCount, choices, notes, isTyped: false }
  return { preview, data: chunksOf(imported) }
}

async function readParquet(request: ImportRequest, { signal }: Watch): Promise<{ preview: Preview; data: Data }> {
  const { file, format } = request
  const rowCount = await parquetRowCount(file)
  // A scratch table shows the types just as this format will store them.
  const data = parquetBatches(file, { limit: PREVIEW_ROWS })
  const scratch = await createTable(`memory://previews/${Math.random()}`, { format, data, signal })
  const all = scratch.schema.fields.map(({ name }) => name)
  const decisions = new Decisions(request.answers)
  const target = targetOf(request)
  const names = target ? namesToAppend(all, target, decisions) : all
  const fields = scratch.schema.fields.filter(({ name }) => names.includes(name))
  const rows = await scratch.scan({ json: true, signal }).toArray()
  const { choices, notes } = decisions
  const preview = { fields, rows, rowCount, choices, notes, isTyped: true }
  return { preview, data: parquetBatches(file, names.length < all.length ? { columns: names } : {}) }
}

const read = async (request: ImportRequest, watch: Watch) =>
  (await isParquet(request.file)) ? readParquet(request, watch) : readText(request)

export const previewImport = async (request: ImportRequest, watch: Watch) => (await read(request, watch)).preview

async function readAnswered(request: ImportRequest, watch: Watch) {
  const found = await read(request, watch)
  const question = found.preview.choices.find(choice => choice.answer === undefined)
  if (question) throw new ImportError(question.text)
  return found
}

/** Resolves to the number of rows written. */
export async function appendFile(request: ImportRequest & { appendTo: number }, watch: Watch): Promise<number> {
  const { data } = await readAnswered(request, watch)
  const table = await writable(request.appendTo, watch)
  return (await table.append(data, { mergeSchema: request.answers.extra === 'add', ...watch })).rowsAdded
}

/** Resolves to the number of rows written. */
export async function createFromFile(
  request: ImportRequest & { name: string; partitionBy: string[] },
  watch: Watch,
): Promise<number> {
  const { format, name, partitionBy } = request
  const { preview, data } = await readAnswered(request, watch)
  const schema = preview.isTyped ? undefined : { fields: preview.fields }
  const write = (location: string) => createTable(location, { format, schema, data, partitionBy, ...watch })
  if (isSample(name) || !(await createInHome(name, watch.signal, write))) {
    throw new ImportError(`There is already a table named ${name}. Choose another name.`)
  }
  return preview.rowCount
}
