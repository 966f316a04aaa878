//! The sources inside a unity build's generated file.

use std::path::{Path, PathBuf};

use crate::base::text::file_name;
use crate::rewrite::machine::Site;

/// The files that `source` stands for: those that it includes if CMake or Meson has made it for a unity
/// build, and otherwise itself.
pub fn members(source: &Path, site: Site) -> Vec<PathBuf> {
    let name = file_name(source.as_os_str());
    let text =
        (name.starts_with("unity_") || name.contains("-unity")).then(|| site.read_text(source)).flatten();
    let member = |line: &str| {
        let name =
            line.strip_prefix("#include")?.trim().strip_prefix(['"', '<'])?.strip_suffix(['"', '>'])?;
        let is_source = Path::new(name)
            .extension()
            .is_some_and(|ending| !ending.to_string_lossy().to_lowercase().contains('h') || ending == "hip");
        is_source.then(|| source.with_file_name("").join(name))
    };
    let members: Vec<PathBuf> = text.unwrap_or_default().lines().filter_map(member).collect();
    if members.is_empty() { vec![source.to_owned()] } else { members }
}
