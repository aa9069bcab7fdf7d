mod history;
mod view;

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::bail;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEventKind, KeyModifiers};

use self::history::History;
use self::view::View;
use crate::args::SocketArgs;
use crate::socket::{self, Request};

const MIN_INTERVAL: Duration = Duration::from_millis(100);

/// Watch a running Weir: rates, savings, sensors, flows and alerts
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    socket: SocketArgs,
    /// The time between updates
    #[arg(short = 'd', long, value_name = "DURATION", default_value = "1s", value_parser = humantime::parse_duration)]
    interval: Duration,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let path = args.socket.path()?;
    let history = History::new(socket::ask(&path, &Request::Status)?);
    if !io::stdout().is_terminal() {
        bail!("weir top needs a terminal; scripts can use `weir status --json`");
    }
    let mut terminal = ratatui::try_init()?;
    let watched = watch(&mut terminal, &path, history, args.interval.max(MIN_INTERVAL));
    ratatui::restore();
    watched.map(|()| ExitCode::SUCCESS)
}

/// Outlasts a restart of Weir: the last figures stay on the screen, under the error.
fn watch(terminal: &mut DefaultTerminal, path: &Path, mut history: History, interval: Duration) -> anyhow::Result<()> {
    let mut view = View::default();
    let mut updated = Instant::now();
    loop {
        terminal.draw(|frame| view.draw(frame, &history))?;
        if !event::poll(interval.saturating_sub(updated.elapsed()))? {
            updated = Instant::now();
            view.error = socket::ask(path, &Request::Status).map(|s| history.push(s)).err().map(|e| e.to_string());
        } else if let Event::Key(key) = event::read()?
            && key.kind == KeyEventKind::Press
        {
            match key.code {
                KeyCode::Char('q') | KeyCode::Esc => return Ok(()),
                KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return Ok(()),
                KeyCode::Down | KeyCode::Char('j') => *view.sensors.offset_mut() += 1,
                KeyCode::Up | KeyCode::Char('k') => {
                    *view.sensors.offset_mut() = view.sensors.offset().saturating_sub(1)
                }
                _ => {}
            }
        }
    }
}
