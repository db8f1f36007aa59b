// AWS Signature Version 4 as Amazon describes it, sharing nothing with the product's signer.
//
//   const signer = { service: 's3', region, credentials }
//   authorization({ method, url, headers, body }, signer)   // the header; `headers` has host and x-amz-date
//   presignedUrl({ method, url }, signer)
import { createHash, createHmac } from 'node:crypto'

const ALGORITHM = 'AWS4-HMAC-SHA256'

export const sha256 = data => createHash('sha256').update(data).digest('hex')
export const amzDate = () => new Date().toISOString().replace(/[-:]|\.\d+/g, '')

const hmac = (key, data) => createHmac('sha256', key).update(data).digest()
const escaped = text =>
  encodeURIComponent(text).replace(/[!'()*]/g, mark => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`)
const queryOf = pairs =>
  Array.from(pairs, pair => pair.map(escaped).join('='))
    .sort()
    .join('&')
const scopeOf = (time, { region, service }) => [time.slice(0, 8), region, service, 'aws4_request']
const credentialOf = (time, signer) => [signer.credentials.accessKeyId, ...scopeOf(time, signer)].join('/')
const namesOf = headers => Object.keys(headers).sort()

function signature({ method, url, headers, payload, time }, signer) {
  const canonical = [
    method,
    // Every service but S3 escapes the path a second time.
    signer.service === 's3' ? url.pathname : url.pathname.split('/').map(escaped).join('/'),
    queryOf(url.searchParams),
    ...namesOf(headers).map(name => `${name}:${headers[name]}`),
    '',
    namesOf(headers).join(';'),
    payload,
  ].join('\n')
  const scope = scopeOf(time, signer)
  const toSign = [ALGORITHM, time, scope.join('/'), sha256(canonical)].join('\n')
  return [...scope, toSign].reduce(hmac, `AWS4${signer.credentials.secretAccessKey}`).toString('hex')
}

/** Signs every header given. */
export function authorization({ method, url, headers, body }, signer) {
  const time = headers['x-amz-date']
  const payload = signer.service === 's3' ? headers['x-amz-content-sha256'] : sha256(body)
  const parts = [
    `Credential=${credentialOf(time, signer)}`,
    `SignedHeaders=${namesOf(headers).join(';')}`,
    `Signature=${signature({ method, url, headers, payload, time }, signer)}`,
  ]
  return `${ALGORITHM} ${parts.join(', ')}`
}

export function presignedUrl({ method, url: plain }, signer) {
  const [url, time] = [new URL(plain), amzDate()]
  url.search = queryOf([
    ...url.searchParams,
    ['X-Amz-Algorithm', ALGORITHM],
    ['X-Amz-Credential', credentialOf(time, signer)],
    ['X-Amz-Date', time],
    ['X-Amz-Expires', '600'],
    ['X-Amz-SignedHeaders', 'host'],
  ])
  const request = { method, url, headers: { host: url.host }, payload: 'UNSIGNED-PAYLOAD', time }
  return `${url}&X-Amz-Signature=${signature(request, signer)}`
}
