// What a store's error replies mean, and what to do about them. Only the reply's code is quoted: its text may repeat
// the request, secrets included.
import { LakeError } from '../errors.js'
import type { Service } from './address.js'
import { type Answer, isBusy, LOST_SECRETS } from './http.js'
import type { Subject } from './operation.js'

export interface Circumstances extends Subject {
  service: Service
  isSigned: boolean
  /** The path is on another origin than the table, so it was asked for without the table's secrets. */
  isForeign: boolean
}

const VERBS = { GET: 'read', LIST: 'list', PUT: 'write', POST: 'write', DELETE: 'delete' }
const SECRET_OPTIONS = {
  s3: 'storage.credentials',
  gcs: 'storage.token',
  azure: 'storage.sas or storage.token',
  web: "storage.headers, or the token in the table's URL",
}

/** Codes that ask for another try, though their status may not. The AWS SDKs retry the same ones. */
const PASSING_CODES = new Set([
  'BadDigest',
  'BandwidthLimitExceeded',
  'ClientDisconnect',
  'ConditionalRequestConflict',
  'IncompleteBody',
  'InternalError',
  'KMS.ThrottlingException',
  'OperationAborted',
  'RequestLimitExceeded',
  'RequestThrottled',
  'RequestTimeout',
  'SlowDown',
  'Throttling',
  'ThrottlingException',
  'TooManyRequests',
])

export function codeOf({ headers, body }: Answer): string {
  const code = /<Code>([^<]*)<\/Code>/.exec(body.text)?.[1] ?? headers.get('x-ms-error-code') ?? ''
  return /^[A-Za-z][A-Za-z\d.]{0,60}$/.test(code) ? code : ''
}

export const lacksBucket = (answer: Answer) => /^(NoSuchBucket|ContainerNotFound)$/.test(codeOf(answer))

export const isPassing = (answer: Answer) => isBusy(answer.status) || PASSING_CODES.has(codeOf(answer))

/** Azure and OneLake answer 409 where the file exists, and some of S3's kin 304. */
export const isConditionFailure = (answer: Answer) =>
  [304, 412].includes(answer.status) || /^(Blob|Path)AlreadyExists$/.test(codeOf(answer))

const asRegion = (name: string | null | undefined) => (name && /^[a-z\d-]{1,40}$/.test(name) ? name : undefined)
const regionOfHost = (text: string | null | undefined) =>
  /\bs3[.-](?:dualstack\.)?([a-z]{2}(?:-[a-z]+)+-\d+)\.amazonaws\.com\b/.exec(text ?? '')?.[1]

/** The region that S3's headers name, or that its redirect leads to. A presigned target needs no signature of ours. */
export function regionIn(headers: Headers): string | undefined {
  const target = headers.get('location') ?? ''
  if (/[?&](X-Amz-)?Signature=/i.test(target)) return undefined
  return asRegion(headers.get('x-amz-bucket-region')) ?? regionOfHost(target)
}

export function regionOf({ headers, body }: Answer): string | undefined {
  const element = (name: string) => new RegExp(`<${name}>([^<]*)</${name}>`).exec(body.text)?.[1]
  return regionIn(headers) ?? asRegion(element('Region')) ?? regionOfHost(element('Endpoint'))
}

const hasExpired = (answer: Answer) =>
  /^(ExpiredToken|TokenRefreshRequired|ExpiredRequest)$/.test(codeOf(answer)) ||
  ([400, 401, 403].includes(answer.status) && /\bexpired\b|not valid in the specified time/i.test(answer.body.text))

export const isDenial = (answer: Answer) =>
  [401, 403].includes(answer.status) || hasExpired(answer) || codeOf(answer) === 'InvalidToken'

/** A denial that blames no credential, which is also how some hosts say that a file is missing. */
export const isBareDenial = (answer: Answer) =>
  answer.status === 403 &&
  /^(AccessDenied|Forbidden|AuthorizationPermissionMismatch|)$/.test(codeOf(answer)) &&
  !hasExpired(answer)

function adviceOnDenial(answer: Answer, { service, isSigned, isForeign, method }: Circumstances): string {
  const option = SECRET_OPTIONS[service]
  const code = codeOf(answer)
  if (answer.lostSecrets) return LOST_SECRETS
  if (isForeign) return "It is on another origin than the table, and the table's credentials are not sent there"
  if (hasExpired(answer))
    return `The credentials have expired. Renew ${option}; a function there is called again in time`
  if (code === 'InvalidAccessKeyId') return `The store knows no such access key. Check ${option} and storage.endpoint`
  if (code === 'SignatureDoesNotMatch') return `The signature is wrong. Check the secret key in ${option}`
  if (code === 'RequestTimeTooSkewed') return "This machine's clock is wrong. Set it"
  if (code === 'InvalidObjectState') return 'The file is archived. Restore it first'
  if (/DomainForbidden$/.test(code)) return 'Set storage.addressing to "virtual-hosted"'
  if (!isSigned) return `If it is not public, give ${option}`
  return `Check that ${option} is right, and allowed to ${VERBS[method]} there`
}

export function refusal(answer: Answer, circumstances: Circumstances): LakeError {
  const { status } = answer
  const { method, path } = circumstances
  const code = codeOf(answer)
  const what = `Cannot ${VERBS[method]} ${path}: HTTP ${status}${code && ` ${code}`}`
  const region = regionOf(answer)
  if (answer.ok && !code) return new LakeError('NETWORK', `${what}, but the reply is cut short or is not the store's`)
  if (lacksBucket(answer)) {
    return new LakeError('NOT_FOUND', `${what}. The bucket does not exist. Check its name and storage.endpoint`)
  }
  if (isDenial(answer)) return new LakeError('ACCESS_DENIED', `${what}. ${adviceOnDenial(answer, circumstances)}`)
  if (region && (status === 301 || status === 307 || code === 'AuthorizationHeaderMalformed')) {
    return new LakeError(
      'INVALID_ARGUMENT',
      `${what}. The bucket is in another region: set storage.region to ${region}`,
    )
  }
  if (status >= 300 && status < 400) {
    return new LakeError(
      'NETWORK',
      `${what}. This redirect cannot be followed safely. Use the address that it leads to`,
    )
  }
  if (status === 400 && /server.side.encryption/i.test(answer.body.text)) {
    return new LakeError('INVALID_ARGUMENT', `${what}. Check that storage.encryption is what the file or bucket needs`)
  }
  if (status === 404) return new LakeError('NOT_FOUND', what)
  if (status === 405 || status === 501) return new LakeError('UNSUPPORTED', `${what}. The server does not offer that`)
  if (status === 413 || status === 507) return new LakeError('LIMIT', `${what}. The store has no room for it`)
  return new LakeError('NETWORK', what)
}
