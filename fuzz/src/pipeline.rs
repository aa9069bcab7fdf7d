//! Fuzz input as traffic. Headers are made for most of it, since no fuzzer would get sequence numbers right.

use weir_packet::build::{Conversation, Path};
use weir_protocols::Carrier;

use crate::flow::Event;
use crate::{record, records, samples};

/// In a record's tag, whose lowest bit is the direction, and whose high bits are the time before it.
const UDP: u8 = 2;
const FRAME: u8 = 4;

/// Each sample flow, and some frames of each kind.
pub fn seeds() -> Vec<Vec<u8>> {
    let flows = samples::all().into_iter().map(|flow| {
        let carrier = if flow.carrier == Carrier::Udp { UDP } else { 0 };
        let encode = |event: &Event| match event {
            Event::Data(direction, data) => record(*direction as u8 | carrier, data),
            Event::Gap(..) => Vec::new(),
        };
        flow.events.iter().flat_map(encode).collect()
    });
    let frames: Vec<_> = crate::frames().iter().map(|frame| record(FRAME, frame)).collect();
    flows.chain(frames.chunks(6).map(|records| records.concat())).collect()
}

/// Ethernet frames, each after so many milliseconds.
pub fn frames_of(data: &[u8]) -> Vec<(u64, Vec<u8>)> {
    let path = Path::new("10.128.0.1:40000", "198.18.0.1:80");
    let mut tcp = Conversation::over(path);
    let mut frames = Vec::from_iter(tcp.open().take().into_iter().map(|frame| (0, frame)));
    for (tag, data) in records(data) {
        let made = match tag & 7 {
            0 => tcp.request(data).take(),
            1 => tcp.response(data).take(),
            UDP => vec![path.udp(data)],
            3 => vec![path.reversed().udp(data)],
            _ => vec![data.to_vec()],
        };
        frames.extend(made.into_iter().map(|frame| (u64::from(tag >> 3).pow(3), frame)));
    }
    frames
}
