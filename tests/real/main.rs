//! The tests that the real compilers judge.
//!
//! A test whose tools are not installed is listed as ignored, with what it lacks. `scripts/test` names
//! those, and in CI fails if there are any. Under `SPLITCC_TEST_BASIC`, so is each test that only
//! `scripts/test --all` runs.

#[path = "../support/mod.rs"]
mod support;

mod adopt;
mod docs;
mod fast;
mod report;
mod rewrite;

use libtest_mimic::{Arguments, Trial};
use support::{Sandbox, tools};

#[derive(Default)]
pub struct Suite {
    trials: Vec<Trial>,
    module: &'static str,
}

impl Suite {
    pub fn add(
        &mut self,
        name: impl AsRef<str>,
        needs: &[&str],
        test: impl FnOnce(&Sandbox) + Send + 'static,
    ) {
        let name = format!("{}::{}", self.module, name.as_ref());
        let missing: Vec<&str> = needs.iter().copied().filter(|tool| !tools::is_installed(tool)).collect();
        let is_left_out = std::env::var_os("SPLITCC_TEST_BASIC").is_some()
            && !needs.iter().all(|tool| tools::is_basic(tool));
        let lacks =
            if is_left_out { "only under --all".to_owned() } else { format!("needs {}", missing.join(", ")) };
        self.trials.push(match missing[..] {
            [] if !is_left_out => Trial::test(name, move || {
                test(&Sandbox::new());
                Ok(())
            }),
            _ => Trial::test(format!("{name} ({lacks})"), || Err(lacks.into())).with_ignored_flag(true),
        });
    }
}

fn main() {
    let mut suite = Suite::default();
    type Register = fn(&mut Suite);
    let modules: &[(&str, Register)] = &[
        ("fast::sycl", fast::sycl::register),
        ("adopt::examples", adopt::examples::register),
        ("adopt::cmake", adopt::cmake::register),
        ("docs", docs::register),
        ("rewrite::meaning", rewrite::meaning::register),
        ("rewrite::links", rewrite::links::register),
        ("rewrite::split", rewrite::split::register),
        ("rewrite::caches", rewrite::caches::register),
        ("rewrite::surroundings", rewrite::surroundings::register),
        ("adopt::run", adopt::run::register),
        ("adopt::farms", adopt::farms::register),
        ("report::inspect", report::inspect::register),
        ("rewrite::harmless", rewrite::harmless::register),
        ("fast::incremental", fast::incremental::register),
        ("fast::jobs", fast::jobs::register),
        ("fast::sound", fast::sound::register),
        ("fast::paused", fast::paused::register),
        ("fast::guest", fast::guest::register),
        ("fast::check", fast::check::register),
        ("fast::why", fast::why::register),
        ("rewrite::model", rewrite::model::register),
        ("rewrite::response", rewrite::response::register),
        ("report::verify", report::verify::register),
        ("rewrite::cases", rewrite::cases::register),
    ];
    for &(module, register) in modules {
        suite.module = module;
        register(&mut suite);
    }
    libtest_mimic::run(&Arguments::from_args(), suite.trials).exit();
}
