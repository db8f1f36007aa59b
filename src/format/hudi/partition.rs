//! Partition folders: what one says about its rows, and which one a row goes to.

use std::fmt::Write;

use super::config::{self, Config, KeyGenerator};
use super::keys::java_text;
use super::schema;
use crate::bail;
use crate::error::Result;
use crate::io::path;
use crate::model::{Bounds, ColumnBounds, Field, PartitionField, PartitionSpec, Schema, Transform, Type, Value, time};

/// The folder of null, and of the empty string too.
const DEFAULT_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

/// No zone is further from UTC, and a timestamp key generator need not record which one it used.
const ZONE_SLACK_SECONDS: i64 = 18 * 3600;

/// The names in `hoodie.table.partition.fields`. A custom key generator adds `:SIMPLE` or `:TIMESTAMP`.
pub fn field_names(config: &Config) -> Vec<&str> {
    config.list(config::PARTITION_FIELDS).into_iter().filter_map(|name| name.split(':').next()).collect()
}

#[derive(Default)]
pub struct Partitioning {
    pub spec: PartitionSpec,
    types: Vec<Type>,
    hive_style: bool,
    encoded: bool,
    /// Whether only the folders hold the values.
    pub dropped: bool,
    epoch_folders: Option<EpochFolders>,
}

/// What a folder says about its rows.
#[derive(Default)]
pub struct Partition {
    /// The table's spec, with `Void` for each field that the folder does not tell exactly.
    pub spec: PartitionSpec,
    pub values: Vec<Value>,
    pub bounds: ColumnBounds,
    pub constants: Vec<(i32, Value)>,
}

impl Partitioning {
    pub fn new(config: &Config, schema: &Schema) -> Partitioning {
        let generator = config.key_generator();
        let verbatim = matches!(generator, KeyGenerator::Simple | KeyGenerator::Complex)
            && !config.is_on("hoodie.datasource.write.slash.separated.date.partitioning");
        let declared = config.list(config::PARTITION_FIELDS);
        let all_simple = declared.iter().all(|name| name.to_ascii_uppercase().ends_with(":SIMPLE"));
        let transform = match generator {
            _ if verbatim || all_simple => Transform::Identity,
            KeyGenerator::Timestamp => Transform::Unknown("timestamp".into()),
            _ => Transform::Unknown("custom".into()),
        };
        let (mut spec, mut types) = (Vec::new(), Vec::new());
        for name in field_names(config) {
            let field = schema::find(schema, name);
            let source = field.map_or(Field::NO_ID, |field| field.id);
            spec.push(PartitionField { name: name.to_owned(), source, transform: transform.clone() });
            types.push(field.map_or(Type::Void, |field| field.ty.clone()));
        }
        let is_epoch = generator == KeyGenerator::Timestamp && matches!(types[..], [Type::Int | Type::Long]);
        Partitioning {
            spec: spec.into(),
            types,
            hive_style: config.is_on(config::HIVE_STYLE),
            encoded: config.is_on(config::URL_ENCODE),
            dropped: config.is_on(config::DROP_PARTITION_COLUMNS),
            epoch_folders: is_epoch.then(|| EpochFolders::new(config)).flatten(),
        }
    }

    /// The text of each field that a path has reached; `None` if it is not laid out as the table says.
    /// Where folders are not encoded, a slash in a value makes it span several.
    fn split(&self, folder: &str) -> Option<Vec<String>> {
        let mut texts: Vec<String> = Vec::new();
        for segment in folder.split('/').filter(|_| !folder.is_empty()) {
            let next = self.spec.get(texts.len());
            let labelled = next.and_then(|field| segment.strip_prefix(&field.name)?.strip_prefix('='));
            match (labelled, self.hive_style) {
                (Some(text), true) => texts.push(text.to_owned()),
                (None, false) if next.is_some() => texts.push(segment.to_owned()),
                (None, _) if self.hive_style || self.spec.len() == 1 => _ = write!(texts.last_mut()?, "/{segment}"),
                _ => return None,
            }
        }
        Some(texts)
    }

    /// Whether a partition's folder has the form that the table's properties declare.
    pub fn is_laid_out_as_declared(&self, folder: &str) -> bool {
        self.split(folder).is_some_and(|texts| texts.len() == self.spec.len())
    }

    fn decode(&self, text: &str) -> Option<String> {
        // Writers may encode without the table saying so.
        if self.encoded { path::percent_decode(text).ok() } else { (!text.contains('%')).then(|| text.to_owned()) }
    }

    /// The value that all rows have, if the text tells.
    fn value(&self, index: usize, text: &str) -> Option<Value> {
        let ty = &self.types[index];
        match text {
            _ if self.spec[index].transform != Transform::Identity || !is_spelled_exactly(ty) => None,
            DEFAULT_FOLDER => (*ty != Type::String || self.dropped).then_some(Value::Null),
            _ => Value::parse(&self.decode(text)?, ty).ok(),
        }
    }

    pub fn read(&self, folder: &str) -> Result<Partition> {
        let texts = self.split(folder).filter(|texts| texts.len() == self.spec.len());
        let (mut partition, mut spec) = (Partition::default(), self.spec.to_vec());
        for (index, field) in spec.iter_mut().enumerate() {
            let text = texts.as_ref().map(|texts| texts[index].as_str());
            let value = text.and_then(|text| self.value(index, text));
            if self.dropped {
                let parse = |text| Value::parse(&path::percent_decode(text).ok()?, &self.types[index]).ok();
                let loose = text.and_then(|text| if text == DEFAULT_FOLDER { Some(Value::Null) } else { parse(text) });
                let Some(constant) = value.clone().or(loose).filter(|_| field.transform == Transform::Identity) else {
                    bail!(
                        Unsupported,
                        "files lack the column \"{}\", and the folder {folder} does not give it",
                        field.name
                    );
                };
                partition.constants.push((field.source, constant));
            } else if let Some(value) = &value {
                // A global index may update a row in its old folder. Spark then shows the folder's value.
                partition.constants.push((field.source, value.clone()));
            }
            partition.values.push(match value {
                Some(value) => value,
                None if text == Some(DEFAULT_FOLDER) => {
                    field.transform = Transform::Void;
                    Value::Null
                }
                None => {
                    field.transform = Transform::Unknown("folder".into());
                    Value::Str(text.unwrap_or(folder).to_owned())
                }
            });
        }
        partition.bounds.extend(texts.iter().flatten().next().and_then(|text| self.epoch_bounds(text)));
        Ok(Partition { spec: spec.into(), ..partition })
    }

    /// Bounds of which at least one set holds for each partition at or below a folder.
    pub fn bounds_below(&self, folder: &str) -> Vec<ColumnBounds> {
        let texts = self.split(folder).unwrap_or_default();
        let exactly = |(index, text): (usize, &String)| {
            Some((self.spec[index].source, Bounds::exactly(&self.value(index, text)?)))
        };
        let mut known: ColumnBounds = texts.iter().enumerate().filter_map(exactly).collect();
        known.extend(texts.first().and_then(|text| self.epoch_bounds(text)));
        let mut choices = vec![known.clone()];
        let may_go_on = !self.encoded && (self.hive_style || self.spec.len() == 1);
        if let Some((_, bounds)) = known.last_mut().filter(|_| may_go_on)
            && let Some(Value::Str(prefix)) = bounds.min.as_mut()
        {
            prefix.push('/');
            bounds.max = Some(Bounds::above_prefix(prefix));
            choices.push(known);
        }
        choices
    }

    fn epoch_bounds(&self, text: &str) -> Option<(i32, Bounds)> {
        Some((self.spec.first()?.source, self.epoch_folders.as_ref()?.bounds(&self.decode(text)?)?))
    }

    /// Refuses a table in which we might put a row in another folder than Spark would.
    pub fn check_writable(&self, config: &Config) -> Result<()> {
        for (field, ty) in self.spec.iter().zip(&self.types) {
            if field.transform != Transform::Identity {
                let name = config.key_generator_name();
                bail!(Unsupported, "rows cannot be added to or changed in a table with the key generator {name}");
            }
            if !is_spelled_exactly(ty) {
                bail!(
                    Unsupported,
                    "a Hudi table cannot be written with the {ty} column \"{}\" as a partition",
                    field.name
                );
            }
        }
        Ok(())
    }

    pub fn folder_of(&self, values: &[Value]) -> Result<String> {
        let mut segments = Vec::new();
        for ((field, ty), value) in self.spec.iter().zip(&self.types).zip(values) {
            let mut text = java_text(value, ty).filter(|text| !text.is_empty()).unwrap_or(DEFAULT_FOLDER.into());
            if self.encoded {
                text = escape(&text);
            }
            let segment = if self.hive_style { format!("{}={text}", field.name) } else { text };
            let is_odd = |part: &str| matches!(part, "" | "." | "..") || part.starts_with(config::META_FOLDER);
            let is_ambiguous = self.spec.len() > 1 && segment.contains('/');
            if is_ambiguous || segment.split('/').any(is_odd) || segment.contains(|c: char| c.is_control() || c == '\\')
            {
                bail!(SchemaMismatch, "\"{}\": the value '{value}' cannot name a folder of this table", field.name);
            }
            segments.push(segment);
        }
        Ok(segments.join("/"))
    }
}

/// Spark's writers disagree on how a timestamp is spelled, and cut it to seconds.
fn is_spelled_exactly(ty: &Type) -> bool {
    ty.is_integer() || matches!(ty, Type::String | Type::Boolean | Type::Date | Type::Decimal { .. })
}

/// As Hive escapes the name of a folder.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        match character.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(character) {
            true => _ = write!(escaped, "%{:02X}", character as u32),
            false => escaped.push(character),
        }
    }
    escaped
}

/// The folders that a timestamp key generator makes of a count since 1970.
struct EpochFolders {
    /// Starts with the year, and goes on to the month and the day if it has them.
    pattern: String,
    units_per_second: i64,
}

impl EpochFolders {
    fn new(config: &Config) -> Option<EpochFolders> {
        let units_per_second = match config.get("hoodie.keygen.timebased.timestamp.type")? {
            "UNIX_TIMESTAMP" => 1,
            "EPOCHMILLISECONDS" => 1000,
            "EPOCHMICROSECONDS" => 1_000_000,
            _ => return None,
        };
        let pattern = config.get("hoodie.keygen.timebased.output.dateformat")?;
        let letters = pattern.replace(['/', '-'], "");
        let is_known = ["yyyy", "yyyyMM", "yyyyMMdd", "yyyyMMddHH"].contains(&letters.as_str());
        is_known.then(|| EpochFolders { pattern: pattern.to_owned(), units_per_second })
    }

    /// For a folder, or for its first levels.
    fn bounds(&self, text: &str) -> Option<Bounds> {
        let number = |letters: &str| {
            let at = self.pattern.find(letters)?;
            text.get(at..at + letters.len())?.parse::<u32>().ok()
        };
        let (year, month, day) = (number("yyyy")?, number("MM"), number("dd"));
        let first = time::days_from_civil(year.into(), month.unwrap_or(1), day.unwrap_or(1));
        let days = day.map(|_| 1).or(month.map(|_| 31)).unwrap_or(366);
        let bound = |seconds: i64| Some(Value::Int(seconds * self.units_per_second));
        let (min, max) = (first * 86_400 - ZONE_SLACK_SECONDS, (first + days) * 86_400 + ZONE_SLACK_SECONDS);
        // Null goes to the folder of 1970.
        Some(Bounds { min: bound(min), max: bound(max), may_be_null: min <= 1, ..Bounds::UNKNOWN })
    }
}
