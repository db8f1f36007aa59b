// A file as people really save it gives the same table as the clean one, or a question that names the cause.
import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { describe, test } from 'node:test'
import { fixture, importSource } from './source.mjs'

const { ENCODINGS, importText, rowsOf, typeText, membersOf, parseType, readTypedValue } = await importSource(
  'importer/decode.ts',
  'importer/index.ts',
  'importer/typed-value.ts',
  'values/types.ts',
)

function read(name, content, options) {
  const imported = importText(name, Buffer.from(content), { format: 'iceberg', ...options })
  return {
    types: Object.fromEntries(imported.columns.map(({ name, type }) => [name, typeText(type)])),
    rows: rowsOf(imported),
    questions: imported.decisions.unanswered.map(({ text }) => text),
  }
}

const CSV = readFileSync(fixture('orders.csv'), 'utf8')
const JSONL = readFileSync(fixture('events.jsonl'), 'utf8')
const ORDERS = read('a.csv', CSV)
const EVENTS = read('a.jsonl', JSONL)
const CELLS = CSV.trim()
  .split('\n')
  .map(line => line.split(/,(?! Pat)/))
const [HEADER] = CSV.split('\n')

const quoted = text => (text.startsWith('"') ? text : `"${text}"`)
const joined = (separator, change = text => text) =>
  CELLS.map((line, row) =>
    line.map((text, i) => (row && text ? change(text, CELLS[0][i]) : text)).join(separator),
  ).join('\n')
const respelled = (column, change, separator = ',') =>
  joined(separator, (text, name) => (name === column ? change(text) : text))
const grouped = locale => text => Number(text).toLocaleString(locale)
const dates = spelling => respelled('ordered', text => text.replace(/(\d+)-(\d+)-(\d+)/, spelling))
const worded = (locale, month) =>
  respelled('ordered', text =>
    quoted(new Date(text).toLocaleDateString(locale, { day: 'numeric', month, year: 'numeric', timeZone: 'UTC' })),
  )
const utf16 = text => Buffer.from(text, 'utf16le')

/** What any text file may go through. */
const SAVED = {
  'a byte-order mark': text => `\ufeff${text}`,
  'two byte-order marks': text => `\ufeff\ufeff${text}`,
  'Windows line ends': text => text.replaceAll('\n', '\r\n'),
  'doubled carriage returns': text => text.replaceAll('\n', '\r\r\n'),
  'old Mac line ends': text => text.replaceAll('\n', '\r'),
  'no last line end': text => text.trimEnd(),
  'blank lines': text => `\n${text.replaceAll('\n', '\n\n')}`,
  'spaces at line ends': text => text.replaceAll('\n', '  \n'),
  'a code fence': text => `\`\`\`\n${text}\`\`\`\n`,
}

describe('CSV', () => {
  test('the clean file', () => {
    assert.deepEqual(Object.values(ORDERS.types), [
      'long',
      'string',
      'string',
      'string',
      'double',
      'long',
      'date',
      'timestamp',
      'boolean',
    ])
    assert.deepEqual(ORDERS.questions, [])
    assert.deepEqual(ORDERS.rows.map(Object.values), [
      ['1001', 'Zoë Müller', 'Köln', '01067', 1234.5, '3', '2024-03-05', '2024-03-06T10:15:00.000000Z', true],
      ['1002', "O'Neil, Pat", 'São Paulo', '20095', 19.99, '1200', '2024-03-17', '2024-03-18T16:40:30.000000Z', false],
      ['1003', 'Lee "Sam"', 'Oslo', '00150', -7.25, '15', '2024-11-02', '2024-11-03T08:05:00.000000Z', true],
      ['1004', 'Renée Dubois', 'Besançon', '25000', 0.5, null, '2023-12-31', null, false],
      ['1005', 'Ana Peña', 'Málaga', '29001', 25000.75, '42', '2024-01-09', '2024-01-10T23:59:59.000000Z', true],
    ])
  })

  const same = {
    ...Object.fromEntries(Object.entries(SAVED).map(([name, save]) => [name, save(CSV)])),
    'decomposed accents': CSV.normalize('NFD'),
    semicolons: joined(';'),
    tabs: joined('\t'),
    bars: joined('|'),
    'a space after each comma': joined(', '),
    'a line that declares the separator': `sep=;\n${joined(';')}`,
    'quotes around everything': joined(',', quoted),
    'a separator at each line end': CSV.replaceAll('\n', ',\n'),
    'an empty first column': CSV.replace(/^(?=.)/gm, ','),
    'rows of separators': CSV.replaceAll('\n', '\n,,,,,,,,\n'),
    'a title above the header': `Orders of 2024\n\n${CSV}`,
    'a title padded with separators': `Orders of 2024,,,,,,,,\n,,,,,,,,\n${CSV}`,
    'comment lines': `# exported 2024-12-01\n# by the shop\n${CSV}`,
    'a repeated header': CSV.replace('\n1003', `\n${HEADER}\n1003`),
    'spaces around names': CSV.replace('city', ' city '),
    'decimal commas': respelled('amount', text => text.replace('.', ','), ';'),
    'decimal commas in quotes': respelled('amount', text => quoted(text.replace('.', ','))),
    'English thousands': joined(',', (text, name) =>
      /amount|quantity/.test(name) ? quoted(grouped('en')(text)) : text,
    ),
    'German thousands': joined(';', (text, name) => (/amount|quantity/.test(name) ? grouped('de')(text) : text)),
    'French thousands': respelled('amount', grouped('fr'), ';'),
    'Swiss thousands': respelled('amount', grouped('de-CH'), ';'),
    'a minus sign': CSV.replace('-7.25', '−7.25'),
    'a negative number in brackets': CSV.replace('-7.25', '(7.25)'),
    'a minus after the number': CSV.replace('-7.25', '7.25-'),
    'an exponent': CSV.replace('1234.5', '1.2345E+03'),
    'whole numbers with .0': respelled('quantity', text => `${text}.0`),
    'a mark for a missing value': CSV.replace('0.5,,', '0.5,N/A,'),
    'booleans in capitals': respelled('paid', text => text.toUpperCase()),
    'dates with dots': dates('$3.$2.$1'),
    'dates with the day first': dates('$3/$2/$1'),
    'dates with the month first': dates('$2/$3/$1'),
    'dates with the year first and slashes': dates('$1/$2/$3'),
    'dates with a short month name': worded('en-GB', 'short'),
    'dates in American words': worded('en-US', 'long'),
    'times in ISO form': respelled('shipped_at', text => `${text.replace(' ', 'T')}Z`),
    'a time with an offset': CSV.replace('10:15:00', '12:15:00+02:00'),
    'a time on the 12-hour clock': CSV.replace('16:40:30', '4:40:30 PM'),
  }
  for (const [name, content] of Object.entries(same)) {
    test(`${name}: the same table`, () => assert.deepEqual(read('a.csv', content), ORDERS))
  }

  const serial = text => String(Date.parse(`${text}Z`) / 86_400_000 + 25_569)
  const asked = {
    'a row of totals': [`${CSV}Total,,,,26248.49,1260,,,\n`, /Line 7, “Total.*total or a footnote/, { footer: 'skip' }],
    'a footnote': [`${CSV}\nSource: the shop\n`, /Line 8, “Source/, { footer: 'skip' }],
    'a row of units': [
      CSV.replace('\n', '\n,,,,EUR,pieces,,,\n'),
      /Line 2, “EUR, pieces”, looks like units/,
      { units: 'skip' },
    ],
    'a header of two rows': [`Order,,,,Sale,,,,\n${CSV}`, /Lines 1 and 2 could both be the header/, { header: '1' }],
    'currency signs': [
      respelled('amount', text => text.replace(/\d/, '$$$&')),
      /“amount”.*unit.*“\$1234.5” on line 2/,
      { 'unit:amount': 'numbers' },
    ],
    'units after the numbers': [
      respelled('quantity', text => `${text} kg`),
      /“quantity”.*unit.*“3 kg”/,
      { 'unit:quantity': 'numbers' },
    ],
    'serial dates': [respelled('shipped_at', serial), /“shipped_at”.*serial date/, { 'serial:shipped_at': 'dates' }],
    'years of two digits': [
      dates((_, y, m, d) => `${d}.${m}.${y.slice(2)}`),
      /“05.03.24” on line 2.*two digits/,
      { 'years:ordered': 'years' },
    ],
    'an error in a cell': [
      CSV.replace('0.5,,', '0.5,#DIV/0!,'),
      /“#DIV\/0!” on line 5, which is not a number/,
      { 'strays:quantity': 'null' },
    ],
    'a line with too many fields': [
      `${CSV}1006,Doe, Jo,Rome,00100,1,1,2024-01-01,,true\n`,
      /Line 7 has 10 fields instead of 9/,
      { long: 'skip' },
    ],
    'a line that is cut short': [`${CSV}1006,Jo,Ro`, /Line 7 has 3 fields instead of 9/, { short: 'skip' }],
  }
  for (const [name, [content, question, answers]] of Object.entries(asked)) {
    test(`${name}: a question, and then the same table`, () => {
      assert.match(read('a.csv', content).questions.join('\n'), question)
      assert.deepEqual(read('a.csv', content, { answers }), ORDERS)
    })
  }

  const values = (content, options) => read('a.csv', content, options).rows.map(row => row.x)

  test('a date that reads both ways is a question', () => {
    const content = 'id,x\n1,01/02/2024\n2,03/04/2024'
    assert.match(read('a.csv', content).questions[0], /“01\/02\/2024” on line 2. Does the day or the month come first/)
    assert.deepEqual(values(content, { answers: { 'order:x': 'day' } }), ['2024-02-01', '2024-04-03'])
    assert.deepEqual(values(content, { answers: { 'order:x': 'month' } }), ['2024-01-02', '2024-03-04'])
  })

  test('a number that reads both ways is a question', () => {
    const content = 'id;x\n1;1.234\n2;5.678'
    assert.match(read('a.csv', content).questions[0], /“1.234” on line 2. Is the decimal mark a point or a comma/)
    assert.deepEqual(values(content, { answers: { 'mark:x': '.' } }), [1.234, 5.678])
    assert.deepEqual(values(content, { answers: { 'mark:x': ',' } }), ['1234', '5678'])
  })

  test('a named encoding is the one that is used', () => {
    const content = Buffer.from('id,x\n1,\xcc\xee\xf1\xea\xe2\xe0', 'latin1')
    assert.deepEqual(values(content, { encoding: 'windows-1251' }), ['Москва'])
    assert.deepEqual(values(content, { encoding: 'windows-1252' }), ['Ìîñêâà'])
  })

  test('a file without a header is a question', () => {
    const content = CSV.slice(HEADER.length + 1)
    assert.match(read('a.csv', content).questions[0], /Line 1 has “1001”, which looks like data/)
    assert.deepEqual(
      read('a.csv', content, { answers: { header: '-1' } }).rows.map(Object.values),
      ORDERS.rows.map(Object.values),
    )
  })

  test('a header with a missing name is a question, whose likely answer is previewed', () => {
    const { questions, types } = read('a.csv', 'a,b,\n1,2,3\n4,5,6')
    assert.match(questions[0], /Which line has the column names/)
    assert.deepEqual(Object.keys(types), ['a', 'b', 'column_3'])
  })

  test('no digit is lost', () => {
    const { types, rows } = read(
      'a.csv',
      'a,b,c,d\n9223372036854775807,9223372036854775808,0.12345678901234567890123,+4912345678',
    )
    assert.deepEqual(Object.values(types), ['long', 'decimal(38,0)', 'decimal(38,23)', 'string'])
    assert.deepEqual(Object.values(rows[0]), [
      '9223372036854775807',
      '9223372036854775808',
      '0.12345678901234567890123',
      '+4912345678',
    ])
  })

  test('line ends, tabs and control characters inside text stay', () => {
    assert.deepEqual(values('id,x\n1,"a\nb"\n2,c\td\n3,e\0f'), ['a\nb', 'c\td', 'e\0f'])
  })

  test('names are made unique, and fit the format', () => {
    const names = format => Object.keys(read('a.csv', ',Größe (cm),id,ID\n1,2,3,4', { format }).types)
    assert.deepEqual(names('iceberg'), ['column_1', 'Größe (cm)', 'id', 'ID_2'])
    assert.equal(names('delta')[1], 'Größe_cm')
    assert.match(names('hudi')[1], /^\w+$/)
  })

  test('a chosen type is checked against every value', () => {
    assert.deepEqual(values('id,x\n1,2.5\n2,3', { types: { x: 'decimal(18,2)' } }), ['2.50', '3.00'])
    assert.match(
      read('a.csv', 'id,x\n1,2.5\n2,3', { types: { x: 'int' } }).questions[0],
      /“2.5” on line 2, which is not a value of type int/,
    )
  })

  test('an append follows the table’s names and types, and asks about other columns', () => {
    const target = membersOf([
      { name: 'id', type: 'int' },
      { name: 'code', type: 'string' },
    ])
    const content = 'CODE,Id,remark\n12,7,hello'
    assert.match(read('a.csv', content, { target }).questions[0], /The table has no column “remark”/)
    assert.deepEqual(read('a.csv', content, { target, answers: { extra: 'skip' } }).rows, [{ code: '12', id: 7 }])
  })

  const refused = {
    'an empty file': ['', /The file is empty/],
    'a workbook': ['PK\x03\x04…', /Excel workbook/],
    'an open quote': ['a,b\n1,2\n3,"x\n4,5', /quote on line 3/],
  }
  for (const [name, [content, message]] of Object.entries(refused)) {
    test(`${name} is refused`, () => assert.throws(() => read('a.csv', content), message))
  }
})

describe('encodings', () => {
  const ENCODED = {
    'UTF-16': ['utf-16le', text => utf16(`\ufeff${text}`)],
    'big-endian UTF-16': ['utf-16be', text => utf16(`\ufeff${text}`).swap16()],
    'UTF-16 without a mark': ['utf-16le', utf16],
    'Windows-1252': ['windows-1252', text => Buffer.from(text, 'latin1')],
  }
  for (const [name, [encoding, encode]] of Object.entries(ENCODED)) {
    test(`${name} is refused until it is named, and then gives the same table`, () => {
      assert.throws(() => read('a.csv', encode(CSV)), /not valid UTF-8. Name its encoding/)
      assert.deepEqual(read('a.csv', encode(CSV), { encoding }), ORDERS)
      assert.deepEqual(read('a.jsonl', encode(JSONL), { encoding }), EVENTS)
    })
  }

  test('bytes that the named encoding does not allow are refused, and not replaced', () => {
    assert.throws(() => read('a.csv', utf16('id,x\n1,a')), /NUL characters. Name its encoding/)
    const cut = utf16(CSV).subarray(0, 101)
    assert.throws(() => read('a.csv', cut, { encoding: 'utf-16le' }), /not valid UTF-16LE/)
  })

  test('every encoding in the list can be read', () => {
    assert.ok(ENCODINGS.length > 1)
    for (const [encoding] of ENCODINGS) assert.equal(new TextDecoder(encoding).encoding, encoding)
  })
})

describe('JSON Lines', () => {
  test('the clean file', () => {
    assert.deepEqual(Object.values(EVENTS.types), [
      'long',
      'string',
      'timestamp',
      'double',
      'list<string>',
      'struct<city:string,zip:string>',
      'boolean',
    ])
    assert.deepEqual(EVENTS.questions, [])
    assert.deepEqual(EVENTS.rows.map(Object.values), [
      [
        '9007199254740993',
        'Zoë',
        '2024-03-05T10:15:00.000000Z',
        12.5,
        ['new', 'gift'],
        { city: 'Köln', zip: '01067' },
        true,
      ],
      ['2', '<b>Pat</b>', '2024-03-17T16:40:30.123456Z', 1234.75, [], { city: 'São Paulo', zip: '20095' }, false],
      ['3', '=1+1', '2024-11-02T08:05:00.000000Z', -3, ['late'], null, true],
    ])
  })

  const same = {
    ...Object.fromEntries(Object.entries(SAVED).map(([name, save]) => [name, save(JSONL)])),
    'one array': `[\n${JSONL.trim().replaceAll('\n', ',\n')}\n]`,
    'a comma after each line': JSONL.replaceAll('\n', ',\n'),
    'a comment line': `// events\n${JSONL}`,
    'escaped accents': JSONL.replace('ë', '\\u00eb'),
    'keys in another order': JSONL.replace('{"id":2,"user":"<b>Pat</b>"', '{"user":"<b>Pat</b>","id":2'),
    'a missing key for a null': JSONL.replace('"place":null,', ''),
    'a whole number with .0': JSONL.replace('"id":2', '"id":2.0'),
    'an exponent': JSONL.replace('12.5', '1.25e1'),
    'a time with an offset': JSONL.replace('10:15:00Z', '11:15:00+01:00'),
  }
  for (const [name, content] of Object.entries(same)) {
    test(`${name}: the same table`, () => assert.deepEqual(read('a.jsonl', content), EVENTS))
  }

  const asked = {
    'numbers in quotes': [
      JSONL.replace(/"id":(\d+)/g, '"id":"$1"'),
      /“id” has numbers in quotes/,
      { 'quoted:id': 'numbers' },
    ],
    'one number in quotes': [
      JSONL.replace('12.5', '"12.5"'),
      /“score” has a string on line 1 and a number on line 2/,
      { 'mixed:score': 'infer' },
    ],
  }
  for (const [name, [content, question, answers]] of Object.entries(asked)) {
    test(`${name}: a question, and then the same table`, () => {
      assert.match(read('a.jsonl', content).questions.join('\n'), question)
      assert.deepEqual(read('a.jsonl', content, { answers }), EVENTS)
    })
  }

  test('Python’s NaN and Infinity are numbers, except inside a string', () => {
    const { types, rows } = read('a.jsonl', '{"x":NaN,"s":"a \\" NaN"}\n{"x":-Infinity}\n{"x":1.5}')
    assert.deepEqual([types.x, ...rows.map(row => row.x), rows[0].s], ['double', 'NaN', '-Infinity', 1.5, 'a " NaN'])
  })

  const refused = {
    'a line that is cut short': [JSONL.slice(0, -20), /Line 3 is not valid JSON/],
    'a key with two values': ['{"a":1,"a":2}', /Line 1 .*Duplicate key/],
    'a key that the parser would drop': ['{"a":1,"__proto__":2}', /__proto__/],
    'a line that is no object': ['{"a":1}\n5', /Line 2 is not a JSON object/],
  }
  for (const [name, [content, message]] of Object.entries(refused)) {
    test(`${name} is refused`, () => assert.throws(() => read('a.jsonl', content), message))
  }
})

describe('a value typed into a cell', () => {
  const typed = (text, type) => readTypedValue(text, parseType(type))
  const taken = [
    ['9007199254740993', 'long', '9007199254740993'],
    ['1.5', 'decimal(6,2)', '1.50'],
    [' 007 ', 'string', ' 007 '],
    ['', 'int', null],
    ['2024-03-05 10:15', 'timestamp_ntz', '2024-03-05T10:15:00.000000'],
    ['0x00ff', 'binary', 'AP8='],
    ['{"a": [9007199254740993]}', 'struct<a:list<long>>', { a: ['9007199254740993'] }],
    ['{"1": "x"}', 'map<int,string>', [[1, 'x']]],
  ]
  for (const [text, type, value] of taken)
    test(`${type} takes "${text}"`, () => assert.deepEqual(typed(text, type), { value }))

  const refused = [
    ['1.5', 'int'],
    ['2147483648', 'int'],
    ['1.234', 'decimal(6,2)'],
    ['5 kg', 'int'],
    ['01/02/2024', 'date'],
    ['2024-02-30', 'date'],
    ['{"b": 1}', 'struct<a:int>'],
  ]
  for (const [text, type] of refused)
    test(`${type} refuses "${text}"`, () => assert.match(typed(text, type).problem, /is not a value of type/))
})
