// Calls the functions that the caller gives for credentials and signatures. They mostly ask a server, so they get
// retries and a time-out as a request does. Their errors may hold secrets, and so stay in `cause`.
import { LakeError } from '../errors.js'
import { type Operation, retrying, THROWN_RETRIES, Transient, withTimeout } from './operation.js'
import { isOverRequestCap, requestCapError } from './services/workers.js'

export function callHook<T>(name: string, hook: () => T | Promise<T>, operation: Operation): Promise<T> {
  const { policy } = operation.call
  const what = `The function given as ${name}`
  const guarded = async () => {
    try {
      return await hook()
    } catch (cause) {
      if (isOverRequestCap(cause)) throw requestCapError(cause)
      const error = new LakeError('ACCESS_DENIED', `${what} failed; this error's cause says why`, { cause })
      throw cause instanceof LakeError ? error : new Transient(error, { unsure: false, maxRetries: THROWN_RETRIES })
    }
  }
  // On a copy, since a hook that timed out has sent nothing to the store.
  return retrying({ ...operation }, policy, () => withTimeout(what, policy.timeoutMs, operation.signal, guarded))
}
