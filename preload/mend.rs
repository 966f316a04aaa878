//! Corrects what the compiler took from the padded source: where it ends, its size and time, its checksum, and
//! its table of lines.
//!
//! Each is found in the heap by its value. splitcc proves on each compiler that these are all there is.

use core::ops::Range;
use core::slice::from_raw_parts_mut;

use crate::protocol::{Field, PADDING_END};
use crate::{request, system};

/// Addresses in the compiler's heap.
#[derive(Default)]
struct Places([usize; 32], usize);

impl Places {
    /// Each word that has this value, and that `is_wanted` by its address. It may read three more words.
    fn find(value: usize, is_wanted: impl Fn(usize) -> bool) -> Self {
        let [places] = Self::find_each([value], is_wanted);
        places
    }

    /// The same for several values at once, since each reading of a full heap takes time.
    fn find_each<const N: usize>(values: [usize; N], is_wanted: impl Fn(usize) -> bool) -> [Self; N] {
        let mut found = values.map(|_| Self::default());
        for_each_heap_region(|words| {
            for word in words {
                for (places, value) in found.iter_mut().zip(values) {
                    if *word == value && is_wanted(address_of(word)) {
                        places.0[places.1] = address_of(word);
                        places.1 += 1;
                    }
                }
            }
        });
        found
    }

    fn each(&self) -> impl Iterator<Item = usize> {
        self.0[..self.1].iter().copied()
    }
}

fn address_of(word: &usize) -> usize {
    core::ptr::from_ref(word) as usize
}

fn at<T>(address: usize) -> &'static mut T {
    unsafe { &mut *(address as *mut T) }
}

/// The heap is all private memory that no file backs, but for the stack. The kernel may list it in parts that
/// touch. Those are joined, since the last three words of each region are left out.
fn for_each_heap_region(mut each: impl FnMut(&[usize])) {
    let mut finish = |region: Range<usize>| {
        if !region.is_empty() {
            each(unsafe { from_raw_parts_mut(region.start as *mut usize, region.len() / 8 - 3) });
        }
    };
    let mut region = 0..0;
    let (file, mut line, mut length) = (system::open(c"/proc/self/maps", 0), [0; 256], 0);
    assert!(file >= 0);
    system::read_pieces(file, |piece| {
        for &byte in piece {
            (line[length], length) = (byte, (length + 1).min(line.len() - 1));
            if byte == b'\n' {
                let text = &line[..core::mem::take(&mut length)];
                let has = |part: &[u8]| text.windows(part.len()).any(|window| window == part);
                if has(b" rw-p 00000000 00:00 0 ") && !has(b"[stack") {
                    let mut rest = text.as_ptr();
                    let start = unsafe { system::strtoul(rest, &mut rest, 16) };
                    let end = unsafe { system::strtoul(rest.add(1), &mut rest, 16) };
                    if start != region.end {
                        finish(core::mem::replace(&mut region, start..end));
                    }
                    region.end = end;
                }
            }
        }
    });
    finish(region);
    system::close(file);
}

/// As [`Field::Checksum`] describes it.
#[repr(C)]
#[derive(Clone, Copy)]
struct Checksum {
    digits: [u8; 32],
    hashes: [u32; 3],
}

fn checksum(field: Field) -> Checksum {
    unsafe { request::bytes(field, 0).as_ptr().cast::<Checksum>().read_unaligned() }
}

/// The offset of each line of the preamble but the first.
fn line_starts(preamble: &[u8]) -> impl Iterator<Item = u32> + Clone {
    preamble.iter().zip(1..).filter(|&(&byte, _)| byte == b'\n').map(|(_, start)| start)
}

/// Whether the code that a signal has stopped is counting the source's lines. It then has their offsets on its `stack`,
/// in a vector with room for 256. It reads eight bytes at a time, so it may not have got to the last line break.
pub fn is_counting_lines(preamble: &[u8], stack: usize) -> bool {
    let starts = line_starts(&preamble[..preamble.len().saturating_sub(8)]).take(64);
    let wanted = [256, 0].into_iter().chain(starts.clone());
    let holds_them = |place: usize| {
        wanted
            .clone()
            .zip(0..)
            .all(|(number, index)| unsafe { ((place + 4 * index) as *const u32).read_volatile() } == number)
    };
    starts.count() > 0 && (stack..stack + 512).step_by(4).any(holds_them)
}

/// The pointers to the compiler's table of the padded source's lines, which is their number and then their offsets.
/// `ends` are where it may end. `None` if the compiler has a table that is laid out in another way.
fn find_line_table(preamble: &[u8], ends: impl Iterator<Item = usize>) -> Option<Places> {
    let count = 1 + line_starts(preamble).count() + PADDING_END.len();
    let mut tables = ends.map(|end| end - 4 * (count + 1)).peekable();
    if tables.peek().is_none() {
        return Some(Places::default());
    }
    let table = tables.find(|&table| *at::<[u32; 2]>(table) == [count as u32, 0])?;
    Some(Places::find(table, |_| true)).filter(|pointers| pointers.1 > 0)
}

pub struct Mends {
    /// The buffer and each lexer hold a pointer to the end.
    ends: Places,
    /// The size, with the time after it.
    sizes: Places,
    checksums: Places,
    /// Once these are null, the compiler counts the lines again when it needs them.
    line_table: Places,
    /// The addresses of the table of strings that holds the checksum and of its entry there, and which of the
    /// hashes that table uses.
    string: Option<(usize, usize, usize)>,
}

impl Mends {
    /// Finds all but the ends and the lines, while the heap is still small.
    pub fn find(room: usize) -> Self {
        let (padded, time) = (checksum(Field::PaddedChecksum), request::number(Field::Modified));
        let first_word = usize::from_ne_bytes(core::array::from_fn(|index| padded.digits[index]));
        let checksums = Places::find(first_word, |place| *at::<[u8; 32]>(place) == padded.digits);
        // An entry is the text's length, a node of two words, and the text.
        let string = checksums.each().find_map(|place| StringTable::find(place - 24, padded.hashes));
        Self {
            ends: Places::default(),
            sizes: Places::find(room, |place| *at::<usize>(place + 8) == time),
            checksums,
            line_table: Places::default(),
            string,
        }
    }

    /// Finds the rest at the pause, by when a source that includes itself has more lexers. Says whether the lines
    /// can be mended, if they have been counted.
    pub fn find_ends_and_lines(&mut self, preamble: &[u8], start: usize, room: usize) -> bool {
        // The offsets of lines have 32 bits, so one of two pairs of them fills a word. The last offset is `room`.
        let pair = |second: usize| (second - 1) | second << 32;
        let [ends, last, before_last] =
            Places::find_each([start + room, pair(room), pair(room - 1)], |_| true);
        self.ends = ends;
        let table_ends = last.each().map(|pair| pair + 8).chain(before_last.each().map(|pair| pair + 12));
        find_line_table(preamble, table_ends).map(|pointers| self.line_table = pointers).is_some()
    }

    /// Memory that was found earlier may have been freed and used again since.
    pub fn apply(&self, start: usize, length: usize) {
        let (padded, new, room) =
            (checksum(Field::PaddedChecksum), checksum(Field::Checksum), request::number(Field::Room));
        self.ends.each().for_each(|place| *at(place) = start + length);
        self.line_table.each().for_each(|place| *at(place) = 0_usize);
        for place in self.sizes.each().filter(|&place| *at::<usize>(place) == room) {
            *at(place) = [length, request::number(Field::Modified)];
        }
        for place in self.checksums.each().filter(|&place| *at::<[u8; 32]>(place) == padded.digits) {
            *at(place) = new.digits;
        }
        if let Some((table, entry, hash)) = self.string {
            at::<StringTable>(table).move_entry(entry, new.hashes[hash]);
        }
    }
}

/// LLVM's `StringMap`. clang takes the checksum again later, and looks it up here. If the entry stayed under its
/// old hash there would be two strings, and bitcode would hold both.
#[repr(C)]
struct StringTable {
    /// Pointers to entries, then the number 2, and then each entry's hash.
    buckets: usize,
    size: u32,
    entries: u32,
    removed: u32,
}

impl StringTable {
    const REMOVED: usize = !7;

    fn parts(&self) -> (&'static mut [usize], &'static mut [u32]) {
        let size = self.size as usize;
        let hashes = (self.buckets + 8 * (size + 1)) as *mut u32;
        unsafe { (from_raw_parts_mut(self.buckets as *mut usize, size), from_raw_parts_mut(hashes, size)) }
    }

    fn find(entry: usize, hashes: [u32; 3]) -> Option<(usize, usize, usize)> {
        let (pointers, mut found) = (Places::find(entry, |_| true), None);
        for_each_heap_region(|words| {
            for address in words.iter().map(address_of) {
                let table = &*at::<Self>(address);
                let is_small = table.size.is_power_of_two()
                    && (16..=4096).contains(&table.size)
                    && table.entries < table.size;
                let index = |pointer: usize| pointer.wrapping_sub(table.buckets) / 8;
                let mut indexes = pointers.each().map(index).filter(|&index| index < table.size as usize);
                if let Some(index) = is_small.then(|| indexes.next()).flatten() {
                    let hash = hashes.iter().position(|&hash| hash == table.parts().1[index]);
                    found = found.or(hash.map(|hash| (address, entry, hash)));
                }
            }
        });
        found
    }

    /// The buckets that LLVM tries for a hash, in order.
    fn probes(&self, hash: u32) -> impl Iterator<Item = usize> + use<> {
        let mask = self.size as usize - 1;
        (0..).map(move |step| (hash as usize + step * (step + 1) / 2) & mask)
    }

    fn move_entry(&mut self, entry: usize, hash: u32) {
        let (buckets, hashes) = self.parts();
        // A table that is laid out by another rule ends the job.
        for index in (0..buckets.len().min(1024))
            .filter(|&index| buckets[index] != 0 && buckets[index] != Self::REMOVED)
        {
            assert!(
                self.probes(hashes[index]).find(|&tried| tried == index || buckets[tried] == 0)
                    == Some(index)
            );
        }
        buckets.iter_mut().filter(|bucket| **bucket == entry).for_each(|bucket| *bucket = Self::REMOVED);
        if let Some(index) = self.probes(hash).find(|&index| buckets[index] == 0) {
            (buckets[index], hashes[index], self.removed) = (entry, hash, self.removed + 1);
        }
    }
}
