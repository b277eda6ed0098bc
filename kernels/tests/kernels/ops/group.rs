//! The group-by.

use std::collections::BTreeMap;

use prefetch_core::{Boolean, DataType, Nullable, Table};
use prefetch_kernels::Error;
use prefetch_kernels::ops::GroupBy;

use super::rig::{KIB, MIB, Rig, assert_same};

fn read<T: DataType>(rig: &Rig, groups: &Table, name: &str) -> Vec<T::Value> {
    rig.read(groups.column::<T>(name).unwrap())
}

/// Groups by two nullable keys, with each aggregate of signed integers.
fn check(rig: &mut Rig, a: &[Option<i32>], b: &[Option<u8>], values: &[Option<i64>]) {
    let mut rows_of = BTreeMap::<_, Vec<_>>::new();
    for (key, &value) in a.iter().copied().zip(b.iter().copied()).zip(values) {
        rows_of.entry(key).or_default().push(value);
    }
    let expected = rows_of.into_iter().map(|(key, rows)| {
        let values = rows.iter().copied().flatten();
        let sum = values.clone().map(i128::from).reduce(|a, b| a + b);
        (
            key,
            rows.len() as u64,
            values.clone().count() as u64,
            sum,
            values.clone().min(),
            values.max(),
        )
    });

    let (a, b) = (rig.column::<Nullable<i32>>(a), rig.column::<Nullable<u8>>(b));
    let values = rig.column::<Nullable<i64>>(values);
    let wanted = GroupBy::new("a", &a).count_rows("rows").count("count", &values).key("b", &b);
    let wanted = wanted.sum("sum", &values).min("min", &values).max("max", &values);
    let groups = rig.ops.group_by(&rig.stream, wanted).unwrap();

    let (a, b) =
        (read::<Nullable<i32>>(rig, &groups, "a"), read::<Nullable<u8>>(rig, &groups, "b"));
    let [rows, count] = ["rows", "count"].map(|name| read::<u64>(rig, &groups, name));
    let [min, max] = ["min", "max"].map(|name| read::<Nullable<i64>>(rig, &groups, name));
    let sum = read::<Nullable<i128>>(rig, &groups, "sum");
    let group = |i: usize| ((a[i], b[i]), rows[i], count[i], sum[i], min[i], max[i]);
    let mut actual: Vec<_> = (0..groups.len()).map(group).collect();
    actual.sort_unstable();
    assert_same(&actual, &expected.collect::<Vec<_>>());
}

#[test]
fn each_key_has_sqls_aggregates_and_null_is_a_key() {
    for mut rig in Rig::cases(12) {
        let (rows, spread) = (rig.rows(1_500), rig.rng.choice([2, 40, 5_000]).unwrap());
        let a = rig.nullable(rows, |rng| rng.i32(-spread..spread));
        let (b, values) =
            (rig.nullable(rows, |rng| rng.u8(..2)), rig.nullable(rows, |rng| rng.i64(..)));
        check(&mut rig, &a, &b, &values);
    }
}

#[test]
fn one_common_key_among_more_groups_than_the_budget_holds_is_summed() {
    let mut rig = Rig::new(256 * KIB, 0);
    let a: Vec<_> = (0..20_000).map(|row| Some(if row % 3 == 0 { row } else { 0 })).collect();
    check(&mut rig, &a, &[None; 20_000], &[Some(i64::MIN); 20_000]);
}

#[test]
fn floats_and_unsigned_integers_aggregate_in_their_own_ways() {
    let rig = Rig::new(MIB, 0);
    let key = rig.chunked::<f64>(&[0.0, -0.0, 0.0]);
    let floats = rig.chunked::<Nullable<f32>>(&[None, Some(-2.5), Some(-0.25)]);
    let big = rig.chunked::<Nullable<u64>>(&[None, Some(u64::MAX), Some(1)]);
    let wanted = GroupBy::new("key", &key).sum("a", &floats).min("b", &floats).max("c", &floats);
    let wanted = wanted.sum("d", &big).min("e", &big).max("f", &big);
    let groups = rig.ops.group_by(&rig.stream, wanted).unwrap();

    assert_eq!(read::<f64>(&rig, &groups, "key"), [0.0]);
    assert_eq!(read::<Nullable<f64>>(&rig, &groups, "a"), [Some(-2.75)]);
    assert_eq!(
        ["b", "c"].map(|name| read::<Nullable<f32>>(&rig, &groups, name)),
        [[Some(-2.5)], [Some(-0.25)]]
    );
    assert_eq!(read::<Nullable<i128>>(&rig, &groups, "d"), [Some(1 << 64)]);
    assert_eq!(
        ["e", "f"].map(|name| read::<Nullable<u64>>(&rig, &groups, name)),
        [[Some(1)], [Some(u64::MAX)]]
    );
}

#[test]
fn a_few_groups_of_a_large_column_take_one_pass_over_it() {
    let rig = Rig::new(MIB, 0);
    let keys = rig.chunked::<u64>(&(0..MIB as u64 / 2).map(|row| row % 4).collect::<Vec<_>>());
    let group_by = || rig.ops.group_by(&rig.stream, GroupBy::new("key", &keys).count_rows("rows"));
    let (groups, loaded, written) = rig.moving(group_by);
    assert_eq!(read::<u64>(&rig, &groups.unwrap(), "rows"), [MIB as u64 / 8; 4]);
    assert!(loaded <= keys.size_bytes() * 21 / 20 && written <= keys.size_bytes() / 50);
}

#[test]
fn only_a_final_sum_past_128_bits_is_an_overflow() {
    let rig = Rig::new(MIB, 0);
    let sum = |values: &[i128]| {
        let (key, values) =
            (rig.chunked::<u8>(&vec![0; values.len()]), rig.chunked::<i128>(values));
        let groups = rig.ops.group_by(&rig.stream, GroupBy::new("key", &key).sum("total", &values));
        groups.map(|groups| read::<i128>(&rig, &groups, "total"))
    };
    assert_eq!(sum(&[i128::MAX, i128::MAX, i128::MIN]).unwrap(), [i128::MAX - 1]);
    for values in [[i128::MAX, 1], [i128::MIN, -1]] {
        assert!(matches!(sum(&values), Err(Error::SumOverflow { name, .. }) if name == "total"));
    }
}

#[test]
fn a_request_that_makes_no_table_is_an_error() {
    let rig = Rig::new(MIB, 0);
    let (key, short) = (rig.chunked::<u8>(&[1, 2]), rig.chunked::<u8>(&[1]));
    let message = |wanted| rig.ops.group_by(&rig.stream, wanted).unwrap_err().to_string();
    let by_key = || GroupBy::new("key", &key);
    assert!(message(by_key().sum("sum", &short)).contains("one length, but got [2, 1] rows"));
    assert!(message(by_key().count_rows("key")).contains(r#"already has a column "key""#));
    let many = (0..16).fold(by_key(), |wanted, _| wanted.count_rows("rows"));
    assert!(message(many).contains("at most 16 keys and aggregates, but got 17"));
}

#[test]
fn booleans_are_keys_and_have_extremes() {
    let mut rig = Rig::new(64 * KIB, 0);
    let keys: Vec<_> = (0..9_000).map(|row| row % 3 == 0).collect();
    let values: Vec<_> = (0..9_000).map(|row| row % 3 == 0 || row == 8_000).collect();
    let (keys, values) = (rig.column::<Boolean>(&keys), rig.column::<Boolean>(&values));
    let wanted = GroupBy::new("key", &keys).count_rows("rows").min("all", &values);
    let groups = rig.ops.group_by(&rig.stream, wanted.max("any", &values)).unwrap();

    let [key, all, any] = ["key", "all", "any"].map(|name| read::<Boolean>(&rig, &groups, name));
    let rows = read::<u64>(&rig, &groups, "rows");
    let mut found: Vec<_> = (0..rows.len()).map(|i| (key[i], rows[i], all[i], any[i])).collect();
    found.sort();
    assert_eq!(found, [(false, 6_000, false, true), (true, 3_000, true, true)]);
}
