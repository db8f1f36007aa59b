// Turns the `auth` option into what signs a catalog's requests.
import { LakeError } from '../errors.js'
import { anything, checkOptions, expected, isObject, oneOf, text } from '../options.js'
import { keys, label, refreshable, token, wholeUrl } from '../storage/checks.js'
import type { Transport } from '../storage/http.js'
import type { Token } from '../storage/options.js'
import { type Provider, Secret } from '../storage/secret.js'
import type { Identity } from './authorize.js'
import { type CatalogRequest, Client, parse, stringOf, withoutQuery } from './client.js'

const NAME = 'openCatalog: auth'

/** Where a kind of catalog issues tokens unless the caller says otherwise. */
export interface TokenService {
  tokenUrl: string
  scope: string
}

interface Grant {
  clientId: string
  clientSecret: string
  tokenUrl: string
  scope: string
}

const formEncoded = (text: string) => String(new URLSearchParams({ '': text })).slice(1)

/** RFC 6749, section 2.3.1: a server may take the secret in the body, as Iceberg's do, or only as Basic. */
function tokenRequest({ clientId, clientSecret, tokenUrl, scope }: Grant, isBasic: boolean): CatalogRequest {
  const basic = btoa(`${formEncoded(clientId)}:${formEncoded(clientSecret)}`)
  const form = {
    grant_type: 'client_credentials',
    ...(!isBasic && { client_id: clientId, client_secret: clientSecret }),
    ...(scope && { scope }),
  }
  return {
    action: `get a token from ${withoutQuery(tokenUrl)}`,
    method: 'POST',
    url: tokenUrl,
    headers: {
      'content-type': 'application/x-www-form-urlencoded',
      ...(isBasic && { authorization: `Basic ${basic}` }),
    },
    body: String(new URLSearchParams(form)),
    secrets: [clientSecret, formEncoded(clientSecret), basic],
  }
}

function clientCredentials(grant: Grant, client: Client): Provider<Token> {
  const url = withoutQuery(grant.tokenUrl)
  let isBasic = false
  return async operation => {
    const asked = Date.now()
    let reply = await client.send(tokenRequest(grant, isBasic), operation)
    if (!isBasic && (reply.status === 401 || parse(reply.body)?.error === 'invalid_client')) {
      const second = await client.send(tokenRequest(grant, true), operation)
      isBasic = second.ok
      if (second.ok) reply = second
    }

    const { access_token: issued, expires_in: seconds, error } = parse(reply.body) ?? {}
    if (reply.ok && issued) {
      return token({ token: issued, expiration: Number(seconds) > 0 ? asked + Number(seconds) * 1000 : undefined }, url)
    }
    // Only OAuth's own error codes are quoted, as other text may repeat the secret.
    const reason = /^[a-z]+_[a-z_]+$/.test(stringOf(error) ?? '') ? ` (${error})` : ''
    const advice = "Check auth's clientId, clientSecret, scope and tokenUrl"
    throw new LakeError('ACCESS_DENIED', `Cannot get a token from ${url}: HTTP ${reply.status}${reason}. ${advice}`)
  }
}

export function identify(
  auth: unknown,
  headers: Record<string, string> | undefined,
  defaults: TokenService,
  transport: Transport,
): Identity {
  if (auth === undefined) return { headers }
  if (!isObject(auth)) throw expected(NAME, 'an object with a type', auth)
  const type = anything
  switch (oneOf('bearer', 'oauth2', 'sigv4')(auth.type, `${NAME}.type`)) {
    case 'bearer':
      return { headers, token: checkOptions(NAME, auth, { type, token: refreshable(token) }, ['token']).token }
    case 'sigv4': {
      const checks = { type, service: label, region: label, credentials: refreshable(keys) }
      const { service, region, credentials } = checkOptions(NAME, auth, checks, ['service', 'region', 'credentials'])
      return { headers, credentials, scope: { service, region } }
    }
    case 'oauth2': {
      const checks = { type, clientId: text, clientSecret: text, tokenUrl: wholeUrl, scope: text }
      const given = { ...defaults, ...checkOptions(NAME, auth, checks, ['clientId', 'clientSecret']) }
      const isOwn = new URL(given.tokenUrl).origin === new URL(defaults.tokenUrl).origin
      const client = new Client({ headers: isOwn ? headers : undefined }, transport)
      return { headers, token: new Secret({ provide: clientCredentials(given, client) }) }
    }
  }
}
