// Where a path's requests go. Paths come from table metadata, so whatever becomes part of a host name is checked.
import { invalid } from '../options.js'
import { type Place, unknownScheme } from './location.js'

export type Service = 's3' | 'gcs' | 'azure' | 'web'

export interface Addressing {
  endpoint?: string
  region?: string
  account?: string
}

export interface Address {
  service: Service
  /** The URL of the bucket, container or host. */
  base: string
  origin: string
  /** Its maker documents conditional writes, so it needs no probe. */
  isFamiliar: boolean
}

const SERVICES = new Map<string, Service>([
  ['s3', 's3'],
  ['gs', 'gcs'],
  ['az', 'azure'],
  ['abfss', 'azure'],
  ['http', 'web'],
  ['https', 'web'],
])

/** Not every name under amazonaws.com: a customer's load balancer has one too. */
const FAMILIAR_S3 =
  /^https:\/\/([\w.-]+\.)?(r2\.cloudflarestorage\.com|s3[\w-]*(\.dualstack)?(\.[\w-]+)?\.amazonaws\.com)$/

export const serviceOf = (scheme: string) => SERVICES.get(scheme)

function baseOf(service: Service, { scheme, authority }: Place, { endpoint, region, account }: Addressing): string {
  if (service === 'web') {
    if (/^([\w.-]+|\[[\da-f:.]+\])(:\d+)?$/i.test(authority)) return `${scheme}://${authority}`
    throw invalid(`A path that starts with ${scheme}:// has no valid host`)
  }
  const [, bucket, host] = /^(\$?\w[\w.-]*)(?:@([\w.-]+))?$/.exec(authority) ?? []
  if (!bucket || (host && service !== 'azure'))
    throw invalid(`A path that starts with ${scheme}:// has no valid bucket`)
  if (endpoint) return `${endpoint}/${bucket}`
  if (service === 'gcs') return `https://storage.googleapis.com/${bucket}`
  if (service === 'azure') {
    if (host) return `https://${host.replace('.dfs.', '.blob.')}/${bucket}`
    if (account) return `https://${account}.blob.core.windows.net/${bucket}`
    throw invalid(`az://${bucket} needs storage.account. Or write abfss://${bucket}@ACCOUNT.dfs.core.windows.net`)
  }
  const aws = `s3${region ? `.${region}` : ''}.amazonaws.com${region?.startsWith('cn-') ? '.cn' : ''}`
  // Amazon's certificates do not cover a name with dots.
  return /^[a-z\d-]+$/.test(bucket) ? `https://${bucket}.${aws}` : `https://${aws}/${bucket}`
}

export function addressOf(place: Place, addressing: Addressing): Address {
  const service = serviceOf(place.scheme)
  if (!service) throw unknownScheme(place.scheme)
  const base = baseOf(service, place, addressing)
  if (!URL.canParse(base)) throw invalid(`A path that starts with ${place.scheme}:// has no valid host`)
  const { origin } = new URL(base)
  const isFamiliar = service === 's3' ? FAMILIAR_S3.test(origin) : service !== 'web' && !addressing.endpoint
  return { service, base, origin, isFamiliar }
}

/** As SigV4 wants it. */
export const encodeStrictly = (text: string) =>
  encodeURIComponent(text).replace(/[!'()*]/g, mark => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`)

export function encodeKey(key: string, service: Service): string {
  // Some static servers leave the escapes of reserved characters undecoded; S3 behind a CDN takes `+` for a space.
  if (service === 'web') return encodeURI(key).replace(/[?#+]/g, encodeURIComponent)
  return encodeStrictly(key).replaceAll('%2F', '/')
}
