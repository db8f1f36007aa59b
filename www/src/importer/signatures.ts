// Kinds of file that are not text, known by their first bytes.
import { ImportError } from './decisions.ts'

const NOT_TEXT: [signature: string, advice: string][] = [
  ['PK\x03\x04', 'a ZIP archive or an Excel workbook. Unpack it, or save the sheet as CSV'],
  ['\xd0\xcf\x11\xe0', 'an Excel workbook. Save the sheet as CSV'],
  ['\x1f\x8b', 'compressed with gzip. Unpack it first'],
  ['%PDF-', 'a PDF. Import CSV, JSON Lines or Parquet'],
]

export const startsWith = (bytes: Uint8Array, signature: string) =>
  [...signature].every((char, i) => bytes[i] === char.charCodeAt(0))

/** Says what the file is, since no choice of encoding would make it readable. */
export function refuseBinaryFile(bytes: Uint8Array): void {
  const known = NOT_TEXT.find(([signature]) => startsWith(bytes, signature))
  if (known) throw new ImportError(`This file is ${known[1]}.`)
}
