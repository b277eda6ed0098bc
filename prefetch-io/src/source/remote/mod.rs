//! Objects in S3, behind an HTTP URL, or in a store of the user's.

mod client;
mod failure;
mod object;
mod options;
mod replies;
mod requests;
mod s3;

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt};
use object_store::http::HttpBuilder;
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use reqwest::Url;

use self::client::{Connector, no_retries};
use self::failure::Failure;
use self::object::Object;
pub use self::options::RemoteOptions;
use self::options::RetryPolicy;
use super::Source;
use super::folder::{Found, TABLE_FORMATS, TableFormat, is_hidden};
use super::pattern::Pattern;
use crate::{Error, Result};

/// How many names are looked through for a table's log, in a folder above the one that was given.
const MOST_LOG_NAMES: usize = 10_000;

pub(crate) type Store = Arc<dyn ObjectStore>;

/// An object, or a prefix of several.
pub(crate) struct Remote {
    store: Store,
    /// `None` where the store is one URL, and has no names in it.
    key: Option<Key>,
    name: PathBuf,
    retry_policy: RetryPolicy,
}

impl Remote {
    pub fn in_store(store: &Store, path: PathBuf, options: &RemoteOptions) -> Result<Self> {
        let key = path.to_string_lossy().into_owned();
        Self::new(Arc::clone(store), Some(&key), path, options)
    }

    /// As in Amazon's own tools, the key is not percent-encoded.
    pub fn s3(url: &str, name: PathBuf, options: &RemoteOptions) -> Result<Self> {
        let path = url.split_once("://").map_or(url, |(_, path)| path);
        let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
        if !s3::is_label(bucket) {
            let problem = "does not name a bucket; write s3://bucket/key, and put credentials in \
                           AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
            return Err(Error::invalid(&name, problem));
        }
        let store = s3::builder(bucket, options)?.build().map_err(|cause| Error::Setting {
            variable: "AWS_*",
            problem: format!("{cause}; set both halves of a key, and check the other variables"),
        })?;
        Self::new(Arc::new(store), Some(key), name, options)
    }

    pub fn http(url: &str, name: PathBuf, options: &RemoteOptions) -> Result<Self> {
        let invalid = |cause: &dyn std::fmt::Display| {
            Error::invalid(&name, format!("is not a valid URL ({cause}); check and escape it"))
        };
        let mut url = Url::parse(url).map_err(|cause| invalid(&cause))?;
        let mut connector = Connector::new(Some(&url));
        connector.log_in(&mut url).map_err(|cause| invalid(&cause.without_url()))?;
        // The store would panic on one that is too long for a request, for example.
        url.as_str().parse::<http::Uri>().map_err(|cause| invalid(&cause))?;
        let builder = HttpBuilder::new().with_url(url).with_retry(no_retries());
        let store = builder.with_http_connector(connector).build();
        Self::new(Arc::new(store.map_err(|cause| invalid(&cause))?), None, name, options)
    }

    fn new(
        store: Store,
        key: Option<&str>,
        name: PathBuf,
        options: &RemoteOptions,
    ) -> Result<Self> {
        let key = key.map(Key::parse).transpose().map_err(|_| {
            Error::invalid(&name, "is not an object's name; leave out `//`, `.` and `..`")
        })?;
        Ok(Self { store, key, name, retry_policy: options.retry_policy()? })
    }

    pub fn open(&self) -> Result<Source> {
        let request = self.retry_policy.retry(async || match &self.key {
            Some(key) if key.is_root() => Err(Failure::Status(404)),
            Some(key) => match self.retry_policy.step(self.store.head(key)).await {
                Err(Failure::Unexplained) => self.probe(key).await,
                head => head,
            },
            None => self.probe(&Key::default()).await,
        });
        Ok(self.source(self.name.clone(), self.retry_policy.block_on(&self.name, request)?))
    }

    /// Asks for the first byte: a signed URL allows no `HEAD`, and this tests ranges too.
    async fn probe(&self, key: &Key) -> Result<ObjectMeta, Failure> {
        let first_byte = GetOptions::new().with_range(Some(0..1_u64));
        match self.retry_policy.step(self.store.get_opts(key, first_byte)).await {
            Ok(reply) => Ok(reply.meta),
            // An empty file has no first byte, to which servers answer in either way.
            Err(failure @ (Failure::Status(416) | Failure::IgnoresRanges)) => {
                let whole = self.retry_policy.step(self.store.get(key)).await;
                whole.ok().map(|reply| reply.meta).filter(|meta| meta.size == 0).ok_or(failure)
            }
            Err(failure) => Err(failure),
        }
    }

    /// The object of this name, or else those under it.
    pub fn find(&self) -> Result<Found> {
        let object = self.open();
        let Some(prefix) = &self.key else {
            return object.map(Found::File);
        };
        // The object comes first, since the right to read does not imply the right to list. An
        // empty one may only mark a folder, and a store over a file system may fail on a folder.
        let may_be_folder = match &object {
            Ok(source) => source.is_empty(),
            Err(error) => !matches!(error, Error::Remote { kind: ErrorKind::TimedOut, .. }),
        };
        if !may_be_folder {
            return object.map(Found::File);
        }
        match self.list(prefix) {
            Ok(objects) if !objects.is_empty() => {
                self.refuse_tables_above(prefix)?;
                self.visible(prefix, objects, None).map(Found::Folder)
            }
            Err(error)
                if matches!(object, Err(Error::Remote { kind: ErrorKind::NotFound, .. })) =>
            {
                Err(error)
            }
            _ => object.map(Found::File),
        }
    }

    /// The objects under this prefix that `pattern` takes.
    pub fn find_matches(&self, pattern: &Pattern) -> Result<Found> {
        let prefix = &self.key.clone().unwrap_or_default();
        let objects = self.list(prefix)?;
        self.refuse_tables_above(prefix)?;
        self.visible(prefix, objects, Some(pattern)).map(Found::Folder)
    }

    fn list(&self, prefix: &Key) -> Result<Vec<ObjectMeta>> {
        let request = self.retry_policy.retry(async || self.below(prefix).await);
        self.retry_policy.block_on(&self.name, request)
    }

    async fn below(&self, prefix: &Key) -> Result<Vec<ObjectMeta>, Failure> {
        let (mut listing, mut objects) = (self.store.list(Some(prefix)), Vec::new());
        while let Some(object) = self.retry_policy.step(listing.try_next()).await? {
            objects.extend((object.location != *prefix).then_some(object));
        }
        Ok(objects)
    }

    fn refuse_tables_above(&self, prefix: &Key) -> Result<()> {
        let (parts, roots) = (Vec::from_iter(prefix.parts()), self.name.ancestors().skip(1));
        let above = (0..parts.len()).rev().zip(roots);
        let places: Vec<_> =
            above.flat_map(|at| TABLE_FORMATS.iter().map(move |format| (at, format))).collect();
        let requests = places.iter().map(|&((depth, _), format)| {
            let log = Key::from_iter(parts[..depth].iter().cloned().chain([format.log.into()]));
            self.retry_policy.retry(async move || self.is_log(&log, format).await)
        });
        let are_logs = self.retry_policy.block_on(&self.name, try_join_all(requests))?;
        let table = places.into_iter().zip(are_logs).find(|&(_, is_log)| is_log);
        table.map_or(Ok(()), |(((_, root), format), _)| Err(format.refusal(root)))
    }

    async fn is_log(&self, folder: &Key, format: &TableFormat) -> Result<bool, Failure> {
        let mut listing = self.store.list(Some(folder)).take(MOST_LOG_NAMES);
        loop {
            let object = match self.retry_policy.step(listing.try_next()).await {
                Ok(Some(object)) => object,
                // The right to list often ends at the prefix that was given.
                Ok(None) | Err(Failure::Status(401 | 403 | 404)) => return Ok(false),
                Err(failure) => return Err(failure),
            };
            let entry = object.location.prefix_match(folder).and_then(|mut rest| rest.next());
            if entry.is_some_and(|entry| (format.is_entry)(entry.as_ref())) {
                return Ok(true);
            }
        }
    }

    /// The files among `objects` that are not hidden, and that any `pattern` takes. It fails if
    /// they are part of a table that keeps a log.
    fn visible(
        &self,
        prefix: &Key,
        objects: Vec<ObjectMeta>,
        pattern: Option<&Pattern>,
    ) -> Result<Vec<Source>> {
        // Hadoop marks a folder with an empty object, and names such as `table.parquet/` are usual.
        let folders: HashSet<String> = objects
            .iter()
            .flat_map(|object| {
                let key = object.location.as_ref();
                key.match_indices('/').map(|(end, _)| key[..end].to_owned())
            })
            .collect();
        let mut files = Vec::new();
        for object in objects {
            let key = object.location.as_ref();
            let Some(below) = key.strip_prefix(prefix.as_ref()) else { continue };
            let parts: Vec<_> = below.trim_start_matches('/').split('/').collect();
            let path =
                |depth| parts[..depth].iter().fold(self.name.clone(), |at, part| at.join(part));
            let way = |depth| PathBuf::from_iter(&parts[..depth]);
            let hidden = parts.iter().position(|part| is_hidden(part));
            for (depth, pair) in
                parts.windows(2).enumerate().take(hidden.unwrap_or(parts.len()) + 1)
            {
                let is_log =
                    |format: &&TableFormat| pair[0] == format.log && (format.is_entry)(pair[1]);
                if let Some(format) = TABLE_FORMATS.iter().find(is_log)
                    && pattern.is_none_or(|pattern| pattern.leads_to(&way(depth)))
                {
                    return Err(format.refusal(&path(depth)));
                }
            }
            let is_taken = pattern.is_none_or(|pattern| pattern.takes(&way(parts.len())));
            if is_taken && hidden.is_none() && !(object.size == 0 && folders.contains(key)) {
                files.push(self.source(path(parts.len()), object));
            }
        }
        Ok(files)
    }

    fn source(&self, name: PathBuf, meta: ObjectMeta) -> Source {
        Source::new(name, meta.size, Object::new(Arc::clone(&self.store), self.retry_policy, meta))
    }
}
