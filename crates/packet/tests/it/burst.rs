//! Bursts and their memory.

use std::sync::Arc;

use weir_packet::build::Path;
use weir_packet::{Burst, BurstPool, Chunk, Frame, Packet, Time};

#[test]
fn a_burst_gives_back_frames_of_any_length_and_keeps_little_memory_after_a_long_one() {
    let (pool, mut rng) = (BurstPool::new(), fastrand::Rng::with_seed(1));
    for _ in 0..3 {
        let length = |rng: &mut fastrand::Rng| if rng.u8(..50) == 0 { rng.usize(..100_000) } else { rng.usize(..1500) };
        let frames = Vec::from_iter((0..=u8::MAX).cycle().take(1000).map(|byte| vec![byte; length(&mut rng)]));
        let mut burst = pool.take();
        assert!(burst.allocated() < 256 << 10);
        for frame in &frames {
            burst.push(&Packet::decode(Frame::ethernet(frame, Time::ZERO)));
        }
        assert!(burst.iter().map(|packet| packet.frame.data).eq(frames.iter().map(Vec::as_slice)));
        assert_eq!(burst.bytes(), frames.iter().map(Vec::len).sum());
    }
}

#[test]
fn frames_are_decoded_whether_or_not_they_lie_in_the_chunk() {
    let (mut burst, mut expected, mut rng) = (Burst::default(), Burst::default(), fastrand::Rng::with_seed(1));
    // More chunks than a burst shares.
    for round in 0..60 {
        let datagram = |n: usize| Path::new(&format!("10.0.0.1:{n}"), "10.0.0.2:53").udp(&vec![round; n]);
        let (own, mut chunk) = (Vec::from_iter((1..8).map(datagram)), Chunk::default());
        chunk.bytes = own.concat();
        let chunk = Arc::new(chunk);
        let mut rest = &chunk.bytes[..];
        let frames = Vec::from_iter((0..).zip(&own).map(|(nanos, own)| {
            let shared = rest.split_off(..own.len()).unwrap();
            Frame::ethernet(if rng.u8(..4) == 0 { own } else { shared }, Time::from_nanos(nanos))
        }));
        burst.push_frames(&frames, Some(&chunk).filter(|_| round != 1));
        for &frame in &frames {
            expected.push(&Packet::decode(frame));
        }
    }
    let parts = |packet: Packet<'_>| (packet.frame.data.to_vec(), packet.time(), packet.frame.wire_len, packet.headers);
    assert!(burst.iter().map(parts).eq(expected.iter().map(parts)));
    assert_eq!(burst.bytes(), expected.bytes());
}
