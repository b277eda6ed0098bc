//! Summaries against sums made on the host.

use bytemuck::Pod;
use prefetch_core::Column;
use prefetch_kernels::stats::{Figure, Number, Summaries, Summary};

use crate::device::TestDevice;

/// Summarises `values` in two batches. Where `valid` is given, it says which rows are not null.
fn summarise<T: Pod>(number: Number, values: &[T], valid: Option<fn(usize) -> bool>) -> Summary {
    let TestDevice { manager, stream, .. } = &TestDevice::with_budget(256 << 10);
    let mut stats = Summaries::new(manager, stream, &[Number::U8, number]).unwrap();
    let column = |bytes: &[u8]| Column::from_slice(manager, stream, bytes).unwrap();
    for rows in [0..values.len() / 3, values.len() / 3..values.len()] {
        let validity = valid.map(|valid| {
            let mut bytes = vec![0; rows.len().div_ceil(8)];
            (0..rows.len())
                .for_each(|i| bytes[i / 8] |= u8::from(valid(rows.start + i)) << (i % 8));
            column(&bytes)
        });
        stats
            .add(stream, 1, &column(bytemuck::cast_slice(&values[rows])), validity.as_ref())
            .unwrap();
    }
    let [untouched, summary] = stats.read(stream).unwrap()[..] else { panic!("two went in") };
    assert_eq!((untouched.count, untouched.sum), (0, None));
    summary
}

fn figures(summary: Summary) -> [String; 3] {
    [summary.min, summary.max, summary.sum].map(|figure| match figure {
        Some(Figure::Integer(integer)) => integer.to_string(),
        Some(Figure::Float(float)) => float.to_string(),
        _ => "none".into(),
    })
}

#[test]
fn integers_of_every_width_are_exact_with_nulls_and_beyond_the_budget() {
    fn check<T: Pod + Into<i128>>(number: Number) {
        let mut values = vec![T::zeroed(); 70_001];
        fastrand::Rng::with_seed(6).fill(bytemuck::cast_slice_mut(&mut values));
        for valid in [None, Some((|row| row % 7 != 2) as fn(usize) -> bool)] {
            let rows = (0..values.len()).filter(|&row| valid.is_none_or(|valid| valid(row)));
            let kept: Vec<i128> = rows.map(|row| values[row].into()).collect();
            let expected =
                [*kept.iter().min().unwrap(), *kept.iter().max().unwrap(), kept.iter().sum()];
            let summary = summarise(number, &values, valid);
            assert_eq!(summary.count, kept.len() as u64);
            assert_eq!(figures(summary), expected.map(|figure| figure.to_string()), "{number:?}");
        }
    }
    check::<i8>(Number::I8);
    check::<i16>(Number::I16);
    check::<i32>(Number::I32);
    check::<i64>(Number::I64);
    check::<u8>(Number::U8);
    check::<u16>(Number::U16);
    check::<u32>(Number::U32);
    check::<u64>(Number::U64);
}

#[test]
fn sums_of_wide_integers_go_past_their_width() {
    let [min, max, sum] = figures(summarise(Number::I128, &[i128::MAX, -1, i128::MAX, 3], None));
    assert_eq!([min, max], ["-1".to_owned(), i128::MAX.to_string()]);
    assert_eq!(sum, "340282366920938463463374607431768211456"); // 2^128

    let least = [0, 0, 0, 1_u64 << 63];
    let [min, max, sum] = figures(summarise(Number::I256, &[least, [0; 4], least], None));
    let two_to_255 =
        "57896044618658097711785492504343953926634992332820282019728792003956564819968";
    let two_to_256 =
        "115792089237316195423570985008687907853269984665640564039457584007913129639936";
    assert_eq!([min, max, sum], [format!("-{two_to_255}"), "0".into(), format!("-{two_to_256}")]);
}

#[test]
fn a_sum_of_floats_keeps_what_rounding_would_lose() {
    let values = [&[1e18][..], &[0.5; 9000], &[-1e18]].concat();
    assert_eq!(summarise::<f64>(Number::F64, &values, None).sum, Some(Figure::Float(4500.0)));
}

#[test]
fn the_extremes_of_floats_skip_nan() {
    let of = |values: &[f32]| figures(summarise(Number::F32, values, None));
    assert_eq!(of(&[f32::NAN, -2.5, -0.5, -f32::NAN]), ["-2.5", "-0.5", "NaN"]);
    assert_eq!(of(&[1.0, f32::INFINITY, -3.0]), ["-3", "inf", "inf"]);
    assert_eq!(of(&[f32::NAN]), ["none", "none", "NaN"]);
    assert_eq!(figures(summarise(Number::F32, &[1_f32; 9], Some(|_| false))), ["none"; 3]);
    // The least subnormal, -2, 65504 and NaN.
    let halves = |bits: &[u16]| figures(summarise(Number::F16, bits, None));
    assert_eq!(halves(&[0x0001, 0xc000, 0x7bff, 0x7e00]), ["-2", "65504", "NaN"]);
    assert_eq!(halves(&[0x0001])[2], 2_f64.powi(-24).to_string());
}

#[test]
fn bytes_that_are_not_a_column_of_its_type_are_refused() {
    let TestDevice { manager, stream, .. } = &TestDevice::with_budget(1 << 20);
    let mut stats = Summaries::new(manager, stream, &[Number::I32]).unwrap();
    let bytes = |len| Column::<u8>::zeros(manager, stream, len).unwrap();
    for (column, values, validity) in [(1, 4, 1), (0, 5, 1), (0, 36, 1)] {
        assert!(stats.add(stream, column, &bytes(values), Some(&bytes(validity))).is_err());
    }
    stats.add(stream, 0, &bytes(32), Some(&bytes(1))).unwrap();
}
