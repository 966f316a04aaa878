//! The parts of a program's name, such as `x86_64-linux-gnu-g++-12`. `run`'s library is built with this file too.

/// The name without a platform's ending or a version, and that version.
pub fn split_version(file_name: &str) -> (&str, &str) {
    const ENDINGS: [&str; 6] = [".exe", ".bin", ".pl", ".real", "-posix", "-win32"];
    let name = ENDINGS.iter().fold(file_name, |name, end| name.strip_suffix(end).unwrap_or(name));
    let stem = name.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.' || last == '-');
    (stem, name[stem.len()..].trim_start_matches('-'))
}

/// What is left of a name with no version once its target is taken off too.
pub fn tool(stem: &str) -> &str {
    if stem.ends_with("icx-cc") { "icx" } else { stem.rsplit('-').next().unwrap_or(stem) }
}
