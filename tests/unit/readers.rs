//! The fuzzers' entry points, on seeded input and on what the fuzzers have found.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::fuzz::*;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1030), failure_persistence: None, ..Config::default() }
}

fn soup(pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
    prop::collection::vec(select(pieces), 0..24).prop_map(|pieces| pieces.concat())
}

const SOURCE: &[&str] = &[
    "#if ",
    "#elif ",
    "#else",
    "#endif",
    "#ifndef ",
    "\n",
    "\r",
    "\\",
    "/*",
    "*/",
    "//",
    "\"",
    "'",
    "R\"x(",
    ")x\"",
    "(",
    ")",
    "!",
    "||",
    "&&",
    "__gfx1200__",
    "__GFX12__",
    "struct A",
    "{",
    "}",
    "0",
    "é",
    ":",
    "splitcc",
];
const TOML: &[&str] = &[
    "[profiles.debug]\n",
    "[[profiles.x.overrides]]\n",
    "[arch]\n",
    "[compilers.c]\n",
    "host",
    "device",
    ".",
    "opt",
    "flags",
    "sources",
    "targets",
    "path",
    "=",
    "2",
    "'-O3'",
    "'gfx90a:'",
    "'[*'",
    "[",
    "]",
    "{",
    "}",
    ",",
    "\n",
    "é",
    "\"",
];

#[test]
fn what_the_fuzzers_found_stays_fixed() {
    let found = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzz/found");
    for folder in found.read_dir().unwrap().map(Result::unwrap) {
        let target = match folder.file_name().to_str().unwrap() {
            "arguments" => arguments,
            "response_file" => response_file,
            "policy" => policy,
            "built_file" => built_file,
            "conditionals" => conditionals,
            "wheel" => wheel,
            "bitcode" => bitcode,
            "command_text" => command_text,
            "device_object" => device_object,
            "job_text" => job_text,
            other => panic!("no fuzz target is named {other}"),
        };
        for file in folder.path().read_dir().unwrap() {
            target(&std::fs::read(file.unwrap().path()).unwrap());
        }
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn any_source_can_be_linted(source in soup(SOURCE)) {
        conditionals(source.as_bytes());
        job_text(source.as_bytes());
    }

    #[test]
    fn a_damaged_object_or_module_is_refused_or_rewritten(harms in prop::collection::vec(any::<(u16, u8)>(), 1..4)) {
        type Target = fn(&[u8]);
        let samples: [(&[u8], Target); 3] = [
            (include_bytes!("../fuzz/found/device_object/object"), device_object),
            (include_bytes!("../fuzz/found/device_object/linked"), device_object),
            (include_bytes!("../fuzz/found/bitcode/module"), bitcode),
        ];
        for (sample, target) in samples {
            let mut bytes = sample.to_vec();
            harms.iter().for_each(|&(place, value)| bytes[usize::from(place) % sample.len()] = value);
            target(&bytes);
        }
    }

    #[test]
    fn a_bad_policy_is_an_error_that_names_the_file(text in soup(TOML)) {
        policy(text.as_bytes());
    }

    #[test]
    fn any_response_file_can_be_split(bytes in prop::collection::vec(select(&b"a\\\"' \n\r\t#\0\xff\xfe"[..]), 0..24)) {
        response_file(&bytes);
        command_text(&bytes);
    }
}
