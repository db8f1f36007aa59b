//! Takes types from data. The first value decides a column's kind; one of another kind is refused
//! later, when it is fitted, by row and column. A field that has an id is never changed.

use super::Chunk;
use crate::error::Result;
use crate::model::{Field, Schema, Type, Value, find_by_name};
use crate::{bail, limits};

/// Adds the fields that the chunk has and `fields` lacks.
pub fn extend(fields: &mut Vec<Field>, chunk: &Chunk) -> Result<()> {
    match chunk {
        Chunk::Declared(declared) => add_declared(fields, declared),
        Chunk::Arrow(_) => Ok(()),
        Chunk::Rows(rows) => rows.iter().try_for_each(|row| add_members(fields, row)),
    }
}

/// The field of this name, added if need be. It is looked for at the index `likely` first.
fn member<'a>(fields: &'a mut Vec<Field>, name: &str, likely: usize) -> Result<&'a mut Field> {
    let guessed = fields.get(likely).is_some_and(|field| field.name == name);
    let index = if guessed { Some(likely) } else { find_by_name(fields, name)? }.unwrap_or(fields.len());
    if index == fields.len() {
        if index == limits::INFERRED_FIELDS {
            bail!(Limit, "the objects have more than {index} different keys; pass a Map, or give a schema");
        }
        fields.push(Field::new(name, Type::Void, true));
    }
    Ok(&mut fields[index])
}

fn add_declared(fields: &mut Vec<Field>, declared: &[Field]) -> Result<()> {
    let mut positioned = declared.iter().enumerate();
    positioned.try_for_each(|(index, field)| merge(member(fields, &field.name, index)?, &field.ty))
}

fn merge(field: &mut Field, declared: &Type) -> Result<()> {
    match (&mut field.ty, declared) {
        (Type::Struct(fields), Type::Struct(declared)) => add_declared(fields, declared)?,
        (Type::List(element), Type::List(declared)) => merge(element, &declared.ty)?,
        (Type::Map(entry), Type::Map(declared)) => merge(&mut entry[1], &declared[1].ty)?,
        (ty, _) if field.id == Field::NO_ID && ty.widens_to(declared) => *ty = declared.clone(),
        _ => {}
    }
    Ok(())
}

fn add_members(fields: &mut Vec<Field>, object: &Value) -> Result<()> {
    let Value::Struct(names, values) = object else { return Ok(()) };
    let mut members = names.iter().zip(values).enumerate();
    members.try_for_each(|(index, (name, value))| observe(member(fields, name, index)?, value))
}

fn observe(field: &mut Field, value: &Value) -> Result<()> {
    if field.id == Field::NO_ID && matches!(field.ty, Type::Void | Type::Long) {
        let seen = outline(value);
        if field.ty == Type::Void || seen.is_number() {
            field.ty = seen;
        }
    }
    match (&mut field.ty, value) {
        (Type::Struct(fields), _) => add_members(fields, value),
        (Type::List(element), Value::List(items)) => items.iter().try_for_each(|item| observe(element, item)),
        (Type::Map(entry), Value::Struct(_, items)) => items.iter().try_for_each(|item| observe(&mut entry[1], item)),
        (Type::Map(entry), Value::Map(entries)) => {
            entries.iter().try_for_each(|(key, item)| observe(&mut entry[0], key).and(observe(&mut entry[1], item)))
        }
        _ => Ok(()),
    }
}

/// A value's type, without what is inside it.
fn outline(value: &Value) -> Type {
    match value {
        Value::Null => Type::Void,
        Value::Bool(_) => Type::Boolean,
        Value::Float(number) if number.fract() != 0.0 || number.abs() >= (1u64 << 53) as f64 => Type::Double,
        Value::Int(_) | Value::Float(_) => Type::Long,
        Value::Decimal(_, scale) => Type::Decimal { precision: 38, scale: *scale.min(&38) },
        Value::Date(_) => Type::Date,
        Value::Time(_) => Type::Time,
        Value::Timestamp(_) => Type::TIMESTAMP,
        Value::Str(_) => Type::String,
        Value::Bytes(_) => Type::Binary,
        Value::List(_) => Type::list(Type::Void, true),
        Value::Struct(..) => Type::Struct(Vec::new()),
        Value::Map(_) => Type::map(Type::Void, Type::Void, true),
    }
}

/// Makes the types that were taken from data fit for a table. Few tables can store nanoseconds, so
/// unless `keep_nanos` says so they become microseconds, and a value with finer digits is refused.
pub fn settle_types(schema: &mut Schema, keep_nanos: bool) -> Result<()> {
    fn settle(field: &mut Field, path: &str, keep_nanos: bool) -> Result<()> {
        match &mut field.ty {
            _ if field.id != Field::NO_ID => {}
            Type::Timestamp { nanos, .. } => *nanos &= keep_nanos,
            ty if *ty == Type::Void || *ty == Type::Struct(Vec::new()) => bail!(
                InvalidArgument,
                "column \"{path}\" has no value to take a type from; declare it in a schema or with alter"
            ),
            _ => {}
        }
        let mut children = field.ty.children_mut().iter_mut();
        children.try_for_each(|child| settle(child, &format!("{path}.{}", child.name), keep_nanos))
    }
    schema.check_limits()?;
    schema.fields.iter_mut().try_for_each(|field| settle(field, &field.name.clone(), keep_nanos))
}
