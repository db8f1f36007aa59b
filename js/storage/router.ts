// Decides where each path leads, and with which secrets. Paths come from table metadata, which anyone may have written:
// each must be within the table's reach, and secrets and writes go only to places that the caller or a catalog named.
import { LakeError } from '../errors.js'
import type { Access } from './access.js'
import { addressOf, serviceOf } from './address.js'
import type { Settings } from './checks.js'
import { Hosted } from './hosted.js'
import { climbs, isBelow, type Location, type Place, placeOf, platform, unknownScheme } from './location.js'
import { outOfReach, Reach, type Verb, withoutDots } from './reach.js'
import { Remote } from './remote.js'
import type { Store } from './store.js'
import { memoryStore } from './stores/memory.js'
import { opfsStore } from './stores/opfs.js'

export type Backend = Hosted | Remote

/** A table's own place, as the caller or a catalog named it. */
interface Home {
  location: Location
  place: Place
  access: Access
  backend: Backend
  /** Unset for a store in JavaScript. */
  origin?: string
}

const REMEMBERED_BUCKETS = 100

export const isLocal = (scheme: string) => ['file', 'memory', 'opfs'].includes(scheme)

export class Router {
  /** Why every write is refused, if it is. */
  readOnly: string | undefined
  /** A catalog's table may name any remote file, as the caller chose to trust the catalog. */
  isFromCatalog = false
  readonly #reach: Reach
  /** Longest root first. */
  #homes: Home[] = []
  /** Buckets and hosts other than a home's, kept for what they have learnt, such as their region. */
  readonly #others = new Map<string, Backend>()

  constructor(readonly options: Settings) {
    this.#reach = new Reach(options.allow)
  }

  /** Names the place of a table, or new credentials for it. */
  settle(location: Location, given = this.options.access): void {
    const place = placeOf(location.root)
    const access = { ...given, query: location.query || undefined }
    const store = this.options.store ?? (isLocal(place.scheme) ? this.#localStore(place) : undefined)
    const backend = store ? this.#hosted(store, place) : new Remote(place, access, this.options, location)
    const origin = store ? undefined : addressOf(place, access).origin

    const kept = this.#homes.filter(home => home.location.root !== location.root)
    this.#homes = [...kept, { location, place, access, backend, origin }]
    this.#homes.sort((a, b) => b.location.root.length - a.location.root.length)
    this.#reach.addTable(location.root)
    this.#others.clear()
  }

  /** Names the place of a further table, such as a clone. */
  admit(location: Location): void {
    if (!this.#homes.some(home => home.location.root === location.root)) this.settle(location)
  }

  /** A root as it was named. */
  locationOf(root: string): Location {
    return this.#homes.find(home => home.location.root === root)?.location ?? { root }
  }

  /** The path under which to read a file that a table names. */
  resolve(named: string): string {
    const path = withoutDots(named.replace(/^file:\/\/\/+/, 'file:///'))
    // Tables in a Worker's binding record `s3://`, by which other engines know R2.
    const inBinding = path.replace(/^s3:/, 'r2:')
    return this.options.store && this.#reach.covers(inBinding) ? inBinding : path
  }

  /** Refuses a root that a table claims for itself, if it is out of reach. Tasks would pass it on as the caller's. */
  checkRoot(root: string): void {
    if (!this.isFromCatalog) this.#check('read', this.resolve(root))
  }

  forReading(path: string): Backend {
    if (!this.#reach.coversListing(path)) this.#check('read', path)
    return this.#named(path) ?? this.#foreign(path)
  }

  forWriting(path: string): Backend {
    if (this.readOnly) throw new LakeError('UNSUPPORTED', this.readOnly)
    this.#check('change', path)
    const service = serviceOf(placeOf(path).scheme)
    const isAllowedBucket = service === 's3' && this.#reach.entryFor(path) !== undefined
    const backend = this.#named(path) ?? (isAllowedBucket ? this.#foreign(path) : undefined)
    if (!backend) {
      const message = `Refusing to change ${path}: it is outside the store that the table was opened in`
      throw new LakeError('ACCESS_DENIED', message)
    }
    if (this.options.access.encryption && (service !== 's3' || backend instanceof Hosted)) {
      throw new LakeError('UNSUPPORTED', `storage.encryption is for S3's API only, and cannot be applied to ${path}`)
    }
    return backend
  }

  /** Nothing for a path that a request would be refused for, with the reason. */
  find(path: string, forWriting = false): Backend | undefined {
    try {
      return forWriting ? this.forWriting(path) : this.forReading(path)
    } catch {
      return undefined
    }
  }

  #check(verb: Verb, path: string): void {
    const { scheme } = placeOf(path)
    const isVouchedFor = this.isFromCatalog && scheme !== '' && !isLocal(scheme) && !climbs(path)
    if (!isVouchedFor && !this.#reach.covers(path)) throw outOfReach(verb, path)
  }

  #localStore({ scheme, authority, key }: Place): Store {
    if (scheme === 'memory') return memoryStore(authority)
    if (scheme === 'opfs') return opfsStore(authority)
    if (!platform.fileSystem || authority) {
      throw new LakeError('UNSUPPORTED', `There is no file system here for file://${authority}/${key}`)
    }
    const folders = () => this.#reach.folders.map(placeOf).filter(folder => folder.scheme === 'file')
    return platform.fileSystem.store(key, () => folders().map(folder => folder.key))
  }

  #hosted(store: Store, { scheme, authority }: Place): Backend {
    return new Hosted(store, `${scheme}://${authority}/`, this.options)
  }

  #remembered(name: string, make: () => Backend): Backend {
    const backend = this.#others.get(name) ?? make()
    if (this.#others.size >= REMEMBERED_BUCKETS) this.#others.clear()
    this.#others.set(name, backend)
    return backend
  }

  /** The backend of a path in a local store, or on an origin that the caller's secrets were given for. */
  #named(path: string): Backend | undefined {
    const inside = this.#homes.find(home => isBelow(home.location.root, path))
    if (inside) return inside.backend
    // An entry with a query brings its own way in.
    if (this.#reach.entryFor(path)?.query) return undefined

    const place = placeOf(path)
    const alike = this.#homes.filter(home => home.place.scheme === place.scheme)
    const beside = alike.find(home => home.place.authority === place.authority)
    if (beside) return beside.backend
    const bucket = `${place.scheme}://${place.authority}`
    if (isLocal(place.scheme)) return this.#remembered(bucket, () => this.#hosted(this.#localStore(place), place))

    const neighbour = alike.find(home => home.origin && home.origin === addressOf(place, home.access).origin)
    if (!neighbour) return undefined
    const make = () => new Remote(place, neighbour.access, this.options, neighbour.location)
    return this.#remembered(bucket, make)
  }

  #foreign(path: string): Backend {
    const place = placeOf(path)
    if (!serviceOf(place.scheme)) throw unknownScheme(place.scheme)
    const entry = this.#reach.entryFor(path)
    const make = () => new Remote(place, this.#foreignAccess(place, entry), this.options)
    return this.#remembered(entry?.root ?? `${place.scheme}://${place.authority}`, make)
  }

  #foreignAccess(place: Place, entry: Location | undefined): Access {
    const { endpoint, region, account, addressing, credentials, encryption } = this.options.access
    const service = serviceOf(place.scheme)
    const homeServices = this.#homes.map(home => home.origin && serviceOf(home.place.scheme))
    const query = entry?.query || undefined
    const address = { endpoint, region, account, addressing, followsRegion: true, query }

    // With a table that is in no bucket, S3's options can only be meant for the files that it names.
    if (service === 's3' && homeServices.every(other => !other || other === 'web')) {
      return { ...address, credentials, encryption }
    }
    if (!homeServices.includes(service)) return { query }
    // A signature gives no key away, so a bucket that the caller allows gets one if it asks for it.
    return service === 's3' && entry ? { ...address, encryption, credentialsOnDemand: credentials } : address
  }
}
