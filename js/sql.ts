// Writes values into SQL text as literals, so that no value can become syntax.
import { classOf, describe, invalid, isDate, text } from './options.js'
import { instantText } from './rows/instants.js'
import { hex } from './rows/text.js'

/** What ends each kind of quoted text or comment. A doubled quote reads as an end and a new start. */
const CLOSERS: Record<string, string> = { "'": "'", '"': '"', '`': '`', '--': '\n', '/*': '*/' }

/** The separators of `sql.join` that can do no harm, whoever chose them. */
const PLAIN_SEPARATOR = /^\s*(?:(?:,|AND|OR|\|\||[+*])\s*)?$/i

/** The opener of the quoted text or comment that `source` ends in, if any. */
function leftOpen(source: string): string | undefined {
  const openers = /['"`]|--|\/\*/g
  for (let match = openers.exec(source); match; match = openers.exec(source)) {
    const closer = CLOSERS[match[0]] as string
    const end = source.indexOf(closer, openers.lastIndex)
    if (end < 0) return match[0]
    openers.lastIndex = end + closer.length
  }
  return undefined
}

function literal(value: unknown): string {
  if (value === null) return 'NULL'
  if (typeof value === 'string') return `'${value.replaceAll("'", "''")}'`
  if (typeof value === 'boolean') return value ? 'TRUE' : 'FALSE'
  if (typeof value === 'bigint') return String(value)
  // A larger number may have been rounded. As a double, it is refused against a `long` or a decimal.
  if (typeof value === 'number') return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? String(value) : `DOUBLE '${value}'`
  if (isDate(value) && !Number.isNaN(value.getTime())) return `TIMESTAMP '${instantText(value)}'`
  if (classOf(value) === 'Uint8Array') return `X'${hex(value as Uint8Array)}'`
  throw invalid(
    `sql: cannot write ${describe(value)} as a value. Give a string, number, bigint, boolean, Date, Uint8Array, ` +
      'null, an array of those, or another sql template',
  )
}

function fragment(inner: Sql): string {
  const source = String(inner)
  const open = leftOpen(source)
  if (open) throw invalid(`sql: a template inside another leaves its ${open} open`)
  return source
}

/** SQL text in which values stay values. The `sql` tag makes one. */
export class Sql {
  readonly #parts: readonly string[]
  readonly #values: readonly unknown[]

  /** @internal */
  constructor(parts: readonly string[], values: readonly unknown[]) {
    this.#parts = parts
    this.#values = values
  }

  /** The text with its values written as literals, which any call takes as a filter. */
  toString(): string {
    return this.#parts.map((part, i) => (i < this.#values.length ? this.#withValue(part, i) : part)).join('')
  }

  #withValue(before: string, i: number): string {
    const open = leftOpen(before)
    if (open)
      throw invalid(`sql: value ${i + 1} stands after an open ${open}. Leave out the quotes: values get their own`)
    const value = this.#values[i]
    // The spaces keep a value from joining its neighbour, as `-` and `-5` would to start a comment.
    if (value instanceof Sql) return `${before} ${fragment(value)} `
    if (!Array.isArray(value)) return `${before} ${literal(value)} `
    const items = Array.from(value, literal).join(', ')
    return before.trimEnd().endsWith('(') ? `${before} ${items} ` : `${before} (${items}) `
  }
}

/**
 * Builds a filter or an `update` expression from values that you do not trust: `` sql`city = ${city}` ``.
 * An array becomes a list for `IN`, and a template inside another is spliced in as it is.
 */
export function sql(parts: TemplateStringsArray, ...values: unknown[]): Sql {
  if (!Array.isArray(parts?.raw)) throw invalid('sql is a template tag: write sql`…`, not sql(…)')
  // A part with an escape that JavaScript does not know has only its raw form.
  return new Sql(
    parts.raw.map((raw, i) => parts[i] ?? raw),
    values,
  )
}

/** A column's name, quoted. Further names reach into a struct: `sql.column('address', 'city')`. */
sql.column = (name: string, ...fields: string[]): Sql => {
  const quoted = [name, ...fields].map(part => `"${text(part, 'sql.column: name').replaceAll('"', '""')}"`)
  return new Sql([quoted.join('.')], [])
}

/**
 * Puts `separator`, a comma by default, between templates: `` sql.join(tests, sql` OR `) ``. An item that is no template
 * is a value. A separator that is a string must be a comma, `AND`, `OR`, `+`, `*`, `||` or blank, as it is not quoted.
 */
sql.join = (fragments: Iterable<unknown>, separator: Sql | string = ', '): Sql => {
  if (typeof fragments === 'string' || typeof fragments?.[Symbol.iterator] !== 'function') {
    throw invalid(`sql.join: fragments must be an array, not ${describe(fragments)}`)
  }
  if (!(separator instanceof Sql) && !PLAIN_SEPARATOR.test(text(separator, 'sql.join: separator'))) {
    throw invalid('sql.join: a separator other than a comma, AND, OR, +, * or || must be a sql template')
  }
  const values = Array.from(fragments)
  const between = separator instanceof Sql ? fragment(separator) : separator
  return new Sql([...values.map((_, i) => (i === 0 ? '' : between)), ''], values)
}
