// Opens the way to the files of a catalog's table. Whoever can write to the catalog chooses their location.
import { LakeError } from '../errors.js'
import { defined, expected, isObject } from '../options.js'
import { serviceOf } from '../storage/address.js'
import { type Access, isSigned } from '../storage/authorize.js'
import { checkStorage, keys, token } from '../storage/checks.js'
import { climbs, isBelow, normalize, type Place, placeOf } from '../storage/location.js'
import type { Operation } from '../storage/operation.js'
import type { Credentials, StorageOptions, Token } from '../storage/options.js'
import { isLocal, Router } from '../storage/router.js'
import { Secret } from '../storage/secret.js'
import { Client } from './client.js'

const AZURE_HOST = /@\w+\.dfs\.(core\.(windows\.net|chinacloudapi\.cn|usgovcloudapi\.net)|fabric\.microsoft\.com)$/

/** What every table of a catalog starts from. */
export interface Site {
  url: string
  client: Client
  storage: StorageOptions | undefined
  localFolder: string | undefined
}

/** Credentials that a catalog gives out. */
export interface Vended {
  credentials?: Partial<Credentials>
  token?: Partial<Token>
  sas?: Partial<Token>
}

export const expirationOf = (ms: unknown) => (Number(ms) > 0 ? new Date(Number(ms)) : undefined)

/** `renew` asks the catalog again. */
export function vendedAccess(first: Vended, renew: (operation: Operation) => Promise<Vended>): Access {
  const secret = <T extends { expiration?: Date }>(kind: keyof Vended, check: (value: unknown, name: string) => T) => {
    const name = `The catalog's storage ${kind}`
    const provide = async (operation: Operation) => {
      const renewed = (await renew(operation))[kind]
      if (!renewed)
        throw new LakeError('ACCESS_DENIED', "The catalog no longer gives credentials for the table's files")
      return check(renewed, name)
    }
    return first[kind] && new Secret({ value: check(first[kind], name), provide })
  }
  return { credentials: secret('credentials', keys), token: secret('token', token), sas: secret('sas', token) }
}

export class Places {
  readonly router: Router
  /** Reaches the catalog with the table's own `fetch` and limits. */
  readonly client: Client
  readonly #localFolder: string | undefined

  constructor(site: Site, storage: unknown) {
    if (storage !== undefined && !isObject(storage)) throw expected('storage', 'an object', storage)
    const settings = checkStorage({ ...site.storage, ...defined(storage ?? {}) })
    this.router = new Router({ ...settings, reached: site.client.transport.reached })
    this.client = new Client(site.client.identity, this.router.options)
    this.#localFolder = site.localFolder
  }

  /** The caller brought a way to the files, so the catalog is not asked for one. */
  get isSelfSufficient(): boolean {
    const { access, store } = this.router.options
    return isSigned(access) || store !== undefined
  }

  /** `offered` is the catalog's way to the files. */
  open(location: string, offered: Access): string {
    const root = normalize(location)
    const place = placeOf(root)
    if (place.scheme && !isLocal(place.scheme)) this.router.settle({ root }, this.#accessTo(place, offered))
    else if (this.#localFolder && isBelow(this.#localFolder, root) && !climbs(place.key)) this.router.admit({ root })
    else {
      const message = `The catalog places the table at ${root}. To allow that, name a folder above it in localFolder`
      throw new LakeError('ACCESS_DENIED', message)
    }
    return root
  }

  /** The caller's secrets go to the caller's endpoint or to a cloud's own, and never to an address of the catalog's. */
  #accessTo({ scheme, authority }: Place, offered: Access): Access {
    const own = this.router.options.access
    const service = serviceOf(scheme)
    if (service === 'web') return offered
    const base = this.isSelfSufficient ? { region: offered.region } : offered
    if (own.endpoint) return { ...base, ...defined(own) }
    const isCloud = !base.endpoint && (!authority.includes('@') || AZURE_HOST.test(authority))
    if (!isCloud) return { ...offered, region: own.region ?? offered.region }
    // The owner of a bucket can read the query of each request in its logs.
    return { ...base, ...defined({ ...own, sas: service === 'azure' ? own.sas : undefined }) }
  }
}
