// Unity Catalog: finds Delta tables by name, to read them.
import { ABORTABLE } from '../arguments.js'
import { Connection } from '../engine/index.js'
import { LakeError } from '../errors.js'
import { openOn } from '../open.js'
import { checkOptions, invalid } from '../options.js'
import type { Operation } from '../storage/operation.js'
import type { Table } from '../table.js'
import type { Abortable, OpenOptions } from '../types.js'
import { encodeStrictly, type Json, objectOf, stringOf } from './client.js'
import { levelsOf, nameOf } from './names.js'
import { expirationOf, Places, type Site, type Vended, vendedAccess } from './places.js'
import type { Catalog, CatalogName } from './types.js'

const READ_ONLY = 'lakelet only reads through Unity Catalog'
const CATALOG_MANAGED = /^delta\.feature\.catalog(Managed|Owned)/i

function vendedIn(reply: Json): Vended {
  const expiration = expirationOf(reply.expiration_time)
  const dated = (holder: unknown, name: string) =>
    holder ? { token: stringOf(objectOf(holder)[name]), expiration } : undefined
  const keys = objectOf(reply.aws_temp_credentials ?? reply.r2_temp_credentials)
  const credentials = {
    accessKeyId: stringOf(keys.access_key_id),
    secretAccessKey: stringOf(keys.secret_access_key),
    sessionToken: stringOf(keys.session_token),
    expiration,
  }
  return {
    credentials: credentials.accessKeyId ? credentials : undefined,
    sas: dated(reply.azure_user_delegation_sas, 'sas_token'),
    token: dated(reply.gcp_oauth_token, 'oauth_token') ?? dated(reply.azure_aad, 'aad_token'),
  }
}

function locationOf(table: Json, name: string): string {
  const location = stringOf(table.storage_location)
  if (table.data_source_format !== 'DELTA' || !location) {
    const kind = stringOf(table.data_source_format ?? table.table_type)?.slice(0, 40)
    throw new LakeError('UNSUPPORTED', `${name} is not a Delta table${kind ? `, but ${kind}` : ''}`)
  }
  if (Object.keys(objectOf(table.properties)).some(key => CATALOG_MANAGED.test(key))) {
    throw new LakeError(
      'UNSUPPORTED',
      `${name} has the feature catalogManaged: only the catalog knows its newest commits`,
    )
  }
  return location
}

const refuse = async (): Promise<never> => {
  throw new LakeError('UNSUPPORTED', READ_ONLY)
}

export class UnityCatalog implements Catalog {
  readonly createNamespace = refuse
  readonly dropNamespace = refuse
  readonly createTable = refuse
  readonly dropTable = refuse
  readonly #site: Site
  readonly #api: string

  constructor(site: Site) {
    this.#site = site
    this.#api = `${site.url}/api/2.1/unity-catalog`
  }

  async listNamespaces(parent?: CatalogName, options?: Abortable): Promise<string[]> {
    const { signal } = checkOptions('listNamespaces', options, ABORTABLE)
    const levels = parent === undefined ? [] : levelsOf(parent, 'listNamespaces: parent')
    return levels.length > 1 ? [] : this.#list(levels.length === 0 ? 'catalogs' : 'schemas', levels, signal)
  }

  async listTables(namespace: CatalogName, options?: Abortable): Promise<string[]> {
    const { signal } = checkOptions('listTables', options, ABORTABLE)
    const levels = levelsOf(namespace, 'listTables: namespace')
    return levels.length === 2 ? this.#list('tables', levels, signal) : []
  }

  async openTable(name: CatalogName, options?: OpenOptions): Promise<Table> {
    const levels = levelsOf(name, 'openTable: name')
    if (levels.length !== 3) throw invalid('openTable: a name in Unity Catalog has the form catalog.schema.table')
    if ((options?.format ?? 'delta') !== 'delta')
      throw new LakeError('UNSUPPORTED', 'Open Iceberg tables with type "rest"')
    const { signal } = checkOptions('openTable', { signal: options?.signal }, ABORTABLE)
    const places = new Places(this.#site, options?.storage)
    places.router.readOnly = READ_ONLY
    const root = await places.client.standalone(signal, operation => this.#find(levels, places, operation))
    return openOn(new Connection(root, places.router), { ...options, format: 'delta' })
  }

  async #find(levels: string[], places: Places, operation: Operation): Promise<string> {
    const name = nameOf(levels)
    const url = `${this.#api}/tables/${encodeStrictly(levels.join('.'))}`
    const table = await places.client.json({ action: `load the table ${name}`, url }, operation)
    const location = locationOf(table, name)
    if (places.isSelfSufficient || /^(file:|\/)/.test(location)) return places.open(location, {})
    const request = {
      action: `get credentials for ${name}, which needs external access and EXTERNAL USE SCHEMA`,
      method: 'POST',
      url: `${this.#api}/temporary-table-credentials`,
      body: JSON.stringify({ table_id: table.table_id, operation: 'READ' }),
    } as const
    const vend = async (current: Operation) => vendedIn(await places.client.json(request, current))
    return places.open(location, vendedAccess(await vend(operation), vend))
  }

  async #list(items: string, levels: string[], signal: AbortSignal | undefined): Promise<string[]> {
    const query = { catalog_name: levels[0], schema_name: levels[1] }
    const request = { action: `list the ${items}`, url: `${this.#api}/${items}`, query }
    const paging = { items, parameter: 'page_token', next: 'next_page_token' }
    const found = await this.#site.client.standalone(signal, operation =>
      this.#site.client.pages(request, paging, operation),
    )
    return found.map(item => nameOf([...levels, String(objectOf(item).name)]))
  }
}
