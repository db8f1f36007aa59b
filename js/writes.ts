// The options that each kind of write has of its own, which a table and a transaction share.
import * as check from './arguments.js'
import type * as calls from './engine/calls.generated.js'
import { Input } from './input/index.js'
import {
  anything,
  type Check,
  checkOptions,
  describe,
  flag,
  invalid,
  isObject,
  oneOf,
  recordOf,
  text,
} from './options.js'
import { Sql, sql } from './sql.js'

/** As in `update`, a plain string is a value. */
const assigned: Check<string> = (value, name) => {
  if (value instanceof Sql) return check.filter(value, name)
  if (Array.isArray(value) || isObject(value) || value instanceof Map) {
    throw invalid(`${name} cannot be ${describe(value)}. Put that in the new rows, and set the column from source`)
  }
  return check.filter(sql`${value}`, name)
}

const whenMatched: Check<calls.WhenMatched> = (value, name) => {
  if (!isObject(value)) return oneOf('replace', 'patch', 'ignore')(value, name)
  const { set } = checkOptions(name, value, { set: recordOf(assigned) }, ['set'])
  if (Object.keys(set).length === 0) throw invalid(`${name}: set names no column`)
  return { set }
}

export const APPEND = { mergeSchema: flag }
export const OVERWRITE = { filter: check.filter }
export const UPDATE = { set: recordOf(anything), filter: check.filter }
export const UPSERT = {
  on: check.key,
  orderBy: text,
  deleteWhere: check.filter,
  whenMatched,
  whenNotMatched: oneOf('insert', 'ignore'),
  whenLate: oneOf('ignore', 'insert'),
}

/** An update's expressions go in its call, and its plain values as the one row of its data. */
export function updateOf({ set, filter }: { set: Record<string, unknown>; filter?: string }) {
  const entries = Object.entries(set)
  if (entries.length === 0) throw invalid('update: set names no column')
  const computed = Object.fromEntries(entries.filter(([, value]) => value instanceof Sql))
  const values = Object.fromEntries(entries.filter(([, value]) => !(value instanceof Sql)))
  const expressions = recordOf(check.filter)(computed, 'update: set')
  const change: calls.RowChange = { update: { filter, expressions } }
  return { change, input: new Input([values]) }
}
