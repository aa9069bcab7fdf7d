//! Spreads a sensor's packets over time, so that a burst does not overrun a slower link or switch.

use std::time::{Duration, Instant};

use weir_packet::{Burst, Packet};

use crate::config::Rate;

/// What Ethernet adds to each frame on the wire: preamble, check sequence and gap.
const FRAMING_BYTES: usize = 24;
/// How much link time is sent at once.
const SLICE: Duration = Duration::from_millis(1);
/// How much lateness, as from a sleep that overran, is made up for. Older idle time earns no credit.
const CATCH_UP: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(crate) struct Pacer {
    /// When the link will have carried all that it was given.
    free_at: Option<Instant>,
    slice: Burst,
}

impl Pacer {
    /// Takes the next slice from `packets`, and says when to send it. `None` once there are no more.
    pub(crate) fn next<'a>(
        &mut self,
        packets: &mut impl Iterator<Item = Packet<'a>>,
        Rate(bits_per_second): Rate,
        now: Instant,
    ) -> Option<(Instant, &Burst)> {
        self.slice.clear();
        let budget = bits_per_second as f64 * SLICE.as_secs_f64();
        let mut bits = 0.0;
        while let Some(packet) = (bits < budget).then(|| packets.next()).flatten() {
            bits += 8.0 * (packet.frame.data.len() + FRAMING_BYTES) as f64;
            self.slice.push(&packet);
        }
        if self.slice.is_empty() {
            return None;
        }
        let due = self.free_at.filter(|free_at| *free_at + CATCH_UP > now).unwrap_or(now);
        self.free_at = Some(due + Duration::from_secs_f64(bits / bits_per_second as f64));
        Some((due, &self.slice))
    }
}

#[cfg(test)]
mod tests {
    use weir_packet::{Frame, Time};

    use super::*;

    #[test]
    fn keeps_the_rate_and_saves_up_no_idle_time() {
        let data = [0; 1250 - FRAMING_BYTES];
        let packets = |count| std::iter::repeat_n(Packet::decode(Frame::ethernet(&data, Time::ZERO)), count);
        let (mut pacer, rate, start) = (Pacer::default(), Rate(100_000_000), Instant::now());
        for now in [start, start + Duration::from_secs(5)] {
            let (mut packets, mut slices) = (packets(1000), Vec::new());
            while let Some((due, slice)) = pacer.next(&mut packets, rate, now) {
                slices.push(((due - now).as_micros(), slice.len()));
            }
            assert_eq!(slices, (0..100).map(|i| (i * 1000, 10)).collect::<Vec<_>>());
        }
    }
}
