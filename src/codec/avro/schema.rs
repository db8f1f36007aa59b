//! Avro schemas, with the field ids that Iceberg adds to them.

use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value as Json;

use crate::error::Result;
use crate::model::{Field, Type, Value};
use crate::{bail, err, limits};

/// A field of the model takes up to three levels: a union, an array and a map's entry.
const MAX_DEPTH: usize = 3 * limits::SCHEMA_DEPTH;
const MAX_NODES: usize = 3 * limits::SCHEMA_FIELDS;

/// Each use of a record copies its fields' names and defaults, so long ones count as more nodes.
const TEXT_BYTES_PER_NODE: usize = 64;

/// A parsed schema, with references to named types resolved. Cloning it is cheap.
#[derive(Clone, Debug, PartialEq)]
pub enum Schema {
    Null,
    Boolean,
    Int(Logical),
    Long(Logical),
    Float,
    Double,
    Bytes(Logical),
    String(Logical),
    Fixed(usize, Logical),
    Enum(Rc<[String]>),
    Array(Rc<Array>),
    /// Its keys are strings. Holds the schema of the values, and the ids of key and value.
    Map(Rc<Schema>, [i32; 2]),
    Union(Rc<[Schema]>),
    Record(Rc<Record>),
}

/// What a primitive stands for. See "Logical Types" in Avro's specification.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Logical {
    None,
    Date,
    /// `unit` is in nanoseconds.
    Time {
        unit: u32,
    },
    Timestamp {
        unit: u32,
        utc: bool,
    },
    Decimal {
        precision: u8,
        scale: u8,
    },
    Uuid,
}

/// An `array`, with the id that Iceberg gives its element.
#[derive(Debug, PartialEq)]
pub struct Array {
    pub items: Schema,
    pub element_id: i32,
    /// Iceberg stores a map whose keys are not strings as an array of key and value records.
    pub is_map: bool,
}

/// A `record`.
#[derive(Debug, PartialEq)]
pub struct Record {
    /// Without its namespace.
    pub name: String,
    /// The fields' names, shared by every value that is decoded.
    pub names: Rc<[String]>,
    pub fields: Vec<RecordField>,
    pub is_variant: bool,
}

/// A field of a [`Record`].
#[derive(Debug, PartialEq)]
pub struct RecordField {
    pub name: String,
    /// Or [`Field::NO_ID`].
    pub id: i32,
    pub schema: Schema,
    pub default: Option<Json>,
}

impl Schema {
    /// Reads a schema's JSON text.
    pub fn parse(text: &str) -> Result<Schema> {
        let json = serde_json::from_str(text).map_err(|error| err!(Corrupt, "invalid Avro schema: {error}"))?;
        Schema::from_json(&json)
    }

    /// [`Schema::parse`], for JSON that is parsed already.
    pub fn from_json(json: &Json) -> Result<Schema> {
        Parser::default().parse(json, "", 0)
    }

    /// The other branch of a union with null; any other schema as it is.
    pub fn without_null(&self) -> &Schema {
        match self {
            Schema::Union(branches) => match &branches[..] {
                [only] | [Schema::Null, only] | [only, Schema::Null] => only,
                _ => self,
            },
            _ => self,
        }
    }

    /// Whether it is null, or a union with null.
    pub fn is_nullable(&self) -> bool {
        match self {
            Schema::Union(branches) => branches.iter().any(Schema::is_nullable),
            _ => matches!(self, Schema::Null),
        }
    }

    /// The record that this is, or that it is in a union with null.
    pub fn as_record(&self) -> Option<&Record> {
        if let Schema::Record(record) = self.without_null() { Some(record) } else { None }
    }

    /// A record's fields as the model has them.
    pub fn fields(&self) -> Result<Vec<Field>> {
        let record = self.as_record().ok_or_else(|| err!(Corrupt, "the Avro schema is not a record"))?;
        let convert = |field: &RecordField| {
            let converted = field.schema.to_field(&field.name, field.id)?;
            Ok(Field { initial_default: field.default_value(), ..converted })
        };
        record.fields.iter().map(convert).collect()
    }

    fn to_field(&self, name: &str, id: i32) -> Result<Field> {
        let ty = self.to_type().map_err(|error| error.within(&format!("\"{name}\"")))?;
        Ok(Field::new(name, ty, self.is_nullable()).with_id(id))
    }

    /// The type that the model has for it.
    pub fn to_type(&self) -> Result<Type> {
        use Schema::*;
        Ok(match self {
            Null => Type::Void,
            Boolean => Type::Boolean,
            Int(Logical::Date) => Type::Date,
            Int(Logical::Time { .. }) | Long(Logical::Time { .. }) => Type::Time,
            Long(Logical::Timestamp { unit, utc }) => Type::Timestamp { utc: *utc, nanos: *unit == 1 },
            Int(_) => Type::Int,
            Long(_) => Type::Long,
            Float => Type::Float,
            Double => Type::Double,
            Bytes(Logical::Decimal { precision, scale }) | Fixed(_, Logical::Decimal { precision, scale }) => {
                Type::Decimal { precision: *precision, scale: *scale }
            }
            Fixed(_, Logical::Uuid) => Type::Uuid,
            Fixed(size, _) => Type::Fixed(*size as u32),
            Bytes(_) => Type::Binary,
            String(_) | Enum(_) => Type::String,
            Array(array) if array.is_map => match <[Field; 2]>::try_from(array.items.fields()?) {
                Ok(entry) => Type::Map(Box::new(entry)),
                Err(_) => bail!(Corrupt, "an Avro map's entry must have a key and a value"),
            },
            Array(array) => Type::List(Box::new(array.items.to_field("element", array.element_id)?)),
            Map(values, [key_id, value_id]) => {
                let key = Field::new("key", Type::String, false).with_id(*key_id);
                Type::Map(Box::new([key, values.to_field("value", *value_id)?]))
            }
            Record(record) if record.is_variant => Type::Variant,
            Record(_) => Type::Struct(self.fields()?),
            Union(branches) => match branches.iter().filter(|branch| **branch != Null).collect::<Vec<_>>()[..] {
                [] => Type::Void,
                [only] => only.to_type()?,
                [Int(Logical::None), Long(Logical::None)] | [Long(Logical::None), Int(Logical::None)] => Type::Long,
                [Float, Double] | [Double, Float] => Type::Double,
                _ => bail!(Unsupported, "a column that is an Avro union of several types is not supported"),
            },
        })
    }
}

impl RecordField {
    /// The default of a primitive field, or an empty array or map; otherwise null.
    pub fn default_value(&self) -> Value {
        let schema = self.schema.without_null();
        let value = match (&self.default, schema) {
            (Some(Json::Bool(flag)), Schema::Boolean) => Some(Value::Bool(*flag)),
            (Some(Json::Number(number)), Schema::Int(logical) | Schema::Long(logical)) => {
                number.as_i64().and_then(|number| logical.of_integer(number).ok())
            }
            (Some(Json::Number(number)), Schema::Float) => number.as_f64().map(|n| Value::Float((n as f32).into())),
            (Some(Json::Number(number)), Schema::Double) => number.as_f64().map(Value::Float),
            (Some(Json::String(text)), Schema::String(_) | Schema::Enum(_)) => Some(Value::Str(text.clone())),
            (Some(Json::String(text)), Schema::Bytes(logical) | Schema::Fixed(_, logical)) => {
                logical.of_bytes(&text.chars().map(|byte| byte as u8).collect::<Vec<_>>()).ok()
            }
            (Some(Json::Array(items)), Schema::Array(_)) if items.is_empty() => Some(Value::List(Vec::new())),
            (Some(Json::Object(entries)), Schema::Map(..)) if entries.is_empty() => Some(Value::Map(Vec::new())),
            _ => None,
        };
        value.unwrap_or_default()
    }
}

impl Logical {
    /// A logical type that is unknown, or wrong for its base type, is ignored, as Avro prescribes.
    fn parse(json: &Json, base: &str) -> Logical {
        let name = json["logicalType"].as_str().unwrap_or_default();
        let utc = !name.starts_with("local-") && json["adjust-to-utc"] != false;
        match (base, name.trim_start_matches("local-")) {
            ("int", "date") => Logical::Date,
            ("int", "time-millis") => Logical::Time { unit: 1_000_000 },
            ("long", "time-micros") => Logical::Time { unit: 1000 },
            ("long", "timestamp-millis") => Logical::Timestamp { unit: 1_000_000, utc },
            ("long", "timestamp-micros") => Logical::Timestamp { unit: 1000, utc },
            ("long", "timestamp-nanos") => Logical::Timestamp { unit: 1, utc },
            ("bytes" | "fixed", "decimal") => {
                match Type::decimal(json["precision"].as_i64().unwrap_or(0), json["scale"].as_i64().unwrap_or(0)) {
                    Ok(Type::Decimal { precision, scale }) => Logical::Decimal { precision, scale },
                    _ => Logical::None,
                }
            }
            ("string", "uuid") => Logical::Uuid,
            ("fixed", "uuid") if json["size"] == 16 => Logical::Uuid,
            _ => Logical::None,
        }
    }

    pub(super) fn of_integer(self, number: i64) -> Result<Value> {
        let value = match self {
            Logical::Date => i32::try_from(number).ok().map(Value::Date),
            Logical::Time { unit } => number.checked_mul(unit.into()).map(Value::Time),
            Logical::Timestamp { unit, .. } => Some(Value::Timestamp(i128::from(number) * i128::from(unit))),
            _ => Some(Value::Int(number)),
        };
        value.ok_or_else(|| err!(Corrupt, "an Avro date or time is out of range"))
    }

    pub(super) fn of_bytes(self, bytes: &[u8]) -> Result<Value> {
        let Logical::Decimal { scale, .. } = self else { return Ok(Value::Bytes(bytes.to_vec())) };
        let digits = crate::model::decimal::from_bytes(bytes);
        digits.map(|digits| Value::Decimal(digits, scale)).ok_or_else(|| err!(Corrupt, "invalid Avro decimal"))
    }
}

/// Counts a named type's nodes and depth anew at each use, so that references cannot make a
/// schema larger or deeper than the limits allow.
#[derive(Default)]
struct Parser {
    /// `None` while the type is being parsed.
    named: HashMap<String, Option<Named>>,
    nodes: usize,
    deepest: usize,
}

struct Named {
    schema: Schema,
    nodes: usize,
    height: usize,
}

impl Parser {
    fn parse(&mut self, json: &Json, namespace: &str, depth: usize) -> Result<Schema> {
        self.count(1, depth)?;
        let kind = match json {
            Json::String(name) => name,
            Json::Array(branches) => {
                let branches = branches.iter().map(|branch| self.parse(branch, namespace, depth + 1));
                return Ok(Schema::Union(branches.collect::<Result<Vec<_>>>()?.into()));
            }
            _ => match &json["type"] {
                Json::String(name) => name,
                Json::Null => bail!(Corrupt, "invalid Avro schema: a type is missing"),
                nested => return self.parse(nested, namespace, depth + 1),
            },
        };
        let logical = Logical::parse(json, kind);
        Ok(match kind.as_str() {
            "null" => Schema::Null,
            "boolean" => Schema::Boolean,
            "int" => Schema::Int(logical),
            "long" => Schema::Long(logical),
            "float" => Schema::Float,
            "double" => Schema::Double,
            "bytes" => Schema::Bytes(logical),
            "string" => Schema::String(logical),
            "array" if json.is_object() => {
                let items = self.parse(&json["items"], namespace, depth + 1)?;
                let is_pair = matches!(&items, Schema::Record(record) if record.fields.len() == 2);
                let is_map = is_pair && json["logicalType"] == "map";
                Schema::Array(Rc::new(Array { items, element_id: id(&json["element-id"]), is_map }))
            }
            "map" if json.is_object() => {
                let values = self.parse(&json["values"], namespace, depth + 1)?;
                Schema::Map(Rc::new(values), [id(&json["key-id"]), id(&json["value-id"])])
            }
            "record" | "error" | "enum" | "fixed" if json.is_object() => self.define(json, kind, namespace, depth)?,
            name => self.refer(name, namespace, depth)?,
        })
    }

    fn count(&mut self, nodes: usize, depth: usize) -> Result<()> {
        self.nodes += nodes;
        self.deepest = self.deepest.max(depth);
        if self.nodes > MAX_NODES || depth > MAX_DEPTH {
            bail!(Limit, "the Avro schema has more than {MAX_NODES} parts or is nested more than {MAX_DEPTH} deep");
        }
        Ok(())
    }

    /// Parses a named type, and keeps it for later references.
    fn define(&mut self, json: &Json, kind: &str, enclosing: &str, depth: usize) -> Result<Schema> {
        let invalid = || err!(Corrupt, "invalid Avro schema: a {kind} is incomplete");
        let name = json["name"].as_str().ok_or_else(invalid)?;
        let (namespace, name) =
            name.rsplit_once('.').unwrap_or((json["namespace"].as_str().unwrap_or(enclosing), name));
        if namespace.len() > 4096 {
            bail!(Limit, "an Avro namespace is longer than 4096 bytes");
        }
        let full_name = format!("{namespace}.{name}");
        self.named.insert(full_name.clone(), None);
        let nodes_before = self.nodes;
        let deepest_before = std::mem::replace(&mut self.deepest, depth);
        let schema = match kind {
            "enum" => {
                let symbols = json["symbols"].as_array().ok_or_else(invalid)?;
                Schema::Enum(symbols.iter().map(|symbol| symbol.as_str().unwrap_or_default().to_owned()).collect())
            }
            "fixed" => {
                let size = json["size"].as_u64().filter(|size| *size <= i32::MAX as u64).ok_or_else(invalid)?;
                Schema::Fixed(size as usize, Logical::parse(json, kind))
            }
            _ => {
                let mut fields = Vec::new();
                for field in json["fields"].as_array().ok_or_else(invalid)? {
                    // Iceberg escapes a name that Avro forbids, and records the real one.
                    let name = field["iceberg-field-name"].as_str().or(field["name"].as_str()).ok_or_else(invalid)?;
                    let text_bytes = name.len() + field["default"].as_str().map_or(0, str::len);
                    self.count(text_bytes / TEXT_BYTES_PER_NODE, depth)?;
                    fields.push(RecordField {
                        name: name.to_owned(),
                        id: id(&field["field-id"]),
                        schema: self.parse(&field["type"], namespace, depth + 1)?,
                        default: field.get("default").cloned(),
                    });
                }
                let names = fields.iter().map(|field| field.name.clone()).collect();
                let is_variant = json["logicalType"] == "variant";
                Schema::Record(Rc::new(Record { name: name.to_owned(), names, fields, is_variant }))
            }
        };
        let named = Named { schema: schema.clone(), nodes: self.nodes - nodes_before, height: self.deepest - depth };
        self.named.insert(full_name, Some(named));
        self.deepest = self.deepest.max(deepest_before);
        Ok(schema)
    }

    /// Looks a name up as "Names" in Avro's specification says: in the enclosing namespace first.
    fn refer(&mut self, name: &str, namespace: &str, depth: usize) -> Result<Schema> {
        let spellings = [format!("{namespace}.{name}"), name.to_owned(), format!(".{name}")];
        match spellings.iter().find_map(|spelling| self.named.get(spelling)) {
            Some(Some(named)) => {
                let schema = named.schema.clone();
                self.count(named.nodes, depth + named.height)?;
                Ok(schema)
            }
            Some(None) => bail!(Unsupported, "the recursive Avro type {name} is not supported"),
            None => bail!(Corrupt, "invalid Avro schema: the type {name} is not defined"),
        }
    }
}

fn id(json: &Json) -> i32 {
    let number = json.as_i64().or_else(|| json.as_str()?.parse().ok());
    number.and_then(|number| i32::try_from(number).ok()).unwrap_or(Field::NO_ID)
}
