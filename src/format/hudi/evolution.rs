//! Schema-on-read. Fields have lasting ids in the table's metadata but not in its files, so a file's
//! columns are found under the names that the fields had when it was written.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::internal_schema::{self, names_by_id};
use super::schema::TableSchema;
use super::version::Version;
use crate::error::Result;
use crate::io::Io;

/// From each time on, the fields that files hold under another name than today's, or lack.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StoredNames(Vec<(i64, Vec<(i32, String)>)>);

impl StoredNames {
    /// Compares each schema that the table has had with `schema`. It is empty without schema-on-read.
    pub async fn load(io: &Io, version: &Version, schema: &TableSchema) -> Result<StoredNames> {
        let Some(current) = &schema.internal else { return Ok(StoredNames::default()) };
        let mut held = io.reservation("a Hudi table's schemas");
        let history = internal_schema::history(io, version).await?;

        let mut by_time = BTreeMap::new();
        for internal in history.iter().chain([&**current]) {
            let mut names = HashMap::new();
            names_by_id(internal, &mut names);

            let mut changed = Vec::new();
            schema.model.walk(&mut |field| {
                let stored = names.get(&field.id).copied();
                if !field.hidden && stored != Some(&field.name) {
                    changed.push((field.id, stored.unwrap_or_default().to_owned()));
                }
            });
            held.grow(changed.len() * 64)?;

            // A schema's version is the time of the commit that introduced it.
            by_time.insert(internal["version_id"].as_i64().unwrap_or(0), changed);
        }
        Ok(StoredNames(by_time.into_iter().collect()))
    }

    /// The names in the files that the instant of this time wrote, by field id. An empty name is a field that they
    /// lack.
    pub fn at(&self, time: &str) -> &[(i32, String)] {
        let time: i64 = time.parse().unwrap_or(0);
        let era = self.0.iter().rfind(|(since, _)| *since <= time).or(self.0.first());
        era.map_or(&[], |(_, names)| names)
    }
}
