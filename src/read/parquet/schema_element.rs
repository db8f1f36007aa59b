//! One `SchemaElement` of parquet.thrift, with what the `parquet` crate insists on filled in as Arrow C++ reads it.

use parquet::basic::{ConvertedType, Repetition};

use crate::codec::thrift::{BINARY, FieldHeader, I32, Reader, STOP, STRUCT, write_signed};

/// Field ids of `SchemaElement`. Those that are not named here are integers too.
const REPETITION: usize = 3;
const NAME: usize = 4;
const CONVERTED_TYPE: usize = 6;
const SCALE: usize = 7;
const PRECISION: usize = 8;
const LOGICAL_TYPE: usize = 10;

/// Field ids of the union `LogicalType`.
const DECIMAL: i64 = 5;
const LAST_WITH_CONVERTED_TYPE: i64 = 13;

#[derive(Default)]
pub struct SchemaElement<'a> {
    /// By field id.
    integers: [Option<i64>; LOGICAL_TYPE],
    /// These two as they are encoded.
    name: Option<&'a [u8]>,
    logical_type: Option<&'a [u8]>,
}

impl<'a> SchemaElement<'a> {
    /// Passes over the fields that are unknown, or of another type than expected.
    pub fn read(reader: &mut Reader<'a>) -> Option<SchemaElement<'a>> {
        let mut element = SchemaElement::default();
        let mut last_id = 0;
        while let Some(field) = reader.field(last_id)? {
            last_id = field.id;
            let start = *reader;
            let number = reader.number(field)?;
            let encoded = reader.since(start);
            match usize::try_from(field.id) {
                Ok(NAME) => element.name = Some(encoded).filter(|_| field.kind == BINARY),
                Ok(LOGICAL_TYPE) if field.is_struct() && encoded != [STOP] => element.logical_type = Some(encoded),
                Ok(id @ 1..LOGICAL_TYPE) if field.is_integer() => element.integers[id] = number,
                _ => {}
            }
        }
        element.fill_in()?;
        Some(element)
    }

    fn fill_in(&mut self) -> Option<()> {
        self.integers[REPETITION].get_or_insert(Repetition::REQUIRED as i64);
        self.integers[CONVERTED_TYPE].take_if(|id| !(0..=ConvertedType::INTERVAL as i64).contains(id));
        if self.integers[CONVERTED_TYPE] == Some(ConvertedType::DECIMAL as i64) {
            // "If not specified, the scale is 0": LogicalTypes.md.
            self.integers[SCALE].get_or_insert(0);
        }

        // A logical type supersedes the older annotations, which may be missing or disagree with it.
        let Some(encoded) = self.logical_type else { return Some(()) };
        let mut reader = Reader { rest: encoded };
        let member = reader.field(0)??;
        if member.id <= LAST_WITH_CONVERTED_TYPE {
            self.integers[CONVERTED_TYPE] = None;
        }
        if member.id == DECIMAL && member.is_struct() {
            let mut last_id = 0;
            while let Some(field) = reader.field(last_id)? {
                last_id = field.id;
                let number = reader.number(field)?;
                match field.id {
                    1 => self.integers[SCALE] = number,
                    2 => self.integers[PRECISION] = number,
                    _ => {}
                }
            }
        }
        Some(())
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let mut last_id = 0;
        for id in 1..=LOGICAL_TYPE {
            let mut start_field = |kind: u8, out: &mut Vec<u8>| {
                FieldHeader { id: id as i64, kind }.write(last_id, out);
                last_id = id as i64;
            };
            if let Some(Some(number)) = self.integers.get(id) {
                start_field(I32, out);
                write_signed(*number, out);
            } else if let (NAME, Some(name)) = (id, self.name) {
                start_field(BINARY, out);
                out.extend_from_slice(name);
            } else if let (LOGICAL_TYPE, Some(logical_type)) = (id, self.logical_type) {
                start_field(STRUCT, out);
                out.extend_from_slice(logical_type);
            }
        }
        out.push(STOP);
    }
}
