// Symbolic links, which could lead out of a table that came in an archive.
import { realpathSync } from 'node:fs'
import { basename, dirname, join, resolve, sep } from 'node:path'
import { LakeError } from '../../errors.js'

/** Where a path leads, whether or not its last parts exist. */
function realPath(path: string): string {
  try {
    return realpathSync.native(path)
  } catch {
    // Any fault but a missing file is met again by the call that follows.
    return dirname(path) === path ? path : join(realPath(dirname(path)), basename(path))
  }
}

const isInside = (folder: string, path: string) => join(path, sep).startsWith(join(folder, sep))

/** Refuses a path that links take out of `folders`. The router has checked the path as it is spelt. */
export function checkLinks(path: string, folders: () => string[]): void {
  const real = realPath(path)
  if (real === resolve(path) || folders().some(folder => isInside(realPath(folder), real))) return
  throw new LakeError(
    'ACCESS_DENIED',
    `Refusing to follow a symbolic link from ${path} to ${real}: that is outside the table's folder. If you trust the ` +
      'table, add a folder above it to storage.allow',
  )
}
