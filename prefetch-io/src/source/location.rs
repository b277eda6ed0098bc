//! What a user names as an input.

use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::folder::{Found, has_extension};
use super::pattern::Pattern;
#[cfg(feature = "remote")]
use super::remote::{Remote, RemoteOptions, Store};
use super::{Source, local};
use crate::{Error, Result};

/// A file or a folder: a path, a `file://`, `s3://` or `http(s)://` URL, or a place in any
/// `ObjectStore`. Paths and strings convert into it, and nothing is touched until it is used.
///
/// If nothing has its name, one with `*`, `?` or `**` stands for the files and folders that match,
/// except on an HTTP server.
///
/// ```
/// use prefetch_io::Location;
///
/// # let folder = tempfile::tempdir()?;
/// # std::fs::write(folder.path().join("0.parquet"), "PAR1")?;
/// let events = Location::from(folder.path()); // or "s3://bucket/events"
/// let sources = events.list(&["parquet"])?;
/// assert_eq!(sources[0].read(0..4)?, &b"PAR1"[..]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Location {
    /// The path or URL as it was given, with any secrets in it.
    text: PathBuf,
    #[cfg(feature = "remote")]
    store: Option<Store>,
    #[cfg(feature = "remote")]
    options: RemoteOptions,
}

/// What a location turns out to be.
enum Place<'a> {
    Local(&'a Path),
    #[cfg(feature = "remote")]
    Remote(Remote),
}

impl Location {
    /// The object or prefix `path` of a store of your own, with its own credentials.
    #[cfg(feature = "remote")]
    pub fn in_store(store: std::sync::Arc<dyn object_store::ObjectStore>, path: &str) -> Self {
        Self { store: Some(store), ..Self::from(path) }
    }

    /// Says how to reach it, if it is remote.
    #[cfg(feature = "remote")]
    #[must_use]
    pub fn with_options(self, options: RemoteOptions) -> Self {
        Self { options, ..self }
    }

    /// The one file that this names.
    ///
    /// # Errors
    /// [`Error::Unreadable`] or [`Error::Remote`] if it is missing or out of reach,
    /// [`Error::Invalid`] if it is no regular file or no URL that can be read, and
    /// [`Error::Setting`] for a bad variable.
    pub fn open(&self) -> Result<Source> {
        match self.place()? {
            Place::Local(path) => local::open(path),
            #[cfg(feature = "remote")]
            Place::Remote(remote) => remote.open(),
        }
    }

    /// The file that this names, or else the files at any depth below it that have one of the
    /// `extensions` (any, if that is empty), in order of name. One may have two parts, as in
    /// `parquet.gzip`. If there are none, it takes the files with no extension, as Hive and Trino
    /// write them; the extension `""` always does. Files and folders whose names start with `.` or
    /// `_` are skipped, but for a partition such as `_day=1`. An `http(s)://` URL is always one file.
    ///
    /// # Errors
    /// As [`open`](Self::open), and [`Error::Invalid`] if there is no such file, or the folder is
    /// part of a Delta Lake, Iceberg or Hudi table, or holds one.
    pub fn list(&self, extensions: &[&str]) -> Result<Vec<Source>> {
        let files = match self.find(extensions)? {
            Found::File(file) => return Ok(vec![file]),
            Found::Folder(files) => files,
        };
        let (mut wanted, others): (Vec<_>, Vec<_>) = (files.into_iter())
            .partition(|file| extensions.is_empty() || has_extension(file.name(), extensions));
        if wanted.is_empty() {
            wanted.extend(others.into_iter().filter(|file| file.name().extension().is_none()));
        }
        self.require_some(wanted, extensions)
    }

    /// A folder's files are in order of name. One with an `expected` extension must be readable.
    pub(crate) fn find(&self, expected: &[&str]) -> Result<Found> {
        let found = match self.place()? {
            Place::Local(path) => local::find(path, None, expected),
            #[cfg(feature = "remote")]
            Place::Remote(remote) => remote.find(),
        };
        let mut found = match (found, self.split_pattern()) {
            (Err(error), Some((folder, rest))) if self.is_absent(&error) => {
                self.find_matches(folder, rest, expected)
            }
            (found, _) => found,
        }?;
        if let Found::Folder(files) = &mut found {
            files.sort_by(|a, b| a.name().cmp(b.name()));
        }
        Ok(found)
    }

    /// Whether `error` may mean that nothing has this name. Without the right to list, S3 refuses one
    /// that is not there.
    fn is_absent(&self, error: &Error) -> bool {
        match error {
            Error::Remote { kind, .. } => {
                matches!(kind, ErrorKind::NotFound | ErrorKind::PermissionDenied)
            }
            _ => self.local_path().is_some_and(|path| path.symlink_metadata().is_err()),
        }
    }

    /// The last folder that has no wildcard, and the rest, if it may be a pattern.
    fn split_pattern(&self) -> Option<(&str, &str)> {
        Pattern::split(self.text.to_str().filter(|_| !self.is_http())?)
    }

    fn find_matches(&self, folder: &str, rest: &str, expected: &[&str]) -> Result<Found> {
        let pattern = Pattern::new(rest).map_err(|_| {
            Error::invalid(
                &self.name(),
                "has `**` inside a name; write it as in `data/**/*.parquet`",
            )
        })?;
        let mut base = self.clone();
        base.text = folder.into();
        let found = match base.place()? {
            Place::Local(path) if path.as_os_str().is_empty() => {
                local::find(".".as_ref(), Some(&pattern), expected)
            }
            Place::Local(path) => local::find(path, Some(&pattern), expected),
            #[cfg(feature = "remote")]
            Place::Remote(remote) => remote.find_matches(&pattern),
        }?;
        if matches!(&found, Found::Folder(files) if files.is_empty()) {
            let problem = "matches no file; check the pattern, in which `*` stays within a folder and `**` does not";
            return Err(Error::invalid(&self.name(), problem));
        }
        Ok(found)
    }

    /// Refuses a folder in which a search for these extensions has found no `files`.
    pub(crate) fn require_some(
        &self,
        files: Vec<Source>,
        extensions: &[&str],
    ) -> Result<Vec<Source>> {
        if !files.is_empty() {
            return Ok(files);
        }
        let named = extensions.iter().filter(|name| !name.is_empty() && !name.contains('.'));
        let patterns = named.map(|name| format!(" *.{name}")).collect::<Vec<_>>().join(" or");
        let problem = format!("holds no{patterns} file; give a file, or a folder that has some");
        Err(Error::invalid(&self.name(), problem))
    }

    /// What tells it from another location of the same name: its store, and a URL's query.
    pub(crate) fn qualifier(&self) -> (usize, Option<&str>) {
        #[cfg(feature = "remote")]
        if let Some(store) = &self.store {
            return (std::sync::Arc::as_ptr(store).addr(), None);
        }
        (0, self.url().and_then(|(_, rest)| Some(rest.split_once('?')?.1)))
    }

    /// Its path, if it is on this machine.
    pub(crate) fn local_path(&self) -> Option<&Path> {
        #[cfg(feature = "remote")]
        if self.store.is_some() {
            return None;
        }
        match self.url() {
            Some((scheme, path)) => scheme.eq_ignore_ascii_case("file").then_some(path.as_ref()),
            None => Some(&self.text),
        }
    }

    fn place(&self) -> Result<Place<'_>> {
        if let Some(path) = self.local_path() {
            return Ok(Place::Local(path));
        }
        #[cfg(feature = "remote")]
        if let Some(store) = &self.store {
            return Remote::in_store(store, self.name(), &self.options).map(Place::Remote);
        }
        let scheme = self.url().map(|(scheme, _)| scheme.to_ascii_lowercase());
        let problem = match scheme.as_deref() {
            #[cfg(feature = "remote")]
            Some(scheme @ ("s3" | "s3a" | "http" | "https")) => {
                let remote = if scheme.starts_with("s3") { Remote::s3 } else { Remote::http };
                let url = self.text.to_string_lossy();
                return remote(&url, self.name(), &self.options).map(Place::Remote);
            }
            _ if cfg!(feature = "remote") => {
                "is a kind of URL that is not supported; give a path, s3://, http:// or https://"
            }
            _ => "is a URL, which is not supported without the `remote` feature of prefetch-io",
        };
        Err(Error::invalid(&self.name(), problem))
    }

    fn is_http(&self) -> bool {
        self.url().is_some_and(|(scheme, _)| scheme.to_ascii_lowercase().starts_with("http"))
    }

    /// The scheme and the rest, if this is a URL.
    fn url(&self) -> Option<(&str, &str)> {
        let (scheme, rest) = self.text.to_str()?.split_once("://")?;
        let is_scheme = !scheme.is_empty() && scheme.bytes().all(|b| b.is_ascii_alphanumeric());
        is_scheme.then_some((scheme, rest))
    }

    /// Without the user, password and query of a URL, any of which can be a credential.
    fn name(&self) -> PathBuf {
        let Some((scheme, rest)) = self.url() else {
            return self.text.clone();
        };
        // Secret keys hold slashes, which people leave unescaped. So a colon before the first
        // slash starts a password, which runs to the last `@`, unless what follows it is a port.
        let authority = rest.split('/').next().unwrap_or(rest);
        let after_colon = authority.rsplit_once(':').map(|(_, after)| after);
        let user_end = match after_colon {
            Some(after) if !after.contains('@') && after.parse::<u16>().is_err() => rest.rfind('@'),
            _ => authority.rfind('@'),
        };
        let rest = &rest[user_end.map_or(0, |at| at + 1)..];
        // Elsewhere `#` is a letter and `?` a wildcard, unless a query has been pasted there.
        let is_query = |&(at, mark): &(usize, &str)| {
            let name = rest[at..].split('/').next().unwrap_or_default();
            self.is_http() || (mark == "?" && name.contains('='))
        };
        let end = rest.match_indices(['?', '#']).find(is_query).map_or(rest.len(), |(at, _)| at);
        format!("{scheme}://{}", &rest[..end]).into()
    }
}

impl<P: AsRef<Path>> From<P> for Location {
    fn from(path_or_url: P) -> Self {
        Self {
            text: path_or_url.as_ref().to_owned(),
            #[cfg(feature = "remote")]
            store: None,
            #[cfg(feature = "remote")]
            options: RemoteOptions::default(),
        }
    }
}

/// Shows no credentials.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().display().fmt(f)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Location").field(&self.name()).finish()
    }
}
