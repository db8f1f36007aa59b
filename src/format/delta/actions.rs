//! The actions that commits and checkpoints hold. Unknown actions and fields are ignored.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::json::{self, Members};
use super::protocol::Protocol;
use crate::error::Result;
use crate::format::Properties;
use crate::{bail, err};

/// In the `commitInfo` of our commits: the number of lines, which shows a cut between two of them.
pub const ACTION_COUNT: &str = "lakeletActionCount";

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Add(FileAction),
    Remove(FileAction),
    Cdc(FileAction),
    Sidecar(Sidecar),
    MetaData(Box<Metadata>),
    Protocol(Protocol),
    Txn(AppVersion),
    DomainMetadata(Domain),
    CommitInfo(serde_json::Value),
}

/// An `add`, a `remove` or a `cdc`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileAction {
    /// A URI.
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition_values: Option<TextMap>,
    #[serde(default, deserialize_with = "known_size", skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modification_time: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<i64>,
    pub data_change: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extended_file_metadata: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<TextMap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<Box<DeletionVector>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeletionVector {
    pub storage_type: String,
    pub path_or_inline_dv: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u32>,
    pub size_in_bytes: u32,
    pub cardinality: u64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sidecar {
    pub path: String,
    pub size_in_bytes: Option<u64>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    #[serde(deserialize_with = "null_as_default")]
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub format: serde_json::Value,
    #[serde(deserialize_with = "null_as_default")]
    pub schema_string: String,
    #[serde(deserialize_with = "null_as_default")]
    pub partition_columns: Vec<String>,
    pub configuration: TextMap,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_time: Option<i64>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AppVersion {
    pub app_id: String,
    pub version: i64,
    pub last_updated: Option<i64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Domain {
    pub domain: String,
    pub configuration: Option<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub removed: bool,
}

/// Some writers spell an absent field as null.
fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// A negative size means that the writer did not know it.
fn known_size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    Ok(Option::<i64>::deserialize(deserializer)?.and_then(|size| u64::try_from(size).ok()))
}

/// A small map in its stored order. A value that is not a string is kept as its JSON.
#[derive(Clone, Default, PartialEq)]
pub struct TextMap(pub Vec<(String, Option<String>)>);

impl TextMap {
    pub fn of(properties: &Properties) -> TextMap {
        TextMap(properties.iter().map(|(key, value)| (key.clone(), Some(value.clone()))).collect())
    }
}

impl<'de> Deserialize<'de> for TextMap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<TextMap, D::Error> {
        let members = Option::<Members>::deserialize(deserializer)?.unwrap_or_default().0.into_iter();
        Ok(TextMap(members.map(|(key, value)| (key.into_owned(), json::text_of(value).map(String::from))).collect()))
    }
}

impl Serialize for TextMap {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    add: Option<FileAction>,
    remove: Option<FileAction>,
    cdc: Option<FileAction>,
    sidecar: Option<Sidecar>,
    meta_data: Option<Box<Metadata>>,
    protocol: Option<Protocol>,
    txn: Option<AppVersion>,
    domain_metadata: Option<Domain>,
    commit_info: Option<serde_json::Value>,
}

/// Appends the actions on one line.
pub fn parse_line(text: &str, actions: &mut Vec<Action>) -> Result<()> {
    let line: Line = serde_json::from_str(text)?;
    actions.extend(line.add.map(Action::Add));
    actions.extend(line.remove.map(Action::Remove));
    actions.extend(line.cdc.map(Action::Cdc));
    actions.extend(line.sidecar.map(Action::Sidecar));
    actions.extend(line.meta_data.map(Action::MetaData));
    actions.extend(line.protocol.map(Action::Protocol));
    actions.extend(line.txn.map(Action::Txn));
    actions.extend(line.domain_metadata.map(Action::DomainMetadata));
    actions.extend(line.commit_info.map(Action::CommitInfo));
    Ok(())
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Detail {
    #[default]
    Everything,
    /// File actions may be left out, which saves nearly all the work.
    TableOnly,
}

/// Parses a JSON log file, which may come in pieces.
#[derive(Default)]
pub struct LineParser {
    detail: Detail,
    unfinished: Vec<u8>,
    lines: u64,
    lines_promised: u64,
    saw_action: bool,
}

impl LineParser {
    pub fn new(detail: Detail) -> LineParser {
        LineParser { detail, ..LineParser::default() }
    }

    /// The bytes that it holds until their line ends.
    pub fn pending(&self) -> usize {
        self.unfinished.len()
    }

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

    fn parse(&mut self, bytes: &[u8]) -> Result<Vec<Action>> {
        let text = std::str::from_utf8(bytes).map_err(|_| err!(Corrupt, "it is not UTF-8 text"))?;
        let mut lines = text.lines().filter(|line| !line.trim_start().is_empty()).peekable();
        let mut actions = Vec::new();
        while let Some(line) = lines.next() {
            self.lines += 1;
            let is_file = || ["{\"add\":", "{\"remove\":", "{\"cdc\":"].iter().any(|start| line.starts_with(start));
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
