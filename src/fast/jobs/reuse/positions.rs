//! What the store holds beside device code, and when that still holds.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::messages::{MessageInputs, Messages};
use crate::fast::relocate::bitcode::Positions;
use crate::fast::relocate::positions::rewrite;

/// What the store holds beside one target's code.
#[derive(Serialize, Deserialize)]
pub struct StoredCode {
    pub positions: Positions,
    /// `None` if the back end had nothing to say, even with every warning on.
    pub messages: Option<Messages>,
}

impl StoredCode {
    /// The code with today's `positions` in it, and its messages if the back end had any. An error says why
    /// those would not be exactly the compiler's.
    pub fn carry_over(
        self,
        code: Vec<u8>,
        positions: &Positions,
        inputs: Result<MessageInputs>,
        _chip: &str,
    ) -> Result<(Vec<u8>, Option<Vec<u8>>)> {
        if let Some(messages) = &self.messages {
            let is_in_place = messages.text.is_none() || self.positions.lines == positions.lines;
            ensure!(is_in_place && messages.hold_for(&inputs?), "the back end's messages could be different");
        }
        Ok((rewrite(code, &self.positions, positions)?, self.messages.and_then(|messages| messages.text)))
    }
}
