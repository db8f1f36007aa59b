// A Spark session that reads and upserts Hudi tables by their path, so that no catalog caches them.
import { connectSpark } from '../spark.mjs'

/** What lakelet needs to write to a table that Spark made with its defaults. */
export const OPTIONS = { removeMetadataTable: true, timelineZone: 'UTC' }

export async function hudiSession() {
  const spark = await connectSpark('hudi')
  const defaults = { 'hoodie.metadata.enable': 'false' }

  const read = (name, options) =>
    spark.python(
      `frame = spark.read.format("hudi").options(**options).load(path)
return frame.drop(*[name for name in frame.columns if name.startswith("_hoodie_") and name != "_hoodie_is_deleted"])`,
      { path: spark.location(name), options: { ...defaults, ...options } },
    )

  const upsert = (name, query, options) =>
    spark.python('spark.sql(query).write.format("hudi").options(**options).mode("append").save(path)', {
      query,
      path: spark.location(name),
      options: { ...defaults, 'hoodie.datasource.write.operation': 'upsert', ...options },
    })

  return { ...spark, read, upsert }
}
