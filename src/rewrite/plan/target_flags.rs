//! Writes a command's GPU targets in the form that its driver needs.

use anyhow::{Result, bail};

use super::context::Context;
use super::draft::Draft;
use super::targets::{self, Decision};
use crate::base::os::os_string;
use crate::base::text::{cite, shown};
use crate::rewrite::arch::{self, Target};
use crate::rewrite::argument::{Arg, Carrier, Role, Word};
use crate::rewrite::driver::Compiler;
use crate::rewrite::invocation::{Invocation, Offload, embedded, named_targets};
use crate::rewrite::machine::gpus;
use crate::rewrite::policy::ArchRules;

pub fn plan(draft: &mut Draft, rules: &ArchRules, cx: &Context) -> Result<Decision> {
    let view = draft.view();
    refuse_shell_syntax(&view)?;
    let Some(offload) = view.offload.filter(|_| !view.has_foreign_device()) else {
        clean_intercepted_lists(draft)?;
        return Ok(Decision::default());
    };
    let (named, current) = (view.named_targets()?, view.targets()?);
    let decision = targets::decide(&view, offload, &named, rules, cx)?;
    let must_respell = named.misspelt || (decision.origin.is_some() && driver_would_add_targets(&view, cx));
    if must_respell || !arch::same_set(&decision.targets, &current) {
        let why = match &decision.origin {
            Some(origin) => format!("targets from {origin}"),
            None => "the same targets, in a form that the compiler reads".to_owned(),
        };
        match offload {
            Offload::Sycl => write_sycl(draft, &why, &current, &decision.targets),
            _ => write_chips(draft, &why, &current, &decision.targets, must_respell),
        }
    }
    if decision.targets.iter().any(Target::is_generic) {
        use_code_object_6(draft, cx);
    }
    Ok(decision)
}

/// hipcc adds the targets that it finds unless it sees one named.
fn driver_would_add_targets(view: &Invocation, cx: &Context) -> bool {
    let driver = view.compiler.driver;
    let finds_some = |variable| {
        cx.site.variables.get(variable).is_some()
            || !gpus::for_hipcc(cx.installed.program, cx.site).is_empty()
    };
    !view.drops_targets()
        && !view.all(Role::Arch).any(|arg| driver.intercepts(arg))
        && driver.target_variable().is_some_and(finds_some)
}

/// hipcc would run `--offload-arch='$(cmd)'` as a command. That names no target for any compiler, and it
/// is the one thing in the user's own targets that splitcc refuses.
fn refuse_shell_syntax(view: &Invocation) -> Result<()> {
    let has_syntax = |arg: &&Arg| arg.value().iter().any(|byte| b"$`|&<>()\\'\"".contains(byte));
    match view.all(Role::Arch).filter(|arg| view.compiler.driver.intercepts(arg)).find(has_syntax) {
        Some(arg) => bail!(
            "{} is not a GPU target, and hipcc would hand it to a shell; write one like gfx1100",
            cite(&shown(arg.texts()))
        ),
        None => Ok(()),
    }
}

/// For gfx1100. Before: `hipcc --offload-arch=gfx906 -c k.hip`. After: `hipcc -c k.hip --offload-arch=gfx1100`.
fn write_chips(draft: &mut Draft, why: &str, old: &[Target], new: &[Target], must_respell: bool) {
    let view = draft.view();
    let drops_targets = view.drops_targets();
    let is_openmp = view.offload == Some(Offload::OpenMp);
    let only_adds = !must_respell
        && old.iter().all(|target| new.contains(target))
        && view.last(Role::NoArch).or(view.last(Role::ToolchainArch)).is_none();
    if !only_adds {
        draft.remove(why, |arg| match arg.role {
            Role::Arch | Role::NoArch => true,
            Role::ToolchainArch => is_openmp && named_targets::is_gpu_name(arg),
            _ => false,
        });
        remove_flags_of_dropped(draft, old, new);
    }
    let added = || new.iter().filter(|target| !(only_adds && old.contains(target)));
    draft.append(why, added().map(|target| format!("--offload-arch={target}")));
    if drops_targets {
        let why = "hipcc would drop --offload-arch from this command, and passes this spelling on";
        draft.append(why, added().map(|target| format!("--cuda-gpu-arch={target}")));
    }
}

/// For spir64. Before: `icpx -fsycl -fsycl-targets=spir64_gen`. After: `icpx -fsycl -fsycl-targets=spir64`.
fn write_sycl(draft: &mut Draft, why: &str, old: &[Target], new: &[Target]) {
    // Flags inside the old list were for all of its targets.
    let texts: Vec<&[u8]> = draft
        .view()
        .target_lists()
        .flat_map(embedded::entries)
        .map(|(_, text)| text)
        .filter(|text| !text.is_empty())
        .collect();
    let flags = if texts.is_empty() { Vec::new() } else { [b"=", &texts.join(&b' ')[..]].concat() };
    draft.remove(why, |arg| matches!(arg.role, Role::SyclTargets | Role::Arch));
    let names: Vec<String> = new.iter().map(Target::to_string).collect();
    draft.append(why, [os_string([b"-fsycl-targets=", names.join(",").as_bytes(), &flags].concat())]);
    match old {
        [only] if new != old => name_the_target_of_open_flags(draft, only),
        _ if !new.iter().any(|target| target.to_string() == "spir64_gen") && old != new => {
            let picks_a_gpu = |arg: &Arg| is_open(arg) && arg.value().starts_with(b"-device");
            draft.remove("its target is no longer built", picks_a_gpu);
        }
        _ => {}
    }
    remove_flags_of_dropped(draft, old, new);
}

/// Whether an argument passes a flag to a SYCL tool without saying for which target.
fn is_open(arg: &Arg) -> bool {
    let carrier = arg.texts().next().unwrap_or_default().to_string_lossy();
    let is_for_a_tool = carrier.starts_with("-Xsycl-target-") && !carrier.contains('=');
    arg.role == Role::SyclBackend
        || (arg.carrier == Carrier::Toolchain
            && is_for_a_tool
            && !matches!(arg.role, Role::Level(_) | Role::Debug(_)))
}

/// icpx takes such flags only while there is a single target, and they must go when that target does.
///
/// Before: `-Xs '-device dg2'`. After: `-Xsycl-target-backend=spir64_gen '-device dg2'`.
fn name_the_target_of_open_flags(draft: &mut Draft, target: &Target) {
    draft.replace("names the target that it was meant for", |arg| {
        let (carrier, flag) = match &arg.words[..] {
            _ if !is_open(arg) => return None,
            // `-Xsfoo` passes `-foo`.
            [_] => ("-Xsycl-target-backend".into(), os_string([b"-", arg.value()].concat())),
            [.., flag] if arg.role == Role::SyclBackend => {
                ("-Xsycl-target-backend".into(), flag.text.clone())
            }
            words => (arg.texts().next()?.to_string_lossy(), words.last()?.text.clone()),
        };
        Some(
            [format!("{carrier}={target}").into(), flag]
                .map(|text| Word { text, file: arg.words[0].file })
                .into(),
        )
    });
}

/// A flag for a target that is gone would be "unused", which is fatal under `-Werror`.
fn remove_flags_of_dropped(draft: &mut Draft, old: &[Target], new: &[Target]) {
    draft.remove("its target is no longer built", |arg| {
        let target = arg.carrier_target().and_then(|name| Target::parse(name).ok());
        target.is_some_and(|target| old.contains(&target) && !new.contains(&target))
    });
}

/// Before: `clang++-19 --offload-arch=gfx11-generic`. After: the same, and `-Xarch_device -mcode-object-version=6`.
fn use_code_object_6(draft: &mut Draft, cx: &Context) {
    const FLAG: &str = "-mcode-object-version=6";
    let view = draft.view();
    let stated = view.last(Role::CodeObject).map(|arg| String::from_utf8_lossy(arg.value()).parse::<u32>());
    if !view.has_device() || matches!(stated, Some(Ok(6..))) {
        return;
    }
    let compiler = Compiler { llvm: cx.installed.llvm(view.compiler), ..view.compiler };
    if stated.is_none() && compiler.defaults_to_code_object_6() {
        return;
    }
    // The warning comes from a check of the plain flags alone.
    let carrier = compiler.warns_about_code_object_6().then_some("-Xarch_device");
    let why = "generic targets need code object 6";
    draft.remove(why, |arg| arg.role == Role::CodeObject);
    draft.append(why, carrier.into_iter().chain([FLAG]));
}

/// hipcc pastes target lists into a shell command unquoted, even some that it has no use for.
///
/// Before: `hipcc '--offload-arch=gfx908;gfx90a'`. After: `hipcc --offload-arch=gfx908 --offload-arch=gfx90a`.
fn clean_intercepted_lists(draft: &mut Draft) -> Result<()> {
    let view = draft.view();
    let mut repairs = Vec::new();
    for arg in view.all(Role::Arch).filter(|arg| view.compiler.driver.intercepts(arg)) {
        let mut misspelt = false;
        let targets = named_targets::read(arg, &mut misspelt)?;
        let words = targets.iter().map(|target| Word::new(format!("--offload-arch={target}")));
        repairs.push(misspelt.then(|| words.collect()));
    }
    if repairs.iter().any(Option::is_some) {
        let (driver, mut repairs) = (draft.compiler.driver, repairs.into_iter());
        draft.replace("hipcc would hand this list to a shell", |arg| {
            driver.intercepts(arg).then(|| repairs.next().flatten())?
        });
    }
    Ok(())
}
