//! The crate's front door: one JSON request in, one JSON reply out. `js/calls.ts` is the other half.

mod formats;
#[cfg(any(test, feature = "testing"))]
pub mod fuzz;
mod reply;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use crate::commit::Site;
use crate::error::{Code, Result};
use crate::format::{At, Settings, Snapshot, Table};
use crate::io::Io;
use crate::ops::change::OwnScan;
use crate::ops::{self, Point, Query, Source, Work};
use crate::{bail, err};
use formats::Named;

#[derive(Deserialize)]
struct Request {
    /// `root`, `format` and `pin`, beside the formats' own options.
    table: Settings,
    /// One verb and its arguments.
    call: Settings,
}

/// The arguments of the verbs that take few.
#[derive(Deserialize)]
struct Arguments {
    at: Option<Point>,
    name: Option<String>,
    limit: Option<u64>,
    filter: Option<String>,
}

fn parse<T: DeserializeOwned>(json: Json) -> Result<T> {
    serde_json::from_value(json).map_err(|error| err!(InvalidArgument, "invalid request: {error}"))
}

pub async fn execute(io: Io, request: &str) -> Result<String> {
    let Request { table, call } = parse(serde_json::from_str(request)?)?;
    let (verb, arguments) = call.into_iter().next().ok_or_else(|| err!(InvalidArgument, "the request has no verb"))?;
    Ok(Call { io, settings: table }.run(&verb, arguments).await?.to_string())
}

struct Call {
    io: Io,
    settings: Settings,
}

impl Call {
    fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name)?.as_str()
    }

    fn root(&self) -> &str {
        self.setting("root").unwrap_or_default()
    }

    async fn run(&self, verb: &str, arguments: Json) -> Result<Json> {
        match verb {
            "read" | "count" | "plan" | "explain" => self.query(verb, parse(arguments)?).await,
            "open" => {
                let at = parse::<Arguments>(arguments)?.at.map_or(Ok(At::Newest), |point| point.to_at())?;
                let (named, snapshot) = self.open(&at).await?;
                Ok(self.state(&snapshot, named.name))
            }
            "at" | "branch" | "refresh" | "history" | "refs" | "files" | "partitions" | "health" => {
                self.look(verb, parse(arguments)?).await
            }
            "create" => self.create(arguments).await,
            _ => self.change(verb, arguments).await,
        }
    }

    async fn open(&self, at: &At) -> Result<(Named, Rc<dyn Snapshot>)> {
        formats::open(&self.io, self.setting("format"), self.root(), at, &self.settings).await
    }

    /// The snapshot that the request pins, from the cache if it is still there. A call that `moves_on`
    /// to the newest version in any case does not need the pinned one to be left.
    async fn table(&self, moves_on: bool) -> Result<(Table, Named)> {
        let (Some(pin), Some(name)) = (self.setting("pin"), self.setting("format")) else {
            bail!(InvalidArgument, "the request names no version of a table");
        };
        let named = formats::by_name(name)?;
        let snapshot = match self.pinned(pin).await {
            Err(gone) if moves_on && gone.code() == Code::NotFound => {
                named.format.open_after(&self.io, self.root(), pin, &self.settings).await?.ok_or(gone)?
            }
            snapshot => snapshot?,
        };
        Ok((Table::new(&self.io, named.format.as_ref(), snapshot), named))
    }

    async fn pinned(&self, pin: &str) -> Result<Rc<dyn Snapshot>> {
        if let Some(snapshot) = self.io.cached::<Rc<dyn Snapshot>>(&cache_key(pin)) {
            return Ok(Rc::clone(&*snapshot));
        }
        let (_, snapshot) = self.open(&At::Pinned(pin.to_owned())).await?;
        self.remember(&snapshot);
        Ok(snapshot)
    }

    /// The scan that is a write's data, if it is a scan of this very table. A root does not settle that, since
    /// two stores may have a table at the same path.
    async fn own_scan(&self, named: &Named, scanned: &Json) -> Result<Option<OwnScan>> {
        let Some(pin) = scanned["pin"].as_str() else { return Ok(None) };
        let filter = scanned["filter"].as_str().map(String::from);
        match self.pinned(pin).await {
            Ok(snapshot) => Ok(Some(OwnScan { snapshot, filter })),
            Err(gone) if gone.code() == Code::NotFound => {
                match named.format.open_after(&self.io, self.root(), pin, &self.settings).await {
                    Ok(Some(_)) => {
                        bail!(Conflict, "the scan that is this write's data is of a version that has expired")
                    }
                    Err(error) if error.code() != Code::NotFound => Err(error),
                    _ => Ok(None),
                }
            }
            Err(error) => Err(error),
        }
    }

    fn remember(&self, snapshot: &Rc<dyn Snapshot>) {
        self.io.cache(&cache_key(&snapshot.pin()), Rc::new(snapshot.clone()), snapshot.memory_size());
    }

    fn state(&self, snapshot: &Rc<dyn Snapshot>, format: &str) -> Json {
        self.remember(snapshot);
        reply::state(snapshot.as_ref(), format)
    }

    async fn query(&self, verb: &str, query: Query) -> Result<Json> {
        let rows = match (&query.source, verb) {
            (Source::Table { .. }, _) => {
                let (table, Named { name: format, .. }) = self.table(false).await?;
                match verb {
                    "count" => return Ok(ops::count(&table, &query).await?.into()),
                    "plan" => return self.list(ops::plan(&table, &query, format)?).await,
                    "explain" => return self.list(ops::explain(&table, &query)?).await,
                    _ => ops::scan(&table, &query)?,
                }
            }
            (_, "plan" | "explain") => {
                bail!(Unsupported, "{verb}() takes a scan of a table, not its changes or a task")
            }
            (Source::Changes { from, to }, _) => {
                ops::changes(&self.table(false).await?.0, &query, from.clone(), to.clone())?
            }
            (Source::Task { work }, _) => {
                let work = Work::parse(work)?;
                let keyed = formats::by_name(&work.format)?.format.keyed_source();
                work.rows(&self.io, keyed)?
            }
        };
        if verb == "count" {
            return Ok(rows.count().await?.into());
        }
        reply::send_rows(&self.io, rows).await.map(|()| Json::Null)
    }

    async fn list(&self, items: crate::read::Stream<Json>) -> Result<Json> {
        reply::send_list(&self.io, items).await.map(|()| Json::Null)
    }

    async fn look(&self, verb: &str, Arguments { at, name, limit, filter }: Arguments) -> Result<Json> {
        let (table, Named { name: format, .. }) = self.table(verb == "refresh").await?;
        let (io, snapshot) = (&self.io, table.snapshot.clone());
        let at = at.map_or_else(|| Ok(At::Branch(name.unwrap_or_default())), |point| point.to_at())?;
        Ok(match verb {
            "at" | "branch" => self.state(&snapshot.at(io, &at).await?, format),
            "refresh" => self.state(&snapshot.refresh(io).await?, format),
            "history" => {
                let entries = snapshot.history(io, limit.and_then(|n| n.try_into().ok()).unwrap_or(usize::MAX)).await?;
                let predecessor = entries.last().and_then(|oldest| snapshot.predecessor(&oldest.version));
                json!({ "entries": entries, "predecessor": predecessor })
            }
            "refs" => json!(snapshot.refs(io).await?),
            "files" => self.list(ops::files(&table, filter.as_deref())?).await?,
            "partitions" => self.list(ops::partitions(&table, filter.as_deref()).await?).await?,
            _ => json!(ops::health(&table).await?),
        })
    }

    /// A place for a new table. A catalog refuses a name that is taken.
    async fn vacant<'a>(&'a self, named: &'a Named, root: &'a str) -> Result<Site<'a>> {
        if !self.io.has_catalog() {
            formats::require_vacant(&self.io, root, &self.settings).await?;
        }
        Ok(Site { format: named.format.as_ref(), root, settings: &self.settings })
    }

    async fn create(&self, arguments: Json) -> Result<Json> {
        let named = formats::by_name(self.setting("format").unwrap_or_default())?;
        let site = self.vacant(&named, self.root()).await?;
        let snapshot = ops::change::create(&self.io, &site, arguments).await?;
        Ok(json!({ "table": self.state(&snapshot, named.name) }))
    }

    async fn change(&self, verb: &str, arguments: Json) -> Result<Json> {
        let (table, named) = self.table(!matches!(verb, "clone" | "editRef")).await?;
        let (snapshot, result) = match (verb, arguments["target"].as_str()) {
            ("clone", Some(target)) => {
                let cloned = ops::change::clone(&table, &self.vacant(&named, target).await?).await?;
                // The clone has a cache of its own, where its pin cannot be taken for one of ours.
                return Ok(reply::state(cloned.as_ref(), named.name));
            }
            ("vacuum", _) => {
                let all: Vec<_> = formats::all().into_iter().map(|named| named.format).collect();
                ops::change::vacuum(&table, named.format.as_ref(), &all, &arguments).await?
            }
            _ => {
                let own_scan = self.own_scan(&named, &arguments["scanned"]).await?;
                ops::change::run(&table, verb, arguments, own_scan).await?
            }
        };
        Ok(json!({ "table": self.state(&snapshot, named.name), "result": result }))
    }
}

fn cache_key(pin: &str) -> String {
    format!("snapshot {pin}")
}
