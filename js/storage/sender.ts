// Sends the requests of one bucket, container or host, and adapts them to what its refusals ask for.
import type { LakeError } from '../errors.js'
import { type Address, addressOf, encodeKey } from './address.js'
import { type Access, type Authorized, authorize, isSigned, withQuery } from './authorize.js'
import type { Action } from './backend.js'
import { Body, textOf } from './body.js'
import { type Answer, busy, type Collect, exchange, type HttpRequest, type Transport } from './http.js'
import { isBelow, type Location, type Place, placeOf } from './location.js'
import { type Operation, retrying, type Subject } from './operation.js'
import { isWebPage } from './ranges.js'
import { isDenial, isPassing, refusal, regionIn, regionOf } from './refusals.js'
import * as azure from './services/azure.js'
import * as s3 from './services/s3.js'

/** A page of a listing is a few megabytes at most. */
export const XML_BYTES = 32 << 20
/** Enough for the element that ends a reply. */
const XML_TAIL_BYTES = 512

const METHODS: Record<Action, HttpRequest['method']> = {
  read: 'GET',
  list: 'GET',
  write: 'PUT',
  delete: 'DELETE',
  deleteBatch: 'POST',
  beginUpload: 'POST',
  writePart: 'PUT',
  completeUpload: 'POST',
  abortUpload: 'DELETE',
}

export interface Step {
  action: Action
  subject: Subject
  /** Replaces the action's usual method. */
  method?: HttpRequest['method']
  query?: string
  headers?: Record<string, string>
  body?: Uint8Array
  collect?: Collect
  maxRetries?: number
}

/** How requests are made: what was given, and what the store's refusals have added. */
interface Manner extends Access {
  sendsChecksums?: boolean
  /** The store cannot start a listing in the middle of a folder. */
  listsFromStart?: boolean
}

const START_PARAMETER = /&(start-after|startFrom)=[^&]*/

/** Not every `fetch` fails when a body is shorter than it was announced. */
const endsEarly = ({ status, headers, body }: Answer) =>
  status === 200 &&
  body.isComplete &&
  !headers.has('content-encoding') &&
  body.length < Number(headers.get('content-length'))

export class Sender {
  readonly #place: Place
  readonly #transport: Transport
  /** Unset for an origin that only the table's metadata names. */
  readonly #home: Location | undefined
  #manner: Manner
  #address: Address

  constructor(place: Place, access: Access, transport: Transport, home: Location | undefined) {
    this.#place = place
    this.#transport = transport
    this.#home = home
    this.#address = addressOf(place, access)
    const listsFromStart = this.#address.isDirectoryBucket || azure.mishandlesStart(this.#address.origin)
    this.#manner = { ...access, listsFromStart }
  }

  get address(): Address {
    return this.#address
  }

  get access(): Access {
    return this.#manner
  }

  urlOf(path: string): string {
    const { base, service } = this.#address
    const home = this.#home
    if (home?.url && isBelow(home.root, path)) return home.url + encodeKey(path.slice(home.root.length), service)
    return `${base}/${encodeKey(placeOf(path).key, service)}`
  }

  /** Gives the first answer that another try would not change. */
  send(step: Step, operation: Operation): Promise<Answer> {
    const { subject, collect = () => Body.upTo(XML_BYTES), maxRetries = Infinity } = step
    const policy = { ...this.#transport, maxRetries: Math.min(maxRetries, this.#transport.maxRetries) }
    let mayRenew = true
    let mayMove = true
    return retrying(operation, policy, async () => {
      for (;;) {
        const manner = this.#manner
        const request = await this.#compose(step, manner, operation)
        const answer = await exchange(request, this.#transport, subject, collect, operation)
        const isFalseSuccess = answer.ok && this.#isFalseSuccess(step.action, answer)
        if (answer.ok && !isFalseSuccess) return answer
        if (isFalseSuccess || isPassing(answer)) throw busy(answer, this.refusal(answer, subject))

        const region = mayMove && this.#regionToFollow(answer, manner)
        const change = region ? { region } : this.#changeAskedFor(answer, step, manner)
        if (region) mayMove = false
        if (change) this.#adopt(change)
        else if (mayRenew && isDenial(answer) && (await request.renew())) mayRenew = false
        else return answer
      }
    })
  }

  refusal(answer: Answer, subject: Subject): LakeError {
    const { service } = this.#address
    const signed = isSigned(this.#manner) || Boolean(this.#manner.query ?? this.#manner.headers)
    return refusal(answer, { ...subject, service, isSigned: signed, isForeign: !this.#home && !signed })
  }

  async #compose(step: Step, manner: Manner, operation: Operation): Promise<Authorized> {
    const { action, subject, body, method = METHODS[action] } = step
    const { service, base, isDirectoryBucket, region } = addressOf(this.#place, manner)
    const headers = { ...step.headers }
    let query = manner.listsFromStart ? step.query?.replace(START_PARAMETER, '') : step.query

    if (service === 'azure') {
      const versioned = azure.versioning(action, query, Boolean(manner.sas ?? manner.query))
      Object.assign(headers, versioned.headers)
      query = versioned.query
    }
    if (service === 's3') Object.assign(headers, await s3.encryptionHeaders(manner.encryption, action))
    const needsChecksum = action === 'deleteBatch' ? service !== 'azure' : manner.sendsChecksums && method === 'PUT'
    if (needsChecksum) headers['content-md5'] = await s3.md5(body ?? new Uint8Array(0))

    const isForBucket = action === 'list' || action === 'deleteBatch'
    const url = withQuery(isForBucket ? base : this.urlOf(subject.path), query)
    const request: HttpRequest = { method, url, headers, body, confidential: [s3.CUSTOMER_KEY] }
    if (service !== 's3') return authorize(request, manner, { path: subject.path }, operation)

    // A signature holds for one region, so S3's redirect to another cannot be followed as it is.
    if (isSigned(manner)) request.stopsAtRedirect = redirect => regionIn(redirect) !== undefined
    const scope = { service: isDirectoryBucket ? 's3express' : 's3', region: region ?? 'us-east-1', hashesBody: false }
    return authorize(request, manner, { path: subject.path, scope }, operation)
  }

  /** A status of success over a reply that says otherwise, or that stops before it says anything. */
  #isFalseSuccess(action: Action, answer: Answer): boolean {
    const { status, body } = answer
    const { service } = this.#address
    // A firewall's challenge is a 202, and 204 has no content. S3 and Azure never compress a file on the way.
    if (action === 'read')
      return [202, 204].includes(status) || (['s3', 'azure'].includes(service) && endsEarly(answer))
    if (status === 202 && (action === 'write' || action === 'writePart')) return true
    // The caller says what these two mean.
    if (!body.isComplete || (action === 'list' && isWebPage(answer))) return false

    const ending = textOf(body.slice({ suffix: XML_TAIL_BYTES }))
    if (/<\/Error>\s*$/.test(ending)) return true
    const result = (service === 'azure' ? azure : s3).RESULT_ELEMENTS[action]
    if (!result) return false
    return !new RegExp(`</(\\w+:)?${result}\\s*>|<${result}(\\s[^<>]*)?/>`).test(ending)
  }

  /** The region that S3 names, unless the caller insists on one. */
  #regionToFollow(answer: Answer, tried: Manner): string | undefined {
    const isFree = !tried.region || tried.followsRegion
    const region = this.#address.service === 's3' && [301, 307, 400].includes(answer.status) && regionOf(answer)
    return isFree && region && region !== tried.region ? region : undefined
  }

  /** Each change is asked for only while it has not been made, so the tries end. */
  #changeAskedFor(answer: Answer, step: Step, tried: Manner): Manner | undefined {
    const { service } = this.#address
    const startsInMiddle = !tried.listsFromStart && START_PARAMETER.test(step.query ?? '')
    if (
      startsInMiddle &&
      [400, 501].includes(answer.status) &&
      !isDenial(answer) &&
      !step.query?.includes('&marker=')
    ) {
      return { listsFromStart: true }
    }
    if (service !== 's3') return undefined
    if (!tried.sendsChecksums && s3.asksForChecksum(answer)) return { sendsChecksums: true }
    if (!tried.addressing && s3.refusesPathStyle(answer)) return { addressing: 'virtual-hosted' }
    if (!tried.credentials && tried.credentialsOnDemand && isDenial(answer)) {
      return { credentials: tried.credentialsOnDemand }
    }
    return undefined
  }

  #adopt(change: Manner): void {
    const manner = { ...this.#manner, ...change }
    this.#address = addressOf(this.#place, manner)
    this.#manner = manner
  }
}
