//! The laws that every plan keeps, on seeded commands. `tests/real/rewrite/model.rs` has the one that needs
//! the real drivers.

use std::ffi::OsString;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::select;

use super::readers::seeded;
use crate::base::os::os_string;
use crate::base::settings::Opt;
use crate::fuzz::{COMPILERS, POLICIES, Scene, check_fixed_point};
use crate::rewrite::argument::response;
use crate::rewrite::invocation::Offload;
use crate::rewrite::launch::Execution;
use crate::rewrite::plan::Cache;

/// Arguments that a policy may touch.
const CONCERNED: &[&str] = &[
    "-O0",
    "-O",
    "-O2",
    "-O3",
    "-Os",
    "-Ofast",
    "-fast",
    "-g",
    "-g0",
    "-g1",
    "-g3",
    "-gdwarf-4",
    "-gline-directives-only",
    "-Xarch_host -O0",
    "-Xarch_host -O2",
    "-Xarch_host -g",
    "-Xarch_device -O2",
    "-Xarch_device -O0",
    "-Xarch_device -g0",
    "-Xarch_gfx1030 -O0",
    "-Xclang -O1",
    "-Xopenmp-target -march=gfx908",
    "-Xsycl-target-backend -x",
    "--offload-arch=gfx1030",
    "--offload-arch=gfx906,gfx90a:xnack+",
    "--cuda-gpu-arch=GFX908;gfx90a",
    "--offload-arch=sm_80",
    "--no-offload-arch=gfx906",
    "--no-offload-arch=all",
    "-fsycl-targets=spir64_gen",
    "-mcode-object-version=5",
    "-fsycl-host-compiler-options=-O2",
    "-Werror",
    "-fstack-protector",
    "-fx",
];

/// Arguments that steer the plan, and stay.
const STEERING: &[&str] = &[
    "k.hip",
    "a.cpp",
    "a.c",
    "a.cu",
    "a.o",
    "-x hip",
    "-c",
    "-E",
    "-MD",
    "-DNDEBUG",
    "-fsycl",
    "-fopenmp",
    "-fgpu-rdc",
    "--hip-link",
    "--offload-new-driver",
    "--cuda-device-only",
    "--cuda-host-only",
    "-fsycl-host-compiler=g++",
    "-fopenmp-targets=amdgcn-amd-amdhsa",
];

#[derive(Clone, Debug)]
struct Part {
    words: Vec<OsString>,
    is_concerned: bool,
    /// Its words come in a response file, with those of the parts before it that do too.
    is_in_file: bool,
}

fn part() -> impl Strategy<Value = Part> {
    let known = |texts, is_concerned| {
        select(texts).prop_map(move |text: &str| Part {
            words: text.split(' ').map(Into::into).collect(),
            is_concerned,
            is_in_file: false,
        })
    };
    let bytes = || prop::collection::vec(1..=255_u8, 0..6);
    let unknown = bytes().prop_map(|bytes| vec![os_string([b"-Wx", &bytes[..]].concat())]);
    let lookalike = prop_oneof![
        select(&["-O3", "-g", "k.hip", "--", ""][..]).prop_map(Into::into),
        bytes().prop_map(|bytes| os_string([b"v", &bytes[..]].concat()))
    ];
    let with_value = (select(&["-o", "-MT", "-Xlinker", "-include"][..]), lookalike)
        .prop_map(|(flag, value)| vec![flag.into(), value]);
    let other = prop_oneof![unknown, with_value].prop_map(|words| Part {
        words,
        is_concerned: false,
        is_in_file: false,
    });
    let part = prop_oneof![4 => known(CONCERNED, true), 4 => known(STEERING, false), 1 => other];
    // clang drops an empty word from a response file.
    (part, prop::bool::weighted(0.3))
        .prop_map(|(part, wanted)| Part { is_in_file: wanted && !part.words.contains(&"".into()), ..part })
}

#[derive(Debug)]
struct Case {
    compiler: &'static str,
    parts: Vec<Part>,
    /// The words from `--` on, if any.
    tail: Vec<OsString>,
    policy: &'static str,
    cache: Option<Cache>,
}

impl Case {
    /// The scene with the case's response files, and the arguments as typed.
    fn set_up(&self) -> (Scene, Vec<OsString>) {
        let mut scene = Scene::new(self.compiler, self.policy.as_bytes(), self.cache);
        let mut typed = Vec::new();
        for (index, run) in self.parts.chunk_by(|left, right| left.is_in_file == right.is_in_file).enumerate()
        {
            let words = run.iter().flat_map(|part| &part.words);
            if run[0].is_in_file {
                scene.machine.files.insert(format!("/nowhere/{index}.rsp").into(), response::join(words));
                typed.push(format!("@{index}.rsp").into());
            } else {
                typed.extend(words.cloned());
            }
        }
        (scene, [typed, self.tail.clone()].concat())
    }

    /// `None` for the one refusal that these cases may earn. Any other error fails the law.
    fn rewrite(&self, scene: &Scene, typed: &[OsString]) -> Option<(Vec<OsString>, Execution)> {
        match scene.rewrite(typed) {
            Err(error)
                if self.policy.contains("exclude") && error.to_string().contains("removes every target") =>
            {
                assert!(format!("{:?}", self.parts).contains("gfx906"), "{error}");
                None
            }
            result => Some(result.unwrap()),
        }
    }
}

/// Replaces each response file that is passed on with its words.
fn opened(scene: &Scene, words: Vec<OsString>) -> Vec<OsString> {
    let open = |word: OsString| {
        let name = word.to_str().and_then(|word| word.strip_prefix('@'));
        let file = name.and_then(|name| scene.machine.files.get(&Path::new("/nowhere").join(name)));
        file.map_or(vec![word], |bytes| response::split(bytes, false))
    };
    words.into_iter().flat_map(open).collect()
}

fn case() -> impl Strategy<Value = Case> {
    let tail = select(vec![&[][..], &[], &["--", "-O3", "z.hip"]]);
    let cache = select(vec![None, Some(Cache::Ccache), Some(Cache::Sccache)]);
    (select(&COMPILERS[..]), prop::collection::vec(part(), 0..12), tail, select(&POLICIES[..]), cache)
        .prop_map(|(compiler, parts, tail, policy, cache)| Case {
            compiler,
            parts,
            tail: tail.iter().map(Into::into).collect(),
            policy,
            cache,
        })
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn an_empty_plan_returns_the_input(case in case()) {
        let (scene, typed) = case.set_up();
        if let Some((output, execution)) = case.rewrite(&scene, &typed) {
            let is_empty = execution.plan.is_none_or(|plan| !plan.is_edited());
            prop_assert_eq!(is_empty, output == typed);
        }
    }

    #[test]
    fn rewriting_twice_equals_rewriting_once(case in case()) {
        let (scene, typed) = case.set_up();
        if let Some((once, execution)) = case.rewrite(&scene, &typed) {
            check_fixed_point(&scene, &once, execution);
        }
    }

    /// Without this law, a planner that changed nothing would keep all the others.
    #[test]
    fn a_named_profile_is_met(case in case()) {
        let case = Case { compiler: "clang++", policy: "profile = 'device-debug'", ..case };
        let (scene, typed) = case.set_up();
        let after = scene.rewrite(&typed).unwrap().1.plan.unwrap().after;
        if after.offload == Some(Offload::Hip) && after.has_sources {
            prop_assert!(!after.builds_host() || after.host.opt == Opt::O0);
            prop_assert!(after.device.is_none_or(|device| device.opt == Opt::Og));
        }
    }

    #[test]
    fn other_arguments_keep_their_bytes_and_order(case in case()) {
        let (scene, typed) = case.set_up();
        if let Some((output, _)) = case.rewrite(&scene, &typed) {
            let output = opened(&scene, output);
            prop_assert!(output.ends_with(&case.tail));
            let mut rest = &output[..output.len() - case.tail.len()];
            for Part { words, .. } in case.parts.iter().filter(|part| !part.is_concerned) {
                let at = rest.windows(words.len()).position(|window| window == words);
                prop_assert!(at.is_some(), "{:?} is not in {:?}", words, output);
                rest = &rest[at.unwrap_or_default() + words.len()..];
            }
        }
    }

    #[test]
    fn a_written_response_file_splits_into_its_words(words in prop::collection::vec(prop::collection::vec(1..=255_u8, 1..8), 0..8)) {
        let words: Vec<OsString> = words.into_iter().map(os_string).collect();
        prop_assert_eq!(response::split(&response::join(&words), false), words);
    }
}
