//! Finding, layering and reading the policy.

use std::os::unix::fs::chown;

use serde_json::json;

use crate::support::{Run, Sandbox, assert_matches, project};
use crate::{COMPILE, SPLIT};

fn device_opt(sandbox: &Sandbox, start: &str) -> String {
    let json = sandbox
        .run(&format!("{start} explain --json {COMPILE}"))
        .current_dir(sandbox.path("a/b"))
        .ok()
        .json();
    json["device"]["opt"].as_str().unwrap().to_owned()
}

#[test]
fn the_first_policy_found_is_the_only_one_read() {
    let sandbox = Sandbox::new();
    sandbox.write("a/b/.keep", "");
    assert_eq!(device_opt(&sandbox, "splitcc"), "2");
    for (file, level, start) in [
        (".config/splitcc/config.toml", "1", "splitcc"),
        (
            "xdg/splitcc/config.toml",
            "3",
            &format!("XDG_CONFIG_HOME={} splitcc", sandbox.path("xdg").display()),
        ),
        ("splitcc.toml", "s", "splitcc"),
        ("a/splitcc.toml", "z", "SPLITCC_POLICY= splitcc"),
        ("src/splitcc.toml", "g", "splitcc --source-dir ../../src"),
        ("variable.toml", "1", "SPLITCC_POLICY=../../variable.toml splitcc --source-dir ../../src"),
        ("option.toml", "3", "SPLITCC_POLICY=../../variable.toml splitcc --policy ../../option.toml"),
    ] {
        sandbox.write(file, format!("profiles.debug.device.opt = '{level}'"));
        assert_eq!(device_opt(&sandbox, start), level, "{file}");
    }
}

#[test]
fn option_beats_variable_beats_file_beats_build_type() {
    let sandbox = Sandbox::new();
    let profile = |start: &str| {
        sandbox.run(&format!("{start} explain --json {COMPILE}")).ok().json()["profile"].clone()
    };
    assert_eq!(profile("splitcc --build-type MinSizeRel"), "release");
    assert_eq!(profile("splitcc --build-type Coverage"), "debug");
    sandbox.write("splitcc.toml", "profile = 'unoptimized'");
    assert_eq!(profile("SPLITCC_PROFILE= splitcc --build-type Release"), "unoptimized");
    assert_eq!(profile("SPLITCC_PROFILE=Device_Debug splitcc"), "device-debug");
    assert_eq!(
        profile("SPLITCC_PROFILE=device-debug splitcc --profile AUTO --build-type Release"),
        "release"
    );
}

#[test]
fn a_planted_policy_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("shared/splitcc.toml", "");
    if chown(sandbox.path("shared/splitcc.toml"), Some(54321), None).is_err() {
        // The harness shows what goes straight to the stream.
        let note = b"skipped: policy::a_planted_policy_is_refused needs root, to make another user's file\n";
        return std::io::Write::write_all(&mut std::io::stderr(), note).unwrap();
    }
    let run = |options: &str| {
        let mut command = sandbox.run(&format!("splitcc --dry-run {options} {COMPILE}"));
        command.current_dir(sandbox.path("shared"));
        command
    };
    run("").quiet();
    sandbox.run("chmod 1777 shared").ok();
    run("").refused("splitcc.toml: refusing .*another user");
    run("--policy splitcc.toml").quiet();
}

#[test]
fn files_as_people_save_and_type_them_read_the_same() {
    let sandbox = Sandbox::new();
    let clean = "profile = \"debug\"\n[profiles.debug]\ndevice = { opt = \"3\" }\nhost_only = [\"-fx\"]\n[arch]\ntargets = [\"gfx90a\", \"gfx1100\"]\n";
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let targets = "[\"gfx90a\", \"gfx1100\"]";
    let mut forms = vec![utf16(&format!("\u{feff}{clean}")), [b"# caf\xe9\n", clean.as_bytes()].concat()];
    forms.extend(
        [
            format!("\u{feff}{clean}"),
            clean.replace('\n', " \r\n\r\n"),
            clean.to_uppercase().replace("-FX", "-fx"),
            clean.replace("\"3\"", "3"),
            clean.replace("\"3\"", "\" -O3\""),
            clean.replace("\"3\"", "'o3'"),
            clean.replace("host_only = [\"-fx\"]", "host-only = \"-fy -fx\""),
            clean.replace(targets, "\"gfx90a;gfx1100;\""),
            clean.replace(targets, "[\"gfx90a, gfx1100\", \"\"]"),
            clean.replace(targets, "\"\"\"\n gfx90a\n gfx1100\n\"\"\""),
        ]
        .map(String::into_bytes),
    );
    let wanted = "clang++ -Xarch_host -fx -c k.hip --offload-arch=gfx90a --offload-arch=gfx1100 -O3 -Xarch_host -O0 -gline-tables-only -Xarch_host -g \
                  -U__OPTIMIZE__ -D__NO_INLINE__ -Xarch_device --define-macro=_GLIBCXX_NO_ASSERTIONS -Wno-pass-failed";
    for form in forms.iter().map(Vec::as_slice).chain([clean.as_bytes()]) {
        assert_eq!(
            sandbox.write("splitcc.toml", form).dry("splitcc clang++ -fx -c k.hip"),
            wanted,
            "{}",
            form.escape_ascii()
        );
    }
}

#[test]
fn a_bad_policy_names_the_line_and_the_fix_and_starts_nothing() {
    let sandbox = Sandbox::new();
    sandbox.recorder("bin/clang++");
    let cases: &[(&[u8], &str)] = &[
        (b"profile = debug", "not valid TOML.*`profile = debug`"),
        (b"fast =\xc2\xa0true", "no-break space"),
        (b"profil = 'debug'", "unknown key `profil`; did you mean `profile`"),
        (b"profile = 'relase'", "did you mean `release`"),
        (b"[profiles.debgu]", "did you mean `debug`"),
        (b"[profiles.auto]", "`auto` picks a profile"),
        (b"profiles.debug.host = '-O0'", "`host` must be a table"),
        (b"profiles.debug.host.opt = 4", "unknown opt value `4`.*0, 1, 2, 3, s, z, g, keep"),
        (b"profiles.debug.host.debug = 'line'", "did you mean `lines`"),
        (b"profiles.debug.host.debug = true", "must be one of none, lines, full, keep"),
        (b"profiles.debug.flags = '-O3'", "use `opt`"),
        (b"profiles.debug.device.flags = '-g'", "use `debug`"),
        (b"profiles.debug.flags = '--offload-arch=gfx90a'", "use `arch.targets`"),
        (b"profiles.debug.flags = '-DA=\"b'", "never closed"),
        (b"profiles.debug.flags = '-DA;-DB'", "one entry or several"),
        (b"profiles.debug.flags = '-DA=caf\xe9'", "save the file as UTF-8"),
        (b"profiles.debug.flags = 'Wall'", "not a flag"),
        (b"profiles.debug.flags = '-I'", "needs a value"),
        (b"profiles.debug.host.flags = '-mllvm -x'", "cannot go to one side"),
        (b"profiles.debug.remove = '-Wa, -Wb'", "one entry or several"),
        (b"profiles.debug.remove = ['Werror']", "start it with `-`"),
        (b"profiles.debug.remove = ['-W[']", "malformed"),
        (b"profiles.release.overrides = [{ device.opt = 1 }]", "add sources"),
        (b"profiles.debug.overrides = [{ sources = '*.a,*.b' }]", "one entry or several"),
        (b"profiles.debug.overrides = [{ sources = ['{*.{a,b}'] }]", "malformed"),
        (b"profiles.debug.overrides = [{ sources = 'src\\a.hip' }]", "separate folders with `/`"),
        (b"arch = { mode = 'fil' }", "did you mean `fill`"),
        (b"arch = { targets = 'gfx1100', Targets = 'gfx90a' }", "the same name"),
        (b"arch.targets = ['gfx110']", "did you mean `gfx1100`"),
        (b"arch.exclude = ['native']", "name the chip"),
        (b"warnings.device-00 = 'allow'", "did you mean `device-o0`"),
        (b"compilers.cc.driver = 'nvcc'", "hipcc, clang, icpx, gcc"),
        (b"compilers.'../cc'.driver = 'gcc'", "name alone"),
    ];
    for (line, fix) in cases {
        sandbox.write("splitcc.toml", [b"# A comment.\r\n\n", *line].concat());
        sandbox.run(&format!("splitcc {COMPILE}")).refused(&format!("splitcc.toml:3: .*{fix}"));
    }
}

#[test]
fn a_policy_past_a_limit_is_refused() {
    let sandbox = Sandbox::new();
    let run = || sandbox.run(&format!("timeout 20 splitcc --dry-run {COMPILE}"));
    for (text, message) in [
        ("#\n".repeat(600_000), "at most 1 MiB"),
        ((0..5000).map(|index| format!("[profiles.p{index}]\n")).collect(), "more than 4096 entries"),
        (format!("a = {}", "[".repeat(100_000)), "not valid TOML"),
        (format!("{} = 1", "a.".repeat(100_000) + "a"), "splitcc.toml:1"),
    ] {
        sandbox.write("splitcc.toml", text);
        run().refused(message);
    }
    run().env("SPLITCC_POLICY", "/dev/zero").refused("at most 1 MiB");
    sandbox.shell("rm splitcc.toml; mkfifo splitcc.toml").ok();
    run().refused("not a regular file");
}

#[test]
fn remove_takes_whole_options_and_nothing_else() {
    let sandbox = Sandbox::new();
    sandbox.write("splitcc.toml", "profiles.release.remove = ['-W*', '-I /gone', '-DX', '-O3', '*.c']");
    let dry = sandbox
        .dry("splitcc clang -O3 -Werror -MT -Wx -Xarch_host -Wall -I /gone -I /kept -D X -c a.c -o b.c");
    assert_eq!(dry, "clang -MT -Wx -I /kept -c a.c -o b.c");
}

#[test]
fn an_override_follows_its_file_from_any_folder_and_through_links() {
    let sandbox = Sandbox::new();
    sandbox.write("p/splitcc.toml", "[[profiles.debug.overrides]]\nsources = 'hot/*.c'\nhost.opt = 3");
    sandbox.write("p/hot/a.c", "").write("p/build/.keep", "").link("alias", "p");
    for (source, ending) in
        [("../hot/a.c", " -O3\n"), ("../../alias/hot/a.c", " -O3\n"), ("hot/a.c", "a.c\n")]
    {
        let dry = sandbox
            .run(&format!("splitcc --dry-run gcc -g -c {source}"))
            .current_dir(sandbox.path("p/build"))
            .quiet();
        assert!(dry.stdout.ends_with(ending), "{dry:?}");
    }
}

#[test]
fn the_policy_is_a_dependency_only_where_that_works() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.dry("splitcc clang -MD -c a.c"), "clang -MD -c a.c");
    sandbox.write("splitcc.toml", "");
    assert_eq!(
        sandbox.dry("splitcc clang -MD -c a.c"),
        "clang -MD -c a.c -Xclang -fdepfile-entry=splitcc.toml"
    );
    assert_eq!(
        sandbox.dry("splitcc ccache clang -MD -c a.c"),
        "ccache clang -MD -c a.c -Xclang -fdepfile-entry=splitcc.toml"
    );
    for line in ["clang -c a.c", "clang -MD -c a.s", "gcc -MD -c a.c", "sccache clang -MD -c a.c"] {
        assert_eq!(sandbox.dry(&format!("splitcc {line}")), line);
    }
}

#[test]
fn init_writes_the_built_in_policy_and_never_overwrites() {
    let sandbox = Sandbox::new();
    sandbox.run("splitcc init").quiet();
    assert_eq!(sandbox.dry(&format!("splitcc {COMPILE}")), SPLIT);

    let text = sandbox.read("splitcc.toml");
    let (defaults, examples) = text.split_once("can say:\n").unwrap();
    let edited = format!("{defaults}\n{}", examples.replace("\n# ", "\n"));
    sandbox.write("splitcc.toml", &edited);
    assert_matches(
        &sandbox.dry(&format!("splitcc --profile asan {COMPILE}")),
        "-Xarch_host -fsanitize=address",
    );
    sandbox.run("splitcc init").refused("exists already");
    assert_eq!(sandbox.read("splitcc.toml"), edited);
}

/// `tests/stored/1` is never edited: it is what users have.
#[test]
fn a_stored_policy_of_format_1_opens_whole() {
    let sandbox = Sandbox::new();
    sandbox.write("splitcc.toml", std::fs::read(project("tests/stored/1/splitcc.toml")).unwrap());
    let json = sandbox.run("splitcc explain --json mpicxx -Werror -fcf-protection --offload-arch=gfx906,gfx1036 -c hot/a.cpp").ok().json();
    let wanted = "/opt/mpi/mpicxx -Xarch_host -fcf-protection -c hot/a.cpp --offload-compress -Xarch_host -DHOST -Xarch_device -DDEVICE \
                  --offload-arch=gfx906 --offload-arch=gfx1100 -O0 -Xarch_host --optimize=1 -g -D__OPTIMIZE__ -U__NO_INLINE__";
    assert_eq!(json["command"], json!(wanted.split(' ').collect::<Vec<_>>()));
    assert_eq!((&json["warnings"][0]["severity"], &json["warnings"][1]), (&json!("error"), &json!(null)));
}

#[test]
fn relative_folders_do_not_mislead_the_search() {
    let sandbox = Sandbox::new();
    sandbox.write("a/b/xdg/splitcc/config.toml", "profiles.debug.device.opt = 1");
    assert_eq!(device_opt(&sandbox, "XDG_CONFIG_HOME=xdg splitcc"), "2");
    sandbox.write("a/b/splitcc.toml", "profiles.debug.device.opt = 1").write("a/src/.keep", "");
    sandbox.write("a/splitcc.toml", "profiles.debug.device.opt = 3");
    assert_eq!(device_opt(&sandbox, "splitcc --source-dir ../src"), "3");
}

#[test]
fn a_failed_init_leaves_nothing_in_the_way() {
    let sandbox = Sandbox::new();
    sandbox.shell("trap '' XFSZ; ulimit -f 0; splitcc init").refused("cannot write splitcc.toml");
    assert_eq!(sandbox.run("ls -A").ok().stdout, "bin\ntmp\n");
    sandbox.run("splitcc init").quiet();
}

#[test]
fn remove_never_takes_the_output() {
    let sandbox = Sandbox::new();
    sandbox.write("splitcc.toml", "profiles.release.remove = ['-o*', '--o*']");
    for output in ["-ox.o", "--output=x.o"] {
        let dry = sandbox.dry(&format!("splitcc clang -O3 -objcmt-migrate-all -c a.c {output}"));
        assert_eq!(dry, format!("clang -O3 -c a.c {output}"));
    }
}

#[test]
fn many_flags_against_many_words_take_linear_time() {
    let sandbox = Sandbox::new();
    let defines = |name: &str, count| (0..count).map(|index| format!("-D{name}{index} ")).collect::<String>();
    sandbox.write("splitcc.toml", format!("profiles.debug.flags = '{}'", defines("POLICY", 4096)));
    sandbox.write("many.rsp", defines("OWN", 20_000));
    let dry = sandbox.dry(&format!("timeout 10 splitcc {COMPILE} @many.rsp"));
    assert_eq!(dry.matches("-DPOLICY").count(), 4096);
}

#[test]
fn a_policy_outside_the_tree_is_listed_only_if_make_can_read_its_path() {
    let sandbox = Sandbox::new();
    sandbox.write("site/p.toml", "").write("a:b/p.toml", "");
    let entry = format!("-fdepfile-entry={}$", sandbox.path("site/p.toml").display());
    assert_matches(&sandbox.dry("splitcc --policy site/p.toml clang -MD -c a.c"), &entry);
    assert_eq!(sandbox.dry("splitcc --policy a:b/p.toml clang -MD -c a.c"), "clang -MD -c a.c");
    let told = sandbox.run("splitcc explain --policy a:b/p.toml clang -MD -c a.c").quiet().stdout;
    assert_matches(&told, "an edit to the policy will not rebuild");
}

#[test]
fn a_line_in_the_wrong_place_of_inits_file_is_told_where_to_go() {
    let sandbox = Sandbox::new();
    sandbox.run("splitcc init").quiet();
    let built_in = sandbox.read("splitcc.toml");
    for (policy, fix) in [
        (
            format!("{built_in}fast = true\n"),
            "`fast` is below a .heading.*move this line above the first heading",
        ),
        (
            format!("{built_in}  Arch.targets = []\r\n"),
            "`Arch` is below a .heading.*in the table of that name",
        ),
        (
            format!("arch.targets = ['gfx942']\n{built_in}"),
            "move these settings into the table that the file already has",
        ),
    ] {
        sandbox.write("splitcc.toml", policy).run(&format!("splitcc --dry-run {COMPILE}")).refused(fix);
    }
}
