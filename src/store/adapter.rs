//! Any [`ObjectStore`] as a [`Store`].

use std::cell::Cell;
use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{GetOptions, GetRange, ObjectMeta, ObjectStore, ObjectStoreExt};
#[cfg(feature = "write")]
use {
    crate::io::{Condition, Guarantee, Multipart, Written},
    bytes::Bytes,
    futures::{StreamExt, stream},
    object_store::{MultipartUpload, PutMode, PutPayload, UpdateVersion},
    std::{cell::RefCell, rc::Rc},
};

use crate::error::{Code, Error, Result};
use crate::io::{Entry, Fetched, Object, Page, PageRequest, Span, Store, Tag, path};
use crate::{bail, err, limits};

pub struct Adapter {
    store: Arc<dyn ObjectStore>,
    /// The location of the store's top, such as `s3://bucket`.
    bucket: String,
    /// The locations that requests may go to.
    reach: Vec<String>,
    #[cfg(feature = "write")]
    guarantee: Cell<Option<Guarantee>>,
    requests: Cell<u64>,
    bytes: Cell<u64>,
}

impl Adapter {
    pub fn new(store: Arc<dyn ObjectStore>, root: &str, allow: &[String]) -> Adapter {
        let root = path::normalize(root);
        // The scheme, the empty text between its two slashes, and the authority.
        let bucket = root.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
        let reach = [&[root], allow].concat();
        Adapter {
            store,
            bucket,
            reach,
            #[cfg(feature = "write")]
            guarantee: Cell::default(),
            requests: Cell::default(),
            bytes: Cell::default(),
        }
    }

    /// The requests made, and the bytes moved.
    pub fn traffic(&self) -> (u64, u64) {
        (self.requests.get(), self.bytes.get())
    }

    fn count(&self, bytes: usize) {
        self.requests.set(self.requests.get() + 1);
        self.bytes.set(self.bytes.get() + bytes as u64);
    }

    /// A table's metadata may name any file, so every request passes this check.
    fn key(&self, location: &str) -> Result<Path> {
        let is_in_reach = self.reach.iter().any(|prefix| path::relative(prefix, location).is_some());
        let Some(key) = path::relative(&self.bucket, location).filter(|_| is_in_reach) else {
            bail!(AccessDenied, "{location} is outside the table's root, and ConnectOptions::allow does not have it");
        };
        Path::parse(key).map_err(|cause| err!(Unsupported, "object_store cannot name {location}").caused_by(cause))
    }

    fn location(&self, key: &Path) -> String {
        format!("{}/{key}", self.bucket)
    }

    fn entry(&self, object: ObjectMeta) -> Entry {
        let modified_ms = object.last_modified.timestamp_millis();
        Entry { path: self.location(&object.location), size: object.size, modified_ms }
    }
}

fn failure(location: &str, cause: object_store::Error) -> Error {
    use object_store::Error::*;
    let code = match cause {
        NotFound { .. } => Code::NotFound,
        PermissionDenied { .. } | Unauthenticated { .. } => Code::AccessDenied,
        NotImplemented { .. } | NotSupported { .. } => Code::Unsupported,
        _ => Code::Network,
    };
    Error::new(code, cause.to_string()).within(location).caused_by(cause)
}

#[async_trait(?Send)]
impl Store for Adapter {
    async fn read(&self, location: &str, span: Span) -> Result<Fetched> {
        let range = match &span {
            Span::Whole => None,
            Span::Range(range) => Some(GetRange::Bounded(range.clone())),
            Span::Tail(length) => Some(GetRange::Suffix(*length)),
        };
        let key = self.key(location)?;
        let mut found = self.store.get_opts(&key, GetOptions::new().with_range(range)).await;
        // Azure takes no suffix range.
        if let (Err(object_store::Error::NotSupported { .. }), Span::Tail(length)) = (&found, &span) {
            let size = self.store.head(&key).await.map_err(|cause| failure(location, cause))?.size;
            let range = GetRange::Bounded(size.saturating_sub(*length)..size);
            found = self.store.get_opts(&key, GetOptions::new().with_range(Some(range))).await;
        }
        let found = match found.map_err(|cause| failure(location, cause)) {
            Err(error) if error.code() == Code::NotFound => return Ok(Fetched::Missing),
            // Without the right to list, S3 answers so for a missing key.
            Err(error) if error.code() == Code::AccessDenied => return Ok(Fetched::Doubtful(error)),
            found => found?,
        };

        let meta = found.meta.clone();
        if matches!(span, Span::Whole) && meta.size > limits::METADATA_BYTES as u64 {
            bail!(Limit, "{location} has more than {} MB", limits::METADATA_BYTES >> 20);
        }
        let bytes = found.bytes().await.map_err(|cause| failure(location, cause))?;
        self.count(bytes.len());
        let modified_ms = Some(meta.last_modified.timestamp_millis());
        let object = Object { bytes, tag: Tag::new(meta.e_tag, meta.version), modified_ms };
        Ok(Fetched::Found { object, size: Some(meta.size) })
    }

    /// `object_store` pages by itself, so this gives one page with everything.
    async fn list(&self, request: PageRequest<'_>) -> Result<Page> {
        let prefix = self.key(request.folder)?;
        self.count(0);
        let listed = if request.recursive {
            self.store.list(Some(&prefix)).try_collect().await.map(|objects| (objects, Vec::new()))
        } else {
            self.store.list_with_delimiter(Some(&prefix)).await.map(|level| (level.objects, level.common_prefixes))
        };
        match listed.map_err(|cause| failure(request.folder, cause)) {
            Ok((objects, folders)) => Ok(Page::Listed {
                files: objects.into_iter().map(|object| self.entry(object)).collect(),
                folders: folders.iter().map(|folder| self.location(folder)).collect(),
                next: None,
            }),
            Err(error) if matches!(error.code(), Code::AccessDenied | Code::Unsupported) => {
                Ok(Page::Unavailable(error))
            }
            Err(error) => Err(error),
        }
    }

    #[cfg(feature = "write")]
    async fn write(&self, location: &str, bytes: Bytes, condition: Option<Condition>) -> Result<Written> {
        let mode = match condition {
            None => PutMode::Overwrite,
            Some(Condition::Absent) => PutMode::Create,
            Some(Condition::Unchanged(tag)) => {
                PutMode::Update(UpdateVersion { e_tag: tag.etag, version: tag.generation })
            }
        };
        self.count(bytes.len());
        match self.store.put_opts(&self.key(location)?, bytes.into(), mode.into()).await {
            Ok(put) => Ok(Written::Done(Tag::new(put.e_tag, put.version))),
            // The store retries by itself, so what is in the way may be its own first try.
            Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => {
                Ok(Written::Refused { maybe_ours: true })
            }
            Err(cause) => match failure(location, cause) {
                error if error.code() == Code::Network => Ok(Written::Unknown(error)),
                error => Err(error),
            },
        }
    }

    #[cfg(feature = "write")]
    async fn begin_multipart(&self, location: &str) -> Result<Rc<dyn Multipart>> {
        self.count(0);
        let upload = self.store.put_multipart(&self.key(location)?).await.map_err(|cause| failure(location, cause))?;
        Ok(Rc::new(Upload { location: location.to_owned(), upload: RefCell::new(Some(upload)) }))
    }

    #[cfg(feature = "write")]
    async fn delete(&self, location: &str) -> Result<()> {
        self.count(0);
        match self.store.delete(&self.key(location)?).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(cause) => Err(failure(location, cause)),
        }
    }

    #[cfg(feature = "write")]
    async fn delete_batch(&self, locations: Vec<String>) -> Result<Vec<String>> {
        let keys = locations.iter().map(|location| self.key(location)).collect::<Result<Vec<_>>>()?;
        self.count(0);
        let deleted = self.store.delete_stream(stream::iter(keys).map(Ok).boxed()).try_collect::<Vec<_>>().await;
        // Single deletes then tell a missing file from a fault.
        Ok(if deleted.is_ok() { Vec::new() } else { locations })
    }

    #[cfg(feature = "write")]
    fn guarantee(&self, _: &str) -> Option<Guarantee> {
        self.guarantee.get()
    }

    #[cfg(feature = "write")]
    fn remember_guarantee(&self, _: &str, guarantee: Guarantee) {
        self.guarantee.set(Some(guarantee));
    }
}

#[cfg(feature = "write")]
struct Upload {
    location: String,
    /// Taken by whichever ends it.
    upload: RefCell<Option<Box<dyn MultipartUpload>>>,
}

#[cfg(feature = "write")]
impl Upload {
    fn ended(&self) -> Error {
        err!(Network, "the upload of {} has ended", self.location)
    }
}

#[cfg(feature = "write")]
#[async_trait(?Send)]
impl Multipart for Upload {
    async fn put_part(&self, _: usize, pieces: Vec<Bytes>) -> Result<()> {
        let part =
            self.upload.borrow_mut().as_mut().ok_or_else(|| self.ended())?.put_part(PutPayload::from_iter(pieces));
        part.await.map_err(|cause| failure(&self.location, cause))
    }

    async fn complete(&self) -> Result<()> {
        let mut upload = self.upload.take().ok_or_else(|| self.ended())?;
        let completed = upload.complete().await;
        if completed.is_err() {
            self.upload.replace(Some(upload));
        }
        completed.map(drop).map_err(|cause| failure(&self.location, cause))
    }

    async fn abort(&self) {
        if let Some(mut upload) = self.upload.take() {
            // Parts that stay behind are for the bucket's lifecycle rule.
            upload.abort().await.unwrap_or_default();
        }
    }
}
