// The entry point for browsers and bundlers. Plain pages import it as it is, so it has no bare import.
import { compileResponse } from './compile.js'
import { createGlue } from './engine/glue.js'
import { setLoader } from './engine/instance.js'

setLoader(async () => {
  const response = await fetch(new URL('./lakelet.wasm', import.meta.url))
  return { module: await compileResponse(response), createGlue }
})

export * from './api.js'
