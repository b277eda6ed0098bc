//! Inner and left joins.

use std::collections::HashMap;
use std::hash::Hash;
use std::thread;

use prefetch_core::Nullable;
use prefetch_kernels::ops::Keys;

use super::rig::{KIB, MIB, Rig, assert_same};

type Pair = (u64, Option<u64>);

fn left_join<K: Hash + Eq>(left: &[Option<K>], right: &[Option<K>]) -> Vec<Pair> {
    let mut rows_of = HashMap::<_, Vec<_>>::new();
    for (row, key) in (0..).zip(right).filter(|(_, key)| key.is_some()) {
        rows_of.entry(key).or_default().push(Some(row));
    }
    let matches = |key| rows_of.get(key).cloned().unwrap_or(vec![None]);
    (0..)
        .zip(left)
        .flat_map(|(row, key)| matches(key).into_iter().map(move |to| (row, to)))
        .collect()
}

fn sorted(left: Vec<u64>, right: impl IntoIterator<Item = Option<u64>>) -> Vec<Pair> {
    let mut pairs: Vec<_> = left.into_iter().zip(right).collect();
    pairs.sort_unstable();
    pairs
}

/// Checks both kinds of join, against the pairs of the left one.
#[track_caller]
fn assert_joins<'a>(rig: &Rig, sides: impl Fn() -> [Keys<'a>; 2], mut expected: Vec<Pair>) {
    let [left, right] = sides();
    let pairs = rig.ops.left_join(&rig.stream, left, right).unwrap();
    assert_same(&sorted(rig.read(&pairs.left), rig.read(&pairs.right)), &expected);

    let [left, right] = sides();
    let pairs = rig.ops.inner_join(&rig.stream, left, right).unwrap();
    expected.retain(|(_, right)| right.is_some());
    let right = rig.read(&pairs.right).into_iter().map(Some);
    assert_same(&sorted(rig.read(&pairs.left), right), &expected);
}

#[track_caller]
fn check(rig: &mut Rig, left: &[Option<i64>], right: &[Option<i64>]) {
    let columns = [left, right].map(|keys| rig.column::<Nullable<i64>>(keys));
    assert_joins(rig, || columns.each_ref().map(Keys::from), left_join(left, right));
}

#[test]
fn a_join_pairs_equal_keys_however_often_they_repeat_and_no_nulls() {
    for mut rig in Rig::cases(12) {
        let spread = rig.rng.choice([300, 3_000]).unwrap();
        let [left, right] = [(); 2].map(|()| {
            let rows = rig.rows(3_000);
            rig.nullable(rows, |rng| rng.i64(-spread..spread) << 31)
        });
        check(&mut rig, &left, &right);
    }
}

#[test]
fn an_empty_side_leaves_only_a_left_joins_own_rows() {
    let (mut rig, some) = (Rig::new(64 * KIB, 0), [Some(0), None, Some(0)].repeat(400));
    for (left, right) in [(&some[..], &[][..]), (&[], &some), (&[], &[]), (&some, &[None; 2_000])] {
        check(&mut rig, left, right);
    }
}

#[test]
fn one_key_with_more_rows_and_pairs_than_the_budget_holds_is_joined() {
    let mut rig = Rig::new(64 * KIB, 0);
    // Keys that share the common key's bucket match in its first block, in its last, or in none.
    let rare = |keys: std::ops::Range<i64>| keys.map(Some).collect::<Vec<_>>();
    let right = [rare(1..100), vec![Some(0); 5_000], rare(50..200)].concat();
    let left = [vec![Some(0); 3], vec![None], rare(1..5_500)].concat();
    check(&mut rig, &left, &right);
}

#[test]
fn every_column_of_a_key_must_match() {
    for mut rig in Rig::cases(2) {
        let sides = [(); 2].map(|()| {
            let floats = [0.0, -0.0, 1.5, f32::NAN, -f32::NAN];
            let floats = rig.nullable(1_500, |rng| rng.choice(floats).unwrap());
            (floats, (0..1_500).map(|_| rig.rng.u8(..)).collect::<Vec<_>>())
        });
        let [left, right] = sides.each_ref().map(|(floats, bytes)| {
            let key =
                |(float, &byte): (&Option<f32>, _)| Some((float.map(f32::abs)?.to_bits(), byte));
            floats.iter().zip(bytes).map(key).collect::<Vec<_>>()
        });
        let columns = sides.map(|(a, b)| (rig.column::<Nullable<f32>>(&a), rig.column::<u8>(&b)));
        let keys = || columns.each_ref().map(|(floats, bytes)| Keys::from(floats).and(bytes));
        assert_joins(&rig, keys, left_join(&left, &right));
    }
}

#[test]
fn a_table_of_twice_the_budget_moves_each_record_once_each_way() {
    let mut rig = Rig::new(4 * MIB, 0);
    let rows = 2 * rig.manager.budget() / 36;
    let mut keys: Vec<_> = (0..rows as u64).collect();
    let right = rig.chunked::<u64>(&keys);
    rig.rng.shuffle(&mut keys);
    let left = rig.chunked::<u64>(&keys);

    let (pairs, loaded, written) =
        rig.moving(|| rig.ops.inner_join(&rig.stream, &left, &right).unwrap());
    let expected: Vec<_> = (0..).zip(keys.into_iter().map(Some)).collect();
    assert_same(
        &sorted(rig.read(&pairs.left), rig.read(&pairs.right).into_iter().map(Some)),
        &expected,
    );
    // For each side a key of 8 bytes and a record of 16, and for both a pair of 16.
    assert!(loaded <= rows * 2 * (8 + 16));
    assert!(written <= rows * (2 * 16 + 16));
}

#[test]
fn threads_share_the_operations_and_a_budget_that_one_join_fills() {
    let rig = Rig::new(64 * KIB, 0);
    let keys = rig.chunked::<u64>(&(0..3_000).collect::<Vec<_>>());
    let (ops, context) = (&rig.ops, rig.manager.context());
    let join = || {
        let stream = context.new_stream().unwrap();
        let pairs = ops.inner_join(&stream, &keys, &keys).unwrap();
        let [left, right] = [pairs.left, pairs.right].map(|rows| rows.to_vec(&stream).unwrap());
        let expected: Vec<_> = (0..3_000).map(|row| (row, Some(row))).collect();
        assert_same(&sorted(left, right.into_iter().map(Some)), &expected);
    };
    std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(join))));
}

#[test]
fn keys_that_cannot_be_compared_are_an_error() {
    let rig = Rig::new(MIB, 0);
    let (narrow, wide, long) =
        (rig.chunked::<i32>(&[1]), rig.chunked::<i64>(&[1]), rig.chunked::<i32>(&[1, 2]));
    let message =
        |left, right| rig.ops.inner_join(&rig.stream, left, right).unwrap_err().to_string();
    let twice = |second| Keys::from(&narrow).and(second);
    assert!(message(Keys::from(&narrow), Keys::from(&wide)).contains(r#"["i32"] and ["i64"]"#));
    assert!(message(Keys::from(&narrow), twice(&narrow)).contains(r#"["i32"] and ["i32", "i32"]"#));
    assert!(message(twice(&narrow), twice(&long)).contains("one length, but got [1, 2] rows"));
}

#[test]
fn a_result_that_no_memory_could_hold_is_an_error_at_once() {
    let rig = Rig::new(2048 * MIB, 0);
    let keys = rig.chunked::<u8>(&vec![0; MIB]);
    let error = rig.ops.inner_join(&rig.stream, &keys, &keys).unwrap_err();
    assert!(matches!(error, prefetch_kernels::Error::TooManyPairs), "{error}");
}

#[test]
fn a_selective_joins_batches_share_their_chunks() {
    let rig = Rig::new(MIB, 0);
    let left = rig.chunked::<u64>(&Vec::from_iter((0..200_000).map(|row| row % 100)));
    let pairs = rig.ops.inner_join(&rig.stream, &left, &rig.chunked::<u64>(&[500, 7])).unwrap();
    let mut rows = rig.read(&pairs.left);
    rows.sort_unstable();
    assert_same(&rows, &Vec::from_iter((7..200_000).step_by(100)));
    assert_same(&rig.read(&pairs.right), &[1; 2000]);
    assert!(pairs.left.chunks().len() <= 2, "{} chunks", pairs.left.chunks().len());
}

#[test]
fn a_join_is_right_while_another_thread_changes_the_budget() {
    let rig = Rig::new(2 * MIB, 0);
    let left = rig.chunked::<u64>(&Vec::from_iter(0..20_000));
    let right = rig.chunked::<u64>(&[19_999, 3]);
    thread::scope(|scope| {
        let joins = scope.spawn(|| {
            for _ in 0..8 {
                let pairs = rig.ops.inner_join(&rig.stream, &left, &right).unwrap();
                let rights = rig.read(&pairs.right).into_iter().map(Some);
                assert_eq!(
                    sorted(rig.read(&pairs.left), rights),
                    [(3, Some(1)), (19_999, Some(0))]
                );
            }
        });
        for budget in [4 * MIB, 2 * MIB].into_iter().cycle().take_while(|_| !joins.is_finished()) {
            rig.manager.set_budget(budget).unwrap();
            thread::yield_now();
        }
    });
}
