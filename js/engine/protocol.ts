// The messages between a call's future and its session. `src/wasm/bridge.rs` declares the same ones.
import type { CatalogCall } from '../storage/backend.js'
import type { Part } from './calls.generated.js'

export type Request =
  | StorageRequest
  | { op: 'catalog'; call: CatalogCall }
  | { op: 'sleep'; ms: number }
  | { op: 'turn' }
  | { op: 'receive' }
  | { op: 'send'; part: Part }

export type StorageRequest = { path: string } & (
  | { op: 'read'; limit: number }
  | { op: 'readRange'; start: number; end: number }
  | { op: 'readTail'; suffix: number }
  | { op: 'list'; after: string | null; recursive: boolean; cursor: string | null }
  | { op: 'write'; ifAbsent: boolean; etag: string | null; generation: string | null }
  | { op: 'delete' | 'deleteBatch' | 'beginUpload' | 'writePart' | 'completeUpload' | 'abortUpload' }
  | { op: 'forward'; method: 'GET' | 'PUT' | 'POST' | 'DELETE'; query: string; headers: [string, string][] }
)
