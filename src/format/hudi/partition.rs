//! What a partition's folder says about its rows. The table's key generator made the folder's name from them.

use super::config::{self, KeyGenerator, TableConfig};
use super::schema;
use crate::bail;
use crate::error::Result;
use crate::io::path;
use crate::model::{Bounds, ColumnBounds, Field, PartitionField, PartitionSpec, Schema, Transform, Type, Value, time};

/// The folder of null, and of the empty string too (`PartitionPathEncodeUtils.DEFAULT_PARTITION_PATH`).
pub const DEFAULT_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

/// No zone is further from UTC, and a timestamp key generator need not record which one it used.
const ZONE_SLACK_SECONDS: i64 = 18 * 3600;

/// How a table's folders are laid out.
#[derive(Default)]
pub struct Partitioning {
    pub spec: PartitionSpec,
    /// The type of each field of `spec`.
    pub types: Vec<Type>,
    /// Whether each folder is `name=value`.
    pub hive_style: bool,
    /// Whether values are percent-encoded.
    pub encoded: bool,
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
    /// As the table's properties declare it.
    pub fn new(config: &TableConfig, schema: &Schema) -> Partitioning {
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
        let mut spec = Vec::new();
        let mut types = Vec::new();
        for name in config.partition_fields() {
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
    pub fn split(&self, folder: &str) -> Option<Vec<String>> {
        let mut texts: Vec<String> = Vec::new();
        for segment in folder.split('/').filter(|_| !folder.is_empty()) {
            let next = self.spec.get(texts.len());
            let labelled = next.and_then(|field| segment.strip_prefix(&field.name)?.strip_prefix('='));
            match (labelled, self.hive_style) {
                (Some(text), true) => texts.push(text.to_owned()),
                (None, false) if next.is_some() => texts.push(segment.to_owned()),
                (None, _) if self.hive_style || self.spec.len() == 1 => texts.last_mut()?.extend(["/", segment]),
                _ => return None,
            }
        }
        Some(texts)
    }

    fn decode(&self, text: &str) -> Option<String> {
        // Writers may encode without the table saying so.
        if self.encoded { path::percent_decode(text).ok() } else { (!text.contains('%')).then(|| text.to_owned()) }
    }

    /// The value that all rows have, if the text tells.
    fn value(&self, index: usize, text: &str) -> Option<Value> {
        let ty = &self.types[index];
        match text {
            _ if self.spec[index].transform != Transform::Identity || !has_exact_text(ty) => None,
            DEFAULT_FOLDER => (*ty != Type::String || self.dropped).then_some(Value::Null),
            _ => Value::parse(&self.decode(text)?, ty).ok(),
        }
    }

    /// What a partition's folder says. It fails where files lack a partition column and the folder does not give it.
    pub fn read(&self, folder: &str) -> Result<Partition> {
        let texts = self.split(folder).filter(|texts| texts.len() == self.spec.len());
        let mut partition = Partition::default();
        let mut spec = self.spec.to_vec();
        for (index, field) in spec.iter_mut().enumerate() {
            let text = texts.as_ref().map(|texts| texts[index].as_str());
            let value = text.and_then(|text| self.value(index, text));

            if self.dropped {
                let constant = value.clone().or_else(|| self.dropped_value(index, text?));
                let Some(constant) = constant.filter(|_| field.transform == Transform::Identity) else {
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

        if let Some([first, ..]) = texts.as_deref() {
            partition.bounds.extend(self.epoch_bounds(first));
        }
        Ok(Partition { spec: spec.into(), ..partition })
    }

    /// The value of a column that only the folder holds. With nothing else to go by, an inexact text has to do.
    fn dropped_value(&self, index: usize, text: &str) -> Option<Value> {
        if text == DEFAULT_FOLDER {
            return Some(Value::Null);
        }
        Value::parse(&path::percent_decode(text).ok()?, &self.types[index]).ok()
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
        // Where a slash in a value is not encoded, the last text may be only the start of its value.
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
}

/// Whether a folder's text gives a value of this type exactly. Spark's writers disagree on the text of a timestamp, and
/// cut it to seconds.
pub fn has_exact_text(ty: &Type) -> bool {
    ty.is_integer() || matches!(ty, Type::String | Type::Boolean | Type::Date | Type::Decimal { .. })
}

/// The folders that `TimestampBasedAvroKeyGenerator` makes of a count since 1970.
struct EpochFolders {
    /// Starts with the year, and goes on to the month and the day if it has them.
    pattern: String,
    units_per_second: i64,
}

impl EpochFolders {
    fn new(config: &TableConfig) -> Option<EpochFolders> {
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
        let year = number("yyyy")?;
        let month = number("MM");
        let day = number("dd");

        let first_day = time::days_from_civil(year.into(), month.unwrap_or(1), day.unwrap_or(1));
        let days = match (month, day) {
            (_, Some(_)) => 1,
            (Some(_), None) => 31,
            (None, None) => 366,
        };
        let min = first_day * 86_400 - ZONE_SLACK_SECONDS;
        let max = (first_day + days) * 86_400 + ZONE_SLACK_SECONDS;

        let bound = |seconds: i64| Some(Value::Int(seconds * self.units_per_second));
        // Null goes to the folder of 1970.
        Some(Bounds { min: bound(min), max: bound(max), may_be_null: min <= 1, ..Bounds::UNKNOWN })
    }
}
