//! The tests that the real compilers judge.
//!
//! A test whose tools are not installed is listed as ignored, with what it lacks. `scripts/test` names
//! those, and in CI fails if there are any.

#[path = "../support/mod.rs"]
mod support;

mod caches;
mod cases;
mod cmake;
mod docs;
mod examples;
mod guest;
mod harmless;
mod incremental;
mod inspect;
mod jobs;
mod links;
mod model;
mod paused;
mod preamble;
mod response;
mod sound;
mod split;
mod surroundings;
mod sycl;
mod verify;
mod whole_build;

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
        let lacks = format!("needs {}", missing.join(", "));
        self.trials.push(match missing[..] {
            [] => Trial::test(name, move || {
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
        ("sycl", sycl::register),
        ("examples", examples::register),
        ("cmake", cmake::register),
        ("docs", docs::register),
        ("links", links::register),
        ("split", split::register),
        ("caches", caches::register),
        ("surroundings", surroundings::register),
        ("whole_build", whole_build::register),
        ("inspect", inspect::register),
        ("harmless", harmless::register),
        ("incremental", incremental::register),
        ("jobs", jobs::register),
        ("sound", sound::register),
        ("paused", paused::register),
        ("guest", guest::register),
        ("model", model::register),
        ("response", response::register),
        ("verify", verify::register),
        ("cases", cases::register),
    ];
    for &(module, register) in modules {
        suite.module = module;
        register(&mut suite);
    }
    libtest_mimic::run(&Arguments::from_args(), suite.trials).exit();
}
