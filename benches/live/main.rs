//! What packets cost on veth pairs and in rings. It needs root, tcpdump, and a capture that is safe to replay.
//!
//! ```text
//! cargo bench -p weir-benches --bench live -- forward|loss-free|rings|tunnel CAPTURE
//! cargo bench -p weir-benches --bench live -- xdp CAPTURE [OTHER_WEIR]
//! cargo bench -p weir-benches --bench live -- shunt CAPTURE RULES
//! ```

mod bare;
mod bed;
mod rings;
mod shunt;
mod tunnel;
mod veth;
mod xdp;

use std::path::Path;
use std::time::Duration;

/// Runs of each measurement. Peers take turns, and the median is reported.
const ROUNDS: usize = 3;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let capture = |path: &str| weir_tests::repository().join(Path::new(path));
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["forward", path] => veth::forward(&capture(path)),
        ["loss-free", path] => veth::loss_free(&capture(path)),
        ["rings", path] => rings::compare(&capture(path)),
        ["tunnel", path] => tunnel::spread(&capture(path)),
        ["xdp", path] => xdp::compare(&capture(path), weir_tests::weir_path()),
        ["xdp", path, other] => xdp::compare(&capture(path), &capture(other)),
        ["shunt", path, rules] => shunt::compare(&capture(path), &capture(rules)),
        _ => println!(
            "usage: cargo bench -p weir-benches --bench live -- \
             forward|loss-free|rings|tunnel CAPTURE, or xdp CAPTURE [OTHER_WEIR], or shunt CAPTURE RULES"
        ),
    }
}

/// Millions of packets per CPU second.
fn mpps(packets: u64, cpu: Duration) -> f64 {
    packets as f64 / cpu.as_secs_f64() / 1e6
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
