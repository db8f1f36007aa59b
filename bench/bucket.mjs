// A loopback S3 bucket named `bench` that takes writes. It starts with the files of some folders, which it never changes.
import { once } from 'node:events'
import { createReadStream, createWriteStream, readdirSync, rmSync, statSync } from 'node:fs'
import { createServer } from 'node:http'
import { join, relative } from 'node:path'
import { text } from 'node:stream/consumers'
import { pipeline } from 'node:stream/promises'
import { setTimeout as sleep } from 'node:timers/promises'
import { tempDir } from '../tests/support/temp.mjs'

const PAGE = 1000
const CHUNK_BYTES = 1 << 20

const xml = (response, status, body) => response.writeHead(status, { 'content-type': 'application/xml' }).end(body)
const refuse = (response, status, code) => xml(response, status, `<Error><Code>${code}</Code></Error>`)

class Bucket {
  /** The file on disk of each key. */
  #files = new Map()
  #keys
  #written = tempDir('bucket')
  #writes = 0
  /** The files of the parts of each upload. */
  #uploads = new Map()

  constructor(root, folders) {
    for (const folder of folders) {
      for (const entry of readdirSync(join(root, folder), { recursive: true, withFileTypes: true })) {
        const path = join(entry.parentPath ?? entry.path, entry.name)
        if (entry.isFile()) this.#files.set(relative(root, path), path)
      }
    }
    this.#keys = [...this.#files.keys()].sort()
  }

  async answer(request, response) {
    const { pathname, searchParams: query } = new URL(request.url, 'http://127.0.0.1')
    const key = decodeURIComponent(pathname).replace(/^\/bench\/?/, '')
    if (query.has('list-type')) return this.#list(query, response)
    if (query.has('uploads') || query.has('uploadId')) return this.#uploadStep(key, query, request, response)
    if (request.method === 'GET') return this.#get(key, request, response)
    if (request.method === 'PUT') return this.#put(key, await this.#receive(request), request, response)
    if (request.method !== 'DELETE') return refuse(response, 501, 'NotImplemented')
    if (this.#files.delete(key)) this.#keys.splice(this.#placeOf(key), 1)
    return response.writeHead(204).end()
  }

  close() {
    rmSync(this.#written, { recursive: true, force: true })
  }

  /** The place of the first key that is not less than this one. */
  #placeOf(key) {
    let low = 0
    for (let high = this.#keys.length; low < high; ) {
      const middle = (low + high) >> 1
      if (this.#keys[middle] < key) low = middle + 1
      else high = middle
    }
    return low
  }

  #etagOf(key) {
    return this.#files.has(key) ? `"${statSync(this.#files.get(key)).ino}"` : undefined
  }

  async #receive(body) {
    const path = join(this.#written, String(this.#writes++))
    await pipeline(body, createWriteStream(path))
    return path
  }

  #get(key, { headers }, response) {
    const path = this.#files.get(key)
    if (!path) return refuse(response, 404, 'NoSuchKey')
    const { size, mtime } = statSync(path)
    const [isRange, first, last] = /^bytes=(\d*)-(\d*)$/.exec(headers.range) ?? []
    const start = first ? Number(first) : Math.max(0, last ? size - last : 0)
    const end = first && last ? Math.min(size - 1, last) : size - 1
    if (isRange && start > end) return refuse(response, 416, 'InvalidRange')

    response.writeHead(isRange ? 206 : 200, {
      etag: this.#etagOf(key),
      'last-modified': mtime.toUTCString(),
      'content-length': end - start + 1,
      ...(isRange && { 'content-range': `bytes ${start}-${end}/${size}` }),
    })
    return size === 0
      ? response.end()
      : pipeline(createReadStream(path, { start, end, highWaterMark: CHUNK_BYTES }), response)
  }

  #put(key, path, { headers }, response, body = '') {
    const etag = this.#etagOf(key)
    if ((headers['if-none-match'] && etag) || (headers['if-match'] && headers['if-match'] !== etag)) {
      rmSync(path)
      return refuse(response, 412, 'PreconditionFailed')
    }
    if (!etag) this.#keys.splice(this.#placeOf(key), 0, key)
    this.#files.set(key, path)
    return response.writeHead(200, { etag: this.#etagOf(key) }).end(body)
  }

  async #uploadStep(key, query, request, response) {
    if (query.has('uploads')) {
      this.#uploads.set(key, [])
      return xml(response, 200, '<InitiateMultipartUploadResult><UploadId>u</UploadId></InitiateMultipartUploadResult>')
    }
    const parts = this.#uploads.get(key)
    if (!parts) return refuse(response, 404, 'NoSuchUpload')
    if (request.method === 'PUT') {
      parts[query.get('partNumber') - 1] = await this.#receive(request)
      return response.writeHead(200, { etag: '"part"' }).end()
    }

    await text(request)
    this.#uploads.delete(key)
    if (request.method === 'DELETE') return response.writeHead(204).end()
    const path = await this.#receive(async function* () {
      for (const part of parts) {
        yield* createReadStream(part, { highWaterMark: CHUNK_BYTES })
        rmSync(part)
      }
    })
    return this.#put(key, path, request, response, '<CompleteMultipartUploadResult></CompleteMultipartUploadResult>')
  }

  #list(query, response) {
    const prefix = query.get('prefix') ?? ''
    const after = query.get('continuation-token') ?? query.get('start-after') ?? ''
    const entries = []
    let last = ''
    let at = this.#placeOf(after < prefix ? prefix : `${after}\0`)
    while (this.#keys[at]?.startsWith(prefix) && entries.length < PAGE) {
      const key = this.#keys[at]
      const slash = query.get('delimiter') ? key.indexOf('/', prefix.length) : -1
      if (slash >= 0) {
        entries.push(`<CommonPrefixes><Prefix>${key.slice(0, slash + 1)}</Prefix></CommonPrefixes>`)
        last = `${key.slice(0, slash)}/~`
      } else {
        const { size, mtime } = statSync(this.#files.get(key))
        const facts = `<Size>${size}</Size><LastModified>${mtime.toISOString()}</LastModified>`
        entries.push(`<Contents><Key>${key}</Key>${facts}</Contents>`)
        last = key
      }
      at = this.#placeOf(`${last}\0`)
    }
    const ending = this.#keys[at]?.startsWith(prefix)
      ? `<IsTruncated>true</IsTruncated><NextContinuationToken>${last}</NextContinuationToken>`
      : '<IsTruncated>false</IsTruncated>'
    return xml(response, 200, `<ListBucketResult>${ending}${entries.join('')}</ListBucketResult>`)
  }
}

/** `folders` are relative to `root`, as the keys are. Each reply waits for `latencyMs`. */
export async function serveBucket(root, folders, latencyMs = 0) {
  const bucket = new Bucket(root, folders)
  const server = createServer(async (request, response) => {
    if (latencyMs) await sleep(latencyMs)
    // It fails when the client hangs up.
    await bucket.answer(request, response).catch(() => response.destroy())
  })
  server.keepAliveTimeout = 120_000
  await once(server.listen({ host: '127.0.0.1', port: 0, backlog: 4096 }), 'listening')
  const close = () => {
    server.close().closeAllConnections()
    bucket.close()
  }
  return { url: `http://127.0.0.1:${server.address().port}`, close }
}
