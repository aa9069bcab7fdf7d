use std::io::Write;
use std::os::fd::AsRawFd;

use weir_testkit::traffic;

use super::*;
use crate::config::Settings;

fn plan(input: &str, groups: &[&str]) -> Plan {
    let groups: String = groups.iter().map(|name| format!("[[group]]\nname = '{name}'\nto = ['null']\n")).collect();
    let text = format!("version = 1\ncapture.files = ['{input}']\n{groups}");
    Plan::load(Settings::from_text("test", &text).unwrap().build().unwrap()).unwrap()
}

fn wait_until(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// A tick reads the capture threads' reports, and then looks at the sensors. A group can end between the two.
#[test]
fn a_removed_group_is_not_summed_from_a_report_that_predates_its_last_packets() {
    let (input, mut feed) = std::io::pipe().unwrap();
    let input = format!("/proc/self/fd/{}", input.as_raw_fd());
    let records = traffic::sample(2);
    let whole = traffic::pcap(&records);
    let (head, tail) = whole.split_at(traffic::pcap(&records[..10]).len());
    feed.write_all(head).unwrap();
    let mut engine = Engine::open_plan(plan(&input, &["main", "extra"]), Mode::Job).unwrap();
    engine.start(|| {});
    wait_until(|| engine.summary().capture.packets == 10);
    let early_reports = engine.captures.reports();

    feed.write_all(tail).unwrap();
    wait_until(|| engine.summary().capture.packets == records.len() as u64);
    engine.reload_plan(plan(&input, &["main"]), false).unwrap();
    wait_until(|| engine.groups[1].sensors().all(RunningSensor::is_done));
    engine.tick_groups(&early_reports, Instant::now());
    wait_until(|| {
        engine.tick();
        engine.groups.len() == 1
    });

    drop(feed);
    let counts = engine.run_until(|_| false).unwrap().counts;
    assert_eq!((counts.packets_in, counts.held), (2 * records.len() as u64, 0));
    assert_eq!(counts.packets_in, counts.packets_out + counts.total_filtered());
}
