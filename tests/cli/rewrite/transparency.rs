//! What the policy does not concern passes through.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use crate::support::{Run, Sandbox, assert_matches};
use crate::{COMPILE, SPLIT};

#[test]
fn odd_arguments_keep_their_bytes_in_the_run_and_in_the_dry_run() {
    let sandbox = Sandbox::new();
    sandbox.recorder("bin/clang++");
    let odd: [&[u8]; 7] = [b"-DA=\xff\xfe", b"", b"-DB=1\n2", b"-DC='$(echo x)\"`\\", b"~", b"{a,b}", b"*"];
    let odd = odd.map(OsStr::from_bytes);
    let real = sandbox.run(&format!("splitcc {COMPILE}")).args(odd).quiet().raw;
    let wanted = odd.join("\0".as_ref());
    assert!(real.windows(wanted.len()).any(|window| window == wanted.as_bytes()));
    assert!(real.ends_with(b"\0-Wno-pass-failed\0"));

    sandbox.write("dry.sh", sandbox.run(&format!("splitcc --dry-run {COMPILE}")).args(odd).quiet().raw);
    for shell in ["sh", "bash"] {
        assert_eq!(sandbox.run(&format!("{shell} dry.sh")).quiet().raw, real);
    }
}

#[test]
fn streams_status_and_process_id_are_the_compilers() {
    let sandbox = Sandbox::new();
    sandbox.script("bin/clang++", "cat; echo $$ >&2; exit 42").write("input", "from stdin");
    let input = std::fs::File::open(sandbox.path("input")).unwrap();
    let mut command = sandbox.run(&format!("splitcc {COMPILE}"));
    let child = command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let id = format!("{}\n", child.id());
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        (output.status.code(), &output.stdout[..], &output.stderr[..]),
        (Some(42), &b"from stdin"[..], id.as_bytes())
    );
}

#[test]
fn death_by_signal_is_the_compilers() {
    let sandbox = Sandbox::new();
    sandbox.script("bin/clang++", "kill -TERM $$");
    assert_eq!(sandbox.run(&format!("splitcc {COMPILE}")).outcome().status.signal(), Some(15));
}

#[test]
fn signals_descriptors_and_variables_are_inherited_as_they_were() {
    let sandbox = Sandbox::new();
    let same = |start: &str, probe: &str| {
        let [plain, wrapped] = ["", "splitcc"]
            .map(|launcher| sandbox.shell(&format!("{start} {launcher} {probe}")).quiet().stdout);
        assert_eq!(plain, wrapped);
        plain
    };
    let signals = "grep -E 'Sig(Ign|Blk)' /proc/self/status";
    assert_ne!(
        same("env --ignore-signal=PIPE,INT --block-signal=USR1", signals),
        same("env --default-signal", signals)
    );
    assert_eq!(
        same("exec 7</dev/null 0<&-;", "sh -c 'test -e /dev/fd/7 && ! test -e /dev/fd/0 && echo so'"),
        "so\n"
    );
    assert_matches(&same("env -u _ ODD=$'\\xff'", "env"), "ODD=");
}

#[test]
fn makes_jobserver_reaches_the_compiler() {
    let sandbox = Sandbox::new();
    // The two inner jobs each wait for the other, so they finish only if they get a second job slot.
    sandbox.write(
        "inner.mk",
        "all: a b\na b:\n\t@touch $@.started; until test -e a.started -a -e b.started; do sleep 0.01; done\n",
    );
    sandbox
        .script("bin/clang++", "exec make -s -f inner.mk")
        .write("Makefile", format!("all:\n\t+@splitcc {COMPILE}\n"));
    sandbox.run("timeout 20 make -s -j2").quiet();
}

#[test]
fn two_hundred_runs_at_once_each_get_their_own_response_file() {
    let sandbox = Sandbox::new();
    sandbox.script("bin/clang++", r#"for word; do case $word in @*) head -c 12 "${word#@}";; esac; done"#);
    let start = |index: usize| {
        sandbox.write(&format!("{index}.rsp"), format!("-DINDEX={index:04} -O3 {}", "-Wall ".repeat(9000)));
        sandbox
            .run(&format!("splitcc --profile debug {COMPILE} @{index}.rsp"))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let children: Vec<_> = (0..200).map(start).collect();
    for (index, child) in children.into_iter().enumerate() {
        assert_eq!(child.wait_with_output().unwrap().stdout, format!("-DINDEX={index:04}").as_bytes());
    }
    assert_eq!(sandbox.run("ls -A tmp").ok().stdout, "");
}

#[test]
fn it_needs_no_home_temporary_or_working_folder() {
    let sandbox = Sandbox::new();
    sandbox.script(
        "bin/clang++",
        r#"for word; do case $word in @*) wc -w <"${word#@}";; esac; done 2>/dev/null"#,
    );
    sandbox.write("big.rsp", format!("-O3 {}", "-Wall ".repeat(9000)));
    let line = format!("splitcc {COMPILE} @{}", sandbox.path("big.rsp").display());
    // Not even root can write in /proc.
    for start in [
        "HOME=/gone TMPDIR=/gone",
        "HOME=/proc TMPDIR=/proc",
        "env -u HOME -u TMPDIR",
        "mkdir d; cd d; rmdir ../d;",
    ] {
        assert_eq!(sandbox.shell(&format!("{start} {line}")).ok().stdout, "9000\n", "{start}");
    }
}

#[test]
fn a_command_at_the_systems_limit_still_runs() {
    let sandbox = Sandbox::new();
    sandbox.script("bin/clang++", r#"case $1 in @*) tail -c 17 "${1#@}";; *) echo inline;; esac"#);
    sandbox.write("splitcc.toml", format!("profiles.debug.flags = '-DPAD={}'", "x".repeat(60_000)));
    // This stack limit leaves 128 KiB for arguments. The typed ones fit, and the policy's do not.
    let script = format!("ulimit -s 512; splitcc {COMPILE} -DTYPED={}", "x".repeat(100_000));
    assert_eq!(sandbox.shell(&script).quiet().stdout, "-Wno-pass-failed ");
}

#[test]
fn a_response_file_that_is_a_pipe_is_read_once() {
    let sandbox = Sandbox::new();
    sandbox.recorder("bin/clang++");
    assert_eq!(
        sandbox.shell("echo -O3 a.c | splitcc clang++ @/dev/stdin").quiet().words()[1..],
        ["-O3", "a.c"]
    );
    sandbox.run("splitcc clang++ @/dev/zero").refused("/dev/zero: .*32 MiB");
}

#[test]
fn only_an_edited_response_file_is_opened_up() {
    let sandbox = Sandbox::new();
    sandbox.write("kept.rsp", "-Ia").write("edited.rsp", "-Ib -O2 -Ic").write("empty.rsp", "");
    let dry = sandbox.dry("splitcc --profile debug g++ @kept.rsp @edited.rsp @empty.rsp @gone.rsp -g -c a.c");
    assert_eq!(dry, "g++ @kept.rsp -Ib -Ic @empty.rsp @gone.rsp -g -c a.c -O0");
}

#[test]
fn a_closed_pipe_ends_its_output_quietly() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "#if __gfx1200__\n#endif\n").write("compile_commands.json", "[]");
    for signal in ["--default-signal=PIPE", "--ignore-signal=PIPE"] {
        for command in [
            format!("--dry-run {SPLIT}"),
            format!("explain {COMPILE}"),
            "completions bash".into(),
            "--help".into(),
            "lint a.c".into(),
            "audit --json .".into(),
        ] {
            let (reader, writer) = std::io::pipe().unwrap();
            drop(reader);
            let outcome = sandbox.run(&format!("env {signal} splitcc {command}")).stdout(writer).outcome();
            assert_eq!(outcome.stderr, "", "{command}");
            assert!(matches!(
                (outcome.status.code(), outcome.status.signal()),
                (Some(0 | 1 | 141), _) | (_, Some(13))
            ));
        }
    }
}
