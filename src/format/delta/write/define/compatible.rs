//! Refuses the changes of a table's definition that Spark refuses, or after which it could not use the table.

use std::collections::HashSet;

use crate::bail;
use crate::error::{Context, Result};
use crate::expr::resolve_column;
use crate::expr::spark::{SessionZone, SparkExpression, columns_named};
use crate::format::delta::schema::ColumnMapping;
use crate::format::delta::table_config::TableConfig;
use crate::format::delta::write::properties::{COLUMN_MAPPING, STATS_COLUMNS};
use crate::format::delta::write::rules;
use crate::format::delta::write::schema::CHAR_TYPE;
use crate::model::{Field, Schema, Type};

/// Spark allows these in a name only under column mapping (`SchemaUtils.checkSchemaFieldNames`).
const NEEDS_MAPPING: [char; 10] = [' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '='];

/// Checks the columns of `schema`, which still have the ids that they have in `old`.
pub fn check_columns(old: &TableConfig, schema: &Schema) -> Result<()> {
    for (id, _) in rules::generated(old) {
        if let Some((before, after)) = old.schema.field(id).zip(schema.field(id))
            && before.ty != after.ty
        {
            bail!(Unsupported, "the generated column \"{}\" must keep the type of its expression", before.name);
        }
    }

    for column in &schema.fields {
        let before = old.schema.fields.iter().find(|before| before.id == column.id);
        if before.is_some_and(|before| before.extra.contains_key(CHAR_TYPE) && before.ty != column.ty) {
            bail!(
                Unsupported,
                "the fields of \"{}\" cannot change, as Spark's record of its char and varchar types would be stale",
                column.name
            );
        }
    }
    schema.fields.iter().try_for_each(check_new_fields)
}

/// Spark adds no required field at any depth: stored rows have null in a new struct, which would break its rule.
fn check_new_fields(field: &Field) -> Result<()> {
    let is_new_struct = field.id == Field::NO_ID && matches!(field.ty, Type::Struct(_));
    for child in field.ty.children() {
        if is_new_struct && !child.nullable {
            bail!(InvalidArgument, "\"{}\" cannot be required, as the stored rows have no value for it", child.name);
        }
        check_new_fields(child)?;
    }
    Ok(())
}

/// Refuses the first name that needs column mapping, after which Spark would refuse every `ALTER TABLE`.
pub fn check_new_names(old: &TableConfig, new: &TableConfig) -> Result<()> {
    if name_needing_mapping(old).is_none()
        && let Some(name) = name_needing_mapping(new)
    {
        bail!(
            Unsupported,
            "Spark allows the name \"{name}\" only with column mapping. To turn it on, set the property \
             {COLUMN_MAPPING} to 'name'"
        );
    }
    Ok(())
}

fn name_needing_mapping(table: &TableConfig) -> Option<&str> {
    if table.mapping != ColumnMapping::None {
        return None;
    }
    let mut found = None;
    table.schema.walk(&mut |field| {
        if field.name.contains(NEEDS_MAPPING) {
            found = Some(field.name.as_str());
        }
    });
    found
}

/// Expressions name their columns in text, which would be wrong after one of them is dropped, renamed or widened.
/// `changed` has the ids of those in `old`.
pub fn check_dependents(old: &TableConfig, new: &TableConfig, changed: &HashSet<i32>) -> Result<()> {
    if changed.is_empty() {
        return Ok(());
    }
    let kept = expressions(new);
    for text in expressions(old).iter().filter(|text| kept.contains(text)) {
        let used = fields_used(text, &old.schema)?;
        if let Some(field) = used.iter().find(|field| changed.contains(&field.id)) {
            bail!(
                Unsupported,
                "\"{}\" cannot change while a constraint, a generated column or {STATS_COLUMNS} uses it: {text}",
                field.name
            );
        }
    }
    Ok(())
}

/// The fields that an expression reads, and the structs above them.
fn fields_used<'a>(text: &str, schema: &'a Schema) -> Result<Vec<&'a Field>> {
    let mut used = Vec::new();
    if let Ok(expression) = SparkExpression::parse(text, schema, SessionZone::UTC) {
        used.extend(expression.columns().iter().flat_map(|id| schema.path_to(*id)).flatten());
        return Ok(used);
    }

    // A function that we do not know may read anything inside its arguments.
    for id in columns_named(text, schema).within(text)? {
        used.extend(schema.path_to(id).unwrap_or_default());
        if let Some(field) = schema.field(id) {
            collect_inner(field, &mut used);
        }
    }
    Ok(used)
}

/// Every text in the table's metadata that names columns.
fn expressions(table: &TableConfig) -> Vec<String> {
    let conditions = rules::declared_constraints(table).into_iter().map(|constraint| constraint.condition);
    let generated = rules::generated(table).into_iter().map(|(_, text)| text);
    let indexed = table.properties.get(STATS_COLUMNS).into_iter().flat_map(|names| split_names(names));
    conditions.chain(generated).chain(indexed.map(String::from)).collect()
}

fn collect_inner<'a>(field: &'a Field, found: &mut Vec<&'a Field>) {
    for child in field.ty.children() {
        found.push(child);
        collect_inner(child, found);
    }
}

/// The items of a list of column names. A comma between backticks is part of a name.
pub fn split_names(list: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let is_separator = move |character: char| {
        is_quoted ^= character == '`';
        character == ',' && !is_quoted
    };
    list.split(is_separator).map(str::trim).filter(|name| !name.is_empty())
}

/// The rules of `StatisticsCollection.validateDeltaStatsColumns`.
pub fn check_stats_columns(table: &TableConfig) -> Result<()> {
    let mut seen: Vec<Vec<&Field>> = Vec::new();
    for name in table.properties.get(STATS_COLUMNS).into_iter().flat_map(|names| split_names(names)) {
        let field = resolve_column(name, &table.schema).within(STATS_COLUMNS)?;
        let path = table.schema.path_to(field.id).unwrap_or_default();
        let is_unordered = matches!(field.ty, Type::Boolean | Type::Binary | Type::List(_) | Type::Map(_));
        let overlaps = |other: &Vec<&Field>| other.iter().zip(&path).all(|(a, b)| a.id == b.id);
        let parsed = SparkExpression::parse(name, &table.schema, SessionZone::UTC);
        let spark_finds_it = parsed.is_ok_and(|expression| expression.columns() == [field.id]);

        let fault = if !spark_finds_it {
            "needs backticks"
        } else if table.partitioning.has(field.id) {
            "is a partition column"
        } else if is_unordered && path.len() == 1 {
            "has a type without statistics"
        } else if seen.iter().any(overlaps) {
            "is named twice"
        } else {
            seen.push(path);
            continue;
        };
        bail!(InvalidArgument, "{STATS_COLUMNS}: {name} {fault}");
    }
    Ok(())
}
