//! A digest of a module that stays the same when only the text around its code changes.
//!
//! Three things in a module follow the source's text, and not its meaning: each file's checksum, line
//! numbers, and the offset of each `asm` statement, which only places a message. The digest has a number in
//! place of each line, so it still tells which are equal. The values are the module's [`Positions`].

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::codes::*;
use super::line_fields::line_fields;
use super::names;
use crate::base::bitstream::{self, Piece};

/// Each list is in the order of first use, so two modules with one digest have matching lists.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Positions {
    /// The MD5 sum of each source file, in hex.
    pub checksums: Vec<String>,
    /// The last part of a file's name, and a line of that file.
    pub lines: Vec<(String, u64)>,
    /// The files that share a function, as they do where an `#include` is inside one.
    pub mixed_files: BTreeSet<String>,
}

impl Positions {
    pub fn of_all(digests: &[Digest]) -> Self {
        let mut all = Self::default();
        for Digest { positions, .. } in digests {
            all.checksums.extend_from_slice(&positions.checksums);
            all.lines.extend_from_slice(&positions.lines);
            all.mixed_files.extend(positions.mixed_files.iter().cloned());
        }
        all
    }
}

#[derive(Clone, Default)]
pub struct Digest {
    pub hash: String,
    /// The same hash without the integer constants, and those in order.
    pub shape: String,
    pub integers: Vec<u64>,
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
    bitstream::walk(bytes, &|block, _| block != SYMTAB_BLOCK_ID, &mut |_, piece| reader.read_piece(piece))?;
    let shape = reader.hash();
    let is_offset = |id: &Option<u64>| id.is_some_and(|id| reader.asm_values.contains(&id));
    let integers: Vec<u64> =
        reader.integers.iter().map(|(id, number)| if is_offset(id) { 0 } else { *number }).collect();
    reader.add(&integers);
    Some(Digest { hash: reader.hash(), shape, integers, ..reader.digest })
}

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
    digest: Digest,

    /// The module's nodes, and then the open function's.
    nodes: Vec<Node>,
    /// While a function is open: how many of the nodes are the module's.
    module_nodes: Option<usize>,
    /// A node may refer to a later one, so these wait for the end of their block.
    open_texts: Range<usize>,
    open_checksums: BTreeSet<u64>,
    open_lines: Vec<(u64, u64)>,
    /// Each lexical block, with the scope around it.
    open_scopes: Vec<[u64; 2]>,
    line_numbers: HashMap<(Vec<u8>, u64), u64>,

    value_count: u64,
    /// Each integer constant, with its id if it is the module's. Only functions tell which are `asm` offsets.
    integers: Vec<(Option<u64>, u64)>,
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

    fn hash(&mut self) -> String {
        self.hasher.update(&std::mem::take(&mut self.unhashed)).finalize().to_string()
    }

    fn add_bytes(&mut self, bytes: &[u8]) {
        self.add(&[bytes.len() as u64]);
        self.unhashed.extend(bytes);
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
        let lines = &mut self.digest.positions.lines;
        *self.line_numbers.entry((file.to_vec(), line)).or_insert_with(|| {
            lines.push((String::from_utf8_lossy(file).into_owned(), line));
            lines.len() as u64 - 1
        })
    }

    /// Adds a name, which may have lines in it. What the program itself can read is in constants, and not here.
    fn add_name(&mut self, name: &[u8]) -> Option<()> {
        let name = names::with_lines(name, |file, line| Some(self.line_number(file, line)))?;
        self.add_bytes(&name);
        Some(())
    }

    fn close_block(&mut self) -> Option<()> {
        for id in std::mem::take(&mut self.open_texts) {
            let Node::Text(range) = self.nodes.get(id)? else { return None };
            let text = &self.bytes[range.clone()];
            if self.open_checksums.contains(&(id as u64)) {
                self.add(&[]);
                self.digest.positions.checksums.push(String::from_utf8_lossy(text).into_owned());
            } else {
                self.add_name(text)?;
            }
        }
        self.open_checksums.clear();
        for scopes in std::mem::take(&mut self.open_scopes) {
            let files =
                scopes.map(|scope| String::from_utf8_lossy(self.file_name(scope).unwrap_or_default()));
            if files[0] != files[1] {
                self.digest.positions.mixed_files.extend(files.map(String::from));
            }
        }
        for (scope, line) in std::mem::take(&mut self.open_lines) {
            let number = self.line_number(self.file_name(scope).unwrap_or_default(), line);
            self.digest.line_uses.push(number);
            self.add(&[number]);
        }
        Some(())
    }

    fn read_texts(&mut self, count: u64, offset: u64, blob: Range<usize>) -> Option<()> {
        self.open_texts.is_empty().then_some(())?;
        let first = self.nodes.len();
        self.nodes.extend(bitstream::texts(self.bytes, count, offset, blob)?.into_iter().map(Node::Text));
        self.open_texts = first..self.nodes.len();
        Some(())
    }

    fn read_node(&mut self, values: &mut [u64]) {
        let id = |stored: &u64| stored.wrapping_sub(1);
        let node = match values {
            // Names, kinds and attachments are no nodes.
            [METADATA_NAME | METADATA_KIND | METADATA_NAMED_NODE | METADATA_GLOBAL_DECL_ATTACHMENT, ..] => {
                return;
            }
            [METADATA_VALUE, _, value] => Node::Value(*value),
            [METADATA_NODE, members @ ..] => Node::List(members.iter().map(id).collect()),
            [METADATA_FILE, _, name, _, _, checksum, ..] => {
                self.open_checksums.insert(id(checksum));
                Node::File { name: id(name) }
            }
            [METADATA_SUBPROGRAM, _, _, _, _, file, ..] => Node::Scope { file: id(file) },
            [METADATA_LEXICAL_BLOCK | METADATA_LEXICAL_BLOCK_FILE, _, scope, file, ..] => {
                self.open_scopes.push([self.nodes.len() as u64, id(scope)]);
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
        let value = |&member| if let Node::Value(value) = self.node(member)? { Some(*value) } else { None };
        let values: Vec<u64> = members.filter_map(value).collect();
        self.asm_values.extend(values);
    }

    fn check_assembly(&mut self, characters: &[u64]) {
        let text = bitstream::characters(characters).to_ascii_lowercase();
        self.digest.includes_files |= memmem::find(&text, b".inc").is_some();
    }

    fn read_piece(&mut self, piece: Piece) -> Option<()> {
        match piece {
            Piece::Entry(block) => {
                if block == FUNCTION_BLOCK_ID {
                    self.module_nodes = Some(self.nodes.len());
                }
                self.add(&[u64::MAX, block]);
            }
            Piece::End(block) => {
                self.add(&[u64::MAX]);
                if matches!(block, METADATA_BLOCK_ID | FUNCTION_BLOCK_ID) {
                    self.close_block()?;
                }
                if block == FUNCTION_BLOCK_ID {
                    self.nodes.truncate(self.module_nodes.take()?);
                }
            }
            Piece::Record { block, values, blob, .. } => self.read_record(block, values, blob)?,
            Piece::Definition => {}
        }
        Some(())
    }

    fn read_record(&mut self, block: u64, values: &mut [u64], blob: Option<Range<usize>>) -> Option<()> {
        for (index, scope) in line_fields(block, values) {
            self.open_lines.push((scope, std::mem::replace(&mut values[index], 1)));
        }
        let is_in_function = self.module_nodes.is_some();
        match (block, &mut *values) {
            // These are offsets in the file, and a hash of it.
            (MODULE_BLOCK_ID, [MODULE_CODE_VSTOFFSET | MODULE_CODE_HASH, ..])
            | (VALUE_SYMTAB_BLOCK_ID, [VST_CODE_FNENTRY, ..])
            | (METADATA_BLOCK_ID, [METADATA_INDEX_OFFSET | METADATA_INDEX, ..]) => {
                return Some(());
            }
            (MODULE_BLOCK_ID, [MODULE_CODE_SOURCE_FILENAME, path @ ..]) => {
                self.digest.source_path = bitstream::characters(path);
                self.add(path.rsplit(|&character| character == u64::from(b'/')).next()?);
                return Some(());
            }
            // The summary for linkers has put the source's path after the module's names.
            (STRTAB_BLOCK_ID, _) => {
                let (names, path) = (&self.bytes[blob?], &self.digest.source_path);
                let (before, rest) = names.split_at(memmem::rfind(names, path).unwrap_or(names.len()));
                let after = rest.get(path.len()..).unwrap_or_default();
                self.add_bytes(before);
                self.add_bytes(after);
                return Some(());
            }
            // A variable, a function and the two kinds of alias each take an id.
            (
                MODULE_BLOCK_ID,
                [MODULE_CODE_GLOBALVAR | MODULE_CODE_FUNCTION | MODULE_CODE_ALIAS | MODULE_CODE_IFUNC, ..],
            ) => self.value_count += 1,
            // Assembly at file scope, and in a function.
            (MODULE_BLOCK_ID, [MODULE_CODE_ASM, text @ ..]) => self.check_assembly(text),
            (
                CONSTANTS_BLOCK_ID,
                [
                    CST_CODE_INLINEASM_OLD
                    | CST_CODE_INLINEASM_OLD2
                    | CST_CODE_INLINEASM_OLD3
                    | CST_CODE_INLINEASM,
                    text @ ..,
                ],
            ) => self.check_assembly(text),
            (CONSTANTS_BLOCK_ID, [CST_CODE_INTEGER, number]) => {
                self.integers.push(((!is_in_function).then_some(self.value_count), std::mem::take(number)));
            }
            (METADATA_BLOCK_ID, &mut [METADATA_STRINGS, count, offset]) => {
                return self.read_texts(count, offset, blob?);
            }
            (METADATA_BLOCK_ID, node) => self.read_node(node),
            (METADATA_KIND_BLOCK_ID, [_, kind, name @ ..]) if *name == b"srcloc".map(u64::from) => {
                self.asm_kind = Some(*kind)
            }
            (METADATA_ATTACHMENT_ID, [_, attachments @ ..]) => self.note_asm_offsets(attachments),
            (TYPE_BLOCK_ID_NEW, [TYPE_CODE_STRUCT_NAME, name @ ..]) => {
                return self.add_name(&bitstream::characters(name));
            }
            _ => {}
        }
        self.value_count +=
            u64::from(block == CONSTANTS_BLOCK_ID && !is_in_function && *values.first()? != CST_CODE_SETTYPE);
        self.add(values);
        blob.into_iter().for_each(|blob| self.add_bytes(&self.bytes[blob]));
        Some(())
    }
}
