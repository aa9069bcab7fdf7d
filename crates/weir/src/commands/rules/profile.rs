use std::process::ExitCode;

use weir_engine::Rules;
use weir_io::FileSource;
use weir_lab::{RuleProfile, profile_rules};

use crate::args::{ConfigArgs, RuleArgs};
use crate::{log, signals, text};

/// Longer messages are cut in the table.
const MESSAGE_WIDTH: usize = 72;

/// Rank rules by what they cost the bundled sensor on a capture, and say why
#[derive(clap::Args)]
#[command(mut_arg("rules", |arg| arg.required_unless_present("config")))]
pub(super) struct Args {
    /// Read capture files or folders of them; "-" is standard input
    #[arg(short = 'r', long = "read", value_name = "FILE", num_args = 1.., required = true)]
    files: Vec<String>,
    #[command(flatten)]
    rules: RuleArgs,
    /// How many rules to list; 0 is all that did any work
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigArgs,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = args.config.load(|settings| {
        for key in ["inline", "host", "capture.interfaces", "capture.threads"] {
            settings.forget(key);
        }
        settings.put("capture.files", args.files.clone(), "-r");
        settings.only_sensor();
        args.rules.apply(settings);
    })?;
    // An interrupt ends the input, and what was read is still reported.
    let mut source =
        FileSource::open(&config.capture.files, config.capture.bpf.as_deref(), &signals::stop_on_signal()?)?;
    let (rules, read) = (Rules::load(&config)?, source.progress());
    let profile =
        profile_rules(&config, &rules, &mut source, || log::show_progress(read.done(), read.total().unwrap_or(0)));
    log::hide_progress();
    let mut profile = profile?;
    if args.top > 0 {
        profile.rules.truncate(args.top);
    }
    text::print(&if args.json { serde_json::to_string_pretty(&profile)? + "\n" } else { table(&profile) })?;
    Ok(ExitCode::SUCCESS)
}

fn table(profile: &RuleProfile) -> String {
    let nanos = |seconds: f64| (seconds * 1e9) as u64;
    let mut rows = vec![["sid", "ms", "share", "hits", "checks", "alerts", "message"].map(String::from).to_vec()];
    for rule in &profile.rules {
        let share = text::percent(nanos(rule.seconds), nanos(profile.check_seconds));
        let mut row = vec![rule.sid.to_string(), format!("{:.2}", rule.seconds * 1e3), share];
        row.extend([rule.hits, rule.checks, rule.alerts].map(text::count));
        row.push(rule.message.chars().take(MESSAGE_WIDTH).collect());
        rows.push(row);
    }
    let table = text::table(">>>>>><", &rows);
    let mut out = String::new();
    for (line, rule) in table.lines().zip([None].into_iter().chain(profile.rules.iter().map(Some))) {
        out += &format!("{line}\n");
        out.extend(rule.iter().flat_map(|rule| &rule.reasons).map(|why| format!("    - {}\n", text::printable(why))));
    }
    out + &format!(
        "\n{} packets took {:.2} s. Checking rules was {} of that; the rest is reading, reassembly, parsing and the \
         search for all literals at once.\n{} of {} rules did any work.\n",
        text::count(profile.packets),
        profile.seconds,
        text::percent(nanos(profile.check_seconds), nanos(profile.seconds)),
        text::count(profile.rules_active),
        text::count(profile.rules_loaded),
    )
}
