// One table of a REST catalog: carries the engine's requests there, and takes the way to its files from the replies.
import { LakeError } from '../errors.js'
import { serviceOf } from '../storage/address.js'
import type { Access } from '../storage/authorize.js'
import type { CatalogCall, Reply } from '../storage/backend.js'
import { headers, label, serviceUrl, signedRequest, token } from '../storage/checks.js'
import { normalize, placeOf } from '../storage/location.js'
import type { Operation } from '../storage/operation.js'
import { Secret } from '../storage/secret.js'
import {
  arrayOf,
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

const DELEGATION = { 'x-iceberg-access-delegation': 'vended-credentials,remote-signing' }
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

  constructor(server: Server, address: TableAddress, places: Places) {
    this.#server = server
    this.#address = address
    this.#places = places
    this.#client = places.client
  }

  /** The engine judges each status but a denial. */
  async call(call: CatalogCall, sent: Uint8Array, operation: Operation): Promise<Reply> {
    // Passed on as text, since parsing would round 64-bit ids.
    const request = this.#request(call, new TextDecoder().decode(sent))
    const reply = await (call === 'commit' ? this.#client : this.#places.client).send(request, operation)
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

  #request(call: CatalogCall, body: string): CatalogRequest {
    const { name, url, collection, creation } = this.#address
    if (call === 'load') return this.#load
    if (call === 'commit') return { action: `commit to the table ${name}`, method: 'POST', url, body, once: true }
    return {
      action: `create the table ${name}`,
      method: 'POST',
      url: collection,
      headers: this.#load.headers,
      body: `${JSON.stringify(creation).slice(0, -1)},${body.slice(1)}`,
      once: JSON.parse(body)['stage-create'] !== true,
    }
  }

  get #load(): CatalogRequest {
    const { name, url } = this.#address
    return { action: `load the table ${name}`, url, headers: this.#places.isSelfSufficient ? undefined : DELEGATION }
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
    const named = service === 's3' ? config['s3.region'] || config['client.region'] : undefined
    const region = named ? label(named, "The catalog's S3 region") : undefined
    if (this.#places.isSelfSufficient) return { region }
    const address = { s3: config['s3.endpoint'], gcs: config['gcs.service.host'] }[service as string]
    const isWanted = address && !this.#places.router.options.access.endpoint
    const addressing = {
      region,
      endpoint: isWanted ? serviceUrl(address, "The catalog's storage endpoint") : undefined,
    }
    const signsRemotely = String(config['s3.remote-signing-enabled']) === 'true' || 'remote-signing-config' in offer
    if (service === 's3' && signsRemotely) return { ...addressing, sign: this.#signer(config, offer, region) }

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

  #signer(config: Json, offer: Json, offeredRegion: string | undefined): Access['sign'] {
    const settings = objectOf(offer['remote-signing-config'])
    const url = this.#signerUrl(config, 'remote-signing-config' in offer)
    const own = this.#places.router.options.access
    const region = own.region ?? offeredRegion ?? 'us-east-1'
    // The caller's credentials were given for the catalog's origin, so a signer elsewhere gets only the catalog's own.
    const given = stringOf(config.token)
    const identity =
      new URL(url).origin === new URL(this.#server.url).origin
        ? this.#client.identity
        : { token: given ? new Secret({ value: token(given, "The catalog's token for the table") }) : undefined }
    const extra = headers(joined(settings.headers), "The headers for the catalog's signer")
    const client = new Client({ ...identity, headers: { ...extra, ...identity.headers } }, this.#client.transport)

    return async ({ method, url: uri, headers: plain, path }, operation) => {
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
