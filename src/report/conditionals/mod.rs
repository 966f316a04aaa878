//! Finds `#if` chains that test a chip's macro and so silently miss the chip's generic target.
//!
//! Under `gfx12-generic` the compiler defines `__gfx12_generic__` and `__GFX12__`, but neither
//! `__gfx1200__` nor `__gfx1201__`.

mod condition;
mod directives;

use anyhow::{Result, ensure};

use crate::rewrite::arch::amd;
use condition::Condition;
use directives::{Directive, Keyword};

pub use directives::MARK;

const MAX_NESTING: usize = 4096;

/// A generic target's macros.
pub struct Generic {
    pub name: &'static str,
    pub own: String,
    family: String,
    members: Vec<String>,
}

impl Generic {
    pub fn new(name: &'static str) -> Self {
        Self {
            name,
            own: format!("__{}__", name.replace('-', "_")),
            family: format!("__GFX{}__", amd::generation(name).unwrap_or_default()),
            members: amd::members(name).map(|chip| format!("__{chip}__")).collect(),
        }
    }

    /// Whether a macro is defined in the device pass for `target`, which is this generic's macro or a
    /// member's. `None` if that is not known.
    fn defines(&self, target: &str, name: &str) -> Option<bool> {
        let stem = name.strip_prefix("__").and_then(|name| name.strip_suffix("__"))?;
        let is_family = stem.strip_prefix("GFX").is_some_and(|major| major.parse::<u8>().is_ok());
        match stem {
            "AMDGCN" | "AMDGPU" => Some(true),
            _ if is_family => Some(name == self.family),
            _ if stem.starts_with("gfx") && amd::is_processor(&stem.replace('_', "-")) => {
                Some(name == target)
            }
            _ => None,
        }
    }
}

/// A chain that a generic target misses.
pub struct Missed<'a> {
    pub line: usize,
    pub generic: &'a Generic,
    /// The members' macros that the chain tests.
    pub tested: Vec<&'a str>,
    /// One test names every member alike, so its code is right for the generic target too.
    pub covers_family: bool,
    pub taken: Taken,
}

/// The branch of a chain that a generic target takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Taken {
    #[default]
    None,
    Line(usize),
    /// Other macros decide, from this line on.
    PerhapsLine(usize),
}

/// One open `#if` chain, as one generic target's compile sees it.
#[derive(Clone, Default)]
struct Chain<'a> {
    /// The current branch may be compiled.
    is_live: bool,
    /// A later branch may be.
    is_open: bool,
    /// The chain names the generic target or its family, or is marked as intended.
    is_covered: bool,
    first_line: usize,
    tested: Vec<&'a str>,
    covers_family: bool,
    taken: Taken,
}

/// One open `#if` chain, for each generic target.
type Level<'a> = Vec<Chain<'a>>;

pub fn check<'a>(source: &[u8], generics: &'a [Generic]) -> Result<Vec<Missed<'a>>> {
    let mut findings = Vec::new();
    if memchr::memmem::find(source, b"__gfx").is_none() {
        return Ok(findings);
    }
    let mut open: Vec<Level> = Vec::new();
    for directive in directives::read(source) {
        match directive.keyword {
            Keyword::If => {
                ensure!(
                    open.len() < MAX_NESTING,
                    "line {}: #if nests more than {MAX_NESTING} deep",
                    directive.line
                );
                open.push(inside(open.last(), generics.len()));
            }
            Keyword::Else => {}
            Keyword::End => {
                findings.extend(open.pop().into_iter().flat_map(|level| missed(level, generics)));
                continue;
            }
        }
        let Some(level) = open.last_mut() else { continue };
        let condition = Condition::new(&directive.condition);
        for (chain, generic) in level.iter_mut().zip(generics) {
            chain.enter_branch(generic, &directive, &condition);
        }
    }
    findings.extend(open.into_iter().flat_map(|level| missed(level, generics)));
    findings.sort_by_key(|missed| missed.line);
    Ok(findings)
}

fn inside<'a>(outer: Option<&Level>, generics: usize) -> Level<'a> {
    let chain =
        |index: usize| Chain { is_open: outer.is_none_or(|outer| outer[index].is_live), ..Chain::default() };
    (0..generics).map(chain).collect()
}

fn missed<'a>(level: Level<'a>, generics: &'a [Generic]) -> impl Iterator<Item = Missed<'a>> {
    let chains =
        level.into_iter().zip(generics).filter(|(chain, _)| !chain.is_covered && !chain.tested.is_empty());
    chains.map(|(Chain { first_line: line, tested, covers_family, taken, .. }, generic)| Missed {
        line,
        generic,
        tested,
        covers_family,
        taken,
    })
}

impl<'a> Chain<'a> {
    fn enter_branch(&mut self, generic: &'a Generic, directive: &Directive, condition: &Condition) {
        self.is_covered |=
            directive.is_intended || condition.names(&generic.own) || condition.names(&generic.family);
        if !self.is_open {
            self.is_live = false;
            return;
        }
        let value = |target: &str| condition.value(&|name| generic.defines(target, name));
        let under_generic = value(&generic.own);
        // A test that comes out the same either way is not missed.
        let is_missed = |member: &&String| {
            condition.names(member) && (under_generic.is_none() || value(member) != under_generic)
        };
        let missed: Vec<&str> = generic.members.iter().filter(is_missed).map(String::as_str).collect();
        if self.tested.is_empty() && !missed.is_empty() {
            self.first_line = directive.line;
            // In `A || (B && X)`, the two members are not treated alike.
            self.covers_family = missed.len() == generic.members.len()
                && missed.iter().all(|member| value(member) == value(missed[0]));
        }
        let new: Vec<&str> = missed.into_iter().filter(|member| !self.tested.contains(member)).collect();
        self.tested.extend(new);
        self.advance(under_generic, directive.line);
    }

    /// Moves on to a branch whose condition has this value, if that is known.
    fn advance(&mut self, value: Option<bool>, line: usize) {
        self.is_live = self.is_open && value != Some(false);
        self.is_open &= value != Some(true);
        if self.is_live && self.taken == Taken::None {
            self.taken = if self.is_open { Taken::PerhapsLine(line) } else { Taken::Line(line) };
        }
    }
}
