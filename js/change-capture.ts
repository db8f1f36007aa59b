// Turns the records of change-capture tools into the arguments of an `upsert`.
import { collect } from './change-capture/batch.js'
import { debezium } from './change-capture/debezium.js'
import { dms } from './change-capture/dms.js'
import type { Filter, Row, UpsertOptions } from './types.js'

/** How `fromDebezium` and `fromDms` match and order records. */
export interface ChangeBatchOptions {
  /** The key columns. */
  on: string | readonly string[]
  /** A column of the table that keeps each row's place in the source's log, so that a late batch loses. */
  orderBy?: string | undefined
}

/** The last change of each key. Apply it with `table.upsert(batch.rows, batch.options)`. */
export interface ChangeBatch {
  rows: Row[]
  options: UpsertOptions & { deleteWhere: Filter }
}

/**
 * Reads Debezium change events, with or without their `schema`. Dates, times, decimals and bytes are decoded when
 * it is there. The `orderBy` column is a `long` that gets each event's log position.
 */
export function fromDebezium(events: Iterable<unknown>, options: ChangeBatchOptions): ChangeBatch {
  return collect(debezium, events, options)
}

/**
 * Reads AWS DMS records. For Kinesis and Kafka messages, the `orderBy` column is a `timestamp` that gets each
 * message's time. For rows of an S3 target, which have an `Op`, it names one of their own columns.
 */
export function fromDms(records: Iterable<unknown>, options: ChangeBatchOptions): ChangeBatch {
  return collect(dms, records, options)
}
