//! Threads share one budget.

use std::sync::Barrier;
use std::thread;

use prefetch_core::{Column, Error, Result};

use crate::rig::{BYTES, ROWS, count_from, oversubscribed};

#[test]
fn threads_take_turns_when_the_budget_holds_one_launch() {
    oversubscribed(2 * BYTES, |rig| {
        let terms = rig.column(1)?;
        let work = || -> Result<()> {
            let (stream, mut sums) = (rig.context.new_stream()?, rig.column(0)?);
            (0..25).try_for_each(|_| rig.add(&stream, sums.view_mut(), terms.view()))?;
            assert!(
                sums.to_vec(&stream)?.into_iter().eq((0..ROWS as u32).map(|row| 26 * row + 25))
            );
            Ok(())
        };
        thread::scope(|scope| {
            [(); 4]
                .map(|()| scope.spawn(work))
                .into_iter()
                .try_for_each(|worker| worker.join().unwrap())
        })
    });
}

#[test]
fn a_steady_loop_loses_no_launch_to_another_thread_that_evicts_and_reads() {
    oversubscribed(3 * BYTES, |rig| {
        let (mut sums, terms) = (rig.column(0)?, rig.column(1)?);
        let other = rig.context.new_stream()?;
        thread::scope(|scope| {
            let steady = scope.spawn(|| {
                (0..3000)
                    .try_for_each(|_| rig.add(&rig.stream, sums.slice_mut(..64), terms.slice(..64)))
            });
            for stream in [&rig.stream, &other].into_iter().cycle() {
                if steady.is_finished() {
                    break;
                }
                drop(Column::<u8>::zeros(&rig.manager, stream, 2 * BYTES)?);
                assert_eq!(terms.slice(..2).to_vec(stream)?, [1, 2]);
            }
            steady.join().unwrap()
        })?;
        assert_eq!(sums.slice(..2).to_vec(&rig.stream)?, [3000, 6001]);
        Ok(())
    });
}

#[test]
fn two_threads_write_the_halves_of_one_column() {
    oversubscribed(BYTES, |rig| {
        let mut column = rig.column(0)?;
        rig.spill_all()?;
        let (low, high) = column.view_mut().split_at(ROWS / 2);
        thread::scope(|scope| {
            let halves = [(low, 7), (high, 7 + ROWS as u32 / 2)];
            let workers = halves.map(|(half, first)| {
                scope.spawn(move || rig.fill(&rig.context.new_stream()?, half, first))
            });
            workers.into_iter().try_for_each(|worker| worker.join().unwrap())
        })?;
        assert_eq!(column.to_vec(&rig.stream)?, count_from(7, ROWS));
        Ok(())
    });
}

#[test]
fn of_two_threads_that_wait_for_each_others_guard_one_gets_an_error_and_the_other_goes_on() {
    oversubscribed(2 * BYTES, |rig| {
        let both_hold = Barrier::new(2);
        let work = || -> Result<()> {
            let (first, second) = (rig.column(1)?, rig.column(2)?);
            let _held = first.data_prefetch(&rig.stream)?;
            both_hold.wait();
            second.data_prefetch(&rig.stream).map(drop)
        };
        let outcomes =
            thread::scope(|scope| [(); 2].map(|()| scope.spawn(work)).map(|w| w.join().unwrap()));
        assert!(matches!(
            outcomes,
            [Ok(()), Err(Error::Pinned { .. })] | [Err(Error::Pinned { .. }), Ok(())]
        ));
        Ok(())
    });
}
