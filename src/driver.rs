//! The compiler drivers, told apart by name, and each one's habits.
//!
//! Nothing here runs a compiler. `docs/compilers.md` has the measurements behind each habit.

use crate::settings::Opt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    Hipcc,
    Clang,
    Icpx,
    Gcc,
}

/// Where a driver's level comes from when the command gives none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DefaultLevel {
    /// `-O0`.
    Unoptimised,
    /// `-O3`, unless any word that it can see starts with `-O`, even another option's value.
    UnlessAnyWordLooksLikeOne,
    /// `-O2`, placed last so that it beats `-Xarch_*` levels; but `-O0` once any `-g` flag is given.
    UnlessDebugging,
}

pub struct Habits {
    pub name: &'static str,
    pub default_level: DefaultLevel,
    /// What `-O` alone means.
    pub bare_level: Opt,
    /// The flag for line tables on the host.
    pub line_tables: &'static str,
    /// It is or runs clang, so it offloads and takes `-Xarch_host` and `-Xclang`.
    pub clang_based: bool,
    /// It is a script in front of clang: it picks languages and targets from the words that it sees,
    /// does not look inside response files, and joins the words into a shell command.
    pub scripted: bool,
    /// It takes Intel's options, such as `-debug`, `-fast` and `-fsycl-range-rounding`.
    pub intel: bool,
    /// The longest command, in bytes, that may take in a response file's words.
    pub longest_inline: usize,
    /// Variables that add flags behind the command line's back.
    pub flag_variables: &'static [&'static str],
}

const CLANG: Habits = Habits {
    name: "clang",
    default_level: DefaultLevel::Unoptimised,
    bare_level: Opt::O1,
    line_tables: "-gline-tables-only",
    clang_based: true,
    scripted: false,
    intel: false,
    // Linux limits one string to 128 KiB, and hipcc puts a whole command, escaped, into one.
    longest_inline: 48 << 10,
    flag_variables: &["CCC_OVERRIDE_OPTIONS"],
};

const HIPCC: Habits = Habits {
    name: "hipcc",
    default_level: DefaultLevel::UnlessAnyWordLooksLikeOne,
    scripted: true,
    flag_variables: &["CCC_OVERRIDE_OPTIONS", "HIPCC_COMPILE_FLAGS_APPEND", "HIPCC_LINK_FLAGS_APPEND"],
    ..CLANG
};

const ICPX: Habits = Habits {
    name: "icpx",
    default_level: DefaultLevel::UnlessDebugging,
    bare_level: Opt::O2,
    intel: true,
    ..CLANG
};

const GCC: Habits = Habits {
    name: "gcc",
    line_tables: "-g1",
    clang_based: false,
    // It cannot read a dry run's here-document, and has a 128 KiB limit on its flags anyway.
    longest_inline: 128 << 10,
    flag_variables: &[],
    ..CLANG
};

impl Driver {
    pub fn habits(self) -> &'static Habits {
        match self {
            Self::Hipcc => &HIPCC,
            Self::Clang => &CLANG,
            Self::Icpx => &ICPX,
            Self::Gcc => &GCC,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compiler {
    pub driver: Driver,
    /// The LLVM major version, when the name states it, as `clang++-19` does.
    pub llvm: Option<u32>,
    /// dpcpp compiles SYCL without `-fsycl`.
    pub implies_sycl: bool,
    /// Whether hipcc takes `.cpp` and `.cu` files for HIP. `HIP_COMPILE_CXX_AS_HIP=0` stops it.
    pub cxx_as_hip: bool,
}

impl Compiler {
    pub const fn new(driver: Driver) -> Self {
        Self { driver, llvm: None, implies_sycl: false, cxx_as_hip: true }
    }

    pub fn habits(&self) -> &'static Habits {
        self.driver.habits()
    }

    /// Code object 6, which generic targets need, is the default from LLVM 21.
    pub fn defaults_to_code_object_6(&self) -> bool {
        self.llvm.is_some_and(|version| version >= 21)
    }

    /// LLVM 15 builds OpenMP device code at the host's level, whatever the command says.
    pub fn can_split_openmp(&self) -> bool {
        self.llvm.is_none_or(|version| version > 15)
    }
}

/// What a program's name says about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Identity {
    Known(Compiler),
    /// `cc` or `c++`: like GCC, unless the arguments show HIP or SYCL.
    SystemCompiler,
    /// Not a compiler, unless the arguments show HIP or SYCL.
    Unknown,
    /// A tool whose commands are never rewritten.
    Foreign,
}

/// Reads names such as `hipcc`, `amdclang++`, `clang++-19` and `x86_64-linux-gnu-g++-12`.
pub fn identify(file_name: &str) -> Identity {
    const ENDINGS: [&str; 6] = [".exe", ".bin", ".pl", ".real", "-posix", "-win32"];
    let name = ENDINGS.iter().fold(file_name, |name, end| name.strip_suffix(end).unwrap_or(name));
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-');
    let version = name[stem.len()..].trim_start_matches('-').split(['.', '-']).next();
    let stem = if stem.ends_with("icx-cc") { "icx" } else { stem };
    let tool = stem.rsplit('-').next().unwrap_or(stem);
    let known = |driver| Identity::Known(Compiler::new(driver));
    match tool {
        "hipcc" => known(Driver::Hipcc),
        "icpx" | "icx" => known(Driver::Icpx),
        "dpcpp" => Identity::Known(Compiler { implies_sycl: true, ..Compiler::new(Driver::Icpx) }),
        "gcc" | "g++" => known(Driver::Gcc),
        "cc" | "c++" => Identity::SystemCompiler,
        // Only upstream's number is an LLVM version; a vendor's may be its own release.
        "clang" | "clang++" => Identity::Known(Compiler {
            llvm: version.and_then(|major| major.parse().ok()),
            ..Compiler::new(Driver::Clang)
        }),
        _ if tool.ends_with("clang") || tool.ends_with("clang++") => known(Driver::Clang),
        "cl" | "nvcc" | "nvcc_wrapper" | "nvc" | "nvc++" => Identity::Foreign,
        _ if stem.contains("clang-") || stem.starts_with("hipify") => Identity::Foreign,
        _ => Identity::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compiler(name: &str) -> Compiler {
        match identify(name) {
            Identity::Known(compiler) => compiler,
            other => panic!("{name} is {other:?}"),
        }
    }

    #[test]
    fn versioned_and_prefixed_names() {
        for (driver, names) in [
            (Driver::Hipcc, "hipcc hipcc.bin hipcc.pl hipcc-6.3"),
            (Driver::Clang, "clang clang++-19 clang19 amdclang++ x86_64-linux-gnu-clang++-22.1"),
            (Driver::Icpx, "icpx icx icx-cc dpcpp"),
            (Driver::Gcc, "gcc g++-12 x86_64-w64-mingw32-g++-posix"),
        ] {
            for name in names.split(' ') {
                assert_eq!(compiler(name).driver, driver, "{name}");
            }
        }
        assert_eq!(compiler("x86_64-linux-gnu-clang++-22.1").llvm, Some(22));
        assert_eq!(compiler("amdclang++-6.3").llvm, None);
    }

    #[test]
    fn lookalikes_are_not_compilers() {
        for name in ["nvcc", "icx-cl", "clang-cl-19", "clang-tidy", "clang-scan-deps-19", "nvc++"] {
            assert_eq!(identify(name), Identity::Foreign, "{name}");
        }
        for name in ["mpicxx", "CC", "gcc-ar", "ld", "", "7"] {
            assert_eq!(identify(name), Identity::Unknown, "{name}");
        }
    }
}
