//! Commits an earlier state as the newest: it removes the slices that came since, and brings back those that went.

use std::collections::HashSet;
use std::rc::Rc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};

use crate::commit::{Change, Fingerprint, StagedCommit};
use crate::error::{Code, Result};
use crate::format::{Definition, Operation, Selection, Snapshot, TableView};
use crate::io::{Io, Reservation, Share};
use crate::model::{Overlay, Slice};
use crate::query::Point;
use crate::write::{Fitter, OutputKind, Rules};
use crate::{bail, err};

/// What one takes in a hash set that is about half full.
const FINGERPRINT_BYTES: usize = 2 * size_of::<Fingerprint>();

/// The change that `restore` commits.
pub struct Restore {
    at: Point,
    /// Found once, so that a timestamp or a ref means the same version in every attempt.
    earlier: Option<Rc<dyn Snapshot>>,
}

impl Restore {
    /// Goes back to the version at this point.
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

    async fn stage(&mut self, table: &TableView, staged: &mut StagedCommit) -> Result<()> {
        let earlier = table.with(self.earlier.as_ref().unwrap_or(&table.snapshot));
        let mut memory = table.io.reservation("the files that a restore compares");

        // Of the files that both versions have, only fingerprints are kept.
        let wanted = Listed::of(&earlier, &HashSet::new(), table.io.share(Share::ChangedFiles), &mut memory).await?;
        let live = Listed::of(table, &wanted.fingerprints, usize::MAX, &mut memory).await?;
        let going = live.others.unwrap_or_default();
        let returning = match wanted.others {
            Some(all) => all.into_iter().filter(|slice| !live.fingerprints.contains(&Fingerprint::of(slice))).collect(),
            None if wanted.fingerprints.is_subset(&live.fingerprints) => Vec::new(),
            None => {
                drop(wanted.fingerprints);
                memory.resize(FINGERPRINT_BYTES * live.fingerprints.len() + memory_of(&going))?;
                Listed::of(&earlier, &live.fingerprints, usize::MAX, &mut memory).await?.others.unwrap_or_default()
            }
        };
        memory.resize(FINGERPRINT_BYTES * live.fingerprints.len() + memory_of(&going) + memory_of(&returning))?;
        staged.reads.require_fingerprints(Selection::default(), live.fingerprints);
        require_files(&table.io, &returning).await?;

        staged.changes.rows_removed = table.live_rows(&going).await?;
        staged.changes.rows_added = earlier.live_rows(&returning).await?;
        staged.changes.removed = going;
        if !staged.adopts_files {
            return copy_rows(&earlier, returning, staged).await;
        }
        staged.changes.adopted = returning;
        Ok(())
    }
}

/// The slices of one version.
struct Listed {
    fingerprints: HashSet<Fingerprint>,
    /// Those that were not known, unless they outgrew their room.
    others: Option<Vec<Rc<Slice>>>,
}

impl Listed {
    async fn of(
        table: &TableView,
        known: &HashSet<Fingerprint>,
        room: usize,
        memory: &mut Reservation,
    ) -> Result<Listed> {
        let mut listed = Listed { fingerprints: HashSet::new(), others: Some(Vec::new()) };
        let mut held_bytes = 0;
        let mut slices = table.slices(Selection::default());
        while let Some(slice) = slices.try_next().await? {
            let bytes = slice.memory_size();
            table.io.pace(bytes).await?;
            memory.grow(FINGERPRINT_BYTES)?;
            let fingerprint = Fingerprint::of(&slice);
            listed.fingerprints.insert(fingerprint);

            let Some(others) = listed.others.as_mut().filter(|_| !known.contains(&fingerprint)) else { continue };
            if held_bytes + bytes > room {
                listed.others = None;
                memory.resize(memory.bytes() - held_bytes)?;
                continue;
            }
            memory.grow(bytes)?;
            held_bytes += bytes;
            others.push(Rc::new(slice));
        }
        Ok(listed)
    }
}

fn memory_of(slices: &[Rc<Slice>]) -> usize {
    slices.iter().map(|slice| slice.memory_size()).sum()
}

/// An old version's metadata can outlive its files.
async fn require_files(io: &Io, slices: &[Rc<Slice>]) -> Result<()> {
    let mut paths = HashSet::new();
    for slice in slices {
        paths.extend(slice.file.iter().map(|file| file.path.as_str()));
        paths.extend(slice.overlays.iter().flat_map(Overlay::paths));
    }

    let probe = async |path: &str| match io.get_range(path, 0..1).await {
        Err(error) if error.code() == Code::NotFound => {
            bail!(NotFound, "that version cannot be brought back: a vacuum has removed its file {path}")
        }
        found => found.map(drop),
    };
    stream::iter(paths).map(&probe).buffer_unordered(64).try_collect().await
}

/// Writes the rows of slices of `source` to new files. Columns are matched by name, since a format that cannot adopt
/// files may number its columns anew in each version.
pub async fn copy_rows(source: &TableView, slices: Vec<Rc<Slice>>, staged: &mut StagedCommit) -> Result<()> {
    let rules = Rules::new(&staged.layout)?;
    let mut fitter = Fitter::new(&staged.layout.schema);
    let misfit = |error| err!(SchemaMismatch, "that version's rows do not fit today's columns: {error}");

    let visible: Vec<i32> = source.schema().visible().map(|field| field.id).collect();
    let mut batches = source.read_each(slices, source.schema().select(&visible).into(), Rc::default());
    while let Some(batch) = batches.try_next().await? {
        let Some(batch) = batch else { continue };
        let fitted = fitter.fit_batch(&batch).map_err(misfit)?;
        let checked = rules.apply(fitted, Some(0), None).map_err(misfit)?;
        staged.writer.write(OutputKind::New, &checked).await?;
    }
    Ok(())
}
