//! What the store holds for one target: its code, and what is needed to use that code again.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::messages::Messages;
use super::positions;
use crate::bitcode::Positions;
use crate::cache::store::Shelf;
use crate::jobs::fingerprint::{Change, Fingerprint};
use crate::jobs::session::Turn;
use crate::os;

const PURPOSE: &str = "splitcc device code 2";

#[derive(Serialize, Deserialize)]
pub struct About {
    pub positions: Positions,
    /// `None` if the back end had nothing to say, even with every warning on.
    pub messages: Option<Messages>,
    /// The time that a hit saves.
    pub seconds: f64,
}

pub fn save(fingerprint: &Fingerprint, about: &About, output: &Path, turn: &Turn) -> Result<()> {
    turn.session.store()?.put(Shelf::Code, &fingerprint.key(PURPOSE), about, &os::map(output)?);
    Ok(())
}

/// Writes the target's stored code to `output`, with today's `positions` in it, and returns the messages that go
/// with it. An error is the reason for a miss.
pub fn restore(
    fingerprint: &Fingerprint,
    change: Change,
    positions: &Positions,
    are_true: impl Fn(&Messages) -> bool,
    (target, output): (&str, &Path),
    turn: &Turn,
) -> Result<Option<Vec<u8>>> {
    let Some((about, code)) = turn.session.store()?.get::<About>(Shelf::Code, &fingerprint.key(PURPOSE))
    else {
        bail!(change.reason());
    };
    let is_in_place = about.positions.lines == positions.lines;
    let still_hold = |messages: &Messages| are_true(messages) && (is_in_place || messages.text.is_none());
    ensure!(about.messages.as_ref().is_none_or(still_hold), "the back end's messages could be different");
    let code = positions::carry_over(code, &about.positions, positions, target)?;
    os::replace_file(&os::working_folder().join(output), &code)?;
    turn.note_saving(about.seconds);
    Ok(about.messages.and_then(|messages| messages.text))
}
