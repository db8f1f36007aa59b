// The entry point for Cloudflare Workers, which forbid compiling wasm at run time.
import { createGlue } from './engine/glue.js'
import { setLoader } from './engine/instance.js'
import compiled from './lakelet.wasm'

setLoader(async () => ({ module: compiled, createGlue }))

export * from './api.js'
