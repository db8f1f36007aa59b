// Each file of a table is damaged in turn. A read gives the right rows or an error that names the file.
import assert from 'node:assert/strict'
import { cpSync, mkdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { after, describe, test } from 'node:test'
import { LakeError, openTable } from 'lakelet'
import { Random, seeds } from '../support/random.mjs'
import { rowsOf, sameRows } from '../support/rows.mjs'
import { serve } from '../support/serve.mjs'
import { FORMATS, localSite } from '../support/sites.mjs'
import { filesUnder, tempDir } from '../support/temp.mjs'
import { writeHistory } from './helpers.mjs'

const cutTo = length => path => truncateSync(path, Math.max(0, length(statSync(path).size)))

const DAMAGES = {
  'cut in half': [cutTo(size => size >> 1), ['CORRUPT']],
  'cut by three bytes': [cutTo(size => size - 3), ['CORRUPT']],
  emptied: [cutTo(() => 0), ['CORRUPT']],
  removed: [rmSync, ['NOT_FOUND', 'CORRUPT']],
}

/** Without such a file the table looks exactly as if that commit had never completed. */
const LEAVES_NO_TRACE = {
  delta: (path, newest) => path === `_delta_log/${newest.padStart(20, '0')}.json`,
  iceberg: () => false,
  hudi: path => /^\.hoodie\/timeline\/\d+_\d+\./.test(path),
}

const bucket = join(tempDir('damage'), 'bucket')
mkdirSync(bucket)
const server = await serve({ root: join(bucket, '..'), listing: true })
after(() => server.close())

const ROUTES = {
  'from a folder': name => openTable(join(bucket, name), { storage: { endpoint: server.url } }),
  'from S3': name => openTable(`s3://bucket/${name}`, { storage: { endpoint: server.url, maxRetries: 0 } }),
}

let copies = 0

async function readDamaged(source, path, damage, open) {
  const name = `t${copies++}`
  cpSync(source, join(bucket, name), { recursive: true })
  damage(join(bucket, name, path))
  return rowsOf(open(name)).catch(error => error)
}

for (const format of FORMATS) {
  const site = localSite(format)
  const properties = format === 'delta' ? { 'delta.checkpointInterval': '3' } : {}
  const { table, live } = await writeHistory(site, { properties })
  await table.alter({ action: 'setProperties', properties: { note: 'last' } })
  await table.delete('id = 6')
  const expected = live.filter(({ id }) => id !== 6n)

  describe(format, () => {
    for (const [route, open] of Object.entries(ROUTES)) {
      for (const [name, [damage, codes]] of Object.entries(DAMAGES)) {
        test(`each file ${name}, read ${route}`, async () => {
          const faults = []
          let refusals = 0
          for (const path of filesUnder(site.location)) {
            const result = await readDamaged(site.location, path, damage, open)
            if (result instanceof Error) {
              refusals++
              if (!codes.includes(result.code) || !result.message.includes(basename(path))) {
                faults.push(`${path}: ${result.code}: ${result.message}`)
              }
            } else if (
              !sameRows(result, expected) &&
              !(damage === rmSync && LEAVES_NO_TRACE[format](path, table.version))
            ) {
              faults.push(`${path}: wrong rows, with ids ${result.map(({ id }) => id)}`)
            }
          }
          assert.deepEqual(faults, [])
          assert.ok(refusals > 0)
        })
      }
    }

    for (const seed of seeds(1)) {
      // Metadata has no checksums, and a changed value there cannot be noticed, so any rows will do.
      test(`garbled bytes in any file give rows or a coded error, seed ${seed}`, async () => {
        const random = new Random(seed)
        function garble(path) {
          const bytes = readFileSync(path)
          const start = random.int(0, bytes.length)
          bytes.fill(random.pick([0, 0x7f, 0xff, 0x39]), start, Math.min(bytes.length, start + random.pick([1, 1, 5])))
          writeFileSync(path, bytes)
        }
        for (const path of filesUnder(site.location).flatMap(path => [path, path, path])) {
          const result = await readDamaged(site.location, path, garble, ROUTES['from a folder'])
          assert.ok(Array.isArray(result) || result instanceof LakeError, `${path}: ${result}`)
        }
        assert.ok(sameRows(await rowsOf(site.open()), expected))
      })
    }
  })
}
