// The rules of Amazon S3 and of the stores that speak its API. Each names its page in the S3 API reference.
import { instance } from '../../engine/instance.js'
import type { Action } from '../backend.js'
import type { Answer } from '../http.js'
import type { Encryption } from '../options.js'
import { codeOf } from '../refusals.js'

/** Catalogs may also ask for two layers of KMS encryption. */
export type S3Encryption = Encryption | { type: 'dsse-kms'; key?: string }

const ENCRYPTION = 'x-amz-server-side-encryption'
const ALGORITHMS = { s3: 'AES256', kms: 'aws:kms', 'dsse-kms': 'aws:kms:dsse' }

/** The header that holds the secret. */
export const CUSTOMER_KEY = `${ENCRYPTION}-customer-key`

/** As `Content-MD5` has it. */
export async function md5(bytes: Uint8Array): Promise<string> {
  const engine = await instance()
  const digest = engine.enter(glue => glue.md5(bytes))
  if (!digest) throw engine.crash
  return btoa(String.fromCharCode(...digest))
}

/**
 * S3 answers 400 to a request with encryption headers that it does not take. Its own keys are chosen when an object is
 * made (PutObject, CreateMultipartUpload). A customer's key is not stored, so it goes wherever the content does.
 */
export async function encryptionHeaders(
  encryption: S3Encryption | undefined,
  action: Action,
): Promise<Record<string, string>> {
  if (!encryption) return {}
  const makesObject = action === 'write' || action === 'beginUpload'
  if (encryption.type === 'customer') {
    if (!makesObject && !['read', 'writePart', 'completeUpload'].includes(action)) return {}
    const keyBytes = Uint8Array.from(atob(encryption.key), character => character.charCodeAt(0))
    return {
      [`${ENCRYPTION}-customer-algorithm`]: 'AES256',
      [CUSTOMER_KEY]: encryption.key,
      [`${CUSTOMER_KEY}-md5`]: await md5(keyBytes),
    }
  }
  if (!makesObject) return {}
  const keyId = 'key' in encryption ? encryption.key : undefined
  return { [ENCRYPTION]: ALGORITHMS[encryption.type], ...(keyId && { [`${ENCRYPTION}-aws-kms-key-id`]: keyId }) }
}

/** PutObject: a bucket with a default Object Lock retention takes no upload without a checksum. */
export const asksForChecksum = ({ status, body }: Answer) =>
  status === 400 && /content-?md5|x-amz-checksum/i.test(body.text)

/** How Alibaba OSS and Tencent COS refuse an address with the bucket in its path. */
export const refusesPathStyle = (answer: Answer) => /^(SecondLevel|PathStyle)DomainForbidden$/.test(codeOf(answer))

/** The zone of a directory bucket (S3 Express One Zone), whose name ends in `--ZONE--x-s3`. */
export const directoryZoneOf = (bucket: string) => /--([a-z\d]+(?:-[a-z\d]+)+)--x-s3$/.exec(bucket)?.[1]

/** The element that ends a good reply. S3 may send its 200 before it knows the outcome (CompleteMultipartUpload). */
export const RESULT_ELEMENTS: Partial<Record<Action, string>> = {
  list: 'List(Bucket|Objects)\\w*',
  beginUpload: '(Initiate|Create)MultipartUpload\\w*',
  completeUpload: 'CompleteMultipartUpload\\w*',
  deleteBatch: 'Delete(Result|Objects\\w*)',
}

/** XML cannot hold most control characters, and a server may trim spaces and so delete another key. */
export const fitsInXml = (key: string) => key === key.trim() && !/[\p{Cc}\ufffe\uffff]/u.test(key)

const ENTITIES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;' }
const escapeXml = (text: string) => text.replace(/[&<>]/g, mark => ENTITIES[mark] as string)

/** DeleteObjects, in the quiet mode that reports only failures. */
export function deleteObjectsBody(keys: string[]): string {
  const objects = keys.map(key => `<Object><Key>${escapeXml(key)}</Key></Object>`).join('')
  return `<Delete xmlns="http://s3.amazonaws.com/doc/2006-03-01/">${objects}<Quiet>true</Quiet></Delete>`
}

/** DeleteObjects answers 200 even if no key was deleted. If a failed key is spelt in another way, all are in doubt. */
export function undeletedKeys(keys: string[], reply: string): string[] {
  const bySpelling = new Map(keys.map(key => [escapeXml(key), key]))
  const failures = reply.split(/<(?:\w+:)?Error[\s>]/).slice(1)
  const failed = failures.map(failure => bySpelling.get(/<Key>([^<]*)<\/Key>/.exec(failure)?.[1] ?? ''))
  return failed.every(key => key !== undefined) ? failed : keys
}
