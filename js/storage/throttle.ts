// Lowers a table's concurrency while its store says to slow down, and raises it again as requests get through.
// It holds only numbers, so the calls of different requests to a Worker can share it.

/** A refusal takes this part off the window, and one request at least. */
const DECREASE = 0.1
/** The window is forgotten after this long without a refusal. */
const MEMORY_MS = 5000
/** A store that has served nothing for this long is down rather than busy, and a narrow window would only delay the error. */
const OUTAGE_MS = 2000
const FIRST_PAUSE_MS = 50
const LONGEST_PAUSE_MS = 1000

/** How S3, KMS, Glue, GCS and Azure name a refusal for the rate of requests. */
const THROTTLING_NAMES = /Slow ?Down|Throttl|TooManyRequests|R(ate|equest)LimitExceeded|ServerBusy/i

/** Whether a status, or the text of an error, says that requests come too fast. */
export const isThrottling = (status: unknown, text: string) =>
  status === 429 || status === 503 || THROTTLING_NAMES.test(text)

/** Additive increase and multiplicative decrease, as in TCP. Below one request at a time, it pauses between them. */
export class Throttle {
  readonly #concurrency: number
  #window: number
  #refusedAt = Number.NEGATIVE_INFINITY
  #servedAt = Number.NEGATIVE_INFINITY
  #pauseMs = 0
  #pausedUntil = 0

  constructor(concurrency: number) {
    this.#concurrency = concurrency
    this.#window = concurrency
  }

  /** How many requests one call may have in flight. */
  get window(): number {
    if (performance.now() - this.#refusedAt > MEMORY_MS) this.#reset()
    return Math.floor(this.#window)
  }

  /** How long to wait before the next request. */
  get waitMs(): number {
    return Math.max(0, this.#pausedUntil - performance.now())
  }

  served(): void {
    this.#servedAt = performance.now()
    this.#window = Math.min(this.#concurrency, this.#window + 1 / this.#window)
    this.#pauseMs /= 2
  }

  refused(): void {
    const now = performance.now()
    this.#refusedAt = now
    if (now - this.#servedAt > OUTAGE_MS) {
      this.#reset()
      return
    }

    this.#window = Math.max(1, this.#window - Math.max(1, this.#window * DECREASE))
    // Requests that were sent before a pause say nothing about its length.
    if (this.#window === 1 && now >= this.#pausedUntil) {
      this.#pauseMs = Math.min(LONGEST_PAUSE_MS, Math.max(FIRST_PAUSE_MS, 2 * this.#pauseMs))
      this.#pausedUntil = now + this.#pauseMs
    }
  }

  #reset(): void {
    this.#window = this.#concurrency
    this.#pauseMs = 0
  }
}
