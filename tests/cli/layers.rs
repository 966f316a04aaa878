//! Imports go one way, as the table in `docs/architecture.md` has it.

use std::path::Path;

use regex::Regex;

use crate::support::project;

/// The source of a module, without its tests.
fn source(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| source(&entry.unwrap().path())).collect(),
        Err(_) if path.ends_with("laws.rs") => String::new(),
        Err(_) => {
            std::fs::read_to_string(path).unwrap().split("#[cfg(test)]\nmod tests").next().unwrap().to_owned()
        }
    }
}

#[test]
fn each_module_imports_only_from_those_below_it() {
    let page = std::fs::read_to_string(project("docs/architecture.md")).unwrap();
    let table = page.split("| in `src` |").nth(1).unwrap().split("\n\n").next().unwrap();
    let cells = table.lines().skip(2).map(|row| row.split('|').nth(1).unwrap());
    let paths: Vec<&str> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    let names: Vec<&str> =
        paths.iter().map(|path| path.trim_end_matches('/').trim_end_matches(".rs")).collect();
    // All but lib.rs, main.rs and fuzz.rs.
    assert_eq!(names.len(), std::fs::read_dir(project("src")).unwrap().count() - 3);

    let import = Regex::new(r"crate::(\w+|\{[^}]*\})").unwrap();
    for (place, path) in paths.iter().enumerate() {
        let source = source(&project("src").join(path));
        for found in import.captures_iter(&source) {
            for used in found[1].split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
                assert!(!names[..place].contains(&used), "{path} imports {used}, which is above it");
            }
        }
        assert!(
            *path == "os/" || !source.contains("os::unix") && !source.contains("libc::"),
            "{path} is specific to Unix"
        );
    }
}
