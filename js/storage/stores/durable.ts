// Makes new names in the file system outlast a power cut. A name is part of its folder, which is synced by itself.
import { mkdir, open } from 'node:fs/promises'
import { dirname } from 'node:path'

/** Windows, and some network and container file systems, cannot open or sync a folder. */
const NOT_OFFERED = ['EACCES', 'EBADF', 'EINVAL', 'EISDIR', 'ENOSYS', 'ENOTSUP', 'EPERM']

export async function syncFolder(path: string): Promise<void> {
  try {
    const folder = await open(path, 'r')
    await folder.sync().finally(() => folder.close())
  } catch (cause) {
    // The file is in place by now, so this must not pass for an error after which nothing was written.
    if (!NOT_OFFERED.includes((cause as NodeJS.ErrnoException).code ?? '')) {
      throw new Error(`${path} could not be synced to disk`, { cause })
    }
  }
}

/** Makes a folder and those above it. */
export async function makeFolder(path: string): Promise<void> {
  const topmost = await mkdir(path, { recursive: true })
  if (topmost === undefined) return
  for (let made = path; made.length >= topmost.length && made !== dirname(made); made = dirname(made)) {
    await syncFolder(dirname(made))
  }
}
