//! Random directives and headers for the top of a source, and the edits that people make to them.

use crate::support::{Dice, Run, Sandbox};

/// The flags that find the headers.
pub const SEARCH: &str = "-DFROM_COMMAND=4 -isystem early -isystem late -isystem sys -Iinc";

/// Each header, as it starts out. `VALUE` stands for a number that edits change, and `USE` for what the source
/// then evaluates on the host.
const HEADERS: &[(&str, &str)] = &[
    (
        "beside.h",
        "#pragma once\n#include \"deep/inner.h\"\ninline int beside() { return VALUE + inner(); }\n#define USE0 beside()\n",
    ),
    ("deep/inner.h", "#ifndef INNER\n#define INNER\nstatic inline int inner() { return VALUE; }\n#endif\n"),
    ("late/tag.h", "#define USE1 VALUE\n"),
    (
        "sys/library.h",
        "#pragma once\ntemplate <class T> struct Box { T get() { int unused; return VALUE; } };\n\
         namespace lib { inline int boxed() { return Box<int>().get(); } }\nusing namespace lib;\n#define USE2 boxed()\n",
    ),
    (
        "inc/noisy.h",
        "#pragma once\ninline int noisy() { int unused; return VALUE; }\nstatic void never() {}\n\
         template <class T> int again(T t) { int idle; return t + t; }\n#define USE3 again(noisy())\n",
    ),
    (
        "sys/state.h",
        "#pragma once\nstatic auto twice = [](int a) { return VALUE * a; };\nint read(int);\nextern int later;\n\
         int earlier = read(later);\nint later = read(earlier);\n#define USE4 twice(later)\n",
    ),
    (
        "inc/symbol.h",
        "#pragma once\n#define HIDDEN static\nHIDDEN __attribute__((constant)) int setting;\n\
         inline void* symbol() { return &setting; }\n#define USE5 (symbol() != 0)\n#define SETTING setting\n",
    ),
    (
        "inc/maybe.h",
        "#if __has_include(<optional.h>)\n#include <optional.h>\n#endif\n#if __has_include(\"asked.h\")\n#define USE6 VALUE\n#endif\n",
    ),
    (
        "inc/tuned.h",
        "#ifdef TUNE\n#define USE7 TUNE + __COUNTER__\n#endif\n#undef FROM_COMMAND\n#if __COUNTER__\n#endif\n",
    ),
    ("inc/open.h", "namespace opened {\n"),
    ("inc/packed.h", "#pragma pack(push, 1)\n"),
];
/// The first of those are the ones that get edits.
const EDITED: usize = 6;

/// Headers that come and go.
const OPTIONAL: [(&str, &str); 4] = [
    ("early/tag.h", "#define USE1 77\n"),
    ("sys/optional.h", "#define USE8 5\n"),
    ("inc/asked.h", ""),
    ("noisy.h", "#define USE3 3\n"),
];

const LINES: &[&str] = &[
    "#include \"beside.h\" // why",
    "#include <tag.h>",
    "#include <library.h>",
    "  #  include <state.h>",
    "#include <maybe.h>",
    "#include \"noisy.h\"",
    "#include <symbol.h>",
    "#include \"inc/../inc/tuned.h\"",
    "#define TUNE \\\n  9",
    "#ifdef __HIP_DEVICE_COMPILE__\n#include <library.h>\n#else\n#include <tag.h>\n#endif",
    "#if 0\n#error never\n#endif",
    "// A comment.",
    "/* A comment\n   of two lines. */",
    "",
    "#pragma clang diagnostic ignored \"-Wunused-variable\"",
];
const RARE_LINES: &[&str] = &[
    "#include <open.h>\n}",
    "#include <packed.h>",
    "#include <tag.h> extra",
    "#include <tag.h> /* This comment\n runs on. */",
    "#warning early",
    "extern int early;",
];

#[derive(Default)]
pub struct Preamble {
    lines: Vec<&'static str>,
    values: [usize; HEADERS.len()],
    present: [bool; OPTIONAL.len()],
    /// A header is missing, or else the header of this number has a typo.
    fault: Option<usize>,
}

/// A file that stays the same is left alone, as an editor leaves it. An edit must be seen whatever its time says.
pub fn save(sandbox: &Sandbox, name: &str, text: &str) {
    if std::fs::read(sandbox.path(name)).ok().as_deref() != Some(text.as_bytes()) {
        // Some editors write in place, and others make a new file.
        if text.len().is_multiple_of(2) {
            let _ = std::fs::remove_file(sandbox.path(name));
        }
        sandbox.write(name, text).run("touch -d 2020-01-01").arg(name).ok();
    }
}

impl Preamble {
    pub fn usual() -> Self {
        Self { lines: LINES[..7].to_vec(), ..Self::default() }
    }

    /// Writes the headers, and returns the source's first lines.
    pub fn write(&self, sandbox: &Sandbox) -> String {
        for (index, (name, text)) in HEADERS.iter().enumerate().filter(|_| !self.lines.is_empty()) {
            let typo =
                if self.fault == Some(index) { "inline int broken() { return undeclared; }\n" } else { "" };
            save(sandbox, name, &(text.replace("VALUE", &(self.values[index] % 12).to_string()) + typo));
        }
        for ((name, text), is_present) in OPTIONAL.iter().zip(self.present) {
            match is_present {
                true => save(sandbox, name, text),
                false => _ = std::fs::remove_file(sandbox.path(name)),
            }
        }
        let missing = (self.fault == Some(EDITED)).then_some(&"#include <missing.h>");
        self.lines.iter().chain(missing).map(|line| format!("{line}\n")).collect()
    }

    /// Host code that uses whatever the headers have defined.
    pub fn uses() -> String {
        let terms: String =
            (0..9).map(|index| format!("#ifdef USE{index}\n  + USE{index}\n#endif\n")).collect();
        format!(
            "static auto square = [](int a) {{ return a * a; }};\nint uses() {{ return square(7)\n{terms}; }}\n"
        )
    }

    pub fn mend(&mut self) {
        self.fault = None;
    }

    pub fn edit(&mut self, dice: &mut Dice) {
        let line = if dice.below(4) == 0 { dice.pick(RARE_LINES) } else { dice.pick(LINES) };
        match dice.below(12) {
            0 => self.lines = (0..2 + dice.below(8)).map(|_| dice.pick(LINES)).collect(),
            1 | 2 => self.lines.insert(dice.below(self.lines.len() + 1), line),
            3 | 4 => self.present[dice.below(OPTIONAL.len())] ^= true,
            5 => self.fault = Some(dice.below(EDITED + 1)),
            _ => self.values[dice.below(EDITED)] += 1,
        }
    }
}
