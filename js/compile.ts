import { LakeError } from './errors.js'

/** Compiles the engine while it downloads, or afterwards if the host gives it the wrong media type. */
export async function compileResponse(response: Response, file = 'lakelet.wasm'): Promise<WebAssembly.Module> {
  if (!response.ok) {
    throw new LakeError('NETWORK', `Cannot load ${file}: HTTP ${response.status}. Serve it beside lakelet's scripts`)
  }
  if (response.headers.get('content-type') === 'application/wasm') return WebAssembly.compileStreaming(response)
  return WebAssembly.compile(await response.arrayBuffer())
}
