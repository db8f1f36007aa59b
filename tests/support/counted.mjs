// Counts what a call fetches, and runs tests under a small memory budget, which makes a small table a large one.
//
//   const traffic = new Traffic()
//   const table = await openTable(location, { storage: traffic.storage })
//   const { result, requests, bytes } = await traffic.of(() => table.scan().toArray())
//   await withBudget(2 * MB, () => table.scan().count())
import { configure } from 'lakelet'

export const MB = 2 ** 20

const DEFAULT_BUDGET = 48 * MB

export class Traffic {
  #events = []
  storage = { onRequest: event => this.#events.push(event) }

  /** `requests` has an event for each request of `run`. */
  async of(run) {
    this.#events = []
    const result = await run()
    const requests = this.#events
    return { result, requests, bytes: requests.reduce((sum, { bytes }) => sum + bytes, 0) }
  }
}

export async function withBudget(memoryBudget, run) {
  configure({ memoryBudget })
  try {
    return await run()
  } finally {
    configure({ memoryBudget: DEFAULT_BUDGET })
  }
}
