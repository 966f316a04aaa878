//! A command while it is being edited. Every edit carries its reason.

use std::ffi::OsString;
use std::rc::Rc;

use serde::Serialize;

use crate::argument::{Arg, Role, Word};
use crate::driver::Compiler;
use crate::invocation::{Invocation, is_plain_macro, parse};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Add,
    Remove,
}

#[derive(Debug)]
pub struct Step {
    pub arg: Arg,
    /// `None` for an argument that stays as it is.
    pub edit: Option<(Action, Rc<str>)>,
    /// Views leave it out. Generated commands have such arguments by the thousand, and a plan takes many views.
    is_plain_macro: bool,
}

impl Step {
    fn new(arg: Arg, edit: Option<(Action, Rc<str>)>) -> Self {
        Self { is_plain_macro: is_plain_macro(&arg), arg, edit }
    }

    pub fn action(&self) -> Option<Action> {
        self.edit.as_ref().map(|edit| edit.0)
    }

    pub fn is_live(&self) -> bool {
        self.action() != Some(Action::Remove)
    }
}

pub struct Draft {
    pub compiler: Compiler,
    steps: Vec<Step>,
    /// A stand-in source for a list of flags that has none, so that it reads as a compile.
    implied: Vec<Arg>,
}

impl Draft {
    pub fn new(compiler: Compiler, args: Vec<Arg>) -> Self {
        let mut steps = Vec::with_capacity(args.len() + 16);
        steps.extend(args.into_iter().map(|arg| Step::new(arg, None)));
        Self { compiler, steps, implied: Vec::new() }
    }

    pub fn host_flags(compiler: Compiler, args: Vec<Arg>) -> Self {
        Self { implied: parse::parse_flags(["host.cpp"], compiler.driver), ..Self::new(compiler, args) }
    }

    /// The arguments that the compiler would get now.
    pub fn args(&self) -> impl DoubleEndedIterator<Item = &Arg> {
        self.steps.iter().filter(|step| step.is_live()).map(|step| &step.arg)
    }

    /// The arguments that splitcc has added.
    pub fn added(&self) -> impl Iterator<Item = &Arg> {
        self.steps.iter().filter(|step| step.action() == Some(Action::Add)).map(|step| &step.arg)
    }

    pub fn view(&self) -> Invocation<'_> {
        let steps = self.steps.iter().filter(|step| !step.is_plain_macro && step.is_live());
        Invocation::new(self.compiler, self.implied.iter().chain(steps.map(|step| &step.arg)))
    }

    pub fn is_edited(&self) -> bool {
        self.steps.iter().any(|step| step.edit.is_some())
    }

    pub fn into_steps(self) -> Vec<Step> {
        self.steps
    }

    /// Adds flags after all others, where they win, and before any `--`.
    pub fn append<W: Into<OsString>>(&mut self, why: &str, words: impl IntoIterator<Item = W>) {
        self.insert(why, words, |_| false);
    }

    /// Adds flags before the first argument that `is_next`, or else as [`Self::append`] does.
    pub fn insert<W: Into<OsString>>(
        &mut self,
        why: &str,
        words: impl IntoIterator<Item = W>,
        mut is_next: impl FnMut(&Arg) -> bool,
    ) {
        let stops =
            |step: &Step| step.arg.role == Role::EndOfOptions || (step.is_live() && is_next(&step.arg));
        let place = self.steps.iter().position(stops).unwrap_or(self.steps.len());
        self.steps.splice(place..place, added(words.into_iter().map(Word::new), &why.into(), self.compiler));
    }

    pub fn remove(&mut self, why: &str, mut is_unwanted: impl FnMut(&Arg) -> bool) {
        let why: Rc<str> = why.into();
        self.steps.retain_mut(|step| {
            if !step.is_live() || !is_unwanted(&step.arg) {
                return true;
            }
            step.edit.replace((Action::Remove, why.clone())).is_none()
        });
    }

    /// Puts other words in an argument's place, wherever `rewrite` gives some.
    pub fn replace(&mut self, why: &str, mut rewrite: impl FnMut(&Arg) -> Option<Vec<Word>>) {
        let why: Rc<str> = why.into();
        let mut steps = Vec::with_capacity(self.steps.len() + 16);
        for step in self.steps.drain(..) {
            match (step.is_live().then(|| rewrite(&step.arg)).flatten(), step.edit) {
                (None, edit) => steps.push(Step { edit, ..step }),
                (Some(words), Some((_, first_reason))) => {
                    steps.extend(added(words, &first_reason, self.compiler))
                }
                (Some(words), None) => {
                    steps.push(Step { edit: Some((Action::Remove, why.clone())), ..step });
                    steps.extend(added(words, &why, self.compiler));
                }
            }
        }
        self.steps = steps;
    }
}

fn added(words: impl IntoIterator<Item = Word>, why: &Rc<str>, compiler: Compiler) -> Vec<Step> {
    let args = parse::parse(words, compiler.driver).into_iter();
    args.map(|arg| Step::new(arg, Some((Action::Add, why.clone())))).collect()
}
