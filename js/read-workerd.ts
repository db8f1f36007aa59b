// `lakelet/read` for Cloudflare Workers, which forbid compiling wasm at run time.
import { setFallbackLoader } from './engine/instance.js'
import { createGlue } from './engine/read-glue.js'
import compiled from './lakelet-read.wasm'

setFallbackLoader(async () => ({ module: compiled, createGlue }))

export * from './read-api.js'
