// Keeps the last change of each key, whichever tool's records they were read from.
import { key } from '../arguments.js'
import type { ChangeBatch, ChangeBatchOptions } from '../change-capture.js'
import { LakeError } from '../errors.js'
import { textRows } from '../input/values.js'
import { checkOptions, expected, invalid, isDate, isObject, text } from '../options.js'
import { instantText } from '../rows/instants.js'
import type { Row } from '../types.js'
import { comparePositions, type Position } from './position.js'

export interface Change {
  /** Of a deleted row only the key counts. */
  row: Row
  deleted: boolean
  /** Without one, or between equals, the later record wins. */
  position?: Position
  /** A copy of a row, and not an entry of the log, so that it need have no position. */
  isSnapshot?: boolean
}

/** What a reader knows of the record that it is given. */
export interface Context {
  /** What to call the record in a message. */
  name: string
  on: string[]
  orderBy?: string
}

export interface Tool {
  /** The public function's name. */
  name: string
  /** Whether numbers may come as text. */
  sendsText: boolean
  read(record: Row, context: Context): Change[]
}

const DELETED = '_lakelet_deleted'

export const truncation = (name: string) =>
  new LakeError('UNSUPPORTED', `${name} truncates the table: apply it with table.delete('TRUE')`)

export const keyOf = (row: Row, on: string[]): Row => Object.fromEntries(on.map(column => [column, row[column]]))

function valueText(value: unknown): string | null {
  if (value === null) return null
  if (isDate(value) && !Number.isNaN(value.getTime())) return instantText(value)
  return isObject(value) ? JSON.stringify(value) : String(value)
}

const identityOf = (row: Row, on: string[]) => JSON.stringify(on.map(column => valueText(row[column])))

/** An update, and the delete of its old key if that was another. `before` has the old values that the source sent. */
export function withKeyChange(update: Change, before: Row, on: string[]): Change[] {
  const oldKey = Object.fromEntries(on.map(column => [column, before[column] ?? update.row[column]]))
  if (identityOf(oldKey, on) === identityOf(update.row, on)) return [update]
  return [{ row: oldKey, deleted: true, position: update.position }, update]
}

export function collect(tool: Tool, records: Iterable<unknown>, options: ChangeBatchOptions): ChangeBatch {
  const { on, orderBy } = checkOptions(tool.name, options, { on: key, orderBy: text }, ['on'])
  if (typeof records !== 'object' || !records?.[Symbol.iterator]) {
    throw expected(`${tool.name}: records`, 'an array', records)
  }

  const latest = new Map<string, Change>()
  for (const [i, record] of Array.from(records).entries()) {
    const name = `${tool.name}: record ${i}`
    // A tombstone, which only tells Kafka to forget the key.
    if (record === null) continue
    if (!isObject(record)) throw expected(name, 'a parsed JSON object', record)
    for (const change of tool.read(record, { name, on, orderBy })) {
      const missing = on.find(column => change.row[column] === undefined)
      if (missing) throw invalid(`${name} lacks the key column "${missing}"`)
      if (orderBy && !change.position && !change.isSnapshot) {
        throw invalid(`${name} has no position to put in "${orderBy}"`)
      }
      const identity = identityOf(change.row, on)
      latest.set(identity, later(latest.get(identity), change))
    }
  }

  const rows = Array.from(latest.values(), ({ row, deleted, position }) => ({
    // Sources fill the rest of a deleted row with whatever they have.
    ...(deleted ? keyOf(row, on) : row),
    ...(orderBy && { [orderBy]: position?.stored ?? null }),
    [DELETED]: deleted,
  }))
  if (tool.sendsText) for (const row of rows) textRows.add(row)
  return { rows, options: { on, orderBy, deleteWhere: DELETED } }
}

function later(earlier: Change | undefined, change: Change): Change {
  if (!earlier?.position) return change
  // It shows the row as the earlier change left it, so it takes that one's place in the log.
  if (!change.position) return { ...change, position: earlier.position }
  return comparePositions(change.position, earlier.position) < 0 ? earlier : change
}
