//! Turns a driver's jobs into steps. A job list that is not fully understood is an error.
//!
//! Each toolchain has a reader that says what its jobs are. The files that jobs hand on are all in the
//! scratch folder, so one rule finds them: the first job to name such a file writes it.

mod hip;
mod steps;
mod sycl;

use anyhow::Result;

use super::ask_driver::Listing;
use super::schedule::Step;
use super::session::Session;
use super::work::Work;

pub fn steps(listing: Listing, session: &Session) -> Result<Vec<Step<Work>>> {
    let mut steps = steps::Steps::new(session);
    match session.settings.is_sycl {
        true => sycl::read(listing, &mut steps)?,
        false => hip::read(listing, &mut steps)?,
    }
    Ok(steps.list)
}
