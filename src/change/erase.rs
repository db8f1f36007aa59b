//! Finds where a table stores rows that match a filter, even if readers no longer see them, and rewrites those files.

use std::collections::BTreeSet;
use std::rc::Rc;

use async_trait::async_trait;
use futures::TryStreamExt;

use crate::commit::{Change, StagedCommit};
use crate::error::{Code, Result};
use crate::expr::Predicate;
use crate::format::{At, Definition, FormatWriter, Operation, RefInfo, RefKind, Selection, TableView};
use crate::io::path;
use crate::model::{DataFile, Overlay, Slice};
use crate::query::bind_filter;
use crate::write::OutputKind;

const MEMORY: &str = "the list of files to erase from";

/// The slices, among those that `is_wanted` picks, whose files may store a row that matches, live or hidden.
async fn holders(
    table: &TableView,
    predicate: &Rc<Predicate>,
    selection: Selection,
    is_wanted: &dyn Fn(&Slice) -> bool,
) -> Result<Vec<Rc<Slice>>> {
    let mut memory = table.io.reservation(MEMORY);
    let mut found = Vec::new();
    let mut to_search = Vec::new();
    let mut slices = table.slices(selection);
    while let Some(slice) = slices.try_next().await? {
        // A global equality delete holds keys from any partition.
        let has_equality = slice.overlays.iter().any(|overlay| matches!(overlay, Overlay::Equality { .. }));
        if !is_wanted(&slice) || !(has_equality || predicate.judge_slice(&slice).may_match()) {
            continue;
        }
        memory.grow(2 * slice.memory_size())?;
        // A vector holds only positions. Logs and delete files may hold rows or keys, which no read gives back.
        let is_vector = |overlay: &Overlay| matches!(overlay, Overlay::Vector { .. } | Overlay::InlineVector { .. });
        if slice.overlays.iter().all(is_vector) { &mut to_search } else { &mut found }.push(Rc::new(slice));
    }

    let uncover = |slice: &Rc<Slice>| Rc::new(Slice { overlays: Vec::new(), ..Slice::clone(slice) });
    let uncovered: Vec<Rc<Slice>> = to_search.iter().map(uncover).collect();
    let counts = table.count_each(&uncovered, predicate).await?;
    found.extend(to_search.into_iter().zip(counts).filter(|(_, rows)| *rows > 0).map(|(slice, _)| slice));
    Ok(found)
}

/// Of the slices with overlays. The plan has no filter, since a file's statistics may cover only its live rows.
async fn hidden_holders(table: &TableView, predicate: &Rc<Predicate>) -> Result<Vec<Rc<Slice>>> {
    holders(table, predicate, Selection::default(), &|slice| !slice.overlays.is_empty()).await
}

/// Whether this version may store a row that matches.
async fn holds(table: &TableView, filter: &str) -> Result<bool> {
    // Under an earlier schema the filter may mean nothing, though the rows are there.
    let Ok(predicate) = bind_filter(Some(filter), table.schema()) else { return Ok(true) };
    let pruned = Selection { predicate: predicate.clone(), ..Selection::default() };
    let plain = holders(table, &predicate, pruned, &|slice| slice.overlays.is_empty()).await?;
    Ok(!plain.is_empty() || !hidden_holders(table, &predicate).await?.is_empty())
}

/// Those of `refs` whose version may store a row that matches, as a message names them.
pub async fn refs_holding(
    table: &TableView,
    writer: &dyn FormatWriter,
    refs: Vec<RefInfo>,
    filter: &str,
) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for RefInfo { name, kind, version } in refs {
        let (noun, at) = match kind {
            RefKind::Branch => ("branch", At::Branch(name.clone())),
            RefKind::Tag => ("tag", At::Version(version)),
            RefKind::Savepoint => ("savepoint", At::Version(version)),
            RefKind::Clone => ("clone", At::Version(version)),
        };
        let searched = async { holds(&table.with(&table.snapshot.clone().at(&table.io, &at).await?), filter).await };
        let is_holding = match searched.await {
            // A clone keeps its files after the log has forgotten their version.
            Err(error) if error.code() == Code::NotFound => {
                match writer.files_kept_by(&table.io, &table.info().root, &name).await? {
                    Some(files) => files_hold(table, files, filter).await?,
                    None => true,
                }
            }
            searched => searched?,
        };
        if is_holding {
            names.push(format!("the {noun} \"{name}\""));
        }
    }
    Ok(names)
}

/// Whether data files, of which only the paths are known, may store a row that matches.
async fn files_hold(table: &TableView, paths: Vec<String>, filter: &str) -> Result<bool> {
    let predicate = bind_filter(Some(filter), table.schema())?;
    // The files lack their partition values.
    if table.info().definition.spec.iter().any(|field| predicate.columns().contains(&field.source)) {
        return Ok(!paths.is_empty());
    }
    let slice_of = |path| Rc::new(Slice { file: Some(DataFile { path, ..DataFile::default() }), ..Slice::default() });
    let slices: Vec<Rc<Slice>> = paths.into_iter().map(slice_of).collect();
    Ok(table.count_each(&slices, &predicate).await?.into_iter().any(|rows| rows > 0))
}

/// After a vacuum: the branches whose retention settings have kept an earlier version that may store a matching row.
pub async fn branches_retaining(table: &TableView, filter: &str) -> Result<Vec<String>> {
    let io = &table.io;
    let mut names = Vec::new();
    for branch in table.snapshot.refs(io).await?.into_iter().filter(|found| found.kind == RefKind::Branch) {
        let head = table.snapshot.clone().at(io, &At::Branch(branch.name.clone())).await?;
        for earlier in head.history(io, usize::MAX).await?.into_iter().skip(1) {
            if holds(&table.with(&head.clone().at(io, &At::Version(earlier.version)).await?), filter).await? {
                names.push(format!("the earlier versions that the branch \"{}\" is set to keep", branch.name));
                break;
            }
        }
    }
    Ok(names)
}

/// A file outside the root that may store a row that matches. No vacuum of this table deletes such a file.
pub async fn foreign_holder(table: &TableView, filter: &str) -> Result<Option<String>> {
    let predicate = bind_filter(Some(filter), table.schema())?;
    let is_foreign = |slice: &Slice| path::relative(&table.info().root, slice.path()).is_none();
    let found = holders(table, &predicate, Selection::default(), &is_foreign).await?;
    Ok(found.first().map(|slice| slice.path().to_owned()))
}

/// Those without overlays, in the partitions that may match.
async fn empty_slices(table: &TableView, predicate: &Predicate) -> Result<Vec<Rc<Slice>>> {
    let mut memory = table.io.reservation(MEMORY);
    let mut candidates = Vec::new();
    let mut slices = table.slices(Selection::default());
    while let Some(slice) = slices.try_next().await? {
        let may_be_empty = slice.overlays.is_empty() && slice.live_rows().is_none_or(|rows| rows == 0);
        if may_be_empty && predicate.judge_slice(&slice).may_match() {
            memory.grow(slice.memory_size())?;
            candidates.push(Rc::new(slice));
        }
    }
    let counts = table.count_each(&candidates, &Rc::default()).await?;
    Ok(candidates.into_iter().zip(counts).filter(|(_, rows)| *rows == 0).map(|(slice, _)| slice).collect())
}

/// The folders from which a vacuum has deleted these files, given below the root, and that have no live file.
pub async fn vacated_folders(table: &TableView, vacuumed: &[String]) -> Result<BTreeSet<String>> {
    let root = &table.info().root;
    let below = vacuumed.iter().map(|file| path::parent(file)).filter(|folder| !folder.is_empty());
    let mut folders: BTreeSet<String> = below.map(|folder| path::join(root, folder)).collect();
    let mut slices = table.slices(Selection::default());
    while let Some(slice) = slices.try_next().await? {
        folders.remove(path::parent(slice.path()));
    }
    Ok(folders)
}

/// The compaction that follows the delete of an erasure. It rewrites the slices that may hold a hidden copy of a row.
pub struct Purge<'a> {
    pub filter: &'a str,
    /// Whether it also drops the files without rows, whose partition may be named after an erased value.
    pub drops_empty: bool,
}

#[async_trait(?Send)]
impl Change for Purge<'_> {
    async fn declare(&mut self, _: &TableView) -> Result<(Operation, Option<Definition>)> {
        Ok((Operation::Compact, None))
    }

    async fn stage(&mut self, table: &TableView, staged: &mut StagedCommit) -> Result<()> {
        let predicate = bind_filter(Some(self.filter), table.schema())?;
        let mut slices = hidden_holders(table, &predicate).await?;
        if self.drops_empty {
            slices.extend(empty_slices(table, &predicate).await?);
        }
        staged.reads.require_live(Selection::default(), &slices);

        let mut batches = table.read_each(slices.clone(), staged.layout.schema.clone(), Rc::default());
        for slice in &slices {
            staged.writer.copy_from(Some(slice));
            while let Some(Some(batch)) = batches.try_next().await? {
                staged.writer.write(OutputKind::Rewritten, &batch).await?;
            }
            staged.writer.close_rewritten().await?;
        }
        staged.changes.removed = slices;
        Ok(())
    }
}
