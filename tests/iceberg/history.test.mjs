// Time travel, changes and txn give the right rows or refuse, whatever writers' clocks and expiries have done.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { openTable } from 'lakelet'
import { age, create, editMetadata, FORCED, ids, pyiceberg, refuses, withClockOff, withIds } from './helpers.mjs'

const HOUR_MS = 3_600_000

const idsAt = async (location, ms) => ids(await openTable(location, { at: { timestamp: new Date(ms) } }))

/** A moment that no file's time can be confused with. */
async function moment() {
  await sleep(25)
  const now = Date.now()
  await sleep(25)
  return now
}

for (const [name, clocks] of Object.entries({ slow: [0, 0, -HOUR_MS, -HOUR_MS, 0], fast: [0, HOUR_MS, 0, 0, 0] })) {
  test(`a commit by a ${name} clock is found at the time that it was made`, async () => {
    const { table, location } = await create()
    const moments = []
    for (const [id, offset] of clocks.entries()) {
      await withClockOff(offset, () => table.overwrite(withIds(id)))
      moments.push(await moment())
    }
    for (const [id, ms] of moments.entries()) assert.deepEqual(await idsAt(location, ms), [id])
    for (const { version, timestamp } of await table.history()) {
      assert.equal((await table.at({ timestamp })).version, version)
    }
  })
}

test("another writer's entry that is dated before its predecessor does not move into the past", async () => {
  const { table, location } = await create({ data: withIds(1) })
  for (const id of [2, 3]) await table.overwrite(withIds(id))
  await editMetadata(
    location,
    `for snapshot, entry, hour in zip(metadata["snapshots"], metadata["snapshot-log"], (10, 12, 10.5)):
    snapshot["timestamp-ms"] = entry["timestamp-ms"] = int(hour * ${HOUR_MS})`,
  )
  assert.deepEqual([await idsAt(location, 11 * HOUR_MS), await idsAt(location, 13 * HOUR_MS)], [[1], [3]])
})

test('a snapshot that pyiceberg expired from the middle of the history leaves no silent gap', async () => {
  const { table, location } = await create()
  const commits = []
  for (const write of [() => table.append(withIds(1)), () => table.append(withIds(2)), () => table.delete('id = 1')]) {
    commits.push({ version: (await write()).version, ms: await moment() })
  }
  const [first, second, third] = commits
  await pyiceberg(location, `table.maintenance.expire_snapshots().by_id(${second.version}).commit()`)
  await table.refresh()

  await refuses(idsAt(location, second.ms), 'NOT_FOUND', /expired/)
  assert.deepEqual(await idsAt(location, third.ms), [2])
  for (const { version } of commits) await refuses(table.changes({ from: version }).toArray(), 'NOT_FOUND', /expired/)
  assert.deepEqual(await ids(await table.at({ version: first.version })), [1])
})

test('the changes of an append whose parent pyiceberg expired are its own rows alone', async () => {
  const { table, location } = await create({ data: withIds(1) })
  const parent = table.version
  const { version } = await table.append(withIds(2))
  await pyiceberg(location, `table.maintenance.expire_snapshots().by_id(${parent}).commit()`)
  const changes = await (await table.refresh()).changes({ from: version }).toArray()
  assert.deepEqual(
    changes.map(row => row.id),
    [2],
  )
})

test('after a forced vacuum, history has what exists, and changes says what has expired', async () => {
  const { table, location } = await create({ data: withIds(1) })
  const tagged = table.version
  await table.createTag('kept')
  const gone = (await table.overwrite(withIds(2))).version
  const head = (await table.overwrite(withIds(3))).version
  const stale = await openTable(location)
  age(location, 1)
  await table.vacuum(FORCED)

  assert.deepEqual(
    (await table.history()).map(entry => entry.version),
    [head],
  )
  for (const from of [tagged, gone, head]) {
    for (const handle of [table, stale]) await refuses(handle.changes({ from }).toArray(), 'NOT_FOUND', /expired/)
  }
})

test('a watcher sees a restore as a version with its changes', async () => {
  const { table, location } = await create({ data: withIds(1) })
  const first = table.version
  await table.overwrite(withIds(2))
  const watcher = await openTable(location)
  const versions = watcher.watch({ intervalMs: 5 })
  const next = versions.next()
  const { version } = await table.restore({ version: first })
  assert.equal((await next).value.version, version)
  await versions.return()
  const changes = await watcher.changes({ from: version }).toArray()
  assert.deepEqual(changes.map(row => `${row._change_type} ${row.id}`).sort(), ['delete 2', 'insert 1'])
})

test('a txn is refused on a branch, whether or not main has it', async () => {
  const { table } = await create({ data: withIds(1) })
  await table.createBranch('audit')
  const audit = await table.branch('audit')
  const txn = { appId: 'loader', version: 1 }
  await refuses(audit.append(withIds(2), { txn }), 'UNSUPPORTED', /txn.*branch/)
  await table.append(withIds(2), { txn })
  await refuses(audit.append(withIds(2), { txn }), 'UNSUPPORTED', /txn.*branch/)
  assert.deepEqual([await ids(table), await ids(await audit.refresh())], [[1, 2], [1]])
})

test("an upsert on a branch heeds main's deletes, and records none of its own", async () => {
  const schema = { id: 'int', lsn: 'long' }
  const { table } = await create({ schema, data: [1, 2].map(id => ({ id, lsn: 1 })) })
  const options = { on: 'id', orderBy: 'lsn', deleteWhere: 'gone' }
  await table.upsert([{ id: 1, lsn: 20, gone: true }], options)
  await table.createBranch('audit')
  const audit = await table.branch('audit')
  await refuses(audit.upsert([{ id: 1, lsn: 10, gone: false }], options), 'INVALID_ARGUMENT', /older than a delete/)
  await refuses(audit.upsert([{ id: 2, lsn: 30, gone: true }], options), 'UNSUPPORTED', /orderBy.*branch/)
  await audit.upsert([{ id: 3, lsn: 30, gone: false }], options)
  assert.deepEqual(await ids(audit), [2, 3])
})

test('a repeated txn does not undo a restore, or repeat after a fast-forward', async () => {
  const { table } = await create({ data: withIds(1) })
  const first = table.version
  const txn = { appId: 'loader', version: 1 }
  await table.append(withIds(2), { txn })
  await table.restore({ version: first })
  await table.createBranch('audit')
  await (await table.branch('audit')).append(withIds(3))
  await table.fastForward('main', 'audit')
  await table.append(withIds(2), { txn })
  assert.deepEqual(await ids(table), [1, 3])
})
