// Azure's Blob Batch: several deletes in one `multipart/mixed` request.

export const MOST_IN_BATCH = 256

export interface Subrequest {
  /** The path and query. */
  target: string
  headers: Record<string, string>
}

export interface Batch {
  contentType: string
  body: string
}

export function deleteBatchOf(subrequests: Subrequest[]): Batch {
  const boundary = `batch_${crypto.randomUUID()}`
  const lines = subrequests.flatMap(({ target, headers }, index) => [
    `--${boundary}`,
    'Content-Type: application/http',
    'Content-Transfer-Encoding: binary',
    `Content-ID: ${index}`,
    '',
    `DELETE ${target} HTTP/1.1`,
    ...Object.entries(headers).map(([name, value]) => `${name}: ${value}`),
    'Content-Length: 0',
    '',
  ])
  return { contentType: `multipart/mixed; boundary=${boundary}`, body: [...lines, `--${boundary}--`, ''].join('\r\n') }
}

/** The positions of the subrequests that succeeded. The batch itself succeeds whatever they do. */
export function succeededIn(reply: string): Set<number> {
  const succeeded = new Set<number>()
  for (const part of reply.split(/^--/m)) {
    const id = /^Content-ID: *(\d+)\s*$/im.exec(part)?.[1]
    if (id !== undefined && /^HTTP\/[\d.]+ 2\d\d/m.test(part)) succeeded.add(Number(id))
  }
  return succeeded
}
