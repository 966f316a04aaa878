//! Compares what a driver does for a command alone with what it does through splitcc.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::support::Outcome;
use crate::support::jobs::{self, Job};

/// Words of a job that say its level or debug info, or that the driver derives from those alone.
const LEVEL_WORDS: &str = include_str!("../../../cases/flags/level-words.txt");
const ICPX_LEVEL_WORDS: &str = include_str!("../../../cases/flags/icpx-level-words.txt");
const GCC_LEVEL_WORDS: &str = include_str!("../../../cases/flags/gcc-level-words.txt");

/// One command's two `-###` listings.
pub struct Pair<'a> {
    pub alone: &'a Outcome,
    pub through: &'a Outcome,
    pub typed: &'a str,
    /// The policy chooses the chips.
    pub sets_targets: bool,
}

impl Pair<'_> {
    fn has_only_scoped_levels(&self) -> bool {
        let words: Vec<&str> = self.typed.split_whitespace().collect();
        let levels = || words.windows(2).filter(|pair| pair[1].starts_with("-O") || pair[1].starts_with('@'));
        levels().next().is_some() && levels().all(|pair| pair[0].starts_with("-Xarch_"))
    }
}

/// A known gap: the driver itself warns that the command contradicts its `-Ofast`, and keeps a part of it.
pub fn contradicts_fast(alone: &Outcome) -> bool {
    alone.stderr.contains("overriding '-ffp-model=precise' option with '-Ofast'")
}

pub fn works(outcome: &Outcome) -> bool {
    outcome.status.success() && !diagnostics(outcome).iter().any(|line| line.contains("error: "))
}

/// The compiler's own messages.
fn diagnostics(outcome: &Outcome) -> BTreeSet<&str> {
    let is_message =
        |line: &&str| ["warning", "error", "remark"].iter().any(|kind| line.contains(&format!("{kind}: ")));
    outcome
        .stderr
        .lines()
        .filter(|line| !line.starts_with(' ') && !line.starts_with("splitcc: warning"))
        // clang's assembler says this of any debug info under -save-temps, and -Werror leaves it a warning.
        .filter(|line| !line.ends_with("inconsistent use of MD5 checksums"))
        .filter(is_message)
        .collect()
}

pub fn new_diagnostics(alone: &Outcome, through: &Outcome) -> Option<String> {
    // A message is the same one when it names another chip, debug flag, spelling of fast arithmetic or
    // temporary file.
    const SUBJECTS: [&str; 4] = [
        "gfx[0-9a-f]+(:xnack-|-generic)?|fiji",
        "'-g[a-z0-9-]*'|'-debug'",
        "'-Ofast'|'-ffast-math'|'-fcx-limited-range'",
        "/tmp/[^ :]*",
    ];
    static SUBJECT: LazyLock<Regex> = LazyLock::new(|| Regex::new(&SUBJECTS.join("|")).unwrap());
    let old: Vec<_> = diagnostics(alone).iter().map(|line| SUBJECT.replace_all(line, "")).collect();
    let new: Vec<&str> = diagnostics(through)
        .into_iter()
        .filter(|line| !old.contains(&SUBJECT.replace_all(line, "")))
        .collect();
    (!new.is_empty() || !through.status.success()).then(|| format!("{}, with {new:?}", through.status))
}

pub struct Judge {
    level_words: Regex,
    driver: &'static str,
}

impl Judge {
    pub fn new(driver: &'static str) -> Self {
        let own = match driver {
            "icpx" | "icpx2024" => ICPX_LEVEL_WORDS,
            "gcc" => GCC_LEVEL_WORDS,
            _ => "",
        };
        let patterns: Vec<&str> = LEVEL_WORDS.lines().chain(own.lines()).collect();
        Self { level_words: Regex::new(&format!("^(?:{})$", patterns.join("|"))).unwrap(), driver }
    }

    /// Each side must have what the profile asks, and otherwise what it had. `asked` has the host's first.
    pub fn other_settings(&self, pair: &Pair, asked: [&str; 2]) -> Option<String> {
        // The host has settings only for C, C++ and HIP, and not for assembly or a link's own glue code.
        let has_source =
            [".hip", ".cpp", ".c ", ".hpp"].iter().any(|end| format!("{} ", pair.typed).contains(end));
        let [before, after] = [pair.alone, pair.through].map(|outcome| {
            Vec::from_iter(jobs::read(&outcome.stderr).into_iter().filter(|job| job.is_device || has_source))
        });
        if matches!(self.driver, "clang15" | "hipcc5")
            && before.iter().any(|job| job.words.iter().any(|word| word == "-fopenmp-is-device"))
        {
            // A known gap, which splitcc warns about: both sides get the same settings.
            return None;
        }
        if pair.sets_targets && pair.typed.contains("-Xarch_gfx") {
            return None;
        }
        if self.driver == "icpx2024" && pair.typed.contains("native_cpu") {
            // Its device jobs look just like the host's.
            return None;
        }
        if self.driver.starts_with("icpx") && pair.has_only_scoped_levels() {
            // splitcc makes icpx heed a level that it would ignore.
            return None;
        }
        let needs_lines =
            ["-qopt-report", "-fsave-optimization-record"].iter().any(|flag| pair.typed.contains(flag));
        let side = |job: &Job, settings: String| {
            // The arithmetic of -Ofast is judged by the other words.
            let settings = settings.replace("Ofast", "O3");
            (job.is_device, if needs_lines { settings.replace("none", "lines") } else { settings })
        };
        let wanted: BTreeSet<_> =
            before.iter().map(|job| side(job, under(asked[usize::from(job.is_device)], job))).collect();
        let got: BTreeSet<_> = after.iter().map(|job| side(job, level_and_debug(job).join(" "))).collect();
        (wanted != got).then(|| format!("wanted {wanted:?}, got {got:?}"))
    }

    /// Every other word of every job must stay, the linkers' included.
    pub fn other_words(&self, pair: &Pair) -> Option<String> {
        if pair.sets_targets && pair.typed.contains("-Xarch_gfx") {
            // The flags for one target rightly go with it.
            return None;
        }
        if pair.typed.contains("-generic") && pair.typed.contains("-mcode-object-version=4") {
            // Only the back end refuses this, so the listing does not show that splitcc has repaired it.
            return None;
        }
        if self.driver.starts_with("hipcc")
            && pair.typed.contains("-march=gfx")
            && pair.typed.contains("--offload-arch")
        {
            // splitcc puts back the user's own target, which hipcc drops here.
            return None;
        }
        let [before, after] = [pair.alone, pair.through].map(|outcome| {
            let mut words = words(&outcome.stderr, pair.sets_targets);
            words.retain(|(job, word)| !self.level_words.is_match(word) && !may_differ(job, word, pair));
            words
        });
        let (lost, gained): (Vec<_>, Vec<_>) =
            (before.difference(&after).collect(), after.difference(&before).collect());
        (before != after).then(|| format!("lost {lost:?}, gained {gained:?}"))
    }
}

fn level_and_debug(job: &Job) -> [&str; 2] {
    let mut parts = job.settings.split(' ');
    [(); 2].map(|()| parts.next().unwrap())
}

/// What a job's settings should become under a profile.
fn under(asked: &str, job: &Job) -> String {
    let (asked_level, asked_debug) = asked.split_once(' ').unwrap();
    let [own_level, own_debug] = level_and_debug(job);
    let level = if asked_level == "-" { own_level } else { asked_level };
    let debug = match (asked_debug, own_debug) {
        // clang gives optimised CUDA code line tables only.
        ("-", "full") if job.target.starts_with("sm_") && level != "O0" => "lines",
        ("-", own) => own,
        (asked, _) => asked,
    };
    format!("{level} {debug}")
}

/// Each word of a listing, with the name of its job: "host", a chip or "device", or another program.
fn words(listing: &str, sets_targets: bool) -> BTreeSet<(String, String)> {
    let front_ends = jobs::read(listing).into_iter().map(|job| match (job.is_device, sets_targets) {
        (false, _) => ("host".to_owned(), job.words),
        (true, true) => ("device".to_owned(), job.words),
        (true, false) => (job.target, job.words),
    });
    let is_another_job = |line: &&str| {
        [" \"", " /", " as ", " objcopy "].iter().any(|start| line.starts_with(start))
            && !line.contains("\"-cc1\"")
    };
    let others = listing.lines().filter(is_another_job).map(|line| {
        let words = shell_words::split(line).unwrap();
        (words[0].rsplit('/').next().unwrap().to_owned(), words)
    });
    // The check of object sizes exists only under the optimiser.
    let without_check =
        |word: &str| word.replace(",object-size", "").replace("object-size,", "").replace("object-size", "");
    let mut all = BTreeSet::new();
    for (job, words) in front_ends.chain(others) {
        all.extend(words.iter().map(|word| (job.clone(), without_check(word))));
    }
    assert!(!all.is_empty(), "no job in {listing}");
    all
}

fn may_differ(job: &str, word: &str, pair: &Pair) -> bool {
    let has = |flag: &str| pair.typed.contains(flag);
    let about_targets = [
        "gfx",
        "fiji",
        "xnack",
        "sramecc",
        "amdgpu1",
        "amdgpu9",
        "amdgpu8",
        "wavefront",
        "oclc_",
        "-f32=",
        "-target-feature",
    ];
    word.contains("/tmp/")
        || keeps_the_meaning(job, word, pair)
        || (pair.sets_targets && about_targets.iter().any(|part| word.contains(part)))
        // When the command has a response file, GCC hands these on in one of its own.
        || (has("@") && matches!((job, word), ("cc1" | "cc1plus", "-I") | ("collect2", "-lstdc++" | "-lm" | "")))
        // Alone, this check is all that links the sanitiser's library.
        || (has("-fsanitize=object-size") && (job.ends_with("ld") || job == "clang-linker-wrapper"))
        // clang 15 prints stray memory here.
        || (has("-fsyntax-only") && word.starts_with("-input="))
        || (has("-Ofast") && stands_for_fast(job, word, pair.typed))
}

/// The words by which splitcc keeps a program's meaning. `meaning.rs` judges those by the programs themselves.
fn keeps_the_meaning(job: &str, word: &str, pair: &Pair) -> bool {
    const FOR_BOTH: &str =
        "-D __OPTIMIZE__ __OPTIMIZE_SIZE__ __NO_INLINE__ -Wno-pass-failed -Wno-overriding-option";
    const FOR_THE_DEVICE: &str = "_GLIBCXX_NO_ASSERTIONS -fno-inline -fno-unroll-loops";
    const ARITHMETIC: &str = "-ffp-contract= -complex-range= -fmath-errno -fapprox-func -fno-signed-zeros -freciprocal-math \
        -funsafe-math-optimizations -mreassociate -fno-offload-fp32-prec-";
    let is_in = |list: &str| list.split_whitespace().any(|entry| entry == word);
    // Only icpx's device code can be given this model by splitcc, and the option that hides its warning shows that.
    let is_made_exact = pair.typed.contains("icpx") && pair.through.stderr.contains("-Wno-overriding-option");
    let is_arithmetic = is_made_exact && ARITHMETIC.split_whitespace().any(|start| word.starts_with(start));
    is_in(FOR_BOTH) || (job != "host" && (is_in(FOR_THE_DEVICE) || is_arithmetic))
}

/// GCC shows -Ofast's arithmetic only in its macros, which `cases` checks. The rest have no effect.
fn stands_for_fast(job: &str, word: &str, typed: &str) -> bool {
    match (job, word) {
        ("cc1" | "cc1plus", "-ffast-math") | ("host", "-fgpu-approx-transcendentals") => true,
        (_, "-fcx-limited-range" | "-Wno-overriding-option") => true,
        // A known gap: -Ofast flushes the host's denormals even after a flag that takes it back.
        _ => {
            (typed.contains("-fno-fast-math") || typed.contains("-ffp-model=precise"))
                && (word.ends_with("crtfastmath.o")
                    || (job == "host" && word.starts_with("-fdenormal-fp-math")))
        }
    }
}
