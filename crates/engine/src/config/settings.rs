//! A config as the user wrote it: a TOML file, with flags and `--set` laid over it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::{Table, Value};

use super::error::{ConfigError, KeyError, find_key, line_and_column, parse};
use super::ignored;
use super::resolve::{VERSION, resolve};
use super::root::Config;

/// No real config comes near this; a capture given by mistake is refused at once.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// What a [`Config`] is built from. It remembers where each key came from, so that an error can point there.
///
/// ```
/// let mut settings = weir_engine::Settings::default();
/// settings.put("capture.files", vec!["in.pcap"], "-r");
/// settings.only_group(&["null"], 4);
/// settings.set("locality.size=64KiB")?;
/// assert_eq!(settings.build()?.groups[0].members.len(), 4);
/// # Ok::<(), weir_engine::ConfigError>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct Settings {
    file: Option<Document>,
    /// Where `file` was read from.
    path: Option<PathBuf>,
    overrides: Vec<Override>,
}

#[derive(Debug, Clone)]
struct Document {
    name: String,
    text: String,
    table: Table,
}

#[derive(Debug, Clone)]
struct Override {
    key: Vec<String>,
    /// What the value may mean, likeliest last: a shell word has no type, so `80` may be a number or a string.
    readings: Vec<Value>,
    origin: String,
}

impl Settings {
    /// Starts from a TOML file.
    pub fn from_file(path: &Path) -> Result<Self, ConfigError> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| ConfigError::new(format!("{name}: {error}")))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(ConfigError::new(format!("{name}: a config file may not be larger than 1 MiB")));
        }
        // Honours a byte-order mark. A stray byte is harmless in a comment and refused in a value.
        Ok(Self { path: Some(path.into()), ..Self::from_text(&name, &encoding_rs::UTF_8.decode(&bytes).0)? })
    }

    /// Starts from TOML text. Errors call it `name`.
    pub fn from_text(name: &str, text: &str) -> Result<Self, ConfigError> {
        let mut document = Document { name: name.to_owned(), text: text.to_owned(), table: Table::new() };
        document.table = text.parse().map_err(|error: toml::de::Error| {
            let at = error.span().map_or(0, |span| span.start);
            // Text pasted from a web page or a word processor looks right, and is not.
            let line = text.lines().nth(line_and_column(text, at).0 - 1).unwrap_or_default();
            let pasted = line.chars().find(|c| (c.is_whitespace() && !c.is_ascii()) || "“”‘’\u{200b}".contains(*c));
            let hint = pasted.map(|c| format!("; the line has U+{:04X} for a plain space or quote", u32::from(c)));
            let fence = line.starts_with("```").then(|| "; remove the Markdown fence".to_owned());
            let hint = hint.or(fence).unwrap_or_default();
            ConfigError::new(format!("{}: {}{hint}", document.place(at), error.message()))
        })?;
        if !document.table.contains_key("version") {
            return Err(ConfigError::new(format!("{name}:1:1: the file must begin with `version = {VERSION}`")));
        }
        if let Some(key) = find_undecodable(&Value::Table(document.table.clone())) {
            let fault = KeyError::at(key, "this value is not valid UTF-8; save the file as UTF-8");
            return Err(Self { file: Some(document), ..Self::default() }.locate(fault));
        }
        Ok(Self { file: Some(document), ..Self::default() })
    }

    /// Applies `KEY=VALUE`, as `--set` does. The value is TOML, and a string needs no quotes.
    /// A group is addressed by its name or its position: `group.ids.count=4`, `group.0.count=4`.
    pub fn set(&mut self, assignment: &str) -> Result<(), ConfigError> {
        let origin = format!("--set {assignment}");
        let Some((key, word)) = assignment.split_once('=').filter(|(key, _)| !key.trim().is_empty()) else {
            return Err(ConfigError::new(format!("{origin}: expected KEY=VALUE, such as filter.mode=off")));
        };
        self.overrides.push(Override { key: split_key(key), readings: readings(word.trim()), origin });
        Ok(())
    }

    /// Sets a dotted key. An error in it is blamed on `origin`, usually the name of a flag.
    pub fn put(&mut self, key: &str, value: impl Into<Value>, origin: &str) {
        self.overrides.push(Override { key: split_key(key), readings: vec![value.into()], origin: origin.into() });
    }

    /// Replaces the groups by one, named `main`, as `--to` and `-n` do.
    pub fn only_group(&mut self, sinks: &[impl AsRef<str>], count: u32) {
        let sinks: Vec<&str> = sinks.iter().map(AsRef::as_ref).collect();
        self.put("group", vec![Table::new()], "--to");
        self.put("group.0.to", sinks, "--to");
        self.put("group.0.count", count, "-n");
    }

    /// Replaces the groups by one bundled sensor that gets all traffic, as `weir sense` does.
    pub fn only_sensor(&mut self) {
        self.put("group", Vec::<Table>::new(), "weir sense");
        self.put("sensor.alone", true, "weir sense");
    }

    /// Takes back whatever the file and the flags so far have said about a dotted key, or inside it.
    pub fn forget(&mut self, key: &str) {
        let key = split_key(key);
        self.overrides.retain(|known| !known.key.starts_with(&key));
        let (Some(file), Some((last, tables))) = (&mut self.file, key.split_last()) else { return };
        let table = tables.iter().try_fold(&mut file.table, |table, name| table.get_mut(name)?.as_table_mut());
        table.and_then(|table| table.remove(last));
    }

    /// Resolves defaults, profiles and inherited tables, and validates the result. It opens nothing.
    pub fn build(&self) -> Result<Config, ConfigError> {
        let (mut config, ignored) = self.interpret(|settings, root| {
            let config = resolve(root.clone())?;
            let ignored = ignored::find(&root, &config).into_iter().map(|key| settings.locate(key).to_string());
            Ok((config, ignored.collect()))
        })?;
        config.provenance.file.clone_from(&self.path);
        config.provenance.ignored_keys = ignored;
        Ok(config)
    }

    /// Reads one dotted key by itself, or gives the default if it is not set.
    pub fn section<T: DeserializeOwned + Default>(&self, key: &str) -> Result<T, ConfigError> {
        self.interpret(|_, root| {
            let root = Value::Table(root);
            let value = key.split('.').try_fold(&root, |table, name| table.get(name));
            value.map_or_else(|| Ok(T::default()), |value| parse(value.clone(), &[]).map_err(|fault| fault.inside(key)))
        })
    }

    /// The text of one config file that says all of this, if it is valid.
    pub fn flatten(&self) -> Result<String, ConfigError> {
        self.interpret(|_, mut root| {
            root.insert("version".into(), VERSION.into());
            resolve(root.clone()).map(|_| root.to_string())
        })
    }

    /// An error that points to where a dotted key was set.
    pub fn error_at(&self, key: &str, cause: impl std::fmt::Display) -> ConfigError {
        self.locate(KeyError::new(key, cause))
    }

    /// Gives `read` the merged table, and again with another reading of any word whose type it refuses.
    fn interpret<T>(&self, read: impl Fn(&Self, Table) -> Result<T, KeyError>) -> Result<T, ConfigError> {
        let mut settings = self.clone();
        let mut first_error = None;
        loop {
            let fault = match settings.merge().and_then(|root| read(&settings, root)) {
                Ok(result) => return Ok(result),
                Err(fault) => fault,
            };
            let blamed = settings.blame(&fault.key);
            let wrong_type = fault.is_wrong_type;
            let error = match first_error.take() {
                Some((earlier, error)) if earlier == blamed && wrong_type => error,
                _ => settings.locate(fault),
            };
            match blamed.map(|i| &mut settings.overrides[i].readings) {
                Some(readings) if wrong_type && readings.len() > 1 => readings.pop(),
                _ => return Err(error),
            };
            first_error = Some((blamed, error));
        }
    }

    fn merge(&mut self) -> Result<Table, KeyError> {
        let mut root = Value::Table(self.file.as_ref().map(|file| file.table.clone()).unwrap_or_default());
        for Override { key, readings, .. } in &mut self.overrides {
            let value = readings.last().expect("an override keeps one reading").clone();
            insert(&mut root, key, value).map_err(|cause| KeyError::at(key.clone(), cause))?;
        }
        Ok(root.as_table().cloned().unwrap_or_default())
    }

    /// The last override that gave `key` its value, or made the unknown table that `key` names.
    fn blame(&self, key: &[String]) -> Option<usize> {
        let in_file = self.file.as_ref().and_then(|file| find_key(&file.text, key)).is_some_and(|f| f.0 == key.len());
        let last = self.overrides.iter().rposition(|o| key.starts_with(&o.key) || (o.key.starts_with(key) && !in_file));
        // The group that `--to` makes is empty, so a key in it has been inherited.
        let inherited = last.filter(|&i| self.overrides[i].key == ["group"]).and_then(|_| key.get(2..));
        inherited.and_then(|key| self.overrides.iter().rposition(|o| o.key == key)).or(last)
    }

    fn locate(&self, KeyError { key, cause, .. }: KeyError) -> ConfigError {
        let dotted = key.join(".");
        ConfigError::new(match (self.blame(&key), &self.file) {
            (Some(i), _) => format!("{}: {cause}", self.overrides[i].origin),
            (None, Some(file)) => match find_key(&file.text, &key) {
                Some((_, span)) => format!("{}: {dotted}: {cause}", file.place(span.start)),
                None => format!("{}: {dotted}: {cause}", file.name),
            },
            (None, None) => format!("{dotted}: {cause}"),
        })
    }
}

impl Document {
    fn place(&self, offset: usize) -> String {
        let (line, column) = line_and_column(&self.text, offset);
        format!("{}:{line}:{column}", self.name)
    }
}

fn split_key(key: &str) -> Vec<String> {
    key.split('.').map(|part| part.trim().to_owned()).collect()
}

/// What an unquoted word may mean, likeliest last.
fn readings(word: &str) -> Vec<Value> {
    let mut readings = vec![Value::from(vec![word]), Value::from(word)];
    if let Ok(typed) = word.parse::<Value>() {
        readings.insert(0, Value::from(vec![typed.clone()]));
        readings.push(typed);
    }
    readings
}

/// Stores `value` under `key`, making tables on the way. A name in `key` that picks a group becomes its position.
fn insert(mut node: &mut Value, key: &mut [String], value: Value) -> Result<(), String> {
    for part in key {
        node = match node {
            Value::Table(table) => table.entry(part.as_str()).or_insert_with(|| Table::new().into()),
            Value::Array(items) => {
                let named = |item: &Value| item.get("name").and_then(Value::as_str).unwrap_or("main") == part;
                let position = part.parse().ok().filter(|i| *i < items.len()).or_else(|| items.iter().position(named));
                let position = position.ok_or_else(|| format!("the list has no entry `{part}`"))?;
                *part = position.to_string();
                &mut items[position]
            }
            _ => return Err(format!("`{part}` is set inside a key that is not a table")),
        };
    }
    *node = value;
    Ok(())
}

/// The key of the first string in which decoding had to replace a byte.
fn find_undecodable(value: &Value) -> Option<Vec<String>> {
    let inside = |part: String, inner| find_undecodable(inner).map(|rest| [vec![part], rest].concat());
    match value {
        Value::String(text) => text.contains(char::REPLACEMENT_CHARACTER).then(Vec::new),
        Value::Array(items) => items.iter().enumerate().find_map(|(i, item)| inside(i.to_string(), item)),
        Value::Table(table) => table.iter().find_map(|(key, item)| inside(key.clone(), item)),
        _ => None,
    }
}
