// `orderBy` and `page()`: the rows are those of a sort in JavaScript, and few files are read for them.
import assert from 'node:assert/strict'
import { afterEach, before, describe, mock, test } from 'node:test'
import { configure, memoryUsage, openTable } from 'lakelet'
import { oracle } from '../support/oracle.mjs'
import { Random } from '../support/random.mjs'
import { FORMATS, localSite } from '../support/sites.mjs'
import { filesUnder, tempDir } from '../support/temp.mjs'
import { assertRefused, DAY_MS, range } from './helpers.mjs'

const DEFAULT_BUDGET = 48 << 20
const HOUR_MS = 3_600_000
const SCHEMA = { id: 'long not null', day: 'int', ts: 'timestamp', city: 'string', score: 'double', tags: 'list<int>' }
const LONG = 'a prefix that is longer than any bound which a writer keeps whole, '
const CITIES = ['', 'Lima', 'Oslo', 'é', '\uFFFD', '😀', `${LONG}a`, `${LONG}b`, null]
const SCORES = [Number.NaN, Number.NEGATIVE_INFINITY, -1.5, -0, 0, 2, Number.POSITIVE_INFINITY, null]

/** A file for each day. Ids and times ascend; the other columns are full of ties and nulls. */
function trips(days, perDay) {
  const random = new Random(1)
  return range(days * perDay).map(id => {
    const day = Math.floor(id / perDay)
    const ts = new Date(day * DAY_MS + (id % perDay) * 1000)
    return { id: BigInt(id), day, ts, city: random.pick(CITIES), score: random.pick(SCORES), tags: [id] }
  })
}

const create = (site, data, options) =>
  site.create({ schema: SCHEMA, primaryKey: 'id', partitionBy: ['day'], data, ...options })

function compareValues(a, b) {
  if (typeof a === 'string') return Buffer.compare(Buffer.from(a), Buffer.from(b))
  return Number.isNaN(a) - Number.isNaN(b) || (a > b) - (a < b)
}

/** Spark's order, for items that are plain columns. */
const comparing = orderBy => (left, right) => {
  for (const item of orderBy) {
    const name = item.split(' ')[0]
    const isDescending = item.includes('desc')
    const nullSign = item.includes('nulls last') || (isDescending && !item.includes('nulls first')) ? 1 : -1
    const hasNull = left[name] === null || right[name] === null
    const order = hasNull
      ? ((left[name] === null) - (right[name] === null)) * nullSign
      : compareValues(left[name], right[name]) * (isDescending ? -1 : 1)
    if (order !== 0) return order
  }
  return 0
}

const idsOf = rows => rows.map(({ id }) => id)

/** The rows are these, each once, and no two are out of order. */
function assertSorted(found, expected, orderBy) {
  const byId = new Map(expected.map(row => [row.id, row]))
  assert.deepEqual(idsOf(found).sort(compareValues), idsOf(expected).sort(compareValues), String(orderBy))
  const whole = found.map(({ id }) => byId.get(id))
  const wrong = whole.findIndex((row, at) => at > 0 && comparing(orderBy)(whole[at - 1], row) > 0)
  assert.equal(wrong, -1, String(orderBy))
}

/** `open` gives the handle for each page. */
async function allPages(open, options, after = null) {
  const pages = []
  do {
    const scan = (await open()).scan({ ...options, after })
    const { rows, next } = await scan.page()
    assert.ok(next === null ? rows.length <= options.limit : rows.length === options.limit && /^[\w-]+$/.test(next))
    pages.push({ rows, next, metrics: scan.metrics })
    after = next
  } while (after !== null)
  return pages
}

const rowsOfPages = pages => pages.flatMap(({ rows }) => rows)

const ORDERS = [
  ['id desc'],
  ['ts'],
  ['day desc'],
  ['city'],
  ['city desc'],
  ['city nulls last', 'score desc'],
  ['score'],
  ['score desc nulls first', 'day'],
  ['day', 'city desc nulls first'],
]

afterEach(() => {
  configure({ memoryBudget: DEFAULT_BUDGET })
  mock.restoreAll()
})

for (const format of FORMATS) {
  describe(format, () => {
    const site = localSite(format)
    const rows = trips(8, 25)
    let table
    before(async () => {
      table = await create(site, rows)
    })

    test('limit, offset and pages all cut one order, through ties, nulls and NaNs', async () => {
      for (const orderBy of ORDERS) {
        const all = await table.scan({ orderBy }).toArray()
        assertSorted(all, rows, orderBy)
        for (const [offset, limit] of [
          [0, 1],
          [0, 30],
          [26, 7],
          [75, 25],
          [190, 50],
          [200, 1],
          [3, 0],
        ]) {
          const some = await table.scan({ orderBy, offset, limit }).toArray()
          assert.deepEqual(some, all.slice(offset, offset + limit), `${orderBy} ${offset} ${limit}`)
        }
        assert.deepEqual(rowsOfPages(await allPages(() => table, { orderBy, limit: 23 })), all, String(orderBy))
      }
    })

    test('pages need no order, and take a filter, an offset and expressions', async () => {
      assertSorted(rowsOfPages(await allPages(() => table, { limit: 20 })), rows, [])

      const options = { filter: 'score > 0', orderBy: ['id % 3', 'id desc'], offset: 5, limit: 11 }
      const matching = rows.filter(({ score }) => score > 0 || Number.isNaN(score))
      const expected = matching.sort((a, b) => Number((a.id % 3n) - (b.id % 3n) || b.id - a.id)).slice(5)
      const pages = await allPages(() => table, options)
      assert.deepEqual(idsOf(rowsOfPages(pages)), idsOf(expected))

      const second = table.scan({ ...options, after: pages[0].next })
      assert.deepEqual([await second.toArray(), await second.count()], [pages[1].rows, 11])
    })

    test('the newest rows of a city, and any page by id, read few of the files', async () => {
      const newest = table.scan({ filter: "city = 'Oslo'", orderBy: ['ts desc'], limit: 2 })
      const expected = rows.filter(({ city }) => city === 'Oslo').reverse()
      assert.deepEqual(idsOf(await newest.toArray()), idsOf(expected.slice(0, 2)))
      assert.ok(newest.metrics.files.read <= 2)
      assert.equal(newest.metrics.files.read + newest.metrics.files.skipped, 8)

      for (const options of [
        { orderBy: ['id'] },
        { orderBy: ['id desc'], columns: ['city'] },
        { orderBy: ['day'] },
        {},
      ]) {
        for (const { metrics } of await allPages(() => table, { ...options, limit: 10 })) {
          assert.ok(metrics.files.read <= 2, `${JSON.stringify(options)} read ${metrics.files.read}`)
        }
      }
    })

    test('a cursor shows no value of a column that the page leaves out, and stays short', async () => {
      const pages = await allPages(() => table, { columns: ['id'], orderBy: ['city desc'], limit: 30 })
      assertSorted(rowsOfPages(pages), rows, ['city desc'])
      assert.equal(new Set(pages.slice(0, -1).map(({ next }) => next.length)).size, 1)

      const long = await allPages(() => table, { orderBy: Array(20).fill('city'), limit: 30 })
      assertSorted(rowsOfPages(long), rows, ['city'])
      assert.ok(long.every(({ next }) => (next ?? '').length < 700))
    })

    test('a cursor that is damaged, or belongs to another scan, is refused', async () => {
      const options = { filter: 'day < 4', orderBy: ['id'], limit: 5 }
      const { next } = await table.scan(options).page()
      const flipped = range(next.length - 1).map(
        at => next.slice(0, at) + (next[at] === 'A' ? 'B' : 'A') + next.slice(at + 1),
      )
      for (const after of ['?', next.slice(0, -4), next.repeat(100), ...flipped]) {
        await assertRefused(table.scan({ ...options, after }).page(), 'INVALID_ARGUMENT', 'after')
      }
      for (const other of [{ filter: 'day < 5' }, { orderBy: ['id desc'] }, { columns: ['id'] }]) {
        await assertRefused(table.scan({ ...options, ...other, after: next }).page(), 'INVALID_ARGUMENT', 'same filter')
      }
      await assertRefused(table.scan({ orderBy: ['nope'] }).toArray(), 'INVALID_ARGUMENT', 'orderBy', 'nope')
      await assertRefused(table.scan({ orderBy: ['id'] }).plan(), 'INVALID_ARGUMENT', 'order')
    })

    test('pages stay exact through later commits, on a new handle and on a stale one', async () => {
      const site = localSite(format)
      const writer = await create(site, rows.slice(0, 50))
      const stale = await site.open()
      await writer.append(rows.slice(50, 75))

      const options = { orderBy: ['city'], limit: 20 }
      const first = await writer.scan(options).page()
      await writer.delete('id % 2 = 0')
      await writer.append(rows.slice(75, 100))
      await writer.alter({ action: 'addColumn', column: 'tip', type: 'int' })
      await writer.compact()

      for (const open of [() => writer, () => stale, () => site.open()]) {
        const rest = rowsOfPages(await allPages(open, options, first.next))
        assertSorted([...first.rows, ...rest], rows.slice(0, 75), ['city'])
        assert.deepEqual(Object.keys(rest[0]), Object.keys(SCHEMA))
      }
    })

    test('pages keep a column that was added just before the first', async () => {
      const writer = await create(localSite(format), rows.slice(0, 50))
      await writer.alter({ action: 'addColumn', column: 'tip', type: 'int' })
      const options = { filter: 'tip IS NULL', orderBy: ['id'], limit: 30 }
      const { next } = await writer.scan(options).page()
      await writer.delete('id > 40')
      const second = await writer.scan({ ...options, after: next }).page()
      assert.deepEqual(second, { rows: rows.slice(30, 50).map(row => ({ ...row, tip: null })), next: null })
    })

    test('a cursor works until an hour after its version was replaced', async () => {
      const site = localSite(format)
      const writer = await create(site, rows.slice(0, 50))
      const { version } = writer
      const options = { orderBy: ['id'], limit: 10 }
      const { next: after } = await writer.scan(options).page()
      const firstId = async handle => (await handle.scan({ ...options, after }).page()).rows[0].id

      const now = Date.now
      let aheadMs = 2 * HOUR_MS
      mock.method(Date, 'now', () => now() + aheadMs)
      assert.equal(await firstId(await site.open()), 10n)

      aheadMs = 0
      await writer.delete('id = 10')
      const { next: later } = await writer.scan(options).page()
      aheadMs = 0.9 * HOUR_MS
      assert.equal(await firstId(await site.open()), 10n)

      aheadMs = 1.1 * HOUR_MS
      await assertRefused(firstId(await site.open()), 'NOT_FOUND', 'last hour')
      const past = await writer.at({ version })
      assert.equal(await firstId(past), 10n)
      await assertRefused(past.scan({ ...options, after: later }).page(), 'NOT_FOUND')
    })

    test('pages are exact over deletes and logs', async () => {
      const properties = {
        delta: { 'delta.enableDeletionVectors': 'true' },
        hudi: { 'hoodie.table.type': 'MERGE_ON_READ' },
      }[format]
      const writer = await create(localSite(format), rows, { properties })
      await writer.delete('id % 3 = 0', { mode: 'merge-on-read' })
      await writer.update({ filter: 'id % 7 = 1', set: { score: 99 }, mode: 'merge-on-read' })
      const live = rows
        .filter(({ id }) => id % 3n !== 0n)
        .map(row => (row.id % 7n === 1n ? { ...row, score: 99 } : row))

      for (const options of [
        { orderBy: ['score desc'] },
        { orderBy: ['day'] },
        { orderBy: ['id'], columns: ['id'] },
        {},
      ]) {
        const pages = await allPages(() => writer, { ...options, limit: 17 })
        assertSorted(rowsOfPages(pages), live, options.orderBy ?? [])
      }
      const days = rowsOfPages(await allPages(() => writer, { columns: ['day'], orderBy: ['day'], limit: 7 }))
      assert.deepEqual(
        days,
        live.map(({ day }) => ({ day })),
      )
    })

    test('a sort that is larger than the budget takes several passes, and writes nothing', async () => {
      const site = localSite(format)
      const many = trips(6, 2000)
      const large = await create(site, many)
      const files = filesUnder(site.location)
      configure({ memoryBudget: 2 << 20 })

      const scattered = large.scan({ orderBy: ['city', 'score desc'] })
      assertSorted(await scattered.toArray(), many, ['city', 'score desc'])
      assert.ok(scattered.metrics.files.read > 12)

      const stored = large.scan({ orderBy: ['id desc'] })
      assert.deepEqual(idsOf(await stored.toArray()), idsOf(many).reverse())
      assert.ok(stored.metrics.files.read < scattered.metrics.files.read)
      assert.deepEqual([filesUnder(site.location), memoryUsage().reservedBytes], [files, 0])
    })
  })
}

test('more files than fit in memory are visited in order, by several plans', async () => {
  const rows = trips(400, 2)
  const table = await create(localSite('delta'), rows)
  configure({ memoryBudget: 1 << 20 })

  const sparse = table.scan({ filter: 'id % 100 = 0', orderBy: ['id desc'], limit: 5 })
  assert.deepEqual(idsOf(await sparse.toArray()), [700n, 600n, 500n, 400n, 300n])
  const deep = table.scan({ orderBy: ['id'], offset: 701, limit: 2 })
  assert.deepEqual(idsOf(await deep.toArray()), [701n, 702n])
  assert.equal(deep.metrics.files.read, 2)
  assertSorted(await table.scan({ orderBy: ['score'] }).toArray(), rows, ['score'])
})

test('of one large file, only the row groups and pages at the wanted end are read', async () => {
  for (const groupRows of [10_000, 200_000]) {
    const location = tempDir()
    const write = `
import deltalake
ids = pa.array(range(200_000), pa.int64())
data = pa.table({"id": ids, "noise": pa.array(n * 2654435761 % 2**32 for n in range(200_000))})
pq.write_table(data, location + "/all.parquet", row_group_size=group_rows, data_page_size=16384,
               use_dictionary=False, write_page_index=True)
deltalake.convert_to_deltalake(location)`
    await oracle.run(write, { location, group_rows: BigInt(groupRows) })
    const table = await openTable(location)
    const [{ size }] = await table.files()

    for (const [options, first] of [
      [{ orderBy: ['id'] }, 0n],
      [{ orderBy: ['id desc'] }, 199_999n],
      [{ orderBy: ['id desc'], filter: 'noise % 2 = 0' }, 199_998n],
    ]) {
      const scan = table.scan({ ...options, limit: 10 })
      assert.equal((await scan.toArray())[0].id, first)
      const { files, rowGroups } = scan.metrics
      assert.deepEqual([files.read, rowGroups], [1, { read: 1, skipped: 200_000 / groupRows - 1 }])
      assert.ok(scan.metrics.bytes < size / 5, `${JSON.stringify(options)} fetched ${scan.metrics.bytes} of ${size}`)
    }

    const pages = await allPages(() => table, { orderBy: ['id desc'], limit: 30_001, columns: ['id'] })
    assert.ok(rowsOfPages(pages).every(({ id }, at) => id === BigInt(199_999 - at)))
    assert.equal(rowsOfPages(pages).length, 200_000)
  }
})

test('a sort that would take too many passes is refused before it gives a row', async () => {
  const data = range(60_000).map(id => ({ id: BigInt(id), text: 'x'.repeat(2000) }))
  const table = await localSite('delta').create({ schema: { id: 'long', text: 'string' }, data })
  configure({ memoryBudget: 768 << 10 })
  const rows = table.scan({ orderBy: ['id * 7919 % 60000'] })[Symbol.asyncIterator]()
  await assertRefused(rows.next(), 'LIMIT', 'passes')
})
