//! Unit tests of `rewrite`, with a module for each of its own.

mod amd {
    use crate::rewrite::arch::amd::*;

    #[test]
    fn generations_are_read_from_the_digits() {
        let names = ["gfx803", "gfx90a", "gfx942", "gfx9-4-generic", "gfx1010", "gfx12-generic"];
        assert_eq!(names.map(generation), [8, 9, 9, 9, 10, 12].map(Some));
        for name in ["gfx", "gfx9", "gfx103", "gfx0900", "gfx-generic", "gfx9-x-generic", "gfxé0"] {
            assert_eq!(generation(name), None, "{name}");
        }
    }

    #[test]
    fn each_name_in_the_table_is_well_formed_and_listed_once() {
        for name in names() {
            assert!(is_processor(name), "{name}");
            assert_eq!(names().filter(|other| *other == name).count(), 1, "{name}");
        }
    }

    #[test]
    fn a_generic_target_has_its_own_modes() {
        assert!(AmdTarget::parse("gfx906:sramecc+").is_ok());
        assert!(AmdTarget::parse("gfx9-generic:sramecc+").is_err());
        assert!(AmdTarget::parse("gfx12-5-generic:sramecc+").is_err());
    }
}

mod merge {
    use crate::base::text::list;
    use crate::rewrite::arch::parse_list;
    use crate::rewrite::arch::without_clashes;

    fn settled(names: &str) -> String {
        list(without_clashes(parse_list(names).unwrap()).unwrap())
    }

    #[test]
    fn an_open_mode_is_spelled_out_only_when_it_would_clash() {
        assert_eq!(settled("gfx90a:xnack+ gfx90a gfx908"), "gfx90a:xnack+, gfx90a:xnack-, gfx908");
        assert_eq!(settled("gfx90a:xnack+ gfx90a:xnack-"), "gfx90a:xnack+, gfx90a:xnack-");
        assert_eq!(
            settled("gfx90a:xnack+ gfx90a:sramecc+"),
            "gfx90a:sramecc+:xnack+, gfx90a:sramecc-:xnack+, gfx90a:sramecc+:xnack-"
        );
    }
}

mod arch {
    use crate::base::text::list;
    use crate::rewrite::arch::*;

    #[test]
    fn lists_as_people_type_them() {
        let targets = parse_list(" GFX1100;gfx90a:XNACK+:sramecc-, gfx000\r\nsm_90a,,gfx1100 ");
        assert_eq!(list(targets.unwrap()), "gfx1100, gfx90a:sramecc-:xnack+, sm_90a");
    }

    #[test]
    fn a_chip_may_be_named_as_in_a_triple() {
        let targets = parse_list("amdgpu11.00 AMDGPU9.0a:xnack+ amdgpu11 amdgpu10.3 amdgpu12.50s gfx1100");
        assert_eq!(
            list(targets.unwrap()),
            "gfx1100, gfx90a:xnack+, gfx11-generic, gfx10-3-generic, gfx1250-strict"
        );
        assert!(
            ["amdgpu", "amdgpu11.", "amdgpu11.000", "amdgpu1.00"]
                .iter()
                .all(|name| Target::parse(name).is_err())
        );
    }

    #[test]
    fn well_formed_names_that_nobody_knows_pass() {
        for name in ["gfx1400", "gfx1400:xnack+", "gfx14-2-generic", "intel_gpu_next", "sm_130"] {
            assert_eq!(Target::parse(name).unwrap().to_string(), name);
        }
    }

    #[test]
    fn malformed_names_get_a_suggestion() {
        for (typed, wanted) in [
            ("gxf1032", "`gfx1032`"),
            ("1100", "`gfx1100`"),
            ("gfx103", "`gfx1030`"),
            ("gfx11000", "`gfx1100`"),
            ("gfx11_generic", "`gfx11-generic`"),
            ("gxf90a:xnack+", "`gfx90a:xnack+`"),
            ("pvc", "`intel_gpu_pvc`"),
            ("sm80", "`sm_80`"),
            ("gfx90a:xnack", "`xnack+`"),
            ("gfx90a:xnack+:xnack-", "twice"),
            ("gfx1030:xnack+", "gfx1030 has no xnack"),
            ("gfx900:sramecc-", "gfx900 has no sramecc"),
            ("spir64$(id)", "not a GPU target"),
            ("gfx90a`id`", "not a GPU target"),
        ] {
            let message = Target::parse(typed).unwrap_err().to_string();
            assert!(message.contains(wanted), "{typed}: {message}");
        }
    }

    #[test]
    fn a_list_has_a_limit() {
        let names = list((1000..2000).map(|number| format!("gfx{number}")));
        assert!(parse_list(&names).unwrap_err().to_string().contains("more than 512"));
    }
}

mod name {
    use crate::rewrite::driver::*;

    fn compiler(name: &str) -> Compiler {
        match identify(name) {
            Identity::Known(compiler) => compiler,
            other => panic!("{name} is {other:?}"),
        }
    }

    #[test]
    fn versioned_and_prefixed_names() {
        for (driver, names) in [
            (HIPCC, "hipcc hipcc.bin hipcc.pl hipcc-6.3"),
            (CLANG, "clang clang++-19 clang19 amdclang++ x86_64-linux-gnu-clang++-22.1"),
            (ICPX, "icpx icx icx-cc dpcpp"),
            (GCC, "gcc g++-12 x86_64-w64-mingw32-g++-posix"),
        ] {
            for name in names.split(' ') {
                assert_eq!(compiler(name).driver.name(), driver.name(), "{name}");
            }
        }
        assert_eq!(compiler("x86_64-linux-gnu-clang++-22.1").llvm, Some(22));
        assert_eq!(compiler("amdclang++-6.3").llvm, None);
    }

    #[test]
    fn lookalikes_are_not_compilers() {
        for name in ["nvcc", "icx-cl", "clang-cl-19", "clang-tidy", "clang-scan-deps-19", "nvc++"] {
            assert!(matches!(identify(name), Identity::Foreign), "{name}");
        }
        for name in ["mpicxx", "CC", "gcc-ar", "ld", "", "7"] {
            assert!(matches!(identify(name), Identity::Unknown), "{name}");
        }
    }
}

mod pattern {
    use std::path::Path;

    use crate::rewrite::policy::SourcePatterns;

    #[test]
    fn source_patterns_are_relative_to_the_policy() {
        for (pattern, source, wanted) in [
            ("hot/*.hip", "/p/hot/x.hip", true),
            ("./hot/*.hip", "/p/build/../hot/x.hip", true),
            ("hot/*.hip", "/p/hot/deep/x.hip", false),
            ("hot/*.hip", "/p/sub/hot/x.hip", false),
            ("hot/**/*.hip", "/p/hot/x.hip", true),
            ("{hot,cold}/*.{hip,cu}", "/p/cold/x.cu", true),
            ("{hot,cold}/*.{hip,cu}", "/p/warm/x.cu", false),
            ("{hot}/*.hip", "/p/{hot}/x.hip", true),
            ("hot/", "/p/hot/deep/x.hip", true),
            ("**/*.hip", "/other/x.hip", false),
            ("../other/*.hip", "/other/x.hip", true),
            ("/other/*.hip", "/other/x.hip", true),
        ] {
            let matches =
                SourcePatterns::new(&[pattern]).unwrap().matches(Path::new(source), Path::new("/p"));
            assert_eq!(matches, wanted, "{pattern} on {source}");
        }
    }
}

mod response {
    use crate::base::text;
    use anyhow::Result;
    use std::ffi::OsString;
    use std::path::Path;

    use crate::rewrite::argument::response::*;

    fn expanded(typed: &str, file: impl Fn(&str) -> Option<String>) -> Result<String> {
        let read = |path: &Path| {
            let text = file(path.to_str().unwrap());
            Ok(text.map(|text| Contents { bytes: text.into_bytes(), is_pipe: false }))
        };
        let typed: Vec<OsString> = typed.split(' ').map(Into::into).collect();
        Ok(text::shown(expand(&typed, Quoting::Gnu, &read)?.words.into_iter().map(|word| word.text)))
    }

    #[test]
    fn files_nest_and_repeat_and_a_missing_one_stays() {
        let file = |name: &str| match name {
            "a" => Some("1 @b @b @gone".to_owned()),
            "b" => Some("2".to_owned()),
            _ => None,
        };
        assert_eq!(expanded("@a -Wl,@b", file).unwrap(), "1 2 2 @gone -Wl,@b");
    }

    #[test]
    fn each_limit_is_a_refusal() {
        let message = |file: &dyn Fn(&str) -> Option<String>| expanded("@a", file).unwrap_err().to_string();
        assert!(message(&|_| Some("@a".into())).contains("includes itself"));
        assert!(message(&|name| Some(format!("@{name}a"))).contains("64 deep"));
        let doubling =
            |name: &str| Some(if name.len() < 40 { format!("@{name}a @{name}b") } else { "x".into() });
        assert!(message(&doubling).contains("4096 response files"));
        assert!(message(&|_| Some("x".repeat(MAX_BYTES + 1))).contains("32 MiB"));
        assert!(message(&|_| Some("x ".repeat(MAX_WORDS + 1))).contains("1048576 words"));
    }

    #[test]
    fn the_words_on_the_command_line_do_not_count_against_the_limit() {
        assert!(expanded("-c @a", |_| Some("x ".repeat(MAX_WORDS))).is_ok());
    }

    #[test]
    fn only_gcc_keeps_an_empty_word() {
        assert_eq!(split(b"a '' b", false), ["a", "b"]);
        assert_eq!(split(b"a '' b", true), ["a", "", "b"]);
    }
}

mod table {

    use crate::rewrite::argument::table::*;

    #[test]
    fn the_table_is_sorted_and_has_no_repeats() {
        for pair in NAMED.windows(2) {
            assert!(pair[0].0 < pair[1].0, "{} is not before {}", pair[0].0, pair[1].0);
        }
    }

    #[test]
    fn joined_options_end_in_equals() {
        for (name, shape, _) in NAMED {
            assert_eq!(*shape == Shape::Joined, name.ends_with('='), "{name}");
        }
    }
}

mod windows_quoting {

    use crate::rewrite::argument::windows_quoting::*;

    #[test]
    fn backslashes_are_text_unless_a_quote_follows() {
        let words = split(br#"a\b 'c "d e\\" f\"g "h""i" "" \\\"j"#);
        assert_eq!(words, [r"a\b", "'c", r"d e\", "f\"g", "h\"i", "", r#"\"j"#]);
        assert_eq!(split(&join(&words)), words);
    }
}
