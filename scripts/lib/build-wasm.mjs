// Compiles the crate into dist/lakelet.wasm and dist/engine/glue.js.
import { createHash } from 'node:crypto'
import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs'
import { join, resolve } from 'node:path'
import { root, run, say } from './process.mjs'
import { ensureBindgen, ensureClang, ensureRust, TARGET } from './toolchain.mjs'
import { toolsFolder } from './tools.mjs'

const SOURCES = ['Cargo.toml', 'Cargo.lock', '.cargo', 'src', 'scripts/crc-fast', 'scripts/lib/build-wasm.mjs']
const KEPT_BUILDS = 4
const dist = join(root, 'dist')

function filesOf(path) {
  const stats = statSync(join(root, path), { throwIfNoEntry: false })
  if (!stats?.isDirectory()) return stats ? [path] : []
  const names = readdirSync(join(root, path)).filter(name => name !== 'target' && name !== 'Cargo.lock')
  return names.sort().flatMap(name => filesOf(`${path}/${name}`))
}

/** Names the release build of the present sources. Unlike cargo's own check, it holds across checkouts. */
export function sourceDigest() {
  const hash = createHash('sha256')
  for (const path of SOURCES.flatMap(filesOf)) hash.update(`${path}\0`).update(readFileSync(join(root, path)))
  return hash.digest('hex').slice(0, 16)
}

async function compile(profile, out) {
  await ensureRust()
  await ensureClang()
  say(profile === 'release' ? 'Compiling the engine to wasm (several minutes)' : 'Compiling the engine to debug wasm')
  // Only the cdylib: with an rlib beside it, cargo would leave out link-time optimisation.
  const args = ['rustc', '--lib', '--crate-type', 'cdylib', '--target', TARGET, '--profile', profile]
  await Promise.all([run('cargo', args), ensureBindgen()])

  const built = resolve(root, process.env.CARGO_TARGET_DIR ?? 'target', TARGET, profile === 'dev' ? 'debug' : profile)
  const bound = join(built, 'bindgen')
  const flags = ['--target', 'no-modules', '--no-typescript', '--out-dir', bound]
  // Stripped here, because cargo would also drop the list of features that wasm-bindgen reads.
  if (profile === 'release') flags.push('--remove-name-section', '--remove-producers-section')
  await run('wasm-bindgen', [...flags, join(built, 'lakelet.wasm')])

  // A function around the glue gives each instance its own state, so that a crashed one can be replaced.
  const glue = readFileSync(join(bound, 'lakelet.js'), 'utf8')
  mkdirSync(join(out, 'engine'), { recursive: true })
  writeFileSync(join(out, 'engine/glue.js'), `export function createGlue() {\n${glue}\nreturn wasm_bindgen\n}\n`)
  cpSync(join(bound, 'lakelet_bg.wasm'), join(out, 'lakelet.wasm'))
}

function forgetOldBuilds(cache) {
  const builds = readdirSync(cache).map(name => join(cache, name))
  builds.sort((a, b) => statSync(b).mtimeMs - statSync(a).mtimeMs)
  for (const build of builds.slice(KEPT_BUILDS)) rmSync(build, { recursive: true })
}

export const buildDevWasm = () => compile('dev', dist)

export async function buildReleaseWasm() {
  const cache = join(toolsFolder, 'wasm')
  const build = join(cache, sourceDigest())
  if (existsSync(build)) {
    say('The engine is unchanged: reusing its wasm')
  } else {
    const partial = `${build}.${process.pid}`
    await compile('release', partial)
    if (!existsSync(build)) renameSync(partial, build)
    forgetOldBuilds(cache)
  }
  cpSync(build, dist, { recursive: true })
}
