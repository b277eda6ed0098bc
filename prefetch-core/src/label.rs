//! What a buffer is called in messages and profiles, and what it holds.

use std::fmt;

use parking_lot::RwLock;
use prefetch_codec::Element;

use crate::Bytes;

/// Shared by all who speak of a buffer, since its column may be named at any time.
#[derive(Debug)]
pub struct Label {
    pub bytes: usize,
    name: RwLock<Option<Box<str>>>,
    element: RwLock<Element>,
    /// Locked for reading while the host reads the buffer.
    pub host_reads: RwLock<()>,
}

impl Label {
    pub fn new(bytes: usize) -> Self {
        Self {
            bytes,
            name: RwLock::new(None),
            element: RwLock::default(),
            host_reads: RwLock::default(),
        }
    }

    /// How to cut it into values, which decides only how well it compresses.
    pub fn element(&self) -> Element {
        *self.element.read()
    }

    pub fn set_element(&self, element: Element) {
        *self.element.write() = element;
    }

    pub fn name(&self) -> Option<String> {
        self.name.read().as_deref().map(String::from)
    }

    /// What to call so many of its bytes.
    pub fn part(&self, bytes: usize) -> String {
        match self.name() {
            None if bytes == self.bytes => self.to_string(),
            _ => format!("{} of {self}", Bytes(bytes)),
        }
    }

    pub fn set_name(&self, name: &str) {
        *self.name.write() = Some(name.into());
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.name.read() {
            Some(name) => write!(f, "`{}`", name.escape_debug()),
            None => write!(f, "an unnamed column of {}", Bytes(self.bytes)),
        }
    }
}
