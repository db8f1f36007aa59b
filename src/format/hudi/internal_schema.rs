//! Hudi's `InternalSchema`, which gives fields lasting ids in a table with schema-on-read.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_json::Value as Json;

use super::instant;
use super::version::Version;
use crate::error::{Context, Result};
use crate::io::Io;
use crate::model::{Field, Schema};
use crate::{bail, err};

/// Below `.hoodie`, as in `FileBasedInternalSchemaStorageManager`.
pub const HISTORY_FOLDER: &str = ".schema";

/// Ends the name of each file in that folder, which starts with a commit's time.
pub const HISTORY_SUFFIX: &str = ".schemacommit";

/// A field of a record, the element of an array, or the key or the value of a map.
pub struct Child<'a> {
    pub id: i32,
    pub name: &'a str,
    pub ty: &'a Json,
}

/// The children of a type, in the JSON that `SerDeHelper` writes.
pub fn children(ty: &Json) -> Vec<Child<'_>> {
    let id = |json: &Json| json.as_i64().and_then(|id| i32::try_from(id).ok()).filter(|id| *id >= 0);

    let mut children = Vec::new();
    for field in ty["fields"].as_array().into_iter().flatten() {
        if let (Some(id), Some(name)) = (id(&field["id"]), field["name"].as_str()) {
            children.push(Child { id, name, ty: &field["type"] });
        }
    }
    for name in ["element", "key", "value"] {
        if let Some(id) = id(&ty[format!("{name}_id")]) {
            children.push(Child { id, name, ty: &ty[name] });
        }
    }
    children
}

/// Adds the name of every field of a type, at any depth.
pub fn names_by_id<'a>(ty: &'a Json, names: &mut HashMap<i32, &'a str>) {
    for child in children(ty) {
        names.insert(child.id, child.name);
        names_by_id(child.ty, names);
    }
}

/// Gives the schema's fields the ids of their namesakes. Returns the greatest id that was ever used.
pub fn take_ids(schema: &mut Schema, internal: &Json) -> Result<i32> {
    let mut taken = HashSet::new();
    take_child_ids(&mut schema.fields, internal, &mut taken)?;
    Ok(taken.into_iter().fold(last_id(internal), i32::max))
}

fn take_child_ids(fields: &mut [Field], ty: &Json, taken: &mut HashSet<i32>) -> Result<()> {
    let by_name: HashMap<&str, Child> = children(ty).into_iter().map(|child| (child.name, child)).collect();
    for field in fields {
        let Some(&Child { id, ty, .. }) = by_name.get(field.name.as_str()) else { continue };
        if !taken.insert(id) || id > i32::MAX / 2 {
            bail!(Corrupt, "the internal schema has the field id {id} twice, or out of range");
        }
        field.id = id;
        take_child_ids(field.ty.children_mut(), ty, taken)?;
    }
    Ok(())
}

/// The greatest field id that the schema says was ever used.
pub fn last_id(internal: &Json) -> i32 {
    internal["max_column_id"].as_i64().unwrap_or(0).clamp(0, (i32::MAX / 2).into()) as i32
}

/// Every internal schema that the table has had, newest first.
pub async fn history(io: &Io, version: &Version) -> Result<Rc<Vec<Json>>> {
    let folder = version.config().meta_path(HISTORY_FOLDER);
    let key = format!("hudi schemas {folder} {}", version.timeline.digest);
    if let Some(schemas) = io.cached(&key) {
        return Ok(schemas);
    }
    let newest = Version::newest(version.timeline.clone());
    let files = io.list(&folder, None).await?.unwrap_or_default().files;
    let is_committed = |name: &str| {
        let time = name.strip_suffix(HISTORY_SUFFIX).and_then(|times| times.split('_').next());
        time.is_some_and(|time| instant::is_time(time) && newest.completion(time).is_some())
    };
    let file = files.iter().rfind(|file| is_committed(file.name()));
    let file = file.ok_or_else(|| err!(Corrupt, "the table's earlier schemas are missing from {folder}"))?;
    let bytes = io.get(&file.path).await?;
    let decoded = io.reserve(bytes.len().saturating_mul(10), "a Hudi table's schemas").await?;
    let mut body: Json = serde_json::from_slice(&bytes).within(&file.path)?;
    let Some(Json::Array(schemas)) = body.get_mut("schemas").map(Json::take) else {
        bail!(Corrupt, "{} holds no schemas", file.path);
    };
    let schemas = Rc::new(schemas);
    io.cache(&key, schemas.clone(), decoded.bytes());
    Ok(schemas)
}
