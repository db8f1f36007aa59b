// One table of a REST catalog: carries the engine's requests there, and takes the way to its files from the replies.
import { LakeError } from '../errors.js'
import type { Access } from '../storage/access.js'
import { serviceOf } from '../storage/address.js'
import type { CatalogCall, Reply } from '../storage/backend.js'
import { headers, serviceUrl, signedRequest, token } from '../storage/checks.js'
import { normalize, placeOf } from '../storage/location.js'
import { type Operation, waitAsAsked } from '../storage/operation.js'
import { Secret } from '../storage/secret.js'
import {
  arrayOf,
  type CatalogReply,
  type CatalogRequest,
  Client,
  isDenied,
  type Json,
  objectOf,
  parse,
  rejection,
  stringOf,
} from './client.js'
import { expirationOf, type Places, type Vended, vendedAccess } from './places.js'
import { s3SettingsIn } from './s3-settings.js'

const DELEGATION = 'x-iceberg-access-delegation'
/** What to ask for, in turn. Gravitino refuses the list, and Polaris any request for a store without an STS. */
const DELEGATIONS = ['vended-credentials,remote-signing', 'vended-credentials', undefined]
const TABLE = '/v1/{prefix}/namespaces/{namespace}/tables/{table}'

/** What `/v1/config` said. */
export interface Server {
  url: string
  defaults: Json
  overrides: Json
  endpoints: unknown[]
}

export interface TableAddress {
  /** For messages. */
  name: string
  url: string
  /** The URL of its namespace's tables. */
  collection: string
  /** The members of a request to create it that the engine leaves out. */
  creation: { name: string; location?: string }
}

const delegationHeaders = (delegation: string | undefined) => (delegation ? { [DELEGATION]: delegation } : undefined)

const joined = (multiValued: unknown) =>
  Object.fromEntries(Object.entries(objectOf(multiValued)).map(([name, values]) => [name, [values].flat().join(',')]))

/** The storage credential with the longest prefix that covers `root`. */
function credentialFor(root: string, reply: Json): Json {
  const prefixOf = (credential: Json) => String(credential.prefix ?? '').replace(/^s3[an]\b/, 's3')
  const spelled = (prefix: string) => normalize(prefix) + (prefix.endsWith('/') ? '/' : '')
  const covers = (prefix: string) => `${root}/`.startsWith(placeOf(prefix).authority ? spelled(prefix) : prefix)
  const covering = arrayOf(reply['storage-credentials'])
    .map(objectOf)
    .filter(credential => covers(prefixOf(credential)))
  return objectOf(covering.sort((a, b) => prefixOf(b).length - prefixOf(a).length)[0]?.config)
}

/** Azure's settings end in the account's host, or in its name. */
function azureSetting(config: Json, name: string, root: string): unknown {
  const host = placeOf(root).authority.split('@')[1] ?? ''
  const names = [host, host.replace('.dfs.', '.blob.'), host.split('.')[0]].map(suffix => `${name}.${suffix}`)
  return [...names, name].map(key => config[key]).find(Boolean)
}

function vendedIn(config: Json, root: string): Vended {
  const dated = (value: unknown, ms: unknown) =>
    stringOf(value) ? { token: stringOf(value), expiration: expirationOf(ms) } : undefined
  const service = serviceOf(placeOf(root).scheme)
  if (service === 'gcs') return { token: dated(config['gcs.oauth2.token'], config['gcs.oauth2.token-expires-at']) }
  if (service === 'azure') {
    const expiry = azureSetting(config, 'adls.sas-token-expires-at-ms', root)
    return { sas: dated(azureSetting(config, 'adls.sas-token', root), expiry), token: dated(config['adls.token'], 0) }
  }
  if (service !== 's3' || !config['s3.access-key-id']) return {}
  const credentials = {
    accessKeyId: stringOf(config['s3.access-key-id']),
    secretAccessKey: stringOf(config['s3.secret-access-key']),
    sessionToken: stringOf(config['s3.session-token']),
    expiration: expirationOf(config['s3.session-token-expires-at-ms']),
  }
  return { credentials }
}

export class RestTable {
  readonly #server: Server
  readonly #address: TableAddress
  readonly #places: Places
  /** With the table's own token, if the catalog gave one. */
  #client: Client
  /** Renewed credentials are lost when places are opened again, so that is done only when the reply changes. */
  #lastOffer = ''
  /** What is asked of the catalog as a way to the files. */
  #delegation: string | undefined
  /** Set when the catalog has turned a commit away with `Retry-After`. */
  #pause: { until: number; error: LakeError } | undefined

  constructor(server: Server, address: TableAddress, places: Places) {
    this.#server = server
    this.#address = address
    this.#places = places
    this.#client = places.client
    const isUpToCaller = places.isSelfSufficient || Object.hasOwn(places.client.identity.headers ?? {}, DELEGATION)
    this.#delegation = isUpToCaller ? undefined : DELEGATIONS[0]
  }

  /** The engine judges each status but a denial. */
  async call(call: CatalogCall, sent: Uint8Array, operation: Operation): Promise<Reply> {
    // Passed on as text, since parsing would round 64-bit ids.
    const request = this.#request(call, new TextDecoder().decode(sent))
    const reply = await (call === 'commit' ? this.#commit(request, operation) : this.#delegated(request, operation))
    operation.unsure = false
    if (isDenied(reply.status)) throw rejection(request.action, reply)
    if (!reply.ok) {
      return {
        status: reply.status,
        body: [new TextEncoder().encode(JSON.stringify({ message: reply.reason || null }))],
      }
    }
    if (call !== 'commit') this.#follow(parse(reply.body) ?? {})
    return { status: reply.status, body: reply.body.slice() }
  }

  /** After a 503 the commit may have landed, so the engine looks before it sends it again. That repeat must wait. */
  async #commit(request: CatalogRequest, operation: Operation): Promise<CatalogReply> {
    const pause = this.#pause
    if (pause && pause.until > Date.now()) await waitAsAsked(pause.until - Date.now(), pause.error, operation.signal)
    const reply = await this.#client.send(request, operation)
    const isPaused = !reply.ok && reply.retryAfterMs > 0
    this.#pause = isPaused
      ? { until: Date.now() + reply.retryAfterMs, error: rejection(request.action, reply) }
      : undefined
    return reply
  }

  /** Sends a load or a create, and asks for less of a catalog that refuses what was asked of it. */
  async #delegated(request: CatalogRequest, operation: Operation): Promise<CatalogReply> {
    // A create gets a 400 for many other reasons.
    const mayBlameHeader = ({ status, reason }: CatalogReply) =>
      status === 400 && (request.method !== 'POST' || /delegation|vend|remote.signing/i.test(reason))

    let firstRefusal: CatalogReply | undefined
    for (const delegation of DELEGATIONS.slice(DELEGATIONS.indexOf(this.#delegation))) {
      const reply = await this.#places.client.send({ ...request, headers: delegationHeaders(delegation) }, operation)
      if (reply.ok) this.#delegation = delegation
      if (!mayBlameHeader(reply)) return reply
      firstRefusal ??= reply
    }
    return firstRefusal as CatalogReply
  }

  #request(call: CatalogCall, body: string): CatalogRequest {
    const { name, url, collection, creation } = this.#address
    if (call === 'load') return this.#load
    if (call === 'commit') return { action: `commit to the table ${name}`, method: 'POST', url, body, once: true }
    return {
      action: `create the table ${name}`,
      method: 'POST',
      url: collection,
      body: `${JSON.stringify(creation).slice(0, -1)},${body.slice(1)}`,
      once: JSON.parse(body)['stage-create'] !== true,
    }
  }

  get #load(): CatalogRequest {
    const { name, url } = this.#address
    return { action: `load the table ${name}`, url, headers: delegationHeaders(this.#delegation) }
  }

  #configOf(reply: Json, root: string): Json {
    const { defaults, overrides } = this.#server
    return { ...defaults, ...overrides, ...objectOf(reply.config), ...credentialFor(root, reply) }
  }

  #follow({ metadata, 'metadata-location': _, ...offer }: Json): void {
    const location = stringOf(objectOf(metadata).location)
    const text = JSON.stringify([location, offer])
    if (!location || text === this.#lastOffer) return
    const config = this.#configOf(offer, normalize(location))
    if (config['scan-planning-mode'] === 'server') {
      throw new LakeError('UNSUPPORTED', `The table ${this.#address.name} needs server-side scan planning`)
    }
    const { identity, transport } = this.#places.client
    const own = identity.token
    if (own && stringOf(objectOf(offer.config).token)) {
      const value = token(objectOf(offer.config).token, "The catalog's token for the table")
      this.#client = new Client(
        { ...identity, token: new Secret({ value, provide: next => own.get(next) }) },
        transport,
      )
    }
    const prefixes = arrayOf(offer['storage-credentials']).map(credential => String(objectOf(credential).prefix))
    const buckets = prefixes.filter(prefix => placeOf(prefix).authority && serviceOf(placeOf(normalize(prefix)).scheme))
    for (const root of [...(this.#places.isSelfSufficient ? [] : buckets), location].map(normalize)) {
      this.#places.open(root, this.#accessTo(root, offer))
    }
    this.#lastOffer = text
  }

  #accessTo(root: string, offer: Json): Access {
    const config = this.#configOf(offer, root)
    const service = serviceOf(placeOf(root).scheme)
    const { isSelfSufficient, router } = this.#places
    const ownEndpoint = router.options.access.endpoint
    const named = { s3: config['s3.endpoint'], gcs: config['gcs.service.host'] }[service as string]
    const isWanted = named && !ownEndpoint && !isSelfSufficient
    const endpoint = isWanted ? serviceUrl(named, "The catalog's storage endpoint") : undefined
    const addressing = { ...(service === 's3' && s3SettingsIn(config, ownEndpoint ?? endpoint)), endpoint }
    if (isSelfSufficient) return addressing

    const signsRemotely = String(config['s3.remote-signing-enabled']) === 'true' || 'remote-signing-config' in offer
    if (service === 's3' && signsRemotely) return { ...addressing, sign: this.#signer(config, offer) }

    const renew = async (operation: Operation) => {
      const url = `${this.#address.url}/credentials`
      const reply = this.#server.endpoints.includes(`GET ${TABLE}/credentials`)
        ? await this.#client.json({ ...this.#load, url }, operation)
        : await this.#places.client.json(this.#load, operation)
      return vendedIn(this.#configOf(reply, root), root)
    }
    return { ...addressing, ...vendedAccess(vendedIn(config, root), renew) }
  }

  #signerUrl(config: Json, isCurrent: boolean): string {
    const setting = (name: string) => stringOf(config[`signer.${name}`] ?? config[`s3.signer.${name}`])
    const [base, endpoint] = [setting('uri'), setting('endpoint')]
    if (!base && !endpoint && (isCurrent || this.#server.endpoints.includes(`POST ${TABLE}/sign`))) {
      return `${this.#address.url}/sign`
    }
    const path = endpoint?.replace(/^\//, '') ?? 'v1/aws/s3/sign'
    const url = /^https?:/.test(path) ? path : `${(base ?? this.#server.url).replace(/\/$/, '')}/${path}`
    return serviceUrl(url, "The catalog's signer")
  }

  #signer(config: Json, offer: Json): Access['sign'] {
    const settings = objectOf(offer['remote-signing-config'])
    const url = this.#signerUrl(config, 'remote-signing-config' in offer)
    const own = this.#places.router.options.access
    // The caller's credentials were given for the catalog's origin, so a signer elsewhere gets only the catalog's own.
    const given = stringOf(config.token)
    const identity =
      new URL(url).origin === new URL(this.#server.url).origin
        ? this.#client.identity
        : { token: given ? new Secret({ value: token(given, "The catalog's token for the table") }) : undefined }
    const extra = headers(joined(settings.headers), "The headers for the catalog's signer")
    const client = new Client({ ...identity, headers: { ...extra, ...identity.headers } }, this.#client.transport)

    return async ({ method, url: uri, headers: plain, path }, operation, region) => {
      const all = Object.entries({ ...plain, 'x-amz-content-sha256': 'UNSIGNED-PAYLOAD' })
      // The caller's own headers are meant for the store, which wants only Amazon's signed.
      const shown = all.filter(([name]) => name.startsWith('x-amz-') || !Object.hasOwn(own.headers ?? {}, name))
      const multiValued = Object.fromEntries(shown.map(([name, value]) => [name, [value]]))
      const body = JSON.stringify({ region, uri, method, headers: multiValued, properties: settings.properties })
      const reply = await client.json(
        { action: `have a request for ${path} signed`, method: 'POST', url, body },
        operation,
      )
      const signed = signedRequest({ url: reply.uri, headers: joined(reply.headers) }, "The catalog's signature")
      const { host: _, 'content-length': __, ...settable } = signed.headers ?? {}
      return { url: signed.url, headers: { 'x-amz-content-sha256': 'UNSIGNED-PAYLOAD', ...settable } }
    }
  }
}
