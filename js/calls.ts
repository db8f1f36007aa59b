// What every call on a table hands to the engine, and gets back.
import { type CallOptions, type Connection, call, type EngineMetrics, stream } from './engine/index.js'
import type { Input } from './input/index.js'
import type { Format, Schema, Watchable } from './types.js'

export interface TableState {
  root: string
  format: Format
  /** Names this very state to the engine. */
  pin: string
  version: string | null
  schema: Schema
  partitioning: string[]
  primaryKey: string[]
  properties: Record<string, string>
}

/** A table, or one state of it, and how to reach it. */
export interface Target {
  connection: Connection
  table: { root: string; format?: Format; pin?: string; hudi?: object; recordedLocation?: string }
}

export function pinned({ connection, table }: Target, { root, format, pin }: TableState): Target {
  return { connection, table: { root, format, pin, hudi: table.hudi } }
}

export function callOptions({ signal, onProgress }: Watchable, record?: (metrics: EngineMetrics) => void): CallOptions {
  if (!onProgress) return { signal, onMetrics: record }
  const onMetrics = (metrics: EngineMetrics) => {
    record?.(metrics)
    const { rows, bytes, filesDone, filesTotal } = metrics
    onProgress({ rows, bytes, filesDone, filesTotal })
  }
  return { signal, onMetrics }
}

export function ask<T>({ connection, table }: Target, request: object, options: CallOptions): Promise<T> {
  return call<T>(connection, { table, call: request }, options)
}

/** For a reply that may be too long for the engine to hold: it comes as a series of JSON arrays. */
export async function list<T>({ connection, table }: Target, request: object, options: CallOptions): Promise<T[]> {
  const pieces: T[][] = []
  for await (const piece of stream(connection, { table, call: request }, options)) {
    pieces.push(JSON.parse(new TextDecoder().decode(piece)))
  }
  return pieces.flat()
}

/** Runs a call that changes the table, and then releases its data. */
export async function commit<T>(target: Target, request: object, watch: Watchable, input?: Input) {
  try {
    return await ask<{ table: TableState; result: T }>(target, request, { ...callOptions(watch), input })
  } finally {
    input?.close()
  }
}
