// The settings for S3 that a REST catalog sends with a table. Iceberg's `S3FileIOProperties` defines them.
import { LakeError } from '../errors.js'
import type { Access } from '../storage/access.js'
import { encryption, label } from '../storage/checks.js'
import type { S3Encryption } from '../storage/services/s3.js'
import { type Json, stringOf } from './client.js'

const NAME = "The catalog's s3.sse"

const flagOf = (value: unknown) => (value == null ? undefined : String(value).toLowerCase() === 'true')

function encryptionIn(config: Json): S3Encryption | undefined {
  const type = stringOf(config['s3.sse.type'])?.toLowerCase() ?? 'none'
  const key = stringOf(config['s3.sse.key'])
  switch (type) {
    case 'none':
      return undefined
    case 's3':
      return { type }
    case 'kms':
    case 'dsse-kms':
      return { ...encryption({ type: 'kms', key }, NAME), type }
    case 'custom':
      return encryption({ type: 'customer', key }, NAME)
    default:
      // Going on would write files without the encryption that the table's owner asks for.
      throw new LakeError('UNSUPPORTED', `${NAME}.type is ${JSON.stringify(type.slice(0, 40))}, which is not known`)
  }
}

/** Iceberg's default is virtual-hosted, but most servers that leave the setting out take only the path. */
function addressingIn(config: Json): Access['addressing'] {
  const isPathStyle = flagOf(config['s3.path-style-access'])
  if (isPathStyle) return 'path'
  // At AWS the default is the same, and knows the names that cannot be in a host.
  return isPathStyle === false && config['s3.endpoint'] ? 'virtual-hosted' : undefined
}

/** All but the address and the credentials. `endpoint` is the one that will be used. */
export function s3SettingsIn(config: Json, endpoint: string | undefined): Access {
  const region = config['s3.region'] || config['client.region']
  const isCatalogsEndpoint = endpoint === stringOf(config['s3.endpoint'])?.replace(/\/+$/, '')
  return {
    region: region ? label(region, "The catalog's S3 region") : undefined,
    followsRegion: flagOf(config['s3.cross-region-access-enabled']),
    addressing: isCatalogsEndpoint ? addressingIn(config) : undefined,
    encryption: encryptionIn(config),
  }
}
