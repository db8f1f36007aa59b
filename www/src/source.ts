// Where a table is and how to reach it. Keys live in these objects only, and so only in memory.
import type { CatalogOptions, Credentials, Format } from 'lakelet'

export interface Access {
  endpoint?: string
  region?: string
  credentials?: Credentials
  /** Never taken from a link, which could send the reader's keys to a stranger's choice of files. */
  allow?: string[]
}

export interface CatalogSource {
  url: string
  warehouse?: string
  prefix?: string
  auth?: CatalogOptions['auth']
}

export interface TableSource {
  /** A URL, a table's name in `catalog`, or the name of the folder that `files` came from. */
  location: string
  access?: Access
  catalog?: CatalogSource
  files?: Map<string, Blob>
}

/** Where the page keeps tables. Browsers offer no storage to a page that is served without TLS. */
export const HOME = `${globalThis.navigator?.storage ? 'opfs' : 'memory'}://tables`

export const SAMPLES: Record<string, Format> = {
  flights_delta: 'delta',
  flights_iceberg: 'iceberg',
  flights_hudi: 'hudi',
}
export const BIG_SAMPLE = 'flights_3_million'

export const FORMAT_NAMES: Record<Format, string> = { delta: 'Delta', iceberg: 'Iceberg', hudi: 'Hudi' }

export const isTableName = (name: string) => /^[\p{L}\p{N}_-]{1,80}$/u.test(name)

export const homeSource = (name: string): TableSource => ({ location: `${HOME}/${name}` })

/** The table's name, if it is in the browser's own storage. */
export const homeName = ({ location, catalog, files }: TableSource) =>
  !catalog && !files && location.startsWith(`${HOME}/`) ? location.slice(HOME.length + 1) : undefined

export const isSample = (name = '') => Object.hasOwn(SAMPLES, name) || name === BIG_SAMPLE

/** A user name, or one with a password that holds slashes, as AWS's do. Azure's `container@account` is neither. */
const USER = /^(\s*(?!abfs|wasb|az)\w+:\/\/)(?:[^/]*|[^/:[]*:(?!\d*\/).*)@/i

/** A query string or a user name may be a token. */
export const withoutSecrets = (url: string) => url.replace(/[?#].*/s, '').replace(USER, '$1')

export const addressOf = (source: TableSource) => withoutSecrets(source.location)

export const nameOf = (source: TableSource) => addressOf(source).split('/').findLast(Boolean) ?? 'table'
