// Tables with more deletes than the budget holds, or with their deletes in many files or in one.
import assert from 'node:assert/strict'
import { before, describe, test } from 'node:test'
import { openTable } from 'lakelet'
import { MB, Traffic, withBudget } from '../support/counted.mjs'
import { Random, seeds } from '../support/random.mjs'
import { craft } from './helpers.mjs'

const ID = { id: 1, name: 'id', type: 'string' }
const VERSION = { id: 2, name: 'version', type: 'int' }
const range = length => Array.from({ length }, (_, i) => i)
const sorted = rows => rows.map(({ id, version }) => `${id} ${version}`).sort()
const readsOf = (requests, part) => requests.filter(({ path }) => path.includes(part)).length

/** As Flink upserts: each commit has a data file, and a delete file of the same keys. Gives the newest rows too. */
async function upserted(random, { keys, commits, keysPerCommit }) {
  const versions = new Map(range(keys).map(key => [`key ${key}`, 0]))
  const manifests = [
    { sequence: 1, files: [{ name: 'base', rows: [...versions].map(([id]) => ({ id, version: 0 })) }] },
  ]
  for (let version = 1; version <= commits; version++) {
    const ids = [...new Set(range(keysPerCommit).map(() => `key ${random.int(0, keys - 1)}`))]
    for (const id of ids) versions.set(id, version)
    const deletes = { name: `deletes-${version}`, rows: ids.map(id => ({ id })), columns: [ID], equality_ids: [1] }
    manifests.push({
      sequence: version + 1,
      files: [{ name: `data-${version}`, rows: ids.map(id => ({ id, version })) }],
    })
    manifests.push({ sequence: version + 1, files: [deletes] })
  }
  const location = await craft({ fields: [ID, VERSION], manifests })
  return { location, rows: [...versions].map(([id, version]) => ({ id, version })) }
}

for (const seed of seeds(1)) {
  describe(`equality deletes of 80,000 keys (seed ${seed})`, () => {
    let made
    before(async () => {
      made = await upserted(new Random(seed), { keys: 30_000, commits: 16, keysPerCommit: 5500 })
    })

    test('are fetched once each when they fit', async () => {
      const traffic = new Traffic()
      const table = await openTable(made.location, { storage: traffic.storage })
      const { result, requests } = await traffic.of(() => table.scan().toArray())
      assert.deepEqual(sorted(result), sorted(made.rows))
      assert.equal(readsOf(requests, '/deletes-'), 16)
    })

    test('are applied in passes when they do not, for all open files at once', () =>
      withBudget(2 * MB, async () => {
        const traffic = new Traffic()
        const table = await openTable(made.location, { storage: traffic.storage })
        const { result, requests } = await traffic.of(() => table.scan().toArray())
        assert.deepEqual(sorted(result), sorted(made.rows))
        assert.ok(readsOf(requests, '/deletes-') <= 3 * 16, `${readsOf(requests, '/deletes-')} reads`)
        assert.equal((await table.scan({ limit: 10 }).toArray()).length, 10)
      }))

    test('take no pass for a filter on the key', () =>
      withBudget(2 * MB, async () => {
        const traffic = new Traffic()
        const table = await openTable(made.location, { storage: traffic.storage })
        for (const filter of ["id = 'key 7'", "id IN ('key 7', 'none') AND version >= 0"]) {
          const { result, requests } = await traffic.of(() => table.scan({ filter }).toArray())
          assert.deepEqual(result, [made.rows[7]])
          assert.ok(readsOf(requests, '/deletes-') <= 2 * 16)
        }
        const either = await table.scan({ filter: "id = 'key 7' OR version = 3" }).toArray()
        assert.deepEqual(sorted(either), sorted(made.rows.filter(row => row.id === 'key 7' || row.version === 3)))
      }))
  })
}

test("a partition's equality deletes hide no row of another, though one table holds the keys of all", async () => {
  const spec = [{ 'source-id': 2, 'field-id': 1000, name: 'version', transform: 'identity', avro: 'int' }]
  const data = version => ({
    name: `d${version}`,
    partition: [version],
    rows: range(40).map(key => ({ id: `${key}`, version })),
  })
  const deletes = version => ({
    name: `e${version}`,
    partition: [version],
    rows: [{ id: `${version}` }],
    columns: [ID],
    equality_ids: [1],
  })
  const manifests = [{ files: range(40).map(data) }, { files: range(40).map(deletes) }]
  const table = await openTable(await craft({ fields: [ID, VERSION], specs: [spec], manifests }))

  const expected = range(40).flatMap(version => data(version).rows.filter(row => row.id !== `${version}`))
  assert.deepEqual(sorted(await table.scan().toArray()), sorted(expected))
})

test('more deletion vectors than the budget can list are matched to their files in waves', async () => {
  const COUNT = 1500
  const folder = 'a-long-name-'.repeat(15)
  const file = index => ({ name: `${folder}${index}`, rows: range(3).map(version => ({ id: `${index}`, version })) })
  const vector = index => ({ name: `${folder}${index}.puffin`, vector: [`${folder}${index}`, [index % 2]] })
  const equality = { name: 'e', rows: [{ version: 2 }], columns: [VERSION], equality_ids: [2] }
  const manifests = [{ files: range(COUNT).map(file) }, { files: [...range(COUNT).map(vector), equality] }]
  const location = await craft({ fields: [ID, VERSION], manifests, metadata: { 'format-version': 3 } })

  await withBudget(MB, async () => {
    const table = await openTable(location)
    const expected = range(COUNT).map(index => ({ id: `${index}`, version: 1 - (index % 2) }))
    assert.deepEqual(await table.scan().toArray(), expected)
    assert.deepEqual(await table.scan({ limit: 2 }).toArray(), expected.slice(0, 2))
  })
})
