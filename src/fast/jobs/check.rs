//! `--check`: has the driver build the command too, compares the two results, and keeps the driver's.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use memchr::memmem;
use object::{Object, ObjectSection};

use super::children::Output;
use super::failure;
use super::session::Session;
use super::threads::lock;
use crate::base::bitstream::{MAGIC, leading_stream};
use crate::base::cache::Key;
use crate::base::os;
use crate::base::text::{list, sentence_list};
use crate::fast::relocate::bitcode;
use crate::fast::relocate::elf::Elf;
use crate::rewrite::launch::CommandLine;

/// One way's result.
struct Built {
    output: Output,
    /// Each of the command's files, if it has succeeded.
    files: Vec<Option<Vec<u8>>>,
}

impl Built {
    fn new(output: Output, paths: &[PathBuf]) -> Self {
        let files = paths.iter().map(|path| fs::read(path).ok().filter(|_| output.succeeded())).collect();
        Self { output, files }
    }

    fn save(&self, paths: &[PathBuf], folder: &Path) -> Result<()> {
        os::make_private_folders(folder)?;
        fs::write(folder.join("messages.txt"), [&self.output.stdout[..], &self.output.stderr].concat())?;
        for (path, contents) in paths.iter().zip(&self.files) {
            if let Some((name, contents)) = path.file_name().zip(contents.as_ref()) {
                fs::write(folder.join(name), contents)?;
            }
        }
        Ok(())
    }
}

/// splitcc's own jobs have ended with this `code`, and nothing has been printed. Returns the driver's output, and
/// the text of a warning if the two differ. Both are then kept in a folder inside `checks`.
pub fn against_driver(
    code: u8,
    command: &CommandLine,
    checks: &Path,
    session: &Session,
) -> Result<(Output, Option<String>)> {
    let paths = Vec::from_iter(lock(&session.users_files).clone());
    let fast = Built::new(Output { code: code.into(), ..session.transcript.take_held() }, &paths);
    for path in paths.iter().filter(|_| fast.output.succeeded()) {
        os::remove_if_there(path)?;
    }
    let plain = Built::new(failure::hand_back(command, session)?, &paths);
    let differences = differences(&fast, &plain, &paths, session.settings.is_link);
    if differences.is_empty() {
        return Ok((plain.output, None));
    }

    let folder =
        checks.join(&Key::new("splitcc check").word(os::working_folder()).words(&paths).finish()[..12]);
    let _ = fs::remove_dir_all(&folder);
    let saved = fast.save(&paths, &folder.join("fast")).and(plain.save(&paths, &folder.join("plain")));
    let place = match saved {
        Ok(()) => format!("both results are in {}", folder.display()),
        Err(cause) => format!("the two could not be kept in {} ({cause})", folder.display()),
    };
    let settings = &session.settings;
    let subject = if settings.sources.is_empty() { list(&settings.output) } else { list(&settings.sources) };
    let warning = format!(
        "{subject}: the fast build and the plain one differ in {}; the build goes on with the plain one, and {place}",
        sentence_list(differences)
    );
    Ok((plain.output, Some(warning)))
}

fn differences(fast: &Built, plain: &Built, paths: &[PathBuf], is_link: bool) -> Vec<String> {
    if fast.output.code != plain.output.code {
        return vec!["their exit status".to_owned()];
    }
    let messages = |output: &Output| {
        [&output.stdout, &output.stderr].map(|text| without_temporary_names(text).join(&b' '))
    };
    let mut found = Vec::from_iter(
        (messages(&fast.output) != messages(&plain.output)).then(|| "their messages".to_owned()),
    );
    for (path, (fast, plain)) in paths.iter().zip(fast.files.iter().zip(&plain.files)) {
        let parts = |file: &Option<Vec<u8>>| file.as_deref().map(|file| repeatable_parts(file, is_link));
        let may_vary = is_link || fast.as_ref().is_some_and(|file| memmem::find(file, MAGIC).is_some());
        if fast != plain && !(may_vary && parts(fast) == parts(plain)) {
            found.push(path.display().to_string());
        }
    }
    found
}

/// A linker names the driver's temporary files, which are new in each run.
fn without_temporary_names(text: &[u8]) -> Vec<&[u8]> {
    let temporary = std::env::temp_dir();
    let is_temporary = |word: &[u8]| {
        memmem::find(word, temporary.as_os_str().as_encoded_bytes()).is_some()
            && memmem::find(word, b".o").is_some()
    };
    text.split(|&byte| byte == b' ').filter(|word| !is_temporary(word)).collect()
}

/// A digest of each part of a file that two plain builds have in common. Bitcode counts without the places of its
/// `asm` statements. A linked file counts without its table of symbols, which has temporary names.
fn repeatable_parts(file: &[u8], is_link: bool) -> Vec<String> {
    let digest = |part: &[u8]| {
        let mut key = Key::new("splitcc part");
        let starts = memmem::find_iter(part, MAGIC).filter(|_| memmem::find(part, b"\x7fELF").is_none());
        let modules: Option<Vec<_>> =
            starts.map(|start| bitcode::digest(leading_stream(&part[start..]))).collect();
        let modules = modules.unwrap_or_default();
        for module in &modules {
            key.bytes(module.hash.as_bytes())
                .bytes(&serde_json::to_vec(&module.positions).unwrap_or_default());
        }
        key.bytes(if modules.is_empty() { part } else { &[] }).finish()
    };
    let Ok(elf) = Elf::parse(file) else { return vec![digest(file)] };
    let varies = |name: &str| is_link && [".symtab", ".strtab", ".note.gnu.build-id"].contains(&name);
    let sections = elf.sections().filter(|section| !section.name().is_ok_and(varies));
    sections.map(|section| digest(section.data().unwrap_or_default())).collect()
}
