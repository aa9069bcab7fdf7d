//! Creating, reading and joining interfaces.

use weir_io::net::{Interface, create_veth, delete_link, join_ports, unjoin_ports};
use weir_packet::build::{Path, Wrap};
use weir_tests::hosts::{Listener, Pace, host, link, replay};
use weir_tests::traffic::{self, frames};
use weir_tests::{require, run};

#[test]
fn a_veth_pair_is_replaced_and_nothing_else_is_deleted() {
    require!(Root);
    let checks = || {
        create_veth("near", "far", 1500)?;
        create_veth("near", "far", 9000)?;
        let (near, far) = (Interface::open("near")?, Interface::open("far")?);
        assert_eq!((near.is_up(), far.mtu()?), (true, 9000));
        far.set_up(false)?;
        assert!(near.is_enabled() && !near.is_up());
        delete_link("near").and_then(|()| delete_link("near"))?;
        assert_eq!(Interface::open("far").unwrap_err().to_string(), "no such interface: far");
        assert!(delete_link("lo").is_err());
        Ok(())
    };
    host().run(checks).unwrap();
}

#[test]
fn joined_ports_pass_every_frame_once_and_unchanged() {
    require!(Root, Program("ethtool"), Program("tc"));
    let (left, middle, right) = (host(), host(), host());
    link(&left, "wire", &middle, "a");
    link(&right, "wire", &middle, "b");
    run(middle.command("ethtool").args(["-K", "a", "gro", "on"])).success();
    middle.run(|| join_ports("a", "b").and_then(|()| join_ports("a", "b"))).unwrap();
    assert!(!middle.interface("a").unwrap().offloads().gro);

    let frame = Path::new("10.128.0.1:4000", "198.18.0.1:53").udp(b"payload");
    let lacp = [&[1, 0x80, 0xc2, 0, 0, 2], &frame[6..12], &[0x88, 9], &[0; 50]].concat();
    let records = traffic::timed([Wrap::Vlan(7).apply(&frame), Wrap::QinQ(8, 9).apply(&frame), frame, lacp]);
    for (from, to) in [(&left, &right), (&right, &left)] {
        let listener = Listener::on(to, "wire");
        replay(from, "wire", &records, Pace::Unlimited);
        assert_eq!(frames(&listener.finish()), frames(&records));
    }
    let filters = run(middle.command("tc").args(["filter", "show", "dev", "a", "ingress"])).success().stdout;
    assert_eq!(filters.matches("mirred").count(), 1, "{filters}");

    middle.run(|| unjoin_ports("a", "b").and_then(|()| unjoin_ports("a", "b"))).unwrap();
    let listener = Listener::on(&right, "wire");
    replay(&left, "wire", &records, Pace::Unlimited);
    assert!(listener.finish().is_empty());
}
