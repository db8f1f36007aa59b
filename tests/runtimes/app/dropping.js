// A Worker that drops a request in the middle of a write, as workerd does when a client goes away.
//
//   /TABLE?create=FORMAT
//   /TABLE?id=1&through=appender|handle    appends that row
//   …&dropAt=REGEXP[&after]                answers at the first `put` of such a key, or just after it, and so ends
//   /TABLE                                 gives the ids
import { createTable, openTable, r2Store } from 'lakelet'

const appenders = new Map()
let trap

function storageOf({ LAKE }) {
  async function put(key, ...rest) {
    const sprung = trap?.key.test(key) && trap
    if (!sprung) return LAKE.put(key, ...rest)
    trap = undefined
    if (sprung.isAfter) await LAKE.put(key, ...rest)
    sprung.isSprung = true
    return new Promise(() => {})
  }
  const get = (bucket, name) => (name === 'put' ? put : bucket[name].bind(bucket))
  return { store: r2Store(new Proxy(LAKE, { get })) }
}

async function answer({ pathname, searchParams: query }, env) {
  const location = `r2://lake${pathname}`
  const storage = storageOf(env)
  if (query.has('create')) {
    const table = await createTable(location, { format: query.get('create'), data: [{ id: 0 }], storage })
    await table.append([{ id: -1 }])
    appenders.set(pathname, table.appender({ maxRows: 3, maxDelayMs: 60_000 }))
    return null
  }
  const open = () => openTable(location, { storage })
  if (!query.has('id')) return (await (await open()).scan({ orderBy: 'id' }).toArray()).map(({ id }) => Number(id))

  const writer = query.get('through') === 'appender' ? appenders.get(pathname) : await open()
  if (!query.has('dropAt')) return writer.append([{ id: Number(query.get('id')) }])

  const own = { key: new RegExp(query.get('dropAt')), isAfter: query.has('after') }
  trap = own
  writer.append([{ id: Number(query.get('id')) }])
  while (!own.isSprung) await scheduler.wait(1)
  return 'dropped'
}

export default {
  fetch: async (request, env) => Response.json(await answer(new URL(request.url), env)),
}
