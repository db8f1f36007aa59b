// The code that runs the current query. Secrets appear as variables for the reader to fill in.
import { addressOf, withoutSecrets } from '../source.ts'
import type { Link } from './link.ts'

const text = (value: string) => (/^[ -&(-[\]-~]*$/.test(value) ? `'${value}'` : JSON.stringify(value))
const entry = (name: string, value?: string) => value && `${name}: ${text(value)}`

function object(entries: (string | false | undefined)[]): string {
  const present = entries.filter(Boolean)
  const inline = present.join(', ')
  if (inline.length > 50) return `{\n${present.map(line => `  ${line},\n`).join('')}}`
  return inline && `{ ${inline} }`
}

const invoke = (name: string, ...args: string[]) => `${name}(${args.filter(Boolean).join(', ')})`

export function snippet({ source, filter, version, columns, changes }: Link): string {
  const { access = {}, catalog, files } = source
  const settings = [
    entry('endpoint', access.endpoint && withoutSecrets(access.endpoint)),
    entry('region', access.region),
    access.credentials && 'credentials',
    access.allow && `allow: [${access.allow.map(withoutSecrets).map(text).join(', ')}]`,
    files && 'store: folderStore(folder)',
  ].filter(Boolean)
  const storage = settings.length > 0 && `storage: { ${settings.join(', ')} }`
  const at = !changes && version && `at: { version: ${text(version)} }`
  const location = text(files ? '' : addressOf(source))

  const lines = [
    `import { ${catalog ? 'openCatalog' : files ? 'folderStore, openTable' : 'openTable'} } from 'lakelet'`,
    '',
  ]
  if (addressOf(source) !== source.location) lines.push('// The URL is without its token. Add that again.')
  if (catalog) {
    const { url, warehouse, prefix, auth } = catalog
    const names = [entry('url', withoutSecrets(url)), entry('warehouse', warehouse), entry('prefix', prefix)]
    lines.push(`const catalog = await openCatalog(${object(["type: 'rest'", ...names, auth && 'auth', storage])})`)
    lines.push(`const table = await ${invoke('catalog.openTable', location, object([at]))}`)
  } else lines.push(`const table = await ${invoke('openTable', location, object([at, storage]))}`)

  const query = object([
    changes && entry('from', version),
    changes && entry('to', version),
    columns && `columns: [${columns.map(text).join(', ')}]`,
    entry('filter', filter),
  ])
  return [...lines, `const rows = await table.${changes ? 'changes' : 'scan'}(${query}).toArray()`].join('\n')
}
