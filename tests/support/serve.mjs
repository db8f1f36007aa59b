// A read-only loopback object store over a folder, which counts what clients ask for.
//
//   const server = await serve({ root, listing: true })   // S3: root's folders are buckets
//   await openTable('s3://bucket/t', { storage: { endpoint: server.url } })
//   node serve.mjs ROOT [--latency MS] [--listing] [--port N]
//
// GET /__stats returns stats() as JSON and GET /__reset zeroes it; neither is counted or delayed.
import { createReadStream, realpathSync } from 'node:fs'
import { readdir, stat } from 'node:fs/promises'
import { createServer } from 'node:http'
import { join, resolve, sep } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'

const PAGE = 1000

/**
 * @param {{root: string, latencyMs?: number, listing?: boolean, port?: number}} options
 *   `latencyMs` delays every response. `listing` enables path-style S3 ListObjectsV2.
 * @returns `{url, stats(), reset(), close()}`, where stats() gives `requests`, `bytes` (of
 *   response bodies), `peakConcurrency` and `rounds`: the longest chain of requests in which each
 *   started after the previous one ended. Rounds need some latency to mean anything: at 0 ms a
 *   request often ends before its parallel siblings arrive.
 */
export async function serve({ root, latencyMs = 0, listing = false, port = 0 }) {
  root = resolve(root)
  const zero = () => ({ requests: 0, bytes: 0, peakConcurrency: 0, rounds: 0, active: 0 })
  let counters = zero()
  const stats = () => {
    const { active, ...totals } = counters
    return totals
  }
  const reset = () => {
    counters = zero()
  }

  const server = createServer(async (req, res) => {
    res.setHeader('Access-Control-Allow-Origin', '*')
    res.setHeader('Access-Control-Expose-Headers', '*')
    if (req.url === '/__reset') reset()
    if (req.url === '/__reset' || req.url === '/__stats') {
      return res.setHeader('Content-Type', 'application/json').end(JSON.stringify(stats()))
    }

    // Requests in flight across a reset keep writing to the counters they began with.
    const c = counters
    const round = c.rounds + 1
    c.requests++
    c.peakConcurrency = Math.max(c.peakConcurrency, ++c.active)
    const endRound = () => {
      c.rounds = Math.max(c.rounds, round)
    }
    res.once('close', () => {
      c.active--
      endRound()
    })

    if (latencyMs) await sleep(latencyMs)
    const { status, headers, body } = await respond(req, root, listing).catch(errorResponse)
    res.writeHead(status, headers)
    if (!body || req.method === 'HEAD') return res.end()
    let unsent = headers['Content-Length']
    await pipeline(async function* () {
      for await (const chunk of body()) {
        c.bytes += chunk.length
        unsent -= chunk.length
        // The client may act on the last byte before the response closes here.
        if (unsent === 0) endRound()
        yield chunk
      }
    }, res).catch(() => {}) // The client hung up.
  })
  server.keepAliveTimeout = 120_000 // Clients may block on decoding for a long time.
  await new Promise((ok, fail) => server.once('error', fail).listen({ host: '127.0.0.1', port, backlog: 4096 }, ok))

  return {
    url: `http://127.0.0.1:${server.address().port}`,
    stats,
    reset,
    close: () =>
      new Promise(ok => {
        server.close(() => ok())
        server.closeAllConnections()
      }),
  }
}

async function respond(req, root, listing) {
  if (req.method === 'OPTIONS') {
    return {
      status: 204,
      headers: {
        'Access-Control-Allow-Methods': 'GET, HEAD',
        'Access-Control-Allow-Headers': req.headers['access-control-request-headers'] ?? '*',
        'Access-Control-Max-Age': 600,
      },
    }
  }
  if (req.method !== 'GET' && req.method !== 'HEAD') return s3Error(405, 'MethodNotAllowed')
  const { pathname, searchParams } = new URL(`http://127.0.0.1${req.url}`)
  const path = decodeURIComponent(pathname)
  if (!within(root, join(root, path))) return s3Error(403, 'AccessDenied')
  if (searchParams.get('list-type') !== '2') return getObject(join(root, path), req.headers.range)
  if (!listing) return s3Error(403, 'AccessDenied')
  return listObjects(root, path.split('/')[1], searchParams)
}

async function getObject(path, range = '') {
  const info = await stat(path)
  if (!info.isFile()) return s3Error(404, 'NoSuchKey')
  const headers = { 'Accept-Ranges': 'bytes', ETag: etag(info), 'Last-Modified': info.mtime.toUTCString() }
  let [status, start, end] = [200, 0, info.size - 1]
  // Like S3, ignore malformed and multiple ranges.
  const [, first, last] = /^bytes=(\d*)-(\d*)$/.exec(range) ?? []
  if ((first || last) && !(first && last && +last < +first)) {
    start = first ? +first : Math.max(0, info.size - last)
    if (first && last) end = Math.min(end, +last)
    if (start > end) return s3Error(416, 'InvalidRange', { 'Content-Range': `bytes */${info.size}` })
    status = 206
    headers['Content-Range'] = `bytes ${start}-${end}/${info.size}`
  }
  headers['Content-Length'] = end - start + 1
  return { status, headers, body: info.size > 0 && (() => createReadStream(path, { start, end })) }
}

async function listObjects(root, bucket, query) {
  const dir = join(root, bucket)
  if (!bucket || !(await stat(dir).catch(() => null))?.isDirectory()) return s3Error(404, 'NoSuchBucket')
  if (!/^\d+$/.test(query.get('max-keys') ?? '0')) return s3Error(400, 'InvalidArgument')
  const maxKeys = Math.min(PAGE, +(query.get('max-keys') ?? PAGE))
  const prefix = query.get('prefix') ?? ''
  const delimiter = query.get('delimiter') ?? ''
  const token = query.get('continuation-token') // The last key or common prefix of the previous page.
  const after = token ? Buffer.from(token, 'base64url') : Buffer.from(query.get('start-after') ?? '')

  const page = []
  let truncated = false
  for await (const key of walk(dir, '', prefix)) {
    const cut = delimiter ? key.indexOf(delimiter, prefix.length) : -1
    const name = cut < 0 ? key : key.slice(0, cut + delimiter.length)
    if (Buffer.compare(Buffer.from(token ? name : key), after) <= 0 || name === page.at(-1)?.name) continue
    if (page.length === maxKeys) {
      truncated = maxKeys > 0
      break
    }
    page.push({ name, isPrefix: cut >= 0 })
  }

  const contents = await Promise.all(
    page
      .filter(e => !e.isPrefix)
      .map(async ({ name }) => {
        const info = await stat(join(dir, name))
        const fields = { Key: name, LastModified: info.mtime.toISOString(), ETag: etag(info), Size: info.size }
        return `<Contents>${tags(fields)}</Contents>`
      }),
  )
  const prefixes = page.filter(e => e.isPrefix).map(e => `<CommonPrefixes>${tags({ Prefix: e.name })}</CommonPrefixes>`)
  const head = tags({
    Name: bucket,
    Prefix: prefix,
    Delimiter: delimiter || null,
    MaxKeys: maxKeys,
    KeyCount: page.length,
    IsTruncated: truncated,
    NextContinuationToken: truncated ? Buffer.from(page.at(-1).name).toString('base64url') : null,
  })
  const xmlns = 'http://s3.amazonaws.com/doc/2006-03-01/'
  return xml(
    200,
    `<ListBucketResult xmlns="${xmlns}">${head}${contents.join('')}${prefixes.join('')}</ListBucketResult>`,
  )
}

/** Yields the keys that start with `prefix` in UTF-8 byte order, skipping folders that hold none. */
async function* walk(dir, base, prefix) {
  const keys = (await readdir(join(dir, base), { withFileTypes: true }))
    .map(entry => Buffer.from(base + entry.name + (entry.isDirectory() ? '/' : '')))
    .sort(Buffer.compare)
    .map(String)
  for (const key of keys) {
    if (!key.endsWith('/')) {
      if (key.startsWith(prefix)) yield key
    } else if (key.startsWith(prefix) || prefix.startsWith(key)) {
      yield* walk(dir, key, prefix)
    }
  }
}

const within = (root, path) => (path + sep).startsWith(join(root, sep))
const etag = info => `"${info.size.toString(16)}-${Math.floor(info.mtimeMs).toString(16)}"`
const ENTITIES = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;', "'": '&apos;', '\r': '&#13;' }
const tags = fields =>
  Object.entries(fields)
    .filter(([, value]) => value !== null)
    .map(([name, value]) => `<${name}>${String(value).replace(/[&<>"'\r]/g, ch => ENTITIES[ch])}</${name}>`)
    .join('')

function xml(status, text, headers) {
  const bytes = Buffer.from(`<?xml version="1.0" encoding="UTF-8"?>\n${text}`)
  return {
    status,
    headers: { 'Content-Type': 'application/xml', 'Content-Length': bytes.length, ...headers },
    body: () => [bytes],
  }
}

const s3Error = (status, Code, headers) => xml(status, `<Error>${tags({ Code })}</Error>`, headers)

function errorResponse(error) {
  if (error.code === 'ENOENT' || error.code === 'ENOTDIR') return s3Error(404, 'NoSuchKey')
  return error instanceof URIError ? s3Error(400, 'InvalidURI') : s3Error(500, 'InternalError')
}

if (process.argv[1] && realpathSync(process.argv[1]) === fileURLToPath(import.meta.url)) {
  const {
    values,
    positionals: [root = '.'],
  } = parseArgs({
    allowPositionals: true,
    options: {
      latency: { type: 'string', default: '0' },
      listing: { type: 'boolean' },
      port: { type: 'string', default: '0' },
    },
  })
  console.log((await serve({ root, latencyMs: +values.latency, listing: values.listing, port: +values.port })).url)
}
