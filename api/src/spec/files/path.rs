//! Paths in a job's folder, and the wildcards that choose among them.

use globset::{GlobBuilder, GlobMatcher};

use crate::limits;

/// Why a path cannot name a job's file.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadPath {
    #[error("must name a file or a folder")]
    Empty,
    #[error("must stay inside the job's folder, so it cannot hold \"..\"")]
    Climbs,
    #[error("holds a control character")]
    Control,
    #[error("is longer than {} bytes, or has a part longer than {}", limits::PATH_BYTES, limits::LABEL_BYTES)]
    Long,
    #[error("is not a valid wildcard: {0}")]
    Wildcard(globset::ErrorKind),
}

fn parts(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|part| !matches!(*part, "" | "."))
}

/// The path without `.`, doubled slashes or a last slash.
pub fn tidy(path: &str) -> String {
    let root = if path.starts_with('/') { "/" } else { "" };
    root.to_owned() + &parts(path).collect::<Vec<_>>().join("/")
}

/// Checks that the path names something below the folder that it is taken from.
pub fn check_path(path: &str) -> Result<(), BadPath> {
    if path.len() > limits::PATH_BYTES || parts(path).any(|part| part.len() > limits::LABEL_BYTES) {
        Err(BadPath::Long)
    } else if path.contains(char::is_control) {
        Err(BadPath::Control)
    } else if parts(path).any(|part| part == "..") {
        Err(BadPath::Climbs)
    } else {
        parts(path).next().map(drop).ok_or(BadPath::Empty)
    }
}

/// What is left of `path` inside `folder`: nothing if they are the same. Both are tidy.
pub fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder)?;
    if folder.is_empty() || folder == "/" || rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

/// The inverse of [`below`].
pub fn join(folder: &str, rest: &str) -> String {
    tidy(&if folder.is_empty() { rest.to_owned() } else { format!("{folder}/{rest}") })
}

/// A path or a wildcard. It chooses what it matches, and all that is inside a folder that it matches.
#[derive(Clone, Debug)]
pub struct Selector {
    text: String,
    wildcard: Option<GlobMatcher>,
}

impl Selector {
    const WILD: [char; 3] = ['*', '?', '['];

    pub fn new(path: &str) -> Result<Self, BadPath> {
        check_path(path)?;
        let text = tidy(path);
        // Braces are plain characters in a POSIX wildcard.
        let glob = || GlobBuilder::new(&text.replace('{', "[{]").replace('}', "[}]")).literal_separator(true).build();
        let glob = text.contains(Self::WILD).then(glob).transpose();
        let wildcard =
            glob.map_err(|error| BadPath::Wildcard(error.kind().clone()))?.map(|glob| glob.compile_matcher());
        Ok(Self { text, wildcard })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_wildcard(&self) -> bool {
        self.wildcard.is_some()
    }

    /// The path itself, or the folder that a wildcard starts in.
    pub fn base(&self) -> &str {
        let Some(first) = self.text.find(Self::WILD) else { return &self.text };
        self.text[..first].rfind('/').map_or("", |slash| &self.text[..slash.max(1)])
    }

    /// Whether a wildcard may match something inside `folder`, which is named from its base.
    pub fn goes_deeper(&self, folder: &str) -> bool {
        self.text.contains("**") || parts(self.base()).count() + parts(folder).count() < parts(&self.text).count()
    }

    /// Whether it chooses the tidy `path`.
    pub fn covers(&self, path: &str) -> bool {
        let mut with_folders = path.match_indices('/').map(|(slash, _)| &path[..slash]).chain([path]);
        below(&self.text, path).is_some()
            || self.wildcard.as_ref().is_some_and(|wildcard| with_folders.any(|path| wildcard.is_match(path)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_chooses_as_a_shell_does_and_takes_folders_whole() {
        let cases = [
            ("./out//", "out", "out/a/b", "output"),
            ("*.txt", "", "a.txt", "sub/a.txt"),
            ("run-?/log[12]", "", "run-a/log1/x", "run-a/log3"),
            ("/data/**/*.png", "/data", "/data/a/b/c.png", "/data/c.svg"),
            ("/{a,b}*", "/", "/{a,b}1", "/a1"),
        ];
        for (text, base, chosen, left) in cases {
            let selector = Selector::new(text).unwrap();
            assert_eq!(
                (selector.base(), selector.covers(chosen), selector.covers(left)),
                (base, true, false),
                "{text}"
            );
        }
    }
}
