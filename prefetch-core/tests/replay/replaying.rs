//! What each kind of line costs, under every policy.

use fastrand::Rng;
use prefetch_core::Policy;
use prefetch_core::trace::Trace;
use serde_json::{Value, json};

const POLICIES: [Policy; 3] = [Policy::Auto, Policy::Lru, Policy::Planned];

fn trace(lines: &[Value]) -> Trace {
    Trace::read(lines.iter().map(|line| format!("{line}\n")).collect::<String>().as_bytes())
        .unwrap()
}

/// Checks the bytes to the device, the bytes to the host, and the peak.
#[track_caller]
fn assert_moves(budget: usize, lines: &[Value], expected: [u64; 3]) {
    for policy in POLICIES {
        let replay = trace(lines).replay(budget, policy).unwrap();
        let moved = [replay.to_device_bytes, replay.to_host_bytes, replay.peak_device_bytes];
        assert_eq!(moved, expected, "{policy}");
    }
}

fn on_host(id: u64, bytes: u64) -> Value {
    json!({"op": "alloc", "id": id, "bytes": bytes, "on": "host"})
}

fn on_device(id: u64, bytes: u64) -> Value {
    json!({"op": "alloc", "id": id, "bytes": bytes})
}

fn launch(list: &str, entry: impl Into<Value>) -> Value {
    json!({"op": "launch", list: [entry.into()]})
}

fn range(id: u64, offset: u64, bytes: u64) -> Value {
    json!({"id": id, "offset": offset, "bytes": bytes})
}

#[test]
fn an_allocation_starts_resident_and_changed() {
    assert_moves(10, &[on_device(1, 10), launch("read", 1), on_device(2, 10)], [0, 10, 10]);
}

#[test]
fn the_copy_on_the_host_serves_until_a_write() {
    for (list, moved) in [("read", [10, 0, 10]), ("write", [10; 3]), ("overwrite", [0, 10, 10])] {
        assert_moves(10, &[on_host(1, 10), launch(list, 1), on_device(2, 10)], moved);
    }
}

#[test]
fn nothing_is_written_back_on_a_free_or_at_the_end() {
    let lines = [on_device(1, 10), json!({"op": "free", "id": 1}), on_device(2, 10)];
    assert_moves(10, &lines, [0, 0, 10]);
}

#[test]
fn an_allocation_larger_than_the_budget_starts_on_the_host() {
    assert_moves(10, &[on_device(1, 1000), launch("read", range(1, 501, 7))], [7, 0, 7]);
}

#[test]
fn zero_bytes_need_no_budget() {
    let lines =
        [on_device(1, 0), on_host(2, 8), launch("write", 1), launch("read", range(2, 8, 0))];
    assert_moves(0, &lines, [0; 3]);
}

#[test]
fn an_id_in_several_lists_is_loaded_once() {
    let all = json!({"op": "launch", "read": [1, 1], "write": [range(1, 2, 3)], "overwrite": [1]});
    assert_moves(10, &[on_host(1, 10), all], [10, 0, 10]);
}

#[test]
fn a_launch_over_the_budget_is_an_error_with_its_line() {
    let lines = [on_host(1, 6), on_device(2, 6), json!({"op": "launch", "read": [1, 2]})];
    for (policy, budget) in POLICIES.into_iter().flat_map(|policy| [(policy, 0), (policy, 11)]) {
        assert_eq!(trace(&lines).replay(budget, policy).unwrap_err().line(), Some(3));
    }
}

#[test]
fn the_json_has_the_four_fields() {
    let replay = trace(&[on_host(1, 6), launch("read", 1)]).replay(9, Policy::Auto).unwrap();
    let fields = json!({"budget_bytes": 9, "to_device_bytes": 6, "to_host_bytes": 0, "peak_device_bytes": 6});
    assert_eq!(serde_json::to_value(replay).unwrap(), fields);
}

#[test]
fn huge_sizes_overflow_nothing() {
    const SIZES: [u64; 6] = [1, 1 << 40, u64::MAX / 3, 1 << 63, u64::MAX - 1, u64::MAX];
    let mut replayed = 0;
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let sizes = [(); 4].map(|()| rng.choice(SIZES).unwrap());
        let alloc = |id: u64| [on_host, on_device][rng.usize(..2)](id, sizes[id as usize]);
        let mut lines: Vec<_> = (0..4).map(alloc).collect();
        let period = (0..6).map(|_| {
            let (id, list) = (rng.u64(..4), rng.choice(["read", "write", "overwrite"]).unwrap());
            let size = sizes[id as usize];
            let offset = rng.choice([0, size / 3, size - 1]).unwrap();
            launch(list, range(id, offset, (size - offset) >> rng.u8(..2)))
        });
        lines.extend(vec![Vec::from_iter(period); 5].concat());
        let budget = rng.choice(SIZES).unwrap();
        for policy in POLICIES {
            if let Ok(replay) = trace(&lines).replay(budget as usize, policy) {
                assert!(replay.peak_device_bytes <= budget);
                replayed += 1;
            }
        }
    }
    assert!(replayed > 100);
}
