// The page's address: enough to open the same rows again, and never a secret.
import { addressOf, type TableSource, withoutSecrets } from '../source.ts'

export interface Link {
  source: TableSource
  filter?: string
  version?: string
  columns?: string[]
  changes?: boolean
}

/** A dropped folder has no address. */
export function toSearch({ source, filter, version, columns = [], changes }: Link): string {
  if (source.files) return ''
  const { access, catalog } = source
  const pairs = [
    ['table', addressOf(source)],
    ['filter', filter],
    ['version', version],
    ['show', changes ? 'changes' : undefined],
    ...columns.map(name => ['column', name]),
    ['endpoint', !catalog && access?.endpoint && withoutSecrets(access.endpoint)],
    ['region', access?.region],
    ['catalog', catalog && withoutSecrets(catalog.url)],
    ['warehouse', catalog?.warehouse],
    ['prefix', catalog?.prefix],
  ]
  const search = new URLSearchParams(pairs.filter((pair): pair is string[] => Boolean(pair[1])))
  return `?${String(search).replaceAll('%3A', ':').replaceAll('%2F', '/')}`
}

export function fromSearch(search: string): Link | undefined {
  const params = new URLSearchParams(search)
  const get = (name: string) => params.get(name) || undefined
  const [location, url] = [get('table'), get('catalog')]
  if (!location) return undefined
  // The keys that a catalog gives out would go to this endpoint, which whoever wrote the link must not choose.
  const access = { endpoint: url ? undefined : get('endpoint'), region: get('region') }
  const catalog = url ? { url, warehouse: get('warehouse'), prefix: get('prefix') } : undefined
  return {
    source: { location, access, catalog },
    filter: get('filter'),
    version: get('version'),
    columns: params.has('column') ? params.getAll('column') : undefined,
    changes: get('show') === 'changes',
  }
}
