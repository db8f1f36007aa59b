// Turns the `storage` option into checked settings. No message quotes a value, as it could be a secret.
import {
  anything,
  type Check,
  callback,
  checkOptions,
  classOf,
  expected,
  flag,
  invalid,
  isDate,
  listOf,
  observer,
  oneOf,
  recordOf,
  text,
  wholeFrom,
} from '../options.js'
import type { Access } from './access.js'
import { callHook } from './hooks.js'
import type { Transport } from './http.js'
import { type Location, parseLocation } from './location.js'
import type {
  Credentials,
  Encryption,
  RangeStorage,
  RequestEvent,
  SignedRequest,
  StorageOptions,
  Token,
} from './options.js'
import { Secret } from './secret.js'
import type { Store } from './store.js'
import { Throttle } from './throttle.js'

export interface Settings extends Transport {
  access: Access
  allow: Location[]
  store?: Store
  cache?: RangeStorage
  singleWriter?: boolean
}

function matching(pattern: RegExp, what: string): Check<string> {
  return (value, name) => {
    if (!pattern.test(text(value, name))) throw invalid(`${name} must be ${what}`)
    return value as string
  }
}

/** Safe as part of a host name. */
export const label = matching(/^[\w-]+$/, 'made of letters, digits and hyphens')
const secretText = matching(/^[!-~]+$/, 'ASCII text without spaces or line breaks')
const headerValue = matching(/^[\t -~]*$/, 'ASCII text on one line')

export const headers: Check<Record<string, string>> = (value, name) => {
  const given = classOf(value) === 'Headers' ? Object.fromEntries(value as Headers) : value
  const entries = Object.entries(recordOf(headerValue)(given, name))
  if (entries.some(([key]) => !/^[\w!#$%&'*+.^`|~-]+$/.test(key))) throw invalid(`${name} has an invalid header name`)
  return Object.fromEntries(entries.map(([key, item]) => [key.toLowerCase(), item]))
}

/** A whole address, which keeps its query and a trailing slash. */
export const wholeUrl: Check<string> = (value, name) => {
  const given = classOf(value) === 'URL' ? String(value) : text(value, name)
  const url = /^https?:\/\//i.test(given) && URL.canParse(given) ? new URL(given) : undefined
  if (!url || url.username || url.password)
    throw invalid(`${name} must be an http:// or https:// URL without a user name`)
  return url.origin + url.pathname + url.search
}

/** Gives the URL without a trailing slash. */
export const serviceUrl: Check<string> = (value, name) => {
  const given = classOf(value) === 'URL' ? String(value) : text(value, name)
  const url = /^https?:\/\//i.test(given) && URL.canParse(given) ? new URL(given) : undefined
  if (!url || url.username || url.password || url.search) {
    throw invalid(`${name} must be an http:// or https:// URL without a user name or query`)
  }
  return url.origin + url.pathname.replace(/\/+$/, '')
}

function members(value: unknown, name: string, what: string): Record<string, unknown> {
  if (typeof value !== 'object' || !value) throw expected(name, what, value)
  return value as Record<string, unknown>
}

function expiration(value: unknown, name: string): Date | undefined {
  if (value == null) return undefined
  // Text or a number is what a backend's JSON gives.
  const date = isDate(value) ? value : new Date(value as string)
  if (Number.isNaN(date.getTime())) throw expected(`${name}.expiration`, 'a Date', value)
  return date
}

/** Other members are ignored: the AWS SDK's providers add their own. */
export const keys: Check<Credentials> = (value, name) => {
  const given = members(value, name, '{ accessKeyId, secretAccessKey }')
  return {
    accessKeyId: secretText(given.accessKeyId, `${name}.accessKeyId`),
    secretAccessKey: secretText(given.secretAccessKey, `${name}.secretAccessKey`),
    sessionToken: given.sessionToken ? secretText(given.sessionToken, `${name}.sessionToken`) : undefined,
    expiration: expiration(given.expiration, name),
  }
}

export const token: Check<Token> = (value, name) => {
  const given = typeof value === 'string' ? { token: value } : members(value, name, 'a string or { token }')
  return { token: secretText(given.token, name), expiration: expiration(given.expiration, name) }
}

export const refreshable =
  <T extends { expiration?: Date }>(check: Check<T>): Check<Secret<T>> =>
  (value, name) =>
    Secret.fromOption(value, name, given => check(given, name))

/** Deno's and Bun's `fetch` would also read a `file:` URL. */
function httpUrl(given: string, name: string): string {
  const page = globalThis.location?.href
  const url = given && URL.canParse(given, page) ? new URL(given, page).href : ''
  if (!/^https?:/.test(url)) throw invalid(`${name} must be an http:// or https:// URL`)
  return url
}

export const signedRequest: Check<SignedRequest> = (value, name) => {
  const given = typeof value === 'string' || classOf(value) === 'URL' ? { url: value } : members(value, name, 'a URL')
  const url = given.url === undefined ? undefined : httpUrl(String(given.url), name)
  return { url, headers: headers(given.headers ?? {}, `${name}: headers`) }
}

const sign: Check<Access['sign']> = (value, name) => {
  const hook = callback<NonNullable<StorageOptions['sign']>>()(value, name)
  return async (request, operation) => {
    // Each try gets a copy, as a failed one may have changed its own.
    const signed = await callHook(name, () => hook({ ...request, headers: { ...request.headers } }), operation)
    return signedRequest(signed, `The result of ${name}`)
  }
}

const customerKey = matching(/^[A-Za-z\d+/]{43}=$/, '256 bits in base64')

export const encryption: Check<Encryption> = (value, name) => {
  const type = oneOf('s3', 'kms', 'customer')(members(value, name, '{ type, key? }').type, `${name}.type`)
  if (type === 'customer')
    return { type, key: checkOptions(name, value, { type: anything, key: customerKey }, ['key']).key }
  if (type === 'kms') return { type, key: checkOptions(name, value, { type: anything, key: secretText }).key }
  checkOptions(name, value, { type: anything })
  return { type }
}

/** Reads each entry as a table's location is read. */
function allowedLocations(entries: unknown[], hasStore: boolean): Location[] {
  return entries.map((entry, index) => {
    try {
      return parseLocation(entry, hasStore)
    } catch (error) {
      throw invalid(`storage: allow[${index}] is not a location. ${(error as Error).message}`)
    }
  })
}

const store: Check<Store> = (value, name) => {
  if (typeof (value as Store | null)?.get !== 'function') throw expected(name, 'an object with a get method', value)
  return value as Store
}

const cache: Check<RangeStorage> = (value, name) => {
  const { match, put } = Object(value)
  if (typeof match !== 'function' || typeof put !== 'function')
    throw expected(name, 'what `await caches.open(name)` gives', value)
  return value as RangeStorage
}

const STORAGE = {
  allow: listOf(anything),
  endpoint: serviceUrl,
  region: label,
  addressing: oneOf('path', 'virtual-hosted'),
  encryption,
  credentials: refreshable(keys),
  token: refreshable(token),
  sas: refreshable(token),
  account: label,
  sign,
  headers,
  fetch: callback<StorageOptions['fetch']>(),
  store,
  cache,
  singleWriter: flag,
  timeoutMs: wholeFrom(1),
  maxRetries: wholeFrom(0),
  concurrency: wholeFrom(1),
  onRequest: observer<RequestEvent>,
}

export function checkStorage(storage: unknown): Settings {
  const checked = checkOptions('storage', storage, STORAGE)
  const {
    allow = [],
    endpoint,
    region,
    addressing,
    encryption,
    credentials,
    token,
    sas,
    account,
    sign,
    headers,
    concurrency = 64,
    ...rest
  } = checked
  return {
    timeoutMs: 30_000,
    maxRetries: 10,
    ...rest,
    throttle: new Throttle(concurrency),
    allow: allowedLocations(allow, rest.store !== undefined),
    access: {
      endpoint,
      region,
      addressing,
      encryption,
      credentials,
      token,
      sas,
      account,
      sign,
      signer: (storage as StorageOptions)?.sign,
      headers,
    },
    reached: new Set(),
  }
}
