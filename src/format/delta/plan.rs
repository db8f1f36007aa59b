//! Lists the live files of a version, and skips those that partition values or statistics rule out.

use std::rc::Rc;

use futures::stream::{LocalBoxStream, TryStreamExt};

use super::actions::{Action, FileAction};
use super::files;
use super::log::checkpoint::{ADD, Projection};
use super::snapshot::DeltaSnapshot;
use super::stats::{FileStats, StatsReader};
use super::time_partitions::TimePartition;
use crate::error::Result;
use crate::format::Selection;
use crate::io::Io;
use crate::model::{Bounds, Slice};
use crate::read::generate;

/// The slices that `selection` keeps, those of the newest commit first.
pub fn slices(snapshot: Rc<DeltaSnapshot>, io: Io, selection: Selection) -> LocalBoxStream<'static, Result<Slice>> {
    generate(|out| async move {
        let stats = StatsReader::new(&snapshot.table.schema, selection.predicate.columns());
        let projection = Projection { columns: vec![ADD], stats_columns: Some(stats.stored_names()) };
        let mut batches = snapshot.replay(&io, projection);

        while let Some(actions) = batches.try_next().await? {
            let mut skipped = 0;
            for action in actions {
                let Action::Add(file) = action else { continue };
                match slice_if_kept(&snapshot, file, &selection, &stats)? {
                    Some(slice) => {
                        // The caller may stop at this slice, so the count must be up to date.
                        io.metrics().files_skipped += std::mem::take(&mut skipped);
                        out.emit(slice).await;
                    }
                    None => skipped += 1,
                }
            }
            io.metrics().files_skipped += skipped;
        }
        Ok(())
    })
}

fn slice_if_kept(
    snapshot: &DeltaSnapshot,
    file: FileAction,
    selection: &Selection,
    stats: &StatsReader,
) -> Result<Option<Slice>> {
    // Partition values cost less to read than statistics, so they are tried first.
    let mut slice = files::partition_slice(&file, &snapshot.table.partitioning)?;
    if !selection.keeps(&slice) {
        return Ok(None);
    }

    let FileStats { rows, bounds, exact } = stats.read(file.stats.as_deref().unwrap_or("{}"));
    slice.bounds = bounds;
    slice.exact = exact;
    for partition in &snapshot.table.time_partitions {
        narrow_source_bounds(&mut slice, partition);
    }

    // A null count of zero rules no file out by itself: the file may lack the column. Its footer decides.
    if !selection.predicate.judge_slice(&slice).may_match() {
        for (_, bounds) in &mut slice.bounds {
            bounds.may_be_null = true;
        }
    }
    if !selection.keeps(&slice) {
        return Ok(None);
    }

    files::complete_slice(slice, &snapshot.log.root, file, rows).map(Some)
}

/// A file in the partition of one day holds only times of that day.
fn narrow_source_bounds(slice: &mut Slice, partition: &TimePartition) {
    let Some((_, bounds)) = slice.bounds.iter_mut().find(|(id, _)| *id == partition.source) else { return };
    let value = slice.constants.iter().find(|(id, _)| *id == partition.column);
    let implied = value.and_then(|(_, value)| partition.source_bounds(value));
    bounds.narrow(&implied.unwrap_or(Bounds::UNKNOWN));
}
