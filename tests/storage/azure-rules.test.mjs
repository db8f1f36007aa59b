// What Azure and OneLake document, and Azurite does not do. The container is a mock.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createTable, openTable } from 'lakelet'
import { FORMATS } from '../support/sites.mjs'
import { range, readIds } from './helpers.mjs'
import { azurePage, fault, mockAzure } from './mocks.mjs'

const TABLE = 'abfss://lake@me.dfs.core.windows.net/t'
const DEFINITION = {
  schema: { id: 'int', p: 'string' },
  primaryKey: 'id',
  partitionBy: ['p'],
  data: [{ id: 0, p: 'a' }],
}
const isListing = ({ query }) => query.get('comp') === 'list'

/** A Delta table with a checkpoint, so that a reader lists from the middle of its log. */
async function longTable(location, storage) {
  const properties = { 'delta.checkpointInterval': '2' }
  const table = await createTable(location, { format: 'delta', ...DEFINITION, properties, storage })
  for (const id of range(4).slice(1)) await table.append([{ id, p: 'a' }])
  return table
}

test("each of Azure's and OneLake's https:// addresses is a container", async () => {
  const hosts = [
    'onelake.dfs.fabric.microsoft.com',
    'westeurope-onelake.blob.fabric.microsoft.com',
    'api.onelake.fabric.microsoft.com',
    'me.z12.dfs.storage.azure.net',
    'me.privatelink.blob.core.windows.net',
    'me.dfs.core.chinacloudapi.cn',
  ]
  for (const host of hosts) {
    const { fetch, requests } = mockAzure()
    const storage = { fetch, token: 'token' }
    const table = await createTable(`https://${host}/My Work/a.Lakehouse/Tables/t`, {
      format: 'hudi',
      ...DEFINITION,
      storage,
    })
    assert.deepEqual(await readIds(table.location, storage), [0])
    const container = `https://${host.replace('.dfs.', '.blob.')}/My%20Work`
    assert.ok(requests.every(({ url, headers }) => url.href.startsWith(container) && headers['x-ms-version']))
  }
})

test('a listing starts in the middle only where that works', async () => {
  const versionOf = ({ query, headers }) => query.get('api-version') ?? headers['x-ms-version']
  for (const signIn of [{ token: 'token' }, { sas: 'sv=2020-02-10&api-version=2020-02-10&sig=x' }]) {
    const container = mockAzure()
    const storage = { fetch: container.fetch, ...signIn }
    await longTable(TABLE, storage)
    assert.deepEqual(await readIds(TABLE, storage), range(4))
    const started = container.requests.filter(({ query }) => query.has('startFrom'))
    assert.deepEqual([...new Set(started.map(versionOf))], ['2026-02-06'])
    assert.ok(container.requests.every(({ query }) => query.getAll('api-version').length < 2))

    container.hook = request => (versionOf(request) > '2025' ? fault(400, 'InvalidHeaderValue') : undefined)
    assert.deepEqual(await readIds(TABLE, storage), range(4))
  }

  const oneLake = mockAzure(({ query }) => (query.has('startFrom') ? azurePage([]) : undefined))
  const storage = { fetch: oneLake.fetch, token: 'token' }
  const table = await longTable('abfss://work@onelake.dfs.fabric.microsoft.com/t', storage)
  assert.deepEqual(await readIds(table.location, storage), range(4))
})

for (const format of FORMATS) {
  test(`empty pages and directories do not disturb a ${format} table`, async () => {
    const directory = {
      object: { bytes: [], modified: new Date() },
      more: '<Metadata><hdi_isfolder>true</hdi_isfolder></Metadata>',
    }
    const container = mockAzure((request, { objects }) => {
      const { query, method, key } = request
      if (method === 'DELETE' && objects.listed(`${key}/`).length > 0) return fault(409, 'DirectoryIsNotEmpty')
      if (!isListing(request)) return undefined
      if (!query.has('marker')) return azurePage([], 'next')
      const entries = objects.listed(query.get('prefix'), query.get('delimiter'))
      const folders = new Set(entries.map(({ name }) => name.replace(/\/[^/]*$/, '')))
      return azurePage([...entries, ...Array.from(folders, name => ({ name, ...directory }))])
    })
    const storage = { fetch: container.fetch, sas: 'sv=2020-02-10&sig=x' }
    await createTable(TABLE, { format, ...DEFINITION, storage })
    const rivals = await Promise.all(range(2).map(() => openTable(TABLE, { storage })))
    for (const [index, rival] of rivals.entries()) await rival.append([{ id: index + 1, p: 'b' }])

    const before = new Set(container.objects.keys())
    const { files } = await rivals[0].vacuum({ retainHours: 0, force: true })
    assert.deepEqual(
      files.filter(name => !before.has(`t/${name}`)),
      [],
    )
    assert.deepEqual(await readIds(TABLE, storage), range(3))
  })
}
