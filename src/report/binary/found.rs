//! The GPU code that a file was found to hold.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use crate::base::settings::DebugInfo;

/// The most different combinations of targets that one file's units may have.
const MAX_GROUPS: usize = 4096;

/// Code for one target.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Image {
    pub target: String,
    pub state: State,
    /// `None` where its format does not show this.
    pub debug: Option<DebugInfo>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Code,
    /// It holds no code, as after a link for a target that its objects lack.
    Empty,
    /// Its format is none that splitcc knows for its target, so nothing can be promised.
    Unknown,
    /// ROCm's kpack has moved the code to an archive of its own.
    External,
}

/// A format that is newer than this splitcc. Unlike any other error, it does not mean damage.
#[derive(Debug)]
pub struct TooNew(pub String);

impl std::fmt::Display for TooNew {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} is unknown to this splitcc; a newer release may read it", self.0)
    }
}

/// The units that have the same images. A unit is one source file's code, or one device link's.
#[derive(Debug, Default)]
pub struct UnitGroup {
    pub units: usize,
    /// The first few archive members that such units are in.
    pub members: Vec<String>,
}

/// A file's GPU code, in totals, so that the memory for it does not grow with the file.
#[derive(Debug, Default)]
pub struct Contents {
    pub groups: BTreeMap<Vec<Image>, UnitGroup>,
    /// Bytes for each target, after decompression.
    pub sizes: BTreeMap<String, u64>,
}

impl Contents {
    pub fn add(&mut self, unit: Vec<(Image, u64)>, member: Option<&str>) -> Result<()> {
        if unit.is_empty() {
            return Ok(());
        }
        let mut images = Vec::new();
        for (image, size) in unit {
            let total = self.sizes.entry(image.target.clone()).or_default();
            *total = total.saturating_add(size);
            images.push(image);
        }
        // Of two images for one target, the worse stays.
        images.sort_by(|left, right| (&left.target, right.state).cmp(&(&right.target, left.state)));
        images.dedup_by(|later, first| later.target == first.target);
        let group = self.groups.entry(images).or_default();
        group.units += 1;
        if group.members.len() < 3 {
            group.members.extend(member.map(str::to_owned));
        }
        ensure!(
            self.groups.len().max(self.sizes.len()) <= MAX_GROUPS,
            "more than {MAX_GROUPS} different sets of targets, which no real build has"
        );
        Ok(())
    }

    pub fn units(&self) -> usize {
        self.units_where(|_| true).units
    }

    /// The units whose images pass a test.
    pub fn units_where(&self, test: impl Fn(&[Image]) -> bool) -> UnitGroup {
        let mut all = UnitGroup::default();
        for (_, group) in self.groups.iter().filter(|(images, _)| test(images)) {
            all.units += group.units;
            all.members.extend(group.members.iter().take(3 - all.members.len()).cloned());
        }
        all
    }
}
