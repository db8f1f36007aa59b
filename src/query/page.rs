//! One page of a scan, and the cursor to the next. All pages read the version that the first one read.

use std::cell::OnceCell;
use std::rc::Rc;

use super::cursor::{Cursor, schema_hash};
use super::sort::{Extent, emit_sorted};
use super::{Rows, ScanOptions};
use crate::error::{Code, Error, Result};
use crate::format::{At, Snapshot, TableView};
use crate::model::{Matching, Schema};
use crate::read::generate;
use crate::{err, limits};

/// A page whose rows have not been fetched yet.
pub struct PageRows {
    pub rows: Rows,
    /// Set once the rows have been read to their end, if more follow.
    pub next: Rc<OnceCell<String>>,
}

/// The version that a page reads, and the schema that it reads it with.
struct Basis {
    table: TableView,
    schema: Rc<Schema>,
}

/// The page after a cursor, or else the first. A handle that `follows_branch` may read versions later than its own.
pub async fn page(
    table: &TableView,
    follows_branch: bool,
    options: &ScanOptions,
    after: Option<&str>,
) -> Result<PageRows> {
    let cursor = after.map(|text| Cursor::decode(text, options)).transpose()?;
    let Basis { table, schema } = match &cursor {
        Some(cursor) => basis_of(cursor, table, follows_branch).await?,
        None => Basis { table: table.clone(), schema: table.schema().clone() },
    };
    let scan = options.bind(&schema)?;

    // A place holds the values of a row's keys, which a client may see only if the page shows their columns too.
    let mut key_columns = scan.order.iter().flat_map(|key| key.expression.columns());
    let shows_keys = key_columns.all(|id| scan.output.field(id) == schema.field(id));

    let first_row = cursor.as_ref().map_or(options.offset, |cursor| cursor.offset);
    let place = cursor.and_then(|cursor| cursor.place).filter(|_| shows_keys);
    let offset = if place.is_some() { 0 } else { first_row };
    let extent = Extent { after: place.unwrap_or_default(), offset, limit: options.limit, looks_ahead: true };

    let next = Rc::new(OnceCell::new());
    let output = scan.output.clone();
    let found = next.clone();
    let options = options.clone();
    let batches = generate(|out| async move {
        let input = scan.into_sort_input(&table, schema.clone());
        let Some(place) = emit_sorted(&table.io, &input, extent, &out).await? else { return Ok(()) };
        let cursor = Cursor {
            version: table.info().version.clone().unwrap_or_default(),
            schema_hash: schema_hash(&schema),
            offset: first_row.saturating_add(options.limit.unwrap_or(0)),
            place: shows_keys.then_some(place),
        };
        found.get_or_init(|| cursor.encode(&options));
        Ok(())
    });
    Ok(PageRows { rows: Rows { schema: output, batches }, next })
}

async fn basis_of(cursor: &Cursor, table: &TableView, follows_branch: bool) -> Result<Basis> {
    let has_version = |snapshot: &Rc<dyn Snapshot>| snapshot.info().version.as_ref() == Some(&cursor.version);
    let has_columns = |schema: &&Rc<Schema>| schema_hash(schema) == cursor.schema_hash;

    // The handle shows its own version to any caller, however old that is.
    if has_version(&table.snapshot) && has_columns(&table.schema()) {
        return Ok(Basis { table: table.clone(), schema: table.schema().clone() });
    }

    let io = &table.io;
    let head = if follows_branch { table.with(&table.snapshot.clone().refresh(io).await?) } else { table.clone() };
    if has_version(&head.snapshot) && has_columns(&head.schema()) {
        return Ok(Basis { schema: head.schema().clone(), table: head });
    }
    if !has_version(&table.snapshot) && !was_newest_lately(&head, &cursor.version).await? {
        return Err(expired());
    }

    let found = head.snapshot.clone().at(io, &At::Version(cursor.version.clone())).await;
    let found = table.with(&found.map_err(|error| if error.code() == Code::NotFound { expired() } else { error })?);

    // An Iceberg table changes its columns without a new version, so the first page may have had later ones than its
    // version's own. Field ids make any of them safe to read it with.
    let later = [head.schema(), table.schema()].into_iter().filter(|schema| schema.matching == Matching::ById);
    let schema = [found.schema()].into_iter().chain(later).find(has_columns).cloned();
    let schema =
        schema.ok_or_else(|| err!(NotFound, "after: the table's columns have changed; start from the first page"))?;
    Ok(Basis { table: found, schema })
}

/// Whether a version is in the head's history, and was replaced no longer ago than a cursor lasts.
async fn was_newest_lately(head: &TableView, version: &str) -> Result<bool> {
    let earliest_ms = head.io.now_ms() - limits::CURSOR_LIFE_MS;
    let mut wanted = 4;
    loop {
        let entries = head.snapshot.history(&head.io, wanted).await?;
        for entry in &entries {
            if entry.version == version {
                return Ok(true);
            }
            if entry.timestamp < earliest_ms {
                return Ok(false);
            }
        }
        if entries.len() < wanted {
            return Ok(false);
        }
        wanted = wanted.saturating_mul(4);
    }
}

fn expired() -> Error {
    err!(
        NotFound,
        "after: the cursor's version has not been the table's newest within the last hour; start from the first page"
    )
}
