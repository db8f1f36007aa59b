// Turns the `auth` option into what signs a catalog's requests.
import { LakeError } from '../errors.js'
import { anything, checkOptions, expected, isObject, oneOf, text } from '../options.js'
import { keys, label, refreshable, serviceUrl, token } from '../storage/checks.js'
import type { Transport } from '../storage/http.js'
import type { Token } from '../storage/options.js'
import { type Provider, Secret } from '../storage/secret.js'
import { Client, type Identity, parse, stringOf } from './client.js'

const NAME = 'openCatalog: auth'

/** Where a kind of catalog issues tokens unless the caller says otherwise. */
export interface TokenService {
  tokenUrl: string
  scope: string
}

type Form = { client_id: string; client_secret: string; scope?: string }

function clientCredentials(url: string, form: Form, client: Client): Provider<Token> {
  const action = `get a token from ${url}`
  const body = String(new URLSearchParams({ grant_type: 'client_credentials', ...form }))
  const headers = { 'content-type': 'application/x-www-form-urlencoded' }
  const secrets = [form.client_secret, String(new URLSearchParams({ client_secret: form.client_secret }))]
  return async operation => {
    const asked = Date.now()
    const reply = await client.send({ action, method: 'POST', url, headers, body, secrets }, operation)
    const { access_token: issued, expires_in: seconds, error } = parse(reply.body) ?? {}
    if (reply.ok && issued) {
      return token({ token: issued, expiration: Number(seconds) > 0 ? asked + Number(seconds) * 1000 : undefined }, url)
    }
    // Only OAuth's own error codes are quoted, as other text may repeat the secret.
    const reason = /^[a-z]+_[a-z_]+$/.test(stringOf(error) ?? '') ? ` (${error})` : ''
    const advice = "Check auth's clientId, clientSecret, scope and tokenUrl"
    throw new LakeError('ACCESS_DENIED', `Cannot ${action}: HTTP ${reply.status}${reason}. ${advice}`)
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
      return { headers, credentials, scope: { service, region, hashesBody: true } }
    }
    case 'oauth2': {
      const checks = { type, clientId: text, clientSecret: text, tokenUrl: serviceUrl, scope: text }
      const given = { ...defaults, ...checkOptions(NAME, auth, checks, ['clientId', 'clientSecret']) }
      const form = {
        client_id: given.clientId,
        client_secret: given.clientSecret,
        ...(given.scope && { scope: given.scope }),
      }
      const isOwn = new URL(given.tokenUrl).origin === new URL(defaults.tokenUrl).origin
      const client = new Client({ headers: isOwn ? headers : undefined }, transport)
      return { headers, token: new Secret({ provide: clientCredentials(given.tokenUrl, form, client) }) }
    }
  }
}
