// Stores in memory, for the rules that no test server has. No request leaves the process.
//
//   const bucket = mockS3(request => …)   // the hook may answer in the bucket's place, or give nothing
//   await createTable('s3://lake/t', { format, data, storage: bucket.storage })
import { createHash } from 'node:crypto'

export const credentials = { accessKeyId: 'key', secretAccessKey: 'secret' }
export const md5 = bytes => createHash('md5').update(bytes).digest('base64')

export const fault = (status, code, { text = '', headers } = {}) =>
  new Response(`<Error><Code>${code}</Code><Message>${text}</Message></Error>`, { status, headers })

const escaped = text => text.replace(/[&<>]/g, mark => `&#${mark.charCodeAt(0)};`)
const unescaped = text => text.replaceAll('&lt;', '<').replaceAll('&gt;', '>').replaceAll('&amp;', '&')

/** Objects by key, each `{ bytes, etag, modified }`. */
class Objects extends Map {
  #writes = 0

  put(key, bytes = '') {
    const object = { bytes: Buffer.from(bytes), etag: `"${++this.#writes}"`, modified: new Date() }
    this.set(key, object)
    return object
  }

  holds(key, ifAbsent, ifMatch) {
    return !(ifAbsent && this.has(key)) && (!ifMatch || ifMatch === this.get(key)?.etag)
  }

  /** Sorted keys, and with a delimiter the folders in place of their keys. */
  listed(prefix, delimiter, after = '') {
    const names = [...this.keys()].filter(key => key.startsWith(prefix) && key > after).sort()
    const rolledUp = key => key.slice(0, key.indexOf('/', prefix.length) + 1 || undefined)
    return Array.from(new Set(delimiter ? names.map(rolledUp) : names), name => ({
      name,
      object: this.get(name),
      isFolder: delimiter && name !== prefix && name.endsWith('/'),
    }))
  }
}

/** `answer` plays the service. Each request is noted as `{ method, url, query, key, headers, body }`. */
function mockService(hook, answer) {
  const service = { objects: new Objects(), requests: [], hook }
  service.answer = request => answer(request, service.objects)
  service.fetch = async (target, { method, headers, body = new Uint8Array() }) => {
    const url = new URL(target)
    const path = url.host.startsWith('lake.') ? url.pathname.slice(1) : url.pathname.split('/').slice(2).join('/')
    const request = {
      method,
      url,
      query: url.searchParams,
      key: decodeURIComponent(path),
      headers,
      body: Buffer.from(body),
    }
    service.requests.push(request)
    return (await service.hook?.(request, service)) ?? service.answer(request)
  }
  return service
}

function answerForObject({ method, key, headers, body }, objects, refusal) {
  if (method === 'DELETE') {
    objects.delete(key)
    return new Response(null, { status: 204 })
  }
  if (method === 'PUT' && !objects.holds(key, headers['if-none-match'], headers['if-match'])) return refusal
  const object = method === 'PUT' ? objects.put(key, body) : objects.get(key)
  if (!object) return fault(404, 'NoSuchKey')
  return new Response(method === 'PUT' ? '' : object.bytes, { headers: { etag: object.etag } })
}

/** What a store that honours `Range` answers for an object. The mocks themselves always send all of it. */
export function rangeOf({ bytes, etag }, request) {
  const [isRange, first, last] = /^bytes=(\d*)-(\d*)$/.exec(request.headers.range) ?? []
  const start = first ? Number(first) : Math.max(0, last ? bytes.length - last : 0)
  const end = first && last ? Math.min(bytes.length, Number(last) + 1) : bytes.length
  const headers = new Headers({ etag, 'content-length': end - start })
  if (isRange) headers.set('content-range', `bytes ${start}-${end - 1}/${bytes.length}`)
  return { status: isRange ? 206 : 200, headers, bytes: bytes.subarray(start, end) }
}

/** A hook that makes a mock honour `Range`. */
export function serveRanges(request, { objects }) {
  const object = request.method === 'GET' && objects.get(request.key)
  if (!object) return
  const { bytes, ...init } = rangeOf(object, request)
  return new Response(bytes, init)
}

/** A page of an S3 listing. `ending` says what follows. */
export function s3Page(entries, ending = '<IsTruncated>false</IsTruncated>') {
  const element = ({ name, object, isFolder }) =>
    isFolder
      ? `<CommonPrefixes><Prefix>${escaped(name)}</Prefix></CommonPrefixes>`
      : `<Contents><Key>${escaped(name)}</Key><Size>${object.bytes.length}</Size>
         <LastModified>${object.modified.toISOString()}</LastModified></Contents>`
  return new Response(
    `<?xml version="1.0"?>\n<ListBucketResult>${ending}${entries.map(element).join('')}</ListBucketResult>`,
  )
}

/** The name of a request in S3's API. */
export function s3Call({ method, query }) {
  if (query.has('list-type')) return 'ListObjects'
  if (query.has('delete')) return 'DeleteObjects'
  if (query.has('uploads')) return 'CreateMultipartUpload'
  const inParts = { PUT: 'UploadPart', POST: 'CompleteMultipartUpload', DELETE: 'AbortMultipartUpload' }
  return (query.has('uploadId') ? inParts : { GET: 'GetObject', PUT: 'PutObject', DELETE: 'DeleteObject' })[method]
}

export const keysToDelete = ({ body }) =>
  Array.from(`${body}`.matchAll(/<Key>(.*?)<\/Key>/g), ([, key]) => unescaped(key))

export function mockS3(hook) {
  const parts = []
  const service = mockService(hook, (request, objects) => {
    const { query, key, headers, body } = request
    switch (s3Call(request)) {
      case 'ListObjects':
        return s3Page(objects.listed(query.get('prefix'), query.get('delimiter'), query.get('start-after') ?? ''))
      case 'DeleteObjects':
        if (headers['content-md5'] !== md5(body)) return fault(400, 'InvalidDigest')
        for (const doomed of keysToDelete(request)) objects.delete(doomed)
        return new Response('<DeleteResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/"/>')
      case 'CreateMultipartUpload':
        parts.length = 0
        return new Response('<InitiateMultipartUploadResult><UploadId>u</UploadId></InitiateMultipartUploadResult>')
      case 'UploadPart':
        parts[query.get('partNumber') - 1] = body
        return new Response('', { headers: { etag: '"part"' } })
      case 'CompleteMultipartUpload':
        objects.put(key, Buffer.concat(parts))
        return new Response('<CompleteMultipartUploadResult><ETag>"whole"</ETag></CompleteMultipartUploadResult>')
      default:
        return answerForObject(request, objects, fault(412, 'PreconditionFailed'))
    }
  })
  return Object.assign(service, { storage: { fetch: service.fetch, credentials, region: 'eu-west-1' } })
}

/** A page of an Azure listing. `more` is put into each blob's element. */
export function azurePage(entries, marker = '') {
  const element = ({ name, object, isFolder, more = '' }) =>
    isFolder
      ? `<BlobPrefix><Name>${escaped(name)}</Name></BlobPrefix>`
      : `<Blob><Name Encoded="true">${encodeURIComponent(name)}</Name>${more}<Properties>
         <Last-Modified>${object.modified.toUTCString()}</Last-Modified>
         <Content-Length>${object.bytes.length}</Content-Length></Properties></Blob>`
  const blobs = entries.map(element).join('')
  return new Response(
    `\ufeff<EnumerationResults><Blobs>${blobs}</Blobs><NextMarker>${marker}</NextMarker></EnumerationResults>`,
  )
}

/** Without blocks and batches, which Azurite has. */
export const mockAzure = hook =>
  mockService(hook, (request, objects) => {
    const { query } = request
    if (query.get('comp') === 'list') return azurePage(objects.listed(query.get('prefix'), query.get('delimiter')))
    if (query.has('comp')) return fault(400, 'UnsupportedQueryParameter')
    return answerForObject(request, objects, fault(409, 'PathAlreadyExists'))
  })

/** A Worker's binding. `hook(name, ...arguments)` runs before each call, and may throw. */
export function mockBinding(hook) {
  const objects = new Objects()
  const binding = { objects, calls: [], hook }
  const head = key => {
    const object = objects.get(key)
    return object ? { key, size: object.bytes.length, etag: object.etag, uploaded: object.modified } : null
  }
  const noted = methods => {
    const wrap =
      name =>
      async (...given) => {
        binding.calls.push(name)
        await binding.hook?.(name, ...given)
        return methods[name](...given)
      }
    return Object.fromEntries(Object.keys(methods).map(name => [name, wrap(name)]))
  }

  function get(key, { range = {} }) {
    const start = range.suffix ? -range.suffix : range.offset
    const bytes = objects.get(key)?.bytes.subarray(start, range.length && start + range.length)
    return bytes ? { ...head(key), arrayBuffer: async () => new Uint8Array(bytes).buffer } : null
  }
  function createMultipartUpload(key) {
    const parts = []
    return noted({
      uploadPart(partNumber, bytes) {
        parts[partNumber] = bytes
        return { partNumber, etag: 'part' }
      },
      async complete(named) {
        if (objects.has(key)) throw new Error('complete: The specified multipart upload does not exist. (10024)')
        objects.put(key, Buffer.concat(named.map(({ partNumber }) => parts[partNumber])))
        await binding.hook?.('completed')
      },
      abort() {},
    })
  }
  const methods = noted({
    head,
    get,
    createMultipartUpload,
    put: (key, bytes, { onlyIf = {} }) =>
      objects.holds(key, onlyIf.etagDoesNotMatch, onlyIf.etagMatches) ? objects.put(key, bytes) : null,
    delete: keys => [keys].flat().map(key => objects.delete(key)),
    list: ({ prefix }) => ({ objects: objects.listed(prefix).map(({ name }) => head(name)), delimitedPrefixes: [] }),
  })
  return Object.assign(binding, methods)
}
