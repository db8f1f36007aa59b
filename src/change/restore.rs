//! Commits an earlier state as the newest: it removes the slices that came since, and brings back those that went.

use std::collections::HashSet;
use std::rc::Rc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};

use crate::commit::{Change, Draft};
use crate::error::{Code, Result};
use crate::format::{Definition, Operation, Selection, Snapshot, TableView};
use crate::io::Io;
use crate::model::{Overlay, Slice};
use crate::query::Point;
use crate::write::{Fitter, Lane, Rules};
use crate::{bail, err};

pub struct Restore {
    at: Point,
    /// Found once, so that a timestamp or a ref means the same version in every attempt.
    earlier: Option<Rc<dyn Snapshot>>,
}

impl Restore {
    pub fn new(at: Point) -> Restore {
        Restore { at, earlier: None }
    }
}

#[async_trait(?Send)]
impl Change for Restore {
    async fn declare(&mut self, table: &TableView) -> Result<(Operation, Option<Definition>)> {
        let earlier = match self.earlier.take() {
            Some(earlier) => earlier,
            None => table.snapshot.clone().at(&table.io, &self.at.to_at()?).await?,
        };
        Ok((Operation::Restore(self.earlier.insert(earlier).clone()), None))
    }

    async fn stage(&mut self, table: &TableView, draft: &mut Draft) -> Result<()> {
        let (now, then) = (table, table.with(self.earlier.as_ref().unwrap_or(&table.snapshot)));
        let all = Selection::default();
        let (live, wanted) = (now.plan(&all).await?, then.plan(&all).await?);
        draft.reads.require_exactly(all, &live.slices);
        let (going, returning) = (lacking(&live.slices, &wanted.slices), lacking(&wanted.slices, &live.slices));
        require_files(&table.io, &returning).await?;
        draft.changes.rows_removed = now.live_rows(&going).await?;
        draft.changes.rows_added = then.live_rows(&returning).await?;
        draft.changes.removed = going;
        if !draft.adopts_files {
            return copy_rows(&then, returning, draft).await;
        }
        draft.changes.adopted = returning;
        Ok(())
    }
}

/// Those of `slices` that are not among `others`.
fn lacking(slices: &[Rc<Slice>], others: &[Rc<Slice>]) -> Vec<Rc<Slice>> {
    let known: HashSet<String> = others.iter().map(|slice| slice.identity()).collect();
    slices.iter().filter(|slice| !known.contains(&slice.identity())).cloned().collect()
}

/// An old version's metadata can outlive its files.
async fn require_files(io: &Io, slices: &[Rc<Slice>]) -> Result<()> {
    let mut paths = HashSet::new();
    for slice in slices {
        paths.extend(slice.file.iter().map(|file| file.path.as_str()));
        paths.extend(slice.overlays.iter().flat_map(Overlay::paths));
    }
    let look = async |path: &str| match io.get_range(path, 0..1).await {
        Err(error) if error.code() == Code::NotFound => {
            bail!(NotFound, "that version cannot be brought back: a vacuum has removed its file {path}")
        }
        found => found.map(drop),
    };
    stream::iter(paths).map(&look).buffer_unordered(64).try_collect().await
}

/// By name, since a format that cannot adopt files may number its columns anew in each version.
pub async fn copy_rows(then: &TableView, slices: Vec<Rc<Slice>>, draft: &mut Draft) -> Result<()> {
    let (rules, mut fitter) = (Rules::new(&draft.layout)?, Fitter::new(&draft.layout.schema));
    let visible: Vec<i32> = then.schema().visible().map(|field| field.id).collect();
    let mut batches = then.read_each(slices, then.schema().select(&visible).into(), Rc::default());
    let misfit = |error| err!(SchemaMismatch, "that version's rows do not fit today's columns: {error}");
    while let Some(batch) = batches.try_next().await? {
        let Some(batch) = batch else { continue };
        let fitted = fitter.fit_batch(&batch).and_then(|batch| rules.apply(batch, Some(0), None)).map_err(misfit)?;
        draft.writer.write(Lane::New, &fitted).await?;
    }
    Ok(())
}
