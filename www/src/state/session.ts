// Which table is open, at which version, and the query on it.
import { batch, computed, signal } from '@preact/signals'
import type { Progress } from 'lakelet'
import { type Failure, failureOf, type Watch } from '../protocol.ts'
import { addressOf, homeName, type TableSource } from '../source.ts'
import { membersOf } from '../values/types.ts'
import type { Query } from '../worker/rows.ts'
import type { View } from '../worker/views.ts'
import { confirm } from './activity.ts'
import { call } from './engine.ts'
import type { Link } from './link.ts'
import { pending } from './pending.ts'

/** More columns than this start out hidden, as each one costs a download. */
const COLUMNS_AT_FIRST = 60

/** What the user has asked to see. */
export const link = signal<Link | undefined>()
export const view = signal<View | undefined>()
export const opening = signal<{ progress?: Progress; cancel(): void } | undefined>()
export const openFailure = signal<Failure | undefined>()
/** Tables from elsewhere that were opened since the page loaded, with their keys. */
export const visited = signal<TableSource[]>([])

export const allColumns = computed(() => membersOf(view.value?.fields ?? []))
const chosenNames = computed(() => link.value?.columns)
const filter = computed(() => link.value?.filter)

export const shownColumns = computed(() => {
  const chosen = allColumns.value.filter(({ name }) => chosenNames.value?.includes(name))
  return chosen.length > 0 ? chosen : allColumns.value.slice(0, COLUMNS_AT_FIRST)
})

export const query = computed((): Query | undefined => {
  const names = shownColumns.value.map(({ name }) => name)
  const columns = names.length < allColumns.value.length ? names : undefined
  return view.value && { view: view.value.id, filter: filter.value, columns }
})

export const canWrite = computed(() => Boolean(view.value) && !link.value?.source.files)
export const canEdit = computed(() => canWrite.value && Boolean(view.value?.isLatest) && !link.value?.changes)

export function refine(change: Partial<Link>): void {
  if (link.value) link.value = { ...link.value, ...change }
}

export function chooseColumns(chosen: string[]): void {
  const all = allColumns.value.map(({ name }) => name)
  const columns = all.filter(name => chosen.includes(name))
  refine({ columns: columns.length === all.length && all.length <= COLUMNS_AT_FIRST ? undefined : columns })
}

export const isSameTable = (a: TableSource, b?: TableSource) =>
  b !== undefined &&
  addressOf(a) === addressOf(b) &&
  a.catalog?.url === b.catalog?.url &&
  (a.catalog !== undefined || a.access?.endpoint === b.access?.endpoint) &&
  a.files === b.files

/** False if the user would rather keep the pending edits. */
export async function discardEdits(): Promise<boolean> {
  const agreed = await confirm('Discard your edits?', 'They have not been committed.', 'Discard')
  if (agreed) pending.value = []
  return agreed
}

async function show(wanted: Link, load: (watch: Watch) => Promise<View>): Promise<boolean> {
  if (pending.value.length > 0 && !(await discardEdits())) return false
  opening.value?.cancel()
  const controller = new AbortController()
  const cancel = () => controller.abort()
  const isCurrent = () => opening.value?.cancel === cancel
  const settle = (loaded?: View, failure?: Failure) =>
    batch(() => {
      link.value = wanted
      view.value = loaded
      openFailure.value = failure
      opening.value = loaded || failure ? undefined : { cancel }
      pending.value = []
    })
  // Another version of the same table takes the place of the old one without a blank in between.
  if (view.value && link.value?.source === wanted.source) opening.value = { cancel }
  else settle()
  const onProgress = (progress: Progress) => {
    if (isCurrent()) opening.value = { cancel, progress }
  }
  try {
    const loaded = await load({ signal: controller.signal, onProgress })
    if (!isCurrent()) return false
    settle(loaded)
    return true
  } catch (error) {
    if (isCurrent()) settle(undefined, failureOf(error))
    return false
  }
}

export async function open(wanted: Link): Promise<boolean> {
  const { source, version } = wanted
  const isOpen = await show(wanted, watch => call('openView', { source, version }, watch))
  if (isOpen && !homeName(source) && !visited.value.includes(source)) {
    visited.value = [...visited.value.filter(other => !isSameTable(source, other)), source]
  }
  return isOpen
}

/** Shows another version, or the latest, without opening the table again. */
export async function travel(version?: string): Promise<void> {
  const [from, id] = [link.value, view.value?.id]
  if (!from || id === undefined) return
  const changes = version !== undefined && from.changes
  await show({ ...from, version, changes }, watch => call('travel', { view: id, version }, watch))
}

/** A link to changes must name its version, as the latest one moves on. */
export function showChanges(changes: boolean): void {
  const { version, isLatest } = view.value ?? {}
  refine({ changes, version: (changes || !isLatest ? version : undefined) ?? undefined })
}

/** Opens the table again at its newest version. */
export async function refresh(): Promise<void> {
  if (link.value) await open({ ...link.value, version: undefined, changes: false })
}
