import * as check from './arguments.js'
import { ask } from './calls.js'
import { Connection } from './engine/index.js'
import { Input } from './input/index.js'
import { anything, checkOptions, defined, invalid, recordOf, text, texts, wholeFrom } from './options.js'
import type { Untyped } from './row-types.js'
import { placeOf } from './storage/location.js'
import { Table } from './table.js'
import type { CreateOptions, OpenOptions } from './types.js'

const OPEN = { ...check.ABORTABLE, format: check.format, at: check.at, storage: anything, hudi: check.hudi }

const CREATE = {
  ...check.WATCHABLE,
  format: check.format,
  schema: check.schema,
  data: anything,
  partitionBy: texts,
  primaryKey: check.key,
  sortBy: texts,
  formatVersion: wholeFrom(1),
  properties: recordOf(text),
  recordedLocation: text,
  storage: anything,
}

/** Opens the table whose root, or Iceberg `*.metadata.json`, is at a URL or a path. */
export async function openTable<R extends object = Untyped>(
  location: string | URL,
  options?: OpenOptions,
): Promise<Table<R>> {
  return openOn(Connection.to(location, options?.storage), options)
}

/** Makes a table from a schema, from rows, or from both. Rejects with `ALREADY_EXISTS` if one is there. */
export async function createTable<R extends object = Untyped>(
  location: string | URL,
  options: CreateOptions,
): Promise<Table<R>> {
  return createOn(Connection.to(location, options?.storage), options)
}

/** @internal */
export async function openOn(connection: Connection, options?: OpenOptions): Promise<Table> {
  const { format, at, hudi, signal } = checkOptions('openTable', options, OPEN)
  const { root } = connection
  const settings = defined({ hudi })
  const open = { root, format: format ?? null, at: at ?? null, settings }
  const { table } = await ask('table', { connection, root, call: { open } }, { signal })
  return new Table({ connection, settings }, table)
}

/** An `az://` location does not name its account, so no other engine could follow it. */
function withAzureAccount({ root, catalog }: Connection, account: string | undefined): string | undefined {
  const { scheme, authority, key } = placeOf(root)
  if (catalog || scheme !== 'az' || !account) return undefined
  return `abfss://${authority}@${account}.dfs.core.windows.net/${key}`
}

/** @internal */
export async function createOn(connection: Connection, options: CreateOptions): Promise<Table> {
  const checked = checkOptions('createTable', options, CREATE, ['format'])
  const { format, data, signal, onProgress, recordedLocation, storage: _, ...definition } = checked
  if (recordedLocation !== undefined && format !== 'iceberg') {
    throw invalid('createTable: recordedLocation applies only to Iceberg, as the other formats record relative paths')
  }
  const hasData = data !== undefined
  if (!hasData && !definition.schema) throw invalid('createTable: give a schema, or data to take one from')
  const recorded = recordedLocation ?? withAzureAccount(connection, options.storage?.account)
  const { root } = connection
  const create = { root, format, options: definition, settings: defined({ recordedLocation: recorded }) }
  const request = { connection, root, call: { create } }
  const { table } = await ask('table', request, { signal, onProgress }, new Input(hasData ? data : []))
  return new Table({ connection, settings: {} }, table)
}
