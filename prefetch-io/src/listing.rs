//! Finds the Parquet files that a path stands for.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// Returns `path` if it is a file, or else every `*.parquet` below it, in order of name.
pub(crate) fn parquet_files(path: &Path) -> Result<Vec<PathBuf>> {
    if let Some(scheme) = url_scheme(path) {
        // The rest of a URL can hold a password or a token, so the message leaves it out.
        let problem = "is a URL, which is not supported; download it and give the local path";
        return Err(Error::invalid(format!("{scheme}://...").as_ref(), problem));
    }
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    descend(path, &mut HashSet::new(), &mut files)?;
    if files.is_empty() {
        let problem = "holds no *.parquet file; give a Parquet file, or a folder of them";
        return Err(Error::invalid(path, problem));
    }
    files.sort();
    Ok(files)
}

fn url_scheme(path: &Path) -> Option<&str> {
    let (scheme, _) = path.to_str()?.split_once("://")?;
    let is_scheme = !scheme.is_empty() && scheme.bytes().all(|b| b.is_ascii_alphanumeric());
    is_scheme.then_some(scheme)
}

/// `visited` keeps a link to an enclosing folder from being followed for ever.
fn descend(folder: &Path, visited: &mut HashSet<PathBuf>, files: &mut Vec<PathBuf>) -> Result<()> {
    let unreadable = |cause| Error::unreadable(folder, cause);
    if !visited.insert(folder.canonicalize().map_err(unreadable)?) {
        return Ok(());
    }
    for entry in fs::read_dir(folder).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        // Spark and Hive start the names of markers, checksums and unfinished work with these.
        if let [b'.' | b'_', ..] = entry.file_name().as_encoded_bytes() {
            continue;
        }
        let path = entry.path();
        let extension = path.extension().unwrap_or_default();
        if path.is_dir() {
            descend(&path, visited, files)?;
        } else if extension.eq_ignore_ascii_case("parquet") {
            files.push(path);
        }
    }
    Ok(())
}
