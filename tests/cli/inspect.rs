//! `inspect`, on damage that no compiler would write. `tests/real` has the real files.

use serde_json::json;

use crate::support::bundles::{compressed, plain};
use crate::support::{Run, SPLITCC, Sandbox, assert_matches};

#[test]
fn every_version_of_bundle_reads_in_one_file() {
    let sandbox = Sandbox::new();
    let bundle = plain(&["gfx90a:xnack+", "gfx11-generic"], b"code");
    let packed = [1, 2, 3].map(|version| compressed(version, &bundle, bundle.len() as u64));
    sandbox.write("fatbin", [packed.join(&[0; 5][..]), bundle].concat());
    let report = sandbox.run("splitcc inspect --json fatbin").quiet().json();
    assert_eq!(report[0]["targets"], json!(["gfx11-generic", "gfx90a:xnack+"]));
    assert_eq!(
        report[0]["code"][0],
        json!({ "target": "gfx11-generic", "units": 4, "empty_units": 0, "bytes": 16 })
    );
}

#[test]
fn native_means_this_machines_gpus_in_their_modes() {
    let sandbox = Sandbox::new();
    sandbox.write("fatbin", plain(&["gfx90a:sramecc+:xnack-"], b"code"));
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
    let good = plain(&["gfx1100"], b"code");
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
        (compressed(9, &good, good.len() as u64), "version 9"),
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
    sandbox.write("good", plain(&["gfx1100"], b"code")).link("host", SPLITCC).run("mkfifo pipe").ok();
    let outcome = sandbox.run("timeout 20 splitcc inspect gone pipe bin good host").exits(2);
    assert_matches(&outcome.stderr, "gone: .*pipe: not a regular file.*bin: not a regular file");
    assert_matches(&outcome.stdout, "good: 1 unit.*gfx1100.*host: no GPU code");
    let report = sandbox.run("splitcc inspect --json gone host").exits(2).json();
    assert!(report[0]["error"].is_string() && report[1]["error"].is_null());
    assert_eq!(report[1]["targets"], json!([]));
}
