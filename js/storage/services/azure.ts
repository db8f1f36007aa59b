// The rules of Azure Blob Storage and OneLake. Each names its page in the Azure Storage REST reference.
import type { Action } from '../backend.js'

const VERSION = '2023-11-03'
/** List Blobs: the first version with `startFrom`. */
const VERSION_WITH_START = '2026-02-06'

const ONELAKE = /\.fabric\.microsoft\.com$/

/** The public and sovereign clouds, private links, accounts in DNS zones, and OneLake with its regional hosts. */
const HOSTS = [
  /^[\w-]+(\.privatelink)?\.(blob|dfs)\.core\.(windows\.net|chinacloudapi\.cn|usgovcloudapi\.net)$/,
  /^[\w-]+\.z\d+\.(blob|dfs)\.storage\.azure\.net$/,
  /^[\w-]+(\.z\w+)?\.(blob|dfs|onelake)\.fabric\.microsoft\.com$/,
]

export const isAzureHost = (host: string) => HOSTS.some(pattern => pattern.test(host))

/** OneLake has answered `startFrom` with an empty listing where a workspace is addressed by its name. */
export const mishandlesStart = (origin: string) => ONELAKE.test(origin)

export const RESULT_ELEMENTS: Partial<Record<Action, string>> = { list: 'EnumerationResults' }

export interface Versioning {
  headers: Record<string, string>
  query?: string
}

/** Versioning: with a SAS only `api-version` counts, and else the request runs at the version of the SAS. */
export function versioning(action: Action, query: string | undefined, hasSas: boolean): Versioning {
  const version = query?.includes('&startFrom=') ? VERSION_WITH_START : VERSION
  // Without the header, a read needs no CORS preflight.
  if (hasSas && action === 'read') return { headers: {}, query }
  // Before 2020-10-02 a listing does not mark directories.
  if (hasSas && action === 'list') return { headers: {}, query: `${query}&api-version=${version}` }
  return { headers: { 'x-ms-version': version }, query }
}

/** Put Block List: blocks named as `Uncommitted` are gone once it has worked, so only `Latest` can be sent again. */
export function repeatableBlockList(body: Uint8Array): Uint8Array {
  return new TextEncoder().encode(new TextDecoder().decode(body).replaceAll('Uncommitted>', 'Latest>'))
}
