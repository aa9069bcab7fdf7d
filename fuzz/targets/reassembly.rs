//! IP and TCP reassembly. Each record is a frame, and its tag gives the receiver's system and the seconds that pass.
#![no_main]

use std::time::Duration;

use weir_packet::{Frame, Packet, Side, Time};
use weir_stream::HostOs::*;
use weir_stream::{Chunk, Connection, DefragLimits, Defragmenter, Segment, StreamLimits};

const LIMITS: StreamLimits = StreamLimits { depth: 100_000, out_of_order: 2048 };

fn seeds() -> Vec<Vec<u8>> {
    let frames = weir_fuzz::frames();
    let plain = frames.iter().filter(|frame| Packet::decode(Frame::ethernet(frame, Time::ZERO)).tunnel().is_none());
    let records: Vec<_> = plain.map(|frame| weir_fuzz::record(0, frame)).collect();
    records.chunks(6).map(|records| records.concat()).collect()
}

libfuzzer_sys::fuzz_target!(init: weir_fuzz::plant(seeds()), |data: &[u8]| {
    let mut defragmenter = Defragmenter::new(DefragLimits { memory: 4096, timeout: Duration::from_secs(30) });
    let mut connection = Connection::default();
    let (mut seconds, mut yielded) = (0, 0);
    let mut count = |_: Side, chunk: Chunk| {
        if let Chunk::Data(data) = chunk {
            yielded += data.len();
        }
    };
    for (tag, frame) in weir_fuzz::records(data) {
        seconds += u64::from(tag >> 3);
        let now = Time::new(seconds, 0);
        let receiver = [Windows, Bsd, BsdRight, Linux, OldLinux, Solaris, First, Last][usize::from(tag & 7)];
        let packet = Packet::decode(Frame::ethernet(frame, now));
        defragmenter.handle_timeout(now);
        if packet.is_fragment() {
            defragmenter.handle_fragment(&packet, receiver, now);
        } else if let Some(tcp) = packet.tcp() {
            let (sender, payload) = (packet.flow_key().1, packet.payload());
            let segment = Segment { sender, seq: tcp.seq(), ack: tcp.ack(), flags: tcp.flags(), payload };
            connection.handle_segment(&segment, || receiver, &LIMITS, &mut count);
        }
    }
    connection.finish(Side::Low, &LIMITS, &mut count);
    assert!(yielded <= data.len(), "reassembly made up bytes");
});
