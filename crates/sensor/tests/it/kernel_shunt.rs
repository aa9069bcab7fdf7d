//! Flows that the sensor is finished with go to the kernel, and their totals stay true.

use weir_packet::kernel_shunt::{Offer, Report, Request};
use weir_packet::{Side, TcpFlags};
use weir_sensor::RecordType;

use super::*;

const RULE: &str = r#"alert tcp any any -> any any (content:"marker"; sid:1;)"#;

impl Bench {
    fn shunting(rules: &str) -> Bench {
        let mut bench = Bench::with(rules, |config| config.records.types = vec![RecordType::Flow]);
        let detector = bench.sensor.worker().detector().clone();
        bench.sensor.tracker().enable_kernel_shunt(&detector);
        bench
    }

    fn requests(&mut self) -> Vec<Request> {
        std::iter::from_fn(|| self.sensor.tracker().poll_kernel_request()).collect()
    }
}

fn ciphertext(talk: &mut Conversation) -> Vec<Vec<u8>> {
    talk.response(&tls_record(23, [0; 16_000])).take()
}

/// A bench that has been given `seen`, and the offer that it made.
fn offered(talk: &mut Conversation, seen: &mut Vec<Vec<u8>>) -> (Bench, Offer) {
    let mut bench = Bench::shunting(RULE);
    let (opening, rest) = (talk.take(), ciphertext(talk));
    assert_eq!(bench.feed(&opening).requests(), [], "a flow that may end at once is not worth offering");
    let [Request::Offer(offer)] = bench.feed(&rest).requests()[..] else { panic!("one offer was expected") };
    seen.extend([opening, rest].concat());
    (bench, offer)
}

/// What the kernel would say after dropping `frames`.
fn report(offer: &Offer, frames: &[Vec<u8>], last: Time) -> Report {
    let mut report = Report::default();
    report.flow = offer.flow;
    report.cookie = offer.cookie;
    report.last = last;
    for packet in frames.iter().map(|frame| build::decode(frame)) {
        let (side, tcp) = (&mut report.sides[packet.flow_key().1.index()], packet.tcp().unwrap());
        side.packets += 1;
        side.bytes += u64::from(packet.frame.wire_len);
        side.next_seq = tcp.seq() + packet.payload_len();
        side.ack = tcp.ack();
        side.window = tcp.window();
    }
    report
}

#[test]
fn a_flow_record_counts_what_the_kernel_dropped() {
    let (mut talk, mut all) = (encrypted(), Vec::new());
    let (mut bench, offer) = offered(&mut talk, &mut all);
    // The reports keep the flow alive for longer than `flow.tcp_timeout`.
    for _ in 0..5 {
        let dropped = [(); 3].map(|()| ciphertext(&mut talk)).concat();
        let report = report(&offer, &dropped, bench.wait(300).now);
        bench.sensor.tracker().handle_kernel_report(&report);
        bench.wait(0);
        all.extend(dropped);
    }
    let closing = talk.close().take();
    bench.feed(&closing).wait(61);
    all.extend(closing);

    let [record] = &bench.records()[..] else { panic!("the FINs should have closed one flow") };
    let total = |what: &str| ["server", "client"].map(|to| record["flow"][format!("{what}_to{to}")].as_u64().unwrap());
    let sent = |side| all.iter().filter(move |frame| build::decode(frame).flow_key().1 == side);
    assert_eq!(total("pkts"), [Side::Low, Side::High].map(|side| sent(side).count() as u64));
    assert_eq!(
        total("bytes"),
        [Side::Low, Side::High].map(|side| sent(side).map(|frame| frame.len() as u64).sum::<u64>())
    );
    assert_eq!(record["flow"]["age"], 1500);
    assert_eq!(bench.stats().packets + bench.stats().packets_bypassed, all.len() as u64);
    assert_eq!(bench.requests(), [Request::Withdraw(offer.flow)]);
}

#[test]
fn a_late_report_is_not_added_to_the_next_user_of_its_tuple() {
    let mut talk = encrypted();
    let (mut bench, offer) = offered(&mut talk, &mut Vec::new());
    bench.feed(&talk.close().take());
    bench.feed(&Conversation::new(CLIENT, SERVER).sequence(70_000, 0).client(TcpFlags::SYN, b"").take());
    let late = report(&offer, &ciphertext(&mut talk), START);
    bench.sensor.tracker().handle_kernel_report(&late);
    assert_eq!(bench.finish().records()[1]["flow"]["pkts_toclient"], 0);
    assert_eq!(bench.stats().packets_bypassed, late.packets());
}

#[test]
fn a_reload_takes_flows_back_and_offers_those_that_the_new_rules_do_not_need() {
    for (rules, offers) in [(RULE, 1), ("alert tcp any any -> any any (ttl:1; sid:2;)", 0)] {
        let mut talk = encrypted();
        let (mut bench, offer) = offered(&mut talk, &mut Vec::new());
        let detector = detector(rules);
        bench.sensor.tracker().enable_kernel_shunt(&detector);
        bench.sensor.worker().set_detector(detector);
        assert_eq!(bench.requests(), [Request::Withdraw(offer.flow)]);
        assert_eq!(bench.feed(&ciphertext(&mut talk)).feed(&ciphertext(&mut talk)).requests().len(), offers);
    }
}

#[test]
fn nothing_is_offered_in_clear_text_or_unless_switched_on() {
    for (mut bench, mut talk) in [(Bench::shunting(RULE), conversation()), (Bench::new(RULE), encrypted())] {
        assert_eq!(bench.feed(&talk.take()).feed(&ciphertext(&mut talk)).feed(&ciphertext(&mut talk)).requests(), []);
    }
}

#[test]
fn ciphertext_that_is_only_counted_is_in_the_totals_of_a_later_alert() {
    let mut talk = encrypted();
    let mut bench = Bench::new("alert tcp any any -> any any (flags:FA; sid:1;)");
    // A worker counts the rest of the burst in which it finishes with the flow, and the tracker counts later bursts.
    let bursts = [
        [talk.take(), ciphertext(&mut talk)].concat(),
        ciphertext(&mut talk),
        [ciphertext(&mut talk), talk.client(TcpFlags::FIN | TcpFlags::ACK, b"").take()].concat(),
    ];
    for burst in &bursts {
        bench.feed(burst);
    }
    let (frames, records) = (bursts.concat(), bench.finish().records());
    let total =
        |unit| ["toserver", "toclient"].map(|way| records[0]["flow"][format!("{unit}_{way}")].as_u64().unwrap());
    assert_eq!(total("pkts").iter().sum::<u64>(), frames.len() as u64);
    assert_eq!(total("bytes").iter().sum::<u64>(), frames.concat().len() as u64);
}

#[test]
fn new_rules_see_the_next_packet_of_a_finished_flow() {
    let (mut talk, mut bench) = (encrypted(), Bench::new(RULE));
    bench.feed(&talk.take()).feed(&ciphertext(&mut talk)).feed(&ciphertext(&mut talk));
    bench.sensor.worker().set_detector(detector("alert tcp any any -> any any (ttl:>0; sid:2;)"));
    let later = ciphertext(&mut talk);
    assert_eq!(bench.feed(&later).records().len(), later.len());
}
