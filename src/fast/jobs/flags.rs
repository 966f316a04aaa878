//! What each flag of a `-cc1` job affects. A flag that is not listed is [`Effect::Unknown`], and each
//! speed-up is then tried on a sample with that flag before it is used.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::rewrite::argument::job::{Job, after};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// What the job makes.
    Action,
    /// A name or an id. It is in the front end's output, or of no consequence.
    Label,
    /// It names a file that an earlier job makes, or a later one reads.
    Handover,
    SystemFolder,
    Macro,
    /// A file that is read before the source.
    ForcedInclude,
    /// Only the front end reads it, so all that it does is in the front end's output, messages and depfile.
    FrontEnd,
    Warning,
    /// It shapes the code, and a back end that starts from bitcode reads it as the whole job would.
    Code,
    /// It shapes the code or its remarks, and a back end that starts from bitcode would miss it. The back
    /// end reads some language options, and clang sets none of those for bitcode input.
    WholeJobOnly,
    /// The back end writes another file.
    Writes,
    /// The job does something that splitcc cannot see or repeat.
    Opaque,
    /// Passes would write to one file, or record the `-###` that they were listed with.
    DriverOnly,
    /// It may shape the code in any way, and read or write any file that it names.
    Unknown,
}

impl Effect {
    pub fn reaches_back_end(self) -> bool {
        matches!(self, Self::Action | Self::Code | Self::WholeJobOnly | Self::Unknown)
    }
}

/// `name:` takes the next word, and `name*` is a prefix. The first match counts.
const TABLE: [(Effect, &str); 13] = [
    (Effect::Action, "-cc1 -emit-obj -emit-llvm-bc -emit-llvm-uselists"),
    (
        Effect::Label,
        "-o: -x: -main-file-name: -dumpdir: -cuid=* -fdebug-compilation-dir=* -fcoverage-compilation-dir=*
         -fdebug-prefix-map=* -fcoverage-prefix-map=* -fsycl-unique-prefix=* -full-main-file-name:",
    ),
    (
        Effect::Handover,
        "-fcuda-include-gpubinary: -foffload-include-binary: -fembed-offload-object=* -fsycl-int-header=* -fsycl-int-footer=*
         -include-internal-header: -include-internal-footer: -dependency-filter:",
    ),
    (
        Effect::SystemFolder,
        "-isystem: -idirafter: -internal-isystem: -internal-externc-isystem: -c-isystem: -cxx-isystem:",
    ),
    (Effect::Macro, "-D: -D* -U: -U*"),
    (Effect::ForcedInclude, "-include: -imacros:"),
    (
        Effect::FrontEnd,
        "-mlink-builtin-bitcode: -mlink-bitcode-file: -resource-dir: -isysroot: -std=* -pthread -aux-target-cpu:
         -aux-target-feature: -fmacro-prefix-map=* -ffile-reproducible -frandom-seed=* -source-date-epoch:
         -fconstexpr-* -ftemplate-* -fbracket-depth* -fdeprecated-macro -fvisibility-inlines-hidden -fno-rtti
         -nostdinc++ -nostdsysteminc -nobuiltininc -I: -I* -iquote:
         -dependency-file: -MT: -MP -sys-header-deps -module-file-deps -fdepfile-entry=*
         -fcolor-diagnostics -fmessage-length=* -fansi-escape-codes -fdiagnostics-show-*",
    ),
    (Effect::Warning, "-W* -w -pedantic* -ferror-limit: -fmacro-backtrace-limit*"),
    (
        Effect::Code,
        "-triple: -aux-triple: -target-cpu: -target-feature: -mllvm: -O* -vectorize-* -funroll-loops
         -fno-unroll-loops -finline-* -fno-inline* -disable-free -clear-ast-before-backend
         -disable-llvm-verifier -discard-value-names -mrelocation-model: -pic-level: -pic-is-pie
         -fhalf-no-semantic-interposition -mframe-pointer=* -mconstructor-aliases -funwind-tables=* -faddrsig
         -ffunction-sections -fdata-sections -mrelax-all --mrelax-relocations -mcode-object-version=*
         -debug-info-kind=* -dwarf-version=* -debugger-tuning=*
         -gkey-instructions -gno-column-info -gheterogeneous-dwarf*
         -fdwarf2-cfi-asm --compress-debug-sections* -fcuda-is-device -fcuda-allow-variadic-functions -fhip-*
         -fgpu-* --gpu-max-threads-per-block=* --offload-new-driver --no-offloadlib -nogpulib -fvisibility:
         -fvisibility=* -fapply-global-visibility-to-externs -fno-threadsafe-statics -fno-autolink
         -fgnuc-version=* -fskip-odr-check-in-gmf -fcxx-exceptions -fexceptions -fsized-deallocation
         -fno-implicit-modules -relaxed-aliasing -fwrapv* -fwarn-stack-size=* -fopenmp -fno-rounding-math
         -fmath-errno -ffp-contract=off -ffp-contract=on -ffp-contract=fast-honor-pragmas -fdenormal-fp-math*
         -munsafe-fp-atomics -fatomic-* -tune-cpu: -flto=* -flto-unit -mxnack -mno-xnack -msramecc -mno-sramecc",
    ),
    (
        Effect::WholeJobOnly,
        "-ffp-contract=* -ffast-math -ffinite-math-only -menable-* -funsafe-math-optimizations -fapprox-func
         -mreassociate -freciprocal-math -fno-signed-zeros -complex-range=* -fno-builtin* -Rpass*",
    ),
    (
        Effect::Writes,
        "-split-dwarf-file: -split-dwarf-output: -opt-record-file: -opt-record-format: -opt-record-passes:
         -fthin-link-bitcode* -coverage-data-file: -coverage-data-file=*",
    ),
    (
        Effect::Opaque,
        "-ftime-trace* -ftime-report* -H -v -load: -plugin* -add-plugin: -fpass-plugin* -fplugin*
         -mlink-builtin-bitcode-postopt -print-stats",
    ),
    (
        Effect::DriverOnly,
        "-serialize-diagnostic-file: -diagnostic-log-file: -header-include-file: -stats-file* -stack-usage-file:
         -coverage-notes-file: -coverage-notes-file=* -fmodules-cache-path* -dwarf-debug-flags:
         -record-command-line: -dependency-dot:",
    ),
];

#[derive(Clone, Copy)]
pub struct Flag<'a> {
    pub effect: Effect,
    /// The flag, and its value if that is a word of its own.
    pub words: &'a [OsString],
    pub value: &'a OsStr,
}

impl Flag<'_> {
    pub fn name(&self) -> &OsStr {
        &self.words[0]
    }

    pub fn starts_with(&self, starts: &[&str]) -> bool {
        starts.iter().any(|start| after(self.name(), start).is_some())
    }
}

/// The flags of a compile job, whose last word is its source.
pub fn of(job: &Job) -> impl Iterator<Item = Flag<'_>> {
    let mut rest = job.args().split_last().map_or(&[][..], |(_, flags)| flags);
    std::iter::from_fn(move || {
        let flag = first_flag(rest)?;
        rest = &rest[flag.words.len()..];
        Some(flag)
    })
}

fn first_flag(words: &[OsString]) -> Option<Flag<'_>> {
    static PATTERNS: std::sync::LazyLock<Vec<(Effect, &str)>> = std::sync::LazyLock::new(|| {
        TABLE
            .iter()
            .flat_map(|&(effect, list)| list.split_whitespace().map(move |pattern| (effect, pattern)))
            .collect()
    });
    let word = words.first()?;
    let known = PATTERNS.iter().find_map(|&(effect, pattern)| {
        let (length, value) = match pattern.split_at(pattern.len() - 1) {
            (name, ":") => (2, words.get(1).filter(|_| word == name)?.as_os_str()),
            (start, "*") => (1, after(word, start)?),
            _ => (1, (word == pattern).then_some(OsStr::new(""))?),
        };
        Some(Flag { effect, words: &words[..length], value })
    });
    known.or(Some(Flag { effect: Effect::Unknown, words: &words[..1], value: word }))
}

pub fn first_with<'a>(job: &'a Job, effects: &[Effect]) -> Option<Flag<'a>> {
    of(job).find(|flag| effects.contains(&flag.effect))
}

/// Whether the job may write more than its output and its depfile.
pub fn writes_more(job: &Job) -> bool {
    first_with(job, &[Effect::Writes, Effect::Opaque, Effect::DriverOnly]).is_some()
}

/// The job with only the flags that `keep` takes, then the `added` words, and then its source.
pub fn edit<Word: AsRef<OsStr>>(
    job: &Job,
    keep: impl Fn(&Flag) -> bool,
    added: impl IntoIterator<Item = Word>,
) -> Job {
    let kept =
        of(job).filter(|flag| flag.name() == "-cc1" || keep(flag)).flat_map(|flag| flag.words).cloned();
    let added = added.into_iter().map(|word| word.as_ref().to_owned());
    let program = std::iter::once(job.program().to_owned());
    Job(program.chain(kept).chain(added).chain([source(job).into()]).collect())
}

pub fn source(job: &Job) -> &Path {
    job.0.last().map_or(Path::new(""), Path::new)
}

pub fn with_source(mut job: Job, source: impl Into<OsString>) -> Job {
    job.0.pop();
    job.0.push(source.into());
    job
}
