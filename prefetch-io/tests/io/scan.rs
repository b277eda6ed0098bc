//! What a scan yields, in what sizes and what order, and what memory that takes.

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::*;
use arrow_select::concat::concat_batches;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use prefetch_core::Memory;
use prefetch_io::{Error, Scan, ScanBuilder};
use tempfile::TempDir;

use crate::card::Card;
use crate::files::{assert_fails_with, integers, on_host, parquet_bytes, write, write_with};
use crate::samples::parquet_types;

const BUDGET: usize = 256 << 10;

fn stored(columns: &[(&str, ArrayRef)], group_rows: usize) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.parquet");
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows));
    write_with(&path, columns, properties.build());
    (folder, path)
}

fn values(scan: ScanBuilder, room: usize) -> Vec<i64> {
    let batches = on_host(&scan.open().unwrap(), room).unwrap();
    batches.iter().flat_map(|b| b["x"].as_primitive::<Int64Type>().values().to_vec()).collect()
}

/// Streams a file through a card, uses each buffer there, and gives the bytes of each batch.
fn stream(card: &Card, path: &Path) -> Vec<usize> {
    let batches = Scan::open(path).unwrap().batches(&card.manager).unwrap().map(Result::unwrap);
    let sizes = batches.map(|batch| {
        for buffer in batch.columns().iter().flat_map(|column| column.buffers()) {
            drop(buffer.data_prefetch(&card.stream).unwrap());
        }
        batch.size_bytes()
    });
    sizes.collect()
}

#[test]
fn every_type_arrives_whole_in_batches_of_any_size() {
    let (batch, folder) = (parquet_types(700), tempfile::tempdir().unwrap());
    let path = folder.path().join("x.parquet");
    std::fs::write(&path, parquet_bytes(&batch, 300)).unwrap();
    for (budget, least_batches) in [(1 << 30, 3), (32 << 10, 20)] {
        let (card, scan) = (Card::with_budget(budget), Scan::builder(&path).in_order().open());
        let batches = scan.unwrap().batches(&card.manager).unwrap();
        let batches: Vec<_> = batches.map(|b| b.unwrap().to_arrow(&card.stream).unwrap()).collect();
        assert!(batches.len() >= least_batches);
        assert_eq!(concat_batches(&batch.schema(), &batches).unwrap(), batch);
    }
}

#[test]
fn a_file_that_decodes_to_many_times_its_size_is_batched_by_decoded_bytes() {
    let rows = 10 * BUDGET / 8;
    let (_folder, path) = stored(&[("x", integers((0..rows as i64).map(|row| row / 999)))], rows);
    assert!(path.metadata().unwrap().len() < BUDGET as u64 / 4);
    // This memory cannot spill, so one batch too many would be an error.
    for memory in [Memory::Device, Memory::Spill] {
        let card = Card::new(memory, BUDGET);
        let sizes = stream(&card, &path);
        assert_eq!(sizes.iter().sum::<usize>(), 10 * BUDGET);
        assert!(sizes.iter().all(|bytes| (BUDGET / 16..BUDGET / 4).contains(bytes)), "{sizes:?}");
        let stats = card.manager.stats();
        assert!(stats.peak_device_bytes.max(stats.peak_host_bytes) <= BUDGET as u64 / 2);
        assert_eq!(card.simulator.counters().copied_to_device_bytes, 10 * BUDGET as u64);
        assert_eq!(stats.to_host_bytes, 0);
    }
}

#[test]
fn long_strings_are_batched_by_their_own_size_whatever_the_footer_says() {
    let long = "x".repeat(2000);
    let skewed = (0..4000).map(|row| if row < 3500 { "" } else { &long[..] });
    let distinct = (0..1000).map(|row| format!("{row:1000}"));
    let distinct = StringArray::from_iter_values(distinct);
    let arrays: [ArrayRef; 4] = [
        Arc::new(StringArray::from_iter_values(vec![&long; 500])),
        Arc::new(StringArray::from_iter_values(skewed)),
        Arc::new(DictionaryArray::<Int32Type>::from_iter(&distinct)),
        Arc::new(StringViewArray::from_iter(&distinct)),
    ];
    for array in arrays {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("x.parquet");
        let silent = WriterProperties::builder().set_statistics_enabled(EnabledStatistics::None);
        write_with(&path, &[("x", array)], silent.build());
        let sizes = stream(&Card::new(Memory::Device, BUDGET), &path);
        assert!(sizes.iter().all(|&bytes| bytes <= BUDGET / 6), "{sizes:?}");
        assert!(sizes.iter().sum::<usize>() >= 1_000_000 && sizes.len() < 60, "{sizes:?}");
    }
}

#[test]
fn repeated_strings_that_start_with_nulls_are_decoded_a_batch_at_a_time() {
    let long = "x".repeat(2000);
    let late = StringArray::from_iter((0..4000).map(|row| (row >= 100).then_some(&long)));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.parquet");
    let silent = WriterProperties::builder().set_statistics_enabled(EnabledStatistics::None);
    write_with(&path, &[("x", Arc::new(late))], silent.build());
    for batch in on_host(&Scan::open(&path).unwrap(), BUDGET).unwrap() {
        // A batch that was cut from a larger one has all of that one's memory.
        assert!(batch.get_array_memory_size() <= BUDGET, "{}", batch.get_array_memory_size());
    }
}

#[test]
fn the_padding_of_a_wide_tables_buffers_counts_toward_its_batches() {
    let sparse = Int64Array::from_iter((0..2000).map(|row| (row % 7 > 0).then_some(row)));
    let names: Vec<_> = (0..24).map(|index| format!("c{index}")).collect();
    let columns: Vec<_> =
        names.iter().map(|name| (&name[..], Arc::new(sparse.clone()) as _)).collect();
    let (_folder, path) = stored(&columns, 1000);
    let card = Card::new(Memory::Device, BUDGET);
    let mut batches = Scan::open(&path).unwrap().batches(&card.manager).unwrap();
    // Two are on their way, so these two may take a quarter of the budget.
    let held: Vec<_> = batches.by_ref().take(2).map(Result::unwrap).collect();
    drop(batches);
    assert!(held.iter().all(|batch| batch.len() > 20));
    assert!(card.manager.stats().device_bytes <= BUDGET as u64 / 4);
}

#[test]
fn a_row_larger_than_a_batch_comes_alone() {
    let rows = ["a".into(), "b".repeat(BUDGET / 2), "c".into()];
    let (_folder, path) = stored(&[("x", Arc::new(StringArray::from_iter_values(rows)))], 9);
    assert_eq!(stream(&Card::with_budget(BUDGET), &path), [9, BUDGET / 2 + 8, 9]);
}

#[test]
fn managed_batches_are_prefetched_and_then_filled_through_pinned_staging() {
    let (_folder, path) = stored(&[("x", integers(0..100_000))], 30_000);
    let card = Card::new(Memory::Managed, BUDGET);
    let mut batches = Scan::open(&path).unwrap().batches(&card.manager).unwrap();
    assert_eq!(batches.by_ref().map(|batch| batch.unwrap().len()).sum::<usize>(), 100_000);
    let counters = card.simulator.counters();
    // Had the pages been written in place, or been left on the host, no copy would cross the link.
    assert_eq!(counters.copied_to_device_bytes, 800_000);
    assert!((1..=BUDGET as u64).contains(&counters.live_pinned_bytes));
}

#[test]
fn batches_are_made_ahead_of_the_caller_but_only_a_few() {
    let (_folder, path) = stored(&[("x", integers(0..10_000))], 100);
    let scan = Scan::builder(&path).threads(NonZero::new(2).unwrap()).open().unwrap();
    let (made, (sender, receiver)) = (Arc::new(AtomicUsize::new(0)), std::sync::mpsc::channel());
    let counter = made.clone();
    let mut batches = scan.map(1 << 30, move |_| {
        counter.fetch_add(1, Ordering::Relaxed);
        Ok::<_, Error>(sender.send(()))
    });
    batches.next().unwrap().unwrap().unwrap();
    // The one that was taken, and one for each of four lanes.
    (0..5).for_each(|_| receiver.recv_timeout(std::time::Duration::from_secs(60)).unwrap());
    drop(batches);
    assert_eq!(made.load(Ordering::Relaxed), 5);
}

#[test]
fn the_order_is_the_files_own_on_request_and_otherwise_the_same_each_time() {
    let (_folder, path) = stored(&[("x", integers(0..20_000))], 3000);
    let (all, scan) = (Vec::from_iter(0..20_000), Scan::builder(&path).batch_bytes(4000));
    assert_eq!(values(scan.clone().in_order(), 1 << 30), all);
    let mut mixed = values(scan.clone(), 1 << 30);
    assert!(mixed != all && mixed == values(scan, 1 << 30));
    mixed.sort();
    assert_eq!(mixed, all);
}

#[test]
fn columns_come_in_the_order_and_under_the_names_asked_for() {
    let names: Vec<_> = (0..70).map(|index| format!("c{index}")).collect();
    let columns: Vec<_> = names.iter().zip(0..).map(|(n, i)| (&n[..], integers([i]))).collect();
    let (_folder, path) = stored(&columns, 9);
    let asked = names.iter().rev().skip(1).map(|name| name.to_uppercase());
    let batch = on_host(&Scan::builder(&path).columns(asked).open().unwrap(), 1 << 20).unwrap();
    let read = batch[0].columns().iter().map(|c| c.as_primitive::<Int64Type>().value(0));
    assert!(read.eq((0..69).rev()));
    assert_eq!(batch[0].schema().field(0).name(), "C68");
    assert_fails_with(Scan::builder(&path).columns(["c1", "C1"]).open(), &["twice"]);
}

#[test]
fn only_strings_stay_dictionaries_and_their_keys_are_wide() {
    let keys = || Int8Array::from(vec![1, 0]);
    let texts = DictionaryArray::new(keys(), Arc::new(StringArray::from(vec!["a", "b"])));
    let numbers = DictionaryArray::new(keys(), integers([7, 8]));
    let (_folder, path) = stored(&[("x", Arc::new(numbers)), ("text", Arc::new(texts))], 9);
    assert_eq!(values(Scan::builder(&path), 1 << 20), [8, 7]);
    let expected = DictionaryArray::<Int32Type>::from_iter(["b", "a"]);
    let batch = on_host(&Scan::open(&path).unwrap(), 1 << 20).unwrap().remove(0);
    assert_eq!(batch["text"].as_dictionary::<Int32Type>(), &expected);
}

#[test]
fn row_groups_that_cannot_match_are_not_read() {
    let cents = Decimal128Array::from_iter_values((0..50).map(|row| row * 10 - 200));
    let high = UInt32Array::from_iter_values((0..50).map(|row| u32::MAX / 49 * row));
    let (_folder, path) = stored(
        &[
            ("x", integers(0..50)),
            ("money", Arc::new(cents.with_precision_and_scale(30, 2).unwrap())),
            ("high", Arc::new(high)),
            ("text", Arc::new(StringArray::from(vec![""; 50]))),
        ],
        10,
    );
    let scan = || Scan::builder(&path).columns(["x"]).in_order();
    let kept = |scan| values(scan, 1 << 20);
    assert_eq!(kept(scan().prune("x", 19.0..=20.0)), Vec::from_iter(10..30));
    assert_eq!(kept(scan().prune("money", ..=-1.0)), Vec::from_iter(0..20));
    assert_eq!(kept(scan().prune("high", 4e9..).prune("x", 5.0..)), Vec::from_iter(40..50));
    assert!(kept(scan().prune("x", 50.0..)).is_empty());
    assert_eq!(scan().prune("x", ..5.0).open().unwrap().rows(), Some(10));
    assert_fails_with(scan().prune("text", ..).open(), &["text", "Utf8", "numbers"]);
}

#[test]
fn a_file_replaced_during_the_scan_ends_it() {
    let (_folder, path) = stored(&[("x", integers(0..1000))], 10);
    let scan = Scan::builder(&path).threads(NonZero::<usize>::MIN).open().unwrap();
    let mut batches = scan.map(1 << 20, Ok::<_, Error>);
    batches.next().unwrap().unwrap();
    write(&path, &[("x", integers(0..5))]);
    let error = batches.find_map(Result::err).unwrap();
    assert!(matches!(error, Error::Changed { .. }), "{error}");
    assert!(batches.next().is_none());
}
