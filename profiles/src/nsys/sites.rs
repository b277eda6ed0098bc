//! Finds the launch site of a kernel: the NVTX range around the call that queued it.

use std::collections::HashMap;
use std::sync::Arc;

use rusqlite::Result;

use super::export::{self, Export};
use crate::capture::Names;
use crate::time::{Span, seconds};

/// What an annotated launch puts before its function's name.
const PREFIX: &str = "launch ";
/// A global process id is a global thread id without these.
const THREAD_BITS: i64 = 0xFF_FFFF;

/// A process, and the correlation id of one of its calls.
pub type Call = (Option<i64>, Option<i64>);

pub fn by_call(export: &Export, names: &mut Names) -> Result<HashMap<Call, Arc<str>>> {
    let mut ranges = HashMap::<Option<i64>, Vec<(Span, Arc<str>)>>::new();
    let query = [
        "start, end, globalTid, coalesce(text, value)",
        "NVTX_EVENTS",
        "LEFT JOIN StringIds ON id = textId WHERE end IS NOT NULL ORDER BY start",
    ];
    export.for_each(query, |row| {
        if let Some(site) = export::text(row, 3)?.as_deref().and_then(|it| it.strip_prefix(PREFIX))
        {
            ranges.entry(row.get(2)?).or_default().push((export::span(row)?, names.get(site)));
        }
        Ok(())
    })?;

    let mut sites = HashMap::new();
    if ranges.is_empty() {
        return Ok(sites);
    }
    // The driver API's calls are in this table too.
    let query = ["start, globalTid, correlationId", "CUPTI_ACTIVITY_KIND_RUNTIME", ""];
    export.for_each(query, |row| {
        let (at, thread) = (seconds(row.get(0)?), row.get::<_, Option<i64>>(1)?);
        let ranges = ranges.get(&thread).map_or(&[][..], Vec::as_slice);
        let begun = &ranges[..ranges.partition_point(|(span, _)| span.start <= at)];
        if let Some((_, site)) = begun.last().filter(|(span, _)| at <= span.end) {
            sites.insert((thread.map(|it| it & !THREAD_BITS), row.get(2)?), site.clone());
        }
        Ok(())
    })?;
    Ok(sites)
}
