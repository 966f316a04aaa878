//! What splitcc must know of the way that a compile job words its messages.

use std::ops::ControlFlow;

use memchr::memmem;

use super::session::StepContext;

/// Shows the lines of one run. A verifier's complaints are not the user's, and look like any other text. So where
/// one `may_complain`, the lines wait for an error in the source, after which it does not run.
pub fn show_from_start<'a>(
    cx: &'a StepContext,
    mut may_complain: bool,
) -> impl FnMut(&[u8]) -> ControlFlow<()> + Send + 'a {
    cx.session.transcript.rewind(cx.rank);
    let mut waiting = Vec::new();
    move |line| {
        // A later run may have more to say before the count.
        waiting.extend(before_count(line));
        may_complain &= memmem::find(line, b"error: ").is_none() || is_back_end_error(&waiting);
        if !may_complain {
            cx.session.transcript.say(cx.rank, &std::mem::take(&mut waiting));
        }
        ControlFlow::Continue(())
    }
}

/// Whether LLVM has given up, as it does on a module that its verifier refuses.
pub fn is_back_end_error(messages: &[u8]) -> bool {
    memmem::find(messages, b"error in backend").is_some()
}

/// A line of messages without the count that ends them, as in `1 warning generated when compiling for host.`
pub fn before_count(line: &[u8]) -> &[u8] {
    // The escape that ends the last message's colour comes after its line break.
    let mut rest = line;
    while let Some(after) = rest.strip_prefix(b"\x1b[0m") {
        rest = after;
    }
    let is_count = match rest.splitn(3, |&byte| byte == b' ').collect::<Vec<_>>()[..] {
        [[b'1'..=b'9', ..], b"warning" | b"warnings" | b"error" | b"errors", end] => {
            end.starts_with(b"generated") || end.starts_with(b"and ")
        }
        _ => false,
    };
    if is_count { &line[..line.len() - rest.len()] } else { line }
}
