//! Corrects what the compiler took from the padded source: where it ends, its size and time, and its checksum.
//!
//! Each is found in the heap by its value. splitcc proves on each compiler that these are all there is.

use core::slice::from_raw_parts_mut;

use crate::protocol::Field;
use crate::{request, system};

/// Addresses in the compiler's heap.
#[derive(Default)]
struct Places([usize; 32], usize);

impl Places {
    /// Each word that has this value, and that `is_wanted` by its address. It may read three more words.
    fn find(value: usize, is_wanted: impl Fn(usize) -> bool) -> Self {
        let mut places = Self::default();
        for_each_heap_region(|words| {
            for word in words.iter().filter(|&&word| word == value) {
                if is_wanted(address_of(word)) {
                    places.0[places.1] = address_of(word);
                    places.1 += 1;
                }
            }
        });
        places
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

/// The heap is all private memory that no file backs, but for the stack.
fn for_each_heap_region(mut each: impl FnMut(&[usize])) {
    let (file, mut line, mut length) = (system::open(c"/proc/self/maps", 0), [0; 256], 0);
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
                    each(unsafe { from_raw_parts_mut(start as *mut usize, (end - start) / 8 - 3) });
                }
            }
        }
    });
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

/// Whether the compiler has a table of the padded source's lines, which cannot be mended. The offsets in it have
/// 32 bits, so one of two pairs fills a word.
pub fn has_counted_lines(room: usize) -> bool {
    [room - 1, room - 2].into_iter().any(|offset| Places::find((offset - 1) | offset << 32, |_| true).1 > 0)
}

pub struct Mends {
    /// The buffer and each lexer hold a pointer to the end.
    ends: Places,
    /// The size, with the time after it.
    sizes: Places,
    checksums: Places,
    /// The addresses of the table of strings that holds the checksum and of its entry there, and which of the
    /// hashes that table uses.
    string: Option<(usize, usize, usize)>,
}

impl Mends {
    /// Finds all but the ends, while the heap is still small.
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
            string,
        }
    }

    /// A source that includes itself has more lexers by the time that it pauses.
    pub fn find_ends(&mut self, end: usize) {
        self.ends = Places::find(end, |_| true);
    }

    /// Memory that was found earlier may have been freed and used again since.
    pub fn apply(&self, start: usize, length: usize) {
        let (padded, new, room) =
            (checksum(Field::PaddedChecksum), checksum(Field::Checksum), request::number(Field::Room));
        self.ends.each().for_each(|place| *at(place) = start + length);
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
