// Decides where each path leads, and with which secrets. Paths come from table metadata, which anyone may have written:
// secrets and writes go only to origins that the caller or a catalog named, and only a local table reaches local files.
import { LakeError } from '../errors.js'
import { addressOf, serviceOf } from './address.js'
import type { Access } from './authorize.js'
import type { Backend } from './backend.js'
import type { Settings } from './checks.js'
import { Hosted } from './hosted.js'
import { climbs, isBelow, type Location, type Place, placeOf, platform, unknownScheme } from './location.js'
import { Remote } from './remote.js'
import type { Store } from './store.js'
import { memoryStore } from './stores/memory.js'
import { opfsStore } from './stores/opfs.js'

/** A place that the caller or a catalog named. */
interface Home {
  location: Location
  place: Place
  access: Access
  backend: Backend
  /** Unset for a store in JavaScript. */
  origin?: string
  /** It opens the way to what is below its root, and to nothing beside it. */
  isConfined: boolean
}

export const isLocal = (scheme: string) => ['file', 'memory', 'opfs'].includes(scheme)

/** A location may name one of an Iceberg table's metadata files. */
const folderOf = ({ root }: Location) => root.replace(/\/metadata\/[^/]+\.metadata\.json(\.gz)?$/, '')

function localStore({ scheme, authority, key }: Place): Store {
  if (scheme === 'memory') return memoryStore(authority)
  if (scheme === 'opfs') return opfsStore(authority)
  if (platform.fileSystem && !authority) return platform.fileSystem.store(key)
  throw new LakeError('UNSUPPORTED', `There is no file system here for file://${authority}/${key}`)
}

export class Router {
  /** Why every write is refused, if it is. */
  readOnly: string | undefined
  /** Longest root first. */
  #homes: Home[] = []

  constructor(readonly options: Settings) {}

  /** Names the table's own place. */
  settle(location: Location, access = this.options.access): void {
    this.#add(location, access, false)
  }

  /** Names a further place. */
  admit(location: Location): void {
    if (!this.#homes.some(home => home.location.root === location.root)) this.#add(location, this.options.access, true)
  }

  /** A root as it was named. */
  locationOf(root: string): Location {
    return this.#homes.find(home => home.location.root === root)?.location ?? { root }
  }

  forReading(path: string): Backend {
    const place = placeOf(path)
    return this.#trusted(path, place) ?? this.#foreign(path, place)
  }

  forWriting(path: string): Backend {
    if (this.readOnly) throw new LakeError('UNSUPPORTED', this.readOnly)
    const place = placeOf(path)
    const backend = climbs(place.key) ? undefined : this.#trusted(path, place)
    const refusal = (bounds: string) =>
      new LakeError('ACCESS_DENIED', `Refusing to change ${path}: it is outside ${bounds}`)
    if (!backend) throw refusal('the store that the table was opened in')
    // No credentials limit what a local table reaches.
    if (isLocal(place.scheme) && !this.#homes.some(home => isBelow(folderOf(home.location), path))) {
      throw refusal("the table's folder")
    }
    return backend
  }

  /** Nothing for a path that a request would be refused for, with the reason. */
  find(path: string): Backend | undefined {
    try {
      return this.forReading(path)
    } catch {
      return undefined
    }
  }

  #add(location: Location, given: Access, isFurther: boolean): void {
    const place = placeOf(location.root)
    const access = { ...given, query: location.query || undefined }
    const store = this.options.store ?? (isLocal(place.scheme) ? localStore(place) : undefined)
    const backend = store ? this.#hosted(store, place) : new Remote(place, access, this.options, location)
    const origin = store ? undefined : addressOf(place, access).origin
    const home = { location, place, access, backend, origin, isConfined: isFurther && store !== undefined }
    this.#homes = [...this.#homes.filter(other => other.location.root !== location.root), home]
    this.#homes.sort((a, b) => b.location.root.length - a.location.root.length)
  }

  #hosted(store: Store, { scheme, authority }: Place): Backend {
    return new Hosted(store, `${scheme}://${authority}/`, this.options)
  }

  #trusted(path: string, place: Place): Backend | undefined {
    const inside = this.#homes.find(home => isBelow(home.location.root, path) && !climbs(place.key))
    if (inside) return inside.backend
    const open = this.#homes.filter(home => !home.isConfined && home.place.scheme === place.scheme)
    const beside = open.find(home => home.place.authority === place.authority)
    if (beside || !open[0] || this.options.store) return beside?.backend
    if (isLocal(place.scheme)) return this.#hosted(localStore(place), place)
    const neighbour = open.find(home => home.origin === addressOf(place, home.access).origin)
    return neighbour && new Remote(place, neighbour.access, this.options, neighbour.location)
  }

  #foreign(path: string, place: Place): Backend {
    const service = serviceOf(place.scheme)
    if (isLocal(place.scheme) || !place.scheme) {
      throw new LakeError('ACCESS_DENIED', `Refusing to read ${path}: only a table that is itself there may name it`)
    }
    if (!service) throw unknownScheme(place.scheme)
    const { endpoint, region, account, credentials } = this.options.access
    const services = this.#homes.map(home => home.origin && serviceOf(home.place.scheme))
    // With a table that is in no bucket, S3's options can only be meant for the files that it names.
    if (service === 's3' && services.every(other => !other || other === 'web')) {
      return new Remote(place, { endpoint, region, credentials }, this.options)
    }
    return new Remote(place, services.includes(service) ? { endpoint, region, account } : {}, this.options)
  }
}
