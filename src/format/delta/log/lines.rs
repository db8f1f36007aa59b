//! Parses a JSON log file, which has one action a line (PROTOCOL.md, Delta Log Entries).
//!
//! A file that is empty or cut short is an error, never a commit with fewer actions.

use crate::codec::json::tree_bytes;
use crate::error::Result;
use crate::format::delta::actions::{ACTION_COUNT, Action, Detail, parse_line};
use crate::{bail, err};

/// How the line of a file action starts, as every known writer spells it.
const FILE_ACTIONS: [&str; 3] = ["{\"add\":", "{\"remove\":", "{\"cdc\":"];

/// Parses one file, which may come in pieces.
#[derive(Default)]
pub struct LineParser {
    detail: Detail,
    /// The start of a line that the last piece did not finish.
    unfinished: Vec<u8>,
    lines: u64,
    /// What [`ACTION_COUNT`] says, or zero.
    lines_promised: u64,
    saw_action: bool,
}

impl LineParser {
    /// A parser at the start of a file.
    pub fn new(detail: Detail) -> LineParser {
        LineParser { detail, ..LineParser::default() }
    }

    /// The bytes that it holds until their line ends.
    pub fn pending(&self) -> usize {
        self.unfinished.len()
    }

    /// The memory to charge before `piece` is fed, for a line that earlier pieces began.
    pub fn parsing_bytes(&self, piece: &[u8], is_last: bool) -> usize {
        // A buffer that doubles holds its old and its new bytes for a moment.
        let buffer = 3 * self.pending();
        // An action may be kept as a tree of JSON.
        let is_finished = self.pending() > 0 && (is_last || piece.contains(&b'\n'));
        buffer.saturating_add(if is_finished { tree_bytes(&self.unfinished) } else { 0 })
    }

    /// The actions on the lines that this piece finishes.
    pub fn feed(&mut self, piece: &[u8], is_last: bool) -> Result<Vec<Action>> {
        let end = if is_last { Some(piece.len()) } else { piece.iter().rposition(|byte| *byte == b'\n') };
        let Some((finished, rest)) = end.map(|end| piece.split_at(end)) else {
            self.unfinished.extend_from_slice(piece);
            return Ok(Vec::new());
        };

        let carried = std::mem::replace(&mut self.unfinished, rest.to_vec());
        let actions =
            if carried.is_empty() { self.parse(finished)? } else { self.parse(&[&carried, finished].concat())? };

        if is_last && !self.saw_action {
            bail!(Corrupt, "it holds no action");
        }
        if is_last && self.lines < self.lines_promised {
            bail!(Corrupt, "it is cut short: it has {} of its {} actions", self.lines, self.lines_promised);
        }
        Ok(actions)
    }

    /// The actions on some whole lines of a file that has been read to its end before.
    pub fn parse_lines(bytes: &[u8]) -> Result<Vec<Action>> {
        LineParser::new(Detail::Everything).parse(bytes)
    }

    fn parse(&mut self, bytes: &[u8]) -> Result<Vec<Action>> {
        let text = std::str::from_utf8(bytes).map_err(|_| err!(Corrupt, "it is not UTF-8 text"))?;
        let mut lines = text.lines().filter(|line| !line.trim_start().is_empty()).peekable();
        let mut actions = Vec::new();
        while let Some(line) = lines.next() {
            self.lines += 1;
            let is_file = || FILE_ACTIONS.iter().any(|start| line.starts_with(start));
            // The last line is always parsed, as that is where a cut shows.
            if self.detail == Detail::TableOnly && is_file() && lines.peek().is_some() {
                self.saw_action = true;
                continue;
            }

            parse_line(line, &mut actions).map_err(|error| err!(Corrupt, "action {}: {error}", self.lines))?;
            if let Some(Action::CommitInfo(info)) = actions.last() {
                self.lines_promised = info[ACTION_COUNT].as_u64().unwrap_or(0);
            }
        }
        self.saw_action |= !actions.is_empty();
        Ok(actions)
    }
}
