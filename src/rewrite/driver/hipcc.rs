//! hipcc, a script in front of clang. It picks languages, levels and targets from the words that it sees,
//! does not look inside response files, and joins the words into a shell command.

use std::ffi::OsString;

use super::behaviour::{AddedLevel, Driver, FlagVariable, Inputs, OVERRIDE_OPTIONS, Seen};
use crate::base::settings::Opt;
use crate::base::variables::Variables;
use crate::rewrite::argument::{Arg, Carrier, Role, Word, extension, response};

pub const HIPCC: &dyn Driver = &Hipcc { compiles_cxx_as_hip: true };

#[derive(Debug)]
struct Hipcc {
    compiles_cxx_as_hip: bool,
}

impl Driver for Hipcc {
    fn name(&self) -> &'static str {
        "hipcc"
    }

    fn version_mark(&self) -> &'static str {
        "HIP version:"
    }

    /// For NVIDIA's platform it runs nvcc.
    fn under(&'static self, variables: &Variables) -> Option<&'static dyn Driver> {
        if variables.get("HIP_PLATFORM").is_some_and(|platform| platform == "nvidia" || platform == "nvcc") {
            return None;
        }
        let leaves_cxx_alone = variables.get("HIP_COMPILE_CXX_AS_HIP").is_some_and(|value| value == "0");
        Some(if leaves_cxx_alone { &Hipcc { compiles_cxx_as_hip: false } } else { self })
    }

    /// `hipcc -c a.cpp` runs `clang++ -c -x hip a.cpp`. It goes by endings until it sees any `-x`, and
    /// leaves C++ alone after `-fopenmp-targets`.
    fn takes_for_hip(&self, path: &[u8], seen: Seen) -> bool {
        match extension(path) {
            _ if seen.language => false,
            b"hip" => true,
            b"cu" | b"cuh" => self.compiles_cxx_as_hip,
            b"cpp" | b"cxx" | b"cc" | b"C" => self.compiles_cxx_as_hip && !seen.openmp_targets,
            _ => false,
        }
    }

    fn implies_hip_link(&self) -> bool {
        true
    }

    /// `hipcc -M` runs `clang++ --cuda-host-only -M`.
    fn takes_for_host_only(&self, arg: &Arg) -> bool {
        arg.role == Role::Dependencies && arg.is_visible() && arg.flag() == b"-M"
    }

    /// `hipcc -c a.c` runs `clang -O3 -c a.c`. Any word that starts with `-O` stops that, even another
    /// option's value, as in `-Xlinker -O1`.
    fn added_level(&self, args: &[&Arg]) -> Option<AddedLevel> {
        let looks_like_level = |word: &Word| word.file.is_none() && word.bytes().starts_with(b"-O");
        let mut words = args.iter().filter(|arg| arg.role != Role::Output).flat_map(|arg| &arg.words);
        (!words.any(looks_like_level)).then_some(AddedLevel::First(Opt::O3))
    }

    /// hipcc 5 drops its two device inlining flags when that word is `-O0`.
    fn acts_on_last_level_word(&self) -> bool {
        true
    }

    /// It moves `--offload-arch` and `--amdgpu-target` to the front, unquoted.
    fn intercepts(&self, arg: &Arg) -> bool {
        arg.role == Role::Arch && arg.is_visible() && !arg.flag().starts_with(b"--cuda-gpu-arch=")
    }

    fn drops_intercepted_targets(&self, sees_hip_source: bool, sees_rdc_link: bool) -> bool {
        !sees_hip_source && !sees_rdc_link
    }

    fn target_variable(&self) -> Option<&'static str> {
        Some("HCC_AMDGPU_TARGET")
    }

    /// Only clang reads a response file, so a word that hipcc would act on must stay inside one.
    fn reads_inline_alike(&self, arg: &Arg, word: &[u8], inputs: Inputs) -> bool {
        let shell_specials: &[u8] = if arg.role == Role::Output { b"\n\"$`\\" } else { b"\n" };
        let is_safe_in_shell = !word.is_empty() && !word.iter().any(|byte| shell_specials.contains(byte));
        let is_plain_level = matches!(arg.role, Role::Level(_)) && arg.carrier == Carrier::None;
        let agrees_on_language = arg.role == Role::Input
            && inputs.is_single
            && (inputs.language_is_stated || word.ends_with(b".hip"));
        is_safe_in_shell
            && (is_plain_level || !word.starts_with(b"-O"))
            && (agrees_on_language || !acts_on_ending(word))
    }

    fn other_code_variables(&self) -> &'static [&'static str] {
        &["HIP_COMPILE_CXX_AS_HIP", "HIP_CLANG_HCC_COMPAT_MODE", "HCC_AMDGPU_TARGET", "DEVICE_LIB_PATH"]
    }

    fn runs_a_separate_clang(&self) -> bool {
        true
    }

    fn launcher_variable(&self) -> Option<&'static str> {
        Some("HIP_CLANG_LAUNCHER")
    }

    fn flag_variables(&self) -> &'static [FlagVariable] {
        &[
            OVERRIDE_OPTIONS,
            FlagVariable { name: "HIPCC_COMPILE_FLAGS_APPEND", on_compiles: true, on_links: false, flags },
            FlagVariable { name: "HIPCC_LINK_FLAGS_APPEND", on_compiles: false, on_links: true, flags },
        ]
    }
}

fn flags(value: &str) -> Vec<OsString> {
    response::split(value.as_bytes(), false)
}

/// Whether hipcc, on seeing this word, takes it for a file and acts on its ending.
fn acts_on_ending(word: &[u8]) -> bool {
    match extension(word) {
        b"a" | b"lo" => true,
        b"c" | b"cpp" | b"cxx" | b"cc" | b"C" | b"cu" | b"cuh" | b"hip" => !word.starts_with(b"-"),
        _ => false,
    }
}
