//! Record keys, spelled as Spark's upsert spells them.

use arrow_array::RecordBatch;
use serde::{Deserialize, Serialize};

use super::config::{self, Config, KeyGenerator};
use super::schema;
use crate::error::Result;
use crate::format::{KeyRules, KeyScope};
use crate::model::arrow::tuples_of;
use crate::model::{Schema, Type, Value};
use crate::read::java_float_text;
use crate::{bail, err};

#[derive(Clone, Serialize, Deserialize)]
pub struct RecordKeys {
    /// Empty in a table that makes up its keys.
    pub ids: Vec<i32>,
    fields: Vec<(String, Type)>,
    /// Whether each value follows its field's name, as in `a:1,b:2`.
    pub labelled: bool,
    /// Whether the stored keys follow a rule that we cannot repeat, so that we must make no new one.
    #[serde(skip)]
    pub has_foreign_spelling: bool,
}

impl RecordKeys {
    pub fn new(config: &Config, schema: &Schema) -> Result<RecordKeys> {
        let (mut ids, mut fields) = (Vec::new(), Vec::new());
        for name in config.list(config::KEY_FIELDS) {
            let missing = || err!(Unsupported, "the table's record key \"{name}\" is not one of its columns");
            let field = schema::find(schema, name).ok_or_else(missing)?;
            if field.ty.is_nested() || matches!(field.ty, Type::Binary | Type::Fixed(_) | Type::Uuid | Type::Time) {
                bail!(Unsupported, "the {} column \"{name}\" cannot be a Hudi record key", field.ty);
            }
            ids.push(field.id);
            fields.push((name.to_owned(), field.ty.clone()));
        }
        let labelled = ids.len() > 1 || config.key_generator() == KeyGenerator::Complex;
        Ok(RecordKeys { ids, fields, labelled, has_foreign_spelling: false })
    }

    /// Keys that a column holds ready.
    pub fn stored(schema: &Schema, name: &str) -> Result<RecordKeys> {
        let ids = vec![schema.resolve(&[name.to_owned()])?.id];
        Ok(RecordKeys {
            ids,
            fields: vec![(name.to_owned(), Type::String)],
            labelled: false,
            has_foreign_spelling: false,
        })
    }

    /// Whether every writer spells these fields' values as we do.
    pub fn are_spelled_alike(&self) -> bool {
        self.fields.iter().all(|(_, ty)| ty.is_integer() || *ty == Type::String)
    }

    /// `None` for values that make no key: all null or empty.
    pub fn spell(&self, values: &[Value]) -> Option<String> {
        let mut texts = self.fields.iter().zip(values).map(|((name, ty), value)| (name, java_text(value, ty)));
        if !self.labelled {
            return texts.next()?.1.filter(|text| !text.is_empty());
        }
        let (mut key, mut is_blank) = (String::new(), true);
        for (name, text) in texts {
            is_blank &= text.as_ref().is_none_or(String::is_empty);
            let text = text.as_deref().map_or("__null__", |text| if text.is_empty() { "__empty__" } else { text });
            key.extend([if key.is_empty() { "" } else { "," }, name, ":", text]);
        }
        (!is_blank).then_some(key)
    }

    pub fn of_rows(&self, batch: &RecordBatch, schema: &Schema) -> Result<Vec<Option<String>>> {
        Ok(tuples_of(batch, schema, &self.ids)?.iter().map(|values| self.spell(values)).collect())
    }

    pub fn names(&self) -> String {
        self.fields.iter().map(|(name, _)| format!("\"{name}\"")).collect::<Vec<_>>().join(", ")
    }
}

/// What a key identifies, and how an upsert deletes one.
pub fn key_rules(config: &Config, schema: &Schema) -> KeyRules {
    let index = config.get("hoodie.index.type").unwrap_or_default().to_ascii_uppercase();
    let has_global_index = index.starts_with("GLOBAL_") || index == "RECORD_INDEX";
    let scope = if config.get(config::PARTITION_FIELDS).is_none() {
        KeyScope::Table
    } else if has_global_index || config.was_made_by_lakelet() {
        KeyScope::PartitionFirst
    } else {
        // As in the technical specification, and under Spark's default index.
        KeyScope::Partition
    };
    let marker = schema.fields.iter().find(|field| field.name == schema::IS_DELETED && field.ty == Type::Boolean);
    KeyRules { scope, delete_marker: marker.map(|field| field.id) }
}

/// What Java's `toString` makes of a value as Avro holds it; `None` for null.
pub fn java_text(value: &Value, ty: &Type) -> Option<String> {
    Some(match value {
        Value::Null => return None,
        Value::Timestamp(nanos) => nanos.div_euclid(1000).to_string(),
        Value::Decimal(digits, scale) => {
            let magnitude = digits.unsigned_abs().to_string();
            let (exponent, (first, rest)) = (magnitude.len() as i32 - 1 - i32::from(*scale), magnitude.split_at(1));
            let (sign, point) = (if *digits < 0 { "-" } else { "" }, if rest.is_empty() { "" } else { "." });
            if exponent < -6 { format!("{sign}{first}{point}{rest}E{exponent}") } else { value.to_string() }
        }
        Value::Float(number) => java_float_text(*number, ty),
        _ => value.to_string(),
    })
}
