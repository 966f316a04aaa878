//! A digest of a module that stays the same when only the text around its code changes.
//!
//! Three things in a module follow the source's text, and not its meaning: each file's checksum, line
//! numbers, and the offset of each `asm` statement, which only places a message. The digest has a number in
//! place of each line, so it still tells which are equal. The values are the module's [`Positions`].

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::stream::{self, Visitor};
use super::{
    FUNCTION_BLOCK, LEXICAL_BLOCK, METADATA_BLOCK, METADATA_TEXTS, MODULE_BLOCK, NAME_BLOCK, SUBPROGRAM,
    SYMBOL_BLOCK, TYPE_BLOCK, TYPE_NAME, line_fields, names,
};

/// Each list is in the order of first use, so two modules with one digest have matching lists.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Positions {
    /// The MD5 sum of each source file, in hex.
    pub checksums: Vec<String>,
    /// The last part of a file's name, and a line of that file.
    pub lines: Vec<(String, u64)>,
}

pub struct Digest {
    pub hash: blake3::Hash,
    pub positions: Positions,
    /// The source's path, of which the hash has only the last part. An object names no more than that.
    pub source_path: Vec<u8>,
    /// For each line field of a record, in order: which of the positions' lines it holds.
    pub(super) line_uses: Vec<u64>,
    /// Its assembly has `.include` or `.incbin`, so the back end reads files of its own.
    pub includes_files: bool,
}

/// `None` if the module is not sound.
pub fn digest(bytes: &[u8]) -> Option<Digest> {
    let mut reader = Reader { bytes, ..Reader::default() };
    stream::walk(bytes, &mut reader)?;
    for (value, number) in std::mem::take(&mut reader.integers) {
        let is_offset = reader.asm_values.contains(&value);
        reader.add(&[u64::from(is_offset), if is_offset { 0 } else { number }]);
    }
    let Reader { mut hasher, unhashed, positions, line_uses, includes_files, source_path, .. } = reader;
    Some(Digest {
        hash: hasher.update(&unhashed).finalize(),
        positions,
        line_uses,
        includes_files,
        source_path,
    })
}

const CONSTANTS_BLOCK: u64 = 11;
const ATTACHMENT_BLOCK: u64 = 16;
const KIND_BLOCK: u64 = 22;
/// A summary of the module for linkers, which adds nothing to it.
const LINKER_BLOCK: u64 = 25;

/// What is needed of a metadata node. Each number is another node's id.
enum Node {
    Other,
    Text(Range<usize>),
    File {
        name: u64,
    },
    Scope {
        file: u64,
    },
    List(Vec<u64>),
    /// A constant, by its id among the module's values.
    Value(u64),
}

#[derive(Default)]
struct Reader<'a> {
    bytes: &'a [u8],
    hasher: blake3::Hasher,
    /// The hasher is far faster on long runs of bytes.
    unhashed: Vec<u8>,
    positions: Positions,
    line_uses: Vec<u64>,
    includes_files: bool,
    source_path: Vec<u8>,

    /// The module's nodes, and then the open function's.
    nodes: Vec<Node>,
    /// While a function is open: how many of the nodes are the module's.
    module_nodes: Option<usize>,
    /// A node may refer to a later one, so these wait for the end of their block.
    open_texts: Range<usize>,
    open_checksums: BTreeSet<u64>,
    open_lines: Vec<(u64, u64)>,
    line_numbers: HashMap<(Vec<u8>, u64), u64>,

    value_count: u64,
    /// Each of the module's integer constants, with its id. Only functions tell which are `asm` offsets.
    integers: Vec<(u64, u64)>,
    asm_kind: Option<u64>,
    asm_values: BTreeSet<u64>,
}

impl<'a> Reader<'a> {
    fn add(&mut self, values: &[u64]) {
        for value in [values.len() as u64].iter().chain(values) {
            self.unhashed.extend(value.to_le_bytes());
        }
        if self.unhashed.len() > 1 << 16 {
            self.hasher.update(&self.unhashed);
            self.unhashed.clear();
        }
    }

    fn add_bytes(&mut self, range: Range<usize>) {
        self.add(&[range.len() as u64]);
        self.unhashed.extend(&self.bytes[range]);
    }

    fn node(&self, id: u64) -> Option<&Node> {
        self.nodes.get(usize::try_from(id).ok()?)
    }

    /// The last part of the name of a file, or of a scope's file.
    fn file_name(&self, id: u64) -> Option<&'a [u8]> {
        let file = if let Node::Scope { file } = self.node(id)? { *file } else { id };
        let Node::File { name } = self.node(file)? else { return None };
        let Node::Text(range) = self.node(*name)? else { return None };
        self.bytes[range.clone()].rsplit(|&byte| byte == b'/').next()
    }

    /// A line's index among the positions.
    fn line_number(&mut self, file: &[u8], line: u64) -> u64 {
        let lines = &mut self.positions.lines;
        *self.line_numbers.entry((file.to_vec(), line)).or_insert_with(|| {
            lines.push((String::from_utf8_lossy(file).into_owned(), line));
            lines.len() as u64 - 1
        })
    }

    /// Adds a name, which may have lines in it. What the program itself can read is in constants, and not here.
    fn add_name(&mut self, name: &[u8]) -> Option<()> {
        let name = names::with_lines(name, |file, line| Some(self.line_number(file, line)))?;
        self.add(&[name.len() as u64]);
        self.unhashed.extend(name);
        Some(())
    }

    fn close_block(&mut self) -> Option<()> {
        for id in std::mem::take(&mut self.open_texts) {
            let Node::Text(range) = self.nodes.get(id)? else { return None };
            let range = range.clone();
            if self.open_checksums.contains(&(id as u64)) {
                self.add(&[]);
                self.positions
                    .checksums
                    .push(String::from_utf8_lossy(&self.bytes[range.clone()]).into_owned());
            } else {
                self.add_name(&self.bytes[range])?;
            }
        }
        self.open_checksums.clear();
        for (scope, line) in std::mem::take(&mut self.open_lines) {
            let number = self.line_number(self.file_name(scope).unwrap_or_default(), line);
            self.line_uses.push(number);
            self.add(&[number]);
        }
        Some(())
    }

    fn read_texts(&mut self, count: u64, offset: u64, blob: Range<usize>) -> Option<()> {
        self.open_texts.is_empty().then_some(())?;
        let first = self.nodes.len();
        self.nodes.extend(stream::texts(self.bytes, count, offset, blob)?.into_iter().map(Node::Text));
        self.open_texts = first..self.nodes.len();
        Some(())
    }

    fn read_node(&mut self, values: &mut [u64]) {
        const VALUE: u64 = 2;
        const LIST: u64 = 3;
        const FILE: u64 = 16;
        const LEXICAL_BLOCK_FILE: u64 = 23;
        let id = |stored: &u64| stored.wrapping_sub(1);
        let node = match values {
            // Names, kinds and attachments are no nodes.
            [4 | 6 | 10 | 36, ..] => return,
            [VALUE, _, value] => Node::Value(*value),
            [LIST, members @ ..] => Node::List(members.iter().map(id).collect()),
            [FILE, _, name, _, _, checksum, ..] => {
                self.open_checksums.insert(id(checksum));
                Node::File { name: id(name) }
            }
            [SUBPROGRAM, _, _, _, _, file, ..] | [LEXICAL_BLOCK | LEXICAL_BLOCK_FILE, _, _, file, ..] => {
                Node::Scope { file: id(file) }
            }
            _ => Node::Other,
        };
        self.nodes.push(node);
    }

    /// An instruction's attachments are its number, and then pairs of a kind and a node.
    fn note_asm_offsets(&mut self, attachments: &[u64]) {
        let pairs = attachments.rchunks_exact(2).filter(|pair| Some(pair[0]) == self.asm_kind);
        let members = pairs.flat_map(|pair| match self.node(pair[1]) {
            Some(Node::List(members)) => &members[..],
            _ => &[],
        });
        let values: Vec<u64> = members
            .filter_map(
                |&member| if let Node::Value(value) = self.node(member)? { Some(*value) } else { None },
            )
            .collect();
        self.asm_values.extend(values);
    }

    fn check_assembly(&mut self, characters: &[u64]) {
        let text = stream::characters(characters).to_ascii_lowercase();
        self.includes_files |= memmem::find(&text, b".inc").is_some();
    }
}

impl Visitor for Reader<'_> {
    fn enter(&mut self, block: u64) -> bool {
        if block == FUNCTION_BLOCK {
            self.module_nodes = Some(self.nodes.len());
        }
        self.add(&[u64::MAX, block]);
        block != LINKER_BLOCK
    }

    fn leave(&mut self, block: u64) -> Option<()> {
        self.add(&[u64::MAX]);
        if matches!(block, METADATA_BLOCK | FUNCTION_BLOCK) {
            self.close_block()?;
        }
        if block == FUNCTION_BLOCK {
            self.nodes.truncate(self.module_nodes.take()?);
        }
        Some(())
    }

    fn record(&mut self, block: u64, values: &mut [u64], blob: Option<Range<usize>>) -> Option<()> {
        const SET_TYPE: u64 = 1;
        const INTEGER: u64 = 4;
        const SOURCE_PATH: u64 = 16;
        for (index, scope) in line_fields(block, values) {
            self.open_lines.push((scope, std::mem::replace(&mut values[index], 1)));
        }
        let is_in_function = self.module_nodes.is_some();
        match (block, &mut *values) {
            // These are offsets in the file, and a hash of it.
            (MODULE_BLOCK, [13 | 17, ..]) | (SYMBOL_BLOCK, [3, ..]) | (METADATA_BLOCK, [38 | 39, ..]) => {
                return Some(());
            }
            (MODULE_BLOCK, [SOURCE_PATH, path @ ..]) => {
                self.source_path = stream::characters(path);
                self.add(path.rsplit(|&character| character == u64::from(b'/')).next()?);
                return Some(());
            }
            // The summary for linkers has put the source's path after the module's names.
            (NAME_BLOCK, _) => {
                let names = blob?;
                let start = memmem::rfind(&self.bytes[names.clone()], &self.source_path)
                    .map(|start| names.start + start);
                self.add_bytes(names.start..start.unwrap_or(names.end));
                self.add_bytes(start.map_or(names.end, |start| start + self.source_path.len())..names.end);
                return Some(());
            }
            // A variable, a function and the two kinds of alias each take an id.
            (MODULE_BLOCK, [7 | 8 | 14 | 15, ..]) => self.value_count += 1,
            // Assembly at file scope, and in a function.
            (MODULE_BLOCK, [4, text @ ..]) => self.check_assembly(text),
            (CONSTANTS_BLOCK, [18 | 23 | 28 | 30, text @ ..]) => self.check_assembly(text),
            (CONSTANTS_BLOCK, [INTEGER, number]) if !is_in_function => {
                self.integers.push((self.value_count, std::mem::take(number)));
            }
            (METADATA_BLOCK, &mut [METADATA_TEXTS, count, offset]) => {
                return self.read_texts(count, offset, blob?);
            }
            (METADATA_BLOCK, node) => self.read_node(node),
            (KIND_BLOCK, [_, kind, name @ ..]) if *name == b"srcloc".map(u64::from) => {
                self.asm_kind = Some(*kind)
            }
            (ATTACHMENT_BLOCK, [_, attachments @ ..]) => self.note_asm_offsets(attachments),
            (TYPE_BLOCK, [TYPE_NAME, name @ ..]) => return self.add_name(&stream::characters(name)),
            _ => {}
        }
        self.value_count +=
            u64::from(block == CONSTANTS_BLOCK && !is_in_function && *values.first()? != SET_TYPE);
        self.add(values);
        blob.into_iter().for_each(|blob| self.add_bytes(blob));
        Some(())
    }
}
