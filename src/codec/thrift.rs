//! Enough of Thrift's compact protocol to read a Parquet page header and to walk a footer.
//! `None` means that the bytes ended early or make no sense.

const MAX_DEPTH: u32 = 32;

const TRUE: u8 = 1;
const FALSE: u8 = 2;
const STRUCT: u8 = 12;

pub struct Reader<'a> {
    pub rest: &'a [u8],
}

#[derive(Clone, Copy)]
pub struct FieldHeader {
    pub id: i64,
    kind: u8,
}

impl FieldHeader {
    pub fn is_struct(self) -> bool {
        self.kind == STRUCT
    }
}

impl Reader<'_> {
    pub fn varint(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.rest.split_off_first()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    pub fn signed(&mut self) -> Option<i64> {
        self.varint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// The field after `previous` in a struct; `Some(None)` at the struct's end.
    pub fn field(&mut self, previous: i64) -> Option<Option<FieldHeader>> {
        let byte = *self.rest.split_off_first()?;
        if byte == 0 {
            return Some(None);
        }
        let id = if byte >> 4 == 0 { self.signed()? } else { previous.checked_add((byte >> 4).into())? };
        Some(Some(FieldHeader { id, kind: byte & 0x0f }))
    }

    /// A boolean or an integer; any other value is passed over and gives `Some(None)`.
    pub fn number(&mut self, field: FieldHeader) -> Option<Option<i64>> {
        match field.kind {
            TRUE | FALSE => Some(Some((field.kind == TRUE).into())),
            4..=6 => self.signed().map(Some),
            kind => self.skip(kind, 0).map(|()| None),
        }
    }

    /// Reads a list's header.
    pub fn list_length(&mut self) -> Option<u64> {
        let short = *self.rest.split_off_first()? >> 4;
        if short == 15 { self.varint() } else { Some(short.into()) }
    }

    fn skip(&mut self, kind: u8, depth: u32) -> Option<()> {
        if depth > MAX_DEPTH {
            return None;
        }
        let length = match kind {
            // Only inside a list does a boolean take a byte of its own.
            TRUE | FALSE | 3 => 1,
            4..=6 => return self.varint().map(drop),
            7 => 8,
            8 => usize::try_from(self.varint()?).ok()?,
            9 | 10 => {
                let item = *self.rest.first()? & 0x0f;
                return (0..self.list_length()?).try_for_each(|_| self.skip(item, depth + 1));
            }
            STRUCT => {
                while let Some(field) = self.field(0)? {
                    if !matches!(field.kind, TRUE | FALSE) {
                        self.skip(field.kind, depth + 1)?;
                    }
                }
                0
            }
            _ => return None,
        };
        self.rest.split_off(..length).map(drop)
    }
}
