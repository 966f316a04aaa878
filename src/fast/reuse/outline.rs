//! What is kept of a target's last code, so that `why` can say how the next differs. It decides no hit.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use memchr::memmem;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use serde::{Deserialize, Serialize};

use crate::base::cache::Key;
use crate::base::text::first_few;
use crate::fast::relocate::bitcode::Digest;
use crate::fast::relocate::elf::Elf;

#[derive(Default, Serialize, Deserialize)]
pub struct Outline {
    /// A digest of each function's machine code, by its symbol. Bitcode has none.
    functions: BTreeMap<String, String>,
    unit_ids: BTreeSet<String>,
    /// A digest of the bitcode without its integer constants.
    shape: String,
    integers: Vec<u64>,
    lines: Vec<u64>,
}

impl Outline {
    /// `digests` are those of the bitcode that the `code` was made from.
    pub fn new(code: &[u8], digests: &[Digest]) -> Self {
        const UNIT_ID: &[u8] = b"__hip_cuid_";
        let unit_id = |start: usize| {
            let digits =
                code[start + UNIT_ID.len()..].iter().take(12).take_while(|byte| byte.is_ascii_hexdigit());
            digits.map(|&digit| char::from(digit)).collect()
        };
        Self {
            functions: Elf::parse(code).map(|elf| functions(&elf)).unwrap_or_default(),
            unit_ids: memmem::find_iter(code, UNIT_ID).map(unit_id).collect(),
            shape: digests.iter().map(|digest| digest.shape.as_str()).collect(),
            integers: digests.iter().flat_map(|digest| &digest.integers).copied().collect(),
            lines: digests.iter().flat_map(|digest| &digest.positions.lines).map(|line| line.1).collect(),
        }
    }

    /// The end of the sentence "the device code changed".
    pub fn change_since(&self, last: &Self) -> String {
        let is_changed = |symbol: &&String| self.functions.get(*symbol) != last.functions.get(*symbol);
        let symbols: BTreeSet<&String> =
            self.functions.keys().chain(last.functions.keys()).filter(is_changed).collect();
        let names: BTreeSet<String> = symbols.into_iter().map(|symbol| demangle(symbol)).collect();
        let place = if names.is_empty() { String::new() } else { format!(" in {}", first_few(&names)) };
        if self.has_only_moved_lines(last) {
            format!("{place}: only a line number in the code has moved, such as an assert's")
        } else if names.is_empty() && self.unit_ids != last.unit_ids {
            ": it holds the unit id, which the driver makes from the whole command".to_owned()
        } else {
            place
        }
    }

    fn has_only_moved_lines(&self, last: &Self) -> bool {
        // Bitcode keeps an integer's sign in its lowest bit.
        let moves: HashSet<_> =
            last.lines.iter().zip(&self.lines).map(|(old, new)| (old << 1, new << 1)).collect();
        let mut changes = last.integers.iter().zip(&self.integers).filter(|(old, new)| old != new).peekable();
        self.shape == last.shape
            && changes.peek().is_some()
            && changes.all(|(&old, &new)| moves.contains(&(old, new)))
    }
}

fn functions(elf: &Elf) -> BTreeMap<String, String> {
    let function = |symbol: object::read::elf::ElfSymbol64<_>| {
        let section = elf.section_by_index(symbol.section_index()?).ok()?;
        let code = section.data_range(symbol.address(), symbol.size()).ok()??;
        Some((symbol.name().ok()?.to_owned(), Key::new("splitcc function").bytes(code).finish()))
    };
    elf.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text).filter_map(function).collect()
}

/// A function's name, without its parameters or template arguments.
fn demangle(symbol: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let name =
        cpp_demangle::Symbol::new(symbol).ok().and_then(|name| name.demangle_with_options(&options).ok());
    name.as_deref().unwrap_or(symbol).split('<').next().unwrap_or_default().to_owned()
}
