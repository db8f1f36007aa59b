// SeaweedFS on free loopback ports: S3 and an Iceberg REST catalog.
//
//   const seaweed = await useSeaweed()     // shared if LAKELET_SEAWEED is set; ends with the process
//   await createTable(seaweed.location(), { format, data, storage: seaweed.storage })
//   await openCatalog(seaweed.catalog)
//   await seaweed.fetch('/bucket/key', { method: 'PUT', body })   // a signed S3 request
//   seaweed.presign({ method, url })                              // what an application's backend does
//
// It takes 15 idle seconds to start, so a runner shares one with
// `process.env.LAKELET_SEAWEED = (await useSeaweed()).shared`.
import { spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { openSync, readFileSync, rmSync } from 'node:fs'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { ensureSeaweed } from '../../scripts/lib/tools.mjs'
import { amzDate, authorization, presignedUrl, sha256 } from './sigv4.mjs'
import { tempDir } from './temp.mjs'

const BUCKET = 'tables'
const CATALOG_BUCKET = 'warehouse'
const region = 'us-east-1'
const credentials = { accessKeyId: 'lakelet-test-key', secretAccessKey: 'lakelet-test-secret' }
const signer = { service: 's3', region, credentials }
const PORT_FLAGS = ['s3.port.iceberg'].concat(
  ['s3', 'master', 'volume', 'filer'].flatMap(part => [`${part}.port`, `${part}.port.grpc`]),
)
const START_TIMEOUT_MS = 180_000

let started

export function useSeaweed() {
  const shared = process.env.LAKELET_SEAWEED
  started ??= shared ? Promise.resolve(describe(...shared.split(','))) : start()
  return started
}

function describe(endpoint, catalogUrl) {
  const storage = { endpoint, region, credentials }
  const auth = { type: 'sigv4', ...signer }
  return {
    endpoint,
    storage,
    bucket: BUCKET,
    catalog: {
      type: 'rest',
      url: catalogUrl,
      warehouse: `s3://${CATALOG_BUCKET}/`,
      prefix: CATALOG_BUCKET,
      auth,
      storage,
    },
    location: (name = 't') => `s3://${BUCKET}/${randomUUID().slice(0, 13)}/${name}`,
    fetch: (path, init) => signedFetch(new URL(path, endpoint), init),
    presign: request => presignedUrl(request, signer),
    shared: `${endpoint},${catalogUrl}`,
  }
}

async function start(attemptsLeft = 3) {
  const weed = await ensureSeaweed()
  const folder = tempDir('seaweed')
  const log = join(folder, 'weed.log')
  const ports = await freePorts(PORT_FLAGS.length)
  const flags = [
    ...['-ip=127.0.0.1', '-ip.bind=127.0.0.1', '-s3.ip.bind=127.0.0.1', '-master.telemetry=false'],
    ...['-filer', '-s3', '-volume.max=100', '-volume.minFreeSpace=64MiB'],
    ...['-master.peers=none'],
    ...[`-dir=${folder}`, '-volume.preStopSeconds=0', '-master.volumeSizeLimitMB=128'],
    ...[`-filer.localSocket=${folder}/filer.sock`, `-s3.localSocket=${folder}/s3.sock`],
    ...PORT_FLAGS.map((flag, i) => `-${flag}=${ports[i]}`),
  ]
  // Not `weed mini`: its admin service listens on every interface, whatever the flags say.
  const server = spawn(weed, [`-logdir=${folder}`, 'server', ...flags], {
    cwd: folder,
    env: {
      AWS_ACCESS_KEY_ID: credentials.accessKeyId,
      AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
      HOME: folder,
    },
    stdio: ['ignore', 'ignore', openSync(log, 'w')],
  })
  server.unref()
  process.prependListener('exit', () => {
    server.kill('SIGKILL')
    for (const [i, flag] of PORT_FLAGS.entries()) {
      if (flag.endsWith('grpc')) rmSync(`/tmp/seaweedfs-${flag.split('.')[0]}-grpc-${ports[i]}.sock`, { force: true })
    }
  })
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1))

  const seaweed = describe(`http://127.0.0.1:${ports[1]}`, `http://127.0.0.1:${ports[0]}`)
  for (const deadline = Date.now() + START_TIMEOUT_MS; server.exitCode === null && Date.now() < deadline; ) {
    if (await prepare(seaweed).catch(() => false)) return seaweed
    await sleep(200)
  }
  server.kill('SIGKILL')
  // Another process may have taken one of the ports first.
  if (attemptsLeft > 1) return start(attemptsLeft - 1)
  throw new Error(`SeaweedFS did not start:\n${readFileSync(log, 'utf8').slice(-3000)}`)
}

/** Makes the buckets, and tells whether S3 and the catalog both work. */
async function prepare(seaweed) {
  const target = { 'x-amz-target': 'S3Tables.CreateTableBucket', 'content-type': 'application/x-amz-json-1.1' }
  const steps = [
    [`/${BUCKET}`, { method: 'PUT' }],
    // The first write is quick; the second waits until the server is 15 seconds old.
    [`/${BUCKET}/first`, { method: 'PUT', body: 'x' }],
    [`/${BUCKET}/second`, { method: 'PUT', body: 'x' }],
    ['/', { method: 'POST', headers: target, body: JSON.stringify({ name: CATALOG_BUCKET }) }],
    [`${seaweed.catalog.url}/v1/${CATALOG_BUCKET}/namespaces`],
  ]
  for (const step of steps) {
    const response = await seaweed.fetch(...step)
    await response.arrayBuffer()
    if (!response.ok && response.status !== 409) return false
  }
  return true
}

async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, '127.0.0.1'))
  await Promise.all(servers.map(server => once(server, 'listening')))
  const ports = servers.map(server => server.address().port)
  await Promise.all(servers.map(server => once(server.close(), 'close')))
  return ports
}

function signedFetch(url, { method = 'GET', headers = {}, body } = {}) {
  const signed = { host: url.host, 'x-amz-content-sha256': sha256(body ?? ''), 'x-amz-date': amzDate() }
  const signature = authorization({ method, url, headers: signed }, signer)
  return fetch(url, { method, body, headers: { ...headers, ...signed, authorization: signature } })
}
