//! What is known of a column's values without reading them. Whatever is unknown stays possible.

use super::Value;

/// What some rows may hold in one column.
#[derive(Clone, Debug, PartialEq)]
pub struct Bounds {
    /// At most every ordinary value: one that is neither null nor NaN.
    pub min: Option<Value>,
    /// At least every ordinary value.
    pub max: Option<Value>,
    pub may_be_ordinary: bool,
    pub may_be_null: bool,
    /// Matters for float columns only.
    pub may_be_nan: bool,
}

/// Bounds by field id.
pub type ColumnBounds = Vec<(i32, Bounds)>;

/// What a format vouches for in one top-level column of a file, over all the rows that are stored.
#[derive(Clone, Debug, PartialEq)]
pub struct ExactStats {
    pub id: i32,
    /// The least and the greatest ordinary value themselves, as opposed to bounds on them.
    pub range: Option<(Value, Value)>,
    pub nulls: Option<u64>,
}

impl ExactStats {
    /// From bounds that are as they were recorded. Only those of numbers and times count, as writers cut the others.
    pub fn new(id: i32, bounds: &Bounds, nulls: Option<u64>) -> ExactStats {
        let range = bounds.min.clone().zip(bounds.max.clone()).filter(|(min, _)| min.as_bytes().is_none());
        ExactStats { id, range, nulls }
    }
}

impl Bounds {
    /// Allows every value.
    pub const UNKNOWN: Bounds =
        Bounds { min: None, max: None, may_be_ordinary: true, may_be_null: true, may_be_nan: true };

    /// From statistics, any of which may be missing. Inverted or NaN bounds are ignored.
    pub fn new(
        min: Option<Value>,
        max: Option<Value>,
        rows: Option<u64>,
        nulls: Option<u64>,
        nans: Option<u64>,
    ) -> Bounds {
        let min = min.filter(|value| !value.is_null());
        let max = max.filter(|value| !value.is_null());
        let inverted = min.as_ref().zip(max.as_ref()).is_some_and(|(min, max)| min.order(max).is_gt());
        let usable = !inverted && !min.iter().chain(&max).any(Value::is_nan);
        // A count that says "all null" beside a bound contradicts itself.
        let all_null = rows.is_some() && nulls == rows && min.is_none() && max.is_none();
        Bounds {
            min: min.filter(|_| usable),
            max: max.filter(|_| usable),
            may_be_ordinary: !all_null,
            may_be_null: nulls != Some(0),
            may_be_nan: !all_null && nans != Some(0),
        }
    }

    /// Every row has this value.
    pub fn exactly(value: &Value) -> Bounds {
        let ordinary = (!value.is_null() && !value.is_nan()).then(|| value.clone());
        Bounds {
            may_be_ordinary: ordinary.is_some(),
            may_be_null: value.is_null(),
            may_be_nan: value.is_nan(),
            min: ordinary.clone(),
            max: ordinary,
        }
    }

    /// An upper bound for every string that starts with `prefix`. UTF-8 never holds the byte 0xFF.
    pub fn above_prefix(prefix: &str) -> Value {
        Value::Bytes([prefix.as_bytes(), &[0xff]].concat())
    }

    /// Adds a second piece of evidence about the same rows.
    pub fn narrow(&mut self, other: &Bounds) {
        if other.min.as_ref().is_some_and(|new| self.min.as_ref().is_none_or(|old| new.order(old).is_gt())) {
            self.min.clone_from(&other.min);
        }
        if other.max.as_ref().is_some_and(|new| self.max.as_ref().is_none_or(|old| new.order(old).is_lt())) {
            self.max.clone_from(&other.max);
        }
        self.may_be_ordinary &= other.may_be_ordinary;
        self.may_be_null &= other.may_be_null;
        self.may_be_nan &= other.may_be_nan;
    }

    /// Extends these bounds over more rows.
    pub fn widen(&mut self, other: &Bounds) {
        if !self.may_be_ordinary {
            self.min.clone_from(&other.min);
            self.max.clone_from(&other.max);
        } else if other.may_be_ordinary {
            self.min = self.min.take().zip(other.min.clone()).map(|(a, b)| std::cmp::min_by(a, b, Value::order));
            self.max = self.max.take().zip(other.max.clone()).map(|(a, b)| std::cmp::max_by(a, b, Value::order));
        }
        self.may_be_ordinary |= other.may_be_ordinary;
        self.may_be_null |= other.may_be_null;
        self.may_be_nan |= other.may_be_nan;
    }
}
