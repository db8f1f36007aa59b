// npm start: builds what the explorer needs, and serves the explorer on 127.0.0.1, at PORT or 5173.
import { join } from 'node:path'
import { buildJs } from './lib/build-js.mjs'
import { BINARIES, buildReleaseWasm } from './lib/build-wasm.mjs'
import { Failure, main, root, say } from './lib/process.mjs'

await main(async () => {
  const port = Number(process.env.PORT || 5173)
  if (!Number.isInteger(port) || port < 0 || port > 65535) throw new Failure('PORT must be a number up to 65535.')
  await buildReleaseWasm([BINARIES.full])
  await buildJs()
  const vite = await import('vite')
  const config = { configFile: join(root, 'www/vite.config.ts'), logLevel: 'warn' }
  say('Building the explorer')
  await vite.build(config)
  const server = await vite.preview({ ...config, preview: { host: '127.0.0.1', port, strictPort: !!process.env.PORT } })
  console.log(`The explorer is at ${server.resolvedUrls.local[0]}`)
})
