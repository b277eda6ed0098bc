//! Times opening a partitioned dataset of 1,000 files and one of 10,000, whole and pruned to one folder.
//!
//! `cargo run --release -p prefetch-io --example open_many`

use std::error::Error;
use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_array::{ArrayRef, Int32Array, Int64Array, RecordBatch};
use parquet::arrow::ArrowWriter;
use prefetch_io::Scan;

const FOLDER_FILES: usize = 10;
const TRIES: usize = 7;

fn main() -> Result<(), Box<dyn Error>> {
    let contents = [
        contents(16, Arc::new(Int32Array::from(vec![1; 100])))?,
        contents(17, Arc::new(Int64Array::from(vec![1; 100])))?,
    ];
    let mut datasets = Vec::new();
    for files in [1_000, 10_000] {
        let root = tempfile::tempdir()?;
        for file in 0..files {
            let folder = root.path().join(format!("run={}", file / FOLDER_FILES));
            fs::create_dir_all(&folder)?;
            fs::write(folder.join(format!("{file}.parquet")), &contents[file % 2])?;
        }
        datasets.push((files, root, [Duration::MAX; 2]));
    }
    // They take turns, so that other work on the machine slows them alike.
    for _ in 0..TRIES {
        for (_, root, best) in &mut datasets {
            let all = Scan::builder(root);
            for (scan, best) in [all.clone(), all.prune("run", 7.0..=7.0)].into_iter().zip(best) {
                let start = Instant::now();
                let _scan = scan.open()?;
                *best = start.elapsed().min(*best);
            }
        }
    }
    for (files, _, [all, one]) in datasets {
        println!("{files} files: {all:.2?} for all, {one:.2?} for one folder");
    }
    Ok(())
}

/// A file that has `column` so many times.
fn contents(columns: usize, column: ArrayRef) -> Result<Vec<u8>, Box<dyn Error>> {
    let rows =
        RecordBatch::try_from_iter((0..columns).map(|it| (format!("c{it}"), column.clone())))?;
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), None)?;
    writer.write(&rows)?;
    Ok(writer.into_inner()?)
}
