import assert from 'node:assert/strict'
import { mkdirSync, utimesSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { describe, test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { LakeError } from 'lakelet'
import { failAt, injectFaults, later } from '../support/faults.mjs'
import { assertSameRows } from '../support/rows.mjs'
import { useSeaweed } from '../support/seaweed.mjs'
import { FORMATS, localSite, seaweedSite, siteAt } from '../support/sites.mjs'
import { inPool } from '../support/sweep.mjs'
import { filesUnder, tempDir } from '../support/temp.mjs'
import { assertRefused, DAY_MS, EVERYTHING_OLD, range, row, rows, TABLE, writeHistory } from './helpers.mjs'
import { mapStore } from './map-store.mjs'

const HOUR_MS = 3_600_000
/** How long a call stays paused for one that waits for its lock. */
const PAUSE_MS = 400

const parquetIn = folder => filesUnder(folder).filter(path => /^[^_.].*\.parquet$/.test(path))

function putFile(path, ageMs = 0) {
  const then = new Date(Date.now() - ageMs)
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(path, 'not written by this table')
  if (ageMs) utimesSync(path, then, then)
}

/** A name like that of the data file `file`, which no commit has. */
const strayLike = file =>
  file.replace(/[0-9a-f]{8}-/, '00000000-').replace(/\d{17}\.parquet/, '20991231000000000.parquet')

/** Tables whose history a default vacuum expires. */
const oldTables = {}
for (const format of FORMATS) {
  const original = new Map()
  const site = siteAt(format, 's3://bucket/t', { store: mapStore(original) })
  oldTables[format] = { original, ...(await later(-10 * DAY_MS, () => writeHistory(site))) }
}

for (const format of FORMATS) {
  describe(format, () => {
    test('a dry run names the files that a real run deletes, and deletes none', async () => {
      const site = localSite(format)
      const { table, states, live } = await writeHistory(site)
      const [before, data] = [filesUnder(site.location), parquetIn(site.location)]
      const planned = await table.vacuum({ ...EVERYTHING_OLD, dryRun: true })
      assert.deepEqual(filesUnder(site.location), before)

      const { files } = await table.vacuum(EVERYTHING_OLD)
      const gone = data.filter(path => !parquetIn(site.location).includes(path))
      assert.ok(gone.length >= 2)
      for (const named of [planned.files, files])
        assert.deepEqual(named.filter(path => data.includes(path)).sort(), gone)
      assert.equal(parquetIn(site.location).length, (await table.files()).length)
      await assertSameRows(site.open(), live)
      const expired = (await site.open()).at({ version: states[0].version }).then(past => past.scan().toArray())
      await assertRefused(expired, 'NOT_FOUND')
    })

    test('by default, history and stray uploads stay for a week and then go', async () => {
      const objects = new Map()
      const store = mapStore(objects)
      const site = siteAt(format, 's3://bucket/t', { store })
      const { table, states, live } = await writeHistory(site)
      const dataKeys = () => [...objects.keys()].filter(key => /^t\/[^_.].*\.parquet$/.test(key))
      const stray = strayLike(dataKeys()[0])
      await store.put(stray, Uint8Array.of(1), {})
      await later(6 * DAY_MS, () => table.vacuum())
      assert.ok(objects.has(stray))
      for (const { version, rows } of states) await assertSameRows(table.at({ version }), rows)

      await later(8 * DAY_MS, () => table.vacuum())
      assert.equal(dataKeys().length, (await table.files()).length)
      await assertSameRows(site.open(), live)
    })

    test("ages are by the store's clock, whatever the device's or the writer's says", async () => {
      for (const [writerMs, deviceMs] of [
        [0, 40 * DAY_MS],
        [-40 * DAY_MS, 0],
      ]) {
        const site = localSite(format)
        const { states } = await later(writerMs, () => writeHistory(site))
        const before = filesUnder(site.location)
        const result = await later(deviceMs, async () => (await site.open()).vacuum())
        assert.deepEqual(result, { files: [], bytes: 0, versionsExpired: 0, done: true })
        assert.deepEqual(filesUnder(site.location), before)
        for (const { version, rows } of states) await assertSameRows((await site.open()).at({ version }), rows)
      }
    })

    test('a store that gives no times is refused, and a dry run writes nothing', async () => {
      const methods = new Set()
      const store = mapStore(new Map(), ({ method }) => methods.add(method))
      const list = async prefix => ({
        files: (await store.list(prefix)).files.map(({ key, size }) => ({ key, size, modified: new Date(0) })),
      })
      const { table } = await writeHistory(siteAt(format, 's3://bucket/t', { store }))
      methods.clear()
      await table.vacuum({ dryRun: true })
      assert.ok(!methods.has('put') && !methods.has('delete'))
      const timeless = await siteAt(format, 's3://bucket/t', { store: { ...store, list } }).open()
      await assertRefused(timeless.vacuum(), 'UNSUPPORTED', 'modification times')
    })

    test("other people's files in the folder stay, older or newer than the table", async () => {
      const site = localSite(format)
      const { table, live } = await writeHistory(site)
      const older = [
        'notes.csv',
        'year=2024/part-0.parquet',
        'data/old.parquet',
        strayLike(parquetIn(site.location)[0]),
      ]
      const newer = ['README.md', 'export.parquet', 'reports/2025/summary.parquet', 'part=odd/notes.txt']
      for (const name of older) putFile(join(site.location, name), 30 * DAY_MS)
      for (const name of newer) putFile(join(site.location, name))
      putFile(join(site.location, 'lakelet-sort-1.tmp'))
      const { files } = await table.vacuum(EVERYTHING_OLD)
      assert.ok(files.includes('lakelet-sort-1.tmp') && files.some(name => name.endsWith('.parquet')))
      const left = filesUnder(site.location)
      for (const name of [...older, ...newer]) assert.ok(left.includes(name), name)
      await assertSameRows(site.open(), live)
    })

    test('a table is not made among data files, but may be beside other files and after a failed try', async () => {
      for (const name of ['part-0.parquet', 'year=2024/month=1/A.ORC', 'in/events.avro']) {
        const site = localSite(format)
        putFile(join(site.location, name))
        await assertRefused(site.create(TABLE), 'INVALID_ARGUMENT', 'holds data files', name)
        assert.deepEqual(filesUnder(site.location), [name])
      }

      const objects = new Map([['t/README.md', { bytes: Uint8Array.of(1), size: 1, modified: new Date() }]])
      const hasData = () => [...objects.keys()].some(key => key.endsWith('.parquet'))
      const dying = mapStore(objects, () => {
        if (hasData()) throw new LakeError('NETWORK', 'the tab was closed')
      })
      const site = siteAt(format, 's3://bucket/t', { store: mapStore(objects) })
      await assertRefused(site.create({ ...TABLE, data: rows(1) }, { store: dying }), ['NETWORK', 'COMMIT_UNKNOWN'])
      assert.ok(hasData())
      await assertSameRows(await later(HOUR_MS, () => site.create({ ...TABLE, data: rows(2) })), rows(2))
    })

    test('after a forced vacuum, no handle lists an expired version or gives its changes', async () => {
      const site = localSite(format)
      const { table, states } = await writeHistory(site)
      const other = await site.open()
      await other.history()
      await table.vacuum(EVERYTHING_OLD)
      for (const handle of [table, await other.refresh(), await site.open()]) {
        const history = await handle.history()
        assert.equal(history[0].version, handle.version)
        for (const { version } of history) await (await handle.at({ version })).scan().toArray()
        for (const { version } of states.slice(0, -1)) {
          await assertRefused(handle.changes({ from: version }).toArray(), 'NOT_FOUND', /expired/)
        }
      }
    })

    test('nothing is deleted beside the root, or in a table under it', async () => {
      const parent = tempDir()
      const [site, ...others] = ['t', 't2', ...FORMATS.map(name => `t/inner-${name}`)].map((path, i) =>
        siteAt(FORMATS[i - 2] ?? format, join(parent, path)),
      )
      const { table, live } = await writeHistory(site)
      for (const other of others) await other.create({ ...TABLE, data: rows(7, 8) })
      mkdirSync(join(parent, 'loose'))
      writeFileSync(join(parent, 'loose/a.parquet'), 'not ours')
      const foreign = () => filesUnder(parent).filter(path => !/^t\/(?!inner-)/.test(path))
      const before = foreign()
      await table.vacuum(EVERYTHING_OLD)
      assert.deepEqual(foreign(), before)
      await assertSameRows(site.open(), live)
    })

    if (format !== 'delta') {
      test('a tag keeps its files until it is dropped', async () => {
        const site = localSite(format)
        const { table, states } = await writeHistory(site)
        await table.createTag('kept', { at: { version: states[1].version } })
        await table.vacuum(EVERYTHING_OLD)
        await assertSameRows((await site.open()).at({ ref: 'kept' }), states[1].rows)
        await table.dropRef('kept')
        await table.vacuum(EVERYTHING_OLD)
        assert.equal(parquetIn(site.location).length, (await table.files()).length)
      })
    }

    test('a listing that fails stops it before any deletion', async () => {
      const site = seaweedSite(await useSeaweed(), format)
      const { live } = await writeHistory(site)
      const faults = injectFaults()
      const table = await site.open({ fetch: faults.fetch, maxRetries: 0 })
      faults.rule = ({ url }) => (url.includes('list-type') && !url.includes('delimiter') ? 500 : undefined)
      await assertRefused(table.vacuum(EVERYTHING_OLD), 'NETWORK')
      assert.deepEqual(
        faults.requests.filter(({ method }) => method !== 'GET'),
        [],
      )
      await assertSameRows(site.open(), live)
    })

    test('200 files go in a few requests', async () => {
      const site = seaweedSite(await useSeaweed(), format)
      const created = await site.create({ ...TABLE, partitionBy: ['id'], data: rows(...range(200)) })
      await created.overwrite(rows(1))
      const { fetch, requests } = injectFaults()
      const table = await site.open({ fetch })
      requests.length = 0
      const { files } = await table.vacuum(EVERYTHING_OLD)
      assert.ok(files.length >= 200 && requests.length < 50, `${files.length} files in ${requests.length} requests`)
      await assertSameRows(site.open(), rows(1))
    })

    test('cut off at any request, it leaves the rows, and a later one finishes', async () => {
      const seaweed = await useSeaweed()
      async function attempt(rule) {
        const site = seaweedSite(seaweed, format)
        const created = await site.create({ ...TABLE, data: rows(1, 2, 3) })
        await created.delete('id = 1')
        const faults = injectFaults()
        const table = await site.open({ fetch: faults.fetch, maxRetries: 0 })
        faults.requests.length = 0
        if (rule) faults.rule = rule
        const { code, message } = await table.vacuum(EVERYTHING_OLD).catch(error => error)
        assert.ok([undefined, 'NETWORK', 'COMMIT_UNKNOWN'].includes(code), message)
        await assertSameRows(site.open(), rows(2, 3))
        return { site, requests: faults.requests }
      }
      const { requests } = await attempt()
      const rules = requests.flatMap(({ number }) => [
        failAt(number, 'before'),
        failAt(number, 'after', { forGood: true }),
      ])
      const attempts = await inPool(rules, attempt)
      await later(HOUR_MS / 5, () =>
        inPool(attempts, async ({ site }) => {
          await (await site.open()).vacuum(EVERYTHING_OLD)
          await assertSameRows(site.open(), rows(2, 3))
        }),
      )
    })

    describe('racing a writer', () => {
      const { original, states, live } = oldTables[format]
      const siteOver = (objects, intercept) => siteAt(format, 's3://bucket/t', { store: mapStore(objects, intercept) })
      const vacuums = { 'a forced vacuum': EVERYTHING_OLD, 'a default vacuum': undefined }
      const writes = {
        append: [table => table.append(rows(7)), [...live, row(7)]],
        update: [table => table.update({ set: { note: 'new' } }), live.map(({ id }) => row(Number(id), 'new'))],
        restore: [table => table.restore({ version: states[0].version }), states[0].rows],
      }

      /** Runs all of `second` just before a request of `first`. Gives both outcomes. */
      async function interleave(first, second, pauseAt) {
        const objects = new Map(original)
        const settle = promise =>
          promise.then(
            () => ({}),
            error => error,
          )
        let [count, other] = [Number.NEGATIVE_INFINITY]
        const paused = await siteOver(objects, async () => {
          if (count++ === pauseAt) other = settle(siteOver(objects).open().then(second))
          if (other && count === pauseAt + 1) await Promise.race([other, sleep(PAUSE_MS)])
        }).open()
        count = 0
        const outcome = await settle(first(paused))
        return { outcomes: [outcome, await other], requests: count, site: siteOver(objects) }
      }

      const pairs = [...Object.keys(writes).map(name => [name, 'a forced vacuum']), ['restore', 'a default vacuum']]
      for (const [name, kind] of pairs) {
        const [write, written] = writes[name]
        const vacuum = table => table.vacuum(vacuums[kind])
        for (const order of [
          [write, vacuum],
          [vacuum, write],
        ]) {
          const story = order[0] === write ? `${kind} within ${name}` : `${name} within ${kind}`
          test(`${story}, at each request, removes no live file`, async () => {
            const { requests } = await interleave(...order, -1)
            await inPool(range(requests), async pauseAt => {
              const { outcomes, site } = await interleave(...order, pauseAt)
              const ofWrite = outcomes[order.indexOf(write)]
              const context = `before request ${pauseAt}: ${outcomes.map(each => each?.message ?? 'done').join('; ')}`
              // A restore may find that its version has expired.
              const allowed = [undefined, 'CONFLICT', name === 'restore' && 'NOT_FOUND']
              for (const each of outcomes) assert.ok(allowed.includes(each?.code), context)
              const found = await site
                .open()
                .then(table => table.scan().toArray())
                .catch(error => assert.fail(`${context}: ${error}`))
              await assertSameRows(found, ofWrite && !ofWrite.code ? written : live, context)
            })
          })
        }
      }
    })
  })
}
