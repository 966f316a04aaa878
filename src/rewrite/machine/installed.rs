//! Questions for the compiler that will run. Ask one only where the answer matters.

use std::path::Path;

use super::site::Site;
use crate::base::cache::Key;
use crate::base::cache::answers::{self, Answer};
use crate::rewrite::driver::{self, Compiler};

/// Each answer is `None` where the compiler is not installed, as in a dry run on another machine.
#[derive(Clone, Copy)]
pub struct Installed<'a> {
    pub program: Option<&'a Path>,
    /// Its variables are those that the compiler would get.
    pub site: Site<'a>,
}

impl Installed<'_> {
    fn ask(&self, args: &[&str]) -> Option<Answer> {
        // These could make the question itself fail.
        let mut variables = self.site.variables.clone();
        driver::ALL
            .iter()
            .flat_map(|driver| driver.flag_variables())
            .for_each(|flags| variables.remove(flags.name));
        self.site.machine.ask(&self.site.path(self.program?), args, &variables)
    }

    /// What `--version` says that it is.
    pub fn compiler(&self) -> Option<Compiler> {
        driver::recognise(&self.ask(&["--version"])?.text)
    }

    /// Whether it is a hipcc that picks nvcc by itself, as it does when it finds one and no clang.
    pub fn picks_nvcc(&self) -> bool {
        let Site { machine, variables, .. } = self.site;
        let in_prefix =
            |name, usual: &str, rest| Path::new(variables.get(name).unwrap_or(usual.as_ref())).join(rest);
        let folders =
            || variables.path().into_iter().chain([in_prefix("CUDA_PATH", "/usr/local/cuda", "bin")]);
        if variables.get("HIP_PLATFORM").is_some()
            || !folders().any(|folder| machine.file(&folder.join("nvcc")).is_ok())
        {
            return false;
        }
        // The answer changes when either compiler comes or goes.
        let mut key = Key::new("splitcc platform");
        for folder in folders().chain([in_prefix("ROCM_PATH", "/opt/rocm", "llvm/bin")]) {
            key.bytes(&["nvcc", "clang++"].map(|name| u8::from(machine.file(&folder.join(name)).is_ok())))
                .word(folder);
        }
        let mut variables = variables.clone();
        variables.set(answers::CIRCUMSTANCES, key.finish());
        let answer =
            Installed { site: Site { variables: &variables, ..self.site }, ..*self }.ask(&["--version"]);
        answer.is_some_and(|answer| answer.text.contains("nvcc") && !answer.text.contains("clang version"))
    }

    /// The major version of its LLVM.
    pub fn llvm(&self, named: Compiler) -> Option<u32> {
        named.llvm.or_else(|| named.driver.states_llvm_version().then(|| self.compiler()?.llvm)?)
    }

    fn plan_a_compile(&self, flags: &[&str]) -> Option<Answer> {
        self.ask(&[&["-###", "-c"], flags, &["/dev/null"]].concat())
    }

    /// The jobs that it lists for a compile with these flags.
    pub fn listing(&self, flags: &[&str]) -> Option<String> {
        Some(self.plan_a_compile(flags)?.text)
    }

    /// Whether it takes these flags on a compile.
    pub fn accepts(&self, flags: &[&str]) -> Option<bool> {
        let answer = self.plan_a_compile(flags)?;
        // Before LLVM 17, -### exits 0 after an error.
        Some(answer.succeeded && !answer.text.contains("error: "))
    }
}
