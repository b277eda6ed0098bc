//! Belady's optimum and LRU, written without the library, for buffers of equal size.

use std::collections::{BTreeSet, HashMap};

use crate::program::{Op, Program};

/// The fewest loads that any policy can make with room for `capacity` buffers.
pub fn optimum(program: &Program, capacity: usize) -> usize {
    let mut next_read = HashMap::new();
    let mut worth = Vec::new();
    for (time, op) in program.ops.iter().enumerate().rev() {
        for (id, reads) in accesses(op).into_iter().rev() {
            // The sooner it is read again, the more it is worth; nothing, if it is overwritten first.
            let next = if reads { next_read.insert(id, time) } else { next_read.remove(&id) };
            worth.push(next.map_or(0, |next| usize::MAX - next));
        }
    }
    count_loads(program, capacity, worth.into_iter().rev())
}

pub fn lru(program: &Program, capacity: usize) -> usize {
    count_loads(program, capacity, 0..)
}

/// Runs a cache that evicts what is worth least. `worth` has an item for each access.
fn count_loads(
    program: &Program,
    capacity: usize,
    mut worth: impl Iterator<Item = usize>,
) -> usize {
    let (mut resident, mut order) = (HashMap::new(), BTreeSet::new());
    let mut loads = 0;
    for op in &program.ops {
        if let Op::Free(id) = *op
            && let Some(worth) = resident.remove(&id)
        {
            order.remove(&(worth, id));
        }
        let accesses = accesses(op);
        for &(id, reads) in &accesses {
            match resident.insert(id, worth.next().unwrap()) {
                Some(old) => drop(order.remove(&(old, id))),
                None => loads += usize::from(reads),
            }
        }
        while resident.len() > capacity {
            let (_, victim) = order.pop_first().expect("a launch fits");
            resident.remove(&victim);
        }
        order.extend(accesses.iter().map(|&(id, _)| (resident[&id], id)));
    }
    loads
}

/// The buffers that must be resident for `op`, and whether it reads each.
fn accesses(op: &Op) -> Vec<(usize, bool)> {
    match op {
        Op::Alloc { id, on_host: false } => vec![(*id, false)],
        Op::Launch { read, overwrite } => {
            let read = read.iter().map(|&id| (id, true));
            read.chain(overwrite.iter().map(|&id| (id, false))).collect()
        }
        _ => Vec::new(),
    }
}
