// The Worker of the soak. Each path runs one job, on a handle that all requests share.
import { memoryUsage, openTable } from '../../dist/workerd.js'

const tables = new Map()

const signalAfter = ms => (ms === undefined ? undefined : AbortSignal.timeout(ms))
const numbers = ({ id, v }) => ({ id: Number(id), v: Number(v) })

const jobs = {
  async open({ name, endpoint }) {
    tables.set(name, await openTable(`s3://bench/${name}`, { storage: { endpoint, region: 'us-east-1' } }))
  },
  async rows({ name, filter, columns }) {
    return (await tables.get(name).scan({ filter, columns }).toArray()).map(numbers)
  },
  async drain({ name, abortAfterMs }) {
    const scan = tables.get(name).scan({ signal: signalAfter(abortAfterMs) })
    for await (const _ of scan.stream());
  },
  async upsert({ name, rows, abortAfterMs }) {
    await tables.get(name).upsert(rows, { on: ['part', 'id'], whenMatched: 'patch', signal: signalAfter(abortAfterMs) })
  },
  memory: async () => memoryUsage(),
}

export default {
  async fetch(request) {
    const job = new URL(request.url).pathname.slice(1)
    const input = await request.json()
    if (job === 'stream') return new Response(tables.get(input.name).scan({ filter: input.filter }).stream())
    const outcome = await jobs[job](input).then(
      value => ({ value }),
      ({ code, message }) => ({ error: { code, message } }),
    )
    return Response.json(outcome)
  },
}
