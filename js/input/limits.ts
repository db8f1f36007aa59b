// Refuses a row that is plainly too large before it is copied. The engine has the exact limit, which is lower.
import { memoryBudget } from '../engine/instance.js'
import { LakeError } from '../errors.js'

/** The most bytes that one row may take on its way to the engine. */
export const maxRowBytes = (): number => memoryBudget() / 4

/** `place` names the row, and the column if that is known. */
export function rowTooLarge(place: string): LakeError {
  return new LakeError(
    'LIMIT',
    `${place}: the row takes more than ${Math.floor(maxRowBytes() / 1024)} kB, which is more than the memory budget ` +
      'allows for one row. Raise it with configure({ memoryBudget })',
  )
}
