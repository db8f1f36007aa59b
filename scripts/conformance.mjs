// node scripts/conformance.mjs [--read] RUNNER [ARGS…]: runs a Python conformance runner against the built package.
//   --read  gives the runner `lakelet/read` where it imports `lakelet`
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { main, root, run } from './lib/process.mjs'
import { ensurePython } from './lib/tools.mjs'

/** Installs in `folder` a package named lakelet, whose main entry point is that of `lakelet/read`. */
function installReadEntry(folder) {
  const { name, type, exports } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'))
  const installed = join(folder, 'node_modules', name)
  mkdirSync(installed, { recursive: true })
  writeFileSync(join(installed, 'package.json'), JSON.stringify({ name, type, exports: { '.': exports['./read'] } }))
  symlinkSync(join(root, 'dist'), join(installed, 'dist'))
}

await main(async () => {
  const onlyReads = process.argv[2] === '--read'
  const [runner, ...args] = process.argv.slice(onlyReads ? 3 : 2)
  const python = await ensurePython()
  const runIn = cwd => run(python, ['-B', resolve(root, runner), ...args], { cwd, stdio: 'inherit' })
  if (!onlyReads) return runIn(root)

  const folder = mkdtempSync(join(tmpdir(), 'lakelet-read-'))
  try {
    installReadEntry(folder)
    await runIn(folder)
  } finally {
    rmSync(folder, { recursive: true })
  }
})
