//! Keeps a late change from bringing a deleted row back.
//!
//! A stored row turns an older change away by its ordering value, but a deleted one has left nothing to
//! compare with. Keeping its key would defeat an erasure. So the table keeps one value, the greatest ordering
//! value of any delete. A row for an absent key that is older than that may or may not have been deleted.

use futures::future::try_join_all;
use serde::Deserialize;

use super::winners::{Winner, Winners};
use crate::commit::StagedCommit;
use crate::err;
use crate::error::{Error, Result};
use crate::format::TableView;
use crate::model::{Field, Matching, Type, Value};

/// Text is compared by this many 64-bit words of its start, which hold any timestamp or log position.
const TEXT_WORDS: usize = 5;

/// What to do with a row whose key is not stored, and which is older than a delete that the table has had.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum WhenLate {
    /// Take it for a deleted row that has come again.
    Ignore,
    /// Take it for a new row.
    Insert,
}

/// An ordering value as numbers that compare as it does, since a table keeps marks only as numbers.
type Words = Vec<i64>;

/// The greatest ordering value of the table's deletes.
pub struct DeleteWatermark {
    column: String,
    words: Vec<StoredWord>,
}

/// One word of the watermark, which the table keeps as a mark.
struct StoredWord {
    name: String,
    /// `None` if there has been no delete.
    value: Option<i64>,
}

impl DeleteWatermark {
    /// `None` without an ordering column.
    pub async fn read(table: &TableView, ranking: Option<&Field>) -> Result<Option<DeleteWatermark>> {
        let Some(field) = ranking else { return Ok(None) };
        // Whichever of the two outlasts a renaming.
        let column = match table.schema().matching {
            Matching::ById => field.id.to_string(),
            _ => field.stored_name().to_owned(),
        };

        let read_word = async |index: usize| -> Result<StoredWord> {
            let name = format!("lakelet.deletedThrough.{column}.{index}");
            let value = table.snapshot.app_version(&table.io, &name).await?;
            Ok(StoredWord { name, value })
        };
        let words = try_join_all((0..word_count(&field.ty)).map(read_word)).await?;
        Ok(Some(DeleteWatermark { column: field.name.clone(), words }))
    }

    /// Deals with the late rows, and raises the watermark to this upsert's own deletes.
    pub fn apply(self, winners: &mut Winners, when_late: Option<WhenLate>, staged: &mut StagedCommit) -> Result<()> {
        let rows = winners.rows;
        let watermark: Option<Words> = self.words.iter().map(|word| word.value).collect();
        let words = |winner: &Winner| words_of(&winner.rank, self.words.len());
        let is_new = |winner: &Winner| !winner.is_stored() && !rows.deletes(winner.at);
        let is_late = |winner: &Winner| is_new(winner) && words(winner).is_some_and(|own| Some(own) < watermark);
        let all = || winners.by_identity.values();

        let newest_delete = all().filter(|winner| rows.deletes(winner.at)).filter_map(words).max();
        let raised = newest_delete.filter(|newest| Some(newest) > watermark.as_ref());
        let relies_on_watermark = raised.is_some() || (when_late != Some(WhenLate::Insert) && all().any(is_new));
        if relies_on_watermark {
            for word in &self.words {
                staged.reads.require_mark(word.name.clone(), word.value);
            }
        }
        for (word, value) in self.words.iter().zip(raised.unwrap_or_default()) {
            staged.changes.marks.push((word.name.clone(), value));
        }

        match when_late {
            Some(WhenLate::Insert) => {}
            Some(WhenLate::Ignore) => winners.by_identity.retain(|_, winner| !is_late(winner)),
            None => {
                let late_rows = all().filter(|winner| is_late(winner)).map(|late| rows.number(late.at));
                if let Some(number) = late_rows.min() {
                    return Err(self.refuse_late(number));
                }
            }
        }
        Ok(())
    }

    fn refuse_late(&self, number: u64) -> Error {
        err!(
            InvalidArgument,
            "Row {number}, column \"{}\": its key is not stored, and it is older than a delete that the table has \
             had, so it may be a deleted row coming back. If changes arrive in order but may repeat, pass \
             whenLate: 'ignore'. If they are in order only for each key, pass whenLate: 'insert'",
            self.column
        )
    }
}

fn word_count(ty: &Type) -> usize {
    match ty {
        Type::String | Type::Binary | Type::Uuid | Type::Fixed(_) => TEXT_WORDS,
        Type::Decimal { .. } | Type::Timestamp { .. } => 2,
        _ => 1,
    }
}

/// `None` for null, which has no place in a log.
fn words_of(rank: &Value, count: usize) -> Option<Words> {
    // Flipping the top bit makes signed numbers compare as the unsigned ones did.
    let signed = |bits: u64| bits.cast_signed() ^ i64::MIN;
    Some(match rank {
        Value::Bool(flag) => vec![i64::from(*flag)],
        Value::Int(number) | Value::Time(number) => vec![*number],
        Value::Date(days) => vec![i64::from(*days)],
        Value::Float(number) if number.is_nan() => vec![i64::MAX],
        // The bits of a float's magnitude rise with it.
        Value::Float(number) => vec![number.abs().to_bits().cast_signed() * if *number < 0.0 { -1 } else { 1 }],
        Value::Decimal(number, _) | Value::Timestamp(number) => vec![(*number >> 64) as i64, signed(*number as u64)],
        _ => {
            let mut bytes = rank.as_bytes()?.iter().copied();
            let mut next_word = || signed(u64::from_be_bytes(std::array::from_fn(|_| bytes.next().unwrap_or(0))));
            (0..count).map(|_| next_word()).collect()
        }
    })
}
