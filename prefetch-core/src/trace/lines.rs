//! Splits a stream into JSON values, one a line, in bounded memory.

use std::io::{BufRead, Read};

use serde_json::Value;

use super::Cause;

/// The longest line, without its ending.
pub(super) const MAX_LINE_BYTES: usize = 16 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) struct Lines<R> {
    reader: R,
    line: Vec<u8>,
    number: u64,
}

impl<R: BufRead> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, line: Vec::new(), number: 0 }
    }

    /// The number of the line that was read last.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The value on the next line that is not blank.
    pub fn next_value(&mut self) -> Result<Option<Value>, Cause> {
        loop {
            self.number += 1;
            self.line.clear();
            let mut bounded = self.reader.by_ref().take((MAX_LINE_BYTES + "\r\n".len()) as u64);
            if bounded.read_until(b'\n', &mut self.line)? == 0 {
                return Ok(None);
            }
            let ended = self.line.strip_suffix(b"\n");
            let text = ended.unwrap_or(&self.line);
            let text = text.strip_suffix(b"\r").unwrap_or(text);
            if text.len() > MAX_LINE_BYTES {
                return Err(Cause::TooLong);
            }
            let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
            if text.trim_ascii().is_empty() {
                continue;
            }
            return match serde_json::from_slice(text) {
                Ok(value) => Ok(Some(value)),
                Err(error) if error.is_eof() && ended.is_none() => Ok(None),
                Err(error) => Err(explain(&error)),
            };
        }
    }
}

/// Drops the parser's own line number, which is always 1.
fn explain(error: &serde_json::Error) -> Cause {
    let message = error.to_string();
    match message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem) {
        "recursion limit exceeded" => Cause::TooDeep,
        problem => Cause::Syntax { problem: problem.to_owned(), column: error.column() },
    }
}
