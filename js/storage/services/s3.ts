// What options, addresses and redirects mean to Amazon S3. `src/store/http/s3.rs` has the rules of its requests.
import type { Encryption } from '../options.js'

/** Catalogs may also ask for two layers of KMS encryption. */
export type S3Encryption = Encryption | { type: 'dsse-kms'; key?: string }

const ALGORITHMS = { s3: 'AES256', kms: 'aws:kms', 'dsse-kms': 'aws:kms:dsse' }

interface EncryptionSettings {
  customerKey?: string
  encryptionAlgorithm?: string
  kmsKeyId?: string
}

/** In the words of S3's headers. */
export function encryptionSettings(encryption: S3Encryption | undefined): EncryptionSettings {
  if (!encryption) return {}
  if (encryption.type === 'customer') return { customerKey: encryption.key }
  const kmsKeyId = 'key' in encryption ? encryption.key : undefined
  return { encryptionAlgorithm: ALGORITHMS[encryption.type], kmsKeyId: kmsKeyId || undefined }
}

/** The zone of a directory bucket (S3 Express One Zone), whose name ends in `--ZONE--x-s3`. */
export const directoryZoneOf = (bucket: string) => /--([a-z\d]+(?:-[a-z\d]+)+)--x-s3$/.exec(bucket)?.[1]

/** Whether a redirect names a region, which the engine then signs for. A presigned target needs no signature of ours. */
export function leadsToRegion(headers: Headers): boolean {
  const target = headers.get('location') ?? ''
  if (/[?&](X-Amz-)?Signature=/i.test(target)) return false
  return (
    /^[a-z\d-]{1,40}$/.test(headers.get('x-amz-bucket-region') ?? '') ||
    /\bs3[.-](dualstack\.)?[a-z]{2}(-[a-z]+)+-\d+\.amazonaws\.com\b/.test(target)
  )
}
