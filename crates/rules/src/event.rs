//! The events of Suricata's own that rules wait for, sorted by which packets can raise them.

/// Nothing is merged while a connection opens or closes, so every event of these states sees all its packets.
const EDGE_STATES: [&str; 11] =
    ["3whs", "4whs", "closewait", "closing", "fin", "fin1", "fin2", "lastack", "timewait", "shutdown", "rst"];

/// The events of an open connection that need a flag other than ACK, payload, or a number that is out of place.
const OF_OPEN_CONNECTIONS: [&str; 12] = [
    "est_syn",
    "est_invalid_ack",
    "est_ack_zwp_data",
    "est_packet_out_of_window",
    "est_pkt_before_last_ack",
    "pkt_bad_window_update",
    "pkt_broken_ack",
    "pkt_invalid_",
    "pkt_retransmission",
    "pkt_spurious_retransmission",
    "suspected_rst_inject",
    "wrong_thread",
];

/// The layers whose headers the splitter checks, or in which it merges and shunts nothing.
const LAYERS: &str = "afpacket arp chdlc dce erspan esp ethernet geneve gre icmpv4 icmpv6 ieee8021ah ipraw ipv4 ipv6 \
                      ltnull mpls nsh ppp pppoe sctp sll sll2 tcp too_many_layers udp vlan vntag vxlan";

/// A kind of event that a well-formed, in-window ACK cannot raise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Event {
    /// `decode-event`: a header is malformed or rare.
    Decode,
    /// `stream-event`: a segment does not fit its connection.
    Stream,
    /// `app-layer-event`: a parser met something odd, which takes payload.
    Parser,
}

impl Event {
    /// The kind of event that a rule option names. An event that is not known here has none, so that its rule is taken
    /// to match any packet.
    pub(crate) fn named(option: &str, value: &str) -> Option<Event> {
        let value = value.trim().trim_matches('"');
        match (option, value.strip_prefix("stream.")) {
            ("app-layer-event", _) => Some(Event::Parser),
            ("stream-event", _) => is_stream_event(value).then_some(Event::Stream),
            ("decode-event" | "engine-event", Some(name)) => is_stream_event(name).then_some(Event::Stream),
            ("decode-event" | "engine-event", None) => {
                let layer = value.strip_prefix("decoder.").unwrap_or(value).split('.').next()?;
                LAYERS.split_whitespace().any(|known| known == layer).then_some(Event::Decode)
            }
            _ => None,
        }
    }
}

fn is_stream_event(name: &str) -> bool {
    // Reassembly works on payload, and goes by the newest ACK.
    name.split_once('_').is_some_and(|(state, _)| state == "reassembly" || EDGE_STATES.contains(&state))
        || OF_OPEN_CONNECTIONS.iter().any(|known| name.starts_with(known))
}
