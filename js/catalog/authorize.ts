// Signs a request to a catalog in.
import { instance } from '../engine/instance.js'
import { invalid } from '../options.js'
import { type Access, Secrets } from '../storage/access.js'
import type { HttpRequest } from '../storage/http.js'
import type { Operation } from '../storage/operation.js'

/** What an AWS signature holds for. */
interface Scope {
  service: string
  region: string
}

export interface Identity extends Pick<Access, 'headers' | 'token' | 'credentials'> {
  /** Goes with `credentials`. */
  scope?: Scope
}

export interface Authorized extends HttpRequest {
  secrets: Secrets
}

/** Gives all the headers, the signature's among them. */
async function signV4({ method, url, headers, body }: HttpRequest, keys: string[], { service, region }: Scope) {
  const fields = [method, url, service, region, ...keys, ...Object.entries(headers).flat()]
  const engine = await instance()
  const flat = engine.enter(glue => glue.signV4(fields, body ?? new Uint8Array(0)))
  if (!flat) throw engine.crash ?? invalid('The request cannot be signed: its URL or a header is not valid')
  const signed: Record<string, string> = {}
  for (let i = 0; i < flat.length; i += 2) signed[flat[i] as string] = flat[i + 1] as string
  return signed
}

export async function authorize(request: HttpRequest, identity: Identity, operation: Operation): Promise<Authorized> {
  const secrets = await Secrets.get(identity, operation)
  const url = new URL(request.url).href
  let headers = { ...identity.headers, ...request.headers }
  if (secrets.token) headers.authorization = `Bearer ${secrets.token}`
  if (identity.credentials && identity.scope) {
    headers = await signV4({ ...request, url, headers }, secrets.keys, identity.scope)
  }
  const confidential = Object.keys(headers).filter(name => !Object.hasOwn(request.headers, name))
  return { ...request, url, headers, confidential, secrets }
}
