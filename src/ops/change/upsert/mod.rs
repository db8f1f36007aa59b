//! Merges rows by key. The new rows are held in memory; of the table, only keys are read, and the
//! slices in which a row changes.

mod keys;
mod late;
mod matched;
mod rows;
mod winners;

use async_trait::async_trait;
use futures::try_join;
use serde::Deserialize;

use crate::commit::{Change, Draft};
use crate::error::Result;
use crate::format::{Definition, Operation, Table};
use crate::io::Io;
use crate::rewrite::Rewriter;
use crate::write::{Rules, Source};
use keys::Keying;
use late::{DeleteMark, WhenLate};
use matched::{Merger, WhenMatched};
use rows::NewRows;
use winners::Winners;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Arguments {
    on: Option<Vec<String>>,
    order_by: Option<String>,
    delete_where: Option<String>,
    when_matched: Option<WhenMatched>,
    when_late: Option<WhenLate>,
}

pub struct Upsert {
    source: Source,
    arguments: Arguments,
}

impl Upsert {
    pub fn new(io: &Io, arguments: Arguments) -> Upsert {
        Upsert { source: Source::new(io), arguments }
    }
}

#[async_trait(?Send)]
impl Change for Upsert {
    async fn declare(&mut self, _: &Table) -> Result<(Operation, Option<Definition>)> {
        Ok((Operation::Upsert, None))
    }

    async fn stage(&mut self, table: &Table, draft: &mut Draft) -> Result<()> {
        let arguments = &self.arguments;
        let layout = draft.layout.clone();
        let rules = Rules::new(&layout)?;
        let keying = Keying::new(table, &layout.schema, arguments)?;
        let rows = NewRows::receive(table, &mut self.source, &layout.schema, &rules, arguments).await?;
        if rows.is_empty() {
            return Ok(());
        }

        let mut winners = Winners::choose(&table.io, &rows, keying)?;
        let mark = DeleteMark::read(table, winners.ranking());
        let (changing, mark) = try_join!(winners.find_stored(table, &mut draft.reads), mark)?;
        if let Some(mark) = mark {
            mark.apply(&mut winners, arguments.when_late, draft)?;
        }

        let merger = Merger::new(&winners, &layout, &rules, arguments.when_matched)?;
        let mut rewriter = Rewriter::new(table, draft, !changing.is_empty());
        for batch in merger.inserts() {
            rewriter.insert(&batch?).await?;
        }
        rewriter.rewrite(changing, &|batch| merger.edit(batch)).await?;
        rewriter.fill_small_slices().await
    }

    fn restart(&mut self) -> bool {
        self.source.rewind()
    }
}
