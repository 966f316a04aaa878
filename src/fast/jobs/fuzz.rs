//! Entry points for the fuzzers of the readers in `jobs/`. Each panics only if a law is broken.

use super::{compile, observe, pause};
use crate::fast::relocate::lines;

/// What a job leaves behind or starts from: its log, its messages and its source.
pub fn job_text(input: &[u8]) {
    let events: Vec<observe::Event> = observe::decode(input).collect();
    assert!(input.starts_with(&observe::encode(&events)));
    assert!(input.starts_with(compile::before_count(input)));
    let preamble = &input[..pause::preamble::length(input)];
    assert_eq!(pause::preamble::length(preamble), preamble.len());
    assert_eq!(
        crate::fast::relocate::bitcode::names::with_lines(input, |_, line| Some(line)).as_deref(),
        Some(input)
    );
}

/// A stored object, as its lines are rewritten.
pub fn device_object(input: &[u8]) {
    let moves = [&b"k.hip"[..], b"h.h"]
        .into_iter()
        .flat_map(|file| (1..20).map(move |line| ((file, line), line + 7)));
    let _ = lines::rewrite(input, &moves.collect());
}
