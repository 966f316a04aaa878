//! Tells the drivers apart by the name of the program.

use super::behaviour::Compiler;
use super::clang::CLANG;
use super::gcc::GCC;
use super::hipcc::HIPCC;
use super::icpx::{DPCPP, ICPX};
use crate::base::program_name;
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
    let (stem, version) = program_name::split_version(file_name);
    let version = version.split(['.', '-']).next();
    let tool = program_name::tool(stem);
    let known = |driver| Identity::Known(Compiler::new(driver));
    match tool {
        // A cross compiler for a GPU, such as amdgcn-amdhsa-gcc.
        _ if arch::is_gpu_triple(stem.as_bytes()) => Identity::Foreign,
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
        // These would start a job on a farm to answer a question.
        "srun" | "sbatch" | "salloc" => Identity::Foreign,
        _ if stem.contains("clang-") || stem.starts_with("hipify") => Identity::Foreign,
        _ => Identity::Unknown,
    }
}
