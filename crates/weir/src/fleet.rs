//! Having triage look as far into each flow as the sensors behind it do.

use std::path::Path;

use weir_engine::Config;

/// Whether a file's name says that it is Suricata's config.
pub(crate) fn is_suricata_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "yaml" || end == "yml")
}

/// Raises the bundled sensor's limits to those in `rules.vars`, if there is triage.
pub(crate) fn keep_up(config: &mut Config) {
    let Some(yaml) = config.rules.vars.clone().filter(|path| config.has_triage() && is_suricata_yaml(path)) else {
        return;
    };
    let unread = |error| vec![format!("triage cannot take the fleet's limits, and keeps its own: {error:#}")];
    for warning in weir_suricata::keep_up_with(&yaml, config).unwrap_or_else(unread) {
        tracing::warn!("{warning}");
    }
}
