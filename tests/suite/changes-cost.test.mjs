// What `changes` and deletion vectors cost follows the change, and not the number of commits or the size of a file.
import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { createTable, openTable } from 'lakelet'
import { MB, Traffic, withBudget } from '../support/counted.mjs'
import { Random } from '../support/random.mjs'
import { tempDir } from '../support/temp.mjs'
import { range } from './helpers.mjs'
import { mapStore } from './map-store.mjs'

const LOCATION = 's3://bucket/t'
const KEYED = { schema: { id: 'int not null', n: 'int' }, primaryKey: 'id' }
const described = rows => rows.map(row => `${row._change_type} ${row.id} ${row.n}`)

/** A store whose requests all wait until no more come, so that each round of them is counted once. */
function inRounds(objects) {
  const counter = { rounds: 0 }
  let requests = 0
  let round
  async function endRound() {
    for (let seen; seen !== requests; await sleep(20)) seen = requests
    round = undefined
    counter.rounds++
  }
  counter.store = mapStore(objects, () => {
    requests++
    round ??= endRound()
    return round
  })
  return counter
}

for (const format of ['delta', 'iceberg', 'hudi']) {
  describe(format, () => {
    test('small appends and updates are read side by side, and come in order', async () => {
      const objects = new Map()
      const table = await createTable(LOCATION, {
        format,
        ...KEYED,
        data: [{ id: 0, n: 0 }],
        storage: { store: mapStore(objects) },
      })
      const expected = []
      let from
      for (let id = 1; id <= 20; id++) {
        const { version } = await table.append([{ id, n: 0 }])
        from ??= version
        await table.update({ set: { n: 1 }, filter: `id = ${id}` })
        expected.push(`insert ${id} 0`, `update_preimage ${id} 0`, `update_postimage ${id} 1`)
      }

      const counter = inRounds(objects)
      const reader = await openTable(LOCATION, { storage: { store: counter.store } })
      counter.rounds = 0
      assert.deepEqual(described(await reader.changes({ from }).toArray()), expected)
      assert.ok(counter.rounds <= 20, `${counter.rounds} round trips for 40 commits`)
    })

    test('one changed row of a file with more rows than the budget holds takes one comparison', async () => {
      const random = new Random(1)
      const data = range(60_000).map(id => ({ id, n: random.int(0, 2 ** 30) }))
      const location = tempDir()
      const table = await createTable(location, { format, ...KEYED, data })
      const { version } = await table.delete('id = 5')
      const { size } = await table.health()

      await withBudget(3 * MB, async () => {
        const traffic = new Traffic()
        const reader = await openTable(location, { storage: traffic.storage })
        const { result, bytes } = await traffic.of(() => reader.changes({ from: version }).toArray())
        assert.deepEqual(described(result), [`delete 5 ${data[5].n}`])
        assert.ok(bytes < 4 * size, `${bytes} bytes for a file of ${size}`)
      })
    })
  })
}

test('rows that a commit shuffles and repeats cancel over several passes', async () => {
  const rows = range(30_000).map(index => ({ id: index % 20_000, n: 0 }))
  const table = await createTable(tempDir(), { format: 'delta', schema: { id: 'int', n: 'int' }, data: rows })
  const { version } = await table.overwrite([...rows.toReversed().slice(0, -2), { id: 7, n: 0 }])

  const changed = await withBudget(2 * MB, () => table.changes({ from: version }).toArray())
  assert.deepEqual(described(changed).sort(), ['delete 0 0', 'delete 1 0', 'insert 7 0'])
})

const WITH_VECTORS = {
  delta: { properties: { 'delta.enableDeletionVectors': 'true' } },
  iceberg: { formatVersion: 3 },
}
for (const [format, options] of Object.entries(WITH_VECTORS)) {
  test(`${format}: the deletion vectors of 100 files that share a file take two requests`, async () => {
    const location = tempDir()
    const data = range(300).map(id => ({ id, n: id % 100 }))
    const table = await createTable(location, { format, ...options, schema: KEYED.schema, partitionBy: ['n'], data })
    const { version } = await table.delete('id < 100', { mode: 'merge-on-read' })

    const traffic = new Traffic()
    const reader = await openTable(location, { storage: traffic.storage })
    const scans = [
      [() => reader.scan(), range(200).map(index => index + 100), 2],
      [() => reader.changes({ from: version }), range(100), 2],
      [() => reader.scan({ filter: 'n = 5' }), [105, 205], 1],
    ]
    for (const [scan, expected, count] of scans) {
      const { result, requests } = await traffic.of(() => scan().toArray())
      assert.deepEqual(result.map(row => row.id).sort(), expected.sort())
      assert.equal(requests.filter(({ path }) => /\.(bin|puffin)$/.test(path)).length, count)
    }
  })
}
