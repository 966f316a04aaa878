//! The launchers of a CMake build. CMake leaves them out of its database, so they come from its build files.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::base::text;

/// Each object's shell command, as far as the compiler at least.
type Commands = HashMap<String, Rc<str>>;

pub enum BuildFiles {
    Ninja(Commands),
    /// Each target's `build.make`, read when it is first needed.
    Make(RefCell<HashMap<PathBuf, Commands>>),
}

impl BuildFiles {
    /// `None` if this is no CMake build folder.
    pub fn read(folder: &Path) -> Option<Self> {
        folder.join("CMakeCache.txt").is_file().then_some(())?;
        let impls =
            fs::read_dir(folder.join("CMakeFiles")).into_iter().flatten().flatten().map(|entry| entry.path());
        let impls = impls.filter(|path| text::file_name(path.as_os_str()).starts_with("impl-"));
        let files =
            [folder.join("CMakeFiles/rules.ninja"), folder.join("build.ninja")].into_iter().chain(impls);
        let ninja: String = files.map(|path| read_text(&path)).collect();
        Some(if ninja.is_empty() {
            Self::Make(RefCell::default())
        } else {
            Self::Ninja(ninja_commands(&ninja))
        })
    }

    /// The words before the compiler, in the command that makes this entry's object.
    pub fn launcher(&self, directory: &Path, words: &[String]) -> Option<Vec<String>> {
        let object = &words.windows(2).rfind(|pair| pair[0] == "-o")?[1];
        let command = match self {
            Self::Ninja(commands) => commands.get(object)?.clone(),
            Self::Make(targets) => {
                let target = Path::new(object)
                    .ancestors()
                    .filter(|path| path.extension().is_some_and(|end| end == "dir"))
                    .last()?;
                let mut targets = targets.borrow_mut();
                targets
                    .entry(directory.join(target).join("build.make"))
                    .or_insert_with_key(|path| make_commands(&read_text(path)))
                    .get(object)?
                    .clone()
            }
        };
        let all = shell_words::split(&command).ok()?;
        let before = &all[..all.iter().position(|word| *word == words[0])?];
        let before = before.rsplit(|word| word == "&&").next()?;
        // With clang-tidy and the like, CMake runs the launcher by itself.
        Some(match before.iter().position(|word| word == "__run_co_compile") {
            Some(at) => {
                let list =
                    before.iter().find_map(|word| word.strip_prefix("--launcher=")).unwrap_or_default();
                before[..at.saturating_sub(2)]
                    .iter()
                    .cloned()
                    .chain(list.split_terminator(';').map(Into::into))
                    .collect()
            }
            None => before.to_vec(),
        })
    }
}

fn read_text(path: &Path) -> String {
    text::decode(&fs::read(path).unwrap_or_default()).into_owned()
}

fn make_commands(text: &str) -> Commands {
    let lines = text.lines().filter(|line| line.starts_with('\t') && line.contains(" -c "));
    let command = |line: &str| {
        let line = line.replace("$$", "$");
        let words = shell_words::split(&line).ok()?;
        Some((words.windows(2).rfind(|pair| pair[0] == "-o")?[1].clone(), line.into()))
    };
    lines.filter_map(command).collect()
}

/// The launcher is in a rule's command or, in newer CMake, in variables of each build statement.
fn ninja_commands(text: &str) -> Commands {
    let mut rules: HashMap<&str, &str> = HashMap::new();
    let mut commands = Commands::new();
    let mut lines = text.lines().peekable();
    while let Some(line) = lines.next() {
        let body: Vec<&str> = std::iter::from_fn(|| lines.next_if(|line| line.starts_with(' '))).collect();
        let value = |name: &str| {
            body.iter()
                .find_map(|line| line.trim_start().strip_prefix(name)?.strip_prefix(" = "))
                .unwrap_or_default()
        };
        if let Some(name) = line.strip_prefix("rule ") {
            rules.insert(name, value("command"));
        } else if let Some((outputs, rest)) =
            line.strip_prefix("build ").and_then(|line| line.split_once(": "))
            && let Some(rule) =
                rules.get(rest.split(' ').next().unwrap_or_default()).filter(|_| rest.contains("_COMPILER__"))
        {
            let unescape = |text: &str| text.replace("$ ", " ").replace("$:", ":").replace("$$", "$");
            let command =
                rule.replace("${LAUNCHER}", value("LAUNCHER")).replace("${CODE_CHECK}", value("CODE_CHECK"));
            commands
                .insert(unescape(outputs.split(" | ").next().unwrap_or(outputs)), unescape(&command).into());
        }
    }
    commands
}
