import { describe, test } from 'node:test'
import { arrow, oracle } from '../support/oracle.mjs'
import { RACE_SCHEMA, raceAppenders, raceAppends, raceIncrements, raceTransfers } from '../support/race.mjs'
import { assertSameRows } from '../support/rows.mjs'
import { useSeaweed } from '../support/seaweed.mjs'
import { FORMATS, forMerging, seaweedSite } from '../support/sites.mjs'
import { range } from './helpers.mjs'

const seaweed = await useSeaweed()

const assertPythonReads = ({ format, location, storage }, rows) =>
  assertSameRows(oracle.read(format, location, { storage }), rows, 'in Python')

describe('on SeaweedFS, with one request in 13 refused and one PUT reply in 5 lost', { concurrency: true }, () => {
  for (const format of FORMATS) {
    test(`${format}: 8 writers make 5 appends each, and every row is there once`, async () => {
      const site = seaweedSite(seaweed, format)
      await assertPythonReads(site, await raceAppends(site))
    })

    test(`${format}: concurrent updates lose no increment`, async () => {
      const site = seaweedSite(seaweed, format)
      await assertPythonReads(site, await raceIncrements(site))
    })

    test(`${format}: concurrent transactions lose no transfer`, async () => {
      const site = seaweedSite(seaweed, format)
      await assertPythonReads(site, await raceTransfers(site))
    })

    test(`${format}: appenders that get the same events store each once`, async () => {
      const site = seaweedSite(seaweed, format)
      await assertPythonReads(site, await raceAppenders(site))
    })

    for (const race of [raceIncrements, raceTransfers]) {
      test(`${format}: ${race.name} holds by merge-on-read`, () =>
        race(forMerging(seaweedSite(seaweed, format)), { mode: 'merge-on-read' }))
    }
  }
})

test('the same race holds with deltalake appending beside it', async () => {
  const site = seaweedSite(seaweed, 'delta')
  const rows = range(10).map(i => ({ id: BigInt(-1 - i), writer: -1 }))
  await oracle.run('import deltalake')
  const append = `
    from deltalake import CommitProperties, write_deltalake
    for row in data.to_batches(1):
      write_deltalake(location, row, mode='append', storage_options=object_store_options(location, storage),
        commit_properties=CommitProperties(max_commit_retries=100))`
  const variables = { location: site.location, storage: site.storage, data: arrow(RACE_SCHEMA, rows) }
  await assertPythonReads(
    site,
    await raceAppends(site, { rival: () => oracle.run(append, variables).then(() => rows) }),
  )
})
