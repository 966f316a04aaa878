//! Where `scripts/toolchains` puts the real compilers and build tools.

use std::env;
use std::path::PathBuf;

pub const HIP_DRIVERS: [&str; 5] = ["hipcc5", "hipcc7", "clang15", "clang19", "clang22"];

/// The releases that only `scripts/test --all` installs.
pub const MORE_CLANGS: [&str; 6] = ["clang17", "clang18", "clang20", "clang21", "clang23", "clang24"];

/// Those of them that default to the new offload driver. They come with HIP 7.2's headers.
pub const NEWEST_CLANGS: [&str; 2] = ["clang23", "clang24"];

/// Among a test's needs, this stands for the time that only `scripts/test --all` takes.
pub const TIME: &str = "time for a long test";

/// Whether `scripts/test` installs a tool without `--all`. That gives one hipcc, one clang and icpx.
pub fn is_basic(tool: &str) -> bool {
    const BASIC: &str = "hipcc5 clang22 hip6 thrust icpx gcc make ninja cmake3 ccache gdb python";
    BASIC.split(' ').any(|basic| basic == tool)
}

pub fn root() -> String {
    env::var("SPLITCC_TOOLCHAINS")
        .unwrap_or_else(|_| format!("{}/.cache/splitcc-toolchains", env::var("HOME").unwrap_or_default()))
}

pub fn path(tool: &str) -> String {
    let own = |path| format!("{}/{path}", root());
    match tool {
        "hipcc5" => "/usr/bin/hipcc".to_owned(),
        "hipcc7" | "hip6" => own("hip6/bin/hipcc"),
        "icpx" => own("icpx/bin/icpx"),
        "icpx2024" => own("icpx-2024/bin/icpx"),
        "ccache414" => own("ccache-4.14/bin/ccache"),
        "ocloc" => own("ocloc/bin/ocloc"),
        "bazel" => own("bazel/bin/bazel"),
        "thrust" => own("hip6/include/thrust"),
        "clangd" => "/usr/bin/clangd-19".to_owned(),
        "python" => own("python/bin/python"),
        _ if NEWEST_CLANGS.contains(&tool) => {
            format!("{}/newest/usr/lib/llvm-{}/bin/clang++", root(), &tool[5..])
        }
        _ if MORE_CLANGS.contains(&tool) => {
            format!("{}/{}/bin/clang++", root(), tool.replace("clang", "clang-"))
        }
        "slurmd" | "ip" => format!("/usr/sbin/{tool}"),
        "gcc" => "/usr/bin/g++".to_owned(),
        "new-gcc" => own("icpx/bin/x86_64-conda-linux-gnu-g++"),
        "cmake3" => "/usr/bin/cmake".to_owned(),
        "cmake4" => own("tools/bin/cmake"),
        "sccache" => own("tools/bin/sccache"),
        "ccache411" => own("ccache-4.11/bin/ccache"),
        _ => format!("/usr/bin/{}", tool.replace("clang", "clang++-")),
    }
}

pub fn is_installed(tool: &str) -> bool {
    let proof = match tool {
        TIME => Vec::new(),
        // Other releases of hipcc have the same path, but not Debian 12's clang beside it.
        "hipcc5" => vec![path(tool), "/usr/bin/hipcc.pl".to_owned(), path("clang15")],
        "hipcc7" | "hip6" => vec![format!("{}/hip6/.complete", root()), path("clang22")],
        "clang23" | "clang24" => vec![format!("{}/newest/.complete", root())],
        "ocloc" => vec![format!("{}/ocloc/.complete", root())],
        _ => vec![path(tool)],
    };
    proof.iter().all(|path| PathBuf::from(path).exists())
}

/// A driver, with the flags that let it compile header-free kernels.
pub fn bare(driver: &str) -> String {
    format!("{}{}", path(driver), if driver.starts_with("clang") { " -nogpuinc -nogpulib" } else { "" })
}

/// The same, with just enough of HIP to define a kernel.
pub fn tiny(driver: &str) -> String {
    format!("{} -include {}", bare(driver), super::project("tests/kernels/tiny.h").display())
}

/// What clang 19 and 22 need to compile against the HIP 6 prefix.
pub fn hip6_compile_flags() -> String {
    format!("--rocm-path={0}/hip6 -isystem {0}/hip6/include", root())
}

/// What any compiler needs to link a program that starts against the HIP 6 runtime.
pub fn hip6_link_flags() -> String {
    format!("-L{0}/hip6/lib -Wl,-rpath,{0}/hip-runtime/lib -Wl,--allow-shlib-undefined", root())
}

/// A driver that can compile with HIP's headers, and the tools that this needs.
pub fn hip(driver: &'static str) -> (String, Vec<&'static str>) {
    match driver {
        "hipcc5" | "hipcc7" => (path(driver), vec![driver]),
        "clang15" => (
            format!("{} --rocm-path=/usr --hip-device-lib-path={DEBIAN_DEVICE_LIBS}", path(driver)),
            vec!["hipcc5"],
        ),
        "clang23" | "clang24" => (
            format!("{} --rocm-path={1}/newest/rocm -isystem {1}/newest/rocm/include", path(driver), root()),
            vec![driver],
        ),
        _ => (format!("{} {}", path(driver), hip6_compile_flags()), vec![driver, "hip6"]),
    }
}

const DEBIAN_DEVICE_LIBS: &str = "/usr/lib/x86_64-linux-gnu/amdgcn/bitcode";

/// The variable that SYCL programs need in order to run.
pub fn sycl_runtime() -> String {
    format!("LD_LIBRARY_PATH={}/icpx/lib", root())
}
