use bytesize::ByteSize;
use weir_packet::TcpFlags;
use weir_packet::build::{Conversation, Wrap};
use weir_splitter::{Flush, LocalityKey, LocalityPolicy};

use crate::rig::{MS, Rig, frames, path};

#[test]
fn a_lone_packet_on_a_silent_link_leaves_within_the_timeout() {
    let mut rig = Rig::plain(2);
    assert!(rig.send(&[path(0, 9000).udp(b"x")]).wait(80 * MS).take().is_empty());
    assert_eq!(rig.wait(19 * MS).take().len(), 1);
    assert_eq!(rig.counters().flushes.get(Flush::Timeout), 1);
}

#[test]
fn a_full_buffer_leaves_grouped_by_flow() {
    let mut rig = Rig::new(1, |c| c.locality.size = ByteSize(6 * 43));
    let traffic: Vec<_> = (0..7).map(|n| path(n % 2, 443).udp(&[n as u8])).collect();
    let order: Vec<_> = rig.send(&traffic).take().iter().map(|sent| sent.packet().payload()[0]).collect();
    assert_eq!(order, [0, 2, 4, 1, 3, 5]);
    assert_eq!(
        (rig.flush().len(), rig.counters().flushes.get(Flush::Full), rig.counters().flushes.get(Flush::Exit)),
        (1, 1, 1)
    );
}

#[test]
fn small_packets_fill_a_buffer_by_their_number() {
    assert_eq!(Rig::plain(1).send(&vec![path(0, 9000).udp(b"x"); 5000]).take().len(), 4096);
}

#[test]
fn policies_differ_in_what_shares_a_buffer() {
    let traffic: Vec<_> = (0..2000).map(|n| path(n % 200, [80, 8080, 443, 445][n as usize % 4]).udp(b"x")).collect();
    let run = |policy| {
        let mut rig = Rig::new(1, |c| c.locality.policy = policy);
        rig.send(&traffic).flush();
        let counters = rig.counters();
        assert_eq!(counters.runs_before.mean(), 1.0);
        (counters.flushes.get(Flush::Exit), counters.runs_after.mean())
    };
    assert_eq!(run(LocalityPolicy::Td).0, 3);
    assert_eq!(run(LocalityPolicy::D), (4, 500.0));
    assert_eq!(run(LocalityPolicy::Sd).0, 16);
    assert_eq!(run(LocalityPolicy::Off), (0, 1.0));
}

#[test]
fn the_destination_key_parts_the_two_directions() {
    let talk = Conversation::over(path(0, 80)).open().take();
    assert_eq!(frames(Rig::plain(1).send(&talk).flush()), talk);
    let parted = frames(Rig::new(1, |c| c.locality.key = LocalityKey::Destination).send(&talk).flush());
    assert_eq!(parted, [0, 2, 1].map(|at| talk[at].clone()));
}

#[test]
fn protocols_that_announce_flows_wait_for_nothing() {
    for port in [21, 53, 5060] {
        let talk = Conversation::over(path(0, port)).open().request(b"ask").response(b"answer").take();
        assert_eq!(frames(Rig::plain(1).send(&talk).take()), talk);
    }
}

#[test]
fn ftp_on_another_port_leaves_its_buffer_in_order() {
    let mut control = Conversation::over(path(0, 2121));
    control.open().server(TcpFlags::ACK, b"220 ready\r\n").request(b"PASV\r\n").response(b"227 (198,18,0,1,200,0)\r\n");
    let talk = control.take();
    assert_eq!(frames(Rig::plain(1).send(&talk).take()), talk);
}

#[test]
fn tags_and_mirror_tunnels_can_be_stripped() {
    let plain = path(0, 9000).udp(b"x");
    let strip = |vlan, tunnels, frame| {
        frames(Rig::new(1, |c| (c.strip.vlan, c.strip.tunnels) = (vlan, tunnels)).send(&[frame]).flush()).remove(0)
    };
    let tagged = Wrap::QinQ(1, 2).apply(&plain);
    assert_eq!(strip(true, false, tagged.clone()), plain);
    for wrap in [Wrap::Erspan1, Wrap::Erspan2, Wrap::Erspan3, Wrap::Vxlan, Wrap::Geneve, Wrap::GreEthernet] {
        assert_eq!(strip(false, true, wrap.apply(&tagged)), tagged);
        assert_eq!(strip(true, true, Wrap::Vlan(9).apply(&wrap.apply(&tagged))), plain);
    }
    for wrap in [Wrap::Gre, Wrap::Gtp, Wrap::IpInIp] {
        assert_eq!(strip(true, true, wrap.apply(&plain)), wrap.apply(&plain));
    }
}
