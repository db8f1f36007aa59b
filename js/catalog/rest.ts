// Iceberg's REST catalog. The engine makes the bodies that create a table and commit to it.
import { ABORTABLE } from '../arguments.js'
import { Connection } from '../engine/index.js'
import { LakeError } from '../errors.js'
import { createOn, openOn } from '../open.js'
import { checkOptions, flag, invalid, isObject, recordOf, text } from '../options.js'
import type { Table } from '../table.js'
import type { Abortable, CreateOptions, OpenOptions } from '../types.js'
import { arrayOf, type CatalogRequest, encodeStrictly, objectOf, rejection, stringOf } from './client.js'
import { levelsOf, nameOf } from './names.js'
import { Places, type Site } from './places.js'
import { RestTable, type Server } from './rest-table.js'
import type { Catalog, CatalogCreateOptions, CatalogName } from './types.js'

const PAGING = { parameter: 'pageToken', next: 'next-page-token', first: '' }

function unescaped(escaped: string): string {
  try {
    return decodeURIComponent(escaped)
  } catch {
    return escaped
  }
}

export async function connectRest(site: Site, given: Abortable & { warehouse?: string; prefix?: string }) {
  const request = { action: `read the configuration of ${site.url}`, url: `${site.url}/v1/config` }
  const query = { warehouse: given.warehouse }
  const reply = await site.client.standalone(given.signal, operation =>
    site.client.json({ ...request, query }, operation),
  )
  const [defaults, overrides] = [objectOf(reply.defaults), objectOf(reply.overrides)]
  // The credentials were given for one origin, so the server can move only within it.
  const moved = stringOf(overrides.uri)?.replace(/\/+$/, '')
  const url = moved?.startsWith(`${new URL(site.url).origin}/`) && !/[?#]/.test(moved) ? moved : site.url
  const prefix = stringOf(overrides.prefix ?? given.prefix ?? defaults.prefix)?.replace(/^\/|\/$/g, '')
  const separator = stringOf(overrides['namespace-separator'] ?? defaults['namespace-separator']) ?? '%1F'
  // A prefix may come escaped or not, and may have several segments.
  const segments = prefix?.split('/').map(segment => encodeStrictly(unescaped(segment))) ?? []
  const server = { url, defaults, overrides, endpoints: arrayOf(reply.endpoints) }
  return new RestCatalog(site, server, [url, 'v1', ...segments, 'namespaces'].join('/'), separator)
}

class RestCatalog implements Catalog {
  readonly #site: Site
  readonly #server: Server
  readonly #namespaces: string
  /** Escaped, as the server gave it: it may tell `%2E` from a dot. */
  readonly #separator: string

  constructor(site: Site, server: Server, namespaces: string, separator: string) {
    this.#site = site
    this.#server = server
    this.#namespaces = namespaces
    this.#separator = separator
  }

  async listNamespaces(parent?: CatalogName, options?: Abortable): Promise<string[]> {
    const { signal } = checkOptions('listNamespaces', options, ABORTABLE)
    const levels = parent === undefined ? undefined : levelsOf(parent, 'listNamespaces: parent')
    const action = `list the namespaces${levels ? ` in ${nameOf(levels)}` : ''}`
    const request = {
      action,
      url: this.#namespaces,
      query: { parent: levels && this.#addressable(levels).join(unescaped(this.#separator)) },
    }
    return (await this.#list(request, 'namespaces', signal)).map(found => nameOf(arrayOf(found).map(String)))
  }

  async listTables(namespace: CatalogName, options?: Abortable): Promise<string[]> {
    const { signal } = checkOptions('listTables', options, ABORTABLE)
    const levels = levelsOf(namespace, 'listTables: namespace')
    const request = { action: `list the tables in ${nameOf(levels)}`, url: `${this.#namespaceUrl(levels)}/tables` }
    return (await this.#list(request, 'identifiers', signal)).map(found =>
      nameOf([...levels, String(objectOf(found).name)]),
    )
  }

  async createNamespace(namespace: CatalogName, options?: Abortable): Promise<void> {
    const checks = { ...ABORTABLE, properties: recordOf(text) }
    const { signal, properties = {} } = checkOptions('createNamespace', options, checks)
    const levels = levelsOf(namespace, 'createNamespace: namespace')
    const body = JSON.stringify({ namespace: this.#addressable(levels), properties })
    const action = `create the namespace ${nameOf(levels)}`
    await this.#change({ action, method: 'POST', url: this.#namespaces, body }, signal)
  }

  async dropNamespace(namespace: CatalogName, options?: Abortable): Promise<void> {
    const { signal } = checkOptions('dropNamespace', options, ABORTABLE)
    const levels = levelsOf(namespace, 'dropNamespace: namespace')
    const action = `drop the namespace ${nameOf(levels)}`
    await this.#change({ action, method: 'DELETE', url: this.#namespaceUrl(levels) }, signal)
  }

  async openTable(name: CatalogName, options?: OpenOptions): Promise<Table> {
    return openOn(this.#connect(levelsOf(name, 'openTable: name', 2), options?.storage), asIceberg(options))
  }

  async createTable(name: CatalogName, options: CatalogCreateOptions): Promise<Table> {
    const { location, ...rest } = options ?? {}
    const chosen = location === undefined ? undefined : text(location, 'createTable: location')
    const connection = this.#connect(levelsOf(name, 'createTable: name', 2), rest.storage, chosen)
    return createOn(connection, asIceberg(rest) as CreateOptions)
  }

  async dropTable(name: CatalogName, options?: Abortable): Promise<void> {
    const { signal, purge = false } = checkOptions('dropTable', options, { ...ABORTABLE, purge: flag })
    const { url, name: whole } = this.#tableAddress(levelsOf(name, 'dropTable: name', 2))
    const query = { purgeRequested: String(purge) }
    await this.#change({ action: `drop the table ${whole}`, method: 'DELETE', url, query }, signal)
  }

  #namespaceUrl(levels: string[]): string {
    return `${this.#namespaces}/${this.#addressable(levels).map(encodeStrictly).join(this.#separator)}`
  }

  #addressable(levels: string[]): string[] {
    const separator = unescaped(this.#separator)
    if (!levels.some(level => level.includes(separator))) return levels
    throw invalid(
      `This catalog splits namespaces at ${JSON.stringify(separator)}, so it cannot address ${nameOf(levels)}`,
    )
  }

  #tableAddress(levels: string[], location?: string) {
    const collection = `${this.#namespaceUrl(levels.slice(0, -1))}/tables`
    const name = levels.at(-1) as string
    return {
      name: nameOf(levels),
      url: `${collection}/${encodeStrictly(name)}`,
      collection,
      creation: { name, location },
    }
  }

  #connect(levels: string[], storage: unknown, location?: string): Connection {
    const places = new Places(this.#site, storage)
    const table = new RestTable(this.#server, this.#tableAddress(levels, location), places)
    return new Connection(`catalog://${nameOf(levels)}`, places.router, table.call.bind(table))
  }

  #list(request: CatalogRequest, items: string, signal: AbortSignal | undefined): Promise<unknown[]> {
    return this.#site.client.standalone(signal, operation =>
      this.#site.client.pages(request, { ...PAGING, items }, operation),
    )
  }

  #change(request: CatalogRequest, signal: AbortSignal | undefined): Promise<void> {
    return this.#site.client.standalone(signal, async operation => {
      const reply = await this.#site.client.send(request, operation)
      const isDrop = request.method === 'DELETE'
      // After a lost reply, the next try finds the work done.
      if (reply.ok || (operation.unsure && reply.status === (isDrop ? 404 : 409))) return
      const error = rejection(request.action, reply)
      throw isDrop && reply.status === 409 ? new LakeError('CONFLICT', error.message) : error
    })
  }
}

function asIceberg<T extends { format?: string }>(options: T | undefined): OpenOptions {
  if (options !== undefined && !isObject(options)) return options as OpenOptions
  if ((options?.format ?? 'iceberg') === 'iceberg') return { ...options, format: 'iceberg' }
  throw new LakeError('UNSUPPORTED', 'A REST catalog holds Iceberg tables only')
}
