// Catalogs behind an injected `fetch`, for what the real test servers do not do. Their files are on SeaweedFS.
import { useSeaweed } from '../support/seaweed.mjs'

export const CATALOG = 'https://catalog.invalid'

const seaweed = await useSeaweed()

/**
 * `routes` maps such as 'GET /v1/config' to a reply, or to a function of `{ url, headers, body }`. A reply that is no
 * `Response` is sent as JSON. `store` may answer in SeaweedFS's place.
 */
export function mockCatalog(routes, store = () => undefined) {
  const [calls, files] = [[], []]
  async function mock(target, init) {
    const url = new URL(target)
    const request = { url, method: init.method, headers: init.headers, body: new TextDecoder().decode(init.body) }
    if (!url.host.endsWith('.invalid')) {
      files.push(request)
      const answer = await store(request)
      if (!answer && url.origin !== seaweed.endpoint) throw new Error(`unexpected request to ${url.origin}`)
      return answer ?? fetch(target, init)
    }
    calls.push(request)
    const route = routes[`${init.method} ${url.pathname}`] ?? failure(404, `no route for ${url.pathname}`)
    const reply = typeof route === 'function' ? await route(request) : route
    return reply instanceof Response ? reply : Response.json(reply)
  }
  return { calls, files, fetch: mock }
}

export const failure = (status, message) => Response.json({ error: { message, code: status } }, { status })

/** Answers a read from SeaweedFS, whatever it was signed with. `path` starts with the bucket. */
export const relay = ({ url, headers: { range } }, path = url.pathname) =>
  seaweed.fetch(path + url.search, { headers: range ? { range } : {} })
