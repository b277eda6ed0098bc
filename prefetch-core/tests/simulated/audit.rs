//! The audit lists managed pointers that were taken without a prefetch.

use prefetch_core::hint::{Toward, prefetch};
use prefetch_core::{FindingKind, Memory, Result};

use crate::roomy;

#[test]
fn each_line_that_takes_a_pointer_without_a_prefetch_is_listed_once() -> Result<()> {
    let rig = roomy(Memory::Managed, |builder| builder);
    let prices = rig.column(0)?.with_name("prices");
    prices.data()?;
    rig.manager.start_audit();
    prefetch(&prices, Toward::Device, &rig.stream)?;
    prices.data()?;
    let line = line!() + 2;
    for _ in 0..2 {
        prices.data()?;
    }
    let findings = rig.manager.findings();
    let found: Vec<_> =
        findings.iter().map(|found| (found.kind, found.location.line(), &*found.column)).collect();
    assert_eq!(found, [(FindingKind::NotPrefetched, line, "prices")]);
    assert!(findings[0].to_string().contains("audit.rs"));
    Ok(())
}
