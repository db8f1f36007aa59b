//! The names under which data files without field ids hold each field ("Column Projection" and "Name Mapping
//! Serialization" in the specification).

use std::collections::HashMap;

use serde_json::Value as Json;

use super::json;
use crate::error::{Context, Result};

/// The property that holds the mapping, as JSON.
pub const NAME_MAPPING: &str = "schema.name-mapping.default";

/// Each field's names in a mapping, by its id.
pub fn aliases(mapping: &str) -> Result<HashMap<i32, Vec<String>>> {
    let mut aliases = HashMap::new();
    collect_aliases(&json::parse(mapping).within(NAME_MAPPING)?, &mut aliases);
    Ok(aliases)
}

fn collect_aliases(mapping: &Json, aliases: &mut HashMap<i32, Vec<String>>) {
    for entry in json::list(mapping) {
        if let Some(id) = json::int(&entry["field-id"]) {
            let names = json::list(&entry["names"]).iter().filter_map(Json::as_str);
            aliases.insert(id, names.map(str::to_owned).collect());
        }
        collect_aliases(&entry["fields"], aliases);
    }
}
