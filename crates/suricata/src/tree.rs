//! `suricata.yaml` as Suricata sees it: a tree of texts, in which the entries of a list go by their numbers.

use std::cell::Cell;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytesize::ByteSize;
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

use crate::args::Args;

/// How deep tables, lists and included files may lie in each other.
const MAX_DEPTH: usize = 64;

/// A setting, or a table or list of them. One that is absent has no value and no children.
#[derive(Default)]
pub(crate) struct Node {
    value: Option<String>,
    children: Vec<(String, Node)>,
    /// The file, line and key, for errors.
    place: String,
    /// Whether the translation has used its value.
    is_read: Cell<bool>,
    /// Whether it is in a part that is switched off, or that this run has no use for.
    is_idle: Cell<bool>,
}

pub(crate) struct Tree {
    root: Node,
    absent: Node,
}

/// A node, and the way to those below it.
#[derive(Clone, Copy)]
pub(crate) struct Key<'a> {
    node: &'a Node,
    absent: &'a Node,
}

impl Node {
    pub(crate) fn value(&self) -> Option<&str> {
        self.value.as_deref()
    }
    pub(crate) fn is_read(&self) -> bool {
        self.is_read.get()
    }
    pub(crate) fn is_idle(&self) -> bool {
        self.is_idle.get()
    }
    pub(crate) fn place(&self) -> &str {
        &self.place
    }

    /// Its value for a listing, unless that is a secret.
    pub(crate) fn shown(&self, key: &str) -> &str {
        if key.ends_with(".password") { "(hidden)" } else { self.value().unwrap_or_default() }
    }

    /// The node under a dotted key, which is made if need be.
    fn entry(&mut self, key: &str) -> &mut Node {
        key.split('.').take(MAX_DEPTH).fold(self, |node, name| {
            let index = node.children.iter().position(|child| child.0 == name).unwrap_or(node.children.len());
            if index == node.children.len() {
                node.children.push((name.into(), Node::default()));
            }
            &mut node.children[index].1
        })
    }

    fn collect<'a>(&'a self, prefix: &str, all: &mut Vec<(String, &'a Node)>) {
        for (name, child) in &self.children {
            all.push((format!("{prefix}{name}"), child));
            child.collect(&format!("{prefix}{name}."), all);
        }
    }

    fn set_idle(&self) {
        self.is_idle.set(true);
        for (_, child) in &self.children {
            child.set_idle();
        }
    }
}

impl Tree {
    pub(crate) fn read(args: &Args) -> Result<Tree> {
        let (mut root, folder) = (Node::default(), args.config.parent().unwrap_or(Path::new("")));
        read_file(&mut root, &args.config, folder, "", 0)?;
        for path in &args.includes {
            read_file(&mut root, &folder.join(path), folder, "", 0)?;
        }
        for assignment in &args.assignments {
            let (key, value) =
                assignment.split_once('=').with_context(|| format!("--set {assignment}: expected KEY=VALUE"))?;
            let node = root.entry(key.trim());
            *node =
                Node { value: Some(value.trim().into()), place: format!("--set {}", key.trim()), ..Node::default() };
        }
        Ok(Tree { root, absent: Node::default() })
    }

    pub(crate) fn at(&self, key: &str) -> Key<'_> {
        Key { node: &self.root, absent: &self.absent }.at(key)
    }

    pub(crate) fn all(&self) -> Vec<(String, &Node)> {
        let mut all = Vec::new();
        self.root.collect("", &mut all);
        all
    }

    /// The keys that have a value of their own.
    pub(crate) fn settings(&self) -> impl Iterator<Item = (String, &Node)> {
        self.all().into_iter().filter(|(_, node)| node.children.is_empty() && node.value.is_some())
    }
}

fn read_file(into: &mut Node, path: &Path, folder: &Path, key: &str, depth: usize) -> Result<()> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let mut file = File { parser: Parser::new_from_str(&text), path, folder, line: 1 };
    loop {
        match file.next()? {
            Event::StreamEnd => return Ok(()),
            Event::Scalar(text, ..) if !text.is_empty() => {
                bail!("{}:{}: expected `key: value`", path.display(), file.line)
            }
            event @ (Event::MappingStart(..) | Event::SequenceStart(..)) => file.value(into, event, key, depth)?,
            _ => {}
        }
    }
}

struct File<'a> {
    parser: Parser<std::str::Chars<'a>>,
    path: &'a Path,
    folder: &'a Path,
    line: usize,
}

impl File<'_> {
    fn next(&mut self) -> Result<Event> {
        let (event, mark) = self.parser.next_token().map_err(|error| {
            anyhow!("{}:{}:{}: {}", self.path.display(), error.marker().line(), error.marker().col() + 1, error.info())
        })?;
        self.line = mark.line();
        Ok(event)
    }

    fn value(&mut self, node: &mut Node, event: Event, key: &str, depth: usize) -> Result<()> {
        node.place = format!("{}:{}: {key}", self.path.display(), self.line);
        ensure!(depth < MAX_DEPTH, "{}: this lies too deep, as in a file that includes itself", node.place);
        let inside = |name: &str| format!("{key}.{name}").trim_start_matches('.').to_owned();
        match event {
            Event::Scalar(name, _, _, Some(tag)) if tag.suffix == "include" => {
                read_file(node, &self.folder.join(name), self.folder, key, depth + 1)?
            }
            Event::Scalar(text, TScalarStyle::Plain, ..) if matches!(&*text, "" | "~" | "null" | "Null" | "NULL") => {}
            Event::Scalar(text, ..) => node.value = Some(text),
            Event::SequenceStart(..) => {
                for index in 0.. {
                    let event = self.next()?;
                    if event == Event::SequenceEnd {
                        break;
                    }
                    let entry = node.entry(&index.to_string());
                    self.value(entry, event, &inside(&index.to_string()), depth + 1)?;
                    // An entry that is a table goes by its first key.
                    if let Some((first, _)) = entry.children.first() {
                        entry.value = Some(first.clone());
                    }
                }
            }
            Event::MappingStart(..) => {
                while let Event::Scalar(name, ..) = self.next()? {
                    let event = self.next()?;
                    if name == "include" {
                        let mut names = Node::default();
                        self.value(&mut names, event, &inside(&name), depth + 1)?;
                        for name in
                            names.value.iter().chain(names.children.iter().filter_map(|child| child.1.value.as_ref()))
                        {
                            read_file(node, &self.folder.join(name), self.folder, key, depth + 1)?;
                        }
                        continue;
                    }
                    let name = if key.ends_with("-groups") || name.contains("-groups.") || key == "datasets" {
                        name
                    } else {
                        name.replace('_', "-")
                    };
                    let entry = node.entry(&name);
                    *entry = Node::default();
                    self.value(entry, event, &inside(&name), depth + 1)?;
                }
            }
            _ => bail!("{}: an alias is not supported here; write the value out", node.place),
        }
        Ok(())
    }
}

impl<'a> Key<'a> {
    pub(crate) fn at(self, key: &str) -> Key<'a> {
        let child = |node: &'a Node, name: &str| {
            node.children.iter().find(|child| child.0 == name).map_or(self.absent, |child| &child.1)
        };
        Key { node: key.split('.').fold(self.node, child), ..self }
    }

    /// This key if it has a value, or else the other.
    pub(crate) fn or(self, other: Key<'a>) -> Key<'a> {
        if self.peek().is_some() {
            other.set_idle();
            self
        } else {
            other
        }
    }

    pub(crate) fn exists(self) -> bool {
        !std::ptr::eq(self.node, self.absent)
    }
    pub(crate) fn place(self) -> &'a str {
        &self.node.place
    }
    pub(crate) fn set_idle(self) {
        self.node.set_idle();
    }

    pub(crate) fn children(self) -> impl Iterator<Item = (&'a str, Key<'a>)> {
        self.node.children.iter().map(move |(name, node)| (&**name, Key { node, ..self }))
    }

    /// Its value, which does not count as honoured for that.
    pub(crate) fn peek(self) -> Option<&'a str> {
        self.node.value()
    }

    pub(crate) fn text(self) -> Option<&'a str> {
        self.node.is_read.set(true);
        self.peek()
    }

    /// Its value, or the entries of its list.
    pub(crate) fn list(self) -> Vec<&'a str> {
        self.text().into_iter().chain(self.children().filter_map(|entry| entry.1.text())).collect()
    }

    pub(crate) fn parse<T>(self, expected: &str, parse: impl FnOnce(&'a str) -> Option<T>) -> Result<Option<T>> {
        self.text()
            .map(|text| parse(text).with_context(|| format!("{}: expected {expected}, found `{text}`", self.place())))
            .transpose()
    }

    pub(crate) fn flag(self) -> Result<Option<bool>> {
        self.parse("yes or no", truth)
    }

    pub(crate) fn is_on(self) -> Result<bool> {
        Ok(self.flag()? == Some(true))
    }

    pub(crate) fn number(self) -> Result<Option<i64>> {
        self.parse("a number", |text| text.parse::<u32>().ok().map(i64::from))
    }

    /// Suricata's `kb` and `mb` are powers of two.
    pub(crate) fn size(self) -> Result<Option<i64>> {
        self.parse("a size, such as `32 MiB`", |text| {
            let binary = ["k", "m", "g"]
                .iter()
                .fold(text.to_ascii_lowercase(), |text, unit| text.replace(&format!("{unit}b"), &format!("{unit}ib")));
            binary.parse::<ByteSize>().ok()?.0.try_into().ok()
        })
    }

    /// Whether this table is switched on. If it is not, nothing in it matters.
    pub(crate) fn is_enabled(self, unless_said: bool) -> Result<bool> {
        let is_enabled = self.at("enabled").flag()?.unwrap_or(unless_said);
        if !is_enabled {
            self.set_idle();
        }
        Ok(is_enabled)
    }

    /// Counts as honoured if it is one of the values that say what Weir does anyway.
    pub(crate) fn accept(self, values: &[&str]) {
        if self.peek().is_some_and(|value| {
            values.iter().any(|known| {
                value.eq_ignore_ascii_case(known) || truth(value).is_some_and(|it| truth(known) == Some(it))
            })
        }) {
            self.text();
        }
    }
}

pub(crate) fn truth(text: &str) -> Option<bool> {
    match &*text.to_ascii_lowercase() {
        "yes" | "true" | "on" | "1" => Some(true),
        "no" | "false" | "off" | "0" => Some(false),
        _ => None,
    }
}
