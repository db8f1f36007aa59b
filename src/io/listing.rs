//! Folders, page by page.

use std::collections::{BTreeMap, HashSet};

use futures::stream::{self, LocalBoxStream, StreamExt, TryStreamExt};

use super::{Entry, Io, Listing, Page, PageRequest, path};
use crate::bail;
use crate::error::{Code, Error, Result};

/// How Amazon EMR and Hadoop's older S3 drivers end the name of a folder's marker.
const HADOOP_MARKER: &str = "_$folder$";

/// A listing's place among its pages.
#[derive(Default)]
struct Cursor {
    /// The token of the next page; `None` before the first page and after the last.
    token: Option<String>,
    seen: HashSet<String>,
}

impl Io {
    /// One level of a folder, after the name `after`. `None` when the store cannot list.
    pub async fn list(&self, folder: &str, after: Option<&str>) -> Result<Option<Listing>> {
        self.list_level(folder, after, true).await
    }

    /// The start of [`Io::list`]: one page, unless the store does not sort its keys.
    pub(crate) async fn list_page(&self, folder: &str, after: Option<&str>) -> Result<Option<Listing>> {
        self.list_level(folder, after, false).await
    }

    /// Every file below a folder, in no set order.
    pub(crate) fn walk(&self, folder: &str) -> LocalBoxStream<'static, Result<Entry>> {
        self.walk_after(folder, None)
    }

    /// As [`Io::walk`]. The store may leave out the paths below the folder up to `after`.
    pub(crate) fn walk_after(
        &self,
        folder: &str,
        after: Option<&'static str>,
    ) -> LocalBoxStream<'static, Result<Entry>> {
        let start = Some((self.clone(), path::normalize(folder), Cursor::default()));
        let pages = stream::try_unfold(start, move |state| async move {
            let Some((io, folder, mut cursor)) = state else { return Ok::<_, Error>(None) };
            match io.page(&folder, after, true, &mut cursor).await? {
                Page::Unavailable(error) => Err(error),
                Page::Listed { files, next, .. } => {
                    Ok(Some((stream::iter(files).map(Ok), next.map(|_| (io, folder, cursor)))))
                }
            }
        });
        pages.try_flatten().boxed_local()
    }

    async fn list_level(&self, folder: &str, after: Option<&str>, mut all_pages: bool) -> Result<Option<Listing>> {
        let folder = path::normalize(folder);
        let mut held = self.reservation("a folder's listing");
        // A folder has no entry. Some stores do not sort, or repeat a folder on the next page.
        let mut sorted = BTreeMap::new();
        let mut cursor = Cursor::default();
        loop {
            let first = cursor.token.is_none();
            match self.page(&folder, after, false, &mut cursor).await? {
                Page::Unavailable(error) if !first => return Err(error),
                Page::Unavailable(error) => {
                    if error.code() == Code::AccessDenied {
                        self.call.denied_listing.replace(Some(error));
                    }
                    return Ok(None);
                }
                Page::Listed { files, folders, .. } => {
                    // A page of an unsorted listing, as S3's directory buckets give, is not the start of the folder.
                    all_pages |= !files.is_sorted_by(|a, b| a.path <= b.path);
                    let files = files.into_iter().map(|file| (file.path, Some((file.size, file.modified_ms))));
                    for (path, file) in files.chain(folders.into_iter().map(|path| (path, None))) {
                        if after.is_none_or(|after| path::name(&path) > after) {
                            held.grow(path.len() + size_of::<Entry>())?;
                            sorted.insert((path, file.is_some()), file);
                        }
                    }
                }
            }
            if cursor.token.is_none() || !all_pages {
                break;
            }
        }
        let mut listing = Listing { complete: cursor.token.is_none(), ..Listing::default() };
        for ((path, _), file) in sorted {
            match file {
                Some((size, modified_ms)) => listing.files.push(Entry { path, size, modified_ms }),
                None => listing.folders.push(path),
            }
        }
        Ok(Some(listing))
    }

    /// Fetches the page at `cursor`, and moves that on.
    async fn page(&self, folder: &str, after: Option<&str>, recursive: bool, cursor: &mut Cursor) -> Result<Page> {
        let request = PageRequest { folder, after, recursive, token: cursor.token.take() };
        let mut page = self.store()?.list(request).await?;
        let Page::Listed { files, folders, next } = &mut page else { return Ok(page) };

        cursor.token = next.clone();
        if next.as_ref().is_some_and(|token| !cursor.seen.insert(token.clone())) {
            bail!(Network, "the store repeats a page of its listing of {folder}");
        }

        let prefix = format!("{folder}/");
        files.retain(|file| {
            let Some(below) = file.path.strip_prefix(&prefix) else { return false };
            match below.split_once('/') {
                // Not every store rolls deeper keys up into their folder.
                Some((child, _)) if !recursive => {
                    folders.push(format!("{prefix}{child}"));
                    false
                }
                _ => !is_folder_marker(below),
            }
        });
        // `//` in a key makes a child without a name, which would pass for the folder itself.
        folders.retain(|path| path.strip_prefix(&prefix).is_some_and(|name| name.contains(|c| c != '/')));
        Ok(page)
    }
}

/// Consoles and Hadoop mark a folder with an empty object, which is no file. `below` is its path below the listed folder.
fn is_folder_marker(below: &str) -> bool {
    below.is_empty() || below.ends_with('/') || below.ends_with(HADOOP_MARKER)
}
