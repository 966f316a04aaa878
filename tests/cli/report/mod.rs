//! The commands that report.

mod audit;
mod explain;
mod inspect;
mod lint;
