// The build makes `glue.js` from wasm-bindgen's output. `src/wasm` has the other side of each function.
import type { Call } from './calls.generated.js'

export interface Glue {
  (source: { module_or_path: WebAssembly.Module }): Promise<{ memory: WebAssembly.Memory }>
  initSync(source: { module: WebAssembly.Module }): { memory: WebAssembly.Memory }
  start(id: number, session: object, scope: number, call: Call): void
  poll(id: number, ready: Uint32Array): void
  cancel(id: number): void
  setBudget(bytes: number): void
  reservedBytes(): number
  cachedBytes(): number
  reportPanics(listener: { panicked(message: string): void }): void
  signV4(fields: string[], body: Uint8Array): string[] | undefined
}

export function createGlue(): Glue
