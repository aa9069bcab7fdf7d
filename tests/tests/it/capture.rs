//! Live sources, on real sockets.

use std::collections::{BTreeMap, BTreeSet};
use std::net::UdpSocket;
use std::time::Duration;

use weir_io::{Backend, CaptureConfig, Direction, Read, Stop, open_live};
use weir_packet::build::{self, Path, Wrap};
use weir_tests::hosts::{Listener, Pace, address, bare_host, link, pair, replay};
use weir_tests::traffic::{self, Record, frames, timed};
use weir_tests::{Process, require, run, scratch, wait_until};

fn backends() -> [CaptureConfig; 2] {
    [Backend::AfPacket, Backend::Libpcap].map(|backend| CaptureConfig { backend, ..CaptureConfig::default() })
}

fn datagram(port: u16) -> Vec<u8> {
    Path::new("10.128.0.1:4000", &format!("198.18.0.1:{port}")).udp(b"payload")
}

fn datagrams(ports: std::ops::Range<u16>) -> Vec<Record> {
    timed(ports.map(datagram))
}

#[test]
fn both_back_ends_yield_frames_as_sent_with_their_tags() {
    require!(Root);
    let (sender, receiver) = pair();
    let tagged = [Wrap::Vlan(0), Wrap::Vlan(7), Wrap::QinQ(8, 9)].map(|wrap| wrap.apply(&datagram(1)));
    let records = [traffic::sample(50), timed(tagged)].concat();
    let listeners = backends().map(|config| Listener::open(&receiver, &["tap"], &config, None, 1).remove(0));
    let before = weir_io::now();
    replay(&sender, "out", &records, Pace::Unlimited);
    for got in listeners.map(Listener::finish) {
        assert!(frames(&got) == frames(&records));
        assert!(got.iter().all(|(time, _)| (before..weir_io::now()).contains(time)));
    }
}

#[test]
fn protochain_runs_in_the_kernel() {
    require!(Root);
    let (sender, receiver) = pair();
    let path = weir_tests::frames::path(3, 80);
    let records = timed([6, 17].map(|next| path.ip(60, &[&[next, 0, 1, 4, 0, 0, 0, 0][..], &[0; 20]].concat())));
    let listeners =
        backends().map(|it| Listener::open(&receiver, &["tap"], &it, Some("ip6 protochain 6"), 1).remove(0));
    replay(&sender, "out", &records, Pace::Unlimited);
    for listener in listeners {
        assert_eq!(frames(&listener.finish()), frames(&records[..1]));
    }
}

#[test]
fn a_filter_means_what_it_does_to_tcpdump_on_an_interface() {
    require!(Root);
    let (sender, receiver) = pair();
    let records = timed([datagram(53), datagram(80), Wrap::Vlan(7).apply(&datagram(53))]);
    let cases = [("udp port 53", vec![0, 2]), ("vlan 7", vec![2])];
    let open = |config, bpf| Listener::open(&receiver, &["tap"], &config, Some(bpf), 1).remove(0);
    let listeners = backends().map(|config| cases.each_ref().map(|(bpf, _)| open(config.clone(), *bpf)));
    replay(&sender, "out", &records, Pace::Unlimited);
    for (listener, (bpf, expected)) in listeners.into_iter().flatten().zip(cases.iter().cycle()) {
        assert_eq!(frames(&listener.finish()), expected.iter().map(|&n| &records[n].1).collect::<Vec<_>>(), "{bpf}");
    }
}

#[test]
fn our_own_frames_are_ignored_and_other_outgoing_ones_are_optional() {
    require!(Root, Program("tcpreplay"));
    let ((sender, receiver), folder) = (pair(), scratch());
    let inbound = CaptureConfig { direction: Direction::In, ..CaptureConfig::default() };
    let [ours, libpcap] = backends();
    let listeners =
        [ours, libpcap, inbound].map(|config| Listener::open(&sender, &["out"], &config, None, 1).remove(0));
    let far_end = Listener::on(&receiver, "tap");
    replay(&sender, "out", &datagrams(0..5), Pace::Unlimited);
    let file = traffic::write(folder.path().join("other.pcap"), &datagrams(5..7));
    run(sender.command("tcpreplay").args(["-i", "out"]).arg(file)).success();
    assert_eq!(listeners.map(|listener| listener.finish().len()), [2, 2, 0]);
    assert_eq!(far_end.finish().len(), 7);
}

#[test]
fn loopback_shows_each_packet_once_and_its_offloaded_checksum_is_finished() {
    require!(Root);
    let host = bare_host();
    let listeners = ["lo", "any"].map(|name| Listener::on(&host, name));
    let socket = host.run(|| Ok(UdpSocket::bind("127.0.0.1:0").unwrap())).unwrap();
    socket.send_to(b"once", socket.local_addr().unwrap()).unwrap();
    let results = listeners.map(Listener::finish_with_stats);
    assert!(build::decode(&results[0].0[0].1).checksums_ok());
    for (records, stats) in results {
        assert_eq!((records.len(), stats.offloaded_checksums), (1, true));
    }
}

#[test]
fn what_the_kernel_drops_is_counted() {
    require!(Root);
    let ((sender, receiver), records) = (pair(), traffic::sample(200));
    for config in backends() {
        let (config, stop) = (CaptureConfig { ring_size: "1MiB".parse().unwrap(), ..config }, Stop::default());
        let source = receiver.run(|| open_live(&["tap"], &config, None, 1, &stop)).unwrap().remove(0);
        replay(&sender, "out", &records, Pace::Unlimited);
        let (got, stats) = Listener::start(source, stop).finish_with_stats();
        assert!(stats.dropped > 0);
        assert_eq!(got.len() + stats.dropped as usize, records.len());
    }
}

#[test]
fn two_interfaces_merge_in_time_order_and_an_idle_one_blocks_nothing() {
    require!(Root);
    let (sender, receiver) = pair();
    link(&sender, "out2", &receiver, "tap2");
    // A long batch timeout leaves room for a loaded machine's late timers.
    let config = CaptureConfig { batch_timeout: Duration::from_millis(100), ..CaptureConfig::default() };
    let listener = Listener::open(&receiver, &["tap", "tap2"], &config, None, 1).remove(0);
    let records = datagrams(0..1000);
    for (turn, name) in records[..990].chunks(45).zip(["out", "out2"].iter().cycle()) {
        replay(&sender, name, turn, Pace::Unlimited);
    }
    listener.wait_for(990);
    replay(&sender, "out2", &records[990..], Pace::Unlimited);
    listener.wait_for(1000);
    assert!(frames(&listener.finish()) == frames(&records));
}

#[test]
fn threads_share_an_interface_and_each_conversation_stays_whole() {
    require!(Root);
    let (sender, receiver) = pair();
    // Every form of one pair's traffic, with the pair's number in its source MAC.
    let traffic_of = |n: u8, wrap: Option<Wrap>| {
        let path = match n % 2 {
            0 => Path::new(&format!("10.128.0.{n}:4000"), "198.18.0.1:53"),
            _ => Path::new(&format!("[2001:2::1:{n}]:4000"), "[2001:2::2]:53"),
        };
        let router = Path::between(
            [Path::new("198.18.9.9:0", "10.128.0.1:0"), Path::new("[2001:2::9]:0", "[2001:2::1]:0")]
                [usize::from(n % 2)]
            .src,
            path.src,
        );
        let whole = [path.udp(b"query"), path.reversed().udp(b"answer"), router.unreachable(&path.udp(b"query"))];
        let all = whole.into_iter().chain(build::fragments(&path.udp(&[0; 2000]), 1000, 1).into_iter().rev());
        let wrapped = all.map(|frame| wrap.map_or(frame.clone(), |wrap| wrap.apply(&frame)));
        wrapped.map(|frame| [&frame[..11], &[n], &frame[12..]].concat()).collect::<Vec<_>>()
    };
    let tags = [None, Some(Wrap::Vlan(3)), Some(Wrap::QinQ(4, 5)), Some(Wrap::Mpls), Some(Wrap::Pppoe)];
    let tagged = (0..60).flat_map(|n| tags.into_iter().flat_map(move |wrap| traffic_of(n, wrap)));
    let tunnelled = (100..).zip(Wrap::ALL).flat_map(|(n, wrap)| traffic_of(n, Some(wrap)));
    let records = timed(tagged.chain(tunnelled));

    for config in backends() {
        let listeners = Listener::open(&receiver, &["tap"], &config, None, 3);
        replay(&sender, "out", &records, Pace::Unlimited);
        let mut threads_of = BTreeMap::<u8, BTreeSet<usize>>::new();
        let shares: Vec<_> = listeners.into_iter().map(Listener::finish).collect();
        for (thread, share) in shares.iter().enumerate() {
            share.iter().for_each(|(_, frame)| _ = threads_of.entry(frame[11]).or_default().insert(thread));
            assert!(share.len() > records.len() / 8, "thread {thread} got {} frames", share.len());
        }
        assert_eq!(shares.iter().map(Vec::len).sum::<usize>(), records.len());
        assert!(threads_of.values().all(|threads| threads.len() == 1), "{threads_of:?}");
    }
}

#[test]
fn capture_resumes_when_an_interface_comes_back_or_is_made_again() {
    require!(Root);
    let (sender, receiver) = pair();
    let [ours, libpcap] = backends().map(|config| Listener::open(&receiver, &["tap"], &config, None, 1).remove(0));
    let arrives = |listener: &Listener| {
        let before = listener.count();
        wait_until("a frame arrives", || {
            replay(&sender, "out", &datagrams(0..1), Pace::Unlimited);
            listener.count() > before
        });
    };
    let tap = receiver.interface("tap").unwrap();
    tap.set_up(false).unwrap();
    std::thread::sleep(Duration::from_millis(100));
    tap.set_up(true).unwrap();
    arrives(&ours);
    arrives(&libpcap);
    libpcap.finish();

    receiver.run(|| weir_io::net::delete_link("tap")).unwrap();
    link(&sender, "out", &receiver, "tap");
    arrives(&ours);
}

#[test]
fn a_silent_link_times_out() {
    require!(Root);
    let ((_sender, receiver), stop) = (pair(), Stop::default());
    let mut source = receiver.run(|| open_live(&["tap"], &CaptureConfig::default(), None, 1, &stop)).unwrap().remove(0);
    assert!(matches!(source.read(Duration::from_millis(5)), Ok(Read::Idle)));
    stop.request();
    assert!(traffic::drain(&mut *source).is_empty());
}

#[test]
fn the_kernels_own_vxlan_is_received_and_other_datagrams_are_counted() {
    require!(Root, Program("ip"), Program("tcpreplay"));
    let (sender, receiver, folder) = (bare_host(), bare_host(), scratch());
    link(&sender, "out", &receiver, "in");
    address(&sender, "out", "192.0.2.1/24");
    address(&receiver, "in", "192.0.2.2/24");
    let listener =
        Listener::open(&receiver, &["vxlan:192.0.2.2:4789"], &CaptureConfig::default(), Some("ip"), 1).remove(0);
    run(sender.command("ip").args("link add mirror up type vxlan id 5 remote 192.0.2.2 dstport 4789".split(' ')))
        .success();
    sender.run(|| Ok(UdpSocket::bind("192.0.2.1:0").unwrap().send_to(b"junk", "192.0.2.2:4789").unwrap())).unwrap();
    let records = datagrams(0..20);
    let file = traffic::write(folder.path().join("mirrored.pcap"), &records);
    Process::spawn(sender.command("tcpreplay").args(["-i", "mirror"]).arg(file)).wait().success();
    listener.wait_for(20);
    let (got, stats) = listener.finish_with_stats();
    assert_eq!((frames(&got), stats.malformed), (frames(&records), 1));
}
