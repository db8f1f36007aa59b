//! The file groups that another engine's pending table services are going to rewrite.

use futures::try_join;

use crate::bail;
use crate::error::Result;
use crate::format::hudi::file_group::{FileGroupIds, FileSlice};
use crate::format::hudi::instant::Action;
use crate::format::hudi::instant_reader;
use crate::format::hudi::timeline::Timeline;
use crate::io::Io;

/// The plans of the pending clusterings and compactions on a timeline.
#[derive(Default)]
pub struct Planned {
    clustering: FileGroupIds,
    /// Each compaction's time, and its groups.
    compactions: Vec<(String, FileGroupIds)>,
}

impl Planned {
    /// Reads the plans, but for that of the instant `own_time`.
    pub async fn load(io: &Io, timeline: &Timeline, own_time: &str) -> Result<Planned> {
        let pending = timeline.of_action(Action::Compaction).filter(|compaction| compaction.time != own_time);
        let pending = Vec::from_iter(pending);
        let replacing = Vec::from_iter(timeline.of_action(Action::Replace));
        let mut clustering = FileGroupIds::default();
        let ((), plans) =
            try_join!(clustering.add_replaced(io, &replacing), instant_reader::read_remaining(io, &pending))?;

        let mut compactions = Vec::new();
        for (compaction, plan) in pending.iter().zip(plans) {
            let mut groups = FileGroupIds::default();
            groups.add(plan.as_ref().map_or(&[], |plan| &plan.replaced));
            compactions.push((compaction.time.clone(), groups));
        }
        Ok(Planned { clustering, compactions })
    }

    /// Refuses to replace the files of a group that is in a plan.
    pub fn check(&self, slice: &FileSlice) -> Result<()> {
        self.check_for_log(slice, "")
    }

    /// Refuses a log file of the instant of this time. A compaction that was planned before that instant leaves the log
    /// to the next file slice.
    pub fn check_for_log(&self, slice: &FileSlice, time: &str) -> Result<()> {
        let is_compacted =
            self.compactions.iter().any(|(planned_at, groups)| **planned_at > *time && groups.has(slice));
        if is_compacted || self.clustering.has(slice) {
            let service = if is_compacted { "compaction" } else { "clustering" };
            bail!(
                Conflict,
                "the file group {} is part of a pending {service}. Nothing was committed; write again when that has run",
                slice.group
            );
        }
        Ok(())
    }
}
