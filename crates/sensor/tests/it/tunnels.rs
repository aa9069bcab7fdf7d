//! Tunnels that are odd, or cut into fragments.

use weir_packet::build::{Path, Wrap, decode, fragments};

use crate::Bench;

/// The first fires inside a tunnel, and the second on its outside.
const RULES: &str = r#"
    alert udp any any -> any 7000 (content:"marker"; sid:1;)
    alert udp any any -> any !7000 (content:"marker"; sid:2;)"#;

fn datagram() -> Vec<u8> {
    Path::new("10.128.0.1:40000", "198.18.0.1:7000").udp(&[&b"marker"[..], &[0; 200]].concat())
}

fn sids(frames: &[Vec<u8>]) -> Vec<u32> {
    let mut sids = Bench::new(RULES).feed(frames).finish().sids();
    sids.sort_unstable();
    sids
}

#[test]
fn the_outside_of_vxlan_and_geneve_is_searched_only_if_they_are_odd() {
    for wrap in [Wrap::Vxlan, Wrap::Geneve] {
        let frame = wrap.apply(&datagram());
        assert_eq!(sids(std::slice::from_ref(&frame)), [1], "{wrap:?}");
        assert_eq!(sids(&[Wrap::Vxlan.apply(&frame)]), [1], "{wrap:?}");
        let (outer, inner) = (decode(&frame).at_depth(0).payload_offset(), decode(&frame).payload_offset());
        // A reserved byte of the tunnel, and the high bytes of the two UDP lengths.
        for at in [outer + 7, outer - 4, inner - 4] {
            let mut odd = frame.clone();
            odd[at] += 1;
            assert_eq!(sids(&[odd]), [1, 2], "{wrap:?} at {at}");
        }
    }
}

#[test]
fn the_outside_of_a_reassembled_tunnel_is_searched_though_it_holds_a_fragment() {
    let first = fragments(&datagram(), 104, 1).remove(0);
    assert_eq!(sids(&fragments(&Wrap::Gtp.apply(&first), 64, 2)), [2]);
}

#[test]
fn pieces_in_whole_and_in_fragmented_packets_of_a_tagged_tunnel_are_joined() {
    let [first, last] = fragments(&datagram(), 160, 1).try_into().unwrap();
    let frames = [fragments(&Wrap::Gre.apply(&first), 104, 2), vec![Wrap::Gre.apply(&last)]].concat();
    assert_eq!(sids(&Vec::from_iter(frames.iter().map(|frame| Wrap::Vlan(7).apply(frame)))), [1]);
}
