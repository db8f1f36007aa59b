// Opens the way to the files of a catalog's table. Whoever can write to the catalog chooses their location.
import { LakeError } from '../errors.js'
import { defined, expected, invalid, isObject } from '../options.js'
import { type Access, isSigned } from '../storage/access.js'
import { serviceOf } from '../storage/address.js'
import { checkStorage, keys, token } from '../storage/checks.js'
import { climbs, isBelow, normalize, type Place, placeOf } from '../storage/location.js'
import type { Operation } from '../storage/operation.js'
import type { Credentials, StorageOptions, Token } from '../storage/options.js'
import { isLocal, Router } from '../storage/router.js'
import { Secret } from '../storage/secret.js'
import { isAzureHost } from '../storage/services/azure.js'
import { Client } from './client.js'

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
    const allow = site.localFolder ? [...settings.allow, { root: site.localFolder }] : settings.allow
    this.router = new Router({ ...settings, allow, reached: site.client.transport.reached })
    this.router.isFromCatalog = true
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
    // Only the caller's own region is held to, unless the catalog says that the bucket may be in another.
    const followsRegion = offered.followsRegion || !own.region
    const { region, addressing, encryption } = offered
    const base: Access = { ...(this.isSelfSufficient ? { region, addressing, encryption } : offered), followsRegion }
    if (own.endpoint) return { ...base, ...defined(own) }

    // An `r2://` location with a host that is not Cloudflare's has no address at all.
    const host = authority.split('@')[1]
    const isCloud = !base.endpoint && (host === undefined || scheme === 'r2' || isAzureHost(host))
    // The owner of a bucket can read the query of each request in its logs.
    if (isCloud) return { ...base, ...defined({ ...own, sas: service === 'azure' ? own.sas : undefined }) }

    if (own.encryption?.type === 'customer') {
      throw invalid("The key in storage.encryption goes to no address of the catalog's. Give that as storage.endpoint")
    }
    const harmless = defined({ region: own.region, addressing: own.addressing, encryption: own.encryption })
    return { ...offered, followsRegion, ...harmless }
  }
}
