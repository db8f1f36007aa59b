import { LakeError } from '../errors.js'
import type { Call, Operation } from './operation.js'
import { isOverRequestCap, requestCapError } from './services/workers.js'

/** A value is replaced this long before it expires, or halfway through a shorter life. */
const MARGIN_MS = 60_000

export type Provider<T> = (operation: Operation) => Promise<T>

/** Credentials that are fetched on first use, before they expire, and when a server rejects them. */
export class Secret<T extends { expiration?: Date }> {
  readonly #provide: Provider<T> | undefined
  readonly #fetching = new WeakMap<Call, Promise<T>>()
  #value: T | undefined
  #staleAt = Number.POSITIVE_INFINITY

  constructor(source: { value: T; provide?: Provider<T> } | { value?: T; provide: Provider<T> }) {
    this.#provide = source.provide
    if (source.value) this.#keep(source.value)
  }

  /** Wraps an option that is a value or a function, whose errors may hold secrets and so stay in `cause`. */
  static fromOption<T extends { expiration?: Date }>(given: unknown, name: string, check: (value: unknown) => T) {
    if (typeof given !== 'function') return new Secret({ value: check(given) })
    return new Secret({ provide: async () => check(await callHook(name, () => given())) })
  }

  /** `get` would give `latest` without asking. */
  get fresh(): boolean {
    return !this.#provide || (this.#value !== undefined && Date.now() < this.#staleAt)
  }

  get latest(): T | undefined {
    return this.#value
  }

  async get({ call }: Operation): Promise<T> {
    if (!this.#provide || this.fresh) return this.#value as T
    let fetching = this.#fetching.get(call)
    if (!fetching) {
      fetching = this.#provide(call.sharedOperation())
        .then(value => this.#keep(value))
        .finally(() => this.#fetching.delete(call))
      this.#fetching.set(call, fetching)
    }
    return fetching
  }

  /** Tells whether there is now another value to try. */
  async replace(rejected: T, operation: Operation): Promise<boolean> {
    if (this.#value === rejected) this.#staleAt = 0
    return JSON.stringify(await this.get(operation)) !== JSON.stringify(rejected)
  }

  #keep(value: T): T {
    const expiry = value.expiration?.getTime() ?? Number.POSITIVE_INFINITY
    this.#staleAt = expiry - Math.min(MARGIN_MS, (expiry - Date.now()) / 2)
    this.#value = value
    return value
  }
}

export async function callHook<T>(name: string, hook: () => T | Promise<T>): Promise<T> {
  try {
    return await hook()
  } catch (cause) {
    if (isOverRequestCap(cause)) throw requestCapError(cause)
    throw new LakeError('ACCESS_DENIED', `The function given as ${name} failed; this error's cause says why`, { cause })
  }
}
