//! audit, lint and inspect on large input.

use std::io::Write;

use serde_json::json;

use crate::support::{Dice, Run, Sandbox, bundles};
use crate::{Limits, peak_memory, race};

pub fn audit(sandbox: &Sandbox, limits: &mut Limits) {
    sandbox.write("splitcc.toml", "arch.targets = ['gfx942', 'gfx1100']");
    let flags: String =
        (0..18).map(|index| format!(" -DFEATURE_{index}=1 -I/src/module{index}/include")).collect();
    let mut commands = [10_000, 100_000].map(|size| {
        let entry = |index: usize| {
            let (file, language) = (format!("/src/f{index}.cpp"), ["-x hip --offload-arch=gfx906", ""][index % 2]);
            json!({ "directory": format!("d{}", index / 50), "file": file, "command": format!("clang++{flags} -g -O0 {language} -o f{index}.o -c {file}") })
        };
        sandbox.write(&format!("{size}.json"), json!((0..size).map(entry).collect::<Vec<_>>()).to_string());
        sandbox.run(&format!("plain/splitcc audit {size}.json"))
    });
    let times = race(&mut commands, 7);
    limits.at_most("seconds for 10,000 entries", times[0] / 1e3, 1.0);
    println!("  seconds for 100,000 entries: {:.2}", times[1] / 1e3);
    // Ten times, and a tenth for noise.
    limits.at_most("100,000 entries / 10,000", times[1] / times[0], 11.0);
}

/// Every file tests a chip's macro, so none can be passed over unread.
pub fn lint(sandbox: &Sandbox, limits: &mut Limits) {
    let guard = "#if defined(__gfx1200__) || defined(__GFX12__)\n#elif !defined(NDEBUG)\n#endif\n";
    let text = format!("{guard}{}", include_str!("../kernels/templates.hip"));
    let text = text.repeat(100_000 / text.len() + 1);
    (0..1000).for_each(|index| _ = sandbox.write(&format!("src/{}/{index}.hip", index / 50), &text));
    let time = race(&mut [sandbox.run("plain/splitcc lint src")], 5)[0];
    limits.at_most("seconds for 100 MB", time / 1e3, 2.0);
}

/// A shared library whose 1 GB is plain and compressed bundles in turn.
pub fn inspect(sandbox: &Sandbox, limits: &mut Limits) {
    let mut dice = Dice(7);
    let image: Vec<u8> = (0..40_000).map(|_| dice.below(16) as u8).collect();
    let plain = bundles::plain(&["gfx942", "gfx1100"], &image);
    let pair = [bundles::compressed(3, &plain, plain.len() as u64), plain].concat();
    let pairs = 1_000_000_000 / pair.len() + 1;
    let mut file = std::fs::File::create(sandbox.path("fatbin")).unwrap();
    (0..pairs).for_each(|_| file.write_all(&pair).unwrap());
    sandbox.write("fatbin.s", ".section .hip_fatbin,\"a\"\n.incbin \"fatbin\"\n.section .note.GNU-stack\n");
    sandbox.run("gcc -shared fatbin.s -o lib.so").ok();
    assert_eq!(sandbox.run("splitcc inspect --json lib.so").ok().json()[0]["units"], 2 * pairs);

    let line = "plain/splitcc inspect lib.so";
    println!("  seconds for 1 GB in {} units: {:.2}", 2 * pairs, race(&mut [sandbox.run(line)], 3)[0] / 1e3);
    limits.at_most("peak MB", peak_memory(sandbox, line), 200.0);
}
