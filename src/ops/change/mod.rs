//! The verbs that write. Each describes its change to the commit loop.

mod alter;
mod append;
mod clone;
mod compact;
mod create;
mod delete;
mod overwrite;
mod own_scan;
mod refs;
mod restore;
mod update;
mod upsert;
mod vacuum;

use std::rc::Rc;

use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

pub use clone::clone;
pub use create::create;
pub use own_scan::OwnScan;
pub use vacuum::vacuum;

use crate::commit::{self, Change, Committed, Options};
use crate::error::Result;
use crate::format::{Snapshot, Table};
use crate::{bail, err};

/// The snapshot that the handle moves to, and the call's result.
type Reply = (Rc<dyn Snapshot>, Json);

pub async fn run(table: &Table, verb: &str, arguments: Json, own_scan: Option<OwnScan>) -> Result<Reply> {
    let mut change: Box<dyn Change> = match verb {
        "append" => Box::new(append::Append::new(&table.io, parse(&arguments)?)),
        "overwrite" => Box::new(overwrite::Overwrite::new(&table.io, parse(&arguments)?)),
        "delete" => Box::new(parse::<delete::Delete>(&arguments)?),
        "update" => Box::new(update::Update::new(&table.io, parse(&arguments)?).await?),
        "upsert" => Box::new(upsert::Upsert::new(&table.io, parse(&arguments)?)),
        "alter" => Box::new(parse::<alter::Alter>(&arguments)?),
        "restore" => Box::new(parse::<restore::Restore>(&arguments)?),
        "editRef" => Box::new(refs::operation(table, parse(&arguments)?).await?),
        "compact" => return compact::run(table, parse(&arguments)?, &options(&arguments)?).await,
        _ => bail!(InvalidArgument, "there is no call named {verb}"),
    };
    if let Some(scan) = own_scan {
        change = scan.feeding(change);
    }
    Ok(reply(commit::commit(table, change.as_mut(), &options(&arguments)?).await?))
}

fn reply(Committed { snapshot, version, changes }: Committed) -> Reply {
    let (added, removed, updated) = (changes.rows_added, changes.rows_removed, changes.rows_updated);
    (snapshot, json!({ "version": version, "rowsAdded": added, "rowsRemoved": removed, "rowsUpdated": updated }))
}

fn parse<T: DeserializeOwned>(arguments: &Json) -> Result<T> {
    T::deserialize(arguments).map_err(|error| err!(InvalidArgument, "the call's arguments are wrong: {error}"))
}

fn options(arguments: &Json) -> Result<Options> {
    let (options, txn) = (&arguments["options"], &arguments["options"]["txn"]);
    let app_version = match txn["appId"].as_str().zip(txn["version"].as_str()) {
        Some((app_id, version)) => {
            let version = version.parse().map_err(|_| err!(InvalidArgument, "txn.version must be a 64-bit integer"))?;
            Some((app_id.to_owned(), version))
        }
        None => None,
    };
    let max_attempts = options["maxAttempts"].as_u64().map(|attempts| u32::try_from(attempts).unwrap_or(u32::MAX));
    let if_version = options["ifVersion"].as_str().map(String::from);
    Ok(Options { app_version, target_file_size: options["targetFileSize"].as_u64(), max_attempts, if_version })
}
