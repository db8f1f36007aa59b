import assert from 'node:assert/strict'
import { readdirSync, readFileSync, utimesSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { createTable, openCatalog } from 'lakelet'
import { oracle } from '../support/oracle.mjs'
import { filesUnder, tempDir } from '../support/temp.mjs'

const CRAFT = fileURLToPath(new URL('craft.py', import.meta.url))

/** Gives the location of a table that craft.py wrote. */
export async function craft(table) {
  const location = tempDir('crafted')
  await oracle.run('import runpy\nrunpy.run_path(script)["craft"](location, **table)', {
    script: CRAFT,
    location,
    table,
  })
  return location
}

/** Gives each record of a table's manifests and lists an Avro block of its own, as some writers do. */
export const rewriteAvro = (location, { keepIds = true } = {}) =>
  oracle.run('import runpy\nrunpy.run_path(script)["rewrite_avro"](location, keepIds)', {
    script: CRAFT,
    location,
    keepIds,
  })

export const FORCED = { retainHours: 0, force: true }
export const DAY_MS = 86_400_000

/** A local table of ours, by default with one column. */
export async function create(options) {
  const location = tempDir('iceberg')
  return { location, table: await createTable(location, { format: 'iceberg', schema: { id: 'int' }, ...options }) }
}

/**
 * Runs Python with `catalog`, a pyiceberg catalog; `make(name)`, which makes a table at `location`; and `rows(*ids)`.
 * Gives what it returns.
 */
export const inCatalog = (location, code) =>
  oracle.run(
    `catalog = scratch_catalog(location, None)
rows = lambda *ids: pa.table({"id": pa.array(ids, pa.int32())})
make = lambda name="t": catalog.create_table(f"db.{name}", rows().schema, location=location)
${code}`,
    { location },
  )

/** Opens a table through a REST catalog that loads whichever metadata file `current()` names, and takes no commits. */
export async function throughCatalog(location, current) {
  async function fetch(url, { method }) {
    if (String(url).includes('/config')) return Response.json({})
    assert.equal(method, 'GET')
    const file = current()
    return new Response(`{"metadata-location":${JSON.stringify(file)},"metadata":${readFileSync(file)}}`)
  }
  const options = { type: 'rest', url: 'http://127.0.0.1:9', localFolder: location, storage: { fetch } }
  return (await openCatalog(options)).openTable('db.t')
}

/** Runs `body` on a device whose clock is off by `ms`. */
export async function withClockOff(ms, body) {
  const now = Date.now
  Date.now = () => now() + ms
  try {
    return await body()
  } finally {
    Date.now = now
  }
}

/** Dates files, by default all that the table has, so many days ago. */
export function age(location, days, names = filesUnder(location)) {
  const time = new Date(Date.now() - days * DAY_MS)
  for (const name of names) utimesSync(join(location, name), time, time)
}

/** Runs Python on `table`, a pyiceberg table, and publishes what it commits. */
export const pyiceberg = (location, code, variables) =>
  oracle.run(`table = iceberg_table(location)\n${code}\npublish_iceberg(table)`, { location, ...variables })

/** Gives what Python returns about `table`, a pyiceberg table. */
export const inspect = (location, code) => oracle.run(`table = iceberg_table(location)\n${code}`, { location })

export async function ids(table, filter) {
  const rows = await table.scan({ columns: ['id'], filter }).toArray()
  return rows.map(row => Number(row.id)).sort((a, b) => a - b)
}

export const keptFiles = async (table, filter) => (await table.scan({ filter }).plan()).files.kept

export const refuses = (promise, code, message) => assert.rejects(promise, { code, message })

export const metadataFiles = location =>
  readdirSync(join(location, 'metadata')).map(name => join(location, 'metadata', name))

/** Snapshot ids come out rounded. */
export function newestMetadata(location) {
  const version = readFileSync(join(location, 'metadata/version-hint.text'), 'utf8')
  return JSON.parse(readFileSync(join(location, `metadata/v${version}.metadata.json`), 'utf8'))
}

/** Runs Python on `metadata`, the newest metadata file's JSON, and stores the result in its place. */
export const editMetadata = (location, code) =>
  oracle.run(
    `import json, pathlib
path = pathlib.Path(iceberg_metadata(location, None))
metadata = json.loads(path.read_text())
${code}
path.write_text(json.dumps(metadata))`,
    { location },
  )

export const setHint = (location, text) => writeFileSync(join(location, 'metadata/version-hint.text'), text)

export const withIds = (...numbers) => numbers.map(id => ({ id }))
