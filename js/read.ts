// `lakelet/read` for browsers and bundlers. Plain pages import it as it is, so it has no bare import.
import { compileResponse } from './compile.js'
import { setFallbackLoader } from './engine/instance.js'
import { createGlue } from './engine/read-glue.js'

setFallbackLoader(async () => {
  const response = await fetch(new URL('./lakelet-read.wasm', import.meta.url))
  return { module: await compileResponse(response, 'lakelet-read.wasm'), createGlue }
})

export * from './read-api.js'
