//! What `run` and its library agree on. Both are built with this file.

use core::ffi::CStr;

use crate::base::program_name;

/// Holds the path of the run's own folder, which is removed when the run ends.
pub const RUN: &CStr = c"SPLITCC_RUN";
/// In that folder: a link to splitcc.
pub const PROGRAM: &str = "splitcc";
/// Holds the names under the policy's `[compilers]`, with a slash after each.
pub const NAMES: &CStr = c"SPLITCC_RUN_NAMES";
/// Holds `ID:PATH`: the process of that id is starting that program for splitcc, which has had its turn.
pub const PASSED: &CStr = c"SPLITCC_RUN_PASSED";
/// splitcc's first argument from the library. The program's path follows, and then all of its `argv`.
pub const INTERCEPTED: &CStr = c"--intercepted";
/// Without this in `ASAN_OPTIONS`, a program with gcc's AddressSanitizer refuses to start behind any library.
pub const ASAN_OPTION: &str = "verify_asan_link_order=0";

/// Whether splitcc may have a use for a program of this name. It passes on any that it has none for.
pub fn is_intercepted(file_name: &str, policys_names: &str) -> bool {
    const COMPILERS: [&str; 9] =
        ["hipcc", "hipcc_cmake_linker_helper", "icpx", "icx", "dpcpp", "gcc", "g++", "cc", "c++"];
    const LAUNCHERS: [&str; 7] = ["ccache", "sccache", "distcc", "icecc", "buildcache", "gomacc", "srun"];
    const BUILD_TOOLS: [&str; 3] = ["cmake", "bazel", "bazelisk"];
    let stem = program_name::split_version(file_name).0;
    let tool = program_name::tool(stem);
    let is_compiler = COMPILERS.contains(&tool) || tool.ends_with("clang") || tool.ends_with("clang++");
    is_compiler
        || LAUNCHERS.contains(&stem)
        || BUILD_TOOLS.contains(&stem)
        || policys_names.split_terminator('/').any(|name| name == file_name)
}
