// Fails each kind of write at each of its requests. A format's sweeps take minutes, so each runs from a file of its own.
import { test } from 'node:test'
import { useSeaweed } from '../support/seaweed.mjs'
import { forMerging, seaweedSite } from '../support/sites.mjs'
import { merging, sweepWrite, WRITES } from '../support/sweep.mjs'

export async function sweepEveryWrite(format) {
  const seaweed = await useSeaweed()

  for (const [name, write] of Object.entries(WRITES)) {
    test(`${format}: ${name}, failed at each request, leaves the old or the new table`, () =>
      sweepWrite(() => seaweedSite(seaweed, format), write))
  }

  for (const name of ['upsert', 'transaction']) {
    test(`${format}: ${name} by merge-on-read, failed at each request, leaves the old or the new table`, () =>
      sweepWrite(() => forMerging(seaweedSite(seaweed, format)), merging(WRITES[name])))
  }
}
