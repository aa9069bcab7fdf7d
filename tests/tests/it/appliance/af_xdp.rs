//! `weir run` with AF_XDP at both ends.

use weir_tests::hosts::configure;
use weir_tests::{Signal, require};

use super::*;

const BOTH_ENDS: &str = "capture.backend = 'af-xdp'\n[[group]]\nto = ['xdp:to']\n";

#[test]
fn every_packet_is_forwarded_and_a_kill_leaves_no_program() {
    require!(Root, Program("ip"));
    let site = Site::new();
    let (_host, sensor) = site.sensor("to");
    let has_program = || configure(&site.host, "ip link show tap").contains("xdp");
    let mut weir = site.start(BOTH_ENDS);
    site.send(&round(0..500, 0));
    assert!(has_program());
    weir.signal(Signal::SIGKILL).wait();
    wait_until("the program has gone", || !has_program());

    // The programs are then loaded with no more capabilities than the docs ask for.
    fs::set_permissions(site.folder.path(), std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    fs::remove_file(site.path("control.sock")).unwrap();
    fs::remove_dir_all(site.path("logs")).ok();
    let weir = site.start(&format!("control.user = 'nobody'\ncapture.threads = 2\n{BOTH_ENDS}"));
    site.send(&round(0..500, 1));
    assert_eq!(site.stop(weir).count("packets_out"), 500);
    assert_eq!(destinations(&[sensor.finish()]).len(), 1000);
}

#[test]
fn it_is_refused_on_inline_ports_and_with_the_kernels_shunt() {
    require!(Root);
    let site = Site::new();
    let _sensors = ["to", "far"].map(|name| site.sensor(name));
    let start = |setting: &str| {
        site.configure(&format!("{setting}\n{BOTH_ENDS}"));
        run(weir_on(&site.host).current_dir(site.folder.path()).args(["run", "-c", "weir.toml"]))
    };
    start("inline.ports = ['tap', 'far']").failure(2, &["capture.backend", "inline ports"]);
    start("shunt.kernel = true").failure(1, &["shunt.kernel", "af-packet"]);
}
