//! Folders, page by page.

use std::collections::BTreeMap;

use futures::stream::{self, LocalBoxStream, StreamExt, TryStreamExt};

use super::{Entry, Io, Listing, Page, PageRequest, path};
use crate::bail;
use crate::error::{Code, Error, Result};

impl Io {
    /// One level of a folder, after the name `after`. `None` when the store cannot list.
    pub async fn list(&self, folder: &str, after: Option<&str>) -> Result<Option<Listing>> {
        self.list_level(folder, after, true).await
    }

    /// As much of [`Io::list`] as one request gives.
    pub async fn list_page(&self, folder: &str, after: Option<&str>) -> Result<Option<Listing>> {
        self.list_level(folder, after, false).await
    }

    /// Every file below a folder, in no set order.
    pub fn walk(&self, folder: &str) -> LocalBoxStream<'static, Result<Entry>> {
        let start = Some((self.clone(), path::normalize(folder), None));
        let pages = stream::try_unfold(start, |state| async move {
            let Some((io, folder, token)) = state else { return Ok::<_, Error>(None) };
            match io.page(PageRequest { folder: &folder, after: None, recursive: true, token }).await? {
                Page::Unavailable(error) => Err(error),
                Page::Listed { files, next, .. } => {
                    Ok(Some((stream::iter(files).map(Ok), next.map(|token| (io, folder, Some(token))))))
                }
            }
        });
        pages.try_flatten().boxed_local()
    }

    async fn list_level(&self, folder: &str, after: Option<&str>, all_pages: bool) -> Result<Option<Listing>> {
        let folder = path::normalize(folder);
        let mut held = self.reservation("a folder's listing");
        // A folder has no entry. Some stores do not sort, or repeat a folder on the next page.
        let mut sorted = BTreeMap::new();
        let mut token = None;
        loop {
            let first = token.is_none();
            match self.page(PageRequest { folder: &folder, after, recursive: false, token }).await? {
                Page::Unavailable(error) if !first => return Err(error),
                Page::Unavailable(error) => {
                    if error.code() == Code::AccessDenied {
                        self.call.denied_listing.replace(Some(error));
                    }
                    return Ok(None);
                }
                Page::Listed { files, folders, next } => {
                    let files = files.into_iter().map(|file| (file.path, Some((file.size, file.modified_ms))));
                    for (path, file) in files.chain(folders.into_iter().map(|path| (path, None))) {
                        if after.is_none_or(|after| path::name(&path) > after) {
                            held.grow(path.len() + size_of::<Entry>())?;
                            sorted.insert((path, file.is_some()), file);
                        }
                    }
                    token = next;
                }
            }
            if token.is_none() || !all_pages {
                break;
            }
        }
        let mut listing = Listing { complete: token.is_none(), ..Listing::default() };
        for ((path, _), file) in sorted {
            match file {
                Some((size, modified_ms)) => listing.files.push(Entry { path, size, modified_ms }),
                None => listing.folders.push(path),
            }
        }
        Ok(Some(listing))
    }

    async fn page(&self, request: PageRequest<'_>) -> Result<Page> {
        let (folder, token) = (request.folder, request.token.clone());
        let mut page = self.store()?.list(request).await?;
        if let Page::Listed { files, folders, next } = &mut page {
            if next.is_some() && *next == token {
                bail!(Network, "the store repeats a page of its listing of {folder}");
            }
            // Drops the folder itself: as the marker that some tools write, or as the child that `//` in a key makes.
            let is_name = |rest: &str| rest.starts_with('/') && rest.contains(|c| c != '/');
            let is_below = |path: &str| path.strip_prefix(folder).is_some_and(is_name);
            files.retain(|file| is_below(&file.path));
            folders.retain(|path| is_below(path));
        }
        Ok(page)
    }
}
