import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createTable } from 'lakelet'
import { filesUnder, tempDir } from '../support/temp.mjs'

export const SCHEMA = { id: 'int', v: 'string', seen: 'int', city: 'string' }

export const NO_FILLING = { 'hoodie.parquet.small.file.limit': '0' }
export const EVERYTHING = { retainHours: 0, force: true }

/** For {@link editProperties}: takes away what shows that lakelet made a table. */
export const AS_SPARK_MAKES_IT = { 'lakelet.table.id': null, 'hoodie.archivelog.folder': 'history' }

export const row = (id, v = 'first', seen = 1, city = 'Oslo') => ({ id, v, seen, city })

/** A table that is keyed by `id`, in a new folder unless a `location` is given. */
export async function newTable({ location = tempDir('hudi'), ...options } = {}) {
  const table = await createTable(location, { format: 'hudi', schema: SCHEMA, primaryKey: 'id', ...options })
  return { table, folder: location }
}

export const dataFiles = folder => filesUnder(folder).filter(path => path.endsWith('.parquet'))

/** Sets properties behind lakelet's back; `null` removes one. */
export function editProperties(folder, changes) {
  const path = join(folder, '.hoodie/hoodie.properties')
  const kept = readFileSync(path, 'utf8')
    .split('\n')
    .filter(line => line && !(line.split('=')[0] in changes))
  const added = Object.entries(changes).flatMap(([key, value]) => (value === null ? [] : `${key}=${value}`))
  writeFileSync(path, `${[...kept, ...added].join('\n')}\n`)
}

/** A store in memory. `before(method, key)` may wait or throw; so may `after`, once the store has acted. */
export function hookedStore(objects = new Map()) {
  const hooks = { objects, before() {}, after() {} }
  const methods = {
    get(key, { range }) {
      const object = objects.get(key)
      if (!object || !range) return object ?? null
      return {
        ...object,
        bytes: range.suffix ? object.bytes.slice(-range.suffix) : object.bytes.slice(range.start, range.end),
      }
    },
    list: prefix => ({
      files: [...objects]
        .filter(([key]) => key.startsWith(prefix))
        .map(([key, { size, modified }]) => ({ key, size, modified })),
    }),
    put(key, bytes, { ifAbsent, ifMatch } = {}) {
      if ((ifAbsent && objects.has(key)) || (ifMatch && objects.get(key)?.etag !== ifMatch)) return null
      const etag = crypto.randomUUID()
      objects.set(key, { bytes: bytes.slice(), size: bytes.length, etag, modified: new Date(Date.now()) })
      return { etag }
    },
    delete: key => void objects.delete(key),
  }
  const hooked = ([name, method]) => [
    name,
    async (key, ...rest) => {
      await hooks.before(name, key)
      const result = method(key, ...rest)
      await hooks.after(name, key)
      return result
    },
  ]
  return Object.assign(hooks, {
    storage: { store: Object.fromEntries(Object.entries(methods).map(hooked)) },
    keys: pattern => [...objects.keys()].filter(key => pattern.test(key)),
    text: key => new TextDecoder().decode(objects.get(key).bytes),
    write: (key, text) => methods.put(key, new TextEncoder().encode(text)),
  })
}
