//! Whether the files of a version are still there, or a clean may have deleted them.

use std::rc::Rc;

use super::identity::Identity;
use super::timeline::{Timeline, WriteState, expired};
use super::version::Version;
use crate::bail;
use crate::error::Result;
use crate::io::Io;

/// Refuses a version whose files a clean on `timeline` may have deleted.
pub async fn check_retained(io: &Io, version: &Version, timeline: &Timeline) -> Result<()> {
    let Some(last) = version.commits().last() else { return Ok(()) };
    if timeline.savepoints().iter().any(|savepoint| savepoint.time == last.time) {
        return Ok(());
    }
    let is_later = |oldest: &String| match version.timeline.state_of(oldest) {
        Some(WriteState::Completed(position)) => position >= version.count,
        Some(WriteState::Pending) => true,
        None => last.time < *oldest,
    };
    if let Some(oldest) = timeline.clean_targets(io, &last.time).await?.into_iter().rfind(is_later) {
        return Err(expired(&last.time, &oldest));
    }
    Ok(())
}

/// As [`check_retained`], on the timeline as it is now: a handle may outlive its version.
pub async fn check_still_retained(io: &Io, version: &Version) -> Result<()> {
    let Some(time) = version.time() else { return Ok(()) };
    let now = Timeline::list(io, version.config().clone(), Some(time)).await?;
    if now.position(time).is_some() {
        return check_retained(io, version, &now).await;
    }
    let now = Rc::new(version.timeline.reload(io).await?);
    Identity::of(version).check(io, &now).await?;
    check_retained(io, version, &now).await?;
    let is_archived = now.has_archive && *time < *now.start;
    if now.position(time).is_none() && !is_archived {
        bail!(NotFound, "version {time} has expired and been cleaned, or was rolled back");
    }
    Ok(())
}
