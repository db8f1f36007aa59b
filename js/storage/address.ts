// Where a path's requests go. Paths come from table metadata, so whatever becomes part of a host name is checked.
import { invalid } from '../options.js'
import { type Place, unknownScheme } from './location.js'
import type { StorageOptions } from './options.js'
import { directoryZoneOf } from './services/s3.js'

export type Service = 's3' | 'gcs' | 'azure' | 'web'

export interface Addressing {
  endpoint?: string
  region?: string
  account?: string
  addressing?: StorageOptions['addressing']
}

export interface Address {
  service: Service
  /** The URL of the bucket, container or host. */
  base: string
  origin: string
  /** Its maker documents conditional writes, so it needs no probe. */
  isFamiliar: boolean
  /** The region that requests are signed for. */
  region: string | undefined
  /** One of S3 Express One Zone. */
  isDirectoryBucket: boolean
}

const SERVICES = new Map<string, Service>([
  ['s3', 's3'],
  ['r2', 's3'],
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

/** Alibaba OSS and Tencent COS take no bucket in the path. */
const VIRTUAL_HOSTED_ONLY = /\.(aliyuncs|myqcloud)\.com$/
/** How Databricks names a bucket of R2. */
const R2_AUTHORITY = /^([\w.-]+)@(\w+(?:\.\w+)?\.r2\.cloudflarestorage\.com)$/
/** A workspace of OneLake may have spaces in its name. */
const AZURE_AUTHORITY = /^(\$?\w(?:[\w. -]|%20)*)(?:@([\w.-]+))?$/

const noBucket = (scheme: string) => invalid(`A path that starts with ${scheme}:// has no valid bucket`)

function webBase({ scheme, authority }: Place): string {
  if (/^([\w.-]+|\[[\da-f:.]+\])(:\d+)?$/i.test(authority)) return `${scheme}://${authority}`
  throw invalid(`A path that starts with ${scheme}:// has no valid host`)
}

function azureBase({ scheme, authority }: Place, { endpoint, account }: Addressing): string {
  const [, name, host] = AZURE_AUTHORITY.exec(authority) ?? []
  if (!name) throw noBucket(scheme)
  const container = name.replaceAll(' ', '%20')
  if (endpoint) return `${endpoint}/${container}`
  if (host) return `https://${host.replace('.dfs.', '.blob.')}/${container}`
  if (account) return `https://${account}.blob.core.windows.net/${container}`
  throw invalid(`az://${container} needs storage.account. Or write abfss://${container}@ACCOUNT.dfs.core.windows.net`)
}

function amazonEndpoint(bucket: string, region: string | undefined): string {
  const zone = directoryZoneOf(bucket)
  if (zone && !region) throw invalid(`The directory bucket ${bucket} needs storage.region`)
  const host = [zone ? `s3express-${zone}` : 's3', region, 'amazonaws.com', region?.startsWith('cn-') && 'cn']
  return `https://${host.filter(Boolean).join('.')}`
}

/** The URL of a bucket at an endpoint. `isVirtualByDefault` decides where the caller has not. */
function bucketAt(endpoint: string, bucket: string, { addressing }: Addressing, isVirtualByDefault: boolean): string {
  // Certificates do not cover a name with dots, so only the caller can ask for one in a host name.
  const isVirtual = addressing ? addressing === 'virtual-hosted' : isVirtualByDefault && /^[a-z\d-]+$/.test(bucket)
  // As in AWS's SDKs, an IP address stays as it is.
  const isIpAddress = /^([\d.]+|\[.*\])$/.test(new URL(endpoint).hostname)
  if (!isVirtual || isIpAddress) return `${endpoint}/${bucket}`
  if (!/^[a-z\d.-]+$/.test(bucket))
    throw invalid(`The bucket ${bucket} cannot be in a host name. Set storage.addressing to "path"`)
  return endpoint.replace('://', `://${bucket}.`)
}

function bucketBase({ scheme, authority }: Place, addressing: Addressing): string {
  const { endpoint, region } = addressing
  if (scheme === 'r2') {
    const [, bucket, host] = R2_AUTHORITY.exec(authority) ?? []
    if (!bucket) throw unknownScheme(scheme)
    if (!/^\w/.test(bucket)) throw noBucket(scheme)
    return bucketAt(endpoint ?? `https://${host}`, bucket, addressing, false)
  }
  if (!/^\$?\w[\w.-]*$/.test(authority)) throw noBucket(scheme)
  if (endpoint) return bucketAt(endpoint, authority, addressing, VIRTUAL_HOSTED_ONLY.test(new URL(endpoint).hostname))
  if (scheme === 'gs') return bucketAt('https://storage.googleapis.com', authority, addressing, false)
  return bucketAt(amazonEndpoint(authority, region), authority, addressing, true)
}

export function addressOf(place: Place, addressing: Addressing): Address {
  const service = serviceOf(place.scheme)
  if (!service) throw unknownScheme(place.scheme)
  const baseOf = { web: webBase, azure: azureBase, s3: bucketBase, gcs: bucketBase }[service]
  const base = baseOf(place, addressing)
  if (!URL.canParse(base)) throw invalid(`A path that starts with ${place.scheme}:// has no valid host`)

  const { origin } = new URL(base)
  return {
    service,
    base,
    origin,
    isFamiliar: service === 's3' ? FAMILIAR_S3.test(origin) : service !== 'web' && !addressing.endpoint,
    region: place.scheme === 'r2' ? 'auto' : addressing.region,
    isDirectoryBucket: service === 's3' && directoryZoneOf(place.authority) !== undefined,
  }
}
