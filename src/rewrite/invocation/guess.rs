//! The driver behind a name such as `mpicxx` or `CC`, as far as the arguments show it.

use super::view::{Invocation, Offload};
use crate::rewrite::argument::{Arg, Reach, Role};
use crate::rewrite::driver::{CLANG, Compiler, HIPCC, ICPX};

pub fn guess_compiler(args: &[Arg]) -> Option<Compiler> {
    let clang = Invocation::new(Compiler::new(CLANG), args);
    let names_chips = clang.last(Role::Arch).is_some();
    // `cp k.hip dir` shows a HIP file too.
    let looks_like_a_build = clang.job != Reach::Link
        || args.iter().any(|arg| !matches!(arg.role, Role::Input | Role::Other | Role::LinkerInput));
    let for_amd = clang.all(Role::Arch).any(|arg| arg.value().to_ascii_lowercase().starts_with(b"gfx"));
    let driver = match clang.offload {
        Some(Offload::Sycl) => ICPX,
        Some(Offload::Hip) if looks_like_a_build => CLANG,
        Some(Offload::Cuda | Offload::OpenMp)
            if names_chips && !(for_amd && clang.offload == Some(Offload::Cuda)) =>
        {
            CLANG
        }
        // Only hipcc makes use of AMD targets beside a .cpp or .cu file, or on a link without --hip-link.
        _ if for_amd => HIPCC,
        _ => return None,
    };
    let compiler = Compiler::new(driver);
    Invocation::new(compiler, args).offload.map(|_| compiler)
}
