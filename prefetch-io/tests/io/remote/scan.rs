//! Scans of Parquet that is on a server, or in a store of the user's.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow_array::RecordBatch;
use arrow_select::concat::concat_batches;
use prefetch_io::object_store::ObjectStoreExt;
use prefetch_io::object_store::memory::InMemory;
use prefetch_io::{Decode, Error, Location, Scan};

use super::s3_server::S3Server;
use super::web_server::WebServer;
use crate::card::Card;
use crate::files::{integers, on_host, parquet_bytes, shown};
use crate::samples::parquet_types;

#[test]
fn a_prefix_of_a_bucket_is_one_table() {
    let (server, whole) = (S3Server::start(), parquet_types(200));
    server.put("table/1/part.parquet", parquet_bytes(&whole.slice(0, 150), 100));
    server.put("table/2/part.parquet", parquet_bytes(&whole.slice(150, 50), 100));
    server.put("table/_SUCCESS", "");
    let scan = Scan::builder(server.location("table")).in_order().open().unwrap();
    assert_eq!(concat_batches(&whole.schema(), &on_host(&scan, 1 << 20).unwrap()).unwrap(), whole);
}

#[test]
fn a_bucket_has_patterns_and_partitions() {
    let server = S3Server::start();
    crate::patterns::check(|key, bytes| server.put(key, bytes), |pattern| server.location(pattern));

    let rows = RecordBatch::try_from_iter([("x", integers([7]))]).unwrap();
    server.put("table/year=2023/site=a%20#1/part.parquet", parquet_bytes(&rows, 1));
    server.put("table/year=2024/site=b/part.parquet", "is never opened");
    let scan = Scan::builder(server.location("table/year=202?")).prune("year", ..=2023.0);
    assert_eq!(shown(scan).unwrap(), ["7|2023|a #1"]);
}

#[test]
fn the_gpu_decodes_a_buckets_pages_as_the_cpu_does() {
    let (server, whole, card) = (S3Server::start(), parquet_types(200), Card::with_budget(1 << 30));
    prefetch_io::register(&card.simulator);
    server.put("table/a.parquet", parquet_bytes(&whole.slice(0, 150), 100));
    server.put("table/b.parquet", parquet_bytes(&whole.slice(150, 50), 100));
    let scan = Scan::builder(server.location("table")).in_order().decode(Decode::Gpu);
    let scan = scan.open().unwrap();
    let batches = scan.batches(&card.manager).unwrap();
    let batches = Vec::from_iter(batches.map(|it| it.unwrap().to_arrow(&card.stream).unwrap()));
    assert_eq!(concat_batches(&whole.schema(), &batches).unwrap(), whole);
    let decoded = scan.decoded_bytes();
    assert!(decoded.gpu > decoded.cpu, "{decoded:?}");
}

#[test]
fn a_store_of_the_users_is_scanned() {
    let (store, whole) = (Arc::new(InMemory::new()), parquet_types(20));
    let key = "table/x.parquet".into();
    pollster::block_on(store.put(&key, parquet_bytes(&whole, 20).into())).unwrap();
    let scan = Scan::open(Location::in_store(store, "table")).unwrap();
    assert_eq!(on_host(&scan, 1 << 20).unwrap()[0].columns(), whole.columns());
}

#[test]
fn a_list_may_have_the_same_name_in_two_stores() {
    let locations = [3, 4].map(|rows| {
        let (store, file) = (Arc::new(InMemory::new()), parquet_bytes(&parquet_types(rows), 9));
        pollster::block_on(store.put(&"x".into(), file.into())).unwrap();
        Location::in_store(store, "x")
    });
    assert_eq!(Scan::files(locations).open().unwrap().rows(), Some(7));
}

#[test]
fn only_wanted_chunks_are_requested_and_a_replaced_object_is_noticed() {
    let batch = RecordBatch::try_from_iter([("x", integers(0..900)), ("y", integers(0..900))]);
    let (file, replaced) = (parquet_bytes(&batch.unwrap(), 300), Arc::new(AtomicBool::new(false)));
    let is_new = replaced.clone();
    let server = WebServer::start(move |request| {
        request.serve(&file, if is_new.load(Ordering::Relaxed) { "new" } else { "old" });
    });
    let scan = Scan::builder(format!("{}/x.parquet", server.url));
    let scan = scan.columns(["y"]).prune("x", 400.0..).open().unwrap();
    let opening = server.requests().len();
    assert_eq!(on_host(&scan, 1 << 20).unwrap().iter().map(|b| b.num_rows()).sum::<usize>(), 600);
    assert_eq!(server.requests().len() - opening, 2);

    replaced.store(true, Ordering::Relaxed);
    assert!(matches!(on_host(&scan, 1 << 20), Err(Error::Changed { .. })));
}

#[test]
fn neighbouring_columns_share_a_request_and_a_large_unwanted_one_is_not_fetched() {
    let names = Vec::from_iter((0..40).map(|index| format!("c{index}")));
    // Each repeats its own number, but for one in the middle, which has 40 kB of values.
    let column = |index| integers((0..5000).map(|row| if index == 20 { row } else { index }));
    let whole = RecordBatch::try_from_iter(names.iter().zip((0..).map(column))).unwrap();
    let file = parquet_bytes(&whole, 5000);
    let server = WebServer::start(move |request| request.serve(&file, "a"));

    let wanted = Vec::from_iter((0..40).filter(|&index| index != 20));
    let scan = Scan::builder(format!("{}/x.parquet", server.url));
    let scan = scan.columns(wanted.iter().map(|&index| &names[index])).open().unwrap();
    let opening = server.requests().len();
    assert_eq!(on_host(&scan, 1 << 30).unwrap(), [whole.project(&wanted).unwrap()]);
    assert_eq!(server.requests().len() - opening, 2);
}
