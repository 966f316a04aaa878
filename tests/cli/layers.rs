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

/// The modules in the page's table for a folder, from the top down. They must be all but its `others`.
fn layers(folder: &str, others: usize) -> Vec<String> {
    let page = std::fs::read_to_string(project("docs/architecture.md")).unwrap();
    let table = page.split(&format!("| in `{folder}` |")).nth(1).unwrap().split("\n\n").next().unwrap();
    let cells = table.lines().skip(2).map(|row| row.split('|').nth(1).unwrap());
    let paths: Vec<String> =
        cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(str::to_owned).collect();
    assert_eq!(paths.len(), std::fs::read_dir(project(folder)).unwrap().count() - others);
    paths
}

/// `start` is the pattern for the start of an import from the folder.
fn assert_one_way(folder: &str, paths: &[String], start: &str) {
    let names: Vec<&str> =
        paths.iter().map(|path| path.trim_end_matches('/').trim_end_matches(".rs")).collect();
    for (place, path) in paths.iter().enumerate() {
        let import = Regex::new(&format!(r"(?:{start})::(\w+|\{{[^}}]*\}})")).unwrap();
        for found in import.captures_iter(&source(&project(folder).join(path))) {
            for used in found[1].split(|c: char| !c.is_alphanumeric() && c != '_') {
                assert!(!names[..place].contains(&used), "{path} imports {used}, which is above it");
            }
        }
    }
}

#[test]
fn each_module_imports_only_from_those_below_it() {
    // All but lib.rs, main.rs and fuzz.rs.
    let paths = layers("src", 3);
    assert_one_way("src", &paths, "crate");
    for path in paths.iter().filter(|path| *path != "os/") {
        let source = source(&project("src").join(path));
        assert!(!source.contains("os::unix") && !source.contains("libc::"), "{path} is specific to Unix");
    }
}

#[test]
fn so_does_each_part_of_jobs() {
    // All but mod.rs and fuzz.rs.
    assert_one_way("src/jobs", &layers("src/jobs", 2), "crate::jobs|super");
}
