// Commits the grid's pending edits as one version.
//
// Tables need not have a key, so a row is known by its values. The rows that look like an edited or a new row are
// read from the newest version, changed here and written back in their own place. That leaves a duplicate alone, and
// notices a row that someone else has changed.
import { LakeError, type Row, sql, type Table, type WriteResult } from 'lakelet'
import type { Watch } from '../protocol.ts'
import { cellOf, toWritable, toWritableRow } from '../values/convert.ts'
import { isNested, type Member, membersOf } from '../values/types.ts'
import { held, writable } from './views.ts'

export interface Edit {
  /** The whole row as it was read; missing for a new row. */
  before?: Row
  /** Missing for a deleted row. */
  after?: Row
}

const MOST_LOOKALIKES = 50_000
const ATTEMPTS = 3

const signature = (row: Row, columns: Member[]) => JSON.stringify(columns.map(({ name }) => cellOf(row, name) ?? null))

function lookalikes(rows: Row[], columns: Member[]): string {
  const equals = (row: Row, { name, type }: Member) => {
    const value = toWritable(cellOf(row, name), type)
    return value == null ? sql`${sql.column(name)} IS NULL` : sql`${sql.column(name)} = ${value}`
  }
  return rows.map(row => `(${columns.map(column => equals(row, column)).join(' AND ') || 'TRUE'})`).join(' OR ')
}

async function readLookalikes(table: Table, filter: string, watch: Watch): Promise<Row[]> {
  const rows = await table.scan({ filter, json: true, limit: MOST_LOOKALIKES + 1, ...watch }).toArray()
  if (rows.length > MOST_LOOKALIKES) throw new Error('Too many rows look like the edited ones to tell them apart.')
  return rows
}

function applyEdits(stored: Row[], edits: Edit[], columns: Member[]): Row[] {
  const signatures: (string | undefined)[] = stored.map(row => signature(row, columns))
  for (const { before } of edits) {
    if (!before) continue
    const at = signatures.indexOf(signature(before, columns))
    if (at < 0) throw new Error('Someone has changed or deleted a row that you edited. Refresh, and edit it again.')
    signatures[at] = undefined
  }
  return [...stored.filter((_, i) => signatures[i]), ...edits.flatMap(({ after }) => (after ? [after] : []))]
}

function refuseTakenKeys(rows: Row[], edits: Edit[], key: Member[]): void {
  for (const { before, after } of edits) {
    if (!after || (before && signature(before, key) === signature(after, key))) continue
    if (rows.filter(row => signature(row, key) === signature(after, key)).length > 1) {
      const values = key.map(({ name }) => `${name} = ${cellOf(after, name)}`).join(', ')
      throw new Error(`Another row already has the key ${values}.`)
    }
  }
}

function setCells(table: Table, { before, after }: Required<Edit>, columns: Member[], options: object) {
  const changed = columns.filter(column => signature(before, [column]) !== signature(after, [column]))
  return table.update({ set: toWritableRow(after, changed), ...options })
}

export async function commitEdits(
  { view, edits }: { view: number; edits: Edit[] },
  watch: Watch,
): Promise<WriteResult> {
  const table = await writable(view, watch)
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    if (JSON.stringify(table.schema) !== JSON.stringify(held(view).table.schema)) {
      throw new Error('Someone has changed the table’s columns. Refresh, and edit again.')
    }
    try {
      return await checkAndCommit(table, edits, watch)
    } catch (error) {
      if (!(error instanceof LakeError && error.code === 'CONFLICT')) throw error
    }
    await table.refresh({ signal: watch.signal })
  }
  throw new Error('Others keep writing to this table, so nothing was committed. Try again.')
}

/** Fails with `CONFLICT` if anyone commits after the version whose rows were checked. */
async function checkAndCommit(table: Table, edits: Edit[], watch: Watch): Promise<WriteResult> {
  const columns = membersOf(table.schema.fields)
  const key = columns.filter(({ name }) => table.primaryKey.includes(name))
  const toData = (rows: Row[]) => rows.map(row => toWritableRow(row, columns))
  const touched = edits.flatMap(({ before, after }) => [before ?? [], after ?? []].flat())
  const onlyAdds = edits.every(({ before }) => !before)
  if (onlyAdds && key.length === 0) return table.append(toData(touched), watch)

  const comparable = columns.filter(({ type }) => !isNested(type) && !/^(void|geo)/.test(type.kind))
  const filter = lookalikes(touched, key.length > 0 ? key : comparable)
  const once = { ...watch, ifVersion: table.version ?? undefined }
  const stored = await readLookalikes(table, filter, watch)
  const rows = applyEdits(stored, edits, columns)
  if (key.length > 0) refuseTakenKeys(rows, edits, key)

  if (onlyAdds) return table.append(toData(touched), once)
  if (rows.length === 0) return table.delete(filter, once)
  const [{ before, after } = {}] = edits
  if (edits.length === 1 && stored.length === 1 && before && after) {
    return setCells(table, { before, after }, columns, { filter, ...once })
  }
  return table.overwrite(toData(rows), { filter, ...once })
}
