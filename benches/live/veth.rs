//! The live splitter between two veth pairs, through packet sockets.

use std::path::Path;
use std::time::Duration;

use weir_io::{CaptureConfig, open_live};
use weir_tests::hosts::{Pace, Replayed};

use crate::bed::{Bed, Run};
use crate::{ROUNDS, bare, median, mpps};

/// No frame has to be cut.
const MTU: u32 = 65_535;
/// A rate that both forwarders keep up with on any machine.
const STEADY: Pace = Pace::PacketsPerSecond(400e3);

fn bare_loop(bed: &Bed) -> f64 {
    bed.bare(STEADY, |stop, ready| {
        let mut source = open_live(&["tap"], &CaptureConfig::default(), None, 1, stop).unwrap().remove(0);
        ready();
        bare::forward(&mut *source, &bare::raw_socket("to"))
    })
}

/// Packets per CPU second of the splitter with default stages, against the bare loop.
pub(crate) fn forward(capture: &Path) {
    let bed = Bed::new(capture, MTU);
    let round = |_| {
        let (bare, Run { summary, cpu, .. }) = (bare_loop(&bed), bed.split("--to iface:to", STEADY));
        let (sent, filtered) = (summary.count("packets_out"), summary.count("filtered"));
        let (handled, sent) = (mpps(sent + filtered, cpu), mpps(sent, cpu));
        println!("bare loop {bare:.2}, splitter {handled:.2} handled and {sent:.2} sent, Mpps per core");
        (handled / bare, sent / bare)
    };
    let (handled, sent): (Vec<_>, Vec<_>) = (0..2 * ROUNDS - 1).map(round).unzip();
    println!(
        "splitter against the bare loop: {:.0}% handled, {:.0}% sent",
        100.0 * median(handled),
        100.0 * median(sent)
    );
}

/// The highest rate at which nothing is dropped or shed, and what a core does at that rate.
pub(crate) fn loss_free(capture: &Path) {
    let bed = Bed::new(capture, MTU);
    for (sink, threads) in [("null", 1), ("null", 2), ("iface:to", 1), ("iface:to", 2)] {
        let options = format!("--to {sink} --set capture.threads={threads} --set overload.shed=false");
        let (mut pace, mut runs) = (Pace::Unlimited, Vec::new());
        while runs.len() < ROUNDS {
            let run = bed.split(&options, pace);
            if run.summary.count("dropped") == 0 {
                runs.push(run);
            } else {
                pace = Pace::PacketsPerSecond(0.85e6 * mpps(run.offered.packets, run.offered.elapsed));
                runs.clear();
            }
        }
        let rates = |time: fn(&Run) -> Duration| {
            let rate = median(runs.iter().map(|run| mpps(run.offered.packets, time(run))));
            let Replayed { packets, bytes, .. } = runs[0].offered;
            format!("{rate:.2} Mpps, {:.2} Gbit/s", rate * 8e-3 * bytes as f64 / packets as f64)
        };
        let limit = if pace == Pace::Unlimited { " (all that the sender can)" } else { "" };
        let (offered, per_core) = (rates(|run| run.offered.elapsed), rates(|run| run.cpu));
        println!("to {sink}, {threads} capture thread(s): no loss at {offered}{limit}; per core {per_core}");
    }
}
