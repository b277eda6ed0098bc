//! Measures how deep a footer's schema is, without building it.
//!
//! The decoder builds a schema by recursion, and a deep enough one would overflow its stack, which
//! cannot be caught. In the footer it is a flat list in Thrift's compact protocol, in which each
//! element has a count of children.

use super::thrift::Thrift;

/// The field of `FileMetaData` that is the schema, and the one of `SchemaElement` that is the count.
const SCHEMA: i64 = 2;
const CHILDREN: i64 = 5;

/// The levels below the root, or none if the bytes do not decode.
pub(super) fn levels(footer: &[u8]) -> Option<usize> {
    let mut thrift = Thrift(footer);
    thrift.find(SCHEMA)?;
    // The children that each enclosing element has yet to come.
    let (mut open, mut deepest) = (Vec::<i64>::new(), 0);
    for _ in 0..thrift.list()?.0 {
        while open.pop_if(|left| *left == 0).is_some() {}
        deepest = deepest.max(open.len());
        open.last_mut().into_iter().for_each(|left| *left -= 1);
        let (mut id, mut children) = (0, 0);
        while let Some(kind) = thrift.field(&mut id)? {
            match id {
                CHILDREN => children = thrift.signed()?,
                _ => thrift.skip(kind)?,
            }
        }
        open.extend((children > 0).then_some(children));
    }
    Some(deepest)
}
