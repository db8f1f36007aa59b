//! The folder that a new row goes to. It must be the one that Spark would choose, or a key would exist twice.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::bail;
use crate::error::Result;
use crate::format::hudi::config::{self, TableConfig};
use crate::format::hudi::keys::java_text;
use crate::format::hudi::partition::{DEFAULT_FOLDER, Partitioning, has_exact_text};
use crate::model::{Transform, Value};

/// What `PartitionPathEncodeUtils.escapePathName` escapes among ASCII characters, as Hive does.
const ESCAPED: &AsciiSet = &CONTROLS
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'\'')
    .add(b'*')
    .add(b'/')
    .add(b':')
    .add(b'=')
    .add(b'?')
    .add(b'\\')
    .add(b'{')
    .add(b'[')
    .add(b']')
    .add(b'^');

/// Refuses a table in which we might put a row in another folder than Spark would.
pub fn check_writable(partitioning: &Partitioning, config: &TableConfig) -> Result<()> {
    for (field, ty) in partitioning.spec.iter().zip(&partitioning.types) {
        if field.transform != Transform::Identity {
            let name = config.key_generator_name();
            bail!(Unsupported, "rows cannot be added to or changed in a table with the key generator {name}");
        }
        if !has_exact_text(ty) {
            bail!(Unsupported, "a Hudi table cannot be written with the {ty} column \"{}\" as a partition", field.name);
        }
    }
    Ok(())
}

/// Whether a partition's folder has the form that the table's properties declare.
pub fn is_laid_out_as_declared(partitioning: &Partitioning, folder: &str) -> bool {
    partitioning.split(folder).is_some_and(|texts| texts.len() == partitioning.spec.len())
}

/// The folder of the rows with these partition values (`KeyGenUtils.getRecordPartitionPath`).
pub fn folder_of(partitioning: &Partitioning, values: &[Value]) -> Result<String> {
    let mut segments = Vec::new();
    for ((field, ty), value) in partitioning.spec.iter().zip(&partitioning.types).zip(values) {
        let mut text = java_text(value, ty).filter(|text| !text.is_empty()).unwrap_or(DEFAULT_FOLDER.into());
        if partitioning.encoded {
            text = escape(&text);
        }
        let segment = if partitioning.hive_style { format!("{}={text}", field.name) } else { text };

        let is_ambiguous = partitioning.spec.len() > 1 && segment.contains('/');
        if is_ambiguous || !is_safe_path(&segment) {
            bail!(SchemaMismatch, "\"{}\": the value '{value}' cannot name a folder of this table", field.name);
        }
        segments.push(segment);
    }
    Ok(segments.join("/"))
}

/// Whether a path stays below its parent and out of `.hoodie`, on every store.
fn is_safe_path(path: &str) -> bool {
    let is_reserved = |part: &str| matches!(part, "" | "." | "..") || part.starts_with(config::META_FOLDER);
    !path.split('/').any(is_reserved) && !path.contains(|c: char| c.is_control() || c == '\\')
}

/// Hudi leaves characters beyond ASCII as they are. `percent_encoding` would escape them, so they go around it.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if character.is_ascii() {
            escaped.extend(utf8_percent_encode(character.encode_utf8(&mut [0]), ESCAPED));
        } else {
            escaped.push(character);
        }
    }
    escaped
}
