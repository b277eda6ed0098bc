//! Paths with `*`, `?` and `**`.

use std::path::{Path, is_separator};

use glob::MatchOptions;

/// What follows the last folder that has no wildcard. It is matched to paths below that folder.
pub(super) struct Pattern {
    whole: glob::Pattern,
    /// Its names before any `**`, each of which matches at one depth.
    leading: Vec<glob::Pattern>,
}

impl Pattern {
    /// The folder and the rest, if `text` has a wildcard.
    pub fn split(text: &str) -> Option<(&str, &str)> {
        let wildcard = text.find(['*', '?'])?;
        Some(text.split_at(text[..wildcard].rfind(is_separator).map_or(0, |slash| slash + 1)))
    }

    pub fn new(text: &str) -> Result<Self, glob::PatternError> {
        // Brackets are more often part of a name than a set of letters.
        let text = text.replace('[', "[[]");
        let names: Vec<_> =
            text.split(is_separator).filter(|it| !matches!(*it, "" | ".")).collect();
        let leading = names.iter().take_while(|&&name| name != "**");
        Ok(Self {
            leading: leading.map(|name| glob::Pattern::new(name)).collect::<Result<_, _>>()?,
            whole: glob::Pattern::new(&names.join("/"))?,
        })
    }

    /// Whether it may take `path`, or any file below that.
    pub fn leads_to(&self, path: &Path) -> bool {
        path.iter().zip(&self.leading).all(|(name, own)| own.matches(&name.to_string_lossy()))
    }

    /// Whether it matches `file`, or one of the folders that hold it.
    pub fn takes(&self, file: &Path) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let mut paths = file.ancestors().filter(|path| !path.as_os_str().is_empty());
        paths.any(|path| self.whole.matches_with(&path.to_string_lossy(), options))
    }
}
