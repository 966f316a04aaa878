//! Finds the device variables that headers declare.
//!
//! clang notes which device variables host code uses, as `hipMemcpyToSymbol` does, and a precompiled header
//! does not save that note. A `static` variable would then be hidden from the host, so that kernels never
//! saw its new value, and an `inline` one would never be registered.

use std::collections::{HashMap, HashSet};

use aho_corasick::AhoCorasick;
use anyhow::{Result, ensure};
use memchr::memmem;

use super::hazards::Header;
use super::text;

/// The words that mark something as the device's have one of these in them.
const MARKS: [&[u8]; 2] = [b"device", b"constant"];

/// The macros that mark something as the device's: whether each takes arguments, and its body.
type Macros = HashMap<Vec<u8>, (bool, Vec<u8>)>;

/// Fails if one of the user's headers has an inline device variable, or if one of the variables that are
/// `used_by_host`, given by their qualified names, may be a device variable that is private to its source.
pub fn check(headers: &[Header], used_by_host: &[String]) -> Result<()> {
    let is_relevant = |header: &&Header| !header.is_system || !used_by_host.is_empty();
    if !headers.iter().any(|header| is_relevant(&header)) {
        return Ok(());
    }
    let macros = marking_macros(headers)?;
    let literal =
        ["__device__", "__constant__", "(device", "(constant", " device)", " constant)"].map(str::as_bytes);
    let finder = AhoCorasick::new(macros.keys().map(Vec::as_slice).chain(literal))?;
    let mut found = Declared::default();
    for header in headers.iter().filter(is_relevant) {
        let text = header.text();
        if finder.is_match(&text) {
            let has_inline = found.add(&text::without_directives(&text), &macros);
            let name = header.path.display();
            ensure!(
                header.is_system || !has_inline,
                "{name} has an inline device variable, which a precompiled header may hide from the host"
            );
        }
    }
    for name in used_by_host {
        let (scope, last) = name.rsplit_once("::").unwrap_or(("", name));
        let is_private = match name.contains("(anonymous") {
            true => found.private.contains(last.as_bytes()) || found.others.contains(last.as_bytes()),
            false => found.private.contains(last.as_bytes()) && !is_class(scope, headers),
        };
        ensure!(!is_private, "a precompiled header would hide the device variable {name} from the host");
    }
    Ok(())
}

/// A class's static member is not private to its source.
fn is_class(scope: &str, headers: &[Header]) -> bool {
    let name = scope.rsplit("::").next().unwrap_or(scope);
    let is_declared_as = |keyword: &str| {
        let start = format!("{keyword} {name}");
        let declares = |text: Vec<u8>| {
            memmem::find_iter(&text, &start)
                .any(|at| text::tokens(&text[at..]).nth(1) == Some(name.as_bytes()))
        };
        headers.iter().map(Header::text).any(declares)
    };
    scope.ends_with('>')
        || (!name.is_empty()
            && (is_declared_as("struct") || is_declared_as("class"))
            && !is_declared_as("namespace"))
}

fn marking_macros(headers: &[Header]) -> Result<Macros> {
    let mut definitions: Vec<Vec<u8>> = Vec::new();
    for text in headers.iter().map(Header::text) {
        let is_definition = |line: &&[u8]| text::tokens(line).nth(1) == Some(b"define");
        definitions.extend(text::directives(&text).filter(is_definition).map(<[u8]>::to_vec));
    }
    // A macro may stand for another that stands for `__device__`.
    let mut macros = Macros::new();
    loop {
        let (known, finder) =
            (macros.len(), AhoCorasick::new(macros.keys().map(Vec::as_slice).chain(MARKS))?);
        for line in definitions.iter().filter(|line| finder.is_match(line)) {
            let tokens: Vec<&[u8]> = text::tokens(line).collect();
            let [_, _, name, rest @ ..] = &tokens[..] else { continue };
            let takes_arguments = memmem::find(line, &[name, &b"("[..]].concat()).is_some();
            let body = rest.splitn(2, |token| takes_arguments && *token == b")").last().unwrap_or_default();
            if (0..body.len()).any(|index| is_mark(body, index) || macros.contains_key(body[index])) {
                macros.entry(name.to_vec()).or_insert((takes_arguments, body.join(&b' ')));
            }
        }
        if macros.len() == known {
            return Ok(macros);
        }
    }
}

fn is_mark(tokens: &[&[u8]], index: usize) -> bool {
    let is_in_attribute =
        || tokens[..index].contains(&&b"__attribute__"[..]) && matches!(tokens[index - 1], b"(" | b",");
    matches!(tokens[index], b"__device__" | b"__constant__")
        || (MARKS.contains(&tokens[index]) && is_in_attribute())
}

/// The names of device variables.
#[derive(Default)]
struct Declared {
    /// Those that are `static` or `const`.
    private: HashSet<Vec<u8>>,
    others: HashSet<Vec<u8>>,
}

impl Declared {
    /// Says whether any variable in the code is inline.
    fn add(&mut self, code: &[u8], macros: &Macros) -> bool {
        let mut expansion = Expansion { macros, tokens: Vec::new(), arguments: Vec::new() };
        expansion.expand(code, 0);
        let (mut start, mut has_inline) = (0, false);
        for statement in expansion.tokens.split(|token| matches!(*token, b";" | b"{" | b"}")) {
            let range = start..start + statement.len() + 1;
            start = range.end;
            let Some(head) = variable_head(statement) else { continue };
            let has = |word: &str| head.contains(&word.as_bytes());
            has_inline |= has("inline") && !has("constexpr");

            // A name ends its declarator, and the next declarator starts after a comma.
            let ended =
                head.windows(2).filter(|pair| matches!(pair[1], b"," | b"__attribute__")).map(|pair| pair[0]);
            let later = statement[head.len()..]
                .windows(2)
                .filter(|pair| matches!(pair[0], b"," | b"*"))
                .map(|pair| pair[1]);
            let given = expansion
                .arguments
                .iter()
                .filter(|(index, _)| range.contains(index))
                .map(|argument| argument.1);
            let names = ended.chain(head.last().copied()).chain(later).chain(given).map(<[u8]>::to_vec);
            let is_private = (has("static") || has("const") || has("constexpr")) && !has("extern");
            if is_private { &mut self.private } else { &mut self.others }.extend(names);
        }
        has_inline
    }
}

/// Code with each marking macro's body in its place.
struct Expansion<'a> {
    macros: &'a Macros,
    tokens: Vec<&'a [u8]>,
    /// Each token of a macro's arguments, which may be a variable's name, with the index of a mark in its body.
    arguments: Vec<(usize, &'a [u8])>,
}

impl<'a> Expansion<'a> {
    fn expand(&mut self, code: &'a [u8], depth: usize) {
        let mut tokens = text::tokens(code);
        while let Some(token) = tokens.next() {
            let may_expand = token.len() > 1 && depth < 6 && self.tokens.len() < 1 << 21;
            let Some((takes_arguments, body)) = may_expand.then(|| self.macros.get(token)).flatten() else {
                self.tokens.push(token);
                continue;
            };
            let (start, given) =
                (self.tokens.len(), if *takes_arguments { bracketed(&mut tokens) } else { Vec::new() });
            self.expand(body, depth + 1);
            let marks =
                (start..self.tokens.len()).filter(|&index| is_mark(&self.tokens[start..], index - start));
            self.arguments.extend(marks.flat_map(|index| given.iter().map(move |&name| (index, name))));
        }
    }
}

/// The tokens up to the bracket that closes the next one.
fn bracketed<'a>(tokens: &mut impl Iterator<Item = &'a [u8]>) -> Vec<&'a [u8]> {
    let mut depth = 0;
    let is_inside = |token: &&[u8]| {
        depth += i32::from(*token == b"(") - i32::from(*token == b")");
        depth > 0
    };
    tokens.take_while(is_inside).collect()
}

/// If a statement declares a device variable, the part of it before any size or initialiser.
fn variable_head<'a, 'b>(statement: &'a [&'b [u8]]) -> Option<&'a [&'b [u8]]> {
    let mark = (0..statement.len()).find(|&index| is_mark(statement, index))?;
    let (mut index, mut angles) = (0, 0);
    while let Some(&token) = statement.get(index) {
        match token {
            b"__attribute__" | b"alignas" | b"__align__" | b"__launch_bounds__" | b"decltype" => {
                index += bracketed(&mut statement[index + 1..].iter().copied()).len() + 1;
            }
            b"operator" => return None,
            b"<" => angles += 1,
            b">" => angles -= 1,
            // A pointer to a function is a variable.
            b"(" if angles <= 0 && statement.get(index + 1) != Some(&&b"*"[..]) => return None,
            b"=" | b"[" | b"(" if angles <= 0 => break,
            _ => {}
        }
        index += 1;
    }
    (mark < index).then(|| &statement[..index.min(statement.len())])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_fine(text: &str, used_by_host: &str) -> bool {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        check(&[Header { path: file.path(), is_system: false }], &[used_by_host.to_owned()]).is_ok()
    }

    #[test]
    fn private_device_variables_are_found_behind_macros() {
        let header = "#define __device__ __attribute__((device))\n#define GPU __device__\n\
            #define TABLE(name) static GPU int name[] = {\nstatic GPU int a = 1, b;\nTABLE(c) 1 };\n\
            static __constant__ void (*d)(int);\n__device__ int shared;\nstruct S { static GPU const int a; };\n\
            static GPU inline int f(int argument) { static int local; }\nstatic int host;\n\
            template <int N = 2> GPU inline Box<N == 2> operator=(int other);\nconst auto lambda = [] GPU (int e) {};";
        for name in ["a", "n::b", "c", "d", "(anonymous namespace)::shared"] {
            assert!(!is_fine(header, name), "{name}");
        }
        for name in ["shared", "S::a", "Box<1>::a", "f", "argument", "local", "host", "other", "lambda", "e"]
        {
            assert!(is_fine(header, name), "{name}");
        }
        assert!(!is_fine("inline __device__ int v;", "other"));
    }
}
