//! Where one table comes from: Parquet files, or the generator.

use std::io::ErrorKind::{NotFound, PermissionDenied};
use std::iter;
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use prefetch_core::Manager;
use prefetch_io::{ColumnType, Decode, DecodedBatch, DecodedBytes, Location, Scan, ScanBuilder};

use super::query::Column;
use super::{Generator, Relation};
use crate::parallel::for_each_unordered;
use crate::{Error, Result};

/// The host memory for batches that are decoded and not yet in a chunk.
const DECODED_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub(super) enum Origin {
    Parquet(Scan),
    Generated(Arc<Generator>, Relation),
}

/// What to read of a table, and where to decode it if not as the environment says.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub(super) columns: &'a [Column],
    pub(super) decode: Option<Decode>,
}

impl Origin {
    /// Finds a table in the folder `path`. If it is the `only` one wanted, `path` may be the table.
    pub(super) fn open(path: &Path, table: &str, wanted: Wanted<'_>, only: bool) -> Result<Self> {
        let open = |path: &Path| Self::scan(&[path], wanted);
        let path = match path.to_str().map(|text| (text, text.split_once("://"))) {
            Some((_, Some(("file", local)))) => Path::new(local),
            Some((url, Some(_))) => return Ok(open_url(url, table, only, open)?),
            _ => path,
        };
        let (file, folder) = (path.join(format!("{table}.parquet")), path.join(table));
        let shown = path.display();
        match (file.exists(), folder.is_dir()) {
            (true, false) => Ok(open(&file)?),
            (false, true) => Ok(open(&folder)?),
            (false, false) if !only => Err(Error::Input(format!(
                "{shown} is not a folder with {table}.parquet or {table}/ in it; this query reads \
                 several tables, so give the folder that holds them"
            ))),
            (false, false) if path.is_dir() => open(path).map_err(|cause| {
                Error::Input(format!(
                    "{shown} has no {table}.parquet and no {table}/, so its own files were read as \
                     {table}: {cause}"
                ))
            }),
            (false, false) => Ok(open(path)?),
            (true, true) => {
                let fix = if only { "give the path of the one to read" } else { "move one away" };
                Err(Error::Input(format!("{shown} has both {table}.parquet and {table}/; {fix}")))
            }
        }
    }

    /// Finds a table's files in a list of those of all `tables`.
    pub(super) fn listed(
        files: &[&Path],
        table: &str,
        tables: &[&str],
        wanted: Wanted<'_>,
    ) -> Result<Self> {
        let mut own = Vec::new();
        for &file in files {
            let shown = Location::from(file).to_string();
            let mut names = shown.rsplit('/').filter_map(|part| part.split('.').next());
            match names.find(|name| tables.contains(name)) {
                found if tables.len() == 1 || found == Some(table) => own.push(file),
                Some(_) => {}
                None => {
                    return Err(Error::Input(format!(
                        "{shown} belongs to none of the tables {tables:?}; name it or its folder after one"
                    )));
                }
            }
        }
        if own.is_empty() {
            return Err(Error::Input(format!(
                "the list has no {table}.parquet and no file in {table}/; this query reads {tables:?}"
            )));
        }
        Ok(Self::scan(&own, wanted)?)
    }

    fn scan(files: &[&Path], wanted: Wanted<'_>) -> prefetch_io::Result<Self> {
        let scan = wanted.decode.into_iter().fold(Scan::files(files), ScanBuilder::decode);
        let scan = stored(wanted.columns).fold(scan, |scan, (name, ty)| scan.column_as(name, ty));
        scan.open().map(Self::Parquet)
    }

    pub(super) fn count_rows(&self) -> Result<u64> {
        match self {
            Self::Parquet(scan) => Ok(scan.rows().expect("only Parquet is converted")),
            Self::Generated(generator, relation) => generator.count_rows(*relation),
        }
    }

    pub(super) fn declares_nulls(&self, column: &str) -> bool {
        matches!(self, Self::Parquet(scan) if scan.declares_nulls(column))
    }

    pub(super) fn decoded_bytes(&self) -> DecodedBytes {
        match self {
            Self::Parquet(scan) => scan.decoded_bytes(),
            Self::Generated(..) => DecodedBytes::default(),
        }
    }

    /// Runs `step` on each batch of what `columns` are made from, on every core, and gives `consume`
    /// the results. The GPU may decode in `room` bytes of the manager's budget.
    pub(super) fn for_each<T: Send + 'static>(
        &self,
        columns: &[Column],
        (manager, room): (&Manager, usize),
        step: impl Fn(DecodedBatch) -> Result<T> + Send + Sync + 'static,
        mut consume: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Parquet(scan) => {
                let mut batches = match scan.decodes_on_gpu(manager, room) {
                    true => scan.map_decoded(manager, room, step)?,
                    false => scan.map(DECODED_BYTES, move |batch| step(batch.into())),
                };
                batches.try_for_each(|made| consume(made?))
            }
            Self::Generated(generator, relation) => {
                let produce = |part| {
                    let all = generator.part(*relation, part);
                    let own = stored(columns).map(|(name, _)| (name, all[name].clone()));
                    let own = RecordBatch::try_from_iter(own).expect("they have one length");
                    iter::once(step(own.into()))
                };
                for_each_unordered(generator.parts(), produce, consume)
            }
        }
    }
}

/// The columns of a file from which these are made, in order.
fn stored(columns: &[Column]) -> impl Iterator<Item = (&'static str, ColumnType)> {
    columns.iter().flat_map(|&(name, form)| form.stored(name))
}

/// A server cannot be asked what a URL is, so each place where the table may be is tried.
fn open_url(
    url: &str,
    table: &str,
    only: bool,
    open: impl Fn(&Path) -> prefetch_io::Result<Origin>,
) -> prefetch_io::Result<Origin> {
    let is_absent = |opened: &prefetch_io::Result<Origin>| {
        // Without the right to list, S3 refuses a name that is not there.
        matches!(opened, Err(prefetch_io::Error::Remote { kind: NotFound | PermissionDenied, .. }))
    };
    // In a bucket, `?` is a wildcard.
    let query = url.find('?').filter(|_| url.to_ascii_lowercase().starts_with("http"));
    let (base, query) = url.split_at(query.unwrap_or(url.len()));
    if only && (base.ends_with(".parquet") || base.contains(['*', '?'])) {
        return open(url.as_ref());
    }
    let below = |name: &str| open(format!("{}/{name}{query}", base.trim_end_matches('/')).as_ref());
    let file = below(&format!("{table}.parquet"));
    if !is_absent(&file) {
        return file;
    }
    match below(table) {
        folder if !is_absent(&folder) => folder,
        _ if only => open(url.as_ref()),
        _ => file,
    }
}
