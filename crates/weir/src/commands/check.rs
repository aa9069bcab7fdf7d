use std::process::ExitCode;

use weir_engine::Rules;

use crate::args::ConfigArgs;
use crate::text;

/// Validate a config and its rules without starting anything
#[derive(clap::Args)]
#[command(mut_arg("config", |arg| arg.required(true).help("The TOML config")))]
pub(crate) struct Args {
    #[command(flatten)]
    config: ConfigArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = args.config.load(|_| {})?;
    match Rules::load(&config) {
        Ok(rules) => rules.report(&config),
        Err(error) => {
            tracing::error!("{error}");
            return Ok(ExitCode::from(2));
        }
    }
    // The config may be meant for another machine, so what this one lacks is no error.
    for missing in config.missing_here() {
        tracing::warn!("{missing}");
    }
    let mut rows = vec![["group", "sensor", "weight", "sink"].map(String::from).to_vec()];
    for group in &config.groups {
        for sensor in &group.members {
            rows.push(vec![
                group.name.clone(),
                sensor.name.clone(),
                sensor.weight.to_string(),
                sensor.target.to_string(),
            ]);
        }
        if let Some(discover) = &group.discover {
            rows.push(vec![group.name.clone(), "(from DNS)".into(), "1".into(), format!("vxlan:{}", discover.name)]);
        }
    }
    let sensors = if rows.len() > 1 { text::table("<<><", &rows) } else { String::new() };
    text::print(&format!("{sensors}The config is valid.\n"))?;
    Ok(ExitCode::SUCCESS)
}
