// Azure Blob Storage, against Azurite.
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { createHmac } from 'node:crypto'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { after, test } from 'node:test'
import { openTable } from 'lakelet'
import { root } from '../../scripts/lib/process.mjs'
import { ensureNodeModules } from '../../scripts/lib/tools.mjs'
import { injectFaults } from '../support/faults.mjs'
import { raceAppends } from '../support/race.mjs'
import { siteAt } from '../support/sites.mjs'
import { tempDir } from '../support/temp.mjs'
import { assertDenied, exerciseBulkDelete, exerciseStore, exerciseUpload, readIds } from './helpers.mjs'

const ACCOUNT = 'lakelet'
const KEY = Buffer.from('a key for tests only')

async function startAzurite() {
  const folder = join(root, 'tests/storage/azurite')
  await ensureNodeModules(folder)
  const flags = [
    '--blobHost',
    '127.0.0.1',
    '--blobPort',
    '0',
    '--inMemoryPersistence',
    '--disableTelemetry',
    '--silent',
  ]
  const server = spawn(process.execPath, [join(folder, 'node_modules/azurite/dist/src/blob/main.js'), ...flags], {
    cwd: tempDir('azurite'),
    env: { AZURITE_ACCOUNTS: `${ACCOUNT}:${KEY.toString('base64')}` },
    stdio: ['ignore', 'pipe', 'inherit'],
  })
  after(() => server.kill('SIGKILL'))
  for await (const line of createInterface(server.stdout)) {
    const [, url] = /successfully listens on (\S+)/.exec(line) ?? []
    if (url) return `${url}/${ACCOUNT}`
  }
  throw new Error('Azurite did not start')
}

function accountSas(permissions, lifeMs = 3_600_000) {
  const se = new Date(Date.now() + lifeMs).toISOString().replace(/\.\d+/, '')
  const sv = '2021-08-06'
  const signed = [ACCOUNT, permissions, 'b', 'sco', '', se, '', '', sv, '', ''].join('\n')
  const sig = createHmac('sha256', KEY).update(signed).digest('base64')
  return String(new URLSearchParams({ sv, ss: 'b', srt: 'sco', sp: permissions, se, sig }))
}

function containerSas() {
  const se = new Date(Date.now() + 3_600_000).toISOString().replace(/\.\d+/, '')
  const fields = { sv: '2021-08-06', sr: 'c', sp: 'racwdl', se }
  const signed = [fields.sp, '', se, `/blob/${ACCOUNT}/lake`, '', '', '', fields.sv, fields.sr, ...Array(7).fill('')]
  const sig = createHmac('sha256', KEY).update(signed.join('\n')).digest('base64')
  return String(new URLSearchParams({ ...fields, sig }))
}

const endpoint = await startAzurite()
const storage = { endpoint, sas: accountSas('rwdlac') }
assert.equal((await fetch(`${endpoint}/lake?restype=container&${storage.sas}`, { method: 'PUT' })).status, 201)

test('a container holds every format', () => exerciseStore('az://lake/a b', storage))

test('a large file goes in blocks', async () => {
  const events = await exerciseUpload(`abfss://lake@${ACCOUNT}.dfs.core.windows.net/large`, storage)
  assert.equal(events.filter(({ bytes }) => bytes === 5 << 20).length, 2)
})

test('a list of blocks is sent again after a lost reply', async () => {
  let lists = 0
  const { fetch } = injectFaults(({ url }) => (url.includes('comp=blocklist') && ++lists === 1 ? 'after' : undefined))
  await exerciseUpload('az://lake/repeated', { ...storage, fetch })
  assert.equal(lists, 2)
})

// Azurite takes no account SAS for a container's batch.
test('a vacuum deletes in batches', () =>
  exerciseBulkDelete('az://lake/bulk a', 'delta', { endpoint, sas: containerSas() }))

test('8 writers make 5 appends each on a flaky network', () => raceAppends(siteAt('delta', 'az://lake/race', storage)))

test('a SAS in the location that may only read is enough to read', async () => {
  const site = siteAt('delta', 'az://lake/readable', storage)
  await (await site.create({ data: [{ id: 1 }] })).append([{ id: 2 }])
  const location = `${site.location}?${accountSas('r')}`
  assert.deepEqual(await readIds(location, { endpoint }), [1n, 2n])
  const table = await openTable(location, { storage: { endpoint } })
  await assertDenied(table.append([{ id: 3 }]), /allowed to write/, ['sig='])
})

test('an expired SAS is replaced or reported, and a missing container is named', async () => {
  const site = siteAt('delta', 'az://lake/renewed', storage)
  await site.create({ data: [{ id: 1 }] })
  const expired = accountSas('rl', -60_000)
  const offers = [expired]
  assert.deepEqual(await readIds(site.location, { endpoint, sas: () => offers.pop() ?? storage.sas }), [1n])
  await assertDenied(site.open({ sas: expired }), /storage.sas/, ['sig='])
  await assertDenied(openTable('az://nothing/t', { storage }), /bucket does not exist/, ['sig='], 'NOT_FOUND')
})
