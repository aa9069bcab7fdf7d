mod advice;
mod sample;
mod settings;
mod support;

use std::process::ExitCode;
use std::time::Duration;

use self::advice::Problem;
use self::sample::Sample;
use self::settings::Settings;
use crate::text;

/// Examine a capture interface and its traffic, and print the commands that would fix them
///
/// Nothing is changed. Give both interfaces of a tap that has one for each direction.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The interfaces that carry one link's traffic
    #[arg(required = true, value_name = "IFACE")]
    interfaces: Vec<String>,
    /// How long to listen to the traffic; 0s reads only the settings
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = humantime::parse_duration)]
    sample: Duration,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let read_settings = || args.interfaces.iter().map(|name| Settings::read(name)).collect::<Result<Vec<_>, _>>();
    let before = read_settings()?;
    let mtu = before.iter().map(|settings| settings.mtu).max().unwrap_or_default();
    let sample = match (!args.sample.is_zero()).then(|| Sample::take(&args.interfaces, args.sample, mtu)).transpose() {
        Err(error @ weir_io::Error::Privilege { .. }) => {
            tracing::warn!("the traffic was not sampled: {error}");
            None
        }
        other => other?,
    };

    let (mut out, mut problems) = (String::new(), Vec::new());
    let others_had_traffic = before.len() > 1 && sample.as_ref().is_some_and(|sample| sample.packets > 0);
    for (settings, before) in read_settings()?.iter().zip(&before) {
        out += &section(&settings.name, settings.rows());
        let support = weir_io::LiveSupport::probe(&settings.name)?;
        out += &section(&format!("Saving CPU on {}", settings.name), support::rows(&support));
        problems.extend(advice::on_settings(settings, &before.counters));
        if others_had_traffic && settings.has_link && settings.counters.received == before.counters.received {
            problems.push(advice::on_silence(settings));
        }
    }
    if let Some(sample) = &sample {
        out += &section("Traffic", sample.rows());
        problems.extend(advice::on_traffic(sample, &args.interfaces));
    }
    text::print(&(out + &verdict(&problems)))?;
    Ok(ExitCode::SUCCESS)
}

fn section(title: &str, rows: Vec<(&str, String)>) -> String {
    let rows: Vec<_> = rows.into_iter().map(|(name, value)| vec![format!("  {name}"), value]).collect();
    format!("{title}\n{}\n", text::table("<<", &rows))
}

fn verdict(problems: &[Problem]) -> String {
    let mut out = match problems.len() {
        0 => "No problem found.\n".to_owned(),
        1 => "1 problem found. Nothing was changed.\n".to_owned(),
        count => format!("{count} problems found. Nothing was changed.\n"),
    };
    for (number, Problem { what, why, commands }) in (1..).zip(problems) {
        out += &format!("\n{number}. {what}\n   {why}\n");
        out.extend(commands.iter().map(|command| format!("     {command}\n")));
    }
    out
}
