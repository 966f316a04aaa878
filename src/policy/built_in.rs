//! `config/default.toml`, already read. Parsing it would be a third of the work of each run.

use super::{Policy, Profile, Rules, SideRules, Sourced};
use crate::settings::DebugInfo::{self, Full, Lines};
use crate::settings::Opt::{self, O0, O2, Og};

pub const TEXT: &str = include_str!("../../config/default.toml");

pub fn policy() -> Policy {
    fn key<T>(value: Option<T>) -> Option<Sourced<Option<T>>> {
        value.is_some().then(|| Sourced { value, origin: Default::default() })
    }
    let side = |opt: Option<Opt>, debug: Option<DebugInfo>| SideRules {
        opt: key(opt),
        debug: key(debug),
        flags: None,
    };
    let profile = |name: &str, host, device| Profile {
        name: name.to_owned(),
        rules: Rules { host, device, ..Rules::default() },
        overrides: Vec::new(),
    };
    let (debuggable, kept) = (|| side(Some(O0), Some(Full)), || side(None, None));
    let profiles = vec![
        profile("debug", debuggable(), side(Some(O2), Some(Lines))),
        profile("relwithdebinfo", kept(), side(None, Some(Lines))),
        profile("release", kept(), kept()),
        profile("device-debug", debuggable(), side(Some(Og), Some(Full))),
        profile("unoptimized", debuggable(), debuggable()),
    ];
    Policy { profiles, ..Policy::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_what_the_file_says() {
        let mut read = Policy::default();
        crate::policy::read::lay(&mut read, TEXT, std::path::Path::new("").into(), &[]).unwrap();
        let origin = regex::Regex::new(r"File \{.*?\}").unwrap();
        assert_eq!(origin.replace_all(&format!("{read:?}"), "BuiltIn"), format!("{:?}", policy()));
    }
}
