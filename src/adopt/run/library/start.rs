//! Decides what a program that the build starts becomes, and which variables it gets.

use core::ffi::{CStr, c_char, c_int};
use core::ptr::null;

use crate::c::{self, CText, Global};
use crate::protocol::{ASAN_OPTION, INTERCEPTED, NAMES, PASSED, PROGRAM, RUN, is_intercepted};

/// A C string.
pub type Text = *const c_char;
/// An `argv` or an `envp`.
pub type List = *const Text;
/// Calls the real function with a path, its arguments and its variables.
type Start<'a> = &'a dyn Fn(Text, List, List) -> c_int;

#[derive(Clone, Copy, PartialEq)]
pub enum Search {
    No,
    OnPath,
}

/// Copies, since a program may clear its variables, and may even write over them to set its title.
static RUN_FOLDER: Global<CText> = Global::new(CText::new());
static POLICYS_NAMES: Global<CText> = Global::new(CText::new());
static LIBRARY: Global<&CStr> = Global::new(c"");

/// `address` is inside this library.
pub fn remember_run(address: usize) {
    for (copy, name) in [(&RUN_FOLDER, RUN), (&POLICYS_NAMES, NAMES)] {
        copy.set(CText::of(&[c::variable(name).unwrap_or_default().to_bytes()]).unwrap_or(CText::new()));
    }
    let mut info = c::Dl_info { dli_fname: null(), rest: [0; 3] };
    c::dladdr(address, &mut info);
    // SAFETY: the loader keeps the path for as long as the library is loaded.
    LIBRARY.set(unsafe { c::string(info.dli_fname) });
}

/// The run that a new program belongs to, by that program's variables.
struct Run<'a> {
    variables: &'a [Text],
    folder: CText,
    names: CText,
    splitcc: CText,
}

impl<'a> Run<'a> {
    /// `None` once the run has ended, and below a command that splitcc has planned.
    fn of(variables: &'a [Text]) -> Option<Self> {
        // SAFETY: the entries are C strings, as the real function asks too.
        let get = |name| unsafe { c::variable_among(variables, name) };
        let own_or = |name, copy: &Global<CText>| {
            get(name).map_or(Some(copy.get()), |own| CText::of(&[own.to_bytes()]))
        };
        let folder = own_or(RUN, &RUN_FOLDER).filter(|folder| !folder.to_bytes().is_empty())?;
        let splitcc = CText::of(&[folder.to_bytes(), b"/", PROGRAM.as_bytes()])?;
        let is_on = c::is_executable(&splitcc) && get(c"SPLITCC_PLANNED").is_none();
        Some(Self { variables, folder, names: own_or(NAMES, &POLICYS_NAMES)?, splitcc }).filter(|_| is_on)
    }

    fn get(&self, name: &CStr) -> &'a [u8] {
        // SAFETY: as above.
        unsafe { c::variable_among(self.variables, name) }.unwrap_or_default().to_bytes()
    }

    fn wants(&self, path: &CStr) -> bool {
        let text = |bytes| str::from_utf8(bytes).unwrap_or_default();
        let name = path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let passed_id =
            self.get(PASSED).strip_suffix(path.to_bytes()).and_then(|start| start.strip_suffix(b":"));
        is_intercepted(text(name), text(self.names.to_bytes()))
            && passed_id.is_none_or(|id| text(id).parse() != Ok(c::getpid()))
    }

    /// Starts splitcc, with the program's path and arguments.
    fn redirect(&self, path: &CStr, first_word: Text, rest: &[Text], start: Start) -> c_int {
        let own = [self.splitcc.as_ptr(), INTERCEPTED.as_ptr(), path.as_ptr(), first_word];
        with_list(own.len() + rest.len(), own.iter().chain(rest).copied(), &|argv| {
            self.with_variables(true, &|envp| start(own[0], argv, envp))
        })
    }

    /// Calls `start` with the program's variables, and with the run's where it lacks those.
    fn with_variables(&self, can_load_library: bool, start: &dyn Fn(List) -> c_int) -> c_int {
        let library = LIBRARY.get().to_bytes();
        let preloaded = self.get(c"LD_PRELOAD");
        let asan_options = self.get(c"ASAN_OPTIONS");
        let holds =
            |list: &[u8], entry: &[u8]| list.split(|byte| b": ".contains(byte)).any(|other| other == entry);
        let joined = |name: &str, first: &[u8], second: &[u8]| {
            let separator: &[u8] = if first.is_empty() || second.is_empty() { b"" } else { b":" };
            CText::of(&[name.as_bytes(), b"=", first, separator, second])
        };
        let new_preloaded = match (can_load_library, holds(preloaded, library)) {
            (true, false) => joined("LD_PRELOAD", preloaded, library),
            (false, true) => {
                preloaded.strip_suffix(library).and_then(|others| joined("LD_PRELOAD", others, b""))
            }
            _ => None,
        };
        let lacks = |name| self.get(name).is_empty();
        let entries = [
            new_preloaded,
            joined("ASAN_OPTIONS", ASAN_OPTION.as_bytes(), asan_options)
                .filter(|_| !holds(asan_options, ASAN_OPTION.as_bytes())),
            CText::of(&[RUN.to_bytes(), b"=", self.folder.to_bytes()]).filter(|_| lacks(RUN)),
            CText::of(&[NAMES.to_bytes(), b"=", self.names.to_bytes()])
                .filter(|_| lacks(NAMES) && !self.names.to_bytes().is_empty()),
        ];
        let is_replaced = |&old: &Text| {
            // SAFETY: as above.
            let old = unsafe { c::string(old) }.to_bytes();
            let mut names = entries
                .iter()
                .flatten()
                .filter_map(|new| new.to_bytes().split_inclusive(|&byte| byte == b'=').next());
            names.any(|name| old.starts_with(name))
        };
        let added = entries.each_ref().map(|entry| entry.as_ref().map(|entry| entry.as_ptr()));
        let kept = self.variables.iter().filter(|old| !is_replaced(old));
        with_list(self.variables.len() + added.len(), kept.chain(added.iter().flatten()).copied(), start)
    }
}

/// Calls `start` with a list of at most `count` items. A long one is in a mapping, which only a `vfork` leaks.
fn with_list(count: usize, items: impl Iterator<Item = Text>, start: &dyn Fn(List) -> c_int) -> c_int {
    let fill_and_start = |list: &mut [Text]| {
        list.iter_mut().zip(items).for_each(|(place, item)| *place = item);
        start(list.as_ptr())
    };
    if count < 512 {
        return fill_and_start(&mut [null(); 512]);
    }
    let size = (count + 1) * size_of::<usize>();
    let address = c::map(size, c::PROT_READ | c::PROT_WRITE, c::MAP_PRIVATE | c::MAP_ANONYMOUS, -1, 0);
    assert!(address != c::MAP_FAILED);
    // SAFETY: the mapping has this size, and is full of null pointers.
    let result = fill_and_start(unsafe { core::slice::from_raw_parts_mut(address as _, count + 1) });
    // SAFETY: the mapping is no longer in use. A call that succeeds leaves `errno` alone.
    unsafe { c::munmap(address, size) };
    result
}

/// The first bytes of the file that the real function will run, with its path.
fn find(search: Search, name: &CStr) -> Option<(CText, [u8; 5])> {
    let read = |path: CText| c::is_executable(&path).then(|| Some((path, c::first_bytes(&path)?)))?;
    if search == Search::No || name.to_bytes().contains(&b'/') {
        return read(CText::of(&[name.to_bytes()])?);
    }
    let mut folders = c::variable(c"PATH").unwrap_or(c"/bin:/usr/bin").to_bytes().split(|&byte| byte == b':');
    folders.find_map(|folder| {
        read(CText::of(&[if folder.is_empty() { b"." } else { folder }, b"/", name.to_bytes()])?)
    })
}

/// Stands in for one call of a function that starts a program.
pub fn program(search: Search, name: Text, argv: List, envp: List, start: Start) -> c_int {
    const ELF_32: [u8; 5] = *b"\x7fELF\x01";
    // SAFETY: the caller has passed a path and two lists, as the real function asks.
    let (path, words, variables) = unsafe { (c::string(name), c::pointers(argv), c::pointers(envp)) };
    let Some(run) = Run::of(variables) else { return start(name, argv, envp) };
    match (find(search, path), words) {
        (Some((path, [b'#', b'!', ..] | [0x7f, b'E', b'L', b'F', _])), [first, rest @ ..])
            if run.wants(&path) =>
        {
            run.redirect(&path, *first, rest, start)
        }
        // The loader of a 32-bit program would complain about the library.
        (found, _) => {
            run.with_variables(found.is_none_or(|found| found.1 != ELF_32), &|envp| start(name, argv, envp))
        }
    }
}

/// Returns only if this process is not one for splitcc. `argv` and `envp` are its own.
pub fn again_if_a_compiler(argv: List, envp: List, start: Start) {
    // SAFETY: the kernel has made this path and these two lists.
    let (path, words, variables) =
        unsafe { (c::string(c::getauxval(c::AT_EXECFN) as _), c::pointers(argv), c::pointers(envp)) };
    // A program that was started as `ld.so PROGRAM` has no base, and may not run without that loader.
    let can_start_again = c::getauxval(c::AT_BASE) != 0;
    let Some(run) = Run::of(variables).filter(|run| can_start_again && run.wants(path)) else { return };
    // A script's own words come after its interpreter's.
    let is_script = c::first_bytes(path) == Some(*b"#!");
    // SAFETY: each word is a C string.
    let skipped = words.iter().position(|&word| !is_script || unsafe { c::string(word) } == path);
    if let Some([first, rest @ ..]) = skipped.map(|skipped| &words[skipped..]) {
        run.redirect(path, *first, rest, start);
    }
}
