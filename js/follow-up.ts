// Work that follows a commit, and that `waitUntil` lets go on after the write has resolved.
import { callOptions, type Metered } from './calls.js'
import type { Reply } from './engine/calls.generated.js'
import { type CallOptions, call, type TableCall } from './engine/index.js'
import type { WaitUntil } from './types.js'

/** What a call that commits may be given. */
export interface Committing extends Metered, Pick<CallOptions, 'isCancelled'> {
  waitUntil?: WaitUntil
}

/** Gives `work`, which never rejects, to the platform. False if it takes none, so that the caller must wait. */
export function handOver(waitUntil: WaitUntil | undefined, work: Promise<unknown>): boolean {
  if (!waitUntil) return false
  try {
    waitUntil(work)
    return true
  } catch (error) {
    console.error('lakelet: waitUntil threw. Give it as ctx.waitUntil.bind(ctx)', error)
    return false
  }
}

/**
 * Runs a call that commits, and then releases its data.
 * With `waitUntil`, the reply comes before checkpoints, hints and unlocking are done.
 */
export function runCommit(request: TableCall, options: Committing, input: CallOptions['input']): Promise<Reply> {
  return new Promise((resolve, reject) => {
    let mayResolveEarly = false
    const onPart: CallOptions['onPart'] = part => {
      if (part.kind === 'committed' && mayResolveEarly) resolve(part.reply)
    }
    const whole = call(request, { ...callOptions(options), isCancelled: options.isCancelled, input, onPart })
    const ended = whole.finally(() => input?.close?.()).then(resolve, reject)
    // From the start, so that a client that goes away does not cut the commit short either.
    mayResolveEarly = handOver(options.waitUntil, ended)
  })
}
