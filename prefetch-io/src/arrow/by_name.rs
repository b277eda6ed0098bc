//! Matches the fields of several structs, or the columns of several files, by name.

use std::collections::{HashMap, HashSet};

use arrow_schema::FieldRef;

/// For each field of the union, in order of first sight, the lists that have it and its place in each.
///
/// Letter case counts only for a name that one list has in two spellings. A name that a list repeats
/// is matched by its turn.
pub(crate) fn by_name(lists: &[Vec<&FieldRef>]) -> Vec<Vec<(usize, usize)>> {
    let mut spelt_twice = HashSet::new();
    for list in lists {
        let mut spellings = HashMap::new();
        for name in list.iter().map(|field| field.name()) {
            if *spellings.entry(name.to_ascii_lowercase()).or_insert(name) != name {
                spelt_twice.insert(name.to_ascii_lowercase());
            }
        }
    }
    let (mut union, mut known) = (Vec::<Vec<_>>::new(), HashMap::new());
    for (index, list) in lists.iter().enumerate() {
        let mut turns = HashMap::new();
        for (place, name) in list.iter().map(|field| field.name()).enumerate() {
            let lowercase = name.to_ascii_lowercase();
            let name = if spelt_twice.contains(&lowercase) { name.clone() } else { lowercase };
            let turn = *turns.entry(name.clone()).and_modify(|turn| *turn += 1).or_insert(0);
            let at = *known.entry((name, turn)).or_insert(union.len());
            union.resize_with(union.len().max(at + 1), Vec::new);
            union[at].push((index, place));
        }
    }
    union
}
