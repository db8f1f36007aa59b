// Which of a table's files may be kept in a cache, going by their names.

/** Data, deletes, manifests and Hudi's logs, to which a writer can only append. */
const WRITTEN_ONCE = /\.(parquet|avro|orc|puffin|bin)$|\.log\.\d[^/]*$/
/** Their names follow from a version, so another writer may put other bytes under one. */
const IN_LOG_FOLDER = /\/(_delta_log|\.hoodie)\//
const UUID_IN_NAME = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}[^/]*$/i

/** The bytes that a version of a table has in this file never change. */
export const isImmutable = (path: string): boolean => WRITTEN_ONCE.test(path) && !IN_LOG_FOLDER.test(path)

/** No later version, and no table made again at the same place, has another file of this name. */
export const hasUniqueName = (path: string): boolean => UUID_IN_NAME.test(path)
