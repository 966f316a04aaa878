//! Writes new source positions into stored code. Bytes go in and bytes come out; nothing here runs a job.

pub mod bitcode;
pub mod elf;
pub mod lines;
pub mod positions;
