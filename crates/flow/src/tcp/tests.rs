use weir_packet::Side::{High as SERVER, Low as CLIENT};
use weir_packet::{Side, TcpFlags};

use super::{Connection, Outcome, Segment, State};

const SYN: TcpFlags = TcpFlags::SYN;
const ACK: TcpFlags = TcpFlags::ACK;
const RST: TcpFlags = TcpFlags::RST;
const FIN: TcpFlags = TcpFlags(TcpFlags::FIN.0 | ACK.0);

fn after(segments: &[(Side, TcpFlags, u32, u32, u32)]) -> Connection {
    let mut connection = Connection::default();
    for &(sender, flags, seq, ack, len) in segments {
        connection.handle_segment(&Segment::new(sender, flags, seq, ack, len));
    }
    connection
}

/// The client has sent 100 bytes across the wrap, up to 50, and the server's stream starts at 5001.
fn open() -> Connection {
    let start = u32::MAX - 49;
    after(&[(CLIENT, SYN, start - 1, 0, 0), (SERVER, SYN | ACK, 5000, start, 0), (CLIENT, ACK, start, 5001, 100)])
}

#[test]
fn only_a_reset_where_its_sender_could_be_closes() {
    for (seq, believed) in [(50, true), (u32::MAX, true), (u32::MAX - 50, false), (3000, false), (1 << 31, false)] {
        let mut connection = open();
        let outcome = connection.handle_segment(&Segment::new(CLIENT, RST, seq, 0, 0));
        let expected = if believed { (Outcome::Accepted, State::Closed) } else { (Outcome::Stray, State::Open) };
        assert_eq!((outcome, connection.state()), expected, "at {seq}");
    }
}

#[test]
fn forged_data_past_the_window_makes_no_room_for_a_reset_or_fin() {
    let mut connection = open();
    for (flags, seq, len) in [(ACK, 900_000, 10), (RST, 900_010, 0), (FIN, 900_010, 0)] {
        connection.handle_segment(&Segment::new(CLIENT, flags, seq, 5001, len));
    }
    assert!(!connection.is_closing());
}

#[test]
fn both_fins_close_and_later_data_opens_again() {
    let mut connection = open();
    connection.handle_segment(&Segment::new(CLIENT, FIN, 50, 5001, 0));
    assert_eq!((connection.is_closing(), connection.state()), (true, State::Open));
    connection.handle_segment(&Segment::new(SERVER, FIN, 5001, 51, 0));
    assert_eq!(connection.state(), State::Closed);
    connection.handle_segment(&Segment::new(CLIENT, ACK, 50, 5001, 10));
    assert_eq!(connection.state(), State::Open);
}

#[test]
fn a_syn_replaces_an_open_connection_only_once_it_is_accepted() {
    let (mut connection, syn) = (open(), Segment::new(CLIENT, SYN, 9000, 0, 0));
    assert!(!connection.is_replaced_by(&syn));
    assert_eq!(connection.handle_segment(&syn), Outcome::Stray);
    assert!(!connection.is_replaced_by(&Segment::new(SERVER, SYN | ACK, 70, 123, 0)));
    assert!(connection.is_replaced_by(&Segment::new(SERVER, SYN | ACK, 70, 9001, 0)));
    connection.handle_segment(&Segment::new(CLIENT, RST, 50, 0, 0));
    assert!(connection.is_replaced_by(&syn));
}

#[test]
fn a_refusal_has_to_acknowledge_the_syn() {
    assert!(after(&[(CLIENT, SYN, 7, 0, 0), (SERVER, RST | ACK, 0, 8, 0)]).is_closing());
    assert!(!after(&[(CLIENT, SYN, 7, 0, 0), (SERVER, RST | ACK, 0, 99, 0)]).is_closing());
}

#[test]
fn the_client_chooses_between_two_syn_acks() {
    for taken in [101, 900_000_001] {
        let connection = after(&[
            (CLIENT, SYN, 7, 0, 0),
            (SERVER, SYN | ACK, 100, 8, 0),
            (SERVER, SYN | ACK, 900_000_000, 8, 0),
            (CLIENT, ACK, 8, taken, 0),
        ]);
        assert_eq!((connection.is_established(), connection.sender(SERVER).start()), (true, Some(taken)));
    }
}

#[test]
fn windows_are_scaled_only_if_both_sides_offer_it() {
    for (server_scale, window) in [(Some(2), 1000 << 7), (None, 1000)] {
        let mut connection = Connection::default();
        connection.handle_segment(&Segment { scale: Some(7), ..Segment::new(CLIENT, SYN, 7, 0, 0) });
        connection.handle_segment(&Segment { scale: server_scale, ..Segment::new(SERVER, SYN | ACK, 99, 8, 0) });
        connection.handle_segment(&Segment { window: 1000, ..Segment::new(CLIENT, ACK, 8, 100, 0) });
        assert_eq!(connection.sender(SERVER).edge(), Some(100 + window));
    }
}

#[test]
fn a_flood_of_syns_or_acks_opens_nothing() {
    assert_eq!(after(&[(CLIENT, SYN, 7, 0, 0), (SERVER, SYN | ACK, 99, 8, 0)]).state(), State::New);
    assert_eq!(after(&[(CLIENT, ACK, 7, 9, 0), (CLIENT, ACK, 7, 9, 0)]).state(), State::New);
    assert_eq!(after(&[(CLIENT, ACK, 7, 9, 0), (SERVER, ACK, 9, 7, 0)]).state(), State::Open);
}

#[test]
fn the_short_way_for_a_next_segment_ends_where_the_long_way_does() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut compared = 0;
    for round in 0..500 {
        let mut connection = if round % 2 == 0 { open() } else { Connection::default() };
        for _ in 0..40 {
            let sender = [CLIENT, SERVER][rng.usize(..2)];
            let mut near = |side| connection.sender(side).next().unwrap_or(7).wrapping_sub(rng.u32(..9) / 7 * 50);
            let (seq, ack) = (near(sender), near(sender.other()));
            let flags = [SYN, SYN | ACK, RST | ACK, FIN].get(rng.usize(..40)).copied().unwrap_or(ACK);
            let mut segment = Segment::new(sender, flags, seq, ack, rng.u32(..3) * 100);
            segment.window = rng.u16(..1000);
            let mut short = connection;
            connection.handle_any(segment);
            if short.is_next(&segment) {
                short.handle_next(&segment);
                assert_eq!(format!("{short:?}"), format!("{connection:?}"), "{segment:?}");
                compared += 1;
            }
        }
    }
    assert!(compared > 5000, "{compared}");
}

#[test]
fn what_is_left_over_of_an_earlier_connection_has_no_part_in_a_handshake() {
    let (syn, answer) = ((CLIENT, SYN, 1000, 0, 0), (SERVER, SYN | ACK, 5000, 1001, 0));
    for left_over in
        [(SERVER, ACK, 1 << 30, 1 << 29, 9), (SERVER, ACK, 1 << 30, 1300, 0), (CLIENT, ACK, 900, 1 << 30, 0)]
    {
        let connection = after(&[syn, left_over, syn, answer]);
        let starts = [CLIENT, SERVER].map(|side| connection.sender(side).start());
        assert_eq!((starts, connection.is_established()), ([Some(1001), Some(5001)], false), "{left_over:?}");
    }
    let missed_answer = after(&[syn, (SERVER, ACK, 5001, 1300, 9)]);
    assert!(missed_answer.is_established() && missed_answer.sender(SERVER).next() == Some(5010));
}
