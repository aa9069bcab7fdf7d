//! Flows that must meet on one sensor.

use std::net::SocketAddr;

use weir_packet::build::{Conversation, Path, decode};
use weir_splitter::{BalanceMode, RelatedFlows};

use crate::rig::{Rig, path, sensors};

/// Another flow between the hosts of `control`.
fn beside(control: Path, client_port: u16, server_port: u16) -> Path {
    Path::between(SocketAddr::new(control.src.ip(), client_port), SocketAddr::new(control.dst.ip(), server_port))
}

#[test]
fn ftp_data_follows_its_control_channel_even_on_another_thread() {
    for mode in [BalanceMode::Hash, BalanceMode::LeastLoaded] {
        let (mut rigs, shared) = ([(); 2].map(|()| Rig::new(4, |c| c.balance.mode = mode)), RelatedFlows::default());
        for rig in &mut rigs {
            rig.splitter.share_related_flows(shared.clone());
        }
        let mut used = Vec::new();
        for n in 0..24 {
            let control = path(n, [21, 2121][n as usize % 2]);
            let mut talk = Conversation::over(control);
            talk.open()
                .request(b"EPSV\r\n")
                .response(b"229 Extended (|||50001|)\r\n")
                .request(b"PORT 10,0,0,1,4,1\r\n");
            let mut sent = rigs[0].send(&talk.take()).flush();
            for data in [beside(control, 40_000, 50_001), beside(control, 1025, 20).reversed()] {
                sent.extend(rigs[n as usize % 3 % 2].send(&Conversation::over(data).open().take()).flush());
            }
            assert_eq!(sensors(&sent).len(), 1, "{n}");
            used.extend(sent);
        }
        assert_eq!(sensors(&used).len(), 4);
    }
}

#[test]
fn the_flows_that_a_rule_counts_together_meet_and_others_spread() {
    let rule = |track| {
        format!("alert tcp any any -> any 22 (flags:S; threshold:type both,track {track},count 5,seconds 60; sid:1;)")
    };
    let spread = |rules: &str, flow: &dyn Fn(u32) -> Path| {
        let frames = Vec::from_iter((0..40).flat_map(|n| Conversation::over(flow(4 * n)).open().take()));
        sensors(&Rig::plain(4).with_rules(rules).send(&frames).flush()).len()
    };
    let scan = |port| move |n| Path::between(path(0, 0).src, SocketAddr::new([198, 18, 1, n as u8].into(), port));
    let flood = |n| path(n, 22);
    assert_eq!([spread(&rule("by_src"), &scan(22)), spread(&rule("by_dst"), &flood)], [1, 1]);
    assert_eq!([spread(&rule("by_src"), &flood), spread(&rule("by_dst"), &scan(22))], [4, 4]);
    assert_eq!([spread(&rule("by_src"), &scan(23)), spread("", &scan(22))], [4, 4]);
}

#[test]
fn new_hosts_avoid_a_busy_sensor_unless_another_splitter_has_the_other_direction() {
    let rule = "alert tcp any any -> any 22 (threshold:type both,track by_src,count 5,seconds 60; flags:S; sid:1;)";
    for is_two_way in [true, false] {
        let mut rig = Rig::plain(2).with_rules(rule);
        let mut download = Conversation::over(path(0, 22)).open().mss(10).response(&[0; 60_000]).take();
        download.retain(|frame| is_two_way || decode(frame).src_port() == 22);
        let busy = rig.send(&download).flush()[0].sensor;
        let syn = |path| Conversation::over(path).open().take().remove(0);
        let others = rig.send(&Vec::from_iter((1..40).map(|n| syn(path(n, 22))))).flush();
        assert_eq!(sensors(&others).contains(&busy), !is_two_way);
        assert_eq!(rig.sensor_of(syn(beside(path(0, 22), 50_000, 22))), busy);
    }
}
