//! Tells what kind of file it was given, by its first bytes, and has it read.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::capture::Capture;
use crate::error::Cause;
use crate::{nsys, trace};

const SQLITE: &[u8] = b"SQLite format 3\0";
const SQLITE_HEADER_BYTES: u64 = 100;
const NSYS_REP: &[u8] = b"NVIDIA Tegra Profiler Report";

pub fn read(path: &Path) -> Result<Capture, Cause> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(Cause::NotAFile);
    }
    let mut head = Vec::new();
    File::open(path)?.take(SQLITE_HEADER_BYTES).read_to_end(&mut head)?;
    let is_named = |extension| path.extension().is_some_and(|it| it == extension);
    let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&head).trim_ascii_start();

    if head.starts_with(SQLITE) || (head.is_empty() && is_named("sqlite")) {
        let (length, expected) = (metadata.len(), database_bytes(&head));
        if length < expected { Err(Cause::CutShort { length, expected }) } else { nsys::read(path) }
    } else if is_named("qdstrm") {
        Err(Cause::Qdstrm)
    } else if head.starts_with(NSYS_REP) || is_named("nsys-rep") {
        export(path)
    } else if text.first().is_none_or(|&first| first == b'{') {
        trace::read(path)
    } else {
        Err(Cause::Unknown)
    }
}

/// The size that an SQLite header gives its file. SQLite itself notices only the pages it reads.
fn database_bytes(header: &[u8]) -> u64 {
    let number = |range| {
        let bytes: &[u8] = header.get(range).unwrap_or_default();
        bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
    };
    let page_bytes = match number(16..18) {
        1 => 65_536,
        bytes => bytes,
    };
    SQLITE_HEADER_BYTES.max(page_bytes * number(28..32))
}

/// Exports to a temporary folder, so that nothing of the user's is overwritten.
fn export(path: &Path) -> Result<Capture, Cause> {
    let folder = tempfile::tempdir()?;
    let database = folder.path().join("capture.sqlite");
    let named = std::env::var_os("NSYS").filter(|name| !name.is_empty());
    let mut nsys = Command::new(named.unwrap_or_else(|| "nsys".into()));
    nsys.args(["export", "--type", "sqlite", "--output"]).arg(&database);
    // Absolute, so that no name is taken for a flag.
    let output = match nsys.arg(std::path::absolute(path)?).stdin(Stdio::null()).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let quoted = path.to_string_lossy().replace('\'', r"'\''");
            return Err(Cause::NoNsys(format!("'{quoted}'")));
        }
        output => output?,
    };
    if !output.status.success() || !database.exists() {
        let said = if output.stderr.is_empty() { output.stdout } else { output.stderr };
        let words: Vec<_> =
            String::from_utf8_lossy(&said).split_whitespace().take(60).map(String::from).collect();
        return Err(Cause::Export(words.join(" ")));
    }
    nsys::read(&database)
}
