// The secrets that were given for one origin.
import type { Addressing } from './address.js'
import type { Operation } from './operation.js'
import type { Credentials, SignedRequest, SignRequest, Token } from './options.js'
import type { Secret } from './secret.js'
import type { S3Encryption } from './services/s3.js'

export interface Access extends Addressing {
  credentials?: Secret<Credentials>
  /** Used from when the store refuses an unsigned request. */
  credentialsOnDemand?: Secret<Credentials>
  token?: Secret<Token>
  sas?: Secret<Token>
  sign?: (request: SignRequest, operation: Operation, region?: string) => Promise<SignedRequest>
  /** The caller's own function behind `sign`. */
  signer?: object
  headers?: Record<string, string>
  query?: string
  encryption?: S3Encryption
  /** `region` is only where to start, and S3's redirect to another is followed. */
  followsRegion?: boolean
}

export const isSigned = ({ credentials, token, sas, sign }: Access) => Boolean(credentials ?? token ?? sas ?? sign)

interface Values {
  sas?: Token
  token?: Token
  credentials?: Credentials
}

/** With the escapes that `fetch` would add, since a signature covers them. */
const asSent = (query: string) => new URL(`?${query.replace(/^\?/, '')}`, 'http://localhost').search.slice(1)

/** The values that one try of a request uses. The engine reads the getters. */
export class Secrets {
  readonly #access: Access
  readonly #values: Values

  private constructor(access: Access, values: Values) {
    this.#access = access
    this.#values = values
  }

  /** Nothing if a function has to be asked for one of them. */
  static ifFresh(access: Access): Secrets | undefined {
    const { sas, token, credentials } = access
    if ([sas, token, credentials].some(secret => secret && !secret.fresh)) return undefined
    return new Secrets(access, { sas: sas?.latest, token: token?.latest, credentials: credentials?.latest })
  }

  static async get(access: Access, operation: Operation): Promise<Secrets> {
    return new Secrets(access, {
      sas: await access.sas?.get(operation),
      token: await access.token?.get(operation),
      credentials: await access.credentials?.get(operation),
    })
  }

  /** Names and values in turn. */
  get flatHeaders(): string[] {
    return Object.entries(this.#access.headers ?? {}).flat()
  }

  get queries(): string[] {
    return [this.#access.query, this.#values.sas?.token].flatMap(query => (query ? asSent(query) : []))
  }

  get token(): string | undefined {
    return this.#values.token?.token
  }

  /** The key's id, its secret and the session token, or nothing. */
  get keys(): string[] {
    const keys = this.#values.credentials
    return keys ? [keys.accessKeyId, keys.secretAccessKey, keys.sessionToken ?? ''] : []
  }

  /** What no message may repeat. */
  get texts(): string[] {
    const values = Object.values(this.#values).flatMap(value => Object.values(value ?? {}))
    return [...Object.values(this.#access.headers ?? {}), ...values.filter(value => typeof value === 'string')]
  }

  /** After a rejection: tells whether there are now others to try. */
  async renew(operation: Operation): Promise<boolean> {
    const { sas, token, credentials } = this.#values
    const renewed = await Promise.all([
      sas && this.#access.sas?.replace(sas, operation),
      token && this.#access.token?.replace(token, operation),
      credentials && this.#access.credentials?.replace(credentials, operation),
    ])
    return renewed.includes(true)
  }
}
