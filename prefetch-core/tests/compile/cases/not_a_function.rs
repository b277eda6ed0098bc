#[prefetch_core::prefetch(x)]
struct Job;

fn main() {
    let _still_defined = Job;
}
