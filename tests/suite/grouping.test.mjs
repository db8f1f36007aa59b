// `table.query`: exact aggregates, what metadata may answer, and groupings that are larger than the budget.
import assert from 'node:assert/strict'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterEach, before, describe, test } from 'node:test'
import { configure, memoryUsage } from 'lakelet'
import { FORMATS, localSite } from '../support/sites.mjs'
import { filesUnder } from '../support/temp.mjs'
import { assertRefused, range } from './helpers.mjs'

const DEFAULT_BUDGET = 48 << 20
const LONG = 'a prefix that is longer than any bound which a writer keeps whole, '
const SCHEMA = {
  id: 'long not null',
  day: 'int',
  city: 'string',
  seats: 'int',
  fare: 'decimal(10,2)',
  score: 'double',
  ts: 'timestamp',
}

/** Four days of ten rows. The times have microseconds, the texts are long, and day 2 has a NaN. */
const TRIPS = range(40).map(id => ({
  id: BigInt(id),
  day: Math.floor(id / 10),
  city: id % 5 === 0 ? null : LONG + 'abc'[id % 3],
  seats: id % 4 === 0 ? null : id % 4,
  fare: `${id}.05`,
  score: id === 25 ? Number.NaN : id + 0.5,
  ts: `2024-03-05T00:00:${String(id).padStart(2, '0')}.000123Z`,
}))

const create = (site, options) =>
  site.create({ schema: SCHEMA, primaryKey: 'id', partitionBy: ['day'], data: TRIPS, ...options })

/** A query's rows as lists of JSON values, and how many files it read. */
async function run(table, text) {
  const scan = table.query(text, { json: true })
  return { rows: (await scan.toArray()).map(Object.values), read: scan.metrics.files.read }
}

const answer = async (table, text) => (await run(table, text)).rows

afterEach(() => configure({ memoryBudget: DEFAULT_BUDGET }))

for (const format of FORMATS) {
  describe(format, () => {
    let table
    before(async () => {
      table = await create(localSite(format))
    })

    test('every clause, and every aggregate with its type', async () => {
      const aggregates = 'count(*), count(seats), count(DISTINCT city), sum(seats), avg(seats), sum(fare), avg(fare)'
      assert.deepEqual(await answer(table, `SELECT ${aggregates} FROM t`), [
        ['40', '30', '3', '60', 2, '782.00', '19.550000'],
      ])
      assert.deepEqual(await answer(table, `SELECT ${aggregates} FROM t WHERE id % 50 = 45`), [
        ['0', '0', '0', null, null, null, null],
      ])

      const grouped = 'SELECT seats, sum(id) AS total FROM t WHERE id < 30 GROUP BY 1 HAVING max(id) > 26'
      assert.deepEqual(await answer(table, `${grouped} ORDER BY total DESC`), [
        [1, '120'],
        [null, '112'],
        [3, '105'],
      ])
      assert.deepEqual(await answer(table, `${grouped} ORDER BY 1 LIMIT 1 OFFSET 1`), [[1, '120']])
      assert.deepEqual(await answer(table, 'SELECT DISTINCT seats FROM t ORDER BY seats DESC'), [[3], [2], [1], [null]])
      assert.deepEqual(await answer(table, 'SELECT DISTINCT count(seats) AS n FROM t GROUP BY day ORDER BY n'), [
        ['7'],
        ['8'],
      ])
      assert.deepEqual(await answer(table, 'SELECT id + 1 AS next FROM t ORDER BY score DESC LIMIT 2'), [
        ['26'],
        ['40'],
      ])
      assert.equal(await table.query('SELECT DISTINCT id FROM t LIMIT 15 OFFSET 2').count(), 15)
    })

    test('counts and exact bounds need no file, also by partition', async () => {
      const byDay =
        'SELECT day, count(*), count(seats), min(id), max(id), max(fare) FROM t WHERE day > 1 GROUP BY 1 ORDER BY 1'
      assert.deepEqual(await run(table, byDay), {
        rows: [
          [2, '10', '7', '20', '29', '29.05'],
          [3, '10', '8', '30', '39', '39.05'],
        ],
        read: 0,
      })
      assert.deepEqual(await run(table, 'SELECT min(id), max(id), count(DISTINCT day) FROM t'), {
        rows: [['0', '39', '4']],
        read: 0,
      })
      assert.deepEqual(await run(table, 'SELECT count(*) FROM t'), { rows: [['40']], read: 0 })
      assert.deepEqual(await run(table, 'SELECT day % 2 AS odd, count(*) FROM t GROUP BY 1 ORDER BY 1'), {
        rows: [
          [0, '20'],
          [1, '20'],
        ],
        read: 0,
      })
    })

    test('only the files that metadata cannot answer for are read', async () => {
      assert.deepEqual(await run(table, 'SELECT count(*), max(seats) FROM t WHERE id >= 15'), {
        rows: [['25', 3]],
        read: 1,
      })

      const { rows, read } = await run(table, 'SELECT count(*), min(ts), max(ts) FROM t')
      assert.deepEqual(rows, [['40', TRIPS[0].ts, TRIPS[39].ts]])
      assert.equal(read, format === 'delta' ? 2 : 0)
    })

    test('cut bounds and NaNs are not taken for values', async () => {
      assert.deepEqual(await answer(table, 'SELECT min(city), max(city), min(score), max(score) FROM t'), [
        [`${LONG}a`, `${LONG}c`, 0.5, 'NaN'],
      ])
      assert.deepEqual(
        await answer(table, 'SELECT max(city), max(score), max(ts) FROM t GROUP BY day ORDER BY day'),
        [9.5, 19.5, 'NaN', 39.5].map((score, day) => [`${LONG}c`, score, TRIPS[day * 10 + 9].ts]),
      )
    })

    test('deletes and logs change the answers, and an earlier version keeps its own', async () => {
      const properties = {
        delta: { 'delta.enableDeletionVectors': 'true' },
        hudi: { 'hoodie.table.type': 'MERGE_ON_READ' },
      }[format]
      const writer = await create(localSite(format), { properties })
      const { version } = writer
      await writer.delete('id IN (0, 39) OR day = 1', { mode: 'merge-on-read' })
      await writer.update({ filter: 'id = 21', set: { seats: 9 }, mode: 'merge-on-read' })

      const whole = 'SELECT count(*), count(seats), min(id), max(id), max(seats) FROM t'
      assert.deepEqual(await answer(writer, whole), [['28', '21', '1', '38', 9]])
      assert.deepEqual(await answer(writer, 'SELECT min(id), max(id) FROM t'), [['1', '38']])
      assert.deepEqual(await answer(writer, 'SELECT day, count(*) FROM t GROUP BY 1 ORDER BY 1'), [
        [0, '9'],
        [2, '10'],
        [3, '9'],
      ])
      assert.deepEqual(await answer(await writer.at({ version }), whole), [['40', '30', '0', '39', 3]])
    })

    test('more groups or distinct values than fit take several passes, and write nothing', async () => {
      const site = localSite(format)
      const data = range(30_000).map(id => ({
        id: BigInt(id),
        day: id % 3,
        city: `city ${id % 15_000}`,
        seats: id % 7,
      }))
      const large = await create(site, { data })
      const files = filesUnder(site.location)
      configure({ memoryBudget: 2 << 20 })

      const grouped = await run(
        large,
        'SELECT min(id) AS least, sum(id), max(city), count(DISTINCT seats) FROM t GROUP BY city ORDER BY 1',
      )
      assert.deepEqual(
        grouped.rows,
        range(15_000).map(id => [String(id), String(2 * id + 15_000), `city ${id}`, '2']),
      )
      assert.ok(grouped.read > 6)

      const distinct = await run(
        large,
        'SELECT count(DISTINCT id), count(DISTINCT city), sum(DISTINCT id), sum(seats) FROM t',
      )
      assert.deepEqual(distinct.rows, [['30000', '15000', '449985000', '89995']])
      assert.ok(distinct.read > 6)
      assert.deepEqual([filesUnder(site.location), memoryUsage().reservedBytes], [files, 0])
    })
  })
}

test('sums are exact, averages round half up, and an overflow is refused', async () => {
  const most = '9'.repeat(38)
  const data = [
    { part: 1, n: 2n ** 63n - 1n, wide: most, cents: '-0.01' },
    { part: 1, n: 1n, wide: most, cents: '0.00' },
    { part: 2, n: -2n, wide: `-${most}`, cents: '0.00' },
    ...range(29).map(() => ({ part: 2, n: 0n, wide: '0', cents: '0.00' })),
  ]
  const schema = { part: 'int', n: 'long', wide: 'decimal(38,0)', cents: 'decimal(3,2)' }
  const table = await localSite('iceberg').create({ schema, data })

  assert.deepEqual(await answer(table, 'SELECT sum(n), sum(wide), avg(cents), avg(-cents) FROM t'), [
    [String(2n ** 63n - 2n), most, '-0.000313', '0.000313'],
  ])
  await assertRefused(answer(table, 'SELECT sum(n) FROM t GROUP BY part'), 'INVALID_ARGUMENT', 'sum overflows', 'long')
  await assertRefused(answer(table, 'SELECT sum(wide) FROM t GROUP BY part'), 'INVALID_ARGUMENT', 'sum overflows')
  await assertRefused(answer(table, 'SELECT avg(wide) FROM t'), 'INVALID_ARGUMENT', 'avg overflows')
})

test('the two zeros are one group, and so are NaNs and nulls', async () => {
  const data = [0, -0, Number.NaN, Number.NaN, null, null, 1].map(x => ({ x }))
  const table = await localSite('iceberg').create({ schema: { x: 'double' }, data })
  assert.deepEqual(await answer(table, 'SELECT x, count(*) FROM t GROUP BY x ORDER BY x'), [
    [null, '2'],
    [0, '2'],
    [1, '1'],
    ['NaN', '2'],
  ])
})

test("Delta's wide bounds answer nothing", async () => {
  const site = localSite('delta')
  await site.create({ schema: { id: 'long', seats: 'int' }, data: TRIPS.map(({ id, seats }) => ({ id, seats })) })

  const wide = {
    numRecords: 40,
    minValues: { id: -5 },
    maxValues: { id: 99 },
    nullCount: { id: 0, seats: 20 },
    tightBounds: false,
  }
  const commit = join(site.location, '_delta_log', `${'0'.repeat(20)}.json`)
  const actions = readFileSync(commit, 'utf8').trim().split('\n').map(JSON.parse)
  actions.find(({ add }) => add).add.stats = JSON.stringify(wide)
  writeFileSync(commit, actions.map(action => `${JSON.stringify(action)}\n`).join(''))

  const table = await site.open()
  assert.deepEqual(await answer(table, 'SELECT min(id), max(id) FROM t'), [['0', '39']])
  assert.deepEqual(await answer(table, 'SELECT count(seats) FROM t'), [['30']])
})

test('a crowd of large groupings and sorts shares one budget', async () => {
  const data = range(10_000).map(id => ({ id: BigInt(id), day: id % 3, city: `city ${id % 5000}` }))
  const table = await create(localSite('delta'), { data })
  configure({ memoryBudget: 4 << 20 })

  const texts = [
    'SELECT city, sum(id) FROM t GROUP BY 1 ORDER BY 2 DESC',
    'SELECT city FROM t ORDER BY id % 5000 DESC, id',
  ]
  const results = await Promise.all(range(12).map(call => answer(table, texts[call % 2])))
  for (const [call, rows] of results.entries()) {
    assert.deepEqual([rows.length, rows[0][0], rows.at(-1)[0]], [call % 2 ? 10_000 : 5000, 'city 4999', 'city 0'])
  }
})

test('a query is data for a write, and has no pages or tasks', async () => {
  const table = await create(localSite('delta'))
  await table.append(table.query('SELECT max(id) + 1 AS id, max(day) AS day FROM t'))
  assert.deepEqual(await answer(table, 'SELECT id, day FROM t ORDER BY id DESC LIMIT 1'), [['40', 3]])
  await assertRefused(table.query('SELECT id FROM t').page(), 'UNSUPPORTED', 'query')
  await assertRefused(table.query('SELECT id FROM t').plan(), 'UNSUPPORTED', 'query')
})

test('a paused sort or grouping gives its room to other calls, and then goes on where it was', async () => {
  const data = range(6000).map(id => ({ id: BigInt(id), day: 0, city: LONG + id }))
  const table = await create(localSite('delta'), { data })
  configure({ memoryBudget: 4 << 20 })

  const texts = ['SELECT min(id) AS id FROM t GROUP BY city', 'SELECT id, city FROM t ORDER BY id * 7 % 6000']
  const paused = []
  for (const call of range(10)) {
    const scan = table.query(texts[call % 2])
    const rows = scan[Symbol.asyncIterator]()
    paused.push({ scan, rows, ids: [(await rows.next()).value.id] })
    assert.ok(memoryUsage().reservedBytes <= 4 << 20)
  }

  for (const [call, { rows, ids }] of paused.entries()) {
    for await (const { id } of rows) ids.push(id)
    const places = ids.map(id => (Number(id) * 7) % 6000)
    assert.deepEqual(call % 2 ? places : places.sort((a, b) => a - b), range(6000))
  }
  assert.ok(paused.slice(0, 2).every(({ scan }) => scan.metrics.files.read > 1))
})
