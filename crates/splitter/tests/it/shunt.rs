use bytesize::ByteSize;
use weir_packet::TcpFlags;
use weir_packet::build::{Conversation, Segment, Wrap, decode};
use weir_packet::kernel_shunt::{Report, Request};
use weir_splitter::{Filtered, Profile};

use crate::rig::{MS, Rig, config, frames, path};
use crate::tls::{assert_healthy, ciphertext, client_hello, flags, payload, record, server_hello, tls_handshake};

fn shunting() -> Rig {
    Rig::new(1, |c| (c.shunt.encrypted, c.shunt.log) = (true, true))
}

/// The payload bytes of `traffic` that `rig` holds back.
fn cut(rig: &mut Rig, traffic: &[Vec<u8>]) -> usize {
    payload(traffic).len() - payload(&frames(rig.send(traffic).flush())).len()
}

#[test]
fn tls_is_shunted_on_any_port_after_its_certificates_and_keeps_its_end() {
    for (port, mss) in [(443, 1400), (9000, 1400), (80, 97)] {
        let mut talk = Conversation::over(path(0, port));
        let handshake = tls_handshake(talk.mss(mss).sequence(u32::MAX - 900, u32::MAX - 90_000)).take();
        let mut rig = shunting();
        let mut got = frames(rig.send(&handshake).flush());
        assert_eq!(payload(&got), payload(&handshake));
        let rest = talk.request(&record(23, &[0xee; 99])).response(&ciphertext()).close().take();
        got.extend(frames(rig.send(&rest).flush()));
        assert!(payload(&got).len() < payload(&handshake).len() + 200);
        assert_healthy(&got);
        assert_eq!(got.iter().filter(|frame| flags(frame).contains(TcpFlags::FIN)).count(), 2);
        assert_eq!(cut(&mut rig, &handshake[3..]), 0, "a retransmitted handshake passes");
    }
}

#[test]
fn a_stream_is_not_cut_before_a_number_that_the_sensor_has_seen() {
    let mut talk = Conversation::over(path(0, 443));
    let mut traffic = tls_handshake(&mut talk).take();
    let response = talk.server(TcpFlags::ACK, &record(23, &[0xee; 99])).take();
    let more = talk.server(TcpFlags::ACK, &record(23, &[0xee; 99])).take();
    let late = talk.client(TcpFlags::ACK, &record(23, &[0xee; 99])).take();
    // The client's ACK of the handshake comes after its first ciphertext, and overtakes that.
    traffic.pop();
    traffic.extend([response, talk.client(TcpFlags::ACK, b"").take()].concat());
    traffic.extend([more, late, talk.response(&ciphertext()).close().take()].concat());
    let mut rig = shunting();
    let got = frames(rig.send(&traffic).flush());
    let sequence = |frame: &Vec<u8>| decode(frame).tcp().unwrap().seq();
    let of_client = Vec::from_iter(got.iter().filter(|frame| decode(frame).dst_port() == 443));
    let fin = of_client.iter().position(|frame| flags(frame).contains(TcpFlags::FIN)).unwrap();
    assert!(of_client[..fin].iter().all(|frame| sequence(frame) <= sequence(of_client[fin])));
    assert!(rig.counters().filtered.get(Filtered::ShuntTls) > 100);
}

#[test]
fn what_only_begins_like_tls_is_not_shunted() {
    let mut bad_length = client_hello();
    bad_length[8] ^= 4;
    let data = record(23, &[0xee; 99]);
    let exchanges = [
        (client_hello(), ciphertext()),
        (client_hello(), client_hello()),
        (client_hello(), b"HTTP/1.1 200 OK\r\n\r\n".to_vec()),
        (bad_length, server_hello()),
        (record(22, &[0; 200]), server_hello()),
        ([client_hello(), b"GET / HTTP/1.1\r\n".to_vec()].concat(), server_hello()),
    ];
    for (opening, answer) in exchanges {
        let mut talk = Conversation::over(path(0, 443));
        talk.open().request(&opening).response(&answer).request(&data).response(&ciphertext()).request(&ciphertext());
        assert_eq!(cut(&mut shunting(), &talk.take()), 0);
    }
}

#[test]
fn a_shunt_ends_when_the_stream_stops_being_tls() {
    for intruder in [b"id; uname -a\n".to_vec(), record(24, &[1, 0x40, 0])] {
        let (mut rig, mut talk) = (shunting(), Conversation::over(path(0, 443)));
        assert!(cut(&mut rig, &tls_handshake(&mut talk).response(&ciphertext()).take()) > 0);
        assert_eq!(cut(&mut rig, &talk.request(&intruder).response(&ciphertext()).take()), 0);
    }
}

#[test]
fn a_reused_tuple_is_inspected_afresh_and_the_true_totals_are_told() {
    let (mut rig, mut talk) = (shunting(), Conversation::over(path(0, 443)));
    let first = tls_handshake(&mut talk).response(&ciphertext()).close().take();
    assert!(cut(&mut rig, &first) > 0);
    assert_eq!(cut(&mut rig, &talk.sequence(7, 7).open().request(b"GET /").response(&ciphertext()).take()), 0);
    rig.splitter.finish();
    let totals = rig.splitter.poll_shunted().unwrap();
    assert_eq!((totals.client, totals.reason), (path(0, 443).src, "shunt_tls"));
    assert_eq!(totals.pkts_toserver + totals.pkts_toclient, first.len() as u64);
    assert_eq!(totals.bytes_toserver + totals.bytes_toclient, first.concat().len() as u64);
    assert_eq!(totals.pkts_shunted, rig.counters().filtered.get(Filtered::ShuntTls));
    assert_eq!(rig.splitter.poll_shunted(), None);
}

#[test]
fn a_header_only_rule_still_sees_a_shunted_flow() {
    let mut rig = shunting().with_rules(r#"alert tcp any any -> any any (msg:"w"; window:2048; sid:1;)"#);
    rig.send(&tls_handshake(&mut Conversation::over(path(0, 443))).response(&ciphertext()).take()).flush();
    let acks =
        [4096, 2048].map(|window| path(0, 443).tcp(Segment { window, ..Segment::new(TcpFlags::ACK, 9000, 9000) }, &[]));
    let windows = Vec::from_iter(rig.send(&acks).flush().iter().map(|sent| sent.packet().tcp().unwrap().window()));
    assert_eq!(windows, [2048]);
}

fn ssh(key_exchange: bool) -> Vec<Vec<u8>> {
    let packet = |message: u8, len: u32| [&len.to_be_bytes()[..], &[4, message], &vec![0; len as usize - 2]].concat();
    let exchange =
        if key_exchange { [packet(20, 1500), packet(30, 44), packet(21, 12)].concat() } else { vec![b'x'; 1500] };
    let mut talk = Conversation::over(path(0, 2222));
    talk.open().response(b"SSH-2.0-server\r\n").request(b"SSH-2.0-client\r\n").response(&exchange).request(&exchange);
    talk.request(&[0xee; 44]).response(&[0xee; 100_000]).take()
}

#[test]
fn ssh_is_shunted_after_its_key_exchange_except_for_zeek() {
    assert!(cut(&mut shunting(), &ssh(true)) > 95_000);
    assert_eq!(cut(&mut shunting(), &ssh(false)), 0);
    let mut zeek = Profile::Zeek.config();
    zeek.shunt.encrypted = true;
    assert_eq!(cut(&mut Rig::new(1, |c| *c = zeek), &ssh(true)), 0);
}

#[test]
fn quic_is_shunted_once_both_ends_have_sent_an_initial_packet() {
    let initial = |to: u8, from: u8| {
        [&[0xc0, 0, 0, 0, 1, 8][..], &[to; 8], &[8], &[from; 8], &[0, 0x44, 0xb0], &[0xee; 1200]].concat()
    };
    let (up, down, mut rig) = (path(0, 8443), path(0, 8443).reversed(), shunting());
    let short = [down.udp(&[0x41; 1000])];
    assert_eq!(cut(&mut rig, &[up.udp(&initial(1, 2)), down.udp(&initial(9, 3)), short[0].clone()]), 0);
    assert_eq!(cut(&mut rig, &[down.udp(&initial(2, 3)), up.udp(&[0xe0; 80]), up.udp(&[0, 1, 0, 0])]), 0);
    assert_eq!(cut(&mut rig, &short), 1000);
    assert_eq!(cut(&mut rig, &[up.udp(&initial(4, 5)), short[0].clone()]), 0, "a new connection");
}

#[test]
fn any_flow_can_be_shunted_by_size_or_by_filter_until_the_setting_goes() {
    let mut talk = Conversation::over(path(0, 80));
    let mut rig = Rig::new(1, |c| c.shunt.after = Some(ByteSize(20_000)));
    assert!((80_000..82_000).contains(&cut(&mut rig, &talk.open().response(&[0; 100_000]).take())));
    rig.splitter.reconfigure(config(|_| ()));
    assert_eq!(cut(&mut rig, &talk.response(&[0; 9000]).take()), 0);

    rig.splitter.set_shunt_filter(Some(Box::new(|frame| frame.data.ends_with(b"backup"))));
    assert_eq!(cut(&mut rig, &talk.request(b"backup").response(&[0; 9000]).take()), 9006);
    assert_eq!(cut(rig.wait(1000 * MS), &[path(1, 80).udp(b"other")]), 0);
    rig.splitter.set_shunt_filter(None);
    assert_eq!(cut(&mut rig, &talk.response(&[0; 9000]).take()), 0);
}

#[test]
fn a_reused_tuple_does_not_inherit_the_bytes_before_it() {
    let (mut rig, mut talk) =
        (Rig::new(1, |c| c.shunt.after = Some(ByteSize(20_000))), Conversation::over(path(0, 80)));
    assert!(cut(&mut rig, &talk.open().response(&[0; 100_000]).close().take()) > 0);
    assert_eq!(cut(&mut rig, &talk.sequence(7, 7).open().request(b"GET /").response(&[0; 9000]).take()), 0);
    assert!(rig.splitter.largest_flows(1).iter().all(|flow| flow.bytes < 20_000));
}

#[test]
fn a_shunt_on_one_vlan_leaves_the_same_tuple_on_another_alone() {
    let on = |id, frames: Vec<Vec<u8>>| Vec::from_iter(frames.iter().map(|frame| Wrap::Vlan(id).apply(frame)));
    let (mut rig, mut talks) = (shunting(), [443; 2].map(|port| Conversation::over(path(0, port))));
    assert!(cut(&mut rig, &on(10, tls_handshake(&mut talks[0]).response(&ciphertext()).take())) > 0);
    assert_eq!(cut(&mut rig, &on(20, talks[1].open().request(b"GET /").response(&ciphertext()).take())), 0);
    assert_eq!(cut(&mut rig, &on(10, talks[0].response(&ciphertext()).take())), ciphertext().len());
    assert_eq!(rig.counters().flows, 2);
}

#[test]
fn a_long_shunted_flow_is_kept_alive() {
    let (mut rig, mut talk) = (shunting(), Conversation::over(path(0, 443)));
    let mut got = frames(rig.send(&tls_handshake(&mut talk).response(&ciphertext()).take()).flush());
    for _ in 0..10 {
        let sent = frames(rig.wait(40_000 * MS).send(&talk.response(&record(23, &[0xee; 9000])).take()).flush());
        assert_eq!((sent.len(), payload(&sent).len()), (1, 0));
        got.extend(sent);
    }
    got.extend(frames(rig.send(&talk.close().take()).flush()));
    assert_healthy(&got);
}

/// The kernel's last report on the one flow that has been offered, of which it dropped `unseen`.
fn report_on(rig: &mut Rig, unseen: &[Vec<u8>]) -> Report {
    let Some(Request::Offer(offer)) = rig.splitter.poll_kernel_request() else { panic!("no offer") };
    assert_eq!(rig.splitter.poll_kernel_request(), None);

    let mut report = Report::default();
    report.flow = offer.flow;
    report.cookie = offer.cookie;
    report.last = rig.now;
    report.ended = true;
    for frame in unseen {
        let packet = decode(frame);
        let (tcp, side) = (packet.tcp().unwrap(), &mut report.sides[packet.flow_key().1.index()]);
        side.packets += 1;
        side.bytes += frame.len() as u64;
        side.next_seq = tcp.seq() + packet.payload_len();
        side.ack = tcp.ack();
        side.window = tcp.window();
    }
    report
}

#[test]
fn among_the_packets_that_a_report_overtakes_only_an_odd_one_is_forwarded() {
    let mut rig = shunting().with_rules("alert tcp any any -> any any (stream-event:pkt_invalid_ack; sid:1;)");
    let mut talk = Conversation::over(path(0, 443));
    rig.splitter.set_kernel_shunt(true);
    rig.send(&tls_handshake(&mut talk).response(&ciphertext()).take()).flush();
    let overtaken = talk.response(&ciphertext()).take();
    let mut report = report_on(&mut rig, &talk.response(&ciphertext()).take());
    report.last += 1000 * MS;
    rig.splitter.handle_kernel_report(&report);
    assert!(rig.send(&overtaken).flush().is_empty());
    let acknowledges_unsent = talk.response(&ciphertext()).take().pop().unwrap();
    assert_eq!(rig.send(&[acknowledges_unsent]).flush().len(), 1);
}

#[test]
fn what_the_kernel_drops_is_counted_and_the_end_still_fits() {
    let (mut rig, mut talk) = (shunting(), Conversation::over(path(0, 443)));
    rig.splitter.set_kernel_shunt(true);
    let mut got = frames(rig.send(&tls_handshake(&mut talk).response(&ciphertext()).take()).flush());
    let unseen = talk.response(&ciphertext()).take();
    let report = report_on(&mut rig, &unseen);
    let before = rig.counters().filtered.get(Filtered::ShuntTls);
    rig.splitter.handle_kernel_report(&report);
    assert_eq!(rig.counters().filtered.get(Filtered::ShuntTls), before + unseen.len() as u64);
    got.extend(frames(rig.send(&talk.close().take()).flush()));
    assert_healthy(&got);
    rig.splitter.finish();
    let totals = rig.splitter.poll_totals().unwrap();
    assert_eq!(totals.flow.pkts_toserver + totals.flow.pkts_toclient, rig.counters().packets_in);
    assert!(totals.is_closed);
}
