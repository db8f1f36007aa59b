import { checkAbort, sleep } from '../waiting.js'
import { callHook } from './hooks.js'
import type { Call, Operation } from './operation.js'

/** A value is replaced this long before it expires, or halfway through a shorter life. */
const MARGIN_MS = 60_000
/** While the value in hand holds, requests wait this long at most for the next, */
const EARLY_WAIT_MS = 2000
/** and after a failure it is asked for again this much later. */
const EARLY_RETRY_MS = 5000

export type Provider<T> = (operation: Operation) => Promise<T>

/** Credentials that are fetched on first use, before they expire, and when a server rejects them. */
export class Secret<T extends { expiration?: Date }> {
  readonly #provide: Provider<T> | undefined
  readonly #fetching = new WeakMap<Call, Promise<T>>()
  #value: T | undefined
  #staleAt = Number.POSITIVE_INFINITY
  #expiresAt = 0

  constructor(source: { value: T; provide?: Provider<T> } | { value?: T; provide: Provider<T> }) {
    this.#provide = source.provide
    if (source.value) this.#keep(source.value)
  }

  /** Wraps an option that is a value or a function. */
  static fromOption<T extends { expiration?: Date }>(given: unknown, name: string, check: (value: unknown) => T) {
    if (typeof given !== 'function') return new Secret({ value: check(given) })
    return new Secret({ provide: async operation => check(await callHook(name, () => given(), operation)) })
  }

  /** `get` would give `latest` without asking. */
  get fresh(): boolean {
    return !this.#provide || (this.#value !== undefined && Date.now() < this.#staleAt)
  }

  get latest(): T | undefined {
    return this.#value
  }

  async get(operation: Operation): Promise<T> {
    if (!this.#provide || this.fresh) return this.#value as T
    const { call } = operation
    let fetching = this.#fetching.get(call)
    if (!fetching) {
      fetching = this.#provide(call.sharedOperation())
        .then(value => this.#keep(value))
        .finally(() => this.#fetching.delete(call))
      this.#fetching.set(call, fetching)
    }

    if (this.#lifeMs > 0) await this.#waitBriefly(fetching, operation)
    // The value may have expired or been rejected meanwhile.
    return this.#lifeMs > 0 ? (this.#value as T) : fetching
  }

  /** Tells whether there is now another value to try. */
  async replace(rejected: T, operation: Operation): Promise<boolean> {
    if (this.#value === rejected) {
      this.#staleAt = 0
      this.#expiresAt = 0
    }
    return JSON.stringify(await this.get(operation)) !== JSON.stringify(rejected)
  }

  /** How much longer the value in hand holds. */
  get #lifeMs(): number {
    return this.#expiresAt - Date.now()
  }

  /** An early refresh that fails or hangs fails no request. */
  async #waitBriefly(fetching: Promise<T>, { signal }: Operation): Promise<void> {
    const waited = new AbortController()
    const patience = sleep(Math.min(EARLY_WAIT_MS, this.#lifeMs / 2), waited.signal)
    await Promise.race([fetching, patience]).catch(() => {})
    waited.abort()
    checkAbort(signal)
    if (!this.fresh && this.#lifeMs > 0) this.#staleAt = Date.now() + Math.min(EARLY_RETRY_MS, this.#lifeMs / 2)
  }

  #keep(value: T): T {
    this.#expiresAt = value.expiration?.getTime() ?? Number.POSITIVE_INFINITY
    this.#staleAt = this.#expiresAt - Math.min(MARGIN_MS, this.#lifeMs / 2)
    this.#value = value
    return value
  }
}
