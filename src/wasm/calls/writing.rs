//! Carries out the calls that commit.

use super::super::host::JsHost;
use super::{Call, Reply, RowChange, TableState};
use crate::bail;
use crate::change::{UpdateOptions, WriteResult, values_to_set};
use crate::commit::WriteOptions;
use crate::error::Result;
use crate::io::Io;
use crate::table::{Data, Table};
use crate::write::Source;

pub(super) async fn run(io: &Io, host: &JsHost, call: Call) -> Result<Reply> {
    let data = |origin| Data { pieces: Box::new(host.clone()), origin };
    Ok(match call {
        Call::Create { root, format, options, settings } => {
            let table = Table::create(io, &root, format, data(None), options, settings).await?;
            Reply::Table { table: TableState::remembering(&table) }
        }
        Call::Write { table, change, options, scanned } => {
            let mut table = table.resume_or_later(io).await?;
            let result = write(io, &mut table, change, data(scanned), &options).await?;
            Reply::Written { table: TableState::remembering(&table), result }
        }
        Call::Compact { table, compact, options } => {
            let mut table = table.resume_or_later(io).await?;
            let result = table.compact(compact, &options).await?;
            Reply::Compacted { table: TableState::remembering(&table), result }
        }
        Call::Vacuum { table, options } => {
            let mut table = table.resume_or_later(io).await?;
            let result = table.vacuum(&options).await?;
            Reply::Vacuumed { table: TableState::remembering(&table), result }
        }
        Call::EditRef { table, edit } => {
            let mut table = table.resume(io).await?;
            table.edit_ref(edit).await?;
            Reply::Table { table: TableState::remembering(&table) }
        }
        // The clone gets a cache of its own, where its pin cannot be taken for one of its source's.
        Call::Clone { table, location } => {
            Reply::Table { table: TableState::of(&table.resume(io).await?.shallow_clone(&location).await?) }
        }
        _ => bail!(InvalidArgument, "this call commits nothing"),
    })
}

async fn write(io: &Io, table: &mut Table, change: RowChange, data: Data, write: &WriteOptions) -> Result<WriteResult> {
    match change {
        RowChange::Append(options) => table.append(data, options, write).await,
        RowChange::Overwrite(options) => table.overwrite(data, options, write).await,
        RowChange::Upsert(options) => table.upsert(data, options, write).await,
        RowChange::Delete(filter) => table.delete(&filter, write).await,
        RowChange::Update(options) => {
            let values = values_to_set(Source::new(io, data.pieces)).await?;
            table.update(UpdateOptions { values, ..options }, write).await
        }
        RowChange::Alter(changes) => table.alter(changes, write).await,
        RowChange::Restore(point) => table.restore(point, write).await,
    }
}
