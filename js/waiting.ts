// Waiting, always on the waiter's own timers: workerd cancels a request that awaits another request's promise.
import { LakeError } from './errors.js'

/** A job that others wait for gives a sign of life this often, and counts as dropped after so long without one. */
export const BEAT_MS = 250
export const SILENCE_MS = 3000

export function checkAbort(signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw new LakeError('ABORTED', 'The call was aborted', { cause: signal.reason })
}

export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  checkAbort(signal)
  await new Promise<void>(resolve => {
    const wake = () => {
      clearTimeout(timer)
      signal?.removeEventListener('abort', wake)
      resolve()
    }
    const timer = setTimeout(wake, Math.min(ms, 2 ** 31 - 1))
    signal?.addEventListener('abort', wake)
  })
  checkAbort(signal)
}

interface Place {
  beats: number
}

/** Runs jobs one at a time, in the order of their arrival. */
export class Queue {
  #places: Place[] = []

  async run<T>(job: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const place = { beats: 0 }
    const heart = setInterval(() => place.beats++, BEAT_MS)
    this.#places.push(place)
    try {
      await this.#reachFront(place, signal)
      return await job()
    } finally {
      clearInterval(heart)
      this.#leave(place)
    }
  }

  #leave(place: Place): void {
    this.#places = this.#places.filter(other => other !== place)
  }

  /** An edge runtime drops a request without running its `finally`, so a front place that falls silent is removed. */
  async #reachFront(place: Place, signal?: AbortSignal): Promise<void> {
    let watched: { front: Place; beats: number; silence: number } | undefined
    for (let ahead = this.#places.indexOf(place); ahead > 0; ahead = this.#places.indexOf(place)) {
      const front = this.#places[0] as Place
      if (watched?.front !== front || watched.beats !== front.beats) watched = { front, beats: front.beats, silence: 0 }
      const delay = Math.min(2 * ahead, BEAT_MS)
      await sleep(delay, signal)
      watched.silence += delay
      if (watched.silence > SILENCE_MS && watched.beats === front.beats) this.#leave(front)
    }
  }
}
