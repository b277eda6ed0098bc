//! Contents that need no copy of their own: a file's bytes, zeros, and what was never written.

use std::fs::{self, File};

use fastrand::Rng;
use prefetch_core::{ChunkedColumn, Column, Compression, DeviceVec, Memory, Result, Tier};
use tempfile::NamedTempFile;

use crate::rig::{
    BYTES, Change, ROWS, Rig, assert_fails, count_from, on_each_memory, oversubscribed, run,
    run_leniently, run_with, tiered, with_tiers,
};

/// Not a multiple of anything, as in a safetensors file.
const HEADER: usize = 77;

fn file_of(values: &[u32]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, [&[7; HEADER], bytemuck::cast_slice(values)].concat()).unwrap();
    file
}

/// The test column at `index` in a file.
fn backed(rig: &Rig, file: &NamedTempFile, index: usize) -> Result<Column<u32>> {
    Column::from_file(&rig.manager, &rig.stream, file, (HEADER + index * BYTES) as u64, ROWS)
}

fn on_device(rig: &Rig, column: &Column<u32>) -> Result<Vec<u32>> {
    Ok(rig.stream.clone_dtoh(&column.data_prefetch(&rig.stream)?)?)
}

#[test]
fn a_column_has_its_files_values_in_every_kind_of_memory() {
    let values = count_from(5, 3 * ROWS + 1);
    let file = file_of(&values);
    on_each_memory(8 * BYTES, |rig| {
        let (manager, stream, offset) = (&rig.manager, &rig.stream, HEADER as u64);
        let all = ChunkedColumn::<u32>::from_file(manager, stream, &file, offset, values.len())?;
        assert!(all.chunks().len() > 1);
        assert_eq!(all.to_vec(stream)?, values);
        assert_eq!(on_device(rig, &backed(rig, &file, 1)?)?, values[ROWS..2 * ROWS]);
        Ok(())
    });
}

#[test]
fn weights_of_twice_the_host_limit_are_never_written_anywhere() {
    for (compression, mask) in
        [(Compression::Off, u32::MAX), (Compression::Auto, u32::MAX), (Compression::Auto, 0xFFFF)]
    {
        let mut rng = Rng::with_seed(1);
        let values = Vec::from_iter((0..32 * ROWS).map(|_| rng.u32(..) & mask));
        let file = file_of(&values);
        let settings = |builder| with_tiers(builder, 8, 16).compression(compression);
        run_with(&[Memory::Spill], settings, |rig| {
            let layers: Vec<_> = (0..32).map(|it| backed(rig, &file, it)).collect::<Result<_>>()?;
            for (layer, expected) in layers.iter().zip(values.chunks(ROWS)).cycle().take(4 * 32) {
                assert!(on_device(rig, layer)? == expected);
            }
            let stats = rig.manager.stats();
            assert_eq!((stats.to_host_bytes, stats.to_disk_bytes), (0, 0), "{stats}");
            assert_eq!(stats.compressed_bytes > 0, mask != u32::MAX, "{stats}");
            Ok(())
        });
    }
}

#[test]
fn weights_that_fit_keep_no_copy_in_host_memory() {
    let file = file_of(&count_from(0, ROWS));
    tiered(2, 16, |rig| {
        let column = backed(rig, &file, 0)?;
        assert_eq!(rig.manager.tier_of(&column)?, Tier::Disk);
        on_device(rig, &column)?;
        assert_eq!(rig.manager.stats().host_bytes, 0);
        Ok(())
    });
}

#[test]
fn writes_to_a_files_column_are_kept_and_leave_the_file_alone() {
    let values = count_from(0, ROWS);
    let file = file_of(&values);
    let before = fs::read(&file).unwrap();
    for compression in [Compression::Off, Compression::Auto] {
        let settings = |builder| with_tiers(builder, 2, 4).compression(compression);
        run_leniently(&[Memory::Spill], settings, |rig| {
            let (mut column, mut expected) = (backed(rig, &file, 0)?, values.clone());
            rig.fill(&rig.stream, column.slice_mut(100..200), 9000)?;
            expected[100..200].copy_from_slice(&count_from(9000, 100));
            rig.spill_all()?;
            let change = Change::flip(ROWS - 1, 1);
            rig.tamper(&rig.stream, column.view(), change)?;
            change.apply(&mut expected);
            rig.spill_all()?;
            rig.manager.move_to(&column, Tier::Disk)?;
            assert!(on_device(rig, &column)? == expected);
            Ok(())
        });
    }
    assert!(fs::read(&file).unwrap() == before);
}

#[test]
fn a_file_that_has_changed_is_an_error() {
    let rewrite = |file: &NamedTempFile| {
        let modified = file.path().metadata().unwrap().modified().unwrap();
        fs::write(file, vec![1; HEADER + BYTES]).unwrap();
        File::open(file).unwrap().set_modified(modified).unwrap();
    };
    let truncate = |file: &NamedTempFile| file.as_file().set_len(100).unwrap();
    let replace = |file: &NamedTempFile| drop(file_of(&[1; ROWS]).persist(file.path()).unwrap());
    for change in [rewrite, truncate, replace] {
        tiered(2, 4, |rig| {
            let file = file_of(&count_from(0, ROWS));
            let (column, name) = (backed(rig, &file, 0)?, file.path().file_name().unwrap());
            change(&file);
            assert_fails(on_device(rig, &column), &[name.to_str().unwrap(), "has changed"]);
            assert_fails(column.to_vec(&rig.stream), &["has changed"]);
            Ok(())
        });
    }
}

#[test]
fn a_discarded_column_no_longer_needs_its_file() {
    tiered(2, 64, |rig| {
        let mut column = backed(rig, &file_of(&count_from(0, ROWS)), 0)?;
        rig.manager.discard(&mut column)?;
        rig.fill(&rig.stream, column.slice_mut(5..9).overwrite(), 1)?;
        rig.spill_all()?;
        assert_eq!(column.slice(5..9).to_vec(&rig.stream)?, [1, 2, 3, 4]);
        Ok(())
    });
}

#[test]
fn a_range_that_the_file_lacks_is_refused() {
    let file = file_of(&count_from(0, ROWS));
    on_each_memory(BYTES, |rig| {
        let open =
            |path, offset| Column::<u8>::from_file(&rig.manager, &rig.stream, path, offset, 1);
        assert_fails(backed(rig, &file, 1), &["too few"]);
        assert_fails(open(file.path(), u64::MAX), &["too few"]);
        assert_fails(open(file.path().parent().unwrap(), 0), &["not a regular file"]);
        assert_fails(open("no such file".as_ref(), 0), &["no such file"]);
        Ok(())
    });
}

#[test]
fn zeros_and_unwritten_memory_never_cross_the_link() {
    run(&[Memory::Spill], 2 * BYTES, |rig| {
        let (manager, stream) = (&rig.manager, &rig.stream);
        let moved = rig.moved(|| {
            let zeros = ChunkedColumn::<u32>::zeros(manager, stream, 8 * ROWS)?;
            let _unused =
                [(); 8].map(|()| DeviceVec::<u32>::uninit(manager, stream, ROWS).unwrap());
            for chunk in zeros.chunks().iter().chain(zeros.chunks()) {
                assert!(on_device(rig, chunk)?.iter().all(|&value| value == 0));
            }
            assert!(zeros.to_vec(stream)? == [0; 8 * ROWS]);
            Ok(())
        })?;
        assert_eq!((moved, manager.stats().host_bytes), ((0, 0), 0));
        Ok(())
    });
}

#[test]
fn only_the_written_part_of_new_memory_is_written_back() {
    run(&[Memory::Spill], BYTES, |rig| {
        let mut zeros = Column::<u32>::zeros(&rig.manager, &rig.stream, ROWS)?;
        let mut scratch = DeviceVec::<u32>::uninit(&rig.manager, &rig.stream, ROWS)?;
        let moved = rig.moved(|| {
            rig.fill(&rig.stream, zeros.slice_mut(10..20), 1)?;
            rig.fill(&rig.stream, scratch.slice_mut(..10), 1)?;
            rig.spill_all()
        })?;
        assert_eq!(moved, (0, 2 * 10 * 4));
        let expected = [vec![0; 10], count_from(1, 10), vec![0; ROWS - 20]].concat();
        assert_eq!(on_device(rig, &zeros)?, expected);
        assert_eq!(scratch.slice(..10).to_vec(&rig.stream)?, count_from(1, 10));
        Ok(())
    });
}

#[test]
fn new_columns_upload_no_more_than_fits() {
    oversubscribed(8 * BYTES, |rig| {
        let mut columns = Vec::new();
        let (uploaded, written_back) = rig.moved(|| rig.columns(40).map(|made| columns = made))?;
        assert!(uploaded <= 8 * BYTES && written_back == 0, "{uploaded}, {written_back}");
        rig.scan(&columns)
    });
}

#[test]
fn the_chunks_that_do_not_fit_are_evenly_spaced() {
    run(&[Memory::Spill], 8 * BYTES, |rig| {
        let column = ChunkedColumn::from_slice(&rig.manager, &rig.stream, &vec![7u64; 8 * ROWS])?;
        let tiers = column.chunks().iter().map(|chunk| rig.manager.tier_of(chunk).unwrap());
        assert_eq!(Vec::from_iter(tiers), [Tier::Host, Tier::Device].repeat(8));
        assert_eq!(rig.manager.stats().to_device_bytes, 8 * BYTES as u64);
        Ok(())
    });
}
