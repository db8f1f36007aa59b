// A site is the place for one table, for tests that do not care where that is. The race and the
// sweep take any object of this shape, so that they also run through a catalog.
//
//   const site = localSite('delta')   // or seaweedSite(seaweed, 'delta')
//   await site.create({ schema, primaryKey })
//   await site.open({ fetch })        // the argument is added to the storage options
//   await site.open({}, isolate)      // in another copy of the package; see isolates.mjs
import * as lakelet from 'lakelet'
import { tempDir } from './temp.mjs'

export const FORMATS = ['delta', 'iceberg', 'hudi']

/** The table properties that each format needs for `mode: 'merge-on-read'`. */
export const MERGE_ON_READ = {
  delta: { 'delta.enableDeletionVectors': 'true' },
  iceberg: {},
  hudi: { 'hoodie.table.type': 'MERGE_ON_READ' },
}

/** The same site, for a table that takes either mode. */
export const forMerging = site => ({
  ...site,
  create: (options, extra) => site.create({ properties: MERGE_ON_READ[site.format], ...options }, extra),
})

export const siteAt = (format, location, storage) => ({
  format,
  location,
  storage,
  create: (options, extra) => lakelet.createTable(location, { format, ...options, storage: { ...storage, ...extra } }),
  open: (extra, isolate = lakelet) => isolate.openTable(location, { storage: { ...storage, ...extra } }),
})

export const localSite = format => siteAt(format, tempDir(format))

export const seaweedSite = (seaweed, format) => siteAt(format, seaweed.location(), seaweed.storage)
