// Server programs that a bundler has moved away from the package's folder.
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { cpSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { describe, test } from 'node:test'
import { build } from 'esbuild'
import { ensureNodeModules } from '../../scripts/lib/tools.mjs'
import { tempDir } from '../support/temp.mjs'
import { assertScenario, exec, here, installedApp, newSettings } from './installed.mjs'

await ensureNodeModules(here)

describe('a CommonJS bundle from esbuild', async () => {
  const app = await installedApp(join(here, 'app'))

  async function runBundle(folder) {
    const outfile = join(folder, 'bundle.cjs')
    const { warnings } = await build({
      entryPoints: [join(app, 'bundled.js')],
      bundle: true,
      platform: 'node',
      outfile,
    })
    assert.deepEqual(warnings, [])
    const settings = await newSettings()
    const result = JSON.parse(await exec(process.execPath, [outfile, JSON.stringify(settings)], tempDir()))
    return { result, settings }
  }

  test('finds the wasm in the installed package', async () => {
    const { result, settings } = await runBundle(join(app, 'out'))
    await assertScenario(result, settings)
  })

  test('finds a copy of the wasm beside it', async () => {
    const folder = tempDir()
    cpSync(join(app, 'node_modules/lakelet/dist/lakelet.wasm'), join(folder, 'lakelet.wasm'))
    const { result, settings } = await runBundle(folder)
    await assertScenario(result, settings)
  })

  test("does not take another version's wasm, and says what to copy", async () => {
    const folder = tempDir()
    const installed = join(folder, 'node_modules/lakelet')
    cpSync(join(app, 'node_modules/lakelet'), installed, { recursive: true })
    writeFileSync(join(installed, 'package.json'), JSON.stringify({ version: '0.0.0' }))
    assert.match((await runBundle(folder)).result.error, /Cannot find lakelet\.wasm\. Copy it/)
  })
})

const NEXT = 'node_modules/next/dist/bin/next'
const QUIET = { NEXT_TELEMETRY_DISABLED: '1' }

/** Turbopack follows no link out of the application's folder, so Next.js and what it needs are copied in. */
function copyPackage(name, app, copied = new Set()) {
  if (copied.has(name)) return
  copied.add(name)
  const source = join(here, 'node_modules', name)
  cpSync(source, join(app, 'node_modules', name), { recursive: true })
  const { dependencies = {} } = JSON.parse(readFileSync(join(source, 'package.json'), 'utf8'))
  const compiler = name === 'next' ? [`@next/swc-${process.platform}-${process.arch}-gnu`] : []
  for (const needed of [...Object.keys(dependencies), ...compiler]) copyPackage(needed, app, copied)
}

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address()
  await once(server.close(), 'close')
  return String(port)
}

/** Starts a server, runs the scenario in its route, and stops it. */
async function assertRouteWorks(folder, command) {
  const port = await freePort()
  const env = { ...process.env, ...QUIET, HOSTNAME: '127.0.0.1', PORT: port }
  const server = spawn(process.execPath, command, { cwd: folder, env, stdio: ['ignore', 'pipe', 'inherit'] })
  const exited = once(server, 'exit')
  try {
    await new Promise((resolve, reject) => {
      server.stdout.on('data', text => String(text).includes('Ready') && resolve())
      exited.then(([code]) => reject(new Error(`Next.js ended with ${code}`)))
    })
    const settings = await newSettings()
    const response = await fetch(`http://127.0.0.1:${port}/lake`, { method: 'POST', body: JSON.stringify(settings) })
    await assertScenario(await response.json(), settings)
  } finally {
    server.kill()
    await exited
  }
}

describe('a Next.js route', async () => {
  const app = await installedApp(join(here, 'next-app'))
  cpSync(join(here, 'app/scenario.js'), join(app, 'scenario.js'))
  const copied = new Set()
  for (const name of ['next', 'react', 'react-dom']) copyPackage(name, app, copied)

  for (const bundler of ['webpack', 'turbopack']) {
    test(`under ${bundler}, with next start and deployed alone`, async () => {
      const printed = await exec(process.execPath, [NEXT, 'build', `--${bundler}`], app, QUIET)
      assert.doesNotMatch(printed, /warning/i)
      await assertRouteWorks(app, [NEXT, 'start', '--hostname', '127.0.0.1'])

      // Only the files that Next.js traced are deployed, and the folder of the build is gone.
      const deployed = join(tempDir(), 'deployed')
      mkdirSync(deployed)
      renameSync(join(app, '.next/standalone'), deployed)
      renameSync(app, `${app}-away`)
      try {
        await assertRouteWorks(deployed, ['server.js'])
      } finally {
        renameSync(`${app}-away`, app)
      }
    })
  }
})
