// Which files a table may name. Anyone may have written its metadata, and it is read with the caller's rights, so it
// gets its own folder and what the caller allows. Paths are compared as they will be sent: decoded, and without `..`.
import { LakeError } from '../errors.js'
import { climbs, isBelow, type Location, placeOf } from './location.js'

export type Verb = 'read' | 'change'

const METADATA_FILE = /\.metadata\.json(\.gz)?$/

const parentOf = (path: string) => path.slice(0, path.lastIndexOf('/'))

export const outOfReach = (verb: Verb, path: string) =>
  new LakeError(
    'ACCESS_DENIED',
    `Refusing to ${verb} ${path}: it is outside the table's folder. If you trust the table, add a folder above that ` +
      'path to storage.allow',
  )

/** Resolves `.` and `..`, which servers and file systems would each do in their own way. */
export function withoutDots(path: string): string {
  if (!climbs(path)) return path
  const { scheme, authority, key } = placeOf(path)
  const segments: string[] = []
  for (const segment of key.split('/')) {
    if (segment === '..' && segments.length === 0) throw outOfReach('read', path)
    if (segment === '..') segments.pop()
    else if (segment !== '.') segments.push(segment)
  }
  return `${scheme}://${authority}/${segments.join('/')}`
}

export class Reach {
  /** Everything below these may be named. */
  readonly #roots = new Set<string>()
  /** Only what lies directly in these may be named. */
  readonly #metadataFolders = new Set<string>()

  constructor(readonly allowed: Location[]) {
    for (const { root } of allowed) this.#roots.add(root)
  }

  /** Adds the table at a root, or the one that an Iceberg metadata file belongs to. */
  addTable(root: string): void {
    const folder = parentOf(root)
    this.#roots.add(root)
    if (!METADATA_FILE.test(root)) return
    if (folder.endsWith('/metadata') && placeOf(folder).key) this.#roots.add(parentOf(folder))
    // Only the file itself says where such a table's root is, and it could say anything.
    else this.#metadataFolders.add(folder)
  }

  get folders(): string[] {
    return [...this.#roots, ...this.#metadataFolders]
  }

  covers(path: string): boolean {
    if (climbs(path)) return false
    for (const root of this.#roots) if (isBelow(root, path)) return true
    return this.#metadataFolders.has(parentOf(path)) && /\.(json|gz|avro|text)$|\/\.lakelet-[^/]*$/.test(path)
  }

  /** A metadata file's folder is listed to find a newer one. */
  coversListing(folder: string): boolean {
    return this.covers(folder) || this.#metadataFolders.has(folder)
  }

  /** The entry of `storage.allow` that a path is below. */
  entryFor(path: string): Location | undefined {
    return this.allowed.find(({ root }) => isBelow(root, path))
  }
}
