//! The line and bitcode rewriters. `samples/make` had clang build one source at two places in its file, so each
//! result is compared with the compiler's own.

use crate::base::settings::DebugInfo;
use crate::fast::relocate::bitcode::{self, Positions};
use crate::fast::relocate::{lines, positions};

const MODULES: [&[u8]; 2] = [include_bytes!("samples/0.bc"), include_bytes!("samples/300.bc")];
const OBJECTS: [&[u8]; 2] = [include_bytes!("samples/0.o"), include_bytes!("samples/300.o")];

fn both_positions() -> [Positions; 2] {
    MODULES.map(|module| bitcode::digest(module).unwrap().positions)
}

#[test]
fn a_digest_leaves_out_the_lines_and_the_checksum() {
    let [first, moved] = MODULES.map(|module| bitcode::digest(module).unwrap());
    assert_eq!(first.hash, moved.hash);
    assert_ne!(first.positions.checksums, moved.positions.checksums);
    let mut lines = Vec::from_iter(moved.positions.lines.iter().map(|(file, line)| format!("{file}:{line}")));
    lines.sort();
    assert_eq!(lines, ["k.hip:301", "k.hip:302", "k.hip:303", "k.hip:304", "k.hip:305"]);
}

#[test]
fn a_digest_sees_any_other_name() {
    let rename = |text: &[u8]| Some(if text == b"scale" { b"grows".to_vec() } else { text.to_vec() });
    let renamed = bitcode::with_positions(MODULES[0], &|_, line| Some(line), &rename).unwrap();
    assert_ne!(bitcode::digest(&renamed).unwrap().hash, bitcode::digest(MODULES[0]).unwrap().hash);
}

#[test]
fn a_module_or_an_object_becomes_the_compilers_own_for_the_other_place() {
    let positions = both_positions();
    for samples in [MODULES, OBJECTS] {
        for (from, to) in [(0, 1), (1, 0), (0, 0)] {
            let moved = positions::rewrite(samples[from].to_vec(), &positions[from], &positions[to]).unwrap();
            assert!(moved == samples[to], "from sample {from} to sample {to}");
        }
    }
}

#[test]
fn a_line_with_no_new_place_is_refused() {
    assert!(
        bitcode::with_positions(MODULES[0], &|_, line| (line != 3).then_some(line), &|text| Some(
            text.to_vec()
        ))
        .is_none()
    );
    let moves = [1, 2, 4, 5].map(|line| ((&b"k.hip"[..], line), line + 1));
    let error = lines::rewrite(OBJECTS[0], &moves.into()).unwrap_err();
    assert_eq!(error.to_string(), "its lines moved, and splitcc cannot rewrite this line table exactly");
}

#[test]
fn lines_that_would_become_one_are_refused() {
    let [old, mut new] = both_positions();
    new.lines[1] = new.lines[0].clone();
    assert!(positions::rewrite(OBJECTS[0].to_vec(), &old, &new).is_err());
}

#[test]
fn a_module_tells_its_debug_info_and_its_intrinsics() {
    assert_eq!(bitcode::debug_info(MODULES[0]), Some(DebugInfo::Full));
    assert!(bitcode::intrinsics(MODULES[0]).unwrap().contains(&b"llvm.amdgcn.workitem.id.x"[..]));
    assert_eq!(bitcode::debug_info(&MODULES[0][..100]), None);
}
