//! One tunnel, spread over capture threads.

use std::collections::{BTreeMap, BTreeSet};

use weir_io::{CaptureConfig, LiveCapture, Stop};
use weir_packet::build::{self, Path, Wrap};
use weir_tests::hosts::{Host, Listener, Pace, pair, replay};
use weir_tests::traffic::{Record, timed};
use weir_tests::{require, wait_until};

const PAIRS: u8 = 200;

/// The sender, the receiver, and its two threads.
fn two_threads(af_xdp: bool) -> (Host, Host, Vec<Listener>) {
    let ((sender, receiver), stop) = (pair(), Stop::default());
    let config = CaptureConfig { ring_size: "16MiB".parse().unwrap(), ..CaptureConfig::default() };
    let mut capture = LiveCapture::new(&config);
    capture.threads = 2;
    capture.af_xdp = af_xdp;
    let sources = receiver.run(|| capture.open(&["tap"], &stop)).unwrap().sources;
    (sender, receiver, sources.into_iter().map(|source| Listener::start(source, stop.clone())).collect())
}

/// Both directions of a flow, fragments of it, an error about it, and one that quotes nothing.
fn conversation(pair: u8) -> Vec<Vec<u8>> {
    let (path, router) = match pair % 2 {
        0 => (Path::new(&format!("10.128.0.{pair}:4000"), "198.18.0.1:53"), "198.18.9.9:0"),
        _ => (Path::new(&format!("[2001:2::1:{pair}]:4000"), "[2001:2::2]:53"), "[2001:2::9]:0"),
    };
    let error = Path::between(router.parse().unwrap(), path.src).unreachable(&path.udp(b"query"));
    let empty_error = path.reversed().icmp(if path.src.is_ipv6() { 1 } else { 3 }, 0, [0; 4], &[]);
    [
        vec![path.udp(b"query"), path.reversed().udp(b"answer"), error, empty_error],
        build::fragments(&path.udp(&[0; 300]), 200, 1),
    ]
    .concat()
}

/// Each conversation in the tunnel, with its number in the outer source MAC.
fn tunnelled(wrap: Wrap) -> Vec<Record> {
    let numbered = |pair, frame: Vec<u8>| [&frame[..11], &[pair], &frame[12..]].concat();
    timed(
        (0..PAIRS).flat_map(|pair| conversation(pair).into_iter().map(move |frame| numbered(pair, wrap.apply(&frame)))),
    )
}

/// What each thread gets of `records`.
fn shares(sender: &Host, threads: &[Listener], records: &[Record]) -> Vec<Vec<Record>> {
    let before: Vec<usize> = threads.iter().map(Listener::count).collect();
    replay(sender, "out", records, Pace::PacketsPerSecond(50e3));
    let total = before.iter().sum::<usize>() + records.len();
    wait_until("every frame has come", || threads.iter().map(Listener::count).sum::<usize>() == total);
    threads.iter().zip(before).map(|(thread, before)| thread.records().split_off(before)).collect()
}

#[test]
fn two_threads_share_one_tunnel_and_no_flow_is_split() {
    require!(Root);
    use Wrap::*;
    for af_xdp in [false, true] {
        let (sender, _receiver, threads) = two_threads(af_xdp);
        for wrap in [Gre, GreEthernet, Erspan1, Erspan2, Erspan3, Vxlan, Geneve, IpInIp, IpInIpv6] {
            let records = tunnelled(wrap);
            let mut threads_of = BTreeMap::<u8, BTreeSet<usize>>::new();
            for (thread, share) in shares(&sender, &threads, &records).iter().enumerate() {
                assert!((40..=60).contains(&(100 * share.len() / records.len())), "{wrap:?}: {}", share.len());
                for (_, frame) in share {
                    threads_of.entry(frame[11]).or_default().insert(thread);
                }
            }
            assert!(threads_of.values().all(|threads| threads.len() == 1), "{wrap:?}: {threads_of:?}");
        }
    }
}

#[test]
fn a_teredo_flow_keeps_its_thread_through_server_and_relays() {
    require!(Root);
    let inner = Path::new("[2001:0:1::1]:4000", "[2001:2::2]:53").udp(b"query").split_off(14);
    let carried = |relay: u8| {
        let origin = vec![0; if relay.is_multiple_of(2) { 8 } else { 0 }];
        Path::new(&format!("198.18.0.{relay}:3544"), "10.128.0.1:50000").udp(&[origin, inner.clone()].concat())
    };
    for af_xdp in [false, true] {
        let (sender, _receiver, threads) = two_threads(af_xdp);
        let bare = timed((1..=40).map(carried));
        let mirrored = timed((1..=40).map(|relay| Wrap::Vxlan.apply(&carried(relay))));
        for records in [bare, mirrored] {
            assert!(shares(&sender, &threads, &records).iter().any(Vec::is_empty), "{af_xdp}");
        }
    }
}

#[test]
fn a_tunnel_that_comes_in_fragments_stays_on_one_thread() {
    require!(Root);
    for (af_xdp, wrap) in [(false, Wrap::Erspan2), (false, Wrap::IpInIpv6), (true, Wrap::Vxlan)] {
        let (sender, _receiver, threads) = two_threads(af_xdp);
        let long = wrap.apply(&Path::new("10.128.0.1:4000", "198.18.0.1:53").udp(&[0; 1400]));
        let pieces = timed(build::fragments(&long, 1000, 1));
        assert!(shares(&sender, &threads, &pieces).iter().any(Vec::is_empty));
        let records = [tunnelled(wrap), pieces].concat();
        assert!(shares(&sender, &threads, &records).iter().any(Vec::is_empty), "{wrap:?}");
    }
}

#[test]
fn threads_can_share_an_interface_that_is_down_at_the_start() {
    require!(Root);
    let (sender, receiver) = pair();
    let tap = receiver.interface("tap").unwrap();
    tap.set_up(false).unwrap();
    let threads = Listener::open(&receiver, &["tap"], &CaptureConfig::default(), None, 2);
    tap.set_up(true).unwrap();
    wait_until("the link is up", || sender.interface("out").unwrap().is_up());
    // An older kernel lets the threads join only now, at their next look.
    std::thread::sleep(std::time::Duration::from_millis(200));
    assert!(shares(&sender, &threads, &tunnelled(Wrap::Vxlan)).iter().all(|share| !share.is_empty()));
}
