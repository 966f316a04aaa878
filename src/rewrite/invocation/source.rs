//! The language of each input, from its ending, from `-x`, and from the driver's own rules.

use crate::rewrite::argument::{Arg, Role, Switch, extension};
use crate::rewrite::driver::{Compiler, Seen};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Hip,
    Cuda,
    /// C, C++ or Objective-C.
    Host,
    /// A header to precompile, which needs no `-c`.
    Header,
}

/// An input that the C-family front end compiles.
pub struct Source<'a> {
    pub path: &'a [u8],
    pub language: Language,
    /// Flags for the preprocessor would be unused.
    pub is_preprocessed: bool,
    /// The driver can see that this is HIP, without looking inside a response file.
    pub driver_knows_it_is_hip: bool,
}

fn by_language(name: &[u8]) -> Option<Language> {
    Some(match name {
        b"hip" | b"hip-cpp-output" => Language::Hip,
        b"cuda" | b"cu" | b"cuda-cpp-output" => Language::Cuda,
        b"c" | b"c++" | b"cpp-output" | b"c++-cpp-output" | b"c++-module" => Language::Host,
        b"objective-c" | b"objective-c++" => Language::Host,
        _ if name.ends_with(b"-header") => Language::Header,
        _ => return None,
    })
}

/// Whether `-xNAME` names a language.
pub fn is_language(name: &[u8]) -> bool {
    by_language(name).is_some()
        || matches!(name, b"none" | b"assembler" | b"assembler-with-cpp" | b"ir" | b"cl" | b"f77" | b"f95")
}

fn by_extension(path: &[u8]) -> Option<Language> {
    Some(match extension(path) {
        b"hip" | b"hipi" => Language::Hip,
        b"cu" | b"cui" => Language::Cuda,
        b"c" | b"cc" | b"cp" | b"cpp" | b"cxx" | b"c++" | b"C" | b"CC" | b"CPP" | b"CXX" | b"C++" => {
            Language::Host
        }
        b"i" | b"ii" | b"m" | b"mm" | b"M" | b"cppm" | b"ccm" | b"cxxm" | b"c++m" => Language::Host,
        b"h" | b"hh" | b"hpp" | b"hxx" | b"H" => Language::Header,
        _ if path == b"-" => Language::Host,
        _ => return None,
    })
}

pub fn sources<'a>(compiler: &Compiler, args: &[&'a Arg]) -> Vec<Source<'a>> {
    let mut sources = Vec::new();
    let mut language: Option<&Arg> = None;
    let mut seen = Seen::default();
    let has_stdpar = args.iter().any(|arg| arg.role == Role::On(Switch::StdPar));
    for &arg in args {
        match arg.role {
            Role::Language => {
                seen.language |= arg.is_visible();
                language = Some(arg).filter(|arg| arg.value() != b"none");
            }
            Role::OffloadTriples => {
                seen.openmp_targets |= arg.is_visible() && arg.flag().starts_with(b"-fopenmp")
            }
            Role::Input => {
                let path = arg.value();
                let guessed = arg.is_visible() && compiler.driver.takes_for_hip(path, seen);
                let kind = match language {
                    _ if guessed => Some(Language::Hip),
                    Some(language) => by_language(language.value()),
                    None => by_extension(path),
                };
                let kind =
                    kind.map(|kind| if has_stdpar && kind == Language::Host { Language::Hip } else { kind });
                let driver_knows_it_is_hip =
                    guessed || language.is_some_and(|x| x.is_visible() && x.value() == b"hip");
                let is_preprocessed = !guessed
                    && match language {
                        Some(language) => language.value().ends_with(b"cpp-output"),
                        None => matches!(extension(path), b"i" | b"ii" | b"hipi" | b"cui"),
                    };
                sources.extend(kind.map(|kind| Source {
                    path,
                    language: kind,
                    is_preprocessed,
                    driver_knows_it_is_hip,
                }));
            }
            _ => {}
        }
    }
    sources
}
