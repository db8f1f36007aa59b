// `lakelet/read` from the packed tarball, from which the full binary has been deleted.
import assert from 'node:assert/strict'
import { readdirSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import * as vite from 'vite'
import { launchChromium } from '../../scripts/lib/tools.mjs'
import { tempDir } from '../support/temp.mjs'
import { exec, here, installedApp, newSettings } from './installed.mjs'
import { reportFromChromium, servePages } from './pages.mjs'
import { startWorker } from './workerd.mjs'

const EXPECTED = { rows: [{ id: '9007199254740993', city: 'Tromsø', fare: '0.25' }], deleting: 'UNSUPPORTED' }
const app = await installedApp(join(here, 'app'))
rmSync(join(app, 'node_modules/lakelet/dist/lakelet.wasm'))
const settings = await newSettings()

/** `preamble` must give `lakelet` a value. */
async function readInNode(preamble) {
  const script = `${preamble}
    const { reading } = await import('./reading.js')
    console.log(JSON.stringify(await reading(lakelet, ${JSON.stringify(settings)})))`
  return JSON.parse(await exec(process.execPath, ['--input-type=module', '--eval', script], app))
}

test('in Node', async () => {
  assert.deepEqual(await readInNode("import * as lakelet from 'lakelet/read'"), EXPECTED)
})

test('through lakelet/slim', async () => {
  const preamble = `import { readFile } from 'node:fs/promises'
    import * as lakelet from 'lakelet/slim'
    lakelet.setWasm(readFile(new URL(import.meta.resolve('lakelet/read/wasm'))))`
  assert.deepEqual(await readInNode(preamble), EXPECTED)
})

test('in Chromium, from a build by Vite that holds one binary', { timeout: 600_000 }, async t => {
  const outDir = tempDir('vite')
  writeFileSync(join(app, 'index.html'), '<!doctype html><script type="module" src="./read-page.js"></script>')
  await vite.build({ root: app, configFile: false, logLevel: 'error', build: { outDir } })
  const binaries = readdirSync(join(outDir, 'assets')).filter(name => name.endsWith('.wasm'))
  assert.match(binaries.join(), /^lakelet-read[^,]*$/)

  const pages = await servePages(outDir, { settings })
  t.after(pages.close)
  const browser = await launchChromium()
  t.after(() => browser.close())
  assert.deepEqual(await reportFromChromium(browser, pages), EXPECTED)
})

test('in workerd', async t => {
  const worker = await startWorker(join(app, 'read-edge.js'))
  t.after(() => worker.dispose())
  const response = await worker.dispatchFetch(await worker.ready, { method: 'POST', body: JSON.stringify(settings) })
  assert.deepEqual(await response.json(), EXPECTED)
})
