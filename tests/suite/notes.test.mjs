// A write's `message` and `metadata` come back from `history`, and other engines show them.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { oracle } from '../support/oracle.mjs'
import { FORMATS, localSite } from '../support/sites.mjs'
import { assertRefused, row, rows, TABLE } from './helpers.mjs'

/** The keys are among those that the formats use for themselves. */
const NOTE = {
  message: 'Refund "42"\n– é',
  metadata: { operation: 'mine', 'total-records': 'x', schema: '', by: 'ada' },
}

/** The newest commit, as the format's Python library shows it. */
const SHOWN = {
  delta: 'return str(list(delta_table(location, None).history(1)))',
  iceberg: 'return str(iceberg_table(location, None).current_snapshot().summary.additional_properties)',
}

for (const format of FORMATS) {
  test(`${format}: each kind of write keeps its note, and only its own`, async () => {
    const site = localSite(format)
    const table = await site.create({ ...TABLE, data: rows(1, 2) })
    const { version } = table
    const writes = [
      () => table.append(rows(3), NOTE),
      () => table.upsert([row(3, 'new')], NOTE),
      () => table.update({ set: { note: 'newer' }, ...NOTE }),
      () => table.delete('id = 1', NOTE),
      () => table.overwrite(rows(7), NOTE),
      () => table.restore({ version }, NOTE),
    ]
    for (const write of writes) {
      await write()
      const [{ message, metadata, operation }] = await (await site.open()).history({ limit: 1 })
      assert.deepEqual({ message, metadata }, NOTE, String(write))
      assert.notEqual(operation, 'mine')
    }
    if (SHOWN[format])
      assert.match(await oracle.run(SHOWN[format], { location: site.location }), /^(?=.*Refund)(?=.*ada)/s)

    await table.append(rows(8))
    const [plain] = await table.history({ limit: 1 })
    assert.deepEqual([plain.message, plain.metadata], [undefined, undefined])
  })

  test(`${format}: a note that is too long, or not text, is refused before anything is written`, async () => {
    const table = await localSite(format).create({ ...TABLE, data: rows(1) })
    await assertRefused(table.append(rows(2), { message: 'x'.repeat(17_000) }), 'LIMIT', 'message and metadata')
    await assertRefused(table.append(rows(2), { metadata: { n: 1 } }), 'INVALID_ARGUMENT', 'metadata.n')
    assert.equal(await (await table.refresh()).scan().count(), 1)
  })
}
