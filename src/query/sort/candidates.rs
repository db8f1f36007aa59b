//! Files and row groups, each with the least and the greatest key that its bounds allow.

use std::cell::Cell;
use std::cmp::Ordering;
use std::ops::Range;
use std::rc::Rc;

use sha2::{Digest, Sha256};

use crate::expr::{OrderKey, slice_bounds, sole_value};
use crate::model::{Bounds, ColumnBounds, Inherited, Overlay, Schema, Slice, Type, Value};
use crate::query::keys::KeyPart;
use crate::read::Part;

/// The id of a column that no file has, in which the reader numbers the rows.
pub const ROW_ID: i32 = i32::MIN;

/// More rows than any file has.
const MOST_ROWS: u64 = 1 << 48;

/// What the candidates of one slice share.
pub struct Source {
    pub slice: Rc<Slice>,
    /// A hash of the file's path below the table's root, so that it is the same on every handle.
    hash: i64,
    /// Whether any part of it has been read.
    pub was_read: Cell<bool>,
    /// How many row groups its file has, once it has been split into them.
    pub row_groups: Cell<u64>,
}

impl Source {
    /// Has the reader give each row an id: the source's hash plus the row's position. Rows under a keyed overlay have
    /// no lasting position, and so get none.
    pub fn new(mut slice: Slice, root: &str) -> Source {
        let path = slice.path().strip_prefix(root).unwrap_or(slice.path()).trim_start_matches('/');
        let digest = Sha256::digest(path);
        let hash = (digest[..8].iter().fold(0, |hash, byte| hash << 8 | u64::from(*byte)) >> 2) as i64;

        slice.token = None;
        if !is_keyed(&slice) {
            slice.inherited.push((ROW_ID, Inherited::Position(hash)));
        }
        Source { slice: Rc::new(slice), hash, was_read: Cell::new(false), row_groups: Cell::new(0) }
    }

    /// Whether rows have ids, and can be read by their positions.
    pub fn has_positions(&self) -> bool {
        !is_keyed(&self.slice)
    }

    /// Whether a column's values come from the file alone, so that the file's statistics hold for them.
    pub fn is_stored(&self, id: i32) -> bool {
        !self.is_inherited(id) && !self.slice.constants.iter().any(|(known, _)| *known == id)
    }

    fn is_inherited(&self, id: i32) -> bool {
        self.slice.inherited.iter().any(|(known, _)| *known == id)
    }
}

fn is_keyed(slice: &Slice) -> bool {
    slice.overlays.iter().any(|overlay| matches!(overlay, Overlay::Keyed { .. }))
}

/// Rows that a sort may have to read: a whole slice, or a window on its file.
pub struct Candidate {
    pub source: Rc<Source>,
    pub window: Option<Range<u64>>,
    /// No row has a lesser key.
    pub least: Vec<u64>,
    /// No row has a key that starts with greater words.
    greatest: Vec<u64>,
    /// The start of every row's key, if only their ids differ. The rows are then stored in order.
    tie: Option<Vec<u64>>,
}

/// The order of a scan, and the schema that it is bound to.
#[derive(Clone, Copy)]
pub struct Order<'a> {
    pub keys: &'a [OrderKey],
    pub schema: &'a Schema,
}

impl Candidate {
    /// `narrower` are bounds that hold for the window, beside the slice's own.
    pub fn new(source: Rc<Source>, window: Option<Range<u64>>, narrower: &ColumnBounds, order: Order) -> Candidate {
        let bounds_of = |id: i32| {
            let mut bounds = if source.is_inherited(id) { Bounds::UNKNOWN } else { slice_bounds(&source.slice, id) };
            narrower.iter().filter(|(known, _)| *known == id).for_each(|(_, more)| bounds.narrow(more));
            bounds
        };

        let mut least = KeyBound::default();
        let mut greatest = KeyBound::default();
        for key in order.keys {
            let bounds = key_bounds(key, order.schema, &bounds_of);
            let part = KeyPart::of(key);
            least.extend(&part, first_value(&bounds, key.descending, key.nulls_first));
            greatest.extend(&part, first_value(&bounds, !key.descending, !key.nulls_first));
        }

        let mut tie = None;
        if source.has_positions() {
            let is_tied = !least.is_open && !greatest.is_open && least.words == greatest.words;
            tie = is_tied.then(|| least.words.clone());

            let positions = window.clone().unwrap_or(0..MOST_ROWS);
            let id_at = |position: u64| Some(Value::Int(source.hash + position.min(MOST_ROWS) as i64));
            least.extend(&row_id_part(), id_at(positions.start));
            greatest.extend(&row_id_part(), id_at(positions.end.saturating_sub(1)));
        }
        Candidate { source, window, least: least.words, greatest: greatest.words, tie }
    }

    /// The same rows, to be read before others whose bounds are alike.
    pub fn preferred(mut self, order: Order) -> Candidate {
        let mut rest = &self.least[..];
        if order.keys.iter().all(|key| KeyPart::of(key).read(&mut rest).is_some()) {
            self.least.truncate(self.least.len() - rest.len());
        }
        self
    }

    /// Whether every row's key is less than `key`, and than any key that starts so.
    pub fn is_before(&self, key: &[u64]) -> bool {
        self.greatest[..] < key[..key.len().min(self.greatest.len())]
    }

    /// Whether the rows are stored in the sort's order.
    pub fn is_in_order(&self) -> bool {
        self.tie.is_some()
    }

    /// How many rows are stored, if that is known.
    pub fn stored_rows(&self) -> Option<u64> {
        match &self.window {
            Some(window) => Some(window.end - window.start),
            None => self.source.slice.file.as_ref()?.rows.filter(|_| self.source.has_positions()),
        }
    }

    /// What part of its slice it is.
    pub fn fraction(&self) -> f64 {
        let file_rows = self.source.slice.file.as_ref().and_then(|file| file.rows);
        let rows = self.stored_rows().zip(file_rows).filter(|(own, all)| own < all);
        rows.map_or(1.0, |(own, all)| own as f64 / all as f64)
    }

    /// About how many bytes it takes in storage.
    pub fn stored_bytes(&self) -> f64 {
        self.source.slice.size() as f64 * self.fraction()
    }

    /// Roughly the memory that it holds.
    pub fn memory_size(&self) -> usize {
        size_of::<Candidate>() + self.source.slice.memory_size() + 16 * self.least.len() + 8 * self.greatest.len()
    }

    /// What orders candidates: the one that may hold the first row comes first.
    pub fn rank(&self) -> (&[u64], i64) {
        (&self.least, self.source.hash)
    }

    /// What to read of it for the rows from the key `start` on. If they are in order, `most_rows` of them suffice.
    pub fn part(&self, start: &[u64], most_rows: Option<u64>) -> Part {
        let mut window = self.window.clone();
        if let Some(tie) = &self.tie {
            let all = window.clone().unwrap_or(0..self.stored_rows().unwrap_or(MOST_ROWS));
            let start_id = start.strip_prefix(&tie[..]).and_then(|mut rest| row_id_part().read(&mut rest)?.as_int());
            let position = start_id.and_then(|id| u64::try_from(id.checked_sub(self.source.hash)?).ok());

            let first = position.unwrap_or(0).clamp(all.start, all.end);
            // The row at the start itself is read too, to be counted as a tie.
            let end = most_rows.map_or(all.end, |rows| first.saturating_add(rows).saturating_add(1).min(all.end));
            if (first..end) != all {
                window = Some(first..end);
            }
        }
        Part { slice: self.source.slice.clone(), window }
    }
}

/// Reversed, so that a heap gives the least rank first.
impl Ord for Candidate {
    fn cmp(&self, other: &Candidate) -> Ordering {
        other.rank().cmp(&self.rank())
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Candidate) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Candidate {
    fn eq(&self, other: &Candidate) -> bool {
        self.rank() == other.rank()
    }
}

impl Eq for Candidate {}

/// The last part of every key of a table's rows.
pub fn row_id_part() -> KeyPart {
    KeyPart::ascending(&Type::Long)
}

/// The start of a key, made of a bound for each part up to the first that has none.
#[derive(Default)]
struct KeyBound {
    words: Vec<u64>,
    is_open: bool,
}

impl KeyBound {
    fn extend(&mut self, part: &KeyPart, bound: Option<Value>) {
        self.is_open = self.is_open || !bound.is_some_and(|bound| part.write(&bound, &mut self.words));
    }
}

/// What a key may be: a column's bounds, or the value of an expression whose columns have one value each.
fn key_bounds(key: &OrderKey, schema: &Schema, bounds_of: &dyn Fn(i32) -> Bounds) -> Bounds {
    let expression = &key.expression;
    if let Some(id) = expression.as_column() {
        let bounds = bounds_of(id);
        return Bounds { may_be_nan: bounds.may_be_nan && expression.ty().is_float(), ..bounds };
    }

    let constant = |id: i32| sole_value(bounds_of(id), &schema.field(id)?.ty);
    if expression.columns().into_iter().all(|id| constant(id).is_some())
        && let Ok(value) = expression.to_value(&|id| constant(id).unwrap_or_default())
        // A zero may be of either sign, and some functions tell the two apart.
        && !expression.columns().into_iter().any(|id| constant(id) == Some(Value::Float(0.0)))
    {
        return Bounds::exactly(&value);
    }
    Bounds { may_be_nan: expression.ty().is_float(), ..Bounds::UNKNOWN }
}

/// A value that no row comes before in this order; `None` if none is known.
fn first_value(bounds: &Bounds, descending: bool, nulls_first: bool) -> Option<Value> {
    let nan = Value::Float(f64::NAN);
    match bounds {
        Bounds { may_be_null: true, .. } if nulls_first => Some(Value::Null),
        Bounds { may_be_nan: true, .. } if descending => Some(nan),
        Bounds { may_be_ordinary: true, max, .. } if descending => max.clone(),
        Bounds { may_be_ordinary: true, min, .. } => min.clone(),
        Bounds { may_be_nan: true, .. } => Some(nan),
        _ => Some(Value::Null),
    }
}
