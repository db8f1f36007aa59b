//! Finds savepoints by name.

use super::instant::Instant;
use super::instant_reader;
use super::timeline::Timeline;
use crate::err;
use crate::error::Result;
use crate::io::Io;

/// Each savepoint with its name: the one that we gave it, or else its commit's time.
pub async fn named_savepoints<'a>(io: &Io, timeline: &'a Timeline) -> Result<Vec<(String, &'a Instant)>> {
    let savepoints = timeline.savepoints();
    let bodies = instant_reader::read_all(io, &savepoints).await?;

    let mut named = Vec::new();
    for (savepoint, body) in savepoints.into_iter().zip(bodies) {
        let name = body.name.as_ref().unwrap_or(&savepoint.time);
        named.push((name.clone(), savepoint));
    }
    Ok(named)
}

/// By its name, or else by its commit's time.
pub async fn find_savepoint<'a>(io: &Io, timeline: &'a Timeline, name: &str) -> Result<&'a Instant> {
    let savepoints = named_savepoints(io, timeline).await?;
    let named = savepoints.iter().find(|(known, _)| known == name);
    let found = named.or(savepoints.iter().find(|(_, savepoint)| savepoint.time == name));
    found.map(|(_, savepoint)| *savepoint).ok_or_else(|| err!(NotFound, "the table has no savepoint \"{name}\""))
}
