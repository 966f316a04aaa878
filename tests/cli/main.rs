//! The tests that need no GPU compiler. A shell script stands in where one must run.

#[path = "../support/mod.rs"]
mod support;

mod adopt;
mod layers;
mod report;
mod rewrite;

/// A Debug compile, and what the built-in policy makes of it.
const COMPILE: &str = "clang++ -g --offload-arch=gfx1100 -c k.hip";
const SPLIT: &str = "clang++ --offload-arch=gfx1100 -c k.hip -O2 -Xarch_host -O0 -gline-tables-only -Xarch_host -g \
    -U__OPTIMIZE__ -D__NO_INLINE__ -Xarch_device --define-macro=_GLIBCXX_NO_ASSERTIONS -Wno-pass-failed";
/// The same for a compiler that is a script, as these tests' are. A script may run an old ccache, which could not
/// cache `-Xarch_device`.
const SCRIPTS_SPLIT: &str = "clang++ --offload-arch=gfx1100 -c k.hip -O2 -Xarch_host -O0 -gline-tables-only \
    -Xarch_host -g -U__OPTIMIZE__ -D__NO_INLINE__ --define-macro=_GLIBCXX_NO_ASSERTIONS \
    -Xarch_host --undefine-macro=_GLIBCXX_NO_ASSERTIONS -Wno-pass-failed";
