import type { Untyped } from '../row-types.js'
import type { Credentials, Refreshable, StorageOptions, Token } from '../storage/options.js'
import type { Table } from '../table.js'
import type { Abortable, CreateOptions, OpenOptions } from '../types.js'

/** How to sign in to a catalog. */
export type CatalogAuth =
  | { type: 'bearer'; token: Refreshable<string | Token> }
  | {
      type: 'oauth2'
      clientId: string
      clientSecret: string
      tokenUrl?: string | URL | undefined
      scope?: string | undefined
    }
  | { type: 'sigv4'; service: string; region: string; credentials: Refreshable<Credentials> }

/** Options of `openCatalog`. */
export interface CatalogOptions extends Abortable {
  /** An Iceberg REST catalog, or a Unity Catalog of Delta tables. */
  type: 'rest' | 'unity'
  /** Without `/v1` or `/api/2.1/unity-catalog`. */
  url: string | URL
  /** Which of a REST server's catalogs to use. */
  warehouse?: string | undefined
  /** The start of a REST catalog's paths, unless the server dictates one. */
  prefix?: string | undefined
  auth?: CatalogAuth | undefined
  /** Sent to the catalog only. */
  headers?: Record<string, string> | undefined
  /** Allows tables that the catalog places in this local folder. */
  localFolder?: string | URL | undefined
  /** For the tables' files. Its `fetch`, `timeoutMs`, `maxRetries` and `onRequest` serve the catalog too. */
  storage?: StorageOptions | undefined
}

/** Levels joined by dots, of which one that holds a dot is in backticks; or an array of levels. */
export type CatalogName = string | readonly string[]

/** Options of `catalog.createTable`. */
export interface CatalogCreateOptions extends Omit<CreateOptions, 'format'> {
  format?: 'iceberg' | undefined
  /** Chosen by the catalog when left out. */
  location?: string | undefined
}

/** Finds tables by name. The `storage` option of a call is added to the catalog's. */
export interface Catalog {
  /** The whole names of the namespaces at the top, or directly in `parent`. */
  listNamespaces(parent?: CatalogName, options?: Abortable): Promise<string[]>
  /** Whole names, as `openTable` takes them. */
  listTables(namespace: CatalogName, options?: Abortable): Promise<string[]>
  createNamespace(namespace: CatalogName, options?: Abortable & { properties?: Record<string, string> }): Promise<void>
  /** The namespace must be empty. */
  dropNamespace(namespace: CatalogName, options?: Abortable): Promise<void>
  openTable<R extends object = Untyped>(name: CatalogName, options?: OpenOptions): Promise<Table<R>>
  createTable<R extends object = Untyped>(name: CatalogName, options: CatalogCreateOptions): Promise<Table<R>>
  /** `purge` asks the catalog to delete the table's files too. */
  dropTable(name: CatalogName, options?: Abortable & { purge?: boolean }): Promise<void>
}
