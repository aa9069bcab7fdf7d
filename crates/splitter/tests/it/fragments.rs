use weir_packet::build::{Wrap, fragment, fragments};
use weir_splitter::{Limit, Profile};

use crate::rig::{MS, Rig, frames, path, sensors};

const ORDERS: [[usize; 3]; 6] = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];

/// Sends the pieces that `cut` makes of a datagram, in every order, and checks that they find its flow.
fn check(cut: impl Fn(&[u8], u32) -> Vec<Vec<u8>>) {
    let mut rng = fastrand::Rng::with_seed(1);
    for order in ORDERS {
        let (mut rig, mut used) = (Rig::plain(4), std::collections::BTreeSet::new());
        for n in 0..40 {
            let whole = path(n, 9000).udp(&[7; 1100]);
            let mut pieces = cut(&whole, n);
            if pieces.len() == 3 {
                pieces = order.map(|at| pieces[at].clone()).to_vec();
            } else {
                rng.shuffle(&mut pieces);
            }
            let sent = rig.send(&pieces).wait(100 * MS).take();
            assert_eq!(sent.len(), pieces.len(), "{order:?}");
            assert_eq!(sensors(&sent), [rig.sensor_of(whole)].into(), "{order:?}");
            used.extend(sensors(&sent));
        }
        assert_eq!(used.len(), 4);
    }
}

#[test]
fn fragments_follow_their_flow_in_every_order() {
    check(|whole, id| fragments(whole, 400, id));
}

#[test]
fn so_do_fragments_in_a_tunnel_and_of_a_tunnel() {
    for wrap in [Wrap::Vxlan, Wrap::Erspan2, Wrap::IpInIpv6, Wrap::Vlan(7)] {
        let inner =
            |whole: &[u8], id| fragments(whole, 400, id).iter().map(|piece| wrap.apply(piece)).collect::<Vec<_>>();
        check(inner);
        check(|whole, id| fragments(&wrap.apply(whole), 480, id));
        if wrap != Wrap::Vlan(7) {
            check(|whole, id| {
                inner(whole, id).iter().zip(id * 3..).flat_map(|(piece, id)| fragments(piece, 256, id)).collect()
            });
        }
    }
}

#[test]
fn so_do_fragments_whose_first_ends_before_the_inner_headers() {
    for wrap in [Wrap::Vxlan, Wrap::Gre, Wrap::Gtp, Wrap::IpInIpv6] {
        check(|whole, id| fragments(&wrap.apply(whole), 8, id));
        check(|whole, id| {
            let inner = fragments(&wrap.apply(whole), 16, id);
            let outer = |(piece, id): (&Vec<u8>, u32)| fragments(&Wrap::Gre.apply(piece), 24, id);
            inner.iter().zip((id + 1) * 100..).flat_map(outer).map(|piece| Wrap::Vlan(7).apply(&piece)).collect()
        });
    }
}

#[test]
fn so_do_fragments_between_two_tunnels() {
    check(|whole, id| {
        let [first, last] = fragments(&Wrap::Gre.apply(whole), 800, id).try_into().unwrap();
        [fragments(&Wrap::Vxlan.apply(&first), 600, id), vec![Wrap::Vxlan.apply(&last)]].concat()
    });
}

#[test]
fn a_first_fragment_of_another_flow_leads_no_piece_of_an_open_datagram_away() {
    let mut rig = Rig::plain(8);
    for n in 0..20 {
        let [whole, decoy] = [9000, 9001].map(|port| path(n, port).udp(&[7; 1100]));
        let mut pieces = fragments(&whole, 400, n);
        pieces.insert(1, fragments(&decoy, 400, n).remove(0));
        assert_eq!(sensors(&rig.send(&pieces).wait(100 * MS).take()), [rig.sensor_of(whole)].into());
    }
}

#[test]
fn an_identification_that_is_used_again_follows_its_new_flow() {
    let mut rig = Rig::plain(8);
    for port in 9000..9040 {
        let whole = path(0, port).udp(&[7; 1100]);
        let pieces: Vec<_> = fragments(&whole, 400, 5).into_iter().rev().collect();
        assert_eq!(sensors(&rig.send(&pieces).wait(100 * MS).take()), [rig.sensor_of(whole)].into());
    }
}

#[test]
fn overlapping_pieces_do_not_end_a_datagram_early() {
    let mut rig = Rig::plain(8);
    for n in 0..20 {
        let whole = path(n, 9000).udp(&[7; 1100]);
        let [first, middle, last] = fragments(&whole, 400, n).try_into().unwrap();
        rig.send(&[first, fragment(&whole, n, 8, true, &[0; 392]), last.clone(), last]).wait(1000 * MS);
        assert_eq!(sensors(&rig.send(&[middle]).flush()).len(), 1);
    }
}

#[test]
fn a_very_late_first_fragment_follows_the_others() {
    let mut rig = Rig::plain(8);
    for n in 0..20 {
        let pieces = fragments(&path(n, 9000).udp(&[7; 1100]), 400, n);
        assert!(rig.send(&pieces[1..]).wait(4000 * MS).take().is_empty());
        let orphans = rig.wait(1200 * MS).take();
        assert_eq!((orphans.len(), sensors(&orphans)), (2, [rig.sensor_of(pieces[0].clone())].into()));
    }
    assert_eq!(rig.counters().limits.get(Limit::OrphanFragment), 40);
}

#[test]
fn a_recorder_gets_fragments_as_they_came() {
    let pieces: Vec<_> = fragments(&path(0, 9000).udp(&[7; 1100]), 400, 1).into_iter().rev().collect();
    assert_eq!(frames(Rig::new(1, |c| *c = Profile::Recorder.config()).send(&pieces).take()), pieces);
}
