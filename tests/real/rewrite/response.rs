//! Response files, against clang's own reading of them.

use crate::Suite;
use crate::rewrite::cases::write_sources;
use crate::support::{Dice, Run, Sandbox, assert_matches, tools};

pub fn register(suite: &mut Suite) {
    for driver in ["clang15", "clang19", "clang22", "icpx"] {
        suite.add(format!("files split as the driver splits them [{driver}]"), &[driver], move |sandbox| {
            splitting(sandbox, driver)
        });
    }
    for driver in ["hipcc5", "hipcc7", "clang19", "gcc"] {
        suite.add(
            format!("a huge file is rewritten and leaves nothing behind [{driver}]"),
            &[driver],
            move |sandbox| huge(sandbox, driver),
        );
    }
}

fn splitting(sandbox: &Sandbox, driver: &str) {
    write_sources(sandbox);
    sandbox.write("sub/inner.rsp", "-DINNER @outer.rsp").write("outer.rsp", "-DOUTER");
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    let mut files: Vec<Vec<u8>> = [
        &br#"-g "-DA=a\"b" '-DB=a\'b' -DC=a\ b -DD="x"'y'z"#[..],
        b"-g -I #hash -DA=1\r\n\r\n-DB=2\r\n",
        b"-g -DA='open",
        b"-g -DA=end\\",
        b"-g \"\" -DA",
        b"\xef\xbb\xbf-g -DA=\xc3\xa9",
        b"-g -DA=\xe9\x0b\x0cx",
        b"-g @sub/inner.rsp",
    ]
    .map(<[u8]>::to_vec)
    .into();
    files.extend([
        utf16("\u{feff}-g -DA=é\r\n", u16::to_le_bytes),
        utf16("\u{feff}-g -DA=é", u16::to_be_bytes),
    ]);
    let mut dice = Dice(7);
    let pieces = [" -I", " -I", "\t-I", "\r\n-I", "a", "#", "\\", "\\\\", "\"", "'", "\"\"", "$", "\\\n"];
    files.extend((0..40).map(|_| {
        format!("-g -Ix{}", (0..12).map(|_| dice.pick(&pieces)).collect::<String>())
            .replace("-I", "-Ix")
            .into_bytes()
    }));

    for file in files {
        sandbox.write("f.rsp", &file);
        // Taking away the file's -g makes splitcc spell out its words.
        sandbox.write("splitcc.toml", "profiles.debug.host = { opt = 2, debug = 'none' }");
        let command = format!("{} '-###' -c a.cpp -o a.o @f.rsp", tools::path(driver));
        assert!(!sandbox.dry(&format!("splitcc {command}")).contains("@f.rsp"));
        let listing = |line: String| {
            let output = sandbox.run(&line).output().unwrap();
            let at = output.stderr.windows(6).position(|window| window == b"\"-cc1\"").unwrap();
            output.stderr[at..].escape_ascii().to_string()
        };
        assert_eq!(
            listing(format!("splitcc {command}")),
            listing(format!("{command} -O2 -g0")),
            "{}",
            file.escape_ascii()
        );
    }
}

fn huge(sandbox: &Sandbox, driver: &str) {
    sandbox
        .write("k.hip", "#if !defined(FIRST) || LAST != 2 || defined(__OPTIMIZE__)\n#error wrong\n#endif\n");
    // GCC hands all of its flags on in one variable, so it cannot take more than 128 KiB at all.
    let (source, words) =
        if driver == "gcc" { ("-x c++ k.hip", 3_000) } else { ("--offload-arch=gfx1030 k.hip", 150_000) };
    let text = format!("-DFIRST -O2 -O3 -g\n{}'-DLAST=1 + 1'\n", "-fno-strict-aliasing\n".repeat(words));
    sandbox.write("f.rsp", &text);
    let command = format!("{} -c {source} @f.rsp", tools::bare(driver));
    assert_matches(&sandbox.run(&command).exits(1).stderr, "wrong");

    sandbox.run("rm -r tmp").ok();
    sandbox.run("mkdir tmp").ok();
    sandbox.run(&format!("splitcc {command}")).ok();
    sandbox.write("dry.sh", sandbox.dry(&format!("splitcc --profile debug {command}")));
    sandbox.run("sh dry.sh").ok();
    assert_eq!(sandbox.read("f.rsp"), text);
    assert_eq!(sandbox.run("find tmp -type f").ok().stdout, "");
}
