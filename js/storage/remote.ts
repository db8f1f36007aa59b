// A bucket, container or web host: what its answers mean for each thing that the engine asks.
import { LakeError } from '../errors.js'
import type { Access } from './authorize.js'
import {
  type Action,
  Backend,
  type Condition,
  CREATE_AND_SWAP,
  doubtful,
  type Forwarded,
  type Guarantee,
  type Reply,
  type Span,
} from './backend.js'
import { tooLarge } from './body.js'
import { deleteInBulk } from './bulk-delete.js'
import type { Answer, Transport } from './http.js'
import type { Location, Place } from './location.js'
import type { Operation, Subject } from './operation.js'
import { type File, isWebPage, readSpan, tagOf } from './ranges.js'
import { isBareDenial, isConditionFailure, lacksBucket } from './refusals.js'
import { isBrowser } from './runtime.js'
import { Sender, type Step, XML_BYTES } from './sender.js'
import { repeatableBlockList } from './services/azure.js'
import { freshQuery, isCachedMiss } from './services/cdn.js'

const KNOWN_BUCKETS = 1000

/** What probes have found, by bucket. Each `fetch` or `sign` of the caller's has its own, as it may lead elsewhere. */
const probed = new WeakMap<object, Map<string, Guarantee>>()

function actionOf({ method, query }: Forwarded): Action {
  if (method === 'GET') return 'list'
  if (method === 'DELETE') return 'abortUpload'
  if (method === 'PUT') return new URLSearchParams(query).get('comp') === 'blocklist' ? 'completeUpload' : 'writePart'
  return new URLSearchParams(query).has('uploads') ? 'beginUpload' : 'completeUpload'
}

export class Remote extends Backend {
  readonly dialect: Backend['dialect']
  readonly #sender: Sender
  readonly #transport: Transport
  #deletesInBulk = true

  /** `home` is unset for an origin that only the table's metadata names. */
  constructor(place: Place, access: Access, transport: Transport, home?: Location) {
    super()
    this.#sender = new Sender(place, access, transport, home)
    this.#transport = transport
    this.dialect = ({ s3: 's3', gcs: 's3', azure: 'azure', web: undefined } as const)[this.#sender.address.service]
  }

  get guarantee(): Guarantee | undefined {
    const { address, access } = this.#sender
    if (address.isFamiliar && !access.signer) return CREATE_AND_SWAP
    return probed.get(this.#route)?.get(address.base)
  }

  set guarantee(guarantee: Guarantee) {
    const known = probed.get(this.#route) ?? new Map()
    if (known.size >= KNOWN_BUCKETS) known.clear()
    probed.set(this.#route, known.set(this.#sender.address.base, guarantee))
  }

  get #route(): object {
    return this.#sender.access.signer ?? this.#transport.fetch ?? fetch
  }

  read(path: string, span: Span, operation: Operation): Promise<Reply> {
    const get: File['get'] = async (header, range, collect) => {
      const subject: Subject = { method: 'GET', path, ...(range && { range }) }
      const headers: Step['headers'] = header ? { range: header } : {}
      const answer = await this.#getPastCaches({ action: 'read', subject, headers, collect }, operation)
      if (answer.ok || answer.status === 416) return answer
      if ([404, 410].includes(answer.status) && !lacksBucket(answer)) return { outcome: 'missing' }
      if (isBareDenial(answer)) return doubtful(this.#sender.refusal(answer, subject))
      throw this.#sender.refusal(answer, subject)
    }
    const takesSuffix = this.dialect !== 'azure' && (!isBrowser || this.#sender.access.credentials !== undefined)
    return readSpan({ path, takesSuffix, wholeFiles: operation.call.wholeFiles, get }, span)
  }

  async list(folder: string): Promise<Reply> {
    const message = `${folder} cannot be listed over plain HTTP. Open it as s3://, gs:// or az:// if it is in a bucket`
    return doubtful(new LakeError('UNSUPPORTED', message))
  }

  async write(path: string, body: Uint8Array, condition: Condition, operation: Operation): Promise<Reply> {
    const conditions = this.#conditionHeaders(path, condition)
    const headers = { ...conditions, ...(this.dialect === 'azure' && { 'x-ms-blob-type': 'BlockBlob' }) }
    const subject: Subject = { method: 'PUT', path }
    const answer = await this.#sender.send({ action: 'write', subject, headers, body }, operation)
    if (answer.status === 200 && isWebPage(answer)) {
      throw new LakeError('UNSUPPORTED', `Cannot write ${path}: the host answers with an HTML page, as static hosts do`)
    }
    if (answer.ok) return tagOf(answer.headers)
    const isGone = answer.status === 404 && !condition.ifAbsent && !lacksBucket(answer)
    // Browsers and proxies repeat a request on a broken connection without telling, so any refusal may be ours.
    if (conditions && (isConditionFailure(answer) || isGone)) return { outcome: 'refused', maybeOurs: true }
    throw this.#sender.refusal(answer, subject)
  }

  async delete(path: string, operation: Operation): Promise<void> {
    const subject: Subject = { method: 'DELETE', path }
    const answer = await this.#sender.send({ action: 'delete', subject }, operation)
    if (!answer.ok && (answer.status !== 404 || lacksBucket(answer))) throw this.#sender.refusal(answer, subject)
  }

  async deleteBatch(paths: string[], operation: Operation): Promise<string[]> {
    if (!this.#deletesInBulk) return paths
    try {
      return await deleteInBulk(this.#sender, paths, operation)
    } catch (error) {
      if (!(error instanceof LakeError) || error.code === 'ABORTED') throw error
      // Stores without the call refuse it in many ways. Single deletes report a fault that they share.
      // A Worker's cap passes with its invocation.
      this.#deletesInBulk = error.code === 'LIMIT'
      return paths
    }
  }

  async forward(path: string, request: Forwarded, operation: Operation): Promise<Reply> {
    const action = actionOf(request)
    const { method } = request
    const subject: Subject = { method: action === 'list' ? 'LIST' : method, path }
    const headers = Object.fromEntries(request.headers.filter(([name]) => name === 'content-type'))
    // Not every server reads `+` in a query as a space.
    const query = request.query.replaceAll('+', '%20')
    let body = method === 'GET' || method === 'DELETE' ? undefined : request.body
    if (body && action === 'completeUpload' && this.dialect === 'azure') body = repeatableBlockList(body)

    const answer = await this.#sender.send({ action, method, subject, query, headers, body }, operation)
    if (action === 'list' && answer.ok && isWebPage(answer)) return this.list(path)
    if (!answer.ok) {
      const isNotOffered = isBareDenial(answer) || ([404, 405, 501].includes(answer.status) && !lacksBucket(answer))
      if (action === 'list' && isNotOffered) return doubtful(this.#sender.refusal(answer, subject))
      throw this.#sender.refusal(answer, subject)
    }
    if (!answer.body.isComplete) throw tooLarge(`The store's reply about ${path}`, XML_BYTES)
    const { etag } = tagOf(answer.headers)
    if (action === 'writePart' && this.dialect === 's3' && !etag) {
      throw new LakeError('NETWORK', `Cannot upload ${path} in parts: no ETag came back. Expose it in the CORS rule`)
    }
    // Azure needs none, but the engine's client asks for one.
    return { body: answer.body.slice(), etag: etag ?? '""' }
  }

  /** A "not found" from a CDN's cache may hide a new commit, so the file is asked for under a URL that no cache has. */
  async #getPastCaches(step: Step, operation: Operation): Promise<Answer> {
    const answer = await this.#sender.send(step, operation)
    if (!isCachedMiss(answer)) return answer
    const fresh = await this.#sender.send({ ...step, query: freshQuery() }, operation)
    // A signed URL may not survive the added parameter.
    return fresh.ok ? fresh : answer
  }

  #conditionHeaders(path: string, { ifAbsent, etag, generation }: Condition): Record<string, string> | undefined {
    if (!ifAbsent && !etag && !generation) return undefined
    const [name, value] =
      this.#sender.address.service === 'gcs'
        ? ['x-goog-if-generation-match', ifAbsent ? '0' : generation]
        : [ifAbsent ? 'if-none-match' : 'if-match', ifAbsent ? '*' : etag]
    if (value) return { [name]: value }
    const hidden = generation ? 'ETag' : 'x-goog-generation'
    throw new LakeError('NETWORK', `Cannot replace ${path} safely: no ${hidden} came back. Expose it in the CORS rule`)
  }
}
