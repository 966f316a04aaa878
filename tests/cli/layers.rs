//! Imports go one way: between the wings as `docs/architecture.md` has it, and never in a circle of files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::project;

/// A module's path, such as `["fast", "jobs"]`.
type Module = Vec<String>;

fn sources(folder: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(folder) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![folder.to_owned()],
    }
}

/// Each file's module, with its code.
fn modules() -> BTreeMap<Module, String> {
    let comment = Regex::new(r"(?m)^\s*//.*$").unwrap();
    let read = |path: PathBuf| {
        let name = path.strip_prefix(project("src")).unwrap().with_extension("");
        let parts = name.iter().map(|part| part.to_str().unwrap().to_owned());
        let code = comment.replace_all(&std::fs::read_to_string(&path).unwrap(), "").into_owned();
        (parts.filter(|part| part != "mod" && part != "lib").collect(), code)
    };
    sources(&project("src")).into_iter().map(read).collect()
}

/// The modules that each names in a path. In a preloaded library, `crate` is the library's folder.
fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let modules = modules();
    let path = Regex::new(r"\b((?:\w+::)+)(\w+|\{[^}]*\})").unwrap();
    let resolve = |own: &Module, words: Vec<&str>| {
        let library = own.iter().position(|part| part == "library");
        let mut module = own.clone();
        for word in words {
            match word {
                "crate" => module.truncate(library.map_or(0, |index| index + 1)),
                "super" => _ = module.pop(),
                // A wing is built with this file of its library.
                "protocol" if library.is_none() => module.extend(["library", word].map(str::to_owned)),
                _ if modules.contains_key(&[&module[..], &[word.to_owned()]].concat()) => {
                    module.push(word.to_owned())
                }
                _ => break,
            }
        }
        // A library's own `c` and `base` are files of the base wing.
        Some(module).filter(|module| module != own && module.last().is_some_and(|last| last != "library"))
    };
    let of_module = |(own, code): (&Module, &String)| {
        let paths = path.captures_iter(code).map(|found| found.extract().1).flat_map(|[start, ends]| {
            let ends = ends.split([',', '{', '}']).map(str::trim).filter(|end| !end.is_empty());
            ends.map(move |end| start.split_terminator("::").chain(end.split("::")).collect())
        });
        (own.clone(), paths.filter_map(|words| resolve(own, words)).collect())
    };
    modules.iter().map(of_module).collect()
}

#[test]
fn each_wing_imports_only_those_below_it() {
    let mut wings: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    let imports = imports();
    for (own, imported) in imports.iter().filter(|(own, _)| own.len() > 1) {
        wings
            .entry(&own[0])
            .or_default()
            .extend(imported.iter().map(|other| other[0].as_str()).filter(|wing| *wing != own[0]));
    }
    let page = std::fs::read_to_string(project("docs/architecture.md")).unwrap();
    assert_eq!(wings.len(), 6);
    for (wing, imported) in wings {
        let row = page.lines().find(|line| line.starts_with(&format!("| `{wing}/` |"))).unwrap();
        let allowed = row.split('|').nth(2).unwrap().split('`').skip(1).step_by(2);
        assert_eq!(imported, allowed.collect(), "{wing}");
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut left = imports();
    assert!(left.values().map(BTreeSet::len).sum::<usize>() > 500);
    // A file that imports none of those that are left is in no circle.
    while let Some(free) =
        left.iter().find(|(_, imported)| imported.iter().all(|other| !left.contains_key(other)))
    {
        left.remove(&free.0.clone());
    }
    assert!(left.is_empty(), "these are in a circle, or import one: {:?}", left.keys());
}

#[test]
fn only_the_base_makes_system_calls() {
    for (module, code) in
        modules().iter().filter(|(module, _)| module.first().is_some_and(|wing| wing != "base"))
    {
        assert!(!["os::unix", "libc::", "rustix::"].iter().any(|name| code.contains(name)), "{module:?}");
    }
}
