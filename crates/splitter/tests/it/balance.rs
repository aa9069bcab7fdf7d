use std::ops::Range;

use weir_packet::build::{Conversation, Path, Wrap};
use weir_splitter::{BalanceKey, BalanceMode, Dropped, Member, MemberState};

use crate::rig::{MS, Rig, members, path, sensors};

/// The sensor of each client's flow.
fn placement(rig: &mut Rig, clients: Range<u32>) -> Vec<usize> {
    let frames: Vec<_> = clients.map(|n| path(n, 9000).udp(b"x")).collect();
    let mut sent = rig.send(&frames).flush();
    sent.sort_by_key(|sent| sent.time);
    sent.iter().map(|sent| sent.sensor).collect()
}

fn share(placement: &[usize], sensor: usize) -> f64 {
    placement.iter().filter(|found| **found == sensor).count() as f64 / placement.len() as f64
}

#[test]
fn two_splitters_that_each_see_one_direction_agree() {
    let mut rng = fastrand::Rng::with_seed(1);
    for key in [BalanceKey::FiveTuple, BalanceKey::IpPair, BalanceKey::HomeHost] {
        for secret in [None, Some("secret".to_owned())] {
            let rig = || Rig::new(5, |c| (c.balance.key, c.balance.secret) = (key, secret.clone())).with_rules("");
            let (mut there, mut back) = (rig(), rig());
            for _ in 0..300 {
                let mut path = path(rng.u32(..1 << 20), rng.u16(..));
                if rng.u8(..8) == 0 {
                    path.dst.set_ip(path.src.ip());
                }
                assert_eq!(there.sensor_of(path.udp(b"?")), back.sensor_of(path.reversed().udp(b"!")));
            }
        }
    }
}

/// Splitters of different releases feed the same fleets.
#[test]
fn the_mapping_never_changes() {
    assert_eq!(placement(&mut Rig::plain(8), 0..12), [3, 5, 3, 1, 0, 3, 6, 6, 6, 1, 0, 5]);
    assert_eq!(
        placement(&mut Rig::new(8, |c| c.balance.secret = Some("secret".into())), 0..12),
        [3, 5, 3, 6, 4, 2, 2, 5, 2, 4, 6, 5]
    );
}

#[test]
fn flows_in_every_tag_and_tunnel_stay_whole_and_spread() {
    for wrap in Wrap::ALL {
        let (mut wrapped, mut plain) = (Rig::plain(4), Rig::plain(4));
        let mut used = std::collections::BTreeSet::new();
        for n in 0..40 {
            let frames = Conversation::over(path(n, 80)).open().request(b"GET").response(b"OK").close().take();
            // Some conversations are wrapped in one direction only.
            let wraps = |frame: &[u8]| n % 2 == 0 || weir_packet::build::decode(frame).dst_port() == 80;
            let mixed: Vec<_> = frames.iter().map(|f| if wraps(f) { wrap.apply(f) } else { f.clone() }).collect();
            let found = sensors(&wrapped.send(&mixed).flush());
            assert_eq!(found.len(), 1, "{wrap:?}");
            assert_eq!(found, sensors(&plain.send(&frames).flush()), "{wrap:?}");
            used.extend(found);
        }
        assert_eq!(used.len(), 4, "{wrap:?}");
    }
}

#[test]
fn an_icmp_error_follows_the_flow_that_it_quotes() {
    for mode in [BalanceMode::Hash, BalanceMode::LeastLoaded] {
        let mut rig = Rig::new(8, |c| c.balance.mode = mode);
        for n in 0..40 {
            let (flow, router) = (path(n, 9000), path(n + 400, 0));
            let error = Path::between(router.src, flow.src).unreachable(&flow.udp(b"hello"));
            assert_eq!(rig.sensor_of(flow.udp(b"hello")), rig.sensor_of(error));
        }
    }
}

#[test]
fn frames_that_are_not_ip_are_forwarded_and_counted() {
    let arp = [&[0xff; 6][..], &[2, 0, 0, 0, 0, 1, 8, 6], &[0; 28]].concat();
    let mut rig = Rig::plain(4);
    assert_eq!(rig.send(&[arp, vec![], vec![1, 2, 3]]).flush().len(), 3);
    assert_eq!(rig.counters().unparsed.total(), 3);
}

#[test]
fn each_key_keeps_together_what_it_says() {
    let spread = |key, paths: &dyn Fn(u16) -> Path| {
        let frames: Vec<_> = (1..100).map(|n| paths(n).udp(b"x")).collect();
        sensors(&Rig::new(4, |c| c.balance.key = key).with_rules("").send(&frames).flush()).len()
    };
    let ports = |n| Path::new(&format!("10.128.0.1:{n}"), "198.18.0.1:21");
    let peers = |n| Path::new(&format!("198.18.0.{n}:80"), "10.128.0.1:40000");
    let hosts = |n| Path::new(&format!("10.128.0.{n}:40000"), "198.18.0.1:80");
    assert_eq!([spread(BalanceKey::FiveTuple, &ports), spread(BalanceKey::IpPair, &ports)], [4, 1]);
    assert_eq!([spread(BalanceKey::IpPair, &peers), spread(BalanceKey::HomeHost, &peers)], [4, 1]);
    assert_eq!(spread(BalanceKey::HomeHost, &hosts), 4);
}

#[test]
fn shares_follow_weights_whatever_the_order_of_members() {
    let mut weighted: Vec<_> =
        members(3).into_iter().zip([1, 2, 5]).map(|(m, weight)| Member { weight, ..m }).collect();
    let (mut one, mut other) = (Rig::plain(0), Rig::plain(0));
    one.splitter.set_members(&weighted);
    weighted.reverse();
    other.splitter.set_members(&weighted);
    let found = placement(&mut one, 0..20_000);
    for (sensor, fair) in [0.125, 0.25, 0.625].into_iter().enumerate() {
        assert!((share(&found, sensor) - fair).abs() < 0.015);
    }
    assert!(placement(&mut other, 0..20_000).iter().zip(found).all(|(reversed, sensor)| 2 - reversed == sensor));
}

#[test]
fn a_dead_sensor_moves_only_its_flows_and_its_return_moves_none() {
    let (mut rig, mut fleet) = (Rig::plain(3), members(3));
    let before = placement(&mut rig, 0..900);
    fleet[1].state = MemberState::Down;
    rig.splitter.set_members(&fleet);
    let during = placement(&mut rig, 0..900);
    assert!(before.iter().zip(&during).all(|(old, new)| if *old == 1 { *new != 1 } else { old == new }));
    assert_eq!(rig.counters().sensors[1].live_flows, 0);

    let mut newcomer = Rig::plain(0);
    newcomer.splitter.set_members(&fleet);
    assert_eq!(placement(&mut newcomer, 0..900), during);

    rig.splitter.set_members(&members(4));
    assert_eq!(placement(&mut rig, 0..900), during);
    let fresh = placement(&mut rig, 1000..3000);
    assert!((0..4).all(|sensor| share(&fresh, sensor) > 0.2));
}

#[test]
fn a_draining_sensor_keeps_its_flows_until_they_expire_and_gets_no_more() {
    let (mut rig, mut fleet) = (Rig::plain(2), members(2));
    let before = placement(&mut rig, 0..100);
    fleet[0].state = MemberState::Draining;
    rig.splitter.set_members(&fleet);
    assert_eq!(placement(&mut rig, 0..100), before);
    assert_eq!(share(&placement(&mut rig, 100..200), 1), 1.0);
    assert!(rig.wait(590_000 * MS).counters().sensors[0].live_flows > 0);
    assert_eq!(rig.wait(30_000 * MS).counters().sensors[0].live_flows, 0);
    assert_eq!(rig.splitter.next_deadline(), None);
}

#[test]
fn a_member_that_leaves_gets_what_was_held_for_it_and_then_nothing() {
    let mut rig = Rig::plain(1);
    let mut talk = Conversation::over(path(0, 80));
    rig.send(&talk.open().response(b"data").take()).splitter.set_members(&[]);
    assert_eq!(rig.collect().take().len(), 5);
    assert!(rig.send(&talk.close().take()).flush().is_empty());
    assert_eq!(rig.counters().dropped.get(Dropped::NoSensor), 3);
}

#[test]
fn least_loaded_makes_up_for_a_large_flow() {
    let mut rig = Rig::new(4, |c| c.balance.mode = BalanceMode::LeastLoaded);
    for n in 1..500 {
        rig.send(&vec![path(0, 9000).udp(b"elephant"); 2]).send(&vec![path(n, 9000).udp(b"mouse"); 8]).wait(50 * MS);
    }
    let sent = rig.flush();
    let elephant: Vec<_> =
        sent.iter().filter(|sent| sent.packet().payload() == b"elephant").map(|sent| sent.sensor).collect();
    assert_eq!(share(&elephant, elephant[0]), 1.0);
    let all: Vec<_> = sent.iter().map(|sent| sent.sensor).collect();
    assert!((0..4).all(|sensor| share(&all, sensor) < 0.26), "{:?}", rig.counters().sensors);
}

#[test]
fn a_secret_spreads_flows_crafted_to_collide() {
    // A multiple of the CRC's polynomial can be added to any message without changing its CRC.
    let crafted = |n: u32| {
        let multiple = (0..6).filter(|bit| n >> bit & 1 == 1).fold(0, |sum, bit| sum ^ 0x1_1021 << bit);
        let client = std::net::Ipv4Addr::from_bits(0x0a80_0000 ^ multiple);
        Path::new(&format!("{client}:40000"), "198.18.0.1:9000").udp(b"x")
    };
    let frames: Vec<_> = (0..64).map(crafted).collect();
    assert_eq!(sensors(&Rig::plain(4).send(&frames).flush()).len(), 1);
    assert_eq!(sensors(&Rig::new(4, |c| c.balance.secret = Some("secret".into())).send(&frames).flush()).len(), 4);
}

#[test]
fn the_largest_flows_are_found_among_many() {
    let mut rig = Rig::plain(2);
    placement(&mut rig, 100..1000);
    (1..4).for_each(|n| drop(rig.send(&vec![path(n, 443).udp(&[0; 1000]); 10 * n as usize]).flush()));
    let top = rig.splitter.largest_flows(2);
    assert_eq!(
        top.iter().map(|flow| (flow.client, flow.server)).collect::<Vec<_>>(),
        [3, 2].map(|n| (path(n, 443).src, path(n, 443).dst))
    );
    assert_eq!(top[1].bytes, 20 * 1042);
}
