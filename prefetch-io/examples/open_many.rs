//! Times opening a partitioned dataset of 1,000 files and one of 10,000, whole and pruned to one folder.
//!
//! `cargo run -p prefetch-io --example open_many`

use std::error::Error;
use std::fs;
use std::sync::Arc;
use std::time::Instant;

use arrow_array::{ArrayRef, Int32Array, Int64Array, RecordBatch};
use parquet::arrow::ArrowWriter;
use prefetch_io::{Scan, ScanBuilder};

const FOLDER_FILES: usize = 10;
const TRIES: usize = 7;

fn main() -> Result<(), Box<dyn Error>> {
    let contents = [
        contents(16, Arc::new(Int32Array::from(vec![1; 100])))?,
        contents(17, Arc::new(Int64Array::from(vec![1; 100])))?,
    ];
    println!("files  all (ms)  one folder (ms)");
    for files in [1_000, 10_000] {
        let root = tempfile::tempdir()?;
        for file in 0..files {
            let folder = root.path().join(format!("run={}", file / FOLDER_FILES));
            fs::create_dir_all(&folder)?;
            fs::write(folder.join(format!("{file}.parquet")), &contents[file % 2])?;
        }
        let all = Scan::builder(&root);
        let [all, one] = [median_ms(&all)?, median_ms(&all.prune("run", 7.0..=7.0))?];
        println!("{files:5}  {all:8.1}  {one:15.1}");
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

fn median_ms(scan: &ScanBuilder) -> prefetch_io::Result<f64> {
    let time = |_| {
        let start = Instant::now();
        scan.clone().open().map(|_scan| start.elapsed())
    };
    let mut times = (0..TRIES).map(time).collect::<Result<Vec<_>, _>>()?;
    times.sort();
    Ok(times[TRIES / 2].as_secs_f64() * 1e3)
}
