import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { Table as ArrowTable, Int64, tableFromIPC, tableToIPC, Utf8, vectorFromArray } from 'apache-arrow'
import { Table, writeParquet } from 'parquet-wasm'
import { flow } from '../browser.mjs'
import { fixture } from '../source.mjs'

const file = (name, content) => ({ name, mimeType: 'application/octet-stream', buffer: Buffer.from(content) })

flow('imports an untidy CSV after a question, and appends a clean one', async ui => {
  const text =
    'Bestellungen März\r\n\r\nid;customer;postcode;amount;ordered\r\n1;Jörg\x92s \x80;01067;1.234,50;01/02/2024\r\n;;;;\r\n2;Zoë;20095;-7,25;03/04/2024\r\n'
  await ui.visit()
  await ui.importFile(file('orders 2024.csv', Buffer.from(text, 'latin1')))
  await ui.sees('Name its encoding')
  assert.ok(await ui.button('Create table').isDisabled())
  await ui.field('Encoding').selectOption('windows-1252')
  await ui.sees('Does the day or the month come first?')
  assert.ok(await ui.button('Create table').isDisabled())
  assert.equal(await ui.field('Type of postcode').inputValue(), 'string')
  await ui.look('import')
  await ui.choose('Day first')
  await ui.field('Type of amount').selectOption('decimal(18,2)')
  await ui.field('Format').selectOption('Iceberg')
  await ui.field('Partition by').selectOption('month(ordered)')
  await ui.click('Create table')
  await ui.sees('Imported 2 rows into orders_2024')
  const columns = ['customer', 'postcode', 'amount', 'ordered']
  await ui.shows(columns, [
    ['Jörg’s €', '01067', '1234.50', '2024-02-01'],
    ['Zoë', '20095', '-7.25', '2024-04-03'],
  ])

  await ui.drop(fixture('orders.csv'))
  await ui.choose('Append to orders_2024')
  await ui.sees('The table has no column “city”')
  await ui.choose('Add to the table')
  await ui.click('Append')
  await ui.sees('Added 5 rows')
  await ui.filter('id IN (2, 1003)')
  await ui.shows(
    [...columns, 'city'],
    [
      ['Zoë', '20095', '-7.25', '2024-04-03', 'null'],
      ['Lee "Sam"', '00150', '-7.25', '2024-11-02', 'Oslo'],
    ],
  )

  await ui.click('Remove orders_2024')
  await ui.click('Remove')
  await ui.sees('Removed orders_2024')
  await ui.button(/^orders_2024/).waitFor({ state: 'detached' })
})

flow('imports JSON Lines, and exports CSV and Arrow', async ui => {
  await ui.visit()
  await ui.importFile(file('events.jsonl', readFileSync(fixture('events.jsonl'))))
  await ui.field('Format').selectOption('Hudi')
  await ui.click('Create table')
  await ui.hasRows(3)
  await ui.filter('id > 2')
  await ui.hasRows(2)
  assert.deepEqual((await ui.download('CSV')).toString().split('\r\n').sort(), [
    '',
    `3,'=1+1,2024-11-02 08:05:00Z,-3,"[""late""]",,true`,
    '9007199254740993,Zoë,2024-03-05 10:15:00Z,12.5,"[""new"", ""gift""]","{""city"": ""Köln"", ""zip"": ""01067""}",true',
    '\ufeffid,user,at,score,tags,place,seen',
  ])
  const rows = tableFromIPC(await ui.download('Arrow')).toArray()
  assert.deepEqual(rows.map(({ id, user }) => [id, user]).sort(), [
    [3n, '=1+1'],
    [9007199254740993n, 'Zoë'],
  ])
})

flow('imports Parquet, and says what is wrong with a file that it cannot read', async ui => {
  const arrow = new ArrowTable({
    id: vectorFromArray([2n ** 62n + 1n, 2n], new Int64()),
    name: vectorFromArray(['a', null], new Utf8()),
  })
  const parquet = writeParquet(Table.fromIPCStream(tableToIPC(arrow, 'stream')))
  await ui.visit()
  await ui.importFile(file('cut.parquet', parquet.subarray(0, -9)))
  await ui.sees('This is not a whole Parquet file')
  await ui.dialog.locator('input[type=file]').setInputFiles(file('events.parquet', parquet))
  await ui.sees('4611686018427387905')
  await ui.fill({ 'Table name': 'flights_hudi' })
  await ui.click('Create table')
  await ui.sees('There is already a table named flights_hudi')
  await ui.fill({ 'Table name': 'names' })
  await ui.click('Create table')
  await ui.sees('Imported 2 rows')
  await ui.shows(
    ['id', 'name'],
    [
      ['4611686018427387905', 'a'],
      ['2', 'null'],
    ],
  )
})
