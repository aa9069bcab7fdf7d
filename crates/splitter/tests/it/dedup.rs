use weir_packet::TcpFlags;
use weir_packet::build::{Conversation, Path, Segment, Wrap, decode};
use weir_splitter::FilterMode;

use crate::rig::{MS, Rig, frames, path};

fn rig() -> Rig {
    Rig::new(1, |c| c.filter.dedup = true)
}

fn data(path: Path) -> Vec<u8> {
    path.tcp(Segment::new(TcpFlags::ACK, 1, 1), &[7; 500])
}

/// The same packet, past a router.
fn routed(path: Path) -> Vec<u8> {
    let mut frame = Wrap::Vlan(20).apply(&data(Path { ttl: 63, ..path }));
    frame[..12].fill(6);
    frame
}

#[test]
fn a_copy_under_another_mac_vlan_and_ttl_is_removed() {
    for path in [path(0, 80), path(3, 80)] {
        assert_eq!(frames(rig().send(&[data(path)]).wait(3 * MS).send(&[routed(path)]).flush()), [data(path)]);
        assert_eq!(rig().send(&[data(path)]).wait(6 * MS).send(&[routed(path)]).flush().len(), 2);
    }
}

#[test]
fn an_exact_copy_is_removed_once() {
    for path in [Path { id: 9, ..path(0, 80) }, path(3, 80)] {
        assert_eq!(rig().send(&vec![data(path); 2]).flush().len(), 1);
        assert_eq!(rig().send(&vec![data(path); 6]).flush().len(), 3);
    }
}

#[test]
fn a_retransmission_survives_however_fast() {
    let first = Path { id: 1, ..path(0, 80) };
    assert_eq!(rig().send(&[data(first), data(Path { id: 2, ..first })]).flush().len(), 2);
    // Without an identification it is the same to the last bit.
    for path in [path(0, 80), path(3, 80)] {
        assert_eq!(rig().send(&[data(path)]).wait(MS / 5).send(&[data(path)]).flush().len(), 2);
        let mirrored = [data(path), routed(path), data(path), routed(path)];
        assert_eq!(frames(rig().send(&mirrored).flush()), [data(path), data(path)]);
    }
}

#[test]
fn other_content_under_the_same_checksum_is_no_copy() {
    let frames = [b"aabb", b"bbaa"].map(|end| Path { id: 1, ..path(0, 9000) }.udp(&[&[0; 1000][..], end].concat()));
    assert_eq!(frames[0][..42], frames[1][..42]);
    assert_eq!(rig().send(&frames).flush().len(), 2);
}

#[test]
fn copies_of_frames_that_are_not_ip_are_removed_too() {
    let arp = [&[0xff; 6][..], &[2, 0, 0, 0, 0, 1, 8, 6], &[1; 28]].concat();
    assert_eq!(rig().send(&[Wrap::Vlan(3).apply(&arp), arp]).flush().len(), 1);
}

/// A conversation as a trunk shows it: each packet on its sender's VLAN, and then routed on its receiver's.
fn trunk(talk: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let copies = |frame: &Vec<u8>| {
        let ids = if decode(frame).dst_port() == 80 { [10, 20] } else { [20, 10] };
        ids.map(|id| Wrap::Vlan(id).apply(frame))
    };
    talk.iter().flat_map(copies).collect()
}

#[test]
fn a_conversation_on_two_vlans_of_a_trunk_reaches_the_sensor_once_and_on_one() {
    let talk = Conversation::over(path(0, 80)).open().request(b"GET").response(&[0; 9000]).close().take();
    let once = frames(Rig::plain(1).send(&talk).flush());
    let expected = Vec::from_iter(once.iter().map(|frame| Wrap::Vlan(10).apply(frame)));
    assert_eq!(frames(rig().send(&trunk(&talk)).flush()), expected);
}

#[test]
fn without_dedup_each_vlan_of_a_trunk_has_the_whole_conversation() {
    let talk = Conversation::over(path(0, 80)).open().request(b"GET").response(&[0; 9000]).close().take();
    let (once, got) = (frames(Rig::plain(1).send(&talk).flush()), frames(Rig::plain(1).send(&trunk(&talk)).flush()));
    for id in [10, 20] {
        let expected = once.iter().map(|frame| Wrap::Vlan(id).apply(frame));
        assert!(expected.eq(got.iter().filter(|frame| decode(frame).vlans() == [id]).cloned()), "VLAN {id}");
    }
}

#[test]
fn a_tunnel_keeps_its_checksums_when_the_tags_around_it_come_or_go() {
    let talk = Conversation::over(path(0, 80)).open().request(b"GET").response(&[0; 900]).close().take();
    for (wrap, is_first_tagged) in [(Wrap::Gtp, true), (Wrap::Gtp, false), (Wrap::Teredo, true)] {
        let talk = Vec::from_iter(talk.iter().map(|frame| wrap.apply(frame)));
        let tagged = Vec::from_iter(talk.iter().map(|frame| Wrap::Vlan(10).apply(frame)));
        let (first, second) = if is_first_tagged { (&tagged, &talk) } else { (&talk, &tagged) };
        let mut rig = Rig::new(1, |config| {
            config.filter.dedup = true;
            config.filter.mode = FilterMode::Off;
        });
        assert_eq!(&frames(rig.send(&first[..1]).send(second).flush()), first, "{wrap:?}");
    }
}
