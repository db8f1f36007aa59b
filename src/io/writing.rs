//! Plain and conditional writes, and the proof that a store honours conditions.

use bytes::Bytes;
use futures::{FutureExt, join, poll};

use super::{Condition, Guarantee, Io, Tag, Written, path};
use crate::error::{Code, Error, Result};
use crate::{bail, err};

/// A forced vacuum can delete a probe's file between its two creates, so one bad verdict proves nothing.
const PROBES: usize = 3;

impl Io {
    /// Writes a file, over any that is there.
    pub(crate) async fn put(&self, path: &str, bytes: Bytes) -> Result<()> {
        match self.write(path, bytes, None).await? {
            Written::Done(_) => Ok(()),
            Written::Refused { .. } => bail!(Conflict, "the store refused to write {path}"),
            Written::Unknown(error) => Err(error),
        }
    }

    /// Writes a file if `condition` holds. An error means that nothing was written.
    pub async fn put_if(&self, path: &str, bytes: Bytes, condition: Condition) -> Result<Written> {
        if self.single_writer() {
            return self.put_alone(path, bytes, condition).await;
        }
        let guarantee = self.store()?.guarantee(&path::normalize(path));
        if matches!((&condition, guarantee), (Condition::Unchanged(_), Some(Guarantee::Create))) {
            return Err(ignores("If-Match", path));
        }
        self.write(path, bytes, Some(condition)).await
    }

    /// Whether the user has promised that nothing else writes to the table.
    pub(crate) fn single_writer(&self) -> bool {
        self.host.single_writer()
    }

    /// Refuses a store on which two writers could both win a commit.
    pub(crate) async fn require_conditions(&self, folder: &str) -> Result<()> {
        if self.single_writer() {
            return Ok(());
        }
        let folder = path::normalize(folder);
        let guarantee = match self.store()?.guarantee(&folder) {
            Some(known) => known,
            None => {
                let guarantee = self.find_guarantee(&folder).await?;
                self.host.store().remember_guarantee(&folder, guarantee);
                guarantee
            }
        };
        if guarantee == Guarantee::Nothing { Err(ignores("If-None-Match", &folder)) } else { Ok(()) }
    }

    async fn find_guarantee(&self, folder: &str) -> Result<Guarantee> {
        for _ in 0..PROBES {
            let scratch = path::join(folder, &format!(".lakelet-probe-{}", self.uuid()));
            let probed = self.probe(&scratch).await;
            self.discard(scratch).await;
            if !matches!(probed, Ok(Guarantee::Nothing)) {
                return probed;
            }
        }
        Ok(Guarantee::Nothing)
    }

    /// Creates a file, and then tries two writes to it that the store should refuse.
    async fn probe(&self, scratch: &str) -> Result<Guarantee> {
        let is_refused = async |condition| match self.write(scratch, Bytes::from_static(b"0"), Some(condition)).await {
            Ok(Written::Refused { .. }) => Ok(true),
            Ok(Written::Done(_)) => Ok(false),
            Err(error) if error.code() == Code::Unsupported => Ok(false),
            Ok(Written::Unknown(error)) | Err(error) => Err(error),
        };
        match self.write(scratch, Bytes::from_static(b"0"), Some(Condition::Absent)).await {
            // A store that takes no writes at all says so in its own words.
            Err(error) if error.code() == Code::Unsupported => {
                return self.put(scratch, Bytes::new()).await.map(|()| Guarantee::Nothing);
            }
            Ok(Written::Unknown(error)) | Err(error) => return Err(error),
            Ok(_) => {}
        }
        let stale = Tag { etag: Some(format!("\"{:032}\"", 0)), generation: Some("1".into()) };
        let (create, swap) = join!(is_refused(Condition::Absent), is_refused(Condition::Unchanged(stale)));
        Ok(match (create?, swap?) {
            (false, _) => Guarantee::Nothing,
            (true, false) => Guarantee::Create,
            (true, true) => Guarantee::CreateAndSwap,
        })
    }

    /// Starts a delete and does not wait for it.
    async fn discard(&self, path: String) {
        let host = self.host.shielded();
        // A scratch file that stays behind harms nothing.
        let mut request = async move { drop(host.store().delete(&path).await) }.boxed_local();
        if poll!(&mut request).is_pending() {
            self.call.background.borrow_mut().push(request);
        }
    }

    /// Even the only writer can hold a stale handle, so look first: the store may not.
    async fn put_alone(&self, path: &str, bytes: Bytes, condition: Condition) -> Result<Written> {
        let holds = match (&condition, self.find(path).await?) {
            (Condition::Absent, found) => found.is_none(),
            (Condition::Unchanged(tag), found) => found.is_some_and(|found| found.tag.is_none_or(|now| now == *tag)),
        };
        if !holds {
            return Ok(Written::Refused { maybe_ours: false });
        }
        match self.write(path, bytes.clone(), Some(condition)).await {
            Err(error) if error.code() == Code::Unsupported => self.write(path, bytes, None).await,
            written => written,
        }
    }

    async fn write(&self, path: &str, bytes: Bytes, condition: Option<Condition>) -> Result<Written> {
        self.store()?.write(&path::normalize(path), bytes, condition).await
    }
}

fn ignores(header: &str, path: &str) -> Error {
    err!(
        Unsupported,
        "the store at {path} does not honour conditional writes (the {header} precondition), so two writers could \
         overwrite each other's commits. If nothing else writes to this table, set storage.singleWriter"
    )
}
