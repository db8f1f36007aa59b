// The rules of caches in front of a host, which ignore a client's wish for a fresh reply.
import type { Answer } from '../http.js'

/** Where Cloudflare, Fastly and CloudFront, Vercel, and nginx say that a reply came from their cache. */
const STATUS_HEADERS = ['cf-cache-status', 'x-cache', 'x-vercel-cache', 'x-cache-status']

/** A reply that may mean a missing file, and that a cache gave without asking the host (RFC 9111, section 5.1). */
export function isCachedMiss({ status, headers }: Answer): boolean {
  if (![403, 404, 410].includes(status)) return false
  return Number(headers.get('age')) > 0 || STATUS_HEADERS.some(name => /hit|stale/i.test(headers.get(name) ?? ''))
}

export const freshQuery = () => `lakelet-fresh=${crypto.randomUUID()}`
