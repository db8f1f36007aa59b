// A store in memory that lists as S3 does: in order, 1,000 keys to a page, and from a given key on. It logs each request,
// and keeps the right time when a test changes `Date.now`.

export function bucket({ startsAfter = true } = {}) {
  const objects = new Map()
  const requests = []
  let sorted

  function set(key, bytes) {
    if (!objects.has(key)) sorted = undefined
    objects.set(key, { key, bytes, size: bytes.length, etag: crypto.randomUUID(), modified: new Date() })
    return objects.get(key)
  }

  function page(prefix, { after = '', cursor = startsAfter ? after : '', recursive }) {
    sorted ??= [...objects.keys()].sort()
    const files = []
    const folders = new Set()
    let last
    for (const key of sorted.filter(key => key > cursor && key.startsWith(prefix))) {
      const folder = recursive ? '' : key.slice(0, key.indexOf('/', prefix.length) + 1)
      if (!folders.has(folder) && files.length + folders.size === 1000)
        return { files, folders: [...folders], cursor: last }
      if (folder) folders.add(folder)
      else files.push(objects.get(key))
      last = key
    }
    return { files, folders: [...folders] }
  }

  const log = (method, key, counts) => requests.push({ method, key, bytes: 0, keys: 0, ...counts })
  const store = {
    async get(key, { range }) {
      const object = objects.get(key)
      const bytes = object?.bytes.subarray(range?.suffix ? -range.suffix : range?.start, range?.end)
      log('get', key, { bytes: bytes?.length ?? 0 })
      return object ? { ...object, bytes } : null
    },
    async list(prefix, options) {
      const listed = page(prefix, options)
      log('list', prefix, { keys: listed.files.length + listed.folders.length })
      return listed
    },
    async put(key, bytes, { ifAbsent, ifMatch }) {
      log('put', key, { bytes: bytes.length })
      const isRefused = (ifAbsent && objects.has(key)) || (ifMatch && objects.get(key)?.etag !== ifMatch)
      return isRefused ? null : set(key, bytes.slice())
    },
    async delete(key) {
      log('delete', key)
      objects.delete(key)
      sorted = undefined
    },
  }

  return {
    objects,
    set,
    storage: { store },
    keys: pattern => [...objects.keys()].filter(key => pattern.test(key)).sort(),
    text: key => new TextDecoder().decode(objects.get(key).bytes),
    /** The requests since the last call. */
    take: () => requests.splice(0),
  }
}
