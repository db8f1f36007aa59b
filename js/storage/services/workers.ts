// The rules of Cloudflare Workers.
import { LakeError } from '../../errors.js'

/** Past an invocation's cap, `fetch` and every binding throw without sending anything, and go on doing so. */
export const isOverRequestCap = (error: unknown) =>
  /too many (subrequests|api requests)/i.test(String((error as Error | undefined)?.message ?? ''))

export const requestCapError = (cause: unknown) =>
  new LakeError(
    'LIMIT',
    "This invocation of the Worker has used up its subrequests. Raise the Worker's limit, or do less in one invocation",
    { cause },
  )
