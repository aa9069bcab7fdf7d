//! Files to a [`RuleSet`]: statements, includes, variables, duplicates.

mod datasets;
mod thresholds;
mod vars_file;

use crate::context::Context;
use crate::file::{self, MAX_INCLUDE_DEPTH};
use crate::parse::{self, Failure};
use crate::syntax::statements::{MAX_STATEMENT_BYTES, Statement, Statements};
use crate::syntax::value::{first_word, unquoted};
use crate::syntax::{self, Fault, shorten};
use crate::{Cause, Config, Error, Location, Lookups, Origin, Refusal, Rule, RuleSet, SetChanges, Warning};
use hashbrown::hash_map::{Entry, HashMap};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use thresholds::{GlobalTunings, Tuning};

/// A file with more faults than this is no rule file, and its refusals would fill the memory.
const MAX_REFUSALS: usize = 200_000;
/// Nearly every rule has more bytes than this.
const USUAL_RULE: usize = 100;

/// What loading can be told besides a [`Config`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LoadOptions {
    pub lookups: Lookups,
    /// What rules and operators have done to the datasets of an earlier load.
    pub changes: SetChanges,
    /// Whether [`RuleSet::text`] is to work.
    pub keeps_text: bool,
    /// Whether a rule for Snort that Suricata can load is to mean what it does there.
    pub prefers_suricata: bool,
}

impl RuleSet {
    /// Loads what `config` names. A fault in a rule refuses that rule alone.
    pub fn load(config: &Config) -> Result<RuleSet, Error> {
        Loader::default().load(config)
    }

    /// As [`load`](Self::load), and keeps the text that [`write_kept`](Self::write_kept) needs.
    pub fn load_with_text(config: &Config) -> Result<RuleSet, Error> {
        Loader { keep_text: true, ..Loader::default() }.load(config)
    }

    /// As [`load`](Self::load), with the lists that rules refer to by name.
    pub fn load_with(config: &Config, options: LoadOptions) -> Result<RuleSet, Error> {
        let mut loader = Loader { keep_text: options.keeps_text, ..Loader::default() };
        loader.context.lookups = options.lookups;
        loader.context.prefers_suricata = options.prefers_suricata;
        loader.context.datasets.changes = options.changes;
        datasets::define_configured(&mut loader.context)?;
        loader.load(config)
    }

    /// Loads rules from memory, under the default variables. The text may have anything that a file may.
    pub fn from_text(text: impl AsRef<[u8]>) -> RuleSet {
        let mut loader = Loader { keep_text: true, ..Loader::default() };
        loader.read_statements(&Path::new("<text>").into(), text.as_ref(), 0);
        loader.finish()
    }
}

#[derive(Default)]
struct Loader {
    set: RuleSet,
    context: Context,
    keep_text: bool,
    /// The index of each gid and sid in the set.
    index: HashMap<(u32, u32), usize, ahash::RandomState>,
    tunings: Vec<(Tuning, Location)>,
    /// Each file is read once, however often it is named.
    seen: HashSet<PathBuf>,
}

impl Loader {
    fn load(mut self, config: &Config) -> Result<RuleSet, Error> {
        self.fix_variables(config)?;
        let files = config.files.iter().map(|path| file::expand(path)).collect::<Result<Vec<_>, _>>()?.concat();
        let given_or_beside = |given: &Option<PathBuf>, name| match given {
            Some(path) => vec![path.clone()],
            None => files.iter().map(|file| file.with_file_name(name)).filter(|path| path.is_file()).collect(),
        };
        let classifications = given_or_beside(&config.classification, "classification.config");
        let thresholds = given_or_beside(&config.threshold, "threshold.config");
        let keep_text = self.keep_text;
        for (paths, has_rules) in [(&classifications, false), (&files, true), (&thresholds, false)] {
            self.keep_text = keep_text && has_rules;
            paths.iter().try_for_each(|path| self.read_file(path, 0))?;
        }
        Ok(self.finish())
    }

    /// A mistake in these would refuse thousands of rules, so it is an error instead.
    fn fix_variables(&mut self, config: &Config) -> Result<(), Error> {
        let mut given = config.vars.as_deref().map(vars_file::read).transpose()?.unwrap_or_default();
        given.extend(config.variables.clone());
        let variables = &mut self.context.variables;
        for (name, value) in given.iter() {
            variables.fix(name, value);
        }
        for (name, _) in given.iter().filter(|(name, _)| !name.ends_with("_PATH")) {
            let value = variables.get(name).unwrap_or_default().to_owned();
            let (addresses, ports) = (variables.addresses(&value).map(drop), variables.ports(&value).map(drop));
            let result = if name.contains("PORT") { addresses.or(ports) } else { ports.or(addresses) };
            result.map_err(|fault| match &config.vars {
                Some(path) if !config.variables.contains_key(name) => {
                    Error::File { path: path.clone(), reason: format!("variable {name}: {}", fault.reason) }
                }
                _ => Error::Variable { name: name.clone(), reason: fault.reason },
            })?;
        }
        Ok(())
    }

    fn read_file(&mut self, path: &Path, depth: usize) -> Result<(), Error> {
        if self.seen.insert(path.canonicalize().unwrap_or_else(|_| path.into())) {
            let bytes = file::read(path)?;
            self.set.files.push(path.into());
            self.read_statements(&path.into(), &bytes, depth);
        }
        if self.set.refusals.len() >= MAX_REFUSALS {
            return Err(Error::File { path: path.into(), reason: format!("gave up after {MAX_REFUSALS} faults") });
        }
        Ok(())
    }

    fn read_statements(&mut self, file: &Arc<Path>, bytes: &[u8], depth: usize) {
        self.context.file_has_snort3 = false;
        // Growing by steps would leave the heap with as much again in freed blocks.
        let mut start = 0;
        let lines = memchr::memchr_iter(b'\n', bytes).map(|end| &bytes[std::mem::replace(&mut start, end + 1)..end]);
        self.set.rules.reserve(1 + lines.filter(|line| line.len() > USUAL_RULE && line[0] != b'#').count());
        for statement in Statements::new(bytes) {
            let locate = |fault: &Fault| {
                let (line, column) = statement.position(fault.offset_in(&statement.text).unwrap_or(0));
                Location { file: file.clone(), line, column }
            };
            if let Err(Failure { fault, sid, outline, approximation, reads, is_skipped }) =
                self.read_statement(file, &statement, depth)
            {
                let excerpt = fault.offset_in(&statement.text).map(|offset| excerpt(&statement.text, offset));
                let refusal = Refusal::new(locate(&fault), fault.cause, fault.reason + pasting_hint(&statement.text));
                self.set.refusals.push(Refusal {
                    sid,
                    suggestion: fault.suggestion,
                    excerpt,
                    outline,
                    approximation,
                    reads,
                    is_skipped,
                    ..refusal
                });
                if sid.is_some() {
                    self.keep_other(&statement);
                }
            }
            for fault in self.context.warnings.drain(..) {
                let hint = fault.suggestion.as_ref().map_or(String::new(), |word| format!("; did you mean `{word}`?"));
                self.set.warnings.push(Warning { location: locate(&fault), text: fault.reason + &hint });
            }
            if self.set.refusals.len() >= MAX_REFUSALS {
                break;
            }
        }
    }

    fn read_statement(&mut self, file: &Arc<Path>, statement: &Statement, depth: usize) -> Result<(), Failure> {
        if statement.too_long {
            let reason = format!("the rule is longer than the limit of {} KiB", MAX_STATEMENT_BYTES >> 10);
            return Err(Fault::new(Cause::Limit, "", reason).into());
        }
        let text = &*statement.text;
        let here = || Location { file: file.clone(), line: statement.line(), column: 1 };
        match first_word(text) {
            ("", _) => {}
            ("include", path) => return Ok(self.include(file, unquoted(path), depth)?),
            ("var" | "ipvar" | "portvar", rest) => {
                let (name, value) =
                    vars_file::definition(text).ok_or_else(|| Fault::expected("a name and a value", rest))?;
                self.context.define(name, value);
            }
            ("config", rest) if rest.starts_with("reference") => {}
            ("config", rest) if rest.starts_with("classification") => {
                self.context.classes.define(rest.split_once(':').map_or(rest, |(_, class)| class))?;
            }
            ("suppress", rest) => self.tunings.push((Tuning::suppress(rest, &mut self.context.variables)?, here())),
            ("threshold" | "event_filter", rest) => self.tunings.push((Tuning::threshold(rest)?, here())),
            (word @ ("config" | "rate_filter" | "preprocessor" | "output"), _) => {
                return Err(Fault::new(Cause::Unsupported, word, format!("`{word}` lines are not supported")).into());
            }
            _ => {
                let origin = Origin { file: file.clone(), line: statement.line(), ..Origin::default() };
                let rule = parse::rule(statement, origin, &mut self.context)?;
                self.add(rule, statement);
                return Ok(());
            }
        }
        self.keep_other(statement);
        Ok(())
    }

    fn keep_other(&mut self, statement: &Statement) {
        if self.keep_text {
            self.set.others.push((self.set.rules.len(), statement.bytes()));
        }
    }

    /// A relative path starts at the including file's folder, and may start with a variable such as `$RULE_PATH`.
    fn include(&mut self, from: &Path, text: &str, depth: usize) -> syntax::Result {
        if depth == MAX_INCLUDE_DEPTH {
            let reason = format!("includes nest deeper than the limit of {MAX_INCLUDE_DEPTH}");
            return Err(Fault::new(Cause::Limit, text, reason));
        }
        let expanded = match text.strip_prefix('$').map(|rest| rest.split_at(rest.find('/').unwrap_or(rest.len()))) {
            None => text.to_owned(),
            Some((name, rest)) => {
                let undefined =
                    || Fault::new(Cause::UndefinedVariable, text, format!("`${}` is not defined", shorten(name)));
                self.context.variables.get(name).ok_or_else(undefined)?.to_owned() + rest
            }
        };
        let path = from.with_file_name("").join(expanded);
        let result = file::require_regular(&path).and_then(|()| self.read_file(&path, depth + 1));
        result.map_err(|error| Fault::new(Cause::File, text, error.to_string()))
    }

    /// Of two rules with one gid and sid, the higher rev stays, or the first if they are equal.
    fn add(&mut self, mut rule: Rule, statement: &Statement) {
        let text = self.keep_text.then(|| statement.bytes());
        let index = match self.index.entry((rule.info.gid, rule.info.sid)) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => {
                entry.insert(self.set.rules.len());
                self.set.rules.push(rule);
                self.set.texts.extend(text.map(|text| (self.set.rules.len() - 1, text)));
                return;
            }
        };
        let kept = &mut self.set.rules[index];
        if rule.info.rev > kept.info.rev {
            std::mem::swap(kept, &mut rule);
            self.set.texts.extend(text.map(|text| (index, text)));
        }
        let (sid, rev, kept_rev, kept_at) = (rule.info.sid, rule.info.rev, kept.info.rev, kept.location());
        let text = format!("duplicate sid {sid}: this rev {rev} gives way to rev {kept_rev} at {kept_at}");
        self.set.warnings.push(Warning { location: rule.location(), text });
    }

    fn finish(mut self) -> RuleSet {
        let mut global = GlobalTunings::default();
        for (tuning, location) in self.tunings {
            match self.index.get(&(tuning.gid, tuning.sid)) {
                Some(&index) => tuning.apply(&mut self.set.rules[index]),
                None if tuning.sid == 0 => global.add(tuning),
                None => {
                    let text = format!("no loaded rule has gid {} and sid {}", tuning.gid, tuning.sid);
                    self.set.warnings.push(Warning { location, text });
                }
            }
        }
        global.apply(&mut self.set.rules);
        self.set.home_net = self.context.variables.addresses("$HOME_NET").unwrap_or_default();
        if !self.context.lookups.editable_datasets {
            datasets::freeze_unchanged(&mut self.set.rules);
        }
        self.set.dataset_files = self.context.datasets.files;
        self.set.datasets = self.context.datasets.by_name.into_values().collect();
        let unraised = self.context.unraised_events;
        if let Some(location) = unraised.values().next().cloned() {
            let names = unraised.into_keys().collect::<Vec<_>>().join(", ");
            let text =
                format!("the bundled sensor never raises these events, so their rules stay silent there: {names}");
            self.set.warnings.push(Warning { location, text });
        }
        self.set.rules.shrink_to_fit();
        self.set
    }
}

/// Names the characters that web pages and word processors put in place of ordinary ones, and that look the same.
fn pasting_hint(text: &str) -> &'static str {
    if text.contains('\u{a0}') {
        " (the rule has a no-break space)"
    } else if text.contains(['“', '”']) {
        " (the rule has curly quotes)"
    } else {
        ""
    }
}

fn excerpt(text: &str, offset: usize) -> (String, String) {
    let (before, after) = text.split_at(offset);
    let start = before.char_indices().nth_back(47).map_or(0, |(start, _)| start);
    let cut = |is_cut| if is_cut { "..." } else { "" };
    ([cut(start > 0), &before[start..]].concat(), [shorten(after), cut(shorten(after) != after)].concat())
}
