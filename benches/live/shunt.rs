//! Weir's own CPU with shunting in the kernel, against shunting after capture.

use std::path::Path;

use weir_tests::hosts::Pace;
use weir_tests::suricata;

use crate::bed::Bed;
use crate::median;

const ROUNDS: usize = 5;
const PACE: Pace = Pace::PacketsPerSecond(50e3);

/// Each run must account for every packet that was sent. Suricata reads what one more run of each kind forwards.
pub(crate) fn compare(capture: &Path, rules: &Path) {
    let bed = Bed::new(capture, 65_535);
    let split = |sink: &str, in_kernel: bool| {
        let run =
            bed.split(&format!("--to {sink} -S {} --shunt --set shunt.kernel={in_kernel}", rules.display()), PACE);
        assert_eq!(run.summary.count("packets_in"), run.offered.packets, "the accounts do not match the sender's");
        run
    };
    let round = |_| {
        let [after, kernel] = [false, true].map(|in_kernel| split("null", in_kernel));
        let shunted = kernel.summary["groups"][0]["events"]["kernel_shunted"].as_f64().unwrap();
        let share = 100.0 * shunted / kernel.offered.packets as f64;
        let [after, kernel] = [after, kernel].map(|run| run.cpu_under_load.as_secs_f64());
        println!("after capture {after:.3} s, in the kernel {kernel:.3} s; the kernel dropped {share:.0}% of packets");
        kernel / after
    };
    println!("the kernel's shunt leaves {:.0}% of Weir's CPU", 100.0 * median((0..ROUNDS).map(round)));

    let [after, kernel] = [false, true].map(|in_kernel| {
        let folder = bed.folder.path().join(in_kernel.to_string());
        split(&format!("pcap:{}", folder.display()), in_kernel);
        suricata::offline(rules, &folder.join("sensor-0.pcap"), &folder)
    });
    let [lost, extra] = [after.difference(&kernel), kernel.difference(&after)].map(Iterator::count);
    println!("of {} findings it loses {lost}, and adds {extra}", after.len());
}
