//! Reserving room, and waiting for it.

use std::sync::Mutex;
use std::sync::mpsc::channel;
use std::thread;
use std::time::{Duration, Instant};

use prefetch_core::{Column, Error, Manager, Memory};

use crate::rig::{BYTES, ROWS, assert_fails, oversubscribed, run_with};

const LONG: Duration = Duration::from_secs(600);

/// Returns once so many callers are waiting for room.
fn await_waiters(manager: &Manager, count: usize) {
    let start = Instant::now();
    while manager.stats().waiting_threads != count {
        assert!(start.elapsed().as_secs() < 60, "a caller that should wait has gone ahead");
        thread::yield_now();
    }
}

#[test]
fn reserved_room_is_free_for_this_threads_columns_and_kept_from_others() {
    oversubscribed(4 * BYTES, |rig| {
        let columns = rig.columns(4)?;
        let reservation = rig.manager.reserve(2 * BYTES, LONG)?;
        thread::scope(|scope| scope.spawn(|| rig.scan(&columns)).join().unwrap())?;
        assert!(rig.manager.stats().device_bytes <= 2 * BYTES as u64);
        assert_eq!(reservation.remaining_bytes(), 2 * BYTES);

        let zeros = || Column::<u32>::zeros(&rig.manager, &rig.stream, ROWS);
        let resident = rig.manager.stats().device_bytes;
        let _made = (zeros()?, zeros()?);
        assert_eq!(reservation.remaining_bytes(), 0);
        assert!(rig.manager.stats().device_bytes >= resident + 2 * BYTES as u64);
        Ok(())
    });
}

#[test]
fn padding_counts_against_a_reservation_and_the_budget_holds_past_it() {
    oversubscribed(BYTES, |rig| {
        let reservation = rig.manager.reserve(BYTES - 1, LONG)?;
        assert_eq!(reservation.remaining_bytes(), BYTES);
        let first = Column::<u8>::zeros(&rig.manager, &rig.stream, BYTES / 2 + 1)?;
        assert!(reservation.remaining_bytes() < BYTES / 2 - 1);
        let second = Column::<u8>::zeros(&rig.manager, &rig.stream, BYTES / 2 - 2)?;
        assert_eq!((first.to_vec(&rig.stream)?[BYTES / 2], second.to_vec(&rig.stream)?[0]), (0, 0));
        Ok(())
    });
}

#[test]
fn a_launch_draws_on_its_threads_reservation_when_nothing_else_is_left() {
    oversubscribed(2 * BYTES, |rig| {
        let (mut sums, terms) = (rig.column(0)?, rig.column(1)?);
        let _reservation = rig.manager.reserve(2 * BYTES, LONG)?;
        rig.add(&rig.stream, sums.view_mut(), terms.view())
    });
}

#[test]
fn a_reservation_says_at_once_when_to_split_and_times_out_when_others_hold_the_room() {
    oversubscribed(2 * BYTES, |rig| {
        assert!(matches!(rig.manager.reserve(3 * BYTES, LONG), Err(Error::OverBudget { .. })));
        let column = rig.column(0)?.with_name("busy");
        let _guard = column.data_prefetch(&rig.stream)?;
        assert!(matches!(rig.manager.reserve(2 * BYTES, LONG), Err(Error::Pinned { .. })));
        let reserve = || rig.manager.reserve(2 * BYTES, Duration::from_millis(5)).map(drop);
        let outcome = thread::scope(|scope| scope.spawn(reserve).join().unwrap());
        assert!(matches!(outcome, Err(Error::Timeout { .. })));
        assert_fails(outcome, &["5ms", "1 guard of the thread", "`busy`"]);
        Ok(())
    });
}

#[test]
fn waiters_get_room_in_the_order_in_which_they_came_though_a_later_one_would_fit_sooner() {
    oversubscribed(4 * BYTES, |rig| {
        let (manager, served) = (&rig.manager, &Mutex::new(Vec::new()));
        let holder = manager.reserve(3 * BYTES, LONG)?;
        thread::scope(|scope| {
            for (place, columns) in [4, 1, 4, 1, 4].into_iter().enumerate() {
                scope.spawn(move || {
                    let _room = manager.reserve(columns * BYTES, LONG).unwrap();
                    served.lock().unwrap().push(place);
                });
                await_waiters(manager, place + 1);
            }
            drop(holder);
        });
        assert_eq!(*served.lock().unwrap(), [0, 1, 2, 3, 4]);
        Ok(())
    });
}

#[test]
fn a_launch_that_fits_passes_a_waiter_whose_room_is_held_until_that_launch_is_done() {
    run_with(
        &[Memory::Spill],
        |builder| builder.budget(3 * BYTES),
        |rig| {
            let holder = rig.manager.reserve(BYTES, LONG)?;
            thread::scope(|scope| {
                let large = scope.spawn(|| rig.manager.reserve(3 * BYTES, LONG).map(drop));
                await_waiters(&rig.manager, 1);
                scope.spawn(|| rig.scan(&rig.columns(2)?)).join().unwrap()?;
                drop(holder);
                large.join().unwrap()
            })
        },
    );
}

#[test]
fn a_guard_that_is_never_dropped_ends_the_wait_with_who_holds_what() {
    let settings = |builder: prefetch_core::ManagerBuilder| {
        builder.budget(2 * BYTES).patience(Duration::from_millis(5))
    };
    run_with(&[Memory::Spill], settings, |rig| {
        let (column, (holding, holds), (done, is_done)) =
            (rig.column(0)?.with_name("weights"), channel(), channel::<()>());
        thread::scope(|scope| {
            let column = &column;
            let hog = move || {
                let _guard = column.data_prefetch(&rig.stream);
                holding.send(()).unwrap();
                is_done.recv()
            };
            thread::Builder::new().name("hog".into()).spawn_scoped(scope, hog).unwrap();
            holds.recv().unwrap();
            assert_fails(rig.spill_all(), &["1 guard of the thread \"hog\" (`weights`, 64.0 KiB)"]);
            drop(done);
        });
        Ok(())
    });
}
