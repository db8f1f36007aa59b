// Several deletes in one `multipart/mixed` request, as Azure's Blob Batch and the JSON API of GCS take them.

export const MOST_IN_BATCH = { azure: 256, gcs: 100 }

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
    // GCS puts `response-` before the id.
    const id = /^Content-ID: *<?(?:response-)?(\d+)>?\s*$/im.exec(part)?.[1]
    if (id !== undefined && /^HTTP\/[\d.]+ 2\d\d/m.test(part)) succeeded.add(Number(id))
  }
  return succeeded
}
