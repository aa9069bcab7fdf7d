//! Sensors that fall behind.

use weir_tests::{Signal, data, require, traffic};

use super::*;

#[test]
fn a_rising_drop_counter_starts_shedding_and_it_ends_by_itself() {
    require!(Root);
    let site = Site::new();
    let report = |drops: u64| {
        fs::write(site.path("new"), format!("{drops}\n")).unwrap();
        fs::rename(site.path("new"), site.path("drops")).unwrap();
    };
    report(0);
    let mut weir = site.start("[[group]]\nto = ['null,drops_command=cat drops']\nhealth.interval = '50ms'\n");
    let mut n = 0;
    wait_until("packets are shed", || {
        n += 1;
        site.send(&round(n * 200..(n + 1) * 200, 0));
        report(u64::from(n) * 10);
        site.status()["dropped"]["shed_flow"].as_u64() > Some(0)
    });
    weir.wait_for("cannot keep up").wait_for("has caught up");
    assert!(site.stop(weir)["sensors"][0]["reported_drops"].as_u64() >= Some(10));
}

#[test]
fn a_sensor_that_keeps_losing_most_packets_is_relieved_and_tried_again() {
    require!(Root);
    let site = Site::new();
    let health = "health = { max_loss_for = '200ms', retry = '500ms' }\nsink.queue = '64KiB'\noverload.shed = false\n";
    let mut weir = site.start(&format!("{health}[[group]]\nto = ['null', 'null,rate=10kbit']\n"));
    wait_until("it is down", || {
        replay(&site.sender, "out", &round(0..2000, 0), Pace::PacketsPerSecond(40_000.0));
        weir.output().contains("sensor main/sensor-1 is down: sustained drops")
    });
    weir.wait_for("sensor main/sensor-1 is up");
}

#[test]
fn suricatas_own_drops_are_read_from_its_socket_and_a_stalled_one_is_down() {
    require!(Root, Suricata);
    let site = Site::new();
    let (yaml, rules) = (data("suricata.yaml"), traffic::canary_rules());
    // Version 8 packs short frames tightly unless it is told not to, and its ring would hold them all.
    let settings = [
        "af-packet.0.ring-size=200",
        "af-packet.0.tpacket-v3=no",
        "unix-command.enabled=yes",
        "unix-command.filename={dir}/socket",
    ];
    let settings: String = settings.map(|setting| format!("'--set', '{setting}', ")).concat();
    let weir = site.start(&format!(
        "[[group]]\noverload.shed = false\nhealth = {{ suricata_socket = '{{dir}}/socket', eve = '{{dir}}/eve.json', timeout = '200ms' }}\n\
         supervise.dir = {:?}\n\
         supervise.command = [{:?}, {settings} '-c', {yaml:?}, '-S', {rules:?}, '-l', '{{dir}}', '--af-packet={{iface}}']\n",
        site.path("suricata"),
        weir_tests::suricata::program(),
    ));
    let sensor = site.wait_for_states(&["up"])["sensors"][0].clone();
    wait_until("its alerts are seen", || {
        site.send(&traffic::sample(1));
        site.status()["latest_alerts"][0]["sid"].is_u64()
    });
    wait_until("its drops are seen", || {
        signal_sensor(&sensor, Signal::SIGSTOP);
        site.send(&round(0..5000, 0));
        assert_eq!(site.wait_for_states(&["down"])["sensors"][0]["faults"][0], "stalled");
        signal_sensor(&sensor, Signal::SIGCONT);
        site.wait_for_states(&["up"]);
        site.send(&round(0..10, 0));
        site.status()["sensors"][0]["reported_drops"].as_u64() > Some(0)
    });
    site.stop(weir);
}
