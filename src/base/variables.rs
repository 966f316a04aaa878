//! A command's environment variables, as a value.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::rc::Rc;

use super::os;

/// Copies share their contents until one is changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Variables(Rc<BTreeMap<OsString, OsString>>);

impl<Text: Into<OsString>> FromIterator<(Text, Text)> for Variables {
    fn from_iter<Pairs: IntoIterator<Item = (Text, Text)>>(pairs: Pairs) -> Self {
        Self(Rc::new(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect()))
    }
}

impl Variables {
    pub fn of_this_process() -> Self {
        std::env::vars_os().collect()
    }

    /// A variable's value. An empty one is unset.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.iter()
    }

    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        Rc::make_mut(&mut self.0).insert(name.into(), value.into());
    }

    pub fn remove(&mut self, name: impl AsRef<OsStr>) {
        if self.0.contains_key(name.as_ref()) {
            Rc::make_mut(&mut self.0).remove(name.as_ref());
        }
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name).map(|value| value.to_string_lossy().into_owned())
    }

    /// Bazel runs each action with this `PWD`.
    pub fn is_bazel_action(&self) -> bool {
        self.get("PWD").is_some_and(|folder| folder == "/proc/self/cwd")
    }

    /// Whether a variable is set to anything but a word for "no".
    pub fn is_on(&self, name: &str) -> bool {
        let is_no =
            |value: &OsStr| ["0", "false", "no", "off"].iter().any(|no| value.eq_ignore_ascii_case(no));
        self.get(name).is_some_and(|value| !is_no(value))
    }

    /// The folders on PATH.
    pub fn path(&self) -> Vec<PathBuf> {
        let folders = std::env::split_paths(self.get("PATH").unwrap_or(os::DEFAULT_PATH.as_ref()));
        folders.map(|folder| if folder.as_os_str().is_empty() { ".".into() } else { folder }).collect()
    }

    /// One of the XDG base folders, or its default under the home. The specification says to ignore a
    /// relative path.
    pub fn xdg_folder(&self, name: &str, in_home: &str) -> Option<PathBuf> {
        let named = self.get(name).map(PathBuf::from).filter(|folder| folder.is_absolute());
        named.or_else(|| Some(PathBuf::from(self.get("HOME")?).join(in_home)))
    }
}
