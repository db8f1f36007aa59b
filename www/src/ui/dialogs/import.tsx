// Imports a file as a new table in the browser's storage, or into the open table.
import type { Format } from 'lakelet'
import { useState } from 'preact/hooks'
import type { Answers } from '../../importer/decisions.ts'
import { DEFAULT_ENCODING, ENCODINGS } from '../../importer/decode.ts'
import { FORMAT_NAMES, homeSource, isTableName, nameOf } from '../../source.ts'
import { announce, runTask, task } from '../../state/activity.ts'
import { call } from '../../state/engine.ts'
import { closeDialog } from '../../state/layout.ts'
import { openTable } from '../../state/library.ts'
import { canWrite, link, view } from '../../state/session.ts'
import { useCall } from '../../state/use-call.ts'
import { write } from '../../state/writes.ts'
import { columnText } from '../../values/filter-text.ts'
import { isFloat, isNested, isTimestamp, type Member, membersOf } from '../../values/types.ts'
import { plural, size } from '../../values/units.ts'
import type { ImportRequest } from '../../worker/imports.ts'
import { Button, SelectField, Switch, TextField } from '../controls.tsx'
import { Busy, Problem } from '../states.tsx'
import { ImportPreview } from './import-preview.tsx'
import { Modal } from './modal.tsx'

const FORMATS = Object.entries(FORMAT_NAMES) as [Format, string][]
const NONE = ['', 'None'] as const

const nameFor = (file: File) =>
  file.name
    .replace(/\.[^.]*$/, '')
    .replace(/[^\p{L}\p{N}_-]+/gu, '_')
    .slice(0, 80) || 'imported'

/** Only Iceberg partitions by a part of a time, and a partition for every instant is of no use. */
function partitionings(columns: Member[], format: Format): string[] {
  return columns.flatMap(({ name, type }) => {
    const isTime = isTimestamp(type) || type.kind === 'date'
    const parts =
      isTime && format === 'iceberg' ? ['year', 'month', 'day'].map(part => `${part}(${columnText(name)})`) : []
    return isTimestamp(type) ? parts : [columnText(name), ...parts]
  })
}

function FilePicker({ file, onPick }: { file?: File; onPick(file?: File): void }) {
  return (
    <label class={file ? 'picker is-filled' : 'picker'}>
      <input
        type="file"
        accept=".csv,.tsv,.txt,.json,.jsonl,.ndjson,.parquet"
        onChange={event => onPick(event.currentTarget.files?.[0])}
      />
      <b>{file?.name ?? 'Choose a CSV, JSON Lines or Parquet file'}</b>
      <span>
        {file ? `${size(file.size)} · choose another` : 'or drop it anywhere on this page. It is read in this browser.'}
      </span>
    </label>
  )
}

function append(request: ImportRequest, rowCount: number): void {
  write('Importing', `add ${plural(rowCount, 'row')}`, async (view, watch) => {
    const rows = await call('appendFile', { ...request, appendTo: view }, watch)
    closeDialog()
    return `Added ${plural(rows, 'row')}.`
  })
}

function ImportFile({ file, onPick }: { file: File; onPick(file?: File): void }) {
  const [target, setTarget] = useState<'new' | 'append'>('new')
  const [name, setName] = useState(nameFor(file))
  const [newFormat, setFormat] = useState<Format>('delta')
  const [partition, setPartition] = useState('')
  const [encoding, setEncoding] = useState(DEFAULT_ENCODING)
  const [answers, setAnswers] = useState<Answers>({})
  const [types, setTypes] = useState<Record<string, string>>({})
  const into = target === 'append' ? view.value : undefined
  const request = { file, format: into?.format ?? newFormat, appendTo: into?.id, encoding, answers, types }
  const { value, stale, failure, ...work } = useCall(
    watch => call('previewImport', request, watch),
    [request.format, into, encoding, answers, types],
  )
  const preview = value ?? stale
  const isText = !preview?.isTyped && !/\.parquet$/i.test(file.name)
  const questions = preview?.choices.filter(({ answer }) => answer === undefined).length ?? 0
  const plain = membersOf(preview?.fields ?? []).filter(({ type }) => !isNested(type) && !isFloat(type))
  const partitionOptions = partitionings(plain, newFormat)
  const partitionBy = partitionOptions.filter(option => option === partition)

  async function create(): Promise<void> {
    if (!isTableName(name)) return announce('A table’s name has only letters, digits, - and _.', true)
    const rows = await runTask('Importing', watch => call('createFromFile', { ...request, name, partitionBy }, watch))
    if (rows === undefined) return
    await openTable(homeSource(name))
    announce(`Imported ${plural(rows, 'row')} into ${name}.`)
  }
  function startOver(): void {
    setAnswers({})
    setTypes({})
  }

  return (
    <Modal
      title="Import a file"
      isWide
      onSubmit={() => (into ? append(request, preview?.rowCount ?? 0) : create())}
      buttons={
        <>
          {questions > 0 && <span class="hint spacer">Answer {plural(questions, 'question')} to go on.</span>}
          <Button label="Cancel" onClick={closeDialog} />
          <Button
            label={into ? 'Append' : 'Create table'}
            look="primary"
            disabled={!value || questions > 0 || Boolean(task.value)}
          />
        </>
      }
    >
      <FilePicker file={file} onPick={onPick} />
      {canWrite.value && link.value && view.value?.isLatest && (
        <Switch
          label="Import into"
          value={target}
          options={[
            ['new', 'New table'],
            ['append', `Append to ${nameOf(link.value.source)}`],
          ]}
          onChange={setTarget}
        />
      )}
      {!into && (
        <div class="fields">
          <TextField label="Table name" value={name} onInput={setName} required />
          <SelectField label="Format" value={newFormat} options={FORMATS} onChange={setFormat} />
          <SelectField
            label="Partition by"
            value={partitionBy[0] ?? ''}
            options={[NONE, ...partitionOptions.map(option => [option, option] as const)]}
            onChange={setPartition}
          />
        </div>
      )}
      {isText && <SelectField label="Encoding" value={encoding} options={ENCODINGS} onChange={setEncoding} />}
      {failure && <Problem failure={failure} />}
      {failure && Object.keys({ ...answers, ...types }).length > 0 && (
        <Button label="Undo my choices" icon="undo" onClick={startOver} />
      )}
      {!failure && !preview && <Busy label="Reading the file" {...work} />}
      {preview && (
        <ImportPreview
          preview={preview}
          answers={answers}
          types={types}
          onAnswer={(id, answer) => setAnswers({ ...answers, [id]: answer })}
          onType={into || preview.isTyped ? undefined : (column, type) => setTypes({ ...types, [column]: type })}
        />
      )}
    </Modal>
  )
}

export function ImportDialog({ dropped }: { dropped?: File }) {
  const [file, setFile] = useState(dropped)
  const onPick = (picked?: File) => picked && setFile(picked)
  if (file) return <ImportFile key={file} file={file} onPick={onPick} />
  return (
    <Modal title="Import a file" buttons={<Button label="Cancel" onClick={closeDialog} />}>
      <FilePicker onPick={onPick} />
    </Modal>
  )
}
