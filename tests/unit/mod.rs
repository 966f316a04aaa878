//! The tests that call the library's own functions. The library compiles them, since they need its inside.

mod base;
mod fast;
mod laws;
mod readers;
mod relocate;
mod report;
mod rewrite;
