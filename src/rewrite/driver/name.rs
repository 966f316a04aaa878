//! Tells the drivers apart by the name of the program.

use super::icpx::DPCPP;
use super::{CLANG, Compiler, GCC, HIPCC, ICPX};
use crate::rewrite::arch;

/// What a program's name says about it.
#[derive(Clone, Copy, Debug)]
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
        // A cross compiler for a GPU, such as amdgcn-amdhsa-gcc.
        _ if arch::is_gpu_triple(name.as_bytes()) => Identity::Foreign,
        // FindHIP links through the second.
        "hipcc" | "hipcc_cmake_linker_helper" => known(HIPCC),
        "icpx" | "icx" => known(ICPX),
        "dpcpp" => known(DPCPP),
        "gcc" | "g++" => known(GCC),
        "cc" | "c++" => Identity::SystemCompiler,
        // Only upstream's number is an LLVM version; a vendor's may be its own release.
        "clang" | "clang++" => Identity::Known(Compiler {
            llvm: version.and_then(|major| major.parse().ok()),
            ..Compiler::new(CLANG)
        }),
        _ if tool.ends_with("clang") || tool.ends_with("clang++") => known(CLANG),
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
