// From a file's bytes to its text, with plain line ends. The encoding is never guessed: it is UTF-8, or the user names it.
import { ImportError, type Option } from './decisions.ts'

export const DEFAULT_ENCODING = 'utf-8'

/** What the import dialog offers, by the labels that `TextDecoder` takes. */
export const ENCODINGS: Option[] = [
  [DEFAULT_ENCODING, 'UTF-8'],
  ['utf-16le', 'UTF-16'],
  ['utf-16be', 'UTF-16, big-endian'],
  ['windows-1252', 'Western European (Windows-1252)'],
  ['windows-1250', 'Central European (Windows-1250)'],
  ['windows-1251', 'Cyrillic (Windows-1251)'],
  ['windows-1253', 'Greek (Windows-1253)'],
  ['windows-1254', 'Turkish (Windows-1254)'],
  ['macintosh', 'Mac Roman'],
  ['shift_jis', 'Japanese (Shift JIS)'],
  ['gb18030', 'Simplified Chinese (GB 18030)'],
  ['big5', 'Traditional Chinese (Big5)'],
  ['euc-kr', 'Korean (EUC-KR)'],
]

function decodeBytes(bytes: Uint8Array, encoding: string): string {
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes)
  } catch {
    throw new ImportError(`This file is not valid ${encoding.toUpperCase()}. Name its encoding in the Encoding list.`)
  }
}

export function decode(bytes: Uint8Array, encoding = DEFAULT_ENCODING): string {
  const text = decodeBytes(bytes, encoding)
    .replace(/\r+\n|\r/g, '\n')
    // Files that were joined keep a byte-order mark at the start of each part.
    .replace(/^\ufeff+/gm, '')
  if (/^[^\n]*\0/.test(text)) {
    throw new ImportError('The first line of this file has NUL characters. Name its encoding in the Encoding list.')
  }
  // Blanking a code fence keeps the line numbers.
  const body = /^\s*```/.test(text) ? text.replace(/```.*/, '').replace(/^```\s*$(?![\s\S])/m, '') : text
  if (body.trim() === '') throw new ImportError('The file is empty.')
  return body
}
