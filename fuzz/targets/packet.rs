//! Frames of every link type: a 16-bit link type, then the frame.
#![no_main]

use std::hint::black_box;

use weir_packet::{BurstPool, Frame, LinkType, Packet, Time};

fn seeds() -> Vec<Vec<u8>> {
    weir_fuzz::frames().iter().map(|frame| [&[0, 1], &frame[..]].concat()).collect()
}

fn read_all(packet: &Packet) {
    black_box((packet.flow_key(), packet.vlans(), packet.ttl(), packet.ip_id(), packet.payload_len()));
    black_box((packet.ip_packet(), packet.ip_header(), packet.ip_payload(), packet.transport_header()));
    black_box((packet.payload(), packet.fragment(), packet.icmp(), packet.checksums_ok()));
    if let Some(tcp) = packet.tcp() {
        black_box((tcp.seq(), tcp.window(), tcp.mss(), tcp.window_scale(), tcp.timestamps(), tcp.options().count()));
    }
}

libfuzzer_sys::fuzz_target!(init: weir_fuzz::plant(seeds()), |data: &[u8]| {
    let [high, low, frame @ ..] = data else { return };
    let packet = Packet::decode(Frame::new(LinkType(u16::from_be_bytes([*high, *low])), frame, Time::ZERO));
    (0..=packet.tunnel_depth()).for_each(|depth| read_all(&packet.at_depth(depth)));
    packet.quoted().inspect(read_all);
    read_all(&packet.through_first_fragment());
    let mut burst = BurstPool::new().take();
    burst.push(&packet);
    assert_eq!(burst.get(0).payload(), packet.payload());
});
