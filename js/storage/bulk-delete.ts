// Deletes many files of one bucket in few requests. Each function gives the paths that may still exist.
import { encodeStrictly } from './address.js'
import { authorize } from './authorize.js'
import { placeOf } from './location.js'
import type { Operation } from './operation.js'
import type { Sender, Step } from './sender.js'
import { deleteBatchOf, MOST_IN_BATCH, type Subrequest, succeededIn } from './services/batch.js'
import { deleteObjectsBody, fitsInXml, undeletedKeys } from './services/s3.js'

/** Single deletes are there to fall back on, as when a CORS rule allows no POST. */
const BATCH_RETRIES = 3

type Request = Pick<Step, 'url' | 'query'> & { contentType: string; body: string }

/** Gives the text of the reply. */
async function post(sender: Sender, paths: string[], request: Request, operation: Operation): Promise<string> {
  const step: Step = {
    action: 'deleteBatch',
    subject: { method: 'DELETE', path: paths[0] as string, files: paths.length },
    url: request.url,
    query: request.query,
    headers: { 'content-type': request.contentType },
    body: new TextEncoder().encode(request.body),
    maxRetries: BATCH_RETRIES,
  }
  const answer = await sender.send(step, operation)
  if (!answer.ok || !answer.body.isComplete) throw sender.refusal(answer, step.subject)
  return answer.body.text
}

async function deleteFromS3(sender: Sender, paths: string[], operation: Operation): Promise<string[]> {
  const keyOf = (path: string) => placeOf(path).key
  const keys = paths.map(keyOf).filter(fitsInXml)
  if (keys.length === 0) return paths
  const request = { query: 'delete=', contentType: 'application/xml', body: deleteObjectsBody(keys) }
  const undeleted = new Set(undeletedKeys(keys, await post(sender, paths, request, operation)))
  return paths.filter(path => undeleted.has(keyOf(path)) || !fitsInXml(keyOf(path)))
}

/** Blob Batch: each subrequest is authorised by itself. */
async function deleteFromAzure(sender: Sender, paths: string[], operation: Operation): Promise<string> {
  const subrequests: Subrequest[] = []
  for (const path of paths) {
    const headers = { 'x-ms-date': new Date().toUTCString() }
    const signed = await authorize(
      { method: 'DELETE', url: sender.urlOf(path), headers },
      sender.access,
      { path },
      operation,
    )
    const { pathname, search } = new URL(signed.url)
    subrequests.push({ target: pathname + search, headers: signed.headers })
  }
  return post(sender, paths, { query: 'restype=container&comp=batch', ...deleteBatchOf(subrequests) }, operation)
}

/** The batch's own token serves its subrequests. */
function deleteFromGcs(sender: Sender, paths: string[], operation: Operation): Promise<string> {
  const subrequests = paths.map(placeOf).map(({ authority, key }) => ({
    target: `/storage/v1/b/${authority}/o/${encodeStrictly(key)}`,
    headers: {},
  }))
  const url = `${sender.access.endpoint ?? sender.address.origin}/batch/storage/v1`
  return post(sender, paths, { url, ...deleteBatchOf(subrequests) }, operation)
}

export async function deleteInBulk(sender: Sender, paths: string[], operation: Operation): Promise<string[]> {
  const { service } = sender.address
  // A signer sees no body, so it could not tell which files it lets us delete.
  if (service === 'web' || sender.access.sign) return paths
  if (service === 's3') return deleteFromS3(sender, paths, operation)

  const remaining: string[] = []
  for (let start = 0; start < paths.length; start += MOST_IN_BATCH[service]) {
    const batch = paths.slice(start, start + MOST_IN_BATCH[service])
    const reply = await (service === 'azure' ? deleteFromAzure : deleteFromGcs)(sender, batch, operation)
    const succeeded = succeededIn(reply)
    remaining.push(...batch.filter((_, index) => !succeeded.has(index)))
  }
  return remaining
}
