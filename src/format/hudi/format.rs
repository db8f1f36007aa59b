//! Opens Hudi tables.

use std::rc::Rc;

use async_trait::async_trait;

use super::identity::Identity;
use super::state::HudiSnapshot;
use super::timeline::{ExpectedFormat, Timeline};
use super::{merge, tail};
use crate::bail;
use crate::error::Result;
use crate::format::{At, Format, HudiSettings, Settings, Snapshot};
use crate::io::{Io, path};
use crate::read::KeyedSource;

/// Apache Hudi, as a table format.
pub struct Hudi;

#[async_trait(?Send)]
impl Format for Hudi {
    fn root_end(&self, file: &str) -> Option<usize> {
        file.find("/.hoodie/")
    }

    async fn open(&self, io: &Io, location: &str, at: &At, settings: &Settings) -> Result<Option<Rc<dyn Snapshot>>> {
        match at {
            At::Pinned(pin) => {
                open(io, location, at, settings, Some(Identity::from_pin(pin)), ExpectedFormat::Hudi).await
            }
            _ => open(io, location, at, settings, None, ExpectedFormat::Any).await,
        }
    }

    async fn open_interrupted(
        &self,
        io: &Io,
        location: &str,
        at: &At,
        settings: &Settings,
    ) -> Result<Option<Rc<dyn Snapshot>>> {
        open(io, location, at, settings, None, ExpectedFormat::Hudi).await
    }

    async fn open_after(
        &self,
        io: &Io,
        location: &str,
        pin: &str,
        settings: &Settings,
    ) -> Result<Option<Rc<dyn Snapshot>>> {
        open(io, location, &At::Newest, settings, Some(Identity::from_pin(pin)), ExpectedFormat::Hudi).await
    }

    fn keyed_source(&self) -> Option<Rc<dyn KeyedSource>> {
        Some(Rc::new(merge::LogSource))
    }
}

/// Loads the table at `location`. With `known`, it must be that very table.
async fn open(
    io: &Io,
    location: &str,
    at: &At,
    settings: &Settings,
    known: Option<Identity>,
    expected_format: ExpectedFormat,
) -> Result<Option<Rc<dyn Snapshot>>> {
    let root = path::normalize(location);
    let settings = checked_settings(io, settings)?;
    // Where table versions 8 and 9 keep the timeline by default.
    let likely_folder = path::join(&root, ".hoodie/timeline");

    let Some(timeline) = Timeline::load(io, &root, &settings, &likely_folder, expected_format).await? else {
        return Ok(None);
    };
    Ok(Some(HudiSnapshot::open(io, tail::remember(io, timeline), at, known.as_ref()).await?))
}

/// The caller's Hudi settings, once they have been checked.
pub fn checked_settings(io: &Io, settings: &Settings) -> Result<HudiSettings> {
    if let Some(zone) = &settings.hudi.timeline_zone
        && io.zone_offset_ms(zone, 0).is_none()
    {
        bail!(InvalidArgument, "hudi.timelineZone: \"{zone}\" is no IANA time zone");
    }
    Ok(settings.hudi.clone())
}
