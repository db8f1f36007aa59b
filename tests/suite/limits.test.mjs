// Input past a limit is refused with LIMIT, and input within it works, in a process with little memory.
import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { readFileSync, truncateSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { describe, test } from 'node:test'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { gzipSync } from 'node:zlib'
import { oracle } from '../support/oracle.mjs'
import { FORMATS, localSite } from '../support/sites.mjs'
import { filesUnder, tempDir } from '../support/temp.mjs'
import { range, rows, SCHEMA } from './helpers.mjs'
import { OVER_LIMITS } from './over-limits.mjs'

const WASM_PAGES = 2048
const CAPS = ['--max-old-space-size=128', `--wasm-max-mem-pages=${WASM_PAGES}`]
const TIMEOUT_MS = 60_000
const DEEP = 100_000

async function capped(request) {
  const file = join(tempDir(), 'request.json')
  writeFileSync(file, JSON.stringify(request))
  const script = fileURLToPath(new URL('capped.mjs', import.meta.url))
  const { stdout } = await promisify(execFile)(process.execPath, [...CAPS, script, file], { timeout: TIMEOUT_MS })
  const outcome = JSON.parse(stdout)
  assert.equal(outcome.nextRows, 1, 'the next call works')
  return outcome
}

/** `mention` tells a refusal from running out of memory, which is LIMIT too. */
async function assertStops(request, codes, mention) {
  const { code, message } = await capped(request)
  assert.ok([codes].flat().includes(code), `${code}: ${message}`)
  assert.ok(mention.test?.(message) ?? message.includes(mention), message)
}

async function tableOf(format, data = rows(1, 2, 3)) {
  const site = localSite(format)
  await site.create({ schema: SCHEMA, primaryKey: 'id', data })
  const path = pattern =>
    join(
      site.location,
      filesUnder(site.location).findLast(name => pattern.test(name)),
    )
  return { location: site.location, path }
}

const rewrite = (path, change) => writeFileSync(path, change(readFileSync(path, 'utf8')))

describe('the page of limits', () => {
  test('lists just the limits that have a case', () => {
    const page = readFileSync(new URL('../../docs/limits.md', import.meta.url), 'utf8')
    const [table] = /^\| what \| at most \|\n(\|.*\n)+/m.exec(page)
    const listed = table.trimEnd().split('\n').slice(2)
    const cases = Object.keys(OVER_LIMITS)
    const caseOf = row => cases.find(words => row.includes(words)) ?? `no case in over-limits.mjs: ${row}`
    assert.deepEqual(listed.map(caseOf).sort(), cases.sort())
  })

  for (const [limit, { code = 'LIMIT', says, elsewhere }] of Object.entries(OVER_LIMITS)) {
    test(`holds for ${limit}`, { skip: elsewhere }, () => assertStops({ limit }, code, says))
  }
})

describe('a filter', async () => {
  const { location } = await tableOf('delta', rows(...range(20_000)))
  const evens = count => range(count).map(i => i * 2)

  const tooDeep = {
    parentheses: `${'('.repeat(DEEP)}id = 1${')'.repeat(DEEP)}`,
    NOT: `${'NOT '.repeat(DEEP)}id = 1`,
    signs: `id = ${'- '.repeat(DEEP)}id`,
    sums: `id${' + id'.repeat(DEEP)} = 1`,
    calls: `${'abs('.repeat(DEEP)}id${')'.repeat(DEEP)} = 1`,
  }
  for (const [name, filter] of Object.entries(tooDeep)) {
    test(`of ${name} nested 100,000 deep is refused`, () => assertStops({ location, filter }, 'LIMIT', /deep/))
  }

  test('with too long a list is refused', () =>
    assertStops({ location, filter: `id IN (${evens(100_001)})` }, 'LIMIT', /values/))

  test('with too much text is refused', () =>
    assertStops({ location, filter: `note = '${'x'.repeat(5 << 20)}'` }, 'LIMIT', /filter/))

  test('that doubles at each level is refused', () => {
    const filter = range(28).reduce(inner => `(${inner} BETWEEN FALSE AND TRUE)`, '(id = 1)')
    return assertStops({ location, filter }, 'LIMIT', /filter/)
  })

  test('that copies or searches a long text again and again is refused', async () => {
    const long = 'a'.repeat(1 << 20)
    await assertStops({ location, filter: `note = '${long}'${" || ''".repeat(DEEP)}` }, 'LIMIT', /deep/)
    await assertStops({ location, filter: `'${long}${long}' LIKE '%${long}b'` }, 'LIMIT', /pattern/)
  })

  const flat = {
    'IN of 100,000': `id IN (${evens(100_000)})`,
    'OR of 10,000': evens(10_000)
      .map(n => `id = ${n}`)
      .join(' OR '),
    'AND of 10,000': evens(10_000)
      .map(n => `id != ${n}`)
      .join(' AND '),
  }
  for (const [name, filter] of Object.entries(flat)) {
    test(`with a flat ${name} values works`, async () =>
      assert.equal((await capped({ location, filter })).rows, 10_000))
  }

  test('with a pattern that makes a matcher backtrack ends', async () => {
    const table = await tableOf('delta', [{ id: 1, note: 'a'.repeat(5000) }])
    assert.equal((await capped({ location: table.location, filter: `note LIKE '${'%a'.repeat(40)}%b'` })).rows, 0)
  })
})

describe('a schema', () => {
  const create = schema => ({ location: tempDir(), create: { format: 'iceberg', schema } })
  const nested = depth => `${'list<'.repeat(depth)}int${'>'.repeat(depth)}`

  test('nested too deep is refused', () => assertStops(create({ x: nested(DEEP) }), 'LIMIT', /deep/))

  test('with too many fields is refused', () =>
    assertStops(create(Object.fromEntries(range(100_001).map(i => [`c${i}`, 'int']))), 'LIMIT', /fields/))

  for (const format of FORMATS) {
    test(`nested 30 deep or 2,000 wide works in ${format}`, async () => {
      const wide = Object.fromEntries(range(2000).map(i => [`c${i}`, 'int']))
      const deep = range(30).reduce(inner => [inner], 1)
      for (const [columns, values] of [
        [{ x: nested(30) }, { x: deep }],
        [wide, { c1999: 1 }],
      ]) {
        const options = { format, schema: { id: 'long', ...columns }, primaryKey: 'id', data: [{ id: 1, ...values }] }
        const { rows, message } = await capped({ location: tempDir(), create: options })
        assert.equal(rows, 1, message)
      }
    })
  }

  for (const depth of [40, DEEP]) {
    test(`stored ${depth} deep is refused`, async () => {
      const delta = await tableOf('delta')
      const arrays = `${'{"type":"array","containsNull":true,"elementType":'.repeat(depth)}"string"${'}'.repeat(depth)}`
      rewrite(delta.path(/0\.json$/), text => text.replace('\\"string\\"', JSON.stringify(arrays).slice(1, -1)))
      await assertStops(delta, 'LIMIT', /deep/)

      const iceberg = await tableOf('iceberg')
      const lists = range(depth).map(i => `{"type":"list","element-id":${100 + i},"element-required":false,"element":`)
      rewrite(iceberg.path(/metadata\.json$/), text =>
        text.replace('"string"', `${lists.join('')}"string"${'}'.repeat(depth)}`),
      )
      await assertStops(iceberg, 'LIMIT', /deep/)
    })
  }
})

test('twelve appends of 10 MB at once all fit', async () => {
  const script = `
    import { randomBytes } from 'node:crypto'
    import { createTable } from 'lakelet'
    function* noise() {
      for (let id = 0; id < 10_000; id++) yield { id, bytes: randomBytes(1000) }
    }
    async function append(location) {
      const table = await createTable(location, { format: 'delta', schema: { id: 'long', bytes: 'binary' } })
      await table.append(noise())
      return table.scan().count()
    }
    console.log(JSON.stringify(await Promise.all(process.argv.slice(1).map(append))))`
  const locations = range(12).map(() => tempDir())
  const { stdout } = await promisify(execFile)(
    process.execPath,
    [...CAPS, '--input-type=module', '--eval', script, ...locations],
    { timeout: TIMEOUT_MS, cwd: fileURLToPath(new URL('.', import.meta.url)) },
  )
  assert.deepEqual(JSON.parse(stdout), Array(12).fill(10_000))
})

describe('a file', () => {
  const METADATA = {
    delta: [/\.json$/],
    iceberg: [/metadata\.json$/],
    hudi: [/hoodie\.properties$/, /\d_\d+\.commit$/],
  }
  for (const format of FORMATS) {
    test(`of ${format} metadata that has 3 GB is refused`, async () => {
      for (const pattern of METADATA[format]) {
        const table = await tableOf(format)
        truncateSync(table.path(pattern), 3e9)
        await assertStops(table, ['LIMIT', 'CORRUPT'], basename(table.path(pattern)))
      }
    })

    test(`of ${format} data whose footer claims 4 GB is refused`, async () => {
      const table = await tableOf(format)
      const path = table.path(/\.parquet$/)
      const bytes = readFileSync(path)
      bytes.writeUInt32LE(0xfffffff0, bytes.length - 8)
      writeFileSync(path, bytes)
      await assertStops(table, ['LIMIT', 'CORRUPT'], basename(path))
    })
  }

  test('of metadata that inflates to 1 GB is refused', async () => {
    const table = await tableOf('iceberg')
    const path = table.path(/metadata\.json$/)
    writeFileSync(path, Buffer.concat(Array(128).fill(gzipSync(Buffer.alloc(8 << 20, ' ')))))
    await assertStops(table, 'LIMIT', basename(path))
  })

  const DATA_BOMBS = {
    'a page that inflates to 300 MB': "pa.table({'id': [1], 'note': pc.binary_repeat(pa.array(['x']), 300 << 20)})",
    'a dictionary value of 1 MB in each of 5,000 rows':
      "pa.table({'id': range(5000), 'note': pa.DictionaryArray.from_arrays([0] * 5000, ['x' * (1 << 20)])})",
  }
  for (const [name, data] of Object.entries(DATA_BOMBS)) {
    test(`with ${name} is refused, or read in bounded memory`, async () => {
      const table = await tableOf('delta', [])
      const write = `pq.write_table(${data}, path, compression='zstd', store_schema=False, write_statistics=False)`
      const size = await oracle.run(`${write}\nreturn os.path.getsize(path)`, {
        path: join(table.location, 'bomb.parquet'),
      })
      const add = { path: 'bomb.parquet', partitionValues: {}, size, modificationTime: 0, dataChange: true }
      rewrite(table.path(/\.json$/), text => `${text.trimEnd()}\n${JSON.stringify({ add })}\n`)
      const { rows, code, message } = await capped({ ...table, filter: "note LIKE 'y%'" })
      assert.ok(rows === 0 || (code === 'LIMIT' && message.includes('bomb.parquet')), `${code}: ${message}`)
    })
  }
})
