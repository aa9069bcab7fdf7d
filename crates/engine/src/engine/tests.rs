use std::io::Write;
use std::net::UdpSocket;
use std::os::fd::AsRawFd;

use weir_packet::build::Path;
use weir_testkit::traffic;

use super::*;
use crate::config::Settings;

fn plan(input: &str, groups: &[&str]) -> Plan {
    let groups: String = groups.iter().map(|name| format!("[[group]]\nname = '{name}'\nto = ['null']\n")).collect();
    plan_with(input, &groups)
}

fn plan_with(input: &str, rest: &str) -> Plan {
    let text = format!("version = 1\ncapture.files = ['{input}']\n{rest}");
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

#[test]
fn a_sinks_own_counters_outlast_it_and_its_sensor() {
    let (input, mut feed) = std::io::pipe().unwrap();
    let input = format!("/proc/self/fd/{}", input.as_raw_fd());
    let plan = |name: &str, to: &str| {
        let group = "[[group]]\nlocality.policy = 'off'\nhealth.drain_timeout = '1ms'";
        plan_with(&input, &format!("{group}\n[[group.sensor]]\nname = '{name}'\nto = '{to}'\n"))
    };
    let sensor = UdpSocket::bind("127.0.0.1:0").unwrap();
    let jumbo = Path::new("10.128.0.1:9", "198.18.0.1:9").udp(&[0; 10_000]);
    feed.write_all(&traffic::pcap(&traffic::timed(vec![jumbo]))).unwrap();
    let mut engine =
        Engine::open_plan(plan("first", &format!("vxlan:{}", sensor.local_addr().unwrap())), Mode::Job).unwrap();
    engine.start(|| {});
    let counted = |engine: &Engine| engine.summary().groups[0].events.get("vxlan_over_snap_length").copied();
    wait_until(|| counted(&engine) == Some(1));

    for name in ["first", "second"] {
        engine.reload_plan(plan(name, "null"), false).unwrap();
        wait_until(|| {
            engine.tick();
            engine.groups[0].sensors().count() == 1
        });
        assert_eq!(counted(&engine), Some(1), "with the sensor {name}");
    }
}
