// Checks the names and JavaScript types of what callers pass. The engine checks what it means.
import { LakeError } from './errors.js'

/** Gives the value in the form that the engine takes, or throws. `name` is what to call it in a message. */
export type Check<T> = (value: unknown, name: string) => T

type Checks = Record<string, Check<unknown>>
type Checked<C extends Checks> = { [K in keyof C]?: ReturnType<C[K]> }

export const invalid = (message: string) => new LakeError('INVALID_ARGUMENT', message)

/** The built-in class of a value, such as `Date`. Unlike `instanceof`, it holds across frames and sandboxes. */
export const classOf = (value: unknown) => Object.prototype.toString.call(value).slice(8, -1)

export const isObject = (value: unknown): value is Record<string, unknown> => classOf(value) === 'Object'
export const isDate = (value: unknown): value is Date => classOf(value) === 'Date'
export const hasLoneSurrogate = (value: string) => /\p{Surrogate}/u.test(value)

/** Never quotes text, which could be a secret given in the wrong place. */
export function describe(value: unknown): string {
  if (value == null || typeof value === 'number' || typeof value === 'boolean') return String(value)
  if (isDate(value) && Number.isNaN(value.getTime())) return 'an invalid Date'
  const kind = typeof value === 'object' && !isObject(value) ? classOf(value) : typeof value
  return `${/^[aeio]/i.test(kind) ? 'an' : 'a'} ${kind}`
}

export const expected = (name: string, what: string, value: unknown) =>
  invalid(`${name} must be ${what}, not ${describe(value)}`)

function editDistance(a: string, b: string): number {
  let above = Array.from({ length: b.length + 1 }, (_, j) => j)
  for (let i = 0; i < a.length; i++) {
    const row = [i + 1]
    for (let j = 0; j < b.length; j++) {
      const replace = (above[j] as number) + (a[i] === b[j] ? 0 : 1)
      row.push(Math.min(replace, (above[j + 1] as number) + 1, (row[j] as number) + 1))
    }
    above = row
  }
  return above[b.length] as number
}

function unknownOption(what: string, key: string, known: string[]): LakeError {
  const shown = key.slice(0, 60)
  const distance = (name: string) => editDistance(shown.toLowerCase(), name.toLowerCase())
  const nearest = known.reduce((best, name) => (distance(name) < distance(best) ? name : best))
  const hint = distance(nearest) <= Math.max(2, nearest.length / 2) ? `Did you mean "${nearest}"? ` : ''
  return invalid(`${what}: unknown option "${shown}". ${hint}The options are ${known.join(', ')}`)
}

/** Checks an options object, which may be left out. An `undefined` value counts as not given. */
export function checkOptions<C extends Checks, R extends keyof C & string = never>(
  what: string,
  options: unknown,
  checks: C,
  required: readonly R[] = [],
): Checked<C> & Required<Pick<Checked<C>, R>> {
  const given = options === undefined ? {} : options
  if (!isObject(given)) throw invalid(`${what}: expected an object, not ${describe(given)}`)
  for (const key of Object.keys(given)) {
    if (!Object.hasOwn(checks, key) && given[key] !== undefined) throw unknownOption(what, key, Object.keys(checks))
  }
  const checked: Record<string, unknown> = {}
  for (const [key, check] of Object.entries(checks)) {
    if (given[key] !== undefined) checked[key] = check(given[key], `${what}: ${key}`)
    else if (required.includes(key as R)) throw invalid(`${what}: ${key} is required`)
  }
  return checked as Checked<C> & Required<Pick<Checked<C>, R>>
}

function satisfying<T>(what: string, test: (value: unknown) => boolean): Check<T> {
  return (value, name) => {
    if (!test(value)) throw expected(name, what, value)
    return value as T
  }
}

export const anything: Check<unknown> = value => value
export const flag = satisfying<boolean>('true or false', value => typeof value === 'boolean')
export const callback = <T>() => satisfying<T>('a function', value => typeof value === 'function')
export const amount = satisfying<number>('a number from 0', value => Number.isFinite(value) && (value as number) >= 0)

/** A callback whose failure is only logged: rejecting could report a write as failed after it has committed. */
export function observer<T>(value: unknown, name: string): (event: T) => void {
  const observe = callback<(event: T) => unknown>()(value, name)
  return async event => {
    try {
      await observe(event)
    } catch (error) {
      console.error(`lakelet: ${name} threw`, error)
    }
  }
}

export const wholeFrom = (least: number) =>
  satisfying<number>(`a whole number from ${least}`, value => Number.isSafeInteger(value) && (value as number) >= least)

export const signal = satisfying<AbortSignal>('an AbortSignal', value => {
  const candidate = value as AbortSignal | null
  return typeof candidate?.aborted === 'boolean' && typeof candidate.addEventListener === 'function'
})

export const text: Check<string> = (value, name) => {
  if (typeof value !== 'string') throw expected(name, 'a string', value)
  if (hasLoneSurrogate(value)) throw invalid(`${name} holds half of a surrogate pair, which UTF-8 cannot store`)
  return value
}

export function oneOf<const T extends string>(...choices: T[]): Check<T> {
  return (value, name) => {
    if (!choices.includes(value as T)) throw invalid(`${name} must be one of ${choices.join(', ')}`)
    return value as T
  }
}

export function listOf<T>(check: Check<T>): Check<T[]> {
  return (value, name) => {
    if (!Array.isArray(value)) throw expected(name, 'an array', value)
    return Array.from(value, (item, i) => check(item, `${name}[${i}]`))
  }
}

/** Leaves out the `undefined` members, so that spreading the result replaces nothing with them. */
export const defined = <T extends object>(object: T) =>
  Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined)) as Partial<T>

export function recordOf<T>(check: Check<T>): Check<Record<string, T>> {
  return (value, name) => {
    if (!isObject(value)) throw expected(name, 'an object', value)
    const entries = Object.entries(defined(value))
    return Object.fromEntries(entries.map(([key, item]) => [text(key, name), check(item, `${name}.${key}`)]))
  }
}

export function nullOr<T>(check: Check<T>): Check<T | null> {
  return (value, name) => (value === null ? null : check(value, name))
}

export const texts = listOf(text)
