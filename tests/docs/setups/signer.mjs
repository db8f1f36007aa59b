// An application's backend at /api/sign, which presigns for SeaweedFS.
import { useSeaweed } from '../../support/seaweed.mjs'

export default async () => {
  const { presign } = await useSeaweed()
  const others = globalThis.fetch
  const fetch = async (url, init) =>
    url === '/api/sign' ? new Response(presign(JSON.parse(init.body))) : others(url, init)
  return { globals: { fetch } }
}
