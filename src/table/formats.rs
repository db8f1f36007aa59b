//! The only place outside their folders that names the formats, and the search for a table among them.

use std::rc::Rc;

use futures::future::join_all;
use futures::{StreamExt, join};

use crate::error::{Code, Result};
use crate::format::{At, Format, Settings, Snapshot};
use crate::io::Io;
use crate::{bail, err};

#[derive(Clone)]
pub struct Named {
    pub name: &'static str,
    pub format: Rc<dyn Format>,
}

pub fn all() -> Vec<Named> {
    let formats: Vec<(&str, Rc<dyn Format>)> = vec![
        ("delta", Rc::new(crate::format::delta::Delta)),
        ("iceberg", Rc::new(crate::format::iceberg::Iceberg)),
        ("hudi", Rc::new(crate::format::hudi::Hudi)),
    ];
    formats.into_iter().map(|(name, format)| Named { name, format }).collect()
}

pub fn by_name(name: &str) -> Result<Named> {
    all().into_iter().find(|known| known.name == name).ok_or_else(|| err!(InvalidArgument, "there is no format {name}"))
}

async fn ask(
    io: &Io,
    formats: &[Named],
    location: &str,
    at: &At,
    settings: &Settings,
) -> Vec<Result<Option<Rc<dyn Snapshot>>>> {
    join_all(formats.iter().map(|named| named.format.open(io, location, at, settings))).await
}

pub async fn open(
    io: &Io,
    name: Option<&str>,
    location: &str,
    at: &At,
    settings: &Settings,
) -> Result<(Named, Rc<dyn Snapshot>)> {
    let formats = name.map_or(Ok(all()), |name| by_name(name).map(|named| vec![named]))?;
    let (mut found, mut errors) = (Vec::new(), Vec::new());
    for (answer, named) in ask(io, &formats, location, at, settings).await.into_iter().zip(formats.clone()) {
        match answer {
            Ok(Some(snapshot)) if snapshot.info().mirrored => return Ok((named, snapshot)),
            Ok(snapshot) => found.extend(snapshot.map(|snapshot| (named, snapshot))),
            Err(error) => errors.push(error),
        }
    }
    if let [(first, _), (second, _), ..] = &found[..] {
        bail!(
            InvalidArgument,
            "{location} holds both {} and {} metadata; choose with the format option",
            first.name,
            second.name
        );
    }
    // Credentials may reach one format's folder and no other.
    let denied = errors.extract_if(.., |error| error.code() == Code::AccessDenied).next();
    match (found.pop(), errors.into_iter().next(), denied) {
        (Some(table), None, _) => Ok(table),
        (Some((named, _)), Some(error), _) => Err(error.within(&format!(
            "give the format option to open the {} table there, as looking for others failed",
            named.name
        ))),
        (None, Some(error), _) | (None, None, Some(error)) => Err(error),
        (None, None, None) => {
            for named in formats {
                if let Some(snapshot) = named.format.open_interrupted(io, location, at, settings).await? {
                    return Ok((named, snapshot));
                }
            }
            let hint = io.last_denial().map(|denial| format!(", or it may not be read: {denial}")).unwrap_or_default();
            let what = name.unwrap_or("Delta, Iceberg or Hudi");
            let error = err!(
                NotFound,
                "there is no {what} table at {location}{hint}. Give the table's root folder, or for Iceberg on a host \
                 that cannot list, its newest *.metadata.json"
            );
            Err(if io.is_locked_out() { error.with_code(Code::AccessDenied) } else { error })
        }
    }
}

/// Refuses a place for a new table that holds a table, or data files of someone else's.
pub async fn require_vacant(io: &Io, location: &str, settings: &Settings) -> Result<()> {
    let formats = all();
    let (answers, stray) = join!(ask(io, &formats, location, &At::Newest, settings), find_data_file(io, location));
    for (answer, Named { name, .. }) in answers.into_iter().zip(formats) {
        match answer {
            Ok(None) => {}
            Err(error) if !matches!(error.code(), Code::Corrupt | Code::Unsupported | Code::NotFound) => {
                return Err(error);
            }
            // A table that we could not open is in the way too.
            _ => bail!(AlreadyExists, "{location} holds a table already, in the {name} format; open it with openTable"),
        }
    }
    if let Some(file) = stray? {
        bail!(
            InvalidArgument,
            "{location} holds data files, such as {file}. A new table would not have their rows, and another engine's \
             vacuum would delete them. Make the table in an empty folder"
        );
    }
    Ok(())
}

/// A data file below `folder`, but not one that a `createTable` of ours is uploading, or left when it died.
async fn find_data_file(io: &Io, folder: &str) -> Result<Option<String>> {
    const EXTENSIONS: [&str; 4] = ["parquet", "parq", "orc", "avro"];
    /// Bounds the cost for a folder that is full of other things.
    const FILES_TO_LOOK_AT: usize = 5000;

    let formats = all();
    let is_data = |name: &str| {
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension))
            && !formats.iter().any(|named| named.format.named_file(name))
    };
    let mut files = io.walk(folder).take(FILES_TO_LOOK_AT);
    while let Some(file) = files.next().await {
        match file {
            Ok(file) if is_data(file.name()) => return Ok(Some(file.path)),
            Ok(_) => {}
            // Where nothing can be listed, nothing can be vacuumed either.
            Err(error) if matches!(error.code(), Code::Unsupported | Code::AccessDenied | Code::NotFound) => break,
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}
