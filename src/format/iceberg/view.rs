//! A table as one metadata file describes it, seen at one snapshot.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use async_trait::async_trait;
use futures::stream::LocalBoxStream;
use serde_json::json;

use super::metadata::{Commit, MAIN, Metadata};
use super::partition::{self, Spec};
use super::paths::Paths;
use super::retained::Survey;
use super::{catalog, changes, json, locate, names, plan, schema, travel};
use crate::error::{Code, Context, Result};
use crate::format::{At, CommitFiles, Definition, HistoryEntry, RefInfo, RefKind, Selection, Snapshot, SnapshotInfo};
use crate::io::{Io, path};
use crate::model::{Schema, Slice, Transform};
use crate::read::generate;
use crate::write::DEFAULT_TARGET_FILE_SIZE;
use crate::{bail, err};

/// Table properties with this prefix are our own bookkeeping, which callers neither see nor set.
pub const PRIVATE_PREFIX: &str = "lakelet.";
pub const VACUUM_FENCE: &str = "lakelet.vacuum-fence";

const DEFAULT_RETENTION_MS: i64 = 5 * 86_400_000;

pub fn app_property(app_id: &str) -> String {
    format!("{PRIVATE_PREFIX}txn.{app_id}")
}

pub struct View {
    pub metadata: Rc<Metadata>,
    pub paths: Paths,
    /// `None` for a fixed point in history.
    pub branch: Option<String>,
    pub commit: Option<Rc<Commit>>,
    pub info: SnapshotInfo,
    /// The cutoff of the expiry whose commit made this metadata.
    pub expired_to: Option<i64>,
    /// From the last vacuum of this view, or of the one that it was refreshed from.
    survey: RefCell<Rc<Survey>>,
    specs: RefCell<Vec<Rc<Spec>>>,
    /// One for each of the metadata's schemas, parsed when a dropped column is looked for.
    all_schemas: Vec<OnceCell<Option<Rc<Schema>>>>,
}

impl View {
    pub fn new(metadata: Rc<Metadata>, root: &str, at: &At) -> Result<View> {
        let (branch, commit) = position(&metadata, at)?;
        let own_schema = commit.as_ref().filter(|_| branch.is_none()).and_then(|at| json::int(&at.json()["schema-id"]));
        // pyiceberg, too, reads a snapshot whose schema is not listed with the current one.
        let own_schema = own_schema.filter(|id| metadata.schema_text(*id).is_ok());
        let definition = define(&metadata, own_schema.unwrap_or(metadata.schema_id)).within(&metadata.path)?;
        let Metadata { uuid, format_version, schema_id, last_column_id, spec_id, sort_order_id, .. } = &*metadata;
        let fence = metadata.property(VACUUM_FENCE).unwrap_or_default();
        let target_file_size = metadata.amount("write.target-file-size-bytes").filter(|size| *size > 0);
        let info = SnapshotInfo {
            root: root.to_owned(),
            version: commit.as_ref().map(|commit| commit.id.to_string()),
            definition,
            write_rules: format!(
                "{uuid} {format_version} {schema_id} {last_column_id} {spec_id} {sort_order_id} {fence}"
            ),
            target_file_size: target_file_size.map_or(DEFAULT_TARGET_FILE_SIZE, i64::unsigned_abs),
            retention_ms: metadata.amount("history.expire.max-snapshot-age-ms").unwrap_or(DEFAULT_RETENTION_MS),
            mirrored: false,
            keys: Default::default(),
        };
        Ok(View {
            paths: Paths::of(root, &metadata),
            all_schemas: vec![OnceCell::new(); metadata.schemas.len()],
            specs: RefCell::default(),
            expired_to: None,
            survey: RefCell::default(),
            metadata,
            branch,
            commit,
            info,
        })
    }

    /// As [`View::new`], and also at a time in the history of `branch`.
    pub async fn open(io: &Io, metadata: Rc<Metadata>, root: &str, branch: &str, at: &At) -> Result<View> {
        let At::Timestamp(ms) = at else { return View::new(metadata, root, at) };
        let id = travel::snapshot_at(io, &metadata, root, branch, *ms).await?;
        View::new(metadata, root, &At::Version(id.to_string()))
    }

    /// The head of this view's branch in other metadata of the same table.
    pub fn moved_to(&self, metadata: Rc<Metadata>) -> Result<View> {
        self.head_in(metadata, &self.paths.root)
    }

    fn head_in(&self, metadata: Rc<Metadata>, root: &str) -> Result<View> {
        let view = View::new(metadata, root, &At::Branch(self.branch_name().to_owned()))?;
        Ok(View { survey: self.survey.clone(), ..view })
    }

    /// A catalog can move a table, and its files then are where it says.
    fn root_of(&self, io: &Io, metadata: &Metadata) -> String {
        if io.has_catalog() { path::normalize(&metadata.location) } else { self.paths.root.clone() }
    }

    pub fn survey(&self) -> Rc<Survey> {
        self.survey.borrow().clone()
    }

    pub fn keep_survey(&self, survey: Survey) {
        self.survey.replace(Rc::new(survey));
    }

    pub fn branch_name(&self) -> &str {
        self.branch.as_deref().unwrap_or(MAIN)
    }

    pub fn schema(&self) -> &Rc<Schema> {
        &self.info.definition.schema
    }

    /// This view's schema, or else the newest that has the field.
    pub fn schema_with(&self, id: i32) -> Option<Rc<Schema>> {
        let others =
            self.metadata.schemas.iter().zip(&self.all_schemas).rev().filter_map(|((schema_id, _), parsed)| {
                parsed.get_or_init(|| Some(Rc::new(schema::load(&self.metadata, *schema_id).ok()?.0))).as_ref()
            });
        std::iter::once(self.schema()).chain(others).find(|schema| schema.field(id).is_some()).cloned()
    }

    pub fn spec(&self, id: i32) -> Result<Rc<Spec>> {
        if let Some(spec) = self.specs.borrow().iter().find(|spec| spec.id == id) {
            return Ok(spec.clone());
        }
        let type_of = |source| Some(self.schema_with(source)?.field(source)?.ty.clone());
        let spec = Rc::new(Spec::parse(id, self.metadata.spec(id)?, &type_of).within(&self.metadata.path)?);
        self.specs.borrow_mut().push(spec.clone());
        Ok(spec)
    }

    pub fn version(&self, version: &str) -> Result<&Rc<Commit>> {
        find_version(&self.metadata, version)
    }

    async fn newest_metadata(&self, io: &Io) -> Result<Rc<Metadata>> {
        let root = &self.paths.root;
        let newest = match io.has_catalog() {
            true => catalog::load(io)
                .await?
                .ok_or_else(|| err!(NotFound, "the catalog no longer has the table at {root}"))?,
            false => locate::refresh(io, &self.metadata).await?,
        };
        if !newest.continues(&self.metadata) {
            bail!(NotFound, "another table has taken the place of the one at {root}; open it again");
        }
        Ok(newest)
    }
}

fn find_version<'a>(metadata: &'a Metadata, version: &str) -> Result<&'a Rc<Commit>> {
    let Ok(id) = version.parse() else { bail!(InvalidArgument, "the version \"{version}\" is not a snapshot id") };
    metadata.commit(id).ok_or_else(|| err!(NotFound, "the table has no snapshot {version}; it may have expired"))
}

/// The branch to follow, if any, and the snapshot to read.
fn position(metadata: &Metadata, at: &At) -> Result<(Option<String>, Option<Rc<Commit>>)> {
    let head = |name: &str| match metadata.head(name).map(|id| (id, metadata.commit(id))) {
        Some((_, Some(commit))) => Ok(Some(commit.clone())),
        Some((id, None)) => bail!(Corrupt, "{}: \"{name}\" is at the snapshot {id}, which is missing", metadata.path),
        None if name == MAIN => Ok(None),
        None => bail!(NotFound, "the table has no branch or tag \"{name}\""),
    };
    match at {
        At::Newest => Ok((Some(MAIN.to_owned()), head(MAIN)?)),
        At::Branch(name) if metadata.refs.get(name).is_some_and(|to| !to.is_branch) => {
            bail!(InvalidArgument, "\"{name}\" is a tag, not a branch; read it with at({{ ref }})")
        }
        At::Branch(name) => Ok((Some(name.clone()), head(name)?)),
        At::Ref(name) => Ok((None, head(name)?)),
        At::Version(version) => Ok((None, Some(find_version(metadata, version)?.clone()))),
        At::Timestamp(_) => bail!(InvalidArgument, "a time names no snapshot until it has been looked up"),
        At::Pinned(pin) => {
            let pin = json::parse(pin)?;
            match (pin["branch"].as_str(), pin["version"].as_str()) {
                (Some(branch), _) => position(metadata, &At::Branch(branch.to_owned())),
                (None, Some(version)) => position(metadata, &At::Version(version.to_owned())),
                (None, None) => Ok((None, None)),
            }
        }
    }
}

/// The metadata file that a pin names.
pub fn pinned_file(pin: &str) -> Result<String> {
    Ok(json::required(&json::parse(pin)?, "file", serde_json::Value::as_str)?.to_owned())
}

fn define(metadata: &Metadata, schema_id: i32) -> Result<Definition> {
    let (schema, primary_key) = schema::load(metadata, schema_id)?;
    let mut spec = partition::parse_fields(metadata.spec(metadata.spec_id)?)?;
    let mut sort = partition::parse_sort_order(metadata.sort_order())?;
    // An earlier schema may lack the columns that today's spec and order use.
    spec.retain(|field| schema.field(field.source).is_some() && field.transform != Transform::Void);
    sort.truncate(sort.iter().take_while(|key| schema.field(key.source).is_some()).count());
    let mut properties = metadata.properties.clone();
    properties.retain(|key, _| !key.starts_with(PRIVATE_PREFIX));
    Ok(Definition { schema: Rc::new(schema), spec: spec.into(), sort, primary_key, order_by: None, properties })
}

#[async_trait(?Send)]
impl Snapshot for View {
    fn info(&self) -> &SnapshotInfo {
        &self.info
    }

    fn pin(&self) -> String {
        let Metadata { path, uuid, last_updated_ms, .. } = &*self.metadata;
        let (branch, version) = (&self.branch, &self.info.version);
        json!({ "file": path, "uuid": uuid, "updated": last_updated_ms, "branch": branch, "version": version })
            .to_string()
    }

    fn memory_size(&self) -> usize {
        let mut fields = 0;
        self.schema().walk(&mut |_| fields += 1);
        self.metadata.memory_size() + fields * 320
    }

    async fn refresh(self: Rc<Self>, io: &Io) -> Result<Rc<dyn Snapshot>> {
        let newest = self.newest_metadata(io).await?;
        if Rc::ptr_eq(&newest, &self.metadata) && self.branch.is_some() {
            return Ok(self);
        }
        let root = self.root_of(io, &newest);
        Ok(Rc::new(self.head_in(newest, &root)?))
    }

    async fn at(self: Rc<Self>, io: &Io, at: &At) -> Result<Rc<dyn Snapshot>> {
        let is_versioned = names::version_of(&self.metadata.path).is_some();
        let metadata = match at {
            At::Version(version) if self.version(version).err().is_none_or(|error| error.code() != Code::NotFound) => {
                self.metadata.clone()
            }
            At::Timestamp(ms) if *ms < self.metadata.last_updated_ms => self.metadata.clone(),
            At::Pinned(pin) => super::load_pinned(io, pin).await?,
            _ => match self.newest_metadata(io).await {
                // A catalog's file that was opened by its name is read as it is, whatever files came after it.
                Err(error) if error.code() == Code::Unsupported && !io.has_catalog() && !is_versioned => {
                    self.metadata.clone()
                }
                newest => newest?,
            },
        };
        let root = self.root_of(io, &metadata);
        Ok(Rc::new(View::open(io, metadata, &root, self.branch_name(), at).await?))
    }

    async fn history(&self, _io: &Io, limit: usize) -> Result<Vec<HistoryEntry>> {
        let entry = |commit: &Rc<Commit>| {
            let mut summary = commit.summary();
            let operation = summary.remove("operation").unwrap_or_default();
            HistoryEntry { version: commit.id.to_string(), timestamp: commit.timestamp_ms, operation, summary }
        };
        Ok(self
            .metadata
            .lineage(self.commit.as_ref().map(|commit| commit.id))
            .into_iter()
            .take(limit)
            .map(entry)
            .collect())
    }

    fn predecessor(&self, version: &str) -> Option<String> {
        Some(self.version(version).ok()?.previous?.to_string())
    }

    fn plan(self: Rc<Self>, io: Io, selection: Selection) -> LocalBoxStream<'static, Result<Slice>> {
        generate(|out| async move { plan::plan(&self, &io, &selection, out).await })
    }

    async fn row_count(&self, io: &Io) -> Result<Option<u64>> {
        plan::row_count(self, io).await
    }

    fn commits(
        self: Rc<Self>,
        io: Io,
        from: String,
        to: Option<String>,
    ) -> LocalBoxStream<'static, Result<CommitFiles>> {
        generate(|out| async move { changes::commits(&self, &io, &from, to.as_deref(), out).await })
    }

    async fn refs(&self, _io: &Io) -> Result<Vec<RefInfo>> {
        let refs = self.metadata.refs.iter();
        Ok(refs
            .map(|(name, to)| RefInfo {
                name: name.clone(),
                kind: if to.kind() == "branch" { RefKind::Branch } else { RefKind::Tag },
                version: to.snapshot.to_string(),
            })
            .collect())
    }

    async fn app_version(&self, _io: &Io, app_id: &str) -> Result<Option<i64>> {
        // The versions are those of `main`. A branch takes no `txn`, and must not skip a write because of one there.
        if self.branch_name() != MAIN && !app_id.starts_with(PRIVATE_PREFIX) {
            return Ok(None);
        }
        Ok(self.metadata.property(&app_property(app_id)).and_then(|version| version.parse().ok()))
    }
}
