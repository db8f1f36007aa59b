//! A file written as it is made: one request when it is small, else equal parts (R2 takes no others).

use std::collections::VecDeque;
use std::rc::Rc;
use std::task::Poll;

use bytes::Bytes;
use futures::future::LocalBoxFuture;
use futures::{FutureExt, poll};

use super::{Io, Multipart, path};
use crate::error::Result;

/// The least that S3 takes.
pub(super) const PART_BYTES: usize = 5 << 20;

/// A file on its way to the store. End it with `finish` or `abort`.
pub(crate) struct Upload {
    io: Io,
    path: String,
    /// Bytes that no part has taken yet.
    waiting: VecDeque<Bytes>,
    waiting_bytes: usize,
    size: u64,
    multipart: Option<Rc<dyn Multipart>>,
    parts: usize,
    /// The last part travels while the next is made.
    sending: Option<LocalBoxFuture<'static, Result<()>>>,
}

impl Io {
    /// Starts a file. No request is made until a part is full or the file ends.
    pub(crate) fn upload(&self, path: &str) -> Upload {
        Upload {
            io: self.clone(),
            path: path::normalize(path),
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            size: 0,
            multipart: None,
            parts: 0,
            sending: None,
        }
    }
}

impl Upload {
    /// Appends to the file, and sends the parts that this fills.
    pub(crate) async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.size += bytes.len() as u64;
        self.waiting_bytes += bytes.len();
        self.waiting.push_back(bytes);
        // Something always stays behind, so the last part is never empty.
        while self.waiting_bytes > PART_BYTES {
            self.send_part().await?;
        }
        Ok(())
    }

    /// Bytes held in memory, for the caller to charge to the budget: two parts at most.
    pub(crate) fn buffered(&self) -> usize {
        self.waiting_bytes + if self.sending.is_some() { PART_BYTES } else { 0 }
    }

    /// Gives the file's size. On failure no parts are left behind.
    pub(crate) async fn finish(mut self) -> Result<u64> {
        match self.send_rest().await {
            Ok(()) => Ok(self.size),
            Err(error) => {
                self.abort().await;
                Err(error)
            }
        }
    }

    /// Gives the file up, and discards its parts.
    pub(crate) async fn abort(mut self) {
        self.sending = None;
        if let Some(multipart) = self.multipart {
            multipart.abort().await;
        }
    }

    async fn send_rest(&mut self) -> Result<()> {
        let Some(multipart) = self.multipart.clone() else {
            let pieces = Vec::from(std::mem::take(&mut self.waiting));
            let whole = if let [only] = pieces.as_slice() { only.clone() } else { pieces.concat().into() };
            drop(pieces);
            return self.io.put(&self.path, whole).await;
        };
        self.send_part().await?;
        self.wait_for_part().await?;
        multipart.complete().await
    }

    async fn send_part(&mut self) -> Result<()> {
        self.wait_for_part().await?;
        let store = self.io.store()?;
        let multipart = match &self.multipart {
            Some(multipart) => multipart.clone(),
            None => self.multipart.insert(store.begin_multipart(&self.path).await?).clone(),
        };

        let index = self.parts;
        let pieces = self.take_part();
        self.parts += 1;

        // One poll starts the request.
        let mut sending = async move { multipart.put_part(index, pieces).await }.boxed_local();
        match poll!(&mut sending) {
            Poll::Ready(result) => return result,
            Poll::Pending => self.sending = Some(sending),
        }
        Ok(())
    }

    /// Waits for the part that is being sent, which frees its memory.
    pub(crate) async fn wait_for_part(&mut self) -> Result<()> {
        match self.sending.take() {
            Some(sending) => sending.await,
            None => Ok(()),
        }
    }

    fn take_part(&mut self) -> Vec<Bytes> {
        let mut pieces = Vec::new();
        let mut room = PART_BYTES;
        while room > 0
            && let Some(mut piece) = self.waiting.pop_front()
        {
            if piece.len() > room {
                self.waiting.push_front(piece.split_off(room));
            }
            room -= piece.len();
            self.waiting_bytes -= piece.len();
            pieces.push(piece);
        }
        pieces
    }
}
