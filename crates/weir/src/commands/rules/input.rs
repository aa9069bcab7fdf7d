//! The flags that say which rules a subcommand reads.

use crate::args::{ConfigArgs, RuleArgs};

/// The rules that flags or a config file name.
#[derive(clap::Args)]
#[command(mut_arg("rules", |arg| arg.required_unless_present("config")))]
pub(super) struct Input {
    #[command(flatten)]
    rules: RuleArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

impl Input {
    pub(super) fn config(&self) -> anyhow::Result<weir_rules::Config> {
        Ok(self.whole_config()?.rules)
    }

    pub(super) fn whole_config(&self) -> anyhow::Result<weir_engine::Config> {
        let config = self.config.load(|settings| {
            // A whole config needs a source and a sink, though neither is opened here.
            if self.config.config.is_none() {
                settings.put("capture.files", vec!["-"], "-r");
                settings.only_group(&["null"], 1);
            }
            self.rules.apply(settings);
        })?;
        anyhow::ensure!(!config.rules.files.is_empty(), "the config names no rules; give -S");
        Ok(config)
    }
}
