// Sends a call to the engine, and takes the reply or the parts that such a call gives.
import type { Metrics, Part, Reply } from './engine/calls.generated.js'
import { type CallOptions, call, stream, type TableCall } from './engine/index.js'
import type { Input } from './input/index.js'
import type { TrafficLimits } from './storage/traffic.js'
import type { Watchable } from './types.js'

export type ReplyOf<K extends Reply['kind']> = Extract<Reply, { kind: K }>

type ListPart = Extract<Part, { items: unknown }>
type ItemOf<K extends ListPart['kind']> = Extract<ListPart, { kind: K }>['items'][number]

export interface Metered extends Watchable, TrafficLimits {
  onMetrics?: (metrics: Metrics) => void
}

export function callOptions({ signal, onProgress, onMetrics: record, maxRequests, maxBytes }: Metered): CallOptions {
  if (!onProgress) return { signal, maxRequests, maxBytes, onMetrics: record }
  const onMetrics = (metrics: Metrics) => {
    record?.(metrics)
    const { rows, bytes, filesDone, filesTotal } = metrics
    onProgress({ rows, bytes, filesDone, filesTotal })
  }
  return { signal, maxRequests, maxBytes, onMetrics }
}

/** Runs a call to its reply, which is of this kind, and then releases its data. */
export async function ask<K extends Reply['kind']>(_kind: K, request: TableCall, options: Metered, input?: Input) {
  try {
    return (await call(request, { ...callOptions(options), input })) as ReplyOf<K>
  } finally {
    input?.close()
  }
}

/** Gathers a list that may be too long for the engine to hold, and so comes in parts of this kind. */
export async function list<K extends ListPart['kind']>(kind: K, request: TableCall, options: Metered) {
  const items: unknown[] = []
  for await (const { part } of stream(request, callOptions(options))) {
    if (part.kind === kind) items.push(...(part as ListPart).items)
  }
  return items as ItemOf<K>[]
}
