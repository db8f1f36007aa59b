// POST / stores a JSON array of events. GET /?user=ada&after=… gives a page of hers, and GET /total?user=ada their sum.
// LAKE is an R2 binding.
import { createTable, openTable, r2Store, sql } from 'lakelet'

const location = 'r2://lake/events'
const schema = { id: 'long not null', user: 'string', kind: 'string', amount: 'decimal(10,2)', ts: 'timestamp' }
const STATUS = { INVALID_ARGUMENT: 400, SCHEMA_MISMATCH: 400, NOT_FOUND: 404 }

async function openOrCreate(env) {
  const storage = { store: r2Store(env.LAKE) }
  try {
    return await openTable(location, { format: 'delta', storage })
  } catch (error) {
    if (error.code !== 'NOT_FOUND') throw error
  }
  return createTable(location, { format: 'delta', schema, storage }).catch(error => {
    if (error.code !== 'ALREADY_EXISTS') throw error
    return openTable(location, { format: 'delta', storage })
  })
}

let shared
let openingUntil = 0

// One request opens the table for its isolate. The others cannot await its promise, so they wait on their own timers.
async function events(env) {
  while (!shared && Date.now() < openingUntil) await scheduler.wait(10)
  if (shared) return shared
  openingUntil = Date.now() + 5000
  const table = await openOrCreate(env).finally(() => {
    openingUntil = 0
  })
  shared ??= { table, appender: table.appender({ autoCompact: true }) }
  return shared
}

async function answer(request, { table, appender }, ctx) {
  if (request.method === 'POST') {
    return appender.append(await request.json().catch(() => null), { waitUntil: work => ctx.waitUntil(work) })
  }

  const { pathname, searchParams } = new URL(request.url)
  const filter = sql`user = ${searchParams.get('user')}`
  await table.refresh()
  if (pathname === '/total') {
    const total = sql`SELECT count(*) AS events, sum(amount) AS amount FROM t WHERE ${filter}`
    return (await table.query(total, { json: true }).toArray())[0]
  }
  const after = searchParams.get('after')
  return table.scan({ filter, orderBy: ['ts desc', 'id desc'], limit: 50, after, json: true }).page()
}

export default {
  async fetch(request, env, ctx) {
    try {
      return Response.json(await answer(request, await events(env), ctx))
    } catch (error) {
      if (!STATUS[error.code]) throw error
      return Response.json({ error: error.message }, { status: STATUS[error.code] })
    }
  },

  // Deletes the small files that compaction has replaced, once they are a week old.
  async scheduled(_, env) {
    await (await events(env)).table.vacuum({ maxRequests: 900 })
  },
}
