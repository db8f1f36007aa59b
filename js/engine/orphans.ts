// Frees the memory of calls that nobody will finish.
import { LakeError } from '../errors.js'
import { isWorkerd } from '../storage/runtime.js'
import type { Session } from './session.js'

const BEAT_MS = 1000
const SILENT_ROUNDS = 4

const orphaned = () => new LakeError('ABORTED', 'The call was abandoned')

/** Register an object that only the reader of a stream holds. */
export const droppedStreams =
  typeof FinalizationRegistry === 'function'
    ? new FinalizationRegistry<Session>(session => (isWorkerd ? session.stop(orphaned()) : session.close()))
    : undefined

/** The last round in which each call gave a sign of life. */
const heard = new Map<Session, number>()
let round = 0
let roundBegan = 0

/** A round is a beat long at least, and a stretch of computing that holds up every timer counts as only one. */
function beat(session: Session): void {
  if (Math.abs(Date.now() - roundBegan) >= BEAT_MS) {
    round++
    roundBegan = Date.now()
  }
  heard.set(session, round)
  // Another may have taken this call for an orphan.
  session.wakeIfEnded()
  for (const [other, last] of heard) {
    if (round - last <= SILENT_ROUNDS) continue
    heard.delete(other)
    other.stop(orphaned())
  }
}

/**
 * workerd drops a request whose client has gone without running its `finally`, and stops its timers. So the calls that
 * live on stop those that have fallen silent. Gives the way to sign off.
 */
export function keepAlive(session: Session): () => void {
  if (!isWorkerd) return () => {}
  beat(session)
  const heart = setInterval(() => beat(session), BEAT_MS)
  return () => {
    clearInterval(heart)
    heard.delete(session)
  }
}
