//! A disk that fills up, a spill file that is changed, and a process that is killed.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use prefetch_core::{Column, Error, Manager, Memory, Result, Tier};
use prefetch_sim::Simulator;

use crate::rig::{BYTES, ROWS, Rig, assert_fails, count_from, with_tiers};
use crate::roomy;

fn spilling_to(folder: &Path) -> Rig {
    roomy(Memory::Spill, |builder| with_tiers(builder, 2, 2).spill_dir(folder))
}

/// The spill file has no name, but this process has it open.
fn spill_file(folder: &Path) -> (RawFd, File) {
    let folder = folder.canonicalize().unwrap();
    let mut open = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
    let link =
        open.find(|link| fs::read_link(link).is_ok_and(|file| file.starts_with(&folder))).unwrap();
    let descriptor = link.file_name().unwrap().to_str().unwrap().parse().unwrap();
    (descriptor, File::options().read(true).write(true).open(link).unwrap())
}

/// Runs a test in a process of its own, which is given a folder. There it returns `Err` with that.
fn apart(test: &str, folder: &Path) -> Result<ExitStatus, PathBuf> {
    const VARIABLE: &str = "PREFETCH_TEST_FOLDER";
    if let Some(folder) = std::env::var_os(VARIABLE) {
        return Err(folder.into());
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = command
        .args(["--exact", &format!("disk_faults::{test}")])
        .env(VARIABLE, folder)
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains("running 1 test"), "{text}");
    println!("{text}");
    Ok(output.status)
}

#[test]
fn a_changed_byte_anywhere_in_the_file_is_reported_for_its_column_and_harms_no_other() -> Result<()>
{
    for offset in (0..3 * BYTES as u64).step_by(BYTES / 3) {
        let folder = tempfile::tempdir().unwrap();
        let rig = spilling_to(folder.path());
        let named = |first| Ok(rig.column(first)?.with_name(format!("column {first}")));
        let mut columns = (0..3).map(named).collect::<Result<Vec<_>>>()?;
        rig.manager.move_to(Vec::from_iter(&columns), Tier::Disk)?;
        let (file, mut byte) = (spill_file(folder.path()).1, [0]);
        file.read_exact_at(&mut byte, offset).unwrap();
        file.write_all_at(&[byte[0] ^ 1], offset).unwrap();

        let mut damaged = 0;
        for (column, first) in columns.iter_mut().zip(0..) {
            let on_device = column
                .data_prefetch(&rig.stream)
                .and_then(|guard| Ok(rig.stream.clone_dtoh(&guard)?));
            if on_device.is_ok() {
                assert!(on_device? == count_from(first, ROWS));
                continue;
            }
            damaged += 1;
            let parts =
                [&*format!("`column {first}`"), "checksum", folder.path().to_str().unwrap()];
            assert_fails(on_device, &parts);
            assert_fails(column.to_vec(&rig.stream), &parts);
            rig.fill(&rig.stream, column.overwrite(), first)?;
        }
        assert_eq!(damaged, 1);
        rig.scan(&columns)?;
        drop(columns);
        rig.finish();
    }
    Ok(())
}

#[test]
fn a_file_that_was_cut_short_gives_no_values() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let rig = spilling_to(folder.path());
    let column = rig.column(0)?;
    rig.manager.move_to(&column, Tier::Disk)?;
    spill_file(folder.path()).1.set_len(100).unwrap();
    assert!(matches!(column.to_vec(&rig.stream), Err(Error::Damaged { .. })));
    assert!(matches!(column.data_prefetch(&rig.stream), Err(Error::Damaged { .. })));
    Ok(())
}

#[test]
fn a_change_that_cannot_be_saved_to_a_damaged_page_stays_resident_and_stops_no_other_column()
-> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let rig = roomy(Memory::Spill, |builder| with_tiers(builder, 3, 2).spill_dir(folder.path()));
    let mut column = rig.column(0)?;
    rig.manager.move_to(&column, Tier::Disk)?;
    spill_file(folder.path()).1.write_all_at(&[1; BYTES], 0).unwrap();
    rig.fill(&rig.stream, column.slice_mut(..2).overwrite(), 7)?;
    rig.manager.wont_need(column.slice(..2))?;
    rig.scan(&rig.columns(6)?)?;
    assert_eq!(column.slice(..2).to_vec(&rig.stream)?, [7, 8]);
    assert!(matches!(column.slice(..3).to_vec(&rig.stream), Err(Error::Damaged { .. })));
    Ok(())
}

#[test]
fn a_full_disk_is_named_and_loses_nothing() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let rig = spilling_to(folder.path());
    let ((descriptor, real), full) =
        (spill_file(folder.path()), File::create("/dev/full").unwrap());
    // SAFETY: both are open, and the manager's stays so.
    let redirect = |file: &File| assert!(unsafe { libc::dup2(file.as_raw_fd(), descriptor) } >= 0);
    redirect(&full);
    let mut columns = rig.columns(4)?;
    let parts = ["No space left", "PREFETCH_SPILL_DIR", folder.path().to_str().unwrap()];
    assert_fails(rig.column(4), &parts);
    assert_fails(rig.manager.move_to(&columns[0], Tier::Disk), &parts);
    redirect(&real);
    columns.push(rig.column(4)?);
    rig.scan(&columns)
}

/// A limit on the size of files cuts a write short, and fails the rest of it.
#[test]
fn wherever_a_write_is_cut_short_nothing_is_lost_and_a_later_try_works() -> Result<()> {
    let own = tempfile::tempdir().unwrap();
    let folder = match apart(
        "wherever_a_write_is_cut_short_nothing_is_lost_and_a_later_try_works",
        own.path(),
    ) {
        Ok(status) => {
            assert!(status.success());
            return Ok(());
        }
        Err(folder) => folder,
    };
    let limit = |bytes| {
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: these change only how this process, which runs no other test, may write files.
        unsafe {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &limit), 0);
        }
    };
    for cut in (0..16 * BYTES as u64).step_by(BYTES + 4096) {
        // Pages of this tier are several sectors, so that most cuts fall inside one.
        let rig = roomy(Memory::Spill, |builder| with_tiers(builder, 2, 8).spill_dir(&folder));
        println!("cut at {cut}");
        limit(cut);
        let (mut columns, mut failures) = (Vec::<Column<u32>>::new(), 0);
        while columns.len() < 30 {
            let first = columns.len() as u32;
            let made = rig.column(0).and_then(|mut column| {
                rig.fill(&rig.stream, column.view_mut(), first).map(|()| column)
            });
            match made {
                Ok(column) => columns.push(column),
                refused => {
                    assert_fails(refused, &["cannot spill to the disk", "File too large"]);
                    failures += 1;
                    limit(libc::RLIM_INFINITY);
                }
            }
        }
        assert_eq!(failures, 1);
        rig.scan(&columns)?;
        drop(columns);
        rig.finish();
    }
    Ok(())
}

#[test]
fn the_spill_file_is_private_and_gone_when_its_process_is_killed() -> Result<()> {
    let own = tempfile::tempdir().unwrap();
    match apart("the_spill_file_is_private_and_gone_when_its_process_is_killed", own.path()) {
        Ok(status) => assert_eq!(status.signal(), Some(libc::SIGKILL)),
        Err(folder) => {
            let rig = spilling_to(&folder);
            let _columns = rig.columns(8)?;
            let facts = spill_file(&folder).1.metadata().unwrap();
            assert_eq!((facts.mode() & 0o077, facts.nlink(), facts.len() > 0), (0, 0, true));
            // SAFETY: it ends this process, which runs no other test.
            unsafe { libc::raise(libc::SIGKILL) };
        }
    }
    assert_eq!(fs::read_dir(own.path()).unwrap().count(), 0);
    Ok(())
}

#[test]
fn a_folder_that_cannot_be_used_or_too_small_a_host_limit_is_refused_at_once() {
    let simulator = Simulator::new().unwrap();
    let builder = || Manager::builder(&simulator.context());
    assert_fails(
        builder().spill_dir("/no/such/folder").build(),
        &["/no/such/folder", "PREFETCH_SPILL_DIR"],
    );
    assert_fails(
        builder().host_limit(1000).build(),
        &["1000 B", "64.0 KiB", "PREFETCH_HOST_LIMIT"],
    );
}
