//! The commands that only look and tell: `explain`, `audit`, `inspect`, `lint`, `why` and `cache`.

pub mod audit;
pub mod binary;
pub mod cache;
pub mod conditionals;
pub mod database;
pub mod explain;
pub mod inspect;
pub mod lint;
pub mod output;
pub mod progress;
pub mod why;
