// Reads a CSV or JSON Lines file into typed columns, with a question for whatever the file leaves open.
import type { Format, Row } from 'lakelet'
import { isNested, type Member, parseType } from '../values/types.ts'
import { readCsv } from './csv.ts'
import { type Answers, Decisions, quote } from './decisions.ts'
import { decode } from './decode.ts'
import { readJson } from './json.ts'
import { readJsonColumn } from './json-column.ts'
import { type Sheet, tidy, uniqueNames } from './sheet.ts'
import { refuseBinaryFile } from './signatures.ts'
import type { Column, Source } from './source.ts'
import { readTextColumn } from './text-column.ts'

export interface ImportOptions {
  format: Format
  /** A label that `TextDecoder` takes. UTF-8 if left out. */
  encoding?: string
  answers?: Answers
  /** Types that the user chose, by column. */
  types?: Record<string, string>
  /** The columns of the table to append to. */
  target?: Member[]
}

export interface Imported {
  columns: (Member & Column)[]
  rowCount: number
  decisions: Decisions
}

/** Delta without column mapping and Hudi's Avro schemas each rule out some names. */
const SPELLINGS: Record<Format, (name: string) => string> = {
  iceberg: name => name,
  delta: name =>
    /[\s,;{}()=]/.test(name)
      ? name
          .split(/[\s,;{}()=]+/)
          .filter(Boolean)
          .join('_')
      : name,
  hudi: name =>
    name.normalize('NFKD').replace(/\p{M}/gu, '').split(/\W+/).filter(Boolean).join('_').replace(/^\d/, '_$&'),
}

function readSheet(fileName: string, text: string, decisions: Decisions): { sheet: Sheet<unknown>; isJson: boolean } {
  const isJson = /\.(jsonl?|ndjson)$/i.test(fileName) || /^\s*(\[\s*)?\{\s*"/.test(text)
  const sheet = isJson ? readJson(text) : readCsv(text, decisions)
  if (!isJson) tidy(sheet, decisions, 'spaces', 'Some values have spaces around them.', value => value.trim())
  tidy(sheet, decisions, 'accents', 'Some accents are separate characters, which filters would not match.', value =>
    /[\u0300-\u036f\u1160-\u11ff\u3099\u309a]/.test(value) ? value.normalize() : value,
  )
  return { sheet, isJson }
}

/** The table's own spelling of a name, if it has such a column. */
function spellFor({ format, target = [] }: ImportOptions, name: string): string {
  const spelled = SPELLINGS[format](name)
  const like = (wanted: string) => target.find(column => column.name.toLowerCase() === wanted.toLowerCase())
  return (target.find(column => column.name === name) ?? like(name) ?? like(spelled))?.name ?? spelled
}

/** The names to import, after asking about those that the table lacks. */
export function namesToAppend(names: string[], target: Member[], decisions: Decisions): string[] {
  const missing = target.filter(column => !names.includes(column.name)).map(column => quote(column.name))
  if (missing.length > 0) decisions.note(`The file has no values for ${missing.join(', ')}.`)
  const extra = names.filter(name => !target.some(column => column.name === name))
  if (extra.length === 0) return names
  const answer = decisions.ask('extra', `The table has no column ${extra.map(quote).join(', ')}.`, [
    ['add', 'Add to the table'],
    ['skip', 'Leave out'],
  ])
  return answer === 'add' ? names : names.filter(name => !extra.includes(name))
}

export function importText(fileName: string, bytes: Uint8Array, options: ImportOptions): Imported {
  const { encoding, answers, types = {}, target } = options
  refuseBinaryFile(bytes)
  const decisions = new Decisions(answers)
  const { sheet, isJson } = readSheet(fileName, decode(bytes, encoding), decisions)
  const names = uniqueNames(sheet.names, decisions, name => spellFor(options, name))
  const columns = (target ? namesToAppend(names, target, decisions) : names).map(name => {
    const chosen = Object.hasOwn(types, name) ? parseType(types[name] as string) : undefined
    const wanted = target?.find(column => column.name === name)?.type ?? chosen
    const cells = sheet.columns[names.indexOf(name)] ?? []
    const source = { name, cells, wanted, decisions, mark: sheet.mark, lineOf: (i: number) => sheet.lines[i] ?? 0 }
    const holdsJson = isJson || (wanted && isNested(wanted))
    return { name, ...(holdsJson ? readJsonColumn(source) : readTextColumn(source as Source<string>)) }
  })
  if (sheet.lines.length === 0) decisions.note('The file has column names but no rows.')
  return { columns, rowCount: sheet.lines.length, decisions }
}

export function rowsOf({ columns, rowCount }: Imported, start = 0, end = rowCount): Row[] {
  return Array.from({ length: Math.min(end, rowCount) - start }, (_, i) =>
    Object.fromEntries(columns.map(({ name, values }) => [name, values[start + i] ?? null])),
  )
}
