//! Finds `#if` chains that test a chip's macro and so silently miss the chip's generic target.
//!
//! Under `gfx12-generic` the compiler defines `__gfx12_generic__` and `__GFX12__`, but neither
//! `__gfx1200__` nor `__gfx1201__`.
//!
//! It also finds classes whose members depend on `__OPTIMIZE__`, which differs between host and device.

mod classes;
mod condition;
mod directives;

use anyhow::{Result, ensure};

use crate::rewrite::arch::amd;
use condition::Condition;
use directives::{Directive, Keyword};

pub use directives::MARK;

const OPTIMIZE: &str = "__OPTIMIZE__";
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

#[derive(Default)]
pub struct Findings<'a> {
    pub missed: Vec<Missed<'a>>,
    /// The lines where a class's members depend on `__OPTIMIZE__`.
    pub layouts: Vec<usize>,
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

/// One open `#if` chain.
struct Level<'a> {
    /// As any compile sees it.
    for_any: Chain<'a>,
    for_generics: Vec<Chain<'a>>,
}

pub fn check<'a>(source: &[u8], generics: &'a [Generic]) -> Result<Findings<'a>> {
    let mut findings = Findings::default();
    let mentions = |text: &str| memchr::memmem::find(source, text.as_bytes()).is_some();
    let mentions_optimize = mentions(OPTIMIZE);
    if !mentions_optimize && !mentions("__gfx") {
        return Ok(findings);
    }
    let mut open: Vec<Level> = Vec::new();
    for directive in directives::read(source, mentions_optimize) {
        match directive.keyword {
            Keyword::If => {
                ensure!(
                    open.len() < MAX_NESTING,
                    "line {}: #if nests more than {MAX_NESTING} deep",
                    directive.line
                );
                open.push(Level::inside(open.last(), generics.len()));
            }
            Keyword::Else => {}
            Keyword::End => {
                findings.missed.extend(open.pop().into_iter().flat_map(|level| level.missed(generics)));
                continue;
            }
        }
        let Some(level) = open.last_mut() else { continue };
        let condition = Condition::new(&directive.condition);
        level.for_any.is_covered |= directive.is_intended;
        if level.for_any.is_open
            && !level.for_any.is_covered
            && directive.is_in_class
            && condition.names(OPTIMIZE)
        {
            findings.layouts.push(directive.line);
        }
        level.for_any.advance(condition.value(&|_| None), directive.line);
        for (chain, generic) in level.for_generics.iter_mut().zip(generics) {
            chain.enter_branch(generic, &directive, &condition);
        }
    }
    findings.missed.extend(open.into_iter().flat_map(|level| level.missed(generics)));
    findings.missed.sort_by_key(|missed| missed.line);
    Ok(findings)
}

impl<'a> Level<'a> {
    fn inside(outer: Option<&Self>, generics: usize) -> Self {
        let chain = |outer: Option<&Chain>| Chain {
            is_open: outer.is_none_or(|outer| outer.is_live),
            ..Chain::default()
        };
        Self {
            for_any: chain(outer.map(|outer| &outer.for_any)),
            for_generics: (0..generics)
                .map(|index| chain(outer.map(|outer| &outer.for_generics[index])))
                .collect(),
        }
    }

    fn missed(self, generics: &'a [Generic]) -> impl Iterator<Item = Missed<'a>> {
        let chains = self
            .for_generics
            .into_iter()
            .zip(generics)
            .filter(|(chain, _)| !chain.is_covered && !chain.tested.is_empty());
        chains.map(|(Chain { first_line, tested, covers_family, taken, .. }, generic)| Missed {
            line: first_line,
            generic,
            tested,
            covers_family,
            taken,
        })
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The line and generic target of each finding.
    fn found(source: &str) -> Vec<(usize, &'static str)> {
        let generics: Vec<Generic> = amd::generics().into_iter().map(Generic::new).collect();
        check(source.as_bytes(), &generics)
            .unwrap()
            .missed
            .iter()
            .map(|found| (found.line, found.generic.name))
            .collect()
    }

    #[test]
    fn reports_a_chain_that_misses_the_generic_target() {
        for (line, source) in [
            (1, "#if defined(__gfx1200__) || defined(__gfx1201__)\n#else\n#endif"),
            (1, "#ifdef __gfx1200__\n#endif"),
            (1, "#ifndef __gfx1200__\n#endif"),
            (1, "#if !defined __gfx1200__ && !(__gfx1201__)\n#endif"),
            (1, "#if __gfx1200__ == 1\n#endif"),
            (2, "#if A\n#elifdef __gfx1201__\n#elif __gfx1200__\n#endif"),
            (2, "x\r\n /* c */ #  if A || \\\r\n defined(__gfx1200__)\r\n#endif"),
            (2, "x\r#if __gfx1200__\r#endif"),
            (1, "#if A /* \n */ || __gfx1200__\n#endif"),
            (1, "#if __gfx1200__ // || __GFX12__\n#endif"),
            (1, "#if __gfx1200__ || __GFX11__\n#endif"),
            (1, "#if __gfx1200__\n#if __GFX12__\n#endif\n#endif"),
            (1, "#if __gfx1200__ || __gfx1201__\n#if __gfx1200__\n#endif\n#endif"),
            (2, "#ifdef __GFX12__\n#ifdef __gfx1200__\n#endif\n#endif"),
            (3, "#if 0\n#else\n#ifdef __gfx1200__\n#endif\n#endif"),
            (2, "int a = 1'000; char c = '\"'; auto s = \"/*\";\n#ifdef __gfx1200__\n#endif"),
            (2, "#error don't\n#ifdef __gfx1200__"),
            (2, "#if A // splitcc: intended\n#ifdef __gfx1200__\n#endif\n#endif"),
        ] {
            assert_eq!(found(source), [(line, "gfx12-generic")], "{source:?}");
        }
    }

    #[test]
    fn only_a_test_of_the_whole_family_may_be_widened() {
        let generics = [Generic::new("gfx12-generic")];
        for (source, wanted) in [
            ("#if __gfx1200__ || __gfx1201__\n#else\n#endif", (true, Taken::Line(2))),
            ("#if A && (__gfx1200__ || __gfx1201__)\n#endif", (true, Taken::None)),
            ("#if __gfx1200__\n#elif A\n#else\n#endif", (false, Taken::PerhapsLine(2))),
            ("#if __gfx1200__\n#elif __gfx1201__\n#endif", (false, Taken::None)),
            ("#if __gfx1200__ || (__gfx1201__ && A)\n#endif", (false, Taken::None)),
            ("#ifndef __gfx1200__\n#endif", (false, Taken::Line(1))),
        ] {
            let missed = &check(source.as_bytes(), &generics).unwrap().missed[0];
            assert_eq!((missed.covers_family, missed.taken), wanted, "{source:?}");
        }
    }

    #[test]
    fn optimize_is_reported_only_among_a_classs_members() {
        for (before, wanted) in [
            ("struct A {", true),
            (
                "template <class T, int N = 1> class alignas(8) A final : public B<sizeof(T)>, c::D { void f() {}",
                true,
            ),
            ("void f() { typedef union __attribute__((packed)) { char c = '}';", true),
            ("struct A { void f() {", false),
            ("struct A {};", false),
            ("struct A; namespace n {", false),
            ("enum class E {", false),
            ("struct A* make(struct B b) {", false),
            ("template <class T> void A<T>::f() {", false),
            ("struct A a = {", false),
            ("/* struct A { */", false),
        ] {
            let source = format!("{before}\n#ifndef __OPTIMIZE__\nint a;\n#endif");
            assert_eq!(check(source.as_bytes(), &[]).unwrap().layouts == [2], wanted, "{before}");
        }
        for source in
            ["#if 0\nstruct A {\n#if __OPTIMIZE__\n", "struct A {\n#if __OPTIMIZE__ // splitcc: intended\n"]
        {
            assert_eq!(check(source.as_bytes(), &[]).unwrap().layouts, [0; 0]);
        }
    }

    #[test]
    fn each_generic_target_is_judged_alone() {
        let source = "#if __gfx1100__ || __gfx1030__ || __gfx1200__ || __gfx11_generic__\n#endif";
        assert_eq!(found(source), [(1, "gfx10-3-generic"), (1, "gfx12-generic")]);
    }

    #[test]
    fn reports_nothing_that_is_right() {
        for source in [
            "#if defined(__gfx1200__) || defined(__gfx12_generic__)\n#endif",
            "#if !defined(__gfx1200__) && !defined(__gfx12_generic__)\n#endif",
            "#if __gfx1200__\n#elif __GFX12__\n#endif",
            "#if __gfx90a__ || __gfx908__\n#endif",
            "#if MY__gfx1200__ || __gfx1200__x\n#endif",
            "// #if __gfx1200__\n",
            "// a \\\n#if __gfx1200__\n",
            "/*\n#if __gfx1200__\n*/",
            "#if A /* __gfx1200__ */\n#endif // __gfx1200__",
            "#ifdef A __gfx1200__\n#endif",
            "auto s = R\"x(\n#if __gfx1200__\n)\"\n#if __gfx1200__\n)x\";",
            "#define A \\\n#if __gfx1200__\n",
            "#if 0\n#if __gfx1200__\n#endif\n#endif",
            "#if 0 && defined(__gfx1200__)\n#endif",
            "#if defined(__AMDGCN__) || defined(__gfx1200__)\n#endif",
            "#ifndef __gfx12_generic__\n#if __gfx1200__\n#endif\n#endif",
            "#ifdef __gfx12_generic__\n#else\n#if __gfx1200__\n#endif\n#endif",
            "#if __gfx1200__ // splitcc: intended\n#elif __gfx1201__\n#endif",
            "/* SPLITCC: Intended, as only this chip has the bug */\n#if __gfx1200__\n#endif",
            "#endif\n#else\n__gfx1200__",
        ] {
            assert_eq!(found(source), [], "{source:?}");
        }
    }
}
