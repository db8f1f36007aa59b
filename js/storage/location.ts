// Locations as callers write them, and paths as the engine does: `scheme://authority/key`, with a literal key.
import { LakeError } from '../errors.js'
import { classOf, expected, invalid, text } from '../options.js'
import { isAzureHost } from './services/azure.js'
import type { Store } from './store.js'

export interface Location {
  root: string
  /** Goes with each request to the root's origin. */
  query?: string
  /** An HTTP root as it was written, since decoding loses `%2F`. */
  url?: string
}

export interface Place {
  scheme: string
  authority: string
  key: string
}

export interface FileSystem {
  /** A path or `file:` URL as an absolute key. */
  resolve(location: string): string
  /** Keys are absolute paths without their first slash. No symbolic link may lead out of `folders`. */
  store(root: string, folders: () => string[]): Store
}

export const platform: { fileSystem?: FileSystem } = {}

const SCHEMES = 's3, gs, az, abfss, https, http, file, memory and opfs'
const ALIASES = new Map([
  ['s3a', 's3'],
  ['s3n', 's3'],
  ['gcs', 'gs'],
])

export function placeOf(path: string): Place {
  const [, scheme = '', authority = '', key = ''] = /^([a-z][a-z\d+.-]*):\/\/([^/]*)\/?(.*)$/is.exec(path) ?? []
  return { scheme: scheme.toLowerCase(), authority, key }
}

/** The spelling that `normalize` in `src/io/path.rs` gives. */
export function normalize(path: string): string {
  let { scheme, authority, key } = placeOf(path.replace(/^(?:file:)?\/(?!\/)/i, 'file:///'))
  if (/^(abfss?|wasbs?|az|azure)$/.test(scheme)) {
    scheme = authority.includes('@') ? 'abfss' : 'az'
    authority = authority.replace('.blob.', '.dfs.')
  }
  if (scheme === 'file' && authority === 'localhost') authority = ''
  key = key.replace(/\/+$/, '')
  return `${ALIASES.get(scheme) ?? scheme}://${authority}${key && `/${key}`}`
}

export const isBelow = (root: string, path: string) => path === root || path.startsWith(`${root}/`)

export const climbs = (key: string) => /(^|[/\\])\.\.?([/\\]|$)/.test(key)

export const unknownScheme = (scheme: string) =>
  new LakeError('UNSUPPORTED', `Locations that start with ${scheme}:// need storage.store. Built in are ${SCHEMES}`)

function decode(encoded: string): string {
  try {
    return decodeURIComponent(encoded)
  } catch {
    throw invalid('The location has a % that starts no valid escape. Write it as %25')
  }
}

function webLocation(given: string, base?: string): Location {
  if (!URL.canParse(given, base)) throw invalid('The location is not a valid URL')
  const url = new URL(given, base)
  if (url.username || url.password) throw invalid('The location holds a user name. Use storage.headers to sign in')
  const path = url.pathname.replace(/\/+$/, '')
  const query = url.search.slice(1)
  const [, container, key = ''] = /^\/([^/]+)(.*)$/.exec(path) ?? []
  if (container && url.protocol === 'https:' && isAzureHost(url.host)) {
    return { root: normalize(`abfss://${container}@${url.host}${decode(key)}`), query }
  }
  return { root: url.origin + decode(path), query, url: url.origin + path }
}

function fileLocation(given: string): Location {
  if (platform.fileSystem) return { root: normalize(`file:///${platform.fileSystem.resolve(given)}`) }
  const page = globalThis.location?.href
  if (page?.startsWith('http') && !/^file:/i.test(given)) return webLocation(given, page)
  throw new LakeError('UNSUPPORTED', 'There is no file system here. Give a URL, or a folder through folderStore')
}

export function parseLocation(location: unknown, hasStore: boolean): Location {
  const parsed = locationOf(location, hasStore)
  if (climbs(parsed.root)) throw invalid('The location has a segment . or .., which stores do not agree on')
  return parsed
}

function locationOf(location: unknown, hasStore: boolean): Location {
  const isUrl = classOf(location) === 'URL'
  if (!isUrl && typeof location !== 'string') throw expected('location', 'a string or a URL', location)
  const given = text(String(location), 'location')
  // What `path.join` makes of a URL. Taken as a path, it would put a table in a local folder named `s3:`.
  const [, mangled] = /^(?!file:)([a-z][a-z\d]+):\/(?!\/)/i.exec(given) ?? []
  if (mangled) throw invalid(`The location needs two slashes after ${mangled}:`)
  const { scheme, authority } = placeOf(given)
  if (hasStore && !scheme) return { root: normalize(`store://local/${given.replace(/^(\.?\/|\.$)+/, '')}`) }
  if (!given) throw invalid('The location is empty')
  if (scheme === 'http' || scheme === 'https') return webLocation(given)
  if (!scheme || (scheme === 'file' && !hasStore)) return fileLocation(given)
  if (!authority && scheme !== 'file') throw invalid(`The location needs a name after ${scheme}://`)
  if (/:.*@/.test(authority)) throw invalid('The location holds a password. Use storage.credentials')
  const [path = '', ...query] = given.split('?')
  return { root: normalize(isUrl ? decode(path) : path), query: query.join('?') }
}

/** A root as callers write it: where that is a URL, with the characters escaped that would end or change its path. */
export function spell({ root, url }: Location): string {
  if (url && /%2f/i.test(url)) return url
  return /^(file|https?):/.test(root) ? root.replace(/[%?#\\]/g, encodeURIComponent) : root
}

const isWeb = (root: string) => /^https?:/.test(root)

/** A task's root has a literal key, unless it is on the web, where that could not hold `%2F`. */
export const taskRoot = (location: Location) => (isWeb(location.root) ? spell(location) : location.root)

export function parseTaskRoot(root: string): Location {
  if (!placeOf(root).scheme) throw invalid("The task's root is not one that plan() gives")
  return isWeb(root) ? webLocation(root) : { root: normalize(root) }
}
