// The table's versions, newest first.
import type { HistoryEntry, RefInfo } from 'lakelet'
import { useState } from 'preact/hooks'
import { call } from '../../state/engine.ts'
import { showPane } from '../../state/layout.ts'
import { link, travel, view } from '../../state/session.ts'
import { useCall } from '../../state/use-call.ts'
import { moment, shortVersion } from '../../values/units.ts'
import type { View } from '../../worker/views.ts'
import { Button, Facts } from '../controls.tsx'
import { Busy, Problem } from '../states.tsx'

const PAGE = 25

function Version({ entry, refs, isNewest }: { entry: HistoryEntry; refs: RefInfo[]; isNewest: boolean }) {
  const { version, operation, timestamp, summary } = entry
  const isShown = version === view.value?.version
  function go(): void {
    showPane('rows')
    travel(isNewest && !link.value?.changes ? undefined : version)
  }
  return (
    <li>
      <button type="button" aria-current={isShown} title={`Version ${version}`} onClick={go}>
        <b>{operation.toLowerCase().replaceAll('_', ' ') || 'commit'}</b>
        <code>{shortVersion(version)}</code>
        <time dateTime={timestamp.toJSON() ?? undefined}>{moment(timestamp)}</time>
        {refs.map(({ name, type }) => (
          <span key={name} class="badge" title={type}>
            {name}
          </span>
        ))}
      </button>
      {isShown && (
        <details>
          <summary>About this commit</summary>
          <Facts facts={[['version', version], ...Object.entries(summary)]} />
        </details>
      )}
    </li>
  )
}

function Versions({ shown }: { shown: View }) {
  const [limit, setLimit] = useState(PAGE)
  const { value, stale, failure, cancel } = useCall(
    watch => call('history', { view: shown.id, limit: limit + 1 }, watch),
    [shown.opening, limit],
  )
  const history = value ?? stale
  if (failure) return <Problem failure={failure} />
  if (!history) return <Busy label="Reading the history" cancel={cancel} />
  if (history.entries.length === 0) return <p class="hint">Nothing has been committed yet.</p>
  return (
    <>
      <ol class="timeline" aria-label="Versions" aria-busy={!value}>
        {history.entries.slice(0, limit).map((entry, i) => (
          <Version
            key={entry.version}
            entry={entry}
            refs={history.refs.filter(ref => ref.version === entry.version)}
            isNewest={i === 0}
          />
        ))}
      </ol>
      {history.entries.length > limit && (
        <Button label="Show older versions" look="quiet" onClick={() => setLimit(limit * 4)} />
      )}
    </>
  )
}

export const Timeline = () =>
  view.value ? (
    <section>
      <h2>History</h2>
      <Versions shown={view.value} />
    </section>
  ) : null
