//! Which files the locations of a scan stand for.
//!
//! Writers name their files in many ways, and a total that lacks one looks as right as any other.
//! So a file of a folder is left out only if neither its name nor its bytes say that it is data.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::format::{self, EXTENSIONS};
use crate::source::{Found, has_extension};
use crate::{Error, Location, Result, Source};

/// Endings of a file that may as well be a copy of another, or not yet part of the data.
const DOUBTFUL: &[&str] = &["bak", "backup", "inprogress", "old", "orig", "tmp"];

/// Endings of a compressed copy, unless a user of pandas has only named the codec with one.
const ARCHIVES: &[&str] = &["br", "bz2", "gz", "gzip", "lz4", "snappy", "xz", "zip", "zst", "zstd"];

/// Whether a file is not to be opened. It is then taken for data.
type IsSkipped<'a> = &'a (dyn Fn(&Source) -> bool + Sync);

/// At least one file.
pub(super) fn data_files(locations: &[Location], is_skipped: IsSkipped<'_>) -> Result<Vec<Source>> {
    let files = locations.par_iter().map(|location| match location.find(EXTENSIONS)? {
        Found::File(file) => Ok(vec![file]),
        Found::Folder(files) => location.require_some(data_among(files, is_skipped)?, EXTENSIONS),
    });
    let files = files.collect::<Result<Vec<_>>>()?;
    let mut earlier = HashSet::new();
    for (location, files) in locations.iter().zip(&files).filter(|_| locations.len() > 1) {
        let keys = files.iter().map(|file| ((real_path(file), location.qualifier()), file));
        let keys: Vec<_> = keys.collect();
        if let Some((_, file)) = keys.iter().find(|(key, _)| earlier.contains(key)) {
            return Err(Error::invalid(file.name(), "is in the list twice; list it once"));
        }
        earlier.extend(keys.into_iter().map(|(key, _)| key));
    }
    if files.is_empty() {
        return Err(Error::argument("a scan was given an empty list of files".into()));
    }
    Ok(files.concat())
}

fn data_among(files: Vec<Source>, is_skipped: IsSkipped<'_>) -> Result<Vec<Source>> {
    let names: HashSet<&Path> = files.iter().map(Source::name).collect();
    // Hive and Trino give files no extension. Where all are so, one that has no mark is an error.
    let are_bare = names.iter().all(|name| name.extension().is_none());
    let is_usual = |name: &Path| has_extension(name, EXTENSIONS);
    let is_data = |file: &Source| {
        let (name, unpacked) = (file.name(), file.name().with_extension(""));
        let is_only_copy =
            has_extension(name, ARCHIVES) && is_usual(&unpacked) && !names.contains(&*unpacked);
        Ok(are_bare
            || is_usual(name)
            || is_only_copy
            || is_skipped(file)
            || format::is_marked(file)?)
    };
    let are_data = files.par_iter().map(is_data).collect::<Result<Vec<_>>>()?;
    let mut data: Vec<_> =
        files.into_iter().zip(are_data).filter_map(|(file, is)| is.then_some(file)).collect();

    // A link such as `latest` is no second copy of the rows.
    if !data.iter().all(|file| is_usual(file.name())) {
        let usual = data.iter().filter(|file| is_usual(file.name()));
        let mut seen: HashSet<_> = usual.map(real_path).collect();
        data.retain(|file| is_usual(file.name()) || seen.insert(real_path(file)));
    }
    let is_doubtful = |name: &Path| {
        has_extension(name, DOUBTFUL) || name.as_os_str().as_encoded_bytes().ends_with(b"~")
    };
    if let Some(file) = data.iter().find(|file| is_doubtful(file.name()) && !is_skipped(file)) {
        let problem = "holds data, but is named as a backup or an unfinished file is; rename it, \
                       move it away, or pass the files to read as a list";
        return Err(Error::invalid(file.name(), problem));
    }
    Ok(data)
}

fn real_path(file: &Source) -> PathBuf {
    let local = (!file.is_remote()).then(|| file.name().canonicalize().ok());
    local.flatten().unwrap_or_else(|| file.name().to_owned())
}
