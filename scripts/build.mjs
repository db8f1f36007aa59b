// node scripts/build.mjs [--dev | --js]
//   (default)  the release build of both binaries, which are reused while their sources are unchanged
//   --dev      one incremental debug wasm, which stands in for both
//   --js       only the TypeScript
import { parseArgs } from 'node:util'
import { buildJs } from './lib/build-js.mjs'
import { buildDevWasm, buildReleaseWasm } from './lib/build-wasm.mjs'
import { main } from './lib/process.mjs'

await main(async () => {
  const { values } = parseArgs({ options: { dev: { type: 'boolean' }, js: { type: 'boolean' } } })
  if (!values.js) await (values.dev ? buildDevWasm() : buildReleaseWasm())
  await buildJs()
})
