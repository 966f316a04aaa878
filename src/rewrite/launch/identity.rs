//! Decides which compiler a command is for: by its name where that is enough, and otherwise by asking.

use super::chain::Chain;
use super::locate::Route;
use crate::base::text::file_name;
use crate::rewrite::argument::Word;
use crate::rewrite::driver::{self, CLANG, Compiler, GCC, Identity};
use crate::rewrite::invocation::{guess_compiler, parse};
use crate::rewrite::machine::Installed;
use crate::rewrite::plan::Context;
use crate::rewrite::policy::Policy;

/// By the policy's `driver`, else the name at the end of the program's links, else the name as typed.
pub fn by_name(chain: &Chain, route: &Route, policy: &Policy) -> Identity {
    let typed = file_name(&chain.compiler);
    let configured = policy.compiler(typed).and_then(|entry| entry.driver);
    let mut identity = driver::identify(typed);
    for name in [file_name(&route.word), file_name(&route.real_name)] {
        identity = match (identity, driver::identify(name)) {
            // dpcpp is a link to icx, and means more than that name does.
            (Identity::Known(first), Identity::Known(real)) if is_same(first, real) => {
                Identity::Known(Compiler { llvm: real.llvm.or(first.llvm), ..first })
            }
            // clang-cl is a link to clang.
            (Identity::Foreign, _) | (_, Identity::Unknown) => identity,
            (Identity::Known(_), Identity::Foreign) if name.contains("clang") => identity,
            // The arguments may still show that a dry run of `c++` is meant for another machine's.
            (Identity::SystemCompiler, Identity::Known(real)) if !real.driver.takes_clang_options() => {
                identity
            }
            (_, real) => real,
        };
    }
    match (configured.map(Compiler::new), identity) {
        (Some(configured), Identity::Known(named)) if is_same(configured, named) => identity,
        (Some(configured), _) => Identity::Known(configured),
        (None, _) => identity,
    }
}

fn is_same(left: Compiler, right: Compiler) -> bool {
    left.driver.name() == right.driver.name()
}

/// The compiler to plan for, or `None` to leave the command alone. `rewrite` gives the command that
/// a compiler would get, to tell whether asking could change it.
pub fn settle<Command: PartialEq>(
    named: Identity,
    words: &[Word],
    cx: &Context,
    rewrite: impl Fn(Compiler, &Context) -> Command,
) -> Option<Compiler> {
    let guess = || guess_compiler(&parse::parse(words.iter().cloned(), CLANG));
    let assumed = match named {
        // GCC cannot be what is behind its name in a HIP or SYCL command.
        Identity::Known(compiler) if compiler.driver.takes_clang_options() || guess().is_none() => {
            return Some(compiler);
        }
        Identity::Known(compiler) => compiler,
        Identity::SystemCompiler => guess().unwrap_or(Compiler::new(GCC)),
        Identity::Unknown => guess()?,
        Identity::Foreign => return None,
    };
    let unasked = Context { installed: Installed { program: None, ..cx.installed }, ..*cx };
    let command = rewrite(assumed, &unasked);
    let does_it_matter =
        driver::ALL.iter().any(|&driver| rewrite(Compiler::new(driver), &unasked) != command);
    let answer = does_it_matter.then(|| cx.installed.compiler()).flatten();
    // GCC is assumed wherever the arguments allow it, so that answer adds nothing.
    Some(answer.filter(|compiler| compiler.driver.takes_clang_options()).unwrap_or(assumed))
}
