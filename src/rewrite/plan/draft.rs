//! A command while it is being edited. Every edit carries its reason.

use std::ffi::OsString;
use std::rc::Rc;

use serde::Serialize;

use crate::rewrite::argument::{Arg, Role, Word};
use crate::rewrite::driver::Compiler;
use crate::rewrite::invocation::{Invocation, is_plain_macro, parse};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Add,
    Remove,
}

#[derive(Debug)]
pub struct Item {
    pub arg: Arg,
    /// `None` for an argument that stays as it is.
    pub edit: Option<(Action, Rc<str>)>,
    /// Views leave it out. Generated commands have such arguments by the thousand, and a plan takes many views.
    is_plain_macro: bool,
}

impl Item {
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
    items: Vec<Item>,
    /// A stand-in source for a list of flags that has none, so that it reads as a compile.
    implied: Vec<Arg>,
}

impl Draft {
    pub fn new(compiler: Compiler, args: Vec<Arg>) -> Self {
        let mut items = Vec::with_capacity(args.len() + 16);
        items.extend(args.into_iter().map(|arg| Item::new(arg, None)));
        Self { compiler, items, implied: Vec::new() }
    }

    pub fn host_flags(compiler: Compiler, args: Vec<Arg>) -> Self {
        Self { implied: parse::parse_flags(["host.cpp"], compiler.driver), ..Self::new(compiler, args) }
    }

    /// The arguments that the compiler would get now.
    pub fn args(&self) -> impl DoubleEndedIterator<Item = &Arg> {
        self.items.iter().filter(|item| item.is_live()).map(|item| &item.arg)
    }

    /// The arguments that splitcc has added.
    pub fn added(&self) -> impl Iterator<Item = &Arg> {
        self.items.iter().filter(|item| item.action() == Some(Action::Add)).map(|item| &item.arg)
    }

    pub fn view(&self) -> Invocation<'_> {
        let items = self.items.iter().filter(|item| !item.is_plain_macro && item.is_live());
        Invocation::new(self.compiler, self.implied.iter().chain(items.map(|item| &item.arg)))
    }

    pub fn is_edited(&self) -> bool {
        self.items.iter().any(|item| item.edit.is_some())
    }

    pub fn into_items(self) -> Vec<Item> {
        self.items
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
            |item: &Item| item.arg.role == Role::EndOfOptions || (item.is_live() && is_next(&item.arg));
        let index = self.items.iter().position(stops).unwrap_or(self.items.len());
        self.items.splice(index..index, added(words.into_iter().map(Word::new), &why.into(), self.compiler));
    }

    pub fn remove(&mut self, why: &str, mut is_unwanted: impl FnMut(&Arg) -> bool) {
        let why: Rc<str> = why.into();
        self.items.retain_mut(|item| {
            if !item.is_live() || !is_unwanted(&item.arg) {
                return true;
            }
            item.edit.replace((Action::Remove, why.clone())).is_none()
        });
    }

    /// Puts other words in an argument's place, wherever `rewrite` gives some.
    pub fn replace(&mut self, why: &str, mut rewrite: impl FnMut(&Arg) -> Option<Vec<Word>>) {
        let why: Rc<str> = why.into();
        let mut items = Vec::with_capacity(self.items.len() + 16);
        for item in self.items.drain(..) {
            match (item.is_live().then(|| rewrite(&item.arg)).flatten(), item.edit) {
                (None, edit) => items.push(Item { edit, ..item }),
                (Some(words), Some((_, first_reason))) => {
                    items.extend(added(words, &first_reason, self.compiler))
                }
                (Some(words), None) => {
                    items.push(Item { edit: Some((Action::Remove, why.clone())), ..item });
                    items.extend(added(words, &why, self.compiler));
                }
            }
        }
        self.items = items;
    }
}

fn added(words: impl IntoIterator<Item = Word>, why: &Rc<str>, compiler: Compiler) -> Vec<Item> {
    let args = parse::parse(words, compiler.driver).into_iter();
    args.map(|arg| Item::new(arg, Some((Action::Add, why.clone())))).collect()
}
