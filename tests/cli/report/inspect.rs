//! `inspect`, on damage that no compiler would write. `tests/real` has the real files.

use serde_json::json;

use crate::support::bundles::{CODE, compressed, plain};
use crate::support::{Run, SPLITCC, Sandbox, assert_matches};

#[test]
fn every_version_of_bundle_reads_in_one_file() {
    let sandbox = Sandbox::new();
    let bundle = plain(&["gfx90a:xnack+", "gfx11-generic"], CODE);
    let packed = [1, 2, 3].map(|version| compressed(version, &bundle, bundle.len() as u64));
    sandbox.write("fatbin", [packed.join(&[0; 5][..]), bundle].concat());
    let report = sandbox.run("splitcc inspect --json fatbin").quiet().json();
    assert_eq!(report[0]["targets"], json!(["gfx11-generic", "gfx90a:xnack+"]));
    assert_eq!(
        report[0]["code"][0],
        json!({ "target": "gfx11-generic", "units": 4, "empty_units": 0, "bytes": 64 })
    );
}

#[test]
fn native_means_this_machines_gpus_in_their_modes() {
    let sandbox = Sandbox::new();
    sandbox.write("fatbin", plain(&["gfx90a:sramecc+:xnack-"], CODE));
    let require =
        |variables: &str| sandbox.run(&format!("{variables} splitcc inspect --require native fatbin"));
    require("").refused("shows none");
    sandbox.gpus(&[(90010, 0x0400_0000)]);
    require("").quiet();
    assert_matches(&require("HSA_XNACK=1").exits(1).stdout, r"gfx90a:sramecc\+:xnack\+ cannot run");
    sandbox.gpus(&[(90010, 0)]);
    require("").exits(1);
    sandbox.run("splitcc inspect --require gxf90a fatbin").refused("did you mean `gfx90a`");
    sandbox.run("splitcc inspect --require '' fatbin").refused("empty");
}

#[test]
fn a_size_that_lies_is_an_error_that_names_the_file() {
    let sandbox = Sandbox::new();
    let good = plain(&["gfx1100"], CODE);
    let patched = |bytes: &[u8], at: usize, number: u64| {
        [&bytes[..at], &number.to_le_bytes(), &bytes[at + 8..]].concat()
    };
    let packed = compressed(3, &good, good.len() as u64);
    let bomb = [good.clone(), vec![0; 64 << 20]].concat();
    for (bytes, message) in [
        (patched(&good, 24, u64::MAX), "claims 18446744073709551615 entries"),
        (patched(&good, 32, u64::MAX), "at offset"),
        (patched(&good, 32, 0), "overlap"),
        (patched(&good, 40, 1 << 40), "claims 1099511627776 bytes"),
        (patched(&good, 48, 1 << 40), "a name of"),
        ([&good[..], b"junk"].concat(), "start no bundle"),
        (patched(&packed, 8, 0), "less than its own size"),
        (patched(&packed, 8, 1 << 40), "claims 1099511627776 bytes"),
        (patched(&packed, 16, 1 << 40), "past the limit"),
        (patched(&packed, 16, 5000), "expands to less"),
        (compressed(3, &bomb, good.len() as u64), "expands to more"),
        (patched(&packed, 24, 1), "checksum is wrong"),
        (compressed(9, &good, good.len() as u64), "version 9 .* is unknown"),
        (b"!<arch>\ncut".to_vec(), "archive is damaged"),
        (b"\x7fELF\x02\x01".to_vec(), "damaged or cut short"),
        (b"BC\xc0\xde".to_vec(), "bitcode"),
        (Vec::new(), "not an object"),
    ] {
        sandbox.write("bad", bytes).run("splitcc inspect bad").refused(&format!("bad: .*{message}"));
    }
}

#[test]
fn one_bad_file_does_not_hide_the_rest() {
    let sandbox = Sandbox::new();
    sandbox.write("good", plain(&["gfx1100"], CODE)).link("host", SPLITCC).run("mkfifo pipe").ok();
    let outcome = sandbox.run("timeout 20 splitcc inspect gone pipe tmp good host").exits(2);
    assert_matches(&outcome.stderr, "gone: .*pipe: not a regular file.*tmp: it holds no object");
    assert_matches(&outcome.stdout, "good: 1 unit.*gfx1100.*host: no GPU code");
    let report = sandbox.run("splitcc inspect --json gone host").exits(2).json();
    assert!(report[0]["error"].is_string() && report[1]["error"].is_null());
    assert_eq!(report[1]["targets"], json!([]));
}

#[test]
fn an_image_of_an_unknown_format_is_listed_and_never_passes() {
    let sandbox = Sandbox::new();
    sandbox.write("fatbin", plain(&["gfx1100"], b"not code"));
    assert_matches(
        &sandbox.run("splitcc inspect fatbin").quiet().stdout,
        "gfx1100 image is in an unknown format",
    );
    sandbox.run("splitcc inspect --require gfx1100 fatbin").exits(1);
}

/// An offload package with one entry of metadata and one of code, laid out as version 2 has it.
fn package(version: u32) -> Vec<u8> {
    let numbers =
        |numbers: &[u64]| numbers.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<u8>>();
    let strings = b"triple\0amdgpu11.00-amd-amdhsa\0arch\0gfx1100\0\0\0\0\0\0";
    let (table, text, code) = (112, 160, 160 + strings.len() as u64);
    let header = [&b"\x10\xff\x10\xad"[..], &version.to_le_bytes(), &numbers(&[code + 16, 32, 2])].concat();
    let entries = numbers(&[1 << 32, table, 0, 0, 0, 0, table, 2, code, 16]);
    [&header, &entries, &numbers(&[text, text + 7, 22, text + 30, text + 35, 7]), &strings[..], CODE].concat()
}

/// An object with this assembly in it.
fn assemble(sandbox: &Sandbox, assembly: &str) {
    sandbox.write("a.s", assembly).run("gcc -c a.s -o a.o").ok();
}

#[test]
fn newer_formats_are_read_or_called_unknown() {
    let sandbox = Sandbox::new();
    let section = ".section .llvm.offloading\n.incbin \"package\"\n";
    assemble(sandbox.write("package", package(2)), section);
    assert_eq!(
        sandbox.run("splitcc inspect --json --require gfx1100 a.o").quiet().json()[0]["targets"],
        json!(["gfx1100"])
    );
    assemble(sandbox.write("package", package(3)), section);
    let said = sandbox.run("splitcc inspect a.o").exits(2).stderr;
    assert!(said.contains("version 3 of offload packages is unknown") && !said.contains("damaged"), "{said}");

    assemble(
        &sandbox,
        ".section .hip_fatbin,\"a\",@nobits\n.zero 4096\n.section .rocm_kpack_ref,\"a\"\n.byte 1\n",
    );
    assert_matches(&sandbox.run("splitcc inspect a.o").quiet().stdout, "the GPU code is external");
    sandbox.run("splitcc inspect --require gfx1100 a.o").exits(1);
}

#[test]
fn folders_and_wheels_show_each_built_file() {
    let sandbox = Sandbox::new();
    sandbox.write("pkg/.libs/k.so", plain(&["gfx1100"], CODE)).link("pkg/.libs/k.so.1", "k.so");
    sandbox
        .write("pkg/__init__.py", "")
        .write("pkg/libc.so", "GROUP ( libc.so.6 )")
        .write("pkg/.gitignore", "*");
    let wheel = |claimed_size: Option<u32>| {
        let mut wheel = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        for name in ["pkg/__init__.py", "pkg/.libs/k.so"] {
            wheel.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
            std::io::Write::write_all(&mut wheel, &sandbox.bytes(name)).unwrap();
        }
        let mut bytes = wheel.finish().unwrap().into_inner();
        let last_entry = bytes.windows(4).rposition(|start| start == b"PK\x01\x02").unwrap();
        claimed_size
            .into_iter()
            .for_each(|size| bytes[last_entry + 24..][..4].copy_from_slice(&size.to_le_bytes()));
        sandbox.write("k.whl", bytes)
    };
    wheel(None);
    for (place, file) in [("pkg", "pkg/.libs/k.so"), ("k.whl", "k.whl/pkg/.libs/k.so")] {
        let report = sandbox.run(&format!("splitcc inspect --json --require gfx1100 {place}")).quiet().json();
        assert_eq!((&report[0]["file"], &report[1]), (&json!(file), &json!(null)));
        sandbox.run(&format!("splitcc inspect --require gfx942 {place}")).exits(1);
    }
    wheel(Some(3 << 30)).run("splitcc inspect k.whl").refused("past the limit");
    wheel(Some(70)).run("splitcc inspect k.whl").refused("damaged");
    sandbox
        .write("k.whl", &sandbox.bytes("k.whl")[..90])
        .run("splitcc inspect k.whl")
        .refused("k.whl: the wheel is damaged");
    sandbox.write("pkg/zeroed.so", [0; 99]).run("splitcc inspect pkg").exits(2);
}
