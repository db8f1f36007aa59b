// The reads and writes of a transaction see each other, and become one serializable commit.
import assert from 'node:assert/strict'
import { readdirSync } from 'node:fs'
import { basename } from 'node:path'
import { describe, test } from 'node:test'
import { memoryUsage, sql } from 'lakelet'
import { assertSameRows, rowsOf } from '../support/rows.mjs'
import { FORMATS, localSite } from '../support/sites.mjs'
import { assertRefused, KINDS, row, rows, TABLE } from './helpers.mjs'

const dataFiles = ({ location }) =>
  readdirSync(location, { recursive: true })
    .filter(path => path.endsWith('.parquet') && !path.startsWith('_'))
    .map(path => basename(path))
    .sort()

async function changesOf(table) {
  const changes = await rowsOf(table.changes({ from: table.version }))
  return changes.map(({ id, note, _change_type }) => `${id} ${_change_type} ${note}`).sort()
}

for (const { name, create, write } of KINDS) {
  test(`${name}: each step sees the ones before it, and the change feed has only the net changes`, async () => {
    const site = localSite(create.format)
    const table = await site.create({ ...TABLE, ...create, data: rows(1, 2, 3, 4, 5, 6, 8, 10) })
    const before = { versions: (await table.history()).length, files: dataFiles(site) }
    const final = [
      row(1, 'old!?'),
      row(4),
      row(5, 'merged'),
      row(8),
      row(10),
      row(11, 'old?'),
      row(13),
      { ...row(6), part: 'odd' },
    ]

    const result = await table.transaction(async tx => {
      const first = tx.scan()
      assert.deepEqual(await tx.append(rows(11, 12)), { rowsAdded: 2, rowsRemoved: 0, rowsUpdated: 0 })
      await tx.update({ set: { note: sql`note || '!'` }, filter: 'id IN (1, 3)' })
      await tx.update({ set: { note: sql`note || '?'` }, filter: 'id IN (1, 11)' })
      assert.equal((await tx.delete('id IN (2, 3, 12)')).rowsRemoved, 3)
      await tx.upsert([row(5, 'merged'), row(13)])
      await tx.update({ set: { part: 'odd' }, filter: 'id = 6' })

      await assertSameRows(tx.scan(), final, 'inside')
      await assertSameRows(first, rows(1, 2, 3, 4, 5, 6, 8, 10), 'a scan from before the writes')
      await assertSameRows(site.open(), rows(1, 2, 3, 4, 5, 6, 8, 10), 'outside')
      assert.equal(await tx.scan({ filter: "part = 'odd'" }).count(), 5)
      assert.deepEqual(await tx.query('SELECT min(id) AS low, max(id) AS high, count(*) AS n FROM t').toArray(), [
        { low: 1n, high: 13n, n: 8n },
      ])
      return 'done'
    }, write)

    assert.deepEqual(result, { version: table.version, rowsAdded: 3, rowsRemoved: 3, rowsUpdated: 6, value: 'done' })
    await assertSameRows(site.open(), final)
    assert.equal((await table.history()).length, before.versions + 1)
    const moved = create.format === 'hudi' ? /^6 (delete|insert|update)/ : /^6 update/
    const changes = await changesOf(table)
    assert.equal(changes.filter(change => moved.test(change)).length, 2)
    assert.deepEqual(
      changes.filter(change => !moved.test(change)),
      [
        '1 update_postimage old!?',
        '1 update_preimage old',
        '11 insert old?',
        '13 insert old',
        '2 delete old',
        '3 delete old',
        '5 update_postimage merged',
        '5 update_preimage old',
      ],
    )
    const live = (await table.files()).map(({ path }) => basename(path))
    const unused = dataFiles(site).filter(file => !before.files.includes(file) && !live.includes(file))
    assert.deepEqual(
      unused.filter(file => !file.includes('delete')),
      [],
      'files that a later step replaced are gone',
    )
  })

  test(`${name}: an overwrite takes stored and staged rows alike`, async () => {
    const site = localSite(create.format)
    const table = await site.create({ ...TABLE, ...create, data: rows(1, 2, 3, 4) })
    await table.transaction(async tx => {
      await tx.delete('id = 1')
      await tx.append(rows(5, 6))
      await tx.overwrite(rows(7), { filter: "part = 'odd'" })
      await assertSameRows(tx.scan(), rows(2, 4, 6, 7))
      await tx.overwrite(tx.scan({ filter: 'id > 4' }))
    }, write)
    await assertSameRows(site.open(), rows(6, 7))
    assert.deepEqual(await changesOf(table), [
      '1 delete old',
      '2 delete old',
      '3 delete old',
      '4 delete old',
      '6 insert old',
      '7 insert old',
    ])
  })
}

for (const format of FORMATS) {
  describe(format, () => {
    async function twoHandles() {
      const site = localSite(format)
      return { site, table: await site.create({ ...TABLE, data: rows(1, 2) }), other: await site.open() }
    }

    /** Copies the number of odd rows into row 2, while `interfere` runs beside its first try. */
    async function countOdd(table, interfere, options) {
      let runs = 0
      await table.transaction(async tx => {
        const odd = await tx.scan({ filter: "part = 'odd'" }).count()
        if (runs++ === 0) await interfere()
        await tx.update({ set: { note: String(odd) }, filter: "part = 'even' AND id = 2" })
      }, options)
      return runs
    }

    test('it runs again when another writer adds a row that it would have read', async () => {
      const { table, other } = await twoHandles()
      assert.equal(await countOdd(table, () => other.append(rows(3))), 2)
      await assertSameRows(table, [row(1), row(2, '2'), row(3)])
    })

    test('a commit to rows that it did not read does not disturb it, even through its own handle', async () => {
      const { table } = await twoHandles()
      const elsewhere = { id: 7n, part: 'other', note: null }
      assert.equal(await countOdd(table, () => table.append([elsewhere])), 1)
      await assertSameRows(table, [row(1), row(2, '1'), elsewhere])
    })

    test('nor does an append to the same partition, of a row that it would not have read', async () => {
      const { table, other } = await twoHandles()
      let runs = 0
      await table.transaction(async tx => {
        const [{ note }] = await tx.scan({ filter: 'id = 1' }).toArray()
        if (runs++ === 0) await other.append(rows(101))
        await tx.update({ set: { note: `${note}er` }, filter: 'id = 1' })
      })
      assert.equal(runs, 1)
      await assertSameRows(table, [row(1, 'older'), ...rows(2, 101)])
    })

    test('a scan that stopped early, or found nothing, counts as read', async () => {
      const { table, other } = await twoHandles()
      let runs = 0
      await table.transaction(async tx => {
        const [taken] = await tx.scan({ filter: "note = 'lock'", limit: 1 }).toArray()
        if (runs++ === 0) await other.append([row(3, 'lock')])
        if (!taken) await tx.append([row(4, 'lock')])
      })
      await assertSameRows(table, [...rows(1, 2), row(3, 'lock')])
    })

    test('ifVersion and maxAttempts end it with CONFLICT, and txn skips it', async () => {
      const { table, other } = await twoHandles()
      await assertRefused(
        countOdd(table, () => other.append(rows(3)), { ifVersion: table.version }),
        'CONFLICT',
      )
      await assertRefused(
        countOdd(table, () => other.append(rows(5)), { maxAttempts: 1 }),
        'CONFLICT',
      )
      const txn = { appId: 'job', version: 1 }
      assert.equal(await countOdd(table, () => {}, { txn }), 1)
      assert.equal(await countOdd(table, () => {}, { txn }), 0)
      await assertSameRows(table, [row(1), row(2, '3'), ...rows(3, 5)])
    })

    test('another writer can commit during each of its runs', async () => {
      const { table, other } = await twoHandles()
      let runs = 0
      const counting = table.transaction(
        async tx => {
          const count = await tx.scan().count()
          await other.append(rows(10 + runs++))
          await tx.append([row(3, String(count))])
        },
        { maxAttempts: 3, signal: AbortSignal.timeout(50_000) },
      )
      await assertRefused(counting, 'CONFLICT', '3 attempts')
      await assertSameRows(table.refresh(), rows(1, 2, 10, 11, 12))
    })

    test('a throw, an abort or any failed write commits nothing and leaves no file', async () => {
      const { site, table } = await twoHandles()
      const before = { version: table.version, files: dataFiles(site) }
      const after = (last, options) =>
        table.transaction(async tx => {
          await tx.upsert(rows(1, 3))
          await last(tx)
        }, options)

      const own = new Error('changed my mind')
      await assert.rejects(
        after(() => Promise.reject(own)),
        error => error === own,
      )
      await assertRefused(
        after(tx => tx.append([{ id: null }])),
        'SCHEMA_MISMATCH',
        'Row 0',
      )
      await assertRefused(
        after(tx => tx.append([{ id: null }]).catch(() => {})),
        'SCHEMA_MISMATCH',
      )
      await assertRefused(
        after(tx => void tx.delete('nothing = 1')),
        'INVALID_ARGUMENT',
        'nothing',
      )
      await assertRefused(
        after(tx => tx.update({}).catch(() => {})),
        'INVALID_ARGUMENT',
        'set',
      )
      await assertRefused(
        after(tx => tx.append([{ id: 9, more: 1 }], { mergeSchema: true })),
        'UNSUPPORTED',
        'schema',
      )
      await assertRefused(
        after(tx => tx.overwrite(table.scan())),
        'INVALID_ARGUMENT',
        'outside the transaction',
      )
      const controller = new AbortController()
      await assertRefused(
        after(() => new Promise(() => controller.abort()), { signal: controller.signal }),
        'ABORTED',
      )

      assert.deepEqual({ version: (await table.refresh()).version, files: dataFiles(site) }, before)
      assert.equal(memoryUsage().reservedBytes, 0)
    })

    test('writes that are not awaited run in order, and none after the end', async () => {
      const { table } = await twoHandles()
      const { value: tx } = await table.transaction(tx => {
        tx.append(rows(3))
        tx.delete('id >= 2')
        tx.append(rows(4))
        return tx
      })
      await assertRefused(tx.append(rows(5)), 'INVALID_ARGUMENT', 'ended')
      await assertRefused(tx.scan().toArray(), 'INVALID_ARGUMENT', 'ended')
      await assertSameRows(table, rows(1, 4))
    })

    test('one that only reads, or undoes itself, makes no version', async () => {
      const { site, table } = await twoHandles()
      const before = { version: table.version, files: dataFiles(site) }
      assert.equal((await table.transaction(tx => tx.scan().count())).value, 2)
      await table.transaction(async tx => {
        await tx.append(rows(9))
        await tx.delete('id = 9')
      })
      assert.deepEqual({ version: (await table.refresh()).version, files: dataFiles(site) }, before)
    })
  })
}

test('an append-only Delta table takes a transaction that only appends', async () => {
  const properties = { 'delta.appendOnly': 'true' }
  const table = await localSite('delta').create({ ...TABLE, properties, data: rows(1) })
  await table.transaction(async tx => tx.append(rows(1 + (await tx.scan().count()))))
  await assertRefused(
    table.transaction(tx => tx.delete('id = 1')),
    'UNSUPPORTED',
    'append-only',
  )
  await assertSameRows(table, rows(1, 2))
})
