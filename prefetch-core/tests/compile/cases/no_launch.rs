use prefetch_core::{Column, prefetch};

#[prefetch(x)]
fn rows(x: &Column<f32>) -> usize {
    x.len()
}

fn main() {
    let _still_defined = rows;
}
