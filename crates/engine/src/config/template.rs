//! Placeholders such as `{iface}` in commands, paths and probes.

use super::value::unknown;

/// Replaces each `{word}` by its value. `{{word}}` stands for `{word}`, and any other brace is left alone,
/// as is a shell's `${word}`.
pub(super) fn expand(template: &str, values: &[(&str, String)]) -> Result<String, String> {
    let mut out = String::new();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once('{') {
        out.push_str(before);
        let word = &after[..after.find(|c: char| !c.is_ascii_lowercase()).unwrap_or(after.len())];
        let tail = after[word.len()..].strip_prefix('}').filter(|_| !word.is_empty() && !out.ends_with('$'));
        rest = match tail {
            Some(tail) if out.ends_with('{') && tail.starts_with('}') => {
                out.push_str(word);
                tail
            }
            Some(tail) => {
                let Some((_, value)) = values.iter().find(|(name, _)| *name == word) else {
                    return Err(unknown("placeholder", word, &values.iter().map(|v| v.0).collect::<Vec<_>>()));
                };
                out.push_str(value);
                tail
            }
            None => {
                out.push('{');
                after
            }
        };
    }
    Ok(out + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replaces_placeholders_and_nothing_else() {
        let values = [("iface", "wv0".to_owned())];
        assert_eq!(expand("--af-packet={iface}", &values).unwrap(), "--af-packet=wv0");
        assert_eq!(expand("${home} {a: 1} {{print}} {} {", &values).unwrap(), "${home} {a: 1} {print} {} {");
        assert_eq!(expand("{ifac}", &values).unwrap_err(), "unknown placeholder `ifac`; did you mean `iface`?");
    }
}
