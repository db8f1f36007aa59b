//! Walks the outer levels of a JSON document as it arrives, and hands over the text of each value inside them.
//!
//! Only one value is in memory at a time. `serde_json` finds where it ends, and checks it.

use std::io::Write;

use bytes::{Buf, Bytes};
use flate2::write::MultiGzDecoder;
use futures::TryStreamExt;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{self, PIECE_BYTES};
use crate::error::Result;
use crate::io::{Io, Reservation};
use crate::limits::STREAMED_METADATA_BYTES;
use crate::read::Stream;
use crate::{bail, err};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The text that is taken in between two turns of the event loop.
const STEP_BYTES: usize = 64 << 10;

/// Enough to hold the table's UUID, wherever a known writer puts it.
pub const FIRST_BYTES: usize = 512;

/// A place in a document, which may be gzipped.
pub struct Cursor<'a> {
    io: &'a Io,
    parts: Stream<Bytes>,
    /// What is left of the current part.
    part: Bytes,
    inflater: Option<MultiGzDecoder<Vec<u8>>>,
    /// The document's first bytes as stored.
    pub first_bytes: Bytes,
    /// Text that has been taken in, of which the part from `at` on is unread.
    text: Vec<u8>,
    at: usize,
    /// All the text so far.
    length: u64,
    has_ended: bool,
    /// Whether the last thing read was an opening bracket, which no comma follows.
    is_at_start: bool,
    /// For a value of more than the usual size.
    held: Reservation,
}

impl<'a> Cursor<'a> {
    /// At the start of the document that `parts` make up.
    pub async fn new(io: &'a Io, mut parts: Stream<Bytes>) -> Result<Cursor<'a>> {
        let part = parts.try_next().await?.unwrap_or_default();
        let mut cursor = Cursor {
            io,
            parts,
            inflater: part.starts_with(&GZIP_MAGIC).then(|| MultiGzDecoder::new(Vec::new())),
            first_bytes: Bytes::copy_from_slice(&part[..part.len().min(FIRST_BYTES)]),
            part,
            text: Vec::new(),
            at: 0,
            length: 0,
            has_ended: false,
            is_at_start: true,
            held: io.reservation("a member of the table's metadata"),
        };

        cursor.fill(BYTE_ORDER_MARK.len()).await?;
        if cursor.text.starts_with(BYTE_ORDER_MARK) {
            cursor.at = BYTE_ORDER_MARK.len();
        }
        Ok(cursor)
    }

    /// Steps into an object.
    pub async fn enter_object(&mut self) -> Result<()> {
        self.expect(b'{').await?;
        self.is_at_start = true;
        Ok(())
    }

    /// The name of the object's next member, whose value comes next. After the last, it steps out of the object.
    pub async fn next_key(&mut self) -> Result<Option<String>> {
        if !self.has_more(b'}').await? {
            return Ok(None);
        }
        let key = serde_json::from_str(self.value().await?)?;
        self.expect(b':').await?;
        Ok(Some(key))
    }

    /// Calls `visit` with the text of each element of a list. A null has none.
    pub async fn each_element(&mut self, visit: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
        if self.peek().await? == Some(b'n') {
            return self.value().await.map(drop);
        }
        self.expect(b'[').await?;
        self.is_at_start = true;
        while self.has_more(b']').await? {
            visit(self.value().await?)?;
        }
        Ok(())
    }

    /// The text of the next value.
    pub async fn value(&mut self) -> Result<&str> {
        self.peek().await?;
        let length = loop {
            let unread = &self.text[self.at..];
            let value = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_slice(unread));
            // A number that reaches the end of the text may go on, and any error may be due to that end.
            match value.map(|value| value.get().len()) {
                Ok(length) if length < unread.len() || self.has_ended => break length,
                Err(error) if self.has_ended || (unread.len() > PIECE_BYTES && !error.is_eof()) => Err(error)?,
                _ => json::check_size(unread.len())?,
            }
            let wanted = (2 * unread.len()).clamp(1, PIECE_BYTES + 1);
            self.fill(wanted).await?;
        };
        json::check_size(length)?;

        self.at += length;
        str::from_utf8(&self.text[self.at - length..self.at]).map_err(|_| err!(Corrupt, "it is not UTF-8 text"))
    }

    /// Checks that only white space is left.
    pub async fn finish(&mut self) -> Result<()> {
        if self.peek().await?.is_some() {
            bail!(Corrupt, "invalid JSON: more text follows its end");
        }
        Ok(())
    }

    /// Passes the comma before the next item, or else the closing bracket.
    async fn has_more(&mut self, closing: u8) -> Result<bool> {
        let is_first = std::mem::take(&mut self.is_at_start);
        if self.peek().await? == Some(closing) {
            self.at += 1;
            return Ok(false);
        }
        if !is_first {
            self.expect(b',').await?;
        }
        Ok(true)
    }

    async fn expect(&mut self, wanted: u8) -> Result<()> {
        match self.peek().await? {
            Some(found) if found == wanted => self.at += 1,
            Some(_) => bail!(Corrupt, "invalid JSON: expected `{}`", char::from(wanted)),
            None => bail!(Corrupt, "invalid JSON: it is cut short"),
        }
        Ok(())
    }

    /// Passes white space, and gives the byte after it.
    async fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let mut unread = &self.text[self.at..];
            while let [b' ' | b'\n' | b'\r' | b'\t', rest @ ..] = unread {
                unread = rest;
            }
            self.at = self.text.len() - unread.len();
            if !unread.is_empty() || self.has_ended {
                return Ok(unread.first().copied());
            }
            self.fill(1).await?;
        }
    }

    /// Takes in text until `wanted` bytes are unread, or the document ends.
    async fn fill(&mut self, wanted: usize) -> Result<()> {
        self.text.drain(..std::mem::take(&mut self.at));
        if wanted > STEP_BYTES && wanted > self.held.bytes() {
            self.held.resize(wanted)?;
            self.text.reserve_exact(wanted + STEP_BYTES - self.text.len());
        }

        while self.text.len() < wanted && !self.has_ended {
            self.io.pause().await?;
            if self.part.is_empty() {
                // The old part is freed before another is asked for.
                self.part = Bytes::new();
                let next = self.parts.try_next().await?;
                self.has_ended = next.is_none();
                self.part = next.unwrap_or_default();
            }

            let before = self.text.len();
            self.take_step()?;
            self.length += (self.text.len() - before) as u64;
            if self.length > STREAMED_METADATA_BYTES {
                bail!(Limit, "it holds more than {} MB of text", STREAMED_METADATA_BYTES >> 20);
            }
        }
        Ok(())
    }

    /// Moves a little of the current part into the text.
    fn take_step(&mut self) -> Result<()> {
        let stored = &self.part[..self.part.len().min(STEP_BYTES)];
        let taken = match &mut self.inflater {
            None => {
                self.text.extend_from_slice(stored);
                stored.len()
            }
            Some(inflater) => {
                // One write inflates no more than fits the inflater's own small buffer.
                let taken = if self.has_ended { inflater.try_finish().map(|()| 0) } else { inflater.write(stored) };
                self.text.append(inflater.get_mut());
                match taken {
                    Ok(0) if !stored.is_empty() => bail!(Corrupt, "its gzip stream is damaged"),
                    taken => taken.map_err(|error| err!(Corrupt, "its gzip stream is damaged: {error}"))?,
                }
            }
        };
        self.part.advance(taken);
        Ok(())
    }
}
