// Which version was current at a time, when writers' clocks are wrong or the table is a copy.
import assert from 'node:assert/strict'
import { readFileSync, utimesSync, writeFileSync } from 'node:fs'
import { test } from 'node:test'
import { openTable } from 'lakelet'
import { later } from '../support/faults.mjs'
import { ids, logFile, newTable, refuses } from './helpers.mjs'

const at = time => new Date(`2024-03-05T${time}:00Z`)

/** A table with a commit for each pair of the time of its file and the time that its writer recorded. */
async function tableWithTimes(times) {
  const { root, table } = await newTable({ data: ids(0) })
  for (let id = 1; id < times.length; id++) await table.append(ids(id))
  for (const [version, [stored, recorded]] of times.entries()) {
    const path = logFile(root, version)
    writeFileSync(path, readFileSync(path, 'utf8').replace(/"timestamp":\d+/, `"timestamp":${+at(recorded)}`))
    utimesSync(path, at(stored), at(stored))
  }
  return openTable(root)
}

const versionsAt = (table, times) =>
  Promise.all(times.map(async time => (await table.at({ timestamp: at(time) })).version))

test('a writer whose clock is behind or ahead does not move its commit', async () => {
  const table = await tableWithTimes([
    ['10:00', '10:00'],
    ['11:00', '10:15'],
    ['12:00', '15:00'],
    ['13:00', '09:00'],
  ])
  assert.deepEqual(await versionsAt(table, ['10:30', '11:30', '12:30', '13:00']), ['0', '1', '2', '3'])
  const history = await table.history()
  assert.deepEqual(history.map(entry => entry.timestamp).reverse(), ['10:00', '11:00', '12:00', '13:00'].map(at))
  const [change] = await table.changes({ from: '1', to: '1' }).toArray()
  assert.deepEqual(change._commit_timestamp, at('11:00'))
  await refuses(table.at({ timestamp: at('09:30') }), 'NOT_FOUND', 'no version from')
})

test('a copy goes by the recorded times, and its later commits by their files', async () => {
  const table = await tableWithTimes([
    ['20:00', '10:00'],
    ['20:00', '11:00'],
    ['20:00', '10:15'],
    ['22:00', '21:00'],
  ])
  assert.deepEqual(await versionsAt(table, ['10:30', '11:30', '21:30', '22:00']), ['0', '2', '2', '3'])
})

test("the slow writer's own handle goes by the store too", async () => {
  const { table } = await newTable({ data: ids(0) })
  await later(-3_600_000, () => table.append(ids(1)))
  const [second, first] = await table.history()
  assert.ok(second.timestamp >= first.timestamp - 1000)
  await refuses(table.at({ timestamp: new Date(Date.now() - 60_000) }), 'NOT_FOUND', 'no version from')
})
