// Delta tables as another engine declares them, with rules that `createTable` has no option for.
import { mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { openTable } from 'lakelet'
import { tempDir } from '../support/temp.mjs'
import { writeCommit } from './helpers.mjs'

/** `type` is as the log spells it, such as `integer`. */
export const column = (name, type, metadata = {}) => ({ name, type, nullable: true, metadata })

export const generated = (name, type, expression) => column(name, type, { 'delta.generationExpression': expression })

export const struct = (...fields) => ({ type: 'struct', fields })

export function metadataOf(fields, { partitionColumns = [], configuration = {} } = {}) {
  const schemaString = JSON.stringify(struct(...fields))
  const format = { provider: 'parquet', options: {} }
  return { metaData: { id: 'declared', format, schemaString, partitionColumns, configuration } }
}

export async function declareTable(fields, { minWriterVersion = 4, ...options } = {}) {
  const root = tempDir('declared')
  const protocol = JSON.stringify(fields).includes('timestamp_ntz')
    ? {
        minReaderVersion: 3,
        minWriterVersion: 7,
        readerFeatures: ['timestampNtz'],
        writerFeatures: ['timestampNtz', 'generatedColumns', 'checkConstraints', 'invariants'],
      }
    : { minReaderVersion: 1, minWriterVersion }
  mkdirSync(join(root, '_delta_log'))
  writeCommit(root, 0, { protocol }, metadataOf(fields, options))
  return { root, table: await openTable(root) }
}
