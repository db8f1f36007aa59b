//! Notes which fields of structs the rows of a write name, at any depth.

use std::collections::HashMap;

use crate::model::{Field, Type, Value, find_by_name};

/// By field id, whether any row named it. A field is here once a row has given the struct that it belongs to.
#[derive(Default)]
pub struct NamedFields(HashMap<i32, bool>);

impl NamedFields {
    /// `value` is yet to be fitted, which fills in the fields that it lacks.
    pub fn note(&mut self, value: &Value, ty: &Type) {
        match (value, ty) {
            (Value::Struct(names, members), Type::Struct(fields)) => self.note_members(names, members, fields),
            (Value::List(items), Type::List(element)) => items.iter().for_each(|item| self.note(item, &element.ty)),
            (Value::Struct(_, items), Type::Map(entry)) => items.iter().for_each(|item| self.note(item, &entry[1].ty)),
            (Value::Map(entries), Type::Map(entry)) => {
                for (key, item) in entries {
                    self.note(key, &entry[0].ty);
                    self.note(item, &entry[1].ty);
                }
            }
            _ => {}
        }
    }

    fn note_members(&mut self, names: &[String], members: &[Value], fields: &[Field]) {
        for field in fields {
            self.0.entry(field.id).or_insert(false);
        }
        for (position, (name, member)) in names.iter().zip(members).enumerate() {
            if let Some(field) = field_named(fields, name, position) {
                self.0.insert(field.id, true);
                self.note(member, &field.ty);
            }
        }
    }

    /// Whether rows gave the field's struct, and none named the field.
    pub fn is_omitted(&self, id: i32) -> bool {
        self.0.get(&id) == Some(&false)
    }
}

/// An object's members mostly come in the order of the fields, so `position` is tried first.
pub fn field_named<'a>(fields: &'a [Field], name: &str, position: usize) -> Option<&'a Field> {
    let in_place = fields.get(position).filter(|field| field.name == name);
    in_place.or_else(|| fields.get(find_by_name(fields, name).ok()??))
}
