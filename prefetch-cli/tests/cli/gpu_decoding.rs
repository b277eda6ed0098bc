//! `--decode`, and the settings beside it.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use arrow_array::types::Float32Type;
use arrow_array::{ArrayRef, Float64Array, ListArray, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde_json::Value;

use crate::command::{Prefetch, number, per_pass};
use crate::rows::{columns, expected_q1, random_rows};

/// In pages that a small budget has room for.
fn write(path: &Path, columns: Vec<(String, ArrayRef)>) {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let properties =
        properties.set_dictionary_page_size_limit(8 << 10).set_data_page_row_count_limit(1000);
    let file = File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).and(writer.close()).unwrap();
}

fn decoded(report: &Value) -> [u64; 2] {
    ["gpu_decoded_bytes", "cpu_decoded_bytes"].map(|field| number(report, field))
}

#[test]
fn stats_are_the_same_either_way_and_pages_cross_the_link_as_they_are_stored() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut columns) = (folder.path().join("x.parquet"), columns(&random_rows(6000)));
    let list = |row: usize| {
        (!row.is_multiple_of(7)).then(|| (0..row % 4).map(|it| (it != 1).then_some(it as f32)))
    };
    let lists = ListArray::from_iter_primitive::<Float32Type, _, _>((0..6000).map(list));
    columns.push(("lists".into(), Arc::new(lists)));
    write(&path, columns);

    let stats = |flags| Prefetch::simulated(&format!("run stats {flags}")).input(&path);
    let on_cpu = stats("--decode cpu").env("PREFETCH_DECODE", "gpu").json();
    assert!(matches!(decoded(&on_cpu), [0, (1..)]));
    assert_eq!(decoded(&stats("--oversubscribe 0.01").json()), decoded(&on_cpu));
    for flags in ["--memory spill", "--memory device"] {
        let on_gpu = stats(flags).env("PREFETCH_DECODE", "GPU").json();
        assert_eq!(
            [&on_gpu["result"], &on_gpu["data_bytes"]],
            [&on_cpu["result"], &on_cpu["data_bytes"]]
        );
        assert!(matches!(decoded(&on_gpu), [(1..), 0]));
        let (sent, stored) =
            (per_pass(&on_gpu, "to_device_bytes")[0], path.metadata().unwrap().len());
        assert!((stored * 8 / 10..stored).contains(&sent), "{sent} of {stored} bytes");
    }
    assert!(stats("--decode gpu").exits_with(0).0.contains("by the GPU, 0 B by the CPU"));
}

#[test]
fn a_querys_chunks_are_made_of_rows_from_either_side() {
    let (folder, mut rows) = (tempfile::tempdir().unwrap(), random_rows(45_000));
    rows[30_000..].iter_mut().step_by(7).for_each(|row| row.discount = None);
    for (index, rows) in rows.chunks(9000).enumerate() {
        let mut columns = columns(rows);
        // Only the CPU makes decimals of floats.
        if index % 2 == 1 {
            let prices = rows.iter().map(|row| row.price.unwrap() as f64 / 100.0);
            columns[1].1 = Arc::new(Float64Array::from_iter_values(prices));
        }
        write(&folder.path().join(format!("{index}.parquet")), columns);
    }
    for flags in
        ["--budget 1MiB", "--budget 4MiB --memory device", "--budget 4MiB --memory managed"]
    {
        let run = Prefetch::simulated(&format!("run q1 --decode gpu --passes 1 {flags}"));
        let report = run.input(folder.path()).json();
        assert_eq!(report["result"], expected_q1(&rows), "{flags}");
        assert!(decoded(&report)[0] >= 45_000 * 28 + 27_000 * 8, "{flags}: {report}");
        assert!(number(&report, "peak_device_bytes") <= number(&report, "budget_bytes"));
    }
}

#[test]
fn chunks_compress_as_well_whichever_side_decoded_them() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("x.parquet"), columns(&random_rows(100_000)));
    let [cpu, gpu] = ["cpu", "gpu"].map(|side| {
        let run =
            Prefetch::simulated(&format!("run q1 --decode {side} --passes 2 --budget 1280KiB"));
        let report = run.input(folder.path()).json();
        number(&report, "compressed_bytes") as f64 / number(&report, "compressed_size_bytes") as f64
    });
    assert!(gpu > 0.85 * cpu, "{gpu} times, and {cpu} from the CPU");
}

#[test]
fn a_bad_way_of_decoding_is_named() {
    Prefetch::simulated("run q1 --decode fast").assert_fails(2, &["fast", "one of auto, cpu, gpu"]);
    let stats = Prefetch::simulated("run stats --input x").env("PREFETCH_DECODE", "fast");
    stats.assert_fails(1, &["PREFETCH_DECODE", "auto, cpu or gpu"]);
}

#[test]
fn nvcomp_of_another_version_or_none_says_what_to_install() {
    let folder = tempfile::tempdir().unwrap();
    let run = || {
        let run = Prefetch::simulated("run stats --input x").env("PREFETCH_NVCOMP", "on");
        run.env("LD_LIBRARY_PATH", folder.path().to_str().unwrap())
    };
    let everywhere = Command::new("/sbin/ldconfig").arg("-p").output();
    if !everywhere.is_ok_and(|list| String::from_utf8_lossy(&list.stdout).contains("libnvcomp")) {
        run().assert_fails(1, &["libnvcomp.so.6 was not found", "pip install", "nvidia-libnvcomp"]);
    }
    let (source, library) = (folder.path().join("old.c"), folder.path().join("libnvcomp.so.6"));
    fs::write(&source, "int nvcompGetProperties(unsigned *version) { *version = 5100; return 0; }")
        .unwrap();
    let mut compile = Command::new("cc");
    assert!(
        compile
            .args(["-shared", "-fPIC", "-o"])
            .args([&library, &source])
            .status()
            .unwrap()
            .success()
    );
    run().assert_fails(1, &["version 5.1, not 6", "pip install"]);
}
