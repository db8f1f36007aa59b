// Requests to a catalog: signing in, retries, paging and errors.
import { type ErrorCode, LakeError } from '../errors.js'
import { isObject } from '../options.js'
import { type Body, collector, tooLarge } from '../storage/body.js'
import { type Answer, exchange, type HttpRequest, type Transport } from '../storage/http.js'
import { Call, type Operation, retrying, Transient, untilAborted } from '../storage/operation.js'
import { authorize, type Identity } from './authorize.js'

/** The engine's limit for a metadata file, which a reply may hold. */
const REPLY_BYTES = 128 << 20
const REASON_CHARS = 300
const MOST_PAGES = 100_000

const CODES: Record<number, ErrorCode> = {
  400: 'INVALID_ARGUMENT',
  404: 'NOT_FOUND',
  405: 'UNSUPPORTED',
  406: 'UNSUPPORTED',
  409: 'ALREADY_EXISTS',
  422: 'INVALID_ARGUMENT',
  501: 'UNSUPPORTED',
}

export type Json = Record<string, unknown>

export interface CatalogRequest {
  /** Completes "Cannot …". */
  action: string
  method?: HttpRequest['method']
  url: string
  query?: Record<string, string | undefined>
  headers?: Record<string, string>
  body?: string
  /** What the body holds that no message may repeat. */
  secrets?: string[]
  /** Must not be sent again once it may have taken effect. */
  once?: boolean
}

export interface CatalogReply {
  status: number
  ok: boolean
  body: Body
  /** The server's explanation of a failure, without secrets. */
  reason: string
  /** Zero if the server names no wait. */
  retryAfterMs: number
}

export const objectOf = (value: unknown): Json => (isObject(value) ? value : {})
export const arrayOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : [])
export const stringOf = (value: unknown) => (typeof value === 'string' && value ? value : undefined)

/** As SigV4 wants it. */
export const encodeStrictly = (text: string) =>
  encodeURIComponent(text).replace(/[!'()*]/g, mark => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`)

const withQuery = (url: string, query: string) => (query ? `${url}${url.includes('?') ? '&' : '?'}${query}` : url)

/** For messages and events, as a query may hold a secret. */
export const withoutQuery = (url: string) => url.replace(/\?.*/s, '')

export function parse(body: Body): Json | undefined {
  try {
    const value = JSON.parse(body.text)
    return isObject(value) ? value : undefined
  } catch {
    return undefined
  }
}

const LOST_SECRETS =
  'A redirect led to another origin, where credentials are not sent. Use the address that it leads to'

const isBusy = (status: number) => [408, 429].includes(status) || (status >= 500 && ![501, 505].includes(status))

/** How long a reply asks us to wait. A date is on the server's clock (RFC 9110, section 10.2.3). */
function retryAfterMs(headers: Headers): number {
  const after = headers.get('retry-after') ?? ''
  if (/^[\d.]+$/.test(after)) return Number(after) * 1000 || 0
  const now = Date.parse(headers.get('date') ?? '') || Date.now()
  return Math.max(0, Date.parse(after) - now) || 0
}

/** For a reply that asks for another try. */
function busy({ status, headers }: Answer, error: LakeError): Transient {
  return new Transient(error, { unsure: status >= 500 || status < 300, afterMs: retryAfterMs(headers) })
}

function reasonOf(body: Body, secrets: string[]): string {
  const { error, message } = parse(body) ?? {}
  const reason = stringOf(objectOf(error).message) ?? stringOf(message) ?? stringOf(error) ?? ''
  const hidden = secrets.flatMap(secret => [secret, ...secret.split(' ').slice(1)]).filter(Boolean)
  // Longest first, as a short one inside a long one would leave the rest of that unmatched.
  hidden.sort((a, b) => b.length - a.length)
  return hidden.reduce((text, secret) => text.replaceAll(secret, '…'), reason).slice(0, REASON_CHARS)
}

/** AWS Glue answers 400 for what other catalogs have a status for, and names the fault in a header or the body. */
function statusOf({ status, headers, body }: Answer): number {
  if (status !== 400) return status
  const { __type, error } = parse(body) ?? {}
  const names = [headers.get('x-amzn-errortype'), __type, objectOf(error).type].map(stringOf).join()
  if (/Throttl|TooManyRequests|RequestLimitExceeded/.test(names)) return 429
  return /ExpiredToken|AccessDenied/.test(names) ? 403 : status
}

export function rejection(action: string, { status, reason }: Pick<CatalogReply, 'status' | 'reason'>): LakeError {
  const what = `Cannot ${action}: the catalog answered HTTP ${status}${reason && ` (${reason})`}`
  if (status === 401 || status === 419) {
    return new LakeError(
      'ACCESS_DENIED',
      `${what}. The credentials are missing, wrong or expired: check the auth option`,
    )
  }
  if (status === 403) return new LakeError('ACCESS_DENIED', `${what}. Check the auth option, and what it is allowed`)
  return new LakeError(CODES[status] ?? 'NETWORK', what)
}

export const isDenied = (status: number) => [401, 403, 419].includes(status)

export class Client {
  constructor(
    readonly identity: Identity,
    readonly transport: Transport,
  ) {}

  /** Runs requests that are no part of a call of the engine. */
  async standalone<T>(signal: AbortSignal | undefined, run: (operation: Operation) => Promise<T>): Promise<T> {
    const call = new Call(this.transport)
    try {
      return await untilAborted(() => run(call.sharedOperation()), signal)
    } finally {
      call.close()
    }
  }

  /** Gives the first reply that another try would not change. */
  send(request: CatalogRequest, operation: Operation): Promise<CatalogReply> {
    const { action, method = 'GET', url, secrets = [], once } = request
    const path = withoutQuery(url)
    const query = Object.entries(request.query ?? {})
      .flatMap(([name, value]) => (value === undefined ? [] : `${name}=${encodeStrictly(value)}`))
      .join('&')
    const body = request.body === undefined ? undefined : new TextEncoder().encode(request.body)
    const headers = { ...(body && { 'content-type': 'application/json' }), ...request.headers }
    const plain = { method, url: withQuery(url, query), headers, body }
    let mayRenew = true
    const run = async () => {
      for (;;) {
        const signed = await authorize(plain, this.identity, operation)
        const collect = collector({ kind: 'whole', limit: REPLY_BYTES })
        const answer = await exchange(signed, this.transport, { method, path }, collect, operation)
        const { ok } = answer
        const status = statusOf(answer)
        if (ok && !answer.body.isComplete) {
          operation.unsure = true
          throw tooLarge(`The reply from ${path}`, REPLY_BYTES)
        }
        const given = ok ? '' : reasonOf(answer.body, [...secrets, ...signed.secrets.texts])
        const reason = answer.lostSecrets && isDenied(status) ? LOST_SECRETS : given
        const reply = { status, ok, body: answer.body, reason, retryAfterMs: retryAfterMs(answer.headers) }
        if (isBusy(status) && !(once && status >= 500)) throw busy(answer, rejection(action, reply))
        if (!(mayRenew && isDenied(status) && (await signed.secrets.renew(operation)))) return reply
        mayRenew = false
      }
    }
    return retrying(operation, this.transport, run, !once)
  }

  /** For a request that changes nothing, whatever its method. */
  async json(request: CatalogRequest, operation: Operation): Promise<Json> {
    const reply = await this.send(request, { ...operation })
    if (!reply.ok) throw rejection(request.action, reply)
    const value = parse(reply.body)
    if (value && !isObject(value.error)) return value
    throw new LakeError(
      'NETWORK',
      `Cannot ${request.action}: ${request.url} gave ${value ? 'an error as a success' : 'no JSON object'}. Check the catalog's url`,
    )
  }

  /** `paging` names the query parameter and the reply's member that hold the token, and the first token. */
  async pages(
    request: CatalogRequest,
    paging: { items: string; parameter: string; next: string; first?: string },
    operation: Operation,
  ): Promise<unknown[]> {
    const pages: unknown[][] = []
    const seen = new Set<string>()
    for (let token = paging.first; ; ) {
      const page = await this.json({ ...request, query: { ...request.query, [paging.parameter]: token } }, operation)
      pages.push(arrayOf(page[paging.items]))
      token = stringOf(page[paging.next])
      if (!token) return pages.flat()
      if (seen.has(token) || seen.add(token).size > MOST_PAGES) {
        throw new LakeError('NETWORK', `Cannot ${request.action}: the catalog's pages do not end`)
      }
    }
  }
}
