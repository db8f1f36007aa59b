// Deletes many files of one bucket in few requests. Each function gives the paths that may still exist.
import { authorize } from './authorize.js'
import type { HttpRequest } from './http.js'
import { placeOf } from './location.js'
import type { Operation } from './operation.js'
import type { Sender, Step } from './sender.js'
import { deleteBatchOf, MOST_IN_BATCH, type Subrequest, succeededIn } from './services/azure-batch.js'
import { deleteObjectsBody, fitsInXml, undeletedKeys } from './services/s3.js'

/** Single deletes are there to fall back on, as when a CORS rule allows no POST. */
const BATCH_RETRIES = 3

interface Request {
  query: string
  contentType: string
  body: string
}

/** Gives the text of the reply. */
async function post(sender: Sender, paths: string[], request: Request, operation: Operation): Promise<string> {
  const step: Step = {
    action: 'deleteBatch',
    subject: { method: 'DELETE', path: paths[0] as string, files: paths.length },
    query: request.query,
    headers: { 'content-type': request.contentType },
    body: new TextEncoder().encode(request.body),
    maxRetries: BATCH_RETRIES,
  }
  const answer = await sender.send(step, operation)
  if (!answer.ok || !answer.body.isComplete) throw sender.refusal(answer, step.subject)
  return answer.body.text
}

/** Google's XML API has the same call. */
async function deleteObjects(sender: Sender, paths: string[], operation: Operation): Promise<string[]> {
  const keyOf = (path: string) => placeOf(path).key
  const keys = paths.map(keyOf).filter(fitsInXml)
  if (keys.length === 0) return paths
  const request = { query: 'delete=', contentType: 'application/xml', body: deleteObjectsBody(keys) }
  const undeleted = new Set(undeletedKeys(keys, await post(sender, paths, request, operation)))
  return paths.filter(path => undeleted.has(keyOf(path)) || !fitsInXml(keyOf(path)))
}

/** Each subrequest is authorised by itself. */
async function azureSubrequest(sender: Sender, path: string, operation: Operation): Promise<Subrequest> {
  const headers = { 'x-ms-date': new Date().toUTCString() }
  const request: HttpRequest = { method: 'DELETE', url: sender.urlOf(path), headers }
  const signed = await authorize(request, sender.access, { path }, operation)
  const { pathname, search } = new URL(signed.url)
  return { target: pathname + search, headers: signed.headers }
}

async function deleteBlobs(sender: Sender, paths: string[], operation: Operation): Promise<string[]> {
  const remaining: string[] = []
  for (let start = 0; start < paths.length; start += MOST_IN_BATCH) {
    const batch = paths.slice(start, start + MOST_IN_BATCH)
    const subrequests = await Promise.all(batch.map(path => azureSubrequest(sender, path, operation)))
    const request = { query: 'restype=container&comp=batch', ...deleteBatchOf(subrequests) }
    const succeeded = succeededIn(await post(sender, batch, request, operation))
    remaining.push(...batch.filter((_, index) => !succeeded.has(index)))
  }
  return remaining
}

export async function deleteInBulk(sender: Sender, paths: string[], operation: Operation): Promise<string[]> {
  const { service } = sender.address
  // A signer sees no body, so it could not tell which files it lets us delete.
  if (service === 'web' || sender.access.sign) return paths
  return service === 'azure' ? deleteBlobs(sender, paths, operation) : deleteObjects(sender, paths, operation)
}
