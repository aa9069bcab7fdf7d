//! Having triage look as far into each flow as the sensors behind it do.

use std::path::Path;

use weir_engine::{Config, ConfigError, Settings};

/// Whether a file's name says that it is Suricata's config.
pub(crate) fn is_suricata_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "yaml" || end == "yml")
}

/// Resolves `settings`. If there is triage, the bundled sensor's limits are raised to those in `rules.vars`.
pub(crate) fn resolve(settings: &Settings) -> Result<Config, ConfigError> {
    let mut config = settings.build()?;
    let Some(yaml) = config.rules.vars.clone().filter(|path| config.has_triage() && is_suricata_yaml(path)) else {
        return Ok(config);
    };
    let unread = |error| vec![format!("triage cannot take the fleet's limits, and keeps its own: {error:#}")];
    for warning in weir_suricata::keep_up_with(&yaml, &mut config).unwrap_or_else(unread) {
        tracing::warn!("{warning}");
    }
    Ok(config)
}
