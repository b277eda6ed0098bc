//! Masks and the filter.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::RangeBounds;

use fastrand::Rng;
use prefetch_core::{Boolean, Decimal128, Nullable};

use super::rig::{Checked, MIB, Rig, assert_same};

fn check_filter<T: Checked>(rig: &mut Rig, value: fn(&mut Rng) -> T::Value) {
    let (rows, tenths) = (rig.rows(12_000), rig.rng.choice([0, 1, 5, 10]).unwrap());
    let values = rig.nullable(rows, value);
    let keep: Vec<_> = (0..rows).map(|_| rig.rng.u8(..10) < tenths).collect();
    let (column, mask) = (rig.column::<Nullable<T>>(&values), rig.column::<Boolean>(&keep));

    let kept = rig.ops.filter(&rig.stream, &column, &mask).unwrap();
    let expected = values.iter().zip(&keep).filter(|&(_, &keep)| keep).map(|(&value, _)| value);
    assert_same(&rig.read(&kept), &expected.collect::<Vec<_>>());
}

#[test]
fn a_filter_keeps_the_selected_rows_in_order() {
    for mut rig in Rig::cases(12) {
        check_filter::<Boolean>(&mut rig, Rng::bool);
        check_filter::<u8>(&mut rig, |rng| rng.u8(..));
        check_filter::<Decimal128<2>>(&mut rig, |rng| Decimal128(rng.i128(..)));
    }
}

fn check_between<T: Checked<Value: PartialOrd>>(rig: &mut Rig, edges: &[T::Value]) {
    let rows = rig.rows(2_000);
    let values = rig.nullable(rows, |rng| *rng.choice(edges).unwrap());
    let range = [(); 2].map(|()| {
        let edge = *rig.rng.choice(edges).unwrap();
        rig.rng.choice([Unbounded, Included(edge), Excluded(edge)]).unwrap()
    });
    let (range, column) = ((range[0], range[1]), rig.column::<Nullable<T>>(&values));

    let mask = rig.ops.between(&rig.stream, &column, range).unwrap();
    let expected = values.iter().map(|value| value.is_some_and(|value| range.contains(&value)));
    assert_same(&rig.read(&mask), &expected.collect::<Vec<_>>());
}

#[test]
fn a_range_selects_its_values_in_each_types_own_order_and_no_null() {
    for mut rig in Rig::cases(12) {
        check_between::<Boolean>(&mut rig, &[false, true]);
        check_between::<i16>(&mut rig, &[i16::MIN, -1, 0, 1, i16::MAX]);
        check_between::<u64>(&mut rig, &[0, 1, 1 << 63, u64::MAX]);
        check_between::<i128>(&mut rig, &[i128::MIN, -1 << 64, -1, 1 << 63, 1 << 64, i128::MAX]);
        check_between::<f32>(
            &mut rig,
            &[f32::NEG_INFINITY, -2.0, -1.5, -0.0, 0.0, 1e-40, f32::INFINITY],
        );
    }
}

#[test]
fn nan_is_above_every_other_float() {
    let rig = Rig::new(MIB, 0);
    let column = rig.chunked::<f64>(&[f64::NAN, f64::INFINITY, -f64::NAN, 0.0]);
    let mask = rig.ops.between(&rig.stream, &column, (Excluded(f64::INFINITY), Unbounded)).unwrap();
    assert_eq!(rig.read(&mask), [true, false, true, false]);
}

#[test]
fn two_masks_combine_whatever_their_chunks() {
    for mut rig in Rig::cases(6) {
        let rows = rig.rows(20_000);
        let bits = [(); 2].map(|()| (0..rows).map(|_| rig.rng.bool()).collect::<Vec<_>>());
        let [a, b] = bits.each_ref().map(|bits| rig.column::<Boolean>(bits));
        let expected: Vec<_> = bits[0].iter().zip(&bits[1]).map(|(a, b)| a & b).collect();
        assert_same(&rig.read(&rig.ops.and(&rig.stream, &a, &b).unwrap()), &expected);
    }
}

#[test]
fn a_filter_loads_no_chunk_in_which_nothing_is_selected() {
    let rig = Rig::new(MIB, 0);
    let values: Vec<u64> = (0..MIB as u64 / 2).collect();
    let keep: Vec<_> = values.iter().map(|&value| value < 10).collect();
    let (column, mask) = (rig.chunked::<u64>(&values), rig.chunked::<Boolean>(&keep));

    let (kept, loaded, _) = rig.moving(|| rig.ops.filter(&rig.stream, &column, &mask).unwrap());
    assert_eq!(rig.read(&kept), values[..10]);
    assert!(loaded <= column.chunks()[0].size_bytes() + 2 * mask.size_bytes());
}

#[test]
fn a_mask_of_another_length_is_an_error() {
    let rig = Rig::new(MIB, 0);
    let (column, mask) = (rig.chunked::<i32>(&[1, 2, 3]), rig.chunked::<Boolean>(&[true; 2]));
    let error = rig.ops.filter(&rig.stream, &column, &mask).unwrap_err();
    assert_eq!(error.to_string(), "`filter` needs columns of one length, but got [3, 2] rows");
}
