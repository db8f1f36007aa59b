//! What a writer says of its commit: a message, and metadata such as who made it.

#[cfg(feature = "write")]
use crate::{bail, error::Result, limits};

use super::Properties;

/// Where a format has only a map of text for a commit, these keys keep the note apart from the format's own.
const MESSAGE_KEY: &str = "lakelet.message";
const METADATA_PREFIX: &str = "lakelet.metadata.";

/// The `message` and `metadata` of a write.
#[derive(Clone, Default)]
pub struct CommitNote {
    pub message: Option<String>,
    pub metadata: Properties,
}

impl CommitNote {
    /// Takes the note's entries out of a commit's map.
    pub fn take_from(entries: &mut Properties) -> CommitNote {
        let message = entries.remove(MESSAGE_KEY);
        let mut metadata = Properties::new();
        entries.retain(|key, value| {
            let Some(name) = key.strip_prefix(METADATA_PREFIX) else { return true };
            metadata.insert(name.to_owned(), std::mem::take(value));
            false
        });
        CommitNote { message, metadata }
    }

    /// The entries that [`CommitNote::take_from`] reads.
    #[cfg(feature = "write")]
    pub fn entries(&self) -> impl Iterator<Item = (String, String)> {
        let message = self.message.iter().map(|message| (MESSAGE_KEY.to_owned(), message.clone()));
        let metadata = self.metadata.iter().map(|(name, value)| (format!("{METADATA_PREFIX}{name}"), value.clone()));
        message.chain(metadata)
    }

    /// Every reader of the table downloads the note, for as long as its version is kept.
    #[cfg(feature = "write")]
    pub fn check_size(&self) -> Result<()> {
        let bytes: usize = self.entries().map(|(key, value)| key.len() + value.len()).sum();
        if bytes > limits::COMMIT_NOTE_BYTES {
            bail!(Limit, "message and metadata take {bytes} bytes; the limit is {}", limits::COMMIT_NOTE_BYTES);
        }
        Ok(())
    }
}
