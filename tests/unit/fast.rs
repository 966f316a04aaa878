//! Unit tests of `fast`, with a module for each of its own.

mod flags {
    use crate::fast::jobs::flags::*;
    use crate::rewrite::argument::job::Job;

    #[test]
    fn a_value_is_never_read_as_a_flag() {
        let job = Job("clang -cc1 -MT -Wall -DA -I -O2 -ffp-contract=fast -x hip k.hip"
            .split(' ')
            .map(Into::into)
            .collect());
        let effects: Vec<Effect> = of(&job).map(|flag| flag.effect).collect();
        use Effect::*;
        assert_eq!(effects, [Action, FrontEnd, Macro, FrontEnd, WholeJobOnly, Label]);
    }
}

mod schedule {
    use std::sync::Mutex;

    use crate::base::settings::Jobs;
    use crate::base::variables::Variables;
    use crate::fast::jobs::children::Output;
    use crate::fast::jobs::schedule::*;
    use crate::fast::jobs::slots::Slots;
    use std::time::Duration;

    /// Each step sleeps for its milliseconds, and fails if they are odd.
    fn order_of_ends(steps: &[Step<u64>]) -> (Vec<usize>, Vec<i32>) {
        let ends = Mutex::new(Vec::new());
        let perform = |rank, &time: &u64| {
            std::thread::sleep(Duration::from_millis(time));
            ends.lock().unwrap().push(rank);
            Ok(Output { code: time as i32 % 2, ..Output::default() })
        };
        let outputs = run(steps, &Slots::new(Jobs::Count(4), &Variables::default()), perform, drop).unwrap();
        (ends.into_inner().unwrap(), outputs.iter().map(|output| output.code).collect())
    }

    #[test]
    fn a_step_waits_only_for_its_inputs() {
        let steps = [
            Step { outputs: vec!["a".into()], ..Step::new(500) },
            Step { inputs: vec!["a".into()], ..Step::new(0) },
            Step::new(0),
            Step { waits_for_all: true, ..Step::new(0) },
        ];
        assert_eq!(order_of_ends(&steps), (vec![2, 0, 1, 3], vec![0; 4]));
    }

    #[test]
    fn the_first_failure_in_order_is_the_one_that_counts() {
        let steps = [Step::new(501), Step::new(1), Step { waits_for_all: true, ..Step::new(0) }];
        assert_eq!(order_of_ends(&steps), (vec![1, 0], vec![1]));
    }
}

mod events {
    use crate::fast::jobs::children::Children;
    use crate::fast::pause::events::*;

    #[test]
    fn an_edit_shows_even_if_the_files_size_and_times_hide_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("h.h");
        std::fs::write(&path, "int two;").unwrap();
        let change_since = |text: &str| {
            let event = Event::reading(&path, &path.metadata().unwrap(), text.as_bytes());
            first_change([&event], folder.path(), &Children::default()).map(|change| change.1)
        };
        assert_eq!(change_since("int two;"), None);
        assert_eq!(change_since("int one;"), Some(format!("{} changed", path.display())));
    }

    #[test]
    fn a_file_behind_one_of_the_links_in_proc_matters() {
        let matters =
            |name: &str| Event { name: name.into(), ..Event::default() }.can_matter("/scratch".as_ref());
        for name in ["/proc/self/cwd/h.h", "/proc/thread-self/root/h.h", "/proc/7/fd/3/h.h", "/process/h.h"] {
            assert!(matters(name), "{name}");
        }
        for name in ["/proc/self/exe", "/proc/self/fd", "/proc/cpuinfo", "/sys/a/cwd", "/scratch/k.o"] {
            assert!(!matters(name), "{name}");
        }
    }
}

mod preamble {
    #[test]
    fn it_ends_after_the_last_include_before_any_code() {
        for (preamble, rest) in [
            ("#include <a>\n", "#define A 1\nint a;\n#include <b>\n"),
            ("/* A\n licence */\n// a\n\n#if A\n  #  include B\n", "#endif\nint a;\n"),
            ("\u{feff}#define A \\\r\n 1\r\n#include \"a\"\r\n", "\r\nint a;\r\n"),
            ("\u{feff}", "int a;\n#include <a>\n"),
            ("#include <a> /* shut */\n", "#include <b> /* open\n#include <c>\n*/\n"),
            ("", "#include <a>"),
            ("", "/* open\n#include <a>\n"),
        ] {
            assert_eq!(
                crate::fast::pause::preamble::length(format!("{preamble}{rest}").as_bytes()),
                preamble.len(),
                "{preamble}{rest}"
            );
        }
    }
}

mod names {
    #[test]
    fn only_a_place_has_its_line_replaced() {
        let moved = |text: &str| {
            crate::fast::relocate::bitcode::names::with_lines(text.as_bytes(), |file, line| {
                (file == b"k.hip").then_some(line + 5)
            })
        };
        for (old, new) in [
            (
                "f<(lambda at k.hip:5:39), (unnamed struct at /a (b)/k.hip:95:1)>",
                "f<(lambda at k.hip:10:39), (unnamed struct at /a (b)/k.hip:100:1)>",
            ),
            ("operator()(a::b:3) (k.hip:05:1) k.hip:5:1", "operator()(a::b:3) (k.hip:05:1) k.hip:5:1"),
        ] {
            assert_eq!(moved(old), Some(new.into()));
        }
        assert_eq!(moved("(lambda at other.h:5:1)"), None);
    }
}

mod fingerprint {

    use crate::fast::jobs::fingerprint::*;

    #[test]
    fn a_reason_names_the_flag_that_was_typed() {
        let flags = |text: &str| text.split(',').map(str::to_owned).collect::<Vec<_>>();
        let long = "-long".repeat(99);
        let reason =
            |now, then| flag_change(&flags(now), &flags(then), &["-ffast-math".into(), "-DA".into()]);
        assert_eq!(reason("-O2,-menable-no-infs,-ffast-math", "-O2"), "the flag -ffast-math was added");
        assert_eq!(reason("-O3,-D A", "-O2"), "the flag -D A was added, and the flag -O2 was removed");
        assert_eq!(reason("-cuid=1,-a,-b,-c,-d,-e", "-cuid=2"), "the flags -a, -b, -c and 2 more were added");
        assert_eq!(reason(&long, "-cuid=2").len(), "the flag … was added".len() + 60);
        assert_eq!(reason("-a,-b", "-b,-a"), "the order of the flags changed");
    }
}

mod transcript {

    use crate::fast::jobs::transcript::*;

    fn printed(runs: &[&str]) -> String {
        let transcript = Transcript::new(true);
        transcript.start(b"");
        for run in runs {
            transcript.rewind(0);
            transcript.say(0, run.as_bytes());
        }
        String::from_utf8(transcript.take_held().stderr).unwrap()
    }

    #[test]
    fn a_second_run_prints_only_what_is_new() {
        assert_eq!(printed(&["a\nb\n", "a\n", "a\nb\nc\n"]), "a\nb\nc\n");
        assert_eq!(printed(&["a\nb\n", "a\nc\n"]), "a\nb\nc\n");
        assert_eq!(printed(&["a\n\x1b[0m", "a\n\x1b[0mb\n"]), "a\n\x1b[0mb\n");
    }
}

mod padding {

    #[test]
    fn only_a_far_line_is_in_the_padding() {
        for far in ["k.hip:50003:1: error: a", "k.hip(50003,1): error", "k.hip +50003:1: a", "k.hip:50003: a"]
        {
            assert!(crate::fast::pause::padding::check_run(&[], far.as_bytes()).is_err(), "{far}");
        }
        assert!(
            crate::fast::pause::padding::check_run(&[], b"k.hip:3:1: warning: 65536 is 0\n 3 | a = 65536;\n")
                .is_ok()
        );
    }
}

mod store {
    use std::fs;
    use std::time::Duration;

    use crate::fast::store::*;

    fn put_slowly(store: &Store, shelf: Shelf, key: &str, size: usize) {
        assert_eq!(store.put(shelf, key, &(), &vec![7; size]).is_ok(), size < 4000);
        std::thread::sleep(Duration::from_millis(20));
    }

    fn get(store: &Store, shelf: Shelf, key: &str) -> Option<Vec<u8>> {
        store.get::<()>(shelf, key).map(|entry| entry.1)
    }

    #[test]
    fn what_was_used_longest_ago_goes_first() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store { folder: folder.path().to_owned(), limit: 4000 };
        for key in ["aa1", "aa2", "bb3"] {
            put_slowly(&store, Shelf::Code, key, 1000);
        }
        assert_eq!(get(&store, Shelf::Code, "aa1").unwrap(), [7; 1000]);
        put_slowly(&store, Shelf::Code, "cc4", 1000);
        put_slowly(&store, Shelf::Code, "dd5", 5000);
        assert_eq!(
            ["aa1", "aa2", "bb3", "cc4", "dd5"].map(|key| get(&store, Shelf::Code, key).is_some()),
            [true, false, true, true, false]
        );
        assert_eq!(store.ledger_total(), Some(3 * 1037));
    }

    #[test]
    fn writers_that_finish_together_neither_overfill_nor_empty_it() {
        let folder = tempfile::tempdir().unwrap();
        let store = &Store { folder: folder.path().to_owned(), limit: 4000 };
        let start = &std::sync::Barrier::new(4);
        for round in 0..200 {
            std::thread::scope(|scope| {
                for writer in 0..4 {
                    scope.spawn(move || {
                        start.wait();
                        store.put(Shelf::Code, &format!("a{writer}{round}"), &(), &[7; 1000]).unwrap();
                    });
                }
            });
            let bytes: u64 = store.entries().iter().map(|entry| entry.bytes).sum();
            assert!((1000..=4000).contains(&bytes), "{bytes} bytes in round {round}");
            assert!(store.ledger_total().unwrap() >= bytes, "the ledger is short in round {round}");
        }
    }

    #[test]
    fn a_damaged_or_misplaced_entry_is_missing() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store { folder: folder.path().to_owned(), limit: 4000 };
        store.put(Shelf::Code, "aa1", &(), b"device code").unwrap();
        let whole = fs::read(store.path(Shelf::Code, "aa1")).unwrap();
        fs::write(store.path(Shelf::Code, "aa2"), &whole).unwrap();
        assert_eq!(get(&store, Shelf::Code, "aa1").unwrap(), b"device code");
        assert_eq!(get(&store, Shelf::Code, "aa2"), None);
        for damaged in [&whole[..10], &whole[..35], &[&whole[..], b"!"].concat()] {
            fs::write(store.path(Shelf::Code, "aa1"), damaged).unwrap();
            assert_eq!(get(&store, Shelf::Code, "aa1"), None);
        }
    }
}

mod records {

    use crate::fast::store::records::*;

    #[test]
    fn the_totals_outlive_the_oldest_records() {
        let folder = tempfile::tempdir().unwrap();
        let records = Records::in_cache(folder.path());
        let step = |kind, reason: Option<&str>| Reuse {
            kind,
            target: "gfx90a".to_owned(),
            reused: reason.is_none(),
            reason: reason.map(str::to_owned),
            limit: None,
        };
        let steps = vec![step(Kind::Headers, None), step(Kind::Device, None), step(Kind::Image, Some("new"))];
        for _ in 0..KEPT + 20 {
            records.add(&Record { saved: 0.5, steps: steps.clone(), ..Record::default() }).unwrap();
        }
        records.remove_oldest().unwrap();
        let totals = records.totals();
        assert_eq!(
            (totals.hits, totals.misses, totals.saved, totals.reasons["new"]),
            (1020, 1020, 510.0, 1020)
        );
        assert_eq!(records.newest_first().count(), KEPT);
    }
}
