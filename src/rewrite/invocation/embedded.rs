//! Device flags inside a list of targets, as in icpx's `-fopenmp-targets=spir64="-O0 -g"`.
//!
//! They reach every target of the list, and beat any other flag.

use super::parse;
use super::sides::Pass;
use super::view::{Invocation, Offload};
use crate::rewrite::argument::{Arg, Role, response};
use crate::rewrite::driver::ICPX;

/// Each target of a list, and the text after its `=`.
pub fn entries(list: &Arg) -> impl Iterator<Item = (&[u8], &[u8])> {
    list.value().split(|&byte| byte == b',').map(|entry| match memchr::memchr(b'=', entry) {
        Some(equals) => (&entry[..equals], &entry[equals + 1..]),
        None => (entry, &[][..]),
    })
}

pub fn parse(text: &[u8]) -> Vec<Arg> {
    parse::parse_flags(response::split(text, false), ICPX)
}

impl<'a> Invocation<'a> {
    /// The lists of targets that can hold flags for this command's device.
    pub fn target_lists(&self) -> impl Iterator<Item = &'a Arg> {
        self.all(if self.offload == Some(Offload::Sycl) { Role::SyclTargets } else { Role::OffloadTriples })
    }

    /// The roles of the embedded flags that a pass gets, last first.
    pub(super) fn embedded_roles(&self, pass: Pass) -> Vec<Role> {
        let lists =
            self.target_lists().filter(|list| !matches!(pass, Pass::Host) && list.value().contains(&b'='));
        let mut roles: Vec<Role> =
            lists.flat_map(entries).flat_map(|(_, text)| parse(text)).map(|arg| arg.role).collect();
        roles.reverse();
        roles
    }
}
