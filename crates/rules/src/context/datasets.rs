//! The datasets of a rule set, and their files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use crate::model::{Annotation, Loaded};
use crate::{Dataset, DatasetConfig, Lookups, NamedSet, SetChanges, SetKind, file};

/// How a file of JSON holds a set.
#[derive(Clone, Copy, Default)]
pub(crate) struct JsonLayout<'a> {
    /// One object on each line, and not one document.
    pub(crate) is_lines: bool,
    /// The dotted path of the array in the document, and that of the value in each of its objects.
    pub(crate) array_key: Option<&'a str>,
    pub(crate) value_key: &'a str,
    /// Whether the value is taken out of the object that alerts carry.
    pub(crate) removes_key: bool,
}

#[derive(Default)]
pub(crate) struct Datasets {
    pub(crate) by_name: BTreeMap<String, Arc<NamedSet>>,
    /// The files that rules load sets and lists from.
    pub(crate) files: Vec<PathBuf>,
    pub(crate) changes: SetChanges,
}

impl Datasets {
    /// Makes a set and reads its file. An error never quotes the file, since a rule can name any file.
    pub(crate) fn define(
        &mut self,
        name: &str,
        config: &DatasetConfig,
        json: Option<JsonLayout>,
        lookups: &Lookups,
    ) -> Result<Arc<NamedSet>, String> {
        let in_dir = |path: &PathBuf| lookups.dataset_dir.as_ref().map_or(path.clone(), |dir| dir.join(path));
        let state = config.state.as_ref().map(in_dir);
        self.files.extend(config.load.clone());
        let loaded = match (config.load.as_ref().or(state.as_ref().filter(|path| path.exists())), json) {
            (Some(path), Some(layout)) => read_json(path, config.r#type, layout)?,
            (Some(path), None) => read_lines(path, config.r#type)?,
            (None, _) => Loaded::default(),
        };
        let memory = config.memcap.unwrap_or(lookups.dataset_memory).as_u64() as usize;
        let mut set = NamedSet::new(name, config.r#type, loaded, config.save.as_ref().map(in_dir).or(state), memory);
        self.changes.attach(&mut set);
        Ok(self.by_name.entry(name.into()).or_insert(Arc::new(set)).clone())
    }
}

pub(crate) fn read_text(path: &Path) -> Result<String, String> {
    let bytes = file::require_regular(path).and_then(|()| file::read(path)).map_err(|error| error.to_string())?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The lines that are neither blank nor comments, with their numbers.
pub(crate) fn entries(text: &str) -> impl Iterator<Item = (&str, u64)> {
    text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
}

/// A value on each line, which a comma and its reputation may follow.
fn read_lines(path: &Path, kind: SetKind) -> Result<Loaded, String> {
    let (mut values, mut loaded) = (Dataset::default(), Loaded::default());
    for (line, number) in entries(&read_text(path)?) {
        let expected = |what: &str| format!("{}:{number}: expected {what}", path.display());
        let (value, reputation) = line.split_once(',').map_or((line, None), |(value, rest)| (value, Some(rest)));
        let value = kind.decode(value.trim()).ok_or_else(|| expected(kind.spelling()))?;
        values.insert(&value);
        if let Some(reputation) = reputation {
            let reputation = reputation.trim().parse().map_err(|_| expected("a reputation from 0 to 65535"))?;
            loaded.annotations.insert(value.into(), Annotation::Reputation(reputation));
        }
    }
    Ok(Loaded { values: Arc::new(values), ..loaded })
}

fn at_path<'a>(value: &'a mut Value, path: &str) -> Option<&'a mut Value> {
    path.split('.').filter(|key| !key.is_empty()).try_fold(value, |value, key| value.get_mut(key))
}

fn read_json(path: &Path, kind: SetKind, layout: JsonLayout) -> Result<Loaded, String> {
    let text = read_text(path)?;
    let not_json =
        |error: serde_json::Error| format!("{}:{}:{}: expected JSON", path.display(), error.line(), error.column());
    let objects: Vec<Value> = if layout.is_lines {
        serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<_, _>>().map_err(not_json)?
    } else {
        let (mut document, key) =
            (serde_json::from_str(&text).map_err(not_json)?, layout.array_key.unwrap_or_default());
        let array = at_path(&mut document, key).and_then(Value::as_array_mut).map(std::mem::take);
        array.ok_or_else(|| format!("{}: `array_key` must lead to an array, and `{key}` does not", path.display()))?
    };
    let (mut values, mut loaded) = (Dataset::default(), Loaded::default());
    let (parent, key) = layout.value_key.rsplit_once('.').unwrap_or(("", layout.value_key));
    let is_empty = objects.is_empty();
    for (mut object, number) in objects.into_iter().zip(1..) {
        let Some(holder) = at_path(&mut object, parent).and_then(Value::as_object_mut) else { continue };
        let Some(text) = holder.get(key).and_then(Value::as_str) else { continue };
        let value = if kind == SetKind::String { Some(text.into()) } else { kind.decode(text) };
        let value = value.ok_or_else(|| format!("{}: entry {number}: expected {}", path.display(), kind.spelling()))?;
        if layout.removes_key {
            holder.remove(key);
        }
        values.insert(&value);
        loaded.annotations.entry(value.into()).or_insert_with(|| Annotation::Context(Arc::new(object)));
    }
    if values.is_empty() && !is_empty {
        return Err(format!("{}: no entry has a text under `{}`", path.display(), layout.value_key));
    }
    Ok(Loaded { values: Arc::new(values), ..loaded })
}
