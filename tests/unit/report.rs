//! Unit tests of `report`, with a module for each of its own.

mod coverage {
    use crate::report::binary::coverage::*;
    use crate::report::binary::{Image, State};
    use crate::rewrite::arch::Target;

    #[test]
    fn the_runtimes_rules() {
        for (held, gpu, wanted) in [
            ("gfx1100", "gfx1100", true),
            ("gfx1100", "gfx1101", false),
            ("gfx11-generic", "gfx1151", true),
            ("empty-gfx1100 gfx11-generic", "gfx1100", false),
            ("empty-gfx1100 gfx11-generic", "gfx1101", true),
            ("gfx1100 empty-gfx11-generic", "gfx1100", true),
            ("empty-gfx11-generic amdgcnspirv", "gfx1100", false),
            ("gfx11-generic", "gfx1170", false),
            ("gfx9-generic", "gfx90a", false),
            ("gfx9-generic", "gfx906:sramecc+:xnack-", true),
            ("gfx1200", "gfx12-generic", false),
            ("gfx1200 gfx1201", "gfx12-generic", true),
            ("gfx90a", "gfx90a:xnack+", true),
            ("gfx90a:xnack-", "gfx90a:xnack+", false),
            ("gfx90a:xnack+", "gfx90a:sramecc-:xnack+", true),
            ("gfx90a:xnack+", "gfx90a", false),
            ("gfx90a:xnack+ gfx90a:xnack-", "gfx90a", true),
            ("amdgcnspirv", "gfx1201", true),
            ("amd_gpu_gfx1030", "gfx1030", true),
            ("spir64", "intel_gpu_pvc", true),
            ("spir64", "gfx1030", false),
            ("intel_gpu_acm_g10", "intel_gpu_dg2_g10", true),
            ("spir64_x86_64", "intel_gpu_pvc", false),
            ("spir64_x86_64", "spir64", false),
        ] {
            let image = |name: &str| {
                let (target, state) =
                    name.strip_prefix("empty-").map_or((name, State::Code), |target| (target, State::Empty));
                Image { target: target.to_owned(), state, debug: None }
            };
            let images: Vec<Image> = held.split(' ').map(image).collect();
            assert_eq!(runs_on(&images, &Target::parse(gpu).unwrap()), wanted, "{held} on {gpu}");
        }
    }
}

mod conditionals {
    use crate::report::conditionals::*;
    use crate::rewrite::arch::amd;

    /// The line and generic target of each finding.
    fn found(source: &str) -> Vec<(usize, &'static str)> {
        let generics: Vec<Generic> = amd::generics().into_iter().map(Generic::new).collect();
        check(source.as_bytes(), &generics)
            .unwrap()
            .iter()
            .map(|found| (found.line, found.generic.name))
            .collect()
    }

    #[test]
    fn reports_a_chain_that_misses_the_generic_target() {
        for (line, source) in [
            (1, "#if defined(__gfx1200__) || defined(__gfx1201__)\n#else\n#endif"),
            (1, "#ifdef __gfx1200__\n#endif"),
            (1, "#ifndef __gfx1200__\n#endif"),
            (1, "#if !defined __gfx1200__ && !(__gfx1201__)\n#endif"),
            (1, "#if __gfx1200__ == 1\n#endif"),
            (2, "#if A\n#elifdef __gfx1201__\n#elif __gfx1200__\n#endif"),
            (2, "x\r\n /* c */ #  if A || \\\r\n defined(__gfx1200__)\r\n#endif"),
            (2, "x\r#if __gfx1200__\r#endif"),
            (1, "#if A /* \n */ || __gfx1200__\n#endif"),
            (1, "#if __gfx1200__ // || __GFX12__\n#endif"),
            (1, "#if __gfx1200__ || __GFX11__\n#endif"),
            (1, "#if __gfx1200__\n#if __GFX12__\n#endif\n#endif"),
            (1, "#if __gfx1200__ || __gfx1201__\n#if __gfx1200__\n#endif\n#endif"),
            (2, "#ifdef __GFX12__\n#ifdef __gfx1200__\n#endif\n#endif"),
            (3, "#if 0\n#else\n#ifdef __gfx1200__\n#endif\n#endif"),
            (2, "int a = 1'000; char c = '\"'; auto s = \"/*\";\n#ifdef __gfx1200__\n#endif"),
            (2, "#error don't\n#ifdef __gfx1200__"),
            (2, "#if A // splitcc: intended\n#ifdef __gfx1200__\n#endif\n#endif"),
        ] {
            assert_eq!(found(source), [(line, "gfx12-generic")], "{source:?}");
        }
    }

    #[test]
    fn only_a_test_of_the_whole_family_may_be_widened() {
        let generics = [Generic::new("gfx12-generic")];
        for (source, wanted) in [
            ("#if __gfx1200__ || __gfx1201__\n#else\n#endif", (true, Taken::Line(2))),
            ("#if A && (__gfx1200__ || __gfx1201__)\n#endif", (true, Taken::None)),
            ("#if __gfx1200__\n#elif A\n#else\n#endif", (false, Taken::PerhapsLine(2))),
            ("#if __gfx1200__\n#elif __gfx1201__\n#endif", (false, Taken::None)),
            ("#if __gfx1200__ || (__gfx1201__ && A)\n#endif", (false, Taken::None)),
            ("#ifndef __gfx1200__\n#endif", (false, Taken::Line(1))),
        ] {
            let missed = &check(source.as_bytes(), &generics).unwrap()[0];
            assert_eq!((missed.covers_family, missed.taken), wanted, "{source:?}");
        }
    }

    #[test]
    fn each_generic_target_is_judged_alone() {
        let source = "#if __gfx1100__ || __gfx1030__ || __gfx1200__ || __gfx11_generic__\n#endif";
        assert_eq!(found(source), [(1, "gfx10-3-generic"), (1, "gfx12-generic")]);
    }

    #[test]
    fn reports_nothing_that_is_right() {
        for source in [
            "#if defined(__gfx1200__) || defined(__gfx12_generic__)\n#endif",
            "#if !defined(__gfx1200__) && !defined(__gfx12_generic__)\n#endif",
            "#if __gfx1200__\n#elif __GFX12__\n#endif",
            "#if __gfx90a__ || __gfx908__\n#endif",
            "#if MY__gfx1200__ || __gfx1200__x\n#endif",
            "// #if __gfx1200__\n",
            "// a \\\n#if __gfx1200__\n",
            "/*\n#if __gfx1200__\n*/",
            "#if A /* __gfx1200__ */\n#endif // __gfx1200__",
            "#ifdef A __gfx1200__\n#endif",
            "auto s = R\"x(\n#if __gfx1200__\n)\"\n#if __gfx1200__\n)x\";",
            "#define A \\\n#if __gfx1200__\n",
            "#if 0\n#if __gfx1200__\n#endif\n#endif",
            "#if 0 && defined(__gfx1200__)\n#endif",
            "#if defined(__AMDGCN__) || defined(__gfx1200__)\n#endif",
            "#ifndef __gfx12_generic__\n#if __gfx1200__\n#endif\n#endif",
            "#ifdef __gfx12_generic__\n#else\n#if __gfx1200__\n#endif\n#endif",
            "#if __gfx1200__ // splitcc: intended\n#elif __gfx1201__\n#endif",
            "/* SPLITCC: Intended, as only this chip has the bug */\n#if __gfx1200__\n#endif",
            "#endif\n#else\n__gfx1200__",
        ] {
            assert_eq!(found(source), [], "{source:?}");
        }
    }
}

mod command {
    use crate::report::database::command::*;

    #[test]
    fn the_format_and_what_tools_write() {
        for (command, wanted) in [
            (r"cc -I/o'b -c /o'b/a.c #x $y", &["cc", "-I/o'b", "-c", "/o'b/a.c", "#x", "$y"][..]),
            (
                r#"cc -DC='x' -DA=\"b\" "-I/a b" -DE="\"\\\$\"" """#,
                &["cc", "-DC='x'", "-DA=\"b\"", "-I/a b", "-DE=\"\\$\"", ""],
            ),
            (r#"cc '-DA="a b"' '-DC='"'"'x'"'"'' '-DS=\n'"#, &["cc", "-DA=\"a b\"", "-DC='x'", r"-DS=\n"]),
        ] {
            assert_eq!(split(command).unwrap(), wanted);
        }
    }
}
