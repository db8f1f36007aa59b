// A store in a Map, for tests that need many copies of a table and a say before each request. Its clock is `Date.now`.
//
//   const objects = new Map()
//   openTable('s3://bucket/t', { storage: { store: mapStore(objects, async ({ method, key }) => {}) } })
import { randomUUID } from 'node:crypto'

export function mapStore(objects, intercept = () => {}) {
  return {
    async get(key, { range }) {
      await intercept({ method: 'get', key })
      const object = objects.get(key)
      if (!object) return null
      const [start, end] = range?.suffix === undefined ? [range?.start, range?.end] : [-range.suffix]
      return { ...object, bytes: object.bytes.slice(start, end) }
    },
    async list(prefix) {
      await intercept({ method: 'list', key: prefix })
      const keys = [...objects.keys()].filter(key => key.startsWith(prefix)).sort()
      return { files: keys.map(key => ({ key, size: objects.get(key).size, modified: objects.get(key).modified })) }
    },
    async put(key, bytes, { ifAbsent, ifMatch }) {
      await intercept({ method: 'put', key })
      if ((ifAbsent && objects.has(key)) || (ifMatch && objects.get(key)?.etag !== ifMatch)) return null
      const etag = randomUUID()
      objects.set(key, { bytes: bytes.slice(), size: bytes.length, etag, modified: new Date(Date.now()) })
      return { etag }
    },
    async delete(key) {
      await intercept({ method: 'delete', key })
      objects.delete(key)
    },
  }
}
