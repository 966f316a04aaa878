//! One TOML value, read as people type it, with errors that name its file and line.

use std::fmt::Display;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Error, Result, anyhow};
use toml::de::{DeTable, DeValue};

use super::origin::{Origin, Sourced, canonical};
use crate::base::text::{self, cite};

/// The most entries that one table or list may have.
pub const MAX_ENTRIES: usize = 4096;

pub const TOP_KEYS: [&str; 7] = ["profile", "fast", "profiles", "arch", "cache", "warnings", "compilers"];

/// The file being read.
pub struct Document {
    path: Option<Rc<Path>>,
    line_ends: Vec<usize>,
    text: String,
}

impl Document {
    pub fn new(text: &str, path: Option<Rc<Path>>) -> Self {
        Self { path, line_ends: text.match_indices('\n').map(|(at, _)| at).collect(), text: text.to_owned() }
    }

    /// Whether this is the start of a line, with a heading somewhere above it.
    fn starts_line_below_heading(&self, offset: usize) -> bool {
        let mut lines = self.text.get(..offset).unwrap_or_default().rsplit('\n').map(str::trim_start);
        lines.next() == Some("") && lines.any(|line| line.starts_with('['))
    }

    pub fn origin(&self, offset: usize) -> Origin {
        let line = self.line_ends.partition_point(|&end| end < offset) + 1;
        self.path.clone().map_or(Origin::BuiltIn, |path| Origin::File { path, line })
    }

    /// A table's entries, in the file's order.
    pub fn entries<'a>(&'a self, table: &'a DeTable<'a>) -> Vec<Value<'a>> {
        let entry = |(key, value): (&'a toml::Spanned<_>, &'a toml::Spanned<_>)| {
            let name: &'a toml::de::DeString = key.get_ref();
            Value { document: self, key: name, offset: key.span().start, value: value.get_ref() }
        };
        let mut entries: Vec<Value> = table.iter().map(entry).collect();
        entries.sort_unstable_by_key(|entry| entry.offset);
        entries
    }
}

#[derive(Clone, Copy)]
pub struct Value<'a> {
    document: &'a Document,
    /// As typed. A list's items have the list's key.
    pub key: &'a str,
    offset: usize,
    value: &'a DeValue<'a>,
}

/// Pairs each entry with its key's canonical name. Two spellings of one name are ambiguous.
pub fn named<'a>(entries: Vec<Value<'a>>) -> Result<Vec<(String, Value<'a>)>> {
    let mut named: Vec<(String, Value)> = Vec::with_capacity(entries.len());
    for entry in entries {
        entry.within_limit(named.len())?;
        let name = canonical(entry.key);
        if let Some((_, first)) = named.iter().find(|(other, _)| *other == name) {
            let (this, that, there) = (cite(entry.key), cite(first.key), first.origin());
            return Err(entry.error(format!("{this} is the same name as {that} at {there}; keep one")));
        }
        named.push((name, entry));
    }
    Ok(named)
}

impl<'a> Value<'a> {
    pub fn origin(&self) -> Origin {
        self.document.origin(self.offset)
    }

    pub fn error(&self, message: impl Display) -> Error {
        if TOP_KEYS.contains(&&*canonical(self.key)) && self.document.starts_line_below_heading(self.offset) {
            return anyhow!(
                "{}: {} is below a [heading], which makes it a key of that table; move this line above the first \
                 heading, or put its setting in the table of that name if the file has one",
                self.origin(),
                cite(self.key)
            );
        }
        anyhow!("{}: {message}", self.origin())
    }

    pub fn sourced<T>(&self, value: T) -> Sourced<T> {
        Sourced { value, origin: self.origin() }
    }

    pub fn unknown_key(&self, valid: &[&str]) -> Error {
        self.error(text::unknown("key", self.key, valid))
    }

    fn wrong_type(&self, wanted: &str) -> Error {
        self.error(format!("{} must be {wanted}, not this {}", cite(self.key), self.value.type_str()))
    }

    pub fn within_limit(&self, entries: usize) -> Result<()> {
        if entries >= MAX_ENTRIES {
            return Err(
                self.error(format!("a table or list has more than {MAX_ENTRIES} entries; shorten it"))
            );
        }
        Ok(())
    }

    /// `example` is a key and value that such a table may hold.
    pub fn entries(&self, example: &str) -> Result<Vec<Value<'a>>> {
        match self.value {
            DeValue::Table(table) => {
                self.within_limit(table.len().saturating_sub(1))?;
                Ok(self.document.entries(table))
            }
            _ => Err(self.wrong_type(&format!("a table, such as {{ {example} }}"))),
        }
    }

    pub fn table(&self, example: &str) -> Result<Vec<(String, Value<'a>)>> {
        named(self.entries(example)?)
    }

    pub fn is_list(&self) -> bool {
        self.value.is_array()
    }

    /// An array's items. A lone value is a list of one.
    pub fn items(&self) -> Result<Vec<Value<'a>>> {
        let DeValue::Array(array) = self.value else {
            return Ok(vec![*self]);
        };
        self.within_limit(array.len().saturating_sub(1))?;
        Ok(array
            .iter()
            .map(|item| Value { offset: item.span().start, value: item.get_ref(), ..*self })
            .collect())
    }

    pub fn text(&self) -> Result<&'a str> {
        let text = match self.value {
            DeValue::String(text) => text.as_ref(),
            DeValue::Integer(number) if number.radix() == 10 => number.as_str(),
            _ => return Err(self.wrong_type("a string in quotes")),
        };
        if text.contains(['\0', char::REPLACEMENT_CHARACTER]) {
            return Err(self.error(format!("{} is not plain text; save the file as UTF-8", cite(text))));
        }
        Ok(text)
    }

    /// What `parse` makes of the value's text. Here a boolean is text too.
    pub fn parsed<T>(&self, parse: impl Fn(&str) -> Result<T>) -> Result<Sourced<T>> {
        let text = match self.value {
            DeValue::Boolean(true) => "true",
            DeValue::Boolean(false) => "false",
            _ => self.text()?,
        };
        parse(text).map(|value| self.sourced(value)).map_err(|error| self.error(error))
    }

    /// The choice that the value names.
    pub fn one_of<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        self.one_of_by(choices, |name| name)
    }

    /// [`Self::one_of`], after `trim` has taken off any decoration.
    pub fn one_of_by<T: Copy>(&self, choices: &[(&str, T)], trim: fn(&str) -> &str) -> Result<T> {
        let names = || choices.iter().map(|choice| choice.0).collect::<Vec<_>>();
        let typed = self.text().map_err(|_| self.wrong_type(&format!("one of {}", text::list(names()))))?;
        let name = canonical(typed);
        match choices.iter().find(|choice| choice.0 == trim(&name)) {
            Some(choice) => Ok(choice.1),
            None => Err(self.error(text::unknown(&format!("{} value", self.key), typed, &names()))),
        }
    }
}
