//! Finds `#if` chains that test a chip's macro and so silently miss the chip's generic target.
//!
//! Under `gfx12-generic` the compiler defines `__gfx12_generic__` and `__GFX12__`, but neither
//! `__gfx1200__` nor `__gfx1201__`.

mod condition;
mod directives;

use anyhow::{Result, ensure};

use crate::arch::amd;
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

pub struct Finding<'a> {
    pub line: usize,
    pub generic: &'a Generic,
    /// The members' macros that the chain tests.
    pub tested: Vec<&'a str>,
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
}

pub fn check<'a>(source: &[u8], generics: &'a [Generic]) -> Result<Vec<Finding<'a>>> {
    let mut findings = Vec::new();
    if memchr::memmem::find(source, b"__gfx").is_none() {
        return Ok(findings);
    }
    let mut open: Vec<Vec<Chain>> = Vec::new();
    let mut close = |chains: Vec<Chain<'a>>| {
        let missed = chains
            .into_iter()
            .zip(generics)
            .filter(|(chain, _)| !chain.is_covered && !chain.tested.is_empty());
        findings.extend(missed.map(|(chain, generic)| Finding {
            line: chain.first_line,
            generic,
            tested: chain.tested,
        }));
    };
    for directive in directives::read(source) {
        match directive.keyword {
            Keyword::If => {
                ensure!(
                    open.len() < MAX_NESTING,
                    "line {}: #if nests more than {MAX_NESTING} deep",
                    directive.line
                );
                let is_reached = |index: usize| open.last().is_none_or(|outer| outer[index].is_live);
                open.push(
                    (0..generics.len())
                        .map(|index| Chain { is_open: is_reached(index), ..Chain::default() })
                        .collect(),
                );
            }
            Keyword::Else => {}
            Keyword::End => {
                open.pop().into_iter().for_each(&mut close);
                continue;
            }
        }
        let condition = Condition::new(&directive.condition);
        for (chain, generic) in open.last_mut().into_iter().flatten().zip(generics) {
            enter_branch(chain, generic, &directive, &condition);
        }
    }
    open.into_iter().for_each(close);
    findings.sort_by_key(|finding| finding.line);
    Ok(findings)
}

fn enter_branch<'a>(
    chain: &mut Chain<'a>,
    generic: &'a Generic,
    directive: &Directive,
    condition: &Condition,
) {
    chain.is_covered |=
        directive.is_intended || condition.names(&generic.own) || condition.names(&generic.family);
    if !chain.is_open {
        chain.is_live = false;
        return;
    }
    let value = |target: &str| condition.value(&|name| generic.defines(target, name));
    let under_generic = value(&generic.own);
    for member in generic.members.iter().filter(|member| condition.names(member)) {
        // A test that comes out the same either way is not missed.
        let may_differ = under_generic.is_none() || value(member) != under_generic;
        if may_differ && !chain.tested.contains(&member.as_str()) {
            if chain.tested.is_empty() {
                chain.first_line = directive.line;
            }
            chain.tested.push(member);
        }
    }
    chain.is_live = under_generic != Some(false);
    chain.is_open = under_generic != Some(true);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The line and generic target of each finding.
    fn found(source: &str) -> Vec<(usize, &'static str)> {
        let generics: Vec<Generic> = amd::generics().into_iter().map(Generic::new).collect();
        check(source.as_bytes(), &generics)
            .unwrap()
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
