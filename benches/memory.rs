//! The sensor's peak memory under each flood: `cargo bench --bench memory [-- NAME...]`.
//!
//! It fails if a peak passes the idle size by more than 1.5 times `flow.memory`, if an attack goes unseen, or if a flood
//! never reaches the cap. `$WEIR` names another build to measure.

use std::process::ExitCode;

use weir_tests::floods::{self, ATTACKS, Flood, RULES};
use weir_tests::scratch;

const CAP: u64 = 64 << 20;
/// Left alone, a flood would take this many times the cap.
const EXCESS: u64 = 4;

/// Prints a row for each number of workers, and answers whether all are good.
fn measure(flood: &Flood, flows: u32) -> bool {
    let dir = scratch();
    let capture = dir.path().join("flood.pcap");
    flood.write(&capture, flows);
    let mut all_good = true;
    for workers in ["1", "4"] {
        let flags = ["--set", &format!("flow.memory={CAP}"), "--workers", workers];
        let (idle, outcome) = (floods::idle_size(RULES, &flags), floods::measure(&capture, RULES, &flags));
        let ratio = outcome.peak.saturating_sub(idle) as f64 / CAP as f64;
        let is_good = ratio <= 1.5 && outcome.attacks_found == ATTACKS && outcome.given_up > 0;
        println!(
            "{:<20}{flows:>8}{workers:>8}{:>10}{:>10}{ratio:>10.2}{:>6}/{ATTACKS}{:>10}{}",
            flood.name,
            idle >> 20,
            outcome.peak >> 20,
            outcome.attacks_found,
            outcome.given_up,
            if is_good { "" } else { "  FAILED" }
        );
        all_good &= is_good;
    }
    all_good
}

fn main() -> ExitCode {
    let names: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let mut floods = floods::all();
    if !names.is_empty() {
        floods = names.iter().map(|name| Flood::named(name)).collect();
    }
    println!("flow.memory is {} MiB; `growth` is peak less idle, over that", CAP >> 20);
    println!("flood                  flows workers  idle MiB  peak MiB    growth  attacks  given up");
    let mut all_good = true;
    for flood in &floods {
        let sizes = if flood.name == "gzip" { vec![20_000, 60_000] } else { vec![flood.flows_for(EXCESS * CAP)] };
        for flows in sizes {
            all_good &= measure(flood, flows);
        }
    }
    if all_good { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
