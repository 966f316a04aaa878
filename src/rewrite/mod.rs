//! The rewriter: from a typed command and a policy to the command that will run. It imports only `base`.

pub mod arch;
pub mod argument;
pub mod driver;
pub mod invocation;
pub mod launch;
pub mod machine;
pub mod options;
pub mod plan;
pub mod policy;
