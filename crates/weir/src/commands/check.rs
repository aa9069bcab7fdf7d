use std::process::ExitCode;

use serde::de::IgnoredAny;
use weir_engine::Plan;

use crate::args::ConfigArgs;
use crate::{fleet, text};

/// Validate a config and its rules without starting anything
#[derive(clap::Args)]
#[command(mut_arg("config", |arg| arg.required(true).help("The TOML config, or a suricata.yaml")))]
pub(crate) struct Args {
    #[command(flatten)]
    config: ConfigArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some((path, assignments)) = args.config.suricata_yaml() {
        return check_suricata_yaml(path, assignments);
    }
    let mut settings = args.config.settings(|_| {})?;
    if settings.section::<Option<IgnoredAny>>("lab")?.is_some() {
        weir_lab::Lab::new(settings.clone())?;
        // The lab makes up traffic if it is given none.
        if settings.section::<Option<IgnoredAny>>("capture")?.is_none() {
            settings.put("capture.files", vec!["-"], "the lab");
        }
        settings.put("sensor.alone", true, "the lab");
    }
    let plan = match Plan::load(fleet::resolve(&settings)?) {
        Ok(plan) => plan,
        Err(error) => {
            tracing::error!("{error}");
            return Ok(ExitCode::from(2));
        }
    };
    plan.report();
    let config = plan.config();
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

fn check_suricata_yaml(path: &std::path::Path, assignments: &[String]) -> anyhow::Result<ExitCode> {
    let outcome = weir_suricata::check(path, assignments).and_then(|(settings, loaded)| {
        let rows = settings.into_iter().map(|[key, value, support]| vec![support, format!("{key} = {value}")]);
        text::print(&text::table(
            "<<",
            &Vec::from_iter(std::iter::once(vec!["status".into(), "setting".into()]).chain(rows)),
        ))?;
        loaded
    });
    if let Err(error) = outcome {
        tracing::error!("{error:#}");
        return Ok(ExitCode::from(2));
    }
    text::print("The config is valid.\n")?;
    Ok(ExitCode::SUCCESS)
}
