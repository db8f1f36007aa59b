// Adds the secrets that were given for a request's origin.
import { instance } from '../engine/instance.js'
import { invalid } from '../options.js'
import type { Addressing } from './address.js'
import type { HttpRequest } from './http.js'
import type { Operation } from './operation.js'
import type { Credentials, SignedRequest, SignRequest, Token } from './options.js'
import type { Secret } from './secret.js'
import type { S3Encryption } from './services/s3.js'

export interface Access extends Addressing {
  credentials?: Secret<Credentials>
  /** Used from when the store refuses an unsigned request. */
  credentialsOnDemand?: Secret<Credentials>
  token?: Secret<Token>
  sas?: Secret<Token>
  sign?: (request: SignRequest, operation: Operation, region?: string) => Promise<SignedRequest>
  /** The caller's own function behind `sign`. */
  signer?: object
  headers?: Record<string, string>
  query?: string
  encryption?: S3Encryption
  /** `region` is only where to start, and S3's redirect to another is followed. */
  followsRegion?: boolean
}

export interface Scope {
  service: string
  region: string
  /** S3 takes a payload without its hash, which saves a pass over every upload. */
  hashesBody: boolean
}

export interface Authorized extends HttpRequest {
  /** What no message may repeat. */
  secrets: string[]
  /** After a rejection: tells whether there are now other credentials to try. */
  renew(): Promise<boolean>
}

export const isSigned = ({ credentials, token, sas, sign }: Access) => Boolean(credentials ?? token ?? sas ?? sign)

export const withQuery = (url: string, query: string | undefined) =>
  query ? `${url}${url.includes('?') ? '&' : '?'}${query.replace(/^\?/, '')}` : url

/** A SAS may name an `api-version` too, and Azure refuses a parameter that comes twice. */
function withSas(url: string, sas: string | undefined): string {
  return withQuery(
    url,
    url.includes('&api-version=') ? sas?.replace(/^\??api-version=[^&]*&?|&api-version=[^&]*/, '') : sas,
  )
}

async function signV4({ method, url, headers, body }: HttpRequest, keys: Credentials, scope: Scope) {
  const { accessKeyId, secretAccessKey, sessionToken = '' } = keys
  // A proxy or a runtime may change other headers on the way, and only these have to be signed.
  const covered = Object.entries(headers).filter(([name]) => /^(x-amz-|if-|content-md5)/.test(name))
  const fields = [method, url, scope.service, scope.region, accessKeyId, secretAccessKey, sessionToken]
  const payload = scope.hashesBody ? (body ?? new Uint8Array(0)) : undefined
  const engine = await instance()
  const signed = engine.enter(glue => glue.signV4([...fields, ...covered.flat()], payload))
  if (!signed) throw engine.crash ?? invalid('The request cannot be signed: its URL or a header is not valid')
  const added: Record<string, string> = {}
  for (let i = 0; i < signed.length; i += 2)
    if (signed[i] !== 'host') added[signed[i] as string] = signed[i + 1] as string
  return added
}

/** `scope` is given where the service takes AWS signatures. */
export async function authorize(
  request: HttpRequest,
  access: Access,
  { path, scope }: { path: string; scope?: Scope },
  operation: Operation,
): Promise<Authorized> {
  const secrets = Object.values(access.headers ?? {})
  const renewals: (() => Promise<boolean>)[] = []
  const use = async <T extends { expiration?: Date }>(secret: Secret<T>) => {
    const value = await secret.get(operation)
    secrets.push(...Object.values(value).filter(item => typeof item === 'string'))
    renewals.push(() => secret.replace(value, operation))
    return value
  }

  const headers = { ...access.headers, ...request.headers }
  let url = withSas(request.url, access.query)
  if (access.sas) url = withSas(url, (await use(access.sas)).token)
  url = new URL(url).href
  if (access.token) headers.authorization = `Bearer ${(await use(access.token)).token}`
  if (access.sign) {
    const toSign = { method: request.method, url, headers: { ...headers }, path }
    const signed = await access.sign(toSign, operation, scope?.region)
    if (signed.url && new URL(signed.url).origin !== new URL(url).origin) {
      for (const name of [...Object.keys(access.headers ?? {}), 'authorization']) delete headers[name]
    }
    url = signed.url ?? url
    Object.assign(headers, signed.headers)
  } else if (access.credentials && scope) {
    Object.assign(headers, await signV4({ ...request, url, headers }, await use(access.credentials), scope))
  }
  const isConfidential = (name: string) => !Object.hasOwn(request.headers, name) || request.confidential?.includes(name)
  const confidential = Object.keys(headers).filter(isConfidential)
  const renew = async () => (await Promise.all(renewals.map(renewal => renewal()))).includes(true)
  return { ...request, url, headers, confidential, secrets, renew }
}
