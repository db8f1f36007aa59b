// Bounds the storage requests that one call has in flight, by `storage.concurrency` and by the store's throttling.
import type { Throttle } from '../storage/throttle.js'

export class Slots<T> {
  readonly #throttle: Throttle
  readonly #start: (request: T) => void
  /** Oldest first. */
  readonly #queued = new Set<T>()
  readonly #running = new Set<T>()
  #pause: ReturnType<typeof setTimeout> | undefined
  #isClosed = false

  constructor(throttle: Throttle, start: (request: T) => void) {
    this.#throttle = throttle
    this.#start = start
  }

  /** The request starts at a later `fill`. */
  add(request: T): void {
    this.#queued.add(request)
  }

  /** Frees the request's slot, or its place in the queue. */
  remove(request: T): void {
    this.#queued.delete(request)
    this.#running.delete(request)
  }

  /** Starts the requests that there is room for. */
  fill(): void {
    for (const request of this.#queued) {
      if (this.#isClosed || this.#pause !== undefined || this.#running.size >= this.#throttle.window) return
      const { waitMs } = this.#throttle
      if (waitMs > 0) {
        // With jitter, so that the calls which share a pause do not all end it at once.
        this.#pause = setTimeout(() => this.#resume(), waitMs * (1 + Math.random()))
        return
      }
      this.#queued.delete(request)
      this.#running.add(request)
      this.#start(request)
    }
  }

  /** Starts nothing more. A pause runs out by itself, as in workerd only its own request could clear the timer. */
  close(): void {
    this.#isClosed = true
  }

  #resume(): void {
    this.#pause = undefined
    this.fill()
  }
}
