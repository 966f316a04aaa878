//! Decides a command's GPU targets, and writes them in the form that its driver needs.

use anyhow::{Context as _, Result, bail, ensure};

use super::Context;
use super::draft::Draft;
use crate::arch::{self, Target};
use crate::argument::{Carrier, Role, Word};
use crate::driver::Compiler;
use crate::invocation::targets::{self as named, Named};
use crate::invocation::{Invocation, Offload};
use crate::machine::{Site, gpus};
use crate::policy::{Mode, Origin, Sourced};
use crate::text::list;

/// Lists that other tools have taught people to set, in the order that they count.
const VARIABLES: [&str; 4] = ["GPU_TARGETS", "AMDGPU_TARGETS", "PYTORCH_ROCM_ARCH", HIPCC_VARIABLE];
const HIPCC_VARIABLE: &str = "HCC_AMDGPU_TARGET";

/// Returns where the targets came from, unless they are the command's own.
pub fn plan(draft: &mut Draft, cx: &Context) -> Result<Option<Origin>> {
    let view = draft.view();
    let Some(offload) = view.offload.filter(|_| !view.has_foreign_device()) else {
        clean_for_hipcc(draft)?;
        return Ok(None);
    };
    let (named, current) = (view.named_targets()?, view.targets()?);
    let (targets, origin) = decide(&view, offload, &named, &current, cx)?;

    // hipcc adds the targets that it finds unless it sees one named.
    let hipcc_would_add = origin.is_some()
        && view.compiler.driver.target_variable().is_some()
        && !view.drops_targets()
        && !view.all(Role::Arch).any(|arg| view.compiler.driver.intercepts(arg))
        && (cx.site.variables.text(HIPCC_VARIABLE).is_some() || !gpus::find(cx.site).is_empty());
    let must_respell = named.misspelt || hipcc_would_add;
    if must_respell || !arch::same_set(&targets, &current) {
        let why = match &origin {
            Some(origin) => format!("targets from {origin}"),
            None => "the same targets, in a form that the compiler reads".to_owned(),
        };
        match offload {
            Offload::Sycl => write_sycl(draft, &why, &current, &targets),
            _ => write_chips(draft, &why, &current, &targets, must_respell),
        }
    }
    if targets.iter().any(Target::is_generic) {
        use_code_object_6(draft, cx);
    }
    Ok(origin)
}

fn decide(
    view: &Invocation,
    offload: Offload,
    named: &Named,
    current: &[Target],
    cx: &Context,
) -> Result<(Vec<Target>, Option<Origin>)> {
    let policy = cx.policy;
    let is_nvidia = |target: &Target| matches!(target, Target::Cuda(_));
    // OpenMP can build for NVIDIA too. AMD names neither replace that part nor join it uninvited.
    let is_for_amd = match (offload, view.triples()) {
        (Offload::OpenMp, Some(mut triples)) => triples.any(|triple| triple.starts_with(b"amdgcn")),
        (Offload::OpenMp, None) => current.is_empty() || !current.iter().all(is_nvidia),
        _ => offload == Offload::Hip,
    };
    let fits = |target: &&Target| match target {
        Target::Amd(_) | Target::Native => is_for_amd,
        Target::Cuda(_) => offload == Offload::Cuda,
        Target::Sycl(_) => offload == Offload::Sycl,
    };

    let mut targets = current.to_vec();
    let mut origin = None;
    for (source, mode) in [(&policy.build_targets, Mode::Replace), (&policy.targets, policy.mode)] {
        let is_named = origin.is_some() || !named.targets.is_empty();
        if !source.value.iter().any(|target| fits(&target)) || (mode == Mode::Fill && is_named) {
            continue;
        }
        if mode != Mode::Add {
            targets.retain(|target| offload == Offload::OpenMp && is_nvidia(target));
        }
        arch::extend_unique(&mut targets, source.value.iter().filter(fits).cloned())?;
        origin = Some(source.origin.clone());
    }

    let says_native = is_for_amd && targets.contains(&Target::Native);
    if says_native || (offload == Offload::Hip && targets.is_empty()) {
        match local_targets(cx.site)? {
            Some(mut local) => {
                local.value.retain(|target| !named.refused.contains(target));
                targets.retain(|target| *target != Target::Native);
                arch::extend_unique(&mut targets, local.value)?;
                ensure!(
                    !targets.is_empty(),
                    "--no-offload-arch removes every target from {}; leave one",
                    local.origin
                );
                origin = Some(local.origin);
            }
            None if says_native && offload == Offload::Hip => bail!(
                "the target `native` needs an AMD GPU, and this machine shows none; \
                 name the targets with --arch, SPLITCC_ARCH or GPU_TARGETS"
            ),
            None => {}
        }
    }

    if origin.is_some() || named.misspelt {
        targets = arch::without_clashes(targets)?;
    }
    let exclude = &policy.exclude;
    let is_excluded = |target: &Target| exclude.value.iter().any(|entry| entry.names(target));
    if targets.iter().any(is_excluded) {
        ensure!(
            !targets.iter().all(is_excluded),
            "{}: `exclude` removes every target ({}); exclude fewer, or add one with --arch or arch.targets",
            exclude.origin,
            list(&targets)
        );
        targets.retain(|target| !is_excluded(target));
        origin = origin.or(Some(exclude.origin.clone()));
    }
    Ok((targets, origin))
}

/// The first of the environment's lists that has an AMD target, or else the machine's GPUs.
fn local_targets(site: Site) -> Result<Option<Sourced<Vec<Target>>>> {
    let chips = || {
        let plain = |gpu: Target| Target::parse(&gpu.amd()?.processor).ok();
        gpus::find(site).into_iter().filter_map(plain)
    };
    for name in VARIABLES {
        let mut value = arch::parse_list(&site.variables.text(name).unwrap_or_default()).context(name)?;
        if value.contains(&Target::Native) {
            value.extend(chips());
        }
        value.retain(|target| matches!(target, Target::Amd(_)));
        if !value.is_empty() {
            return Ok(Some(Sourced { value, origin: Origin::Named(name) }));
        }
    }
    let value: Vec<Target> = chips().collect();
    Ok((!value.is_empty()).then_some(Sourced { value, origin: Origin::Named("this machine's GPUs") }))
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
            Role::ToolchainArch => is_openmp && named::is_gpu_name(arg),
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
    draft.remove(why, |arg| matches!(arg.role, Role::SyclTargets | Role::Arch));
    let names: Vec<String> = new.iter().map(Target::to_string).collect();
    draft.append(why, [format!("-fsycl-targets={}", names.join(","))]);
    // icpx takes -Xsycl-target-* without a target's name only while there is a single target.
    if let [only] = old
        && new != old
    {
        draft.replace("names the target that it was meant for", |arg| {
            let carrier = arg.texts().next()?.to_str()?;
            let is_open = arg.carrier == Carrier::Toolchain
                && carrier.starts_with("-Xsycl-target-")
                && !carrier.contains('=')
                && !matches!(arg.role, Role::Level(_) | Role::Debug(_));
            let named = Word { text: format!("{carrier}={only}").into(), file: arg.words[0].file };
            is_open.then(|| [named].into_iter().chain(arg.words.last().cloned()).collect())
        });
    }
    remove_flags_of_dropped(draft, old, new);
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
fn clean_for_hipcc(draft: &mut Draft) -> Result<()> {
    let view = draft.view();
    let mut repairs = Vec::new();
    for arg in view.all(Role::Arch).filter(|arg| view.compiler.driver.intercepts(arg)) {
        let mut misspelt = false;
        let targets = named::read(arg, &mut misspelt)?;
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
