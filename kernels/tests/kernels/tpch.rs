//! Q1 and Q6 give SQL's answer, exactly.

use fastrand::Rng;
use prefetch_kernels::Error;
use prefetch_kernels::tpch::column::{PRICE, SHIP_DATE};
use prefetch_kernels::tpch::{Q1, Q6};

use crate::device::TestDevice;
use crate::lineitem::{Row, expected_q1, expected_q6, plain, upload};

const MIB: usize = 1 << 20;

/// The largest DECIMAL(15, 2), in hundredths.
const LARGEST: i64 = 999_999_999_999_999;

fn random_rows(count: usize, mut change: impl FnMut(&mut Rng, &mut Row)) -> Vec<Row> {
    let mut rng = Rng::with_seed(count as u64);
    let next = |_| {
        let mut row = Row::random(&mut rng);
        change(&mut rng, &mut row);
        row
    };
    (0..count).map(next).collect()
}

#[track_caller]
fn assert_answers_with(budget: usize, rows: &[Row], chunk_rows: impl Fn(&str) -> usize) {
    let device = TestDevice::with_budget(budget);
    let (manager, stream) = (&device.manager, &device.stream);
    let table = upload(&device, rows, chunk_rows);
    let groups = rows.iter().map(|row| usize::from(row.group) + 1).max().unwrap_or(0);
    let (mut q1, mut q6) =
        (Q1::new(manager, stream, groups).unwrap(), Q6::new(manager, stream).unwrap());
    let expected = (expected_q1(rows), expected_q6(rows));
    // The second pass shows that nothing is left over from the first.
    for _ in 0..2 {
        let groups: Vec<_> = q1.run(stream, &table).unwrap().iter().map(plain).collect();
        let revenue = q6.run(stream, &table).unwrap().map(|revenue| revenue.0);
        assert_eq!((groups, revenue), expected, "with {} rows", rows.len());
    }
}

#[track_caller]
fn assert_answers(rows: &[Row]) {
    assert_answers_with(128 * MIB, rows, |_| 1 << 20);
}

#[test]
fn any_number_of_rows_is_summed() {
    for count in [0, 1, 2, 3, 63, 511, 513, 1024, 1025, 65_537, 700_001] {
        assert_answers(&random_rows(count, |_, _| ()));
    }
}

#[test]
fn a_table_larger_than_the_budget_is_summed() {
    assert_answers_with(MIB, &random_rows(100_003, |_, _| ()), |_| 2_001);
}

#[test]
fn the_predicates_hold_at_their_edges() {
    assert_answers(&random_rows(20_000, |rng, row| {
        row.date = rng.choice([i32::MIN.into(), 8765, 8766, 9130, 9131, 10_471, 10_472]);
        row.quantity = rng.choice([-1, 2399, 2400]);
        row.discount = rng.choice([4, 5, 7, 8, (1 << 32) + 6]);
    }));
}

#[test]
fn a_null_in_any_one_column_is_skipped_as_sql_skips_it() {
    for column in 0..5 {
        assert_answers(&random_rows(5_001, |rng, row| {
            let Row { date, quantity, price, discount, tax, .. } = row;
            [date, quantity, price, discount, tax][column].take_if(|_| rng.u8(..5) == 0);
        }));
    }
}

#[test]
fn an_aggregate_of_only_nulls_is_null() {
    assert_answers(&[
        Row { group: 0, price: None, ..Row::SELECTED },
        Row { group: 1, quantity: None, tax: None, ..Row::SELECTED },
        Row { group: 2, discount: None, ..Row::SELECTED },
        Row { group: 3, date: None, ..Row::SELECTED },
    ]);
}

#[test]
fn columns_with_different_chunks_give_misaligned_views_that_still_add_up() {
    let rows = random_rows(30_000, |rng, row| {
        row.price.take_if(|_| rng.u8(..9) == 0);
        row.tax.take_if(|_| rng.u8(..9) == 0);
    });
    assert_answers_with(16 * MIB, &rows, |name| match name {
        PRICE => 4_099,
        SHIP_DATE => 10_002,
        _ => 30_000,
    });
}

#[test]
fn more_groups_than_the_registers_hold_are_summed() {
    assert_answers(&random_rows(30_000, |rng, row| row.group = rng.u16(..300)));
}

#[test]
fn more_groups_than_the_budget_holds_are_summed() {
    let rows = random_rows(4_000, |rng, row| row.group = rng.u16(..));
    let last = Row { group: u16::MAX, ..Row::SELECTED };
    assert_answers_with(16 * MIB, &[&rows[..], &[last]].concat(), |_| 2_048);
}

#[test]
fn rows_beyond_the_groups_asked_for_are_left_out() {
    let device = TestDevice::with_budget(MIB);
    let rows = random_rows(3_000, |rng, row| row.group = rng.u16(..9));
    let table = upload(&device, &rows, |_| 3_000);
    let mut q1 = Q1::new(&device.manager, &device.stream, 2).unwrap();
    let answer: Vec<_> = q1.run(&device.stream, &table).unwrap().iter().map(plain).collect();
    assert_eq!(answer, expected_q1(&rows)[..2]);
}

#[test]
fn wide_and_negative_values_are_exact() {
    assert_answers(&random_rows(20_001, |rng, row| {
        row.quantity = rng.choice([-LARGEST, -1, 0, (1 << 24) - 1, 1 << 24, LARGEST]);
        row.price = rng.choice([-LARGEST, -1, (1 << 31) - 1, 1 << 31, 1 << 32, LARGEST]);
        row.discount = rng.choice([-1_000_000_000, -1, 0, 6, 100, 101, 1_000_000_000]);
        row.tax = rng.choice([-1_000_000_000, -101, -100, 0, 100, 101, 1_000_000_000]);
    }));
}

#[test]
fn the_largest_rows_that_registers_take_sum_past_64_bits() {
    let (quantity, price) = (Some((1 << 24) - 1), Some((1 << 31) - 1));
    for discount in [Some(0), Some(100)] {
        let rows =
            vec![Row { quantity, price, discount, tax: Some(100), ..Row::SELECTED }; 600_000];
        assert_answers(&rows);
    }
}

#[test]
fn the_extremes_of_64_bits_sum_past_them() {
    for price in [Some(i64::MIN), Some(i64::MAX)] {
        assert_answers(&[Row { price, ..Row::SELECTED }; 1_000]);
    }
    assert_answers(&[Row { discount: Some(i64::MIN), ..Row::SELECTED }; 3]);
    assert_answers(&[Row { tax: Some(i64::MAX), ..Row::SELECTED }; 3]);
}

#[test]
fn only_a_final_sum_past_128_bits_is_an_overflow() {
    let device = TestDevice::with_budget(MIB);
    let mut q1 = Q1::new(&device.manager, &device.stream, 1).unwrap();
    let mut run = |rows: &[Row]| q1.run(&device.stream, &upload(&device, rows, |_| 8));
    let (discount, tax) = (Some(-LARGEST), Some(LARGEST));
    let huge = |price| Row { price: Some(price), discount, tax, ..Row::SELECTED };

    let error = run(&[huge(LARGEST)]).unwrap_err();
    assert!(matches!(error, Error::Overflow { aggregate: "sum_charge", .. }), "{error}");

    let cancelled = run(&[huge(LARGEST), huge(-LARGEST), huge(1)]).unwrap();
    assert_eq!(cancelled[0].sum_charge.unwrap().0, (i128::from(LARGEST) + 100).pow(2));
}
