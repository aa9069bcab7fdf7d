use weir_packet::TcpFlags;
use weir_packet::build::{Conversation, Segment};
use weir_splitter::{FilterMode, Filtered, Profile};

use crate::rig::{MS, Rig, frames, path};
use crate::tls::{client_hello, server_hello};

/// The client's bare ACK after `Conversation::open` and `bytes` of response.
fn ack(bytes: u32, change: impl FnOnce(&mut Segment)) -> Vec<u8> {
    let mut segment = Segment::new(TcpFlags::ACK, 1001, 5001 + bytes);
    change(&mut segment);
    path(0, 80).tcp(segment, &[])
}

/// What passes of `acks`, which follow a handshake and a thousand bytes of response.
fn passed(mut rig: Rig, acks: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let start = Conversation::over(path(0, 80)).open().server(TcpFlags::ACK, &[0; 1000]).take();
    frames(rig.send(&start).send(acks).flush()).split_off(start.len())
}

#[test]
fn a_later_packet_replaces_a_bare_ack() {
    let acks = [ack(100, |_| ()), ack(200, |_| ()), ack(300, |_| ())];
    assert_eq!(passed(Rig::plain(1), &acks), acks[2..]);
    let request = path(0, 80).tcp(Segment::new(TcpFlags::ACK, 1001, 5301), b"GET");
    assert_eq!(passed(Rig::plain(1), &[ack(100, |_| ()), request.clone()]), [request]);
}

#[test]
fn bytes_that_come_after_their_ack_find_the_sensor_knowing_of_it() {
    let server = |offset: u32| path(0, 80).reversed().tcp(Segment::new(TcpFlags::ACK, 5001 + offset, 1001), &[0; 100]);
    let late = [server(1100), ack(1200, |_| ()), server(1000)];
    assert_eq!(passed(Rig::plain(1), &late), late);
    let later = [server(1100), ack(1200, |_| ()), server(1200), server(1000)];
    assert_eq!(passed(Rig::plain(1), &later), later);
}

#[test]
fn an_ack_that_overtakes_its_data_overtakes_no_other_ack() {
    let server = |offset: u32, ack| path(0, 80).reversed().tcp(Segment::new(TcpFlags::ACK, 5001 + offset, ack), &[]);
    let request = path(0, 80).tcp(Segment::new(TcpFlags::ACK, 1001, 6001), b"GET");
    let skewed = [request, server(1000, 1004), ack(1100, |segment| segment.seq = 1004)];
    assert_eq!(passed(Rig::plain(1), &skewed), skewed);
}

#[test]
fn a_padded_ack_and_one_with_sack_blocks_are_bare() {
    let padded = [ack(100, |_| ()), vec![0xaa; 6]].concat();
    let sack = ack(200, |s| s.options = vec![1, 1, 5, 10, 0, 0, 20, 0, 0, 0, 21, 0]);
    assert_eq!(passed(Rig::plain(1), &[padded, sack, ack(300, |_| ())]).len(), 1);
}

#[test]
fn an_unusual_packet_passes_and_hides_no_ack() {
    let mut damaged = ack(200, |_| ());
    damaged[50] ^= 1;
    let unusual = [
        ack(200, |s| s.seq -= 1),
        ack(200, |s| s.seq += 1 << 20),
        ack(200, |s| s.flags = TcpFlags::ACK | TcpFlags::ECE),
        ack(200, |s| s.flags = TcpFlags::ACK | TcpFlags::URG),
        ack(200, |s| s.flags = TcpFlags::ACK | TcpFlags::FIN),
        ack(200, |s| s.flags = TcpFlags::RST),
        ack(200, |s| s.flags = TcpFlags(0)),
        ack(50, |_| ()),
        ack(1 << 20, |_| ()),
        damaged,
    ];
    for odd in unusual {
        let acks = [ack(100, |_| ()), odd, ack(300, |_| ())];
        assert_eq!(passed(Rig::plain(1), &acks), acks);
    }
}

#[test]
fn a_closed_window_and_unknown_options_pass() {
    for odd in [ack(200, |s| s.window = 0), ack(200, |s| s.options = vec![30, 4, 0, 0])] {
        let acks = [odd, ack(300, |_| ())];
        assert_eq!(passed(Rig::plain(1), &acks), acks);
    }
}

#[test]
fn an_ack_with_an_old_timestamp_hides_no_other() {
    let stamped = |bytes, time| ack(bytes, |s| s.options = vec![1, 1, 8, 10, 0, 0, 0, time, 0, 0, 0, 0]);
    let acks = [stamped(100, 9), stamped(200, 8)];
    assert_eq!(passed(Rig::plain(1), &acks), acks);
}

#[test]
fn an_ack_that_a_rule_could_match_passes() {
    let rig = Rig::plain(1).with_rules(r#"alert tcp any any -> any any (msg:"w"; flags:A; window:65500; sid:1;)"#);
    let acks = [ack(100, |_| ()), ack(200, |s| s.window = 65_500), ack(300, |_| ())];
    assert_eq!(passed(rig, &acks), acks[1..]);
}

#[test]
fn an_ack_whose_window_reaches_furthest_passes() {
    let acks = [ack(100, |_| ()), ack(200, |s| s.window = 2048)];
    assert_eq!(passed(Rig::plain(1), &acks), acks);
}

#[test]
fn the_last_ack_leaves_within_the_timeout() {
    for gap in [0, 30, 95, 300] {
        let mut rig = Rig::plain(1);
        rig.send(&Conversation::over(path(0, 80)).open().server(TcpFlags::ACK, &[0; 1000]).take()).wait(gap * MS);
        let sent = rig.send(&[ack(1000, |_| ())]).wait(1000 * MS).take();
        assert_eq!(sent.len(), 5);
        assert!(sent.iter().all(|sent| sent.left - sent.time < 100 * MS));
    }
}

#[test]
fn a_flow_picked_up_in_mid_stream_is_merged_after_its_first_ack() {
    let download = Conversation::over(path(0, 80)).response(&[0; 28_000]).take();
    let sent = frames(Rig::plain(1).send(&download).flush());
    assert_eq!((download.len(), sent.len()), (30, 22));
    assert!(sent.contains(&download[2]) && sent.last() == download.last());
}

#[test]
fn stateless_mode_keeps_only_payload_and_what_rules_want() {
    let talk = Conversation::over(path(0, 80)).open().request(b"GET").close().take();
    let mut rig = Rig::new(1, |c| c.filter.mode = FilterMode::Stateless)
        .with_rules(r#"alert tcp any any -> any any (msg:"s"; flags:S; sid:1;)"#);
    assert_eq!(frames(rig.send(&talk).flush()), [talk[0].clone(), talk[3].clone()]);
    assert_eq!(rig.counters().filtered.get(Filtered::NoPayload), 6);
}

#[test]
fn zeek_and_a_recorder_get_every_packet_in_order() {
    let mut talks = [80, 443, 22].map(|port| Conversation::over(path(0, port)));
    let traffic: Vec<_> = (0..9).flat_map(|n| talks[n % 3].response(&[0; 9000]).take()).collect();
    for profile in [Profile::Zeek, Profile::Recorder] {
        assert_eq!(frames(Rig::new(1, |c| *c = profile.config()).send(&traffic).take()), traffic);
    }
}

#[test]
fn the_acks_around_a_change_of_protocol_pass() {
    let mut talk = Conversation::over(path(0, 8080));
    talk.open().request(b"CONNECT a.test:443 HTTP/1.1\r\n\r\n").request(&client_hello());
    let talk = talk.response(b"HTTP/1.1 200 OK\r\n\r\n").response(&server_hello()).take();
    assert_eq!(frames(Rig::plain(1).send(&talk).flush()), talk);
}
