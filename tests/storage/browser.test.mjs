// What only a browser has: CORS, OPFS, and picked or dropped folders.
import assert from 'node:assert/strict'
import { join } from 'node:path'
import { after, test } from 'node:test'
import { createTable } from 'lakelet'
import { root as project } from '../../scripts/lib/process.mjs'
import { launchChromium } from '../../scripts/lib/tools.mjs'
import { servePages } from '../runtimes/pages.mjs'
import { useSeaweed } from '../support/seaweed.mjs'
import { FORMATS } from '../support/sites.mjs'
import { host, noise, range, readIds, servedFolder } from './helpers.mjs'

const [pages, browser, { root, url }] = await Promise.all([servePages(project), launchChromium(), servedFolder()])
after(() => browser.close().finally(pages.close))

const ONE_ROW = { schema: { id: 'int', noise: 'binary' }, primaryKey: 'id', data: [{ id: 0 }] }
for (const format of FORMATS) await createTable(join(root, 'lake', format), { format, ...ONE_ROW })
const long = await createTable(join(root, 'long'), { format: 'delta', ...ONE_ROW, data: noise(20, 100_000) })
for (const id of range(32).slice(20)) await long.append([{ id }])

const page = await browser.newPage()
await page.goto(`${pages.url}/blank`)
await page.evaluate(async () => {
  Object.assign(globalThis, await import('/dist/index.js'))
  globalThis.ids = (location, storage) =>
    openTable(location, { storage })
      .then(table => table.scan({ columns: ['id'] }).toArray())
      .then(
        rows => rows.map(({ id }) => id).sort((a, b) => a - b),
        ({ code, message }) => ({ code, message }),
      )
  globalThis.inEachFormat = store => Promise.all(['delta', 'iceberg', 'hudi'].map(format => ids(format, { store })))
})
const ids = (location, storage) => page.evaluate(given => ids(...given), [location, storage])

/** Serves `root` with only the CORS headers that `cors` gives for a status. */
const hostWith = cors =>
  host(async ({ url: path, method, headers: { range } }, response) => {
    if (method !== 'GET') return response.writeHead(405).end()
    const reply = await fetch(url + path, { headers: range && { range } })
    const headers = [...reply.headers].filter(([name]) => !name.startsWith('access-control'))
    response.writeHead(reply.status, { ...Object.fromEntries(headers), ...cors(reply.status) })
    response.end(Buffer.from(await reply.arrayBuffer()))
  })
const ANY_ORIGIN = { 'access-control-allow-origin': '*' }

test('a host that allows the origin and nothing more is read without a preflight', async () => {
  const bare = await hostWith(() => ANY_ORIGIN)
  assert.deepEqual(await ids(`${bare.url}/long`), range(32))
  assert.deepEqual(await ids(`${bare.url}/lake/iceberg`), [0])
  assert.ok(bare.seen.every(({ method }) => method === 'GET'))
})

test('a missing CORS rule gives the rule to add, and no secret', async () => {
  const { code, message } = await ids(`${(await hostWith(() => ({}))).url}/long?sig=hunter2`)
  assert.equal(code, 'NETWORK')
  assert.match(message, new RegExp(`CORS rule.*origin ${pages.url}, the method GET`))
  assert.ok(!message.includes('hunter2'))
})

test('a 404 that CORS hides is not taken for a missing commit', async () => {
  const partial = await hostWith(status => (status < 300 ? ANY_ORIGIN : {}))
  assert.match((await ids(`${partial.url}/long`, { maxRetries: 0 })).message, /for error replies too/)
})

test('a redirect that would take a secret header along is refused; one that drops a token is followed', async () => {
  const cors = { ...ANY_ORIGIN, 'access-control-allow-headers': 'authorization, x-key' }
  const target = await hostWith(() => ANY_ORIGIN)
  const moved = await host(({ method, url: path }, response) =>
    response.writeHead(method === 'OPTIONS' ? 204 : 302, { ...cors, location: target.url + path }).end(),
  )
  assert.match((await ids(`${moved.url}/long`, { headers: { 'x-key': 'hunter2' } })).message, /redirect/)
  assert.deepEqual(await ids(`${moved.url}/long`, { token: 'hunter2' }), range(32))
  assert.ok(!JSON.stringify(target.seen).includes('hunter2'))
})

test('a path is relative to the page', async () => {
  assert.match((await ids('./nothing')).message, new RegExp(`table at ${pages.url}/nothing`))
})

test('a large file goes to S3 and to OPFS in parts', async () => {
  const { location, storage } = await useSeaweed()
  const place = location()
  const write = async ([location, storage]) => {
    const data = Array.from({ length: 180 }, (_, id) => ({ id, noise: crypto.getRandomValues(new Uint8Array(65_536)) }))
    await createTable(location, { format: 'delta', schema: { id: 'int', noise: 'binary' }, data, storage })
    const rows = await (await openTable(location, { storage })).scan().toArray()
    return rows.filter(({ id, noise }) => indexedDB.cmp(noise, data[id].noise) === 0).length
  }
  assert.equal(await page.evaluate(write, [place, storage]), 180)
  assert.deepEqual(await readIds(place, storage), range(180))
  assert.equal(await page.evaluate(write, ['opfs://large/t']), 180)
})

test('in a worker, each file of OPFS is flushed', async () => {
  const script = `
    import { createTable } from '${pages.url}/dist/index.js'
    const { flush } = FileSystemSyncAccessHandle.prototype
    const counts = { flushes: 0, writes: 0 }
    FileSystemSyncAccessHandle.prototype.flush = function () {
      counts.flushes++
      flush.call(this)
    }
    const onRequest = ({ method }) => method === 'PUT' && counts.writes++
    createTable('opfs://flushed/t', { format: 'delta', data: [{ id: 1 }], storage: { onRequest } })
      .then(() => postMessage(counts), error => postMessage(String(error)))`
  await page.route('**/flushing.js', route => route.fulfill({ contentType: 'text/javascript', body: script }))
  const counts = await page.evaluate(() => {
    const worker = new Worker('/flushing.js', { type: 'module' })
    return new Promise((resolve, reject) =>
      Object.assign(worker, { onmessage: ({ data }) => resolve(data), onerror: reject }),
    )
  })
  await page.unroute('**/flushing.js')
  assert.deepEqual(counts, { flushes: 2, writes: 2 })
  assert.equal((await ids('opfs://flushed/t')).length, 1)
})

test('OPFS is vacuumed, and a directory handle reads what was written there', async () => {
  const found = await page.evaluate(
    async ([formats, definition]) => {
      const removed = []
      for (const format of formats) {
        const table = await createTable(`opfs://picked/${format}`, { format, ...definition })
        await table.overwrite([{ id: 5 }])
        const { files } = await table.vacuum({ retainHours: 0, force: true })
        removed.push(files.filter(name => name.endsWith('.parquet') && !name.includes('checkpoint')).length)
      }
      const handle = await (await navigator.storage.getDirectory()).getDirectoryHandle('picked')
      return [removed, await inEachFormat(folderStore(handle))]
    },
    [FORMATS, ONE_ROW],
  )
  assert.deepEqual(found, [
    [1, 1, 1],
    [[5], [5], [5]],
  ])
})

test('the files of a folder input are read', async () => {
  await page.evaluate(() => {
    document.body.innerHTML = '<input type="file" webkitdirectory>'
  })
  await page.setInputFiles('input', join(root, 'lake'))
  assert.deepEqual(await page.evaluate(() => inEachFormat(folderStore(document.querySelector('input').files))), [
    [0],
    [0],
    [0],
  ])
})

test('a dropped folder is read', async () => {
  await page.evaluate(() => {
    document.body.innerHTML = '<p>Drop it here</p>'
    globalThis.dropped = new Promise(resolve => {
      document.ondragenter = document.ondragover = event => event.preventDefault()
      document.ondrop = event => {
        event.preventDefault()
        resolve(inEachFormat(folderStore(event.dataTransfer.items[0].webkitGetAsEntry())))
      }
    })
  })
  const session = await page.context().newCDPSession(page)
  const data = { items: [], files: [join(root, 'lake')], dragOperationsMask: 1 }
  for (const type of ['dragEnter', 'dragOver', 'drop'])
    await session.send('Input.dispatchDragEvent', { type, x: 20, y: 20, data })
  assert.deepEqual(await page.evaluate(() => globalThis.dropped), [[0], [0], [0]])
})

/** Scans in a page that has just been loaded. Gives the ids, and the requests for data that reached the host. */
async function scanAfterReload(tab, server, table, withCache) {
  await tab.goto(`${pages.url}/blank`)
  server.seen.length = 0
  const scan = async ([location, withCache]) => {
    const { openTable } = await import('/dist/index.js')
    const storage = withCache ? { cache: await caches.open('lakelet') } : {}
    const rows = await (await openTable(location, { storage })).scan().toArray()
    return rows.map(({ id }) => id).sort((a, b) => a - b)
  }
  const ids = await tab.evaluate(scan, [`${server.url}/${table}`, withCache])
  return { ids, fetched: server.seen.filter(({ url }) => /part-.*\.parquet|\/data\/|\.avro/.test(url)).length }
}

const CACHES = {
  'storage.cache': { withCache: true, cacheControl: 'no-store' },
  "the browser's own cache": { withCache: false, cacheControl: 'max-age=3600' },
}
for (const [name, { withCache, cacheControl }] of Object.entries(CACHES)) {
  test(`with ${name}, a query in a reloaded page fetches no data, and sees a new commit`, async t => {
    const server = await hostWith(() => ({ ...ANY_ORIGIN, 'cache-control': cacheControl }))
    const tab = await browser.newPage()
    t.after(() => tab.close())
    for (const format of ['delta', 'iceberg']) {
      const folder = `cached-${withCache}-${format}`
      const table = await createTable(join(root, folder), { format, ...ONE_ROW, data: noise(20, 100_000) })
      const recorded = { ids: range(20), fetched: 0 }
      assert.ok((await scanAfterReload(tab, server, folder, withCache)).fetched > 0)
      assert.deepEqual(await scanAfterReload(tab, server, folder, withCache), recorded)
      await table.append([{ id: 20 }])
      assert.deepEqual((await scanAfterReload(tab, server, folder, withCache)).ids, range(21))
    }
  })
}
