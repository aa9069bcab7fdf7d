//! Bursts and their memory.

use weir_packet::{BurstPool, Frame, Packet, Time};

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
