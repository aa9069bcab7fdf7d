//! Telling that a capture thread is falling behind its link, well before the kernel has to drop.

use std::time::Duration;

use weir_io::CaptureConfig;
use weir_packet::{Frame, Time};

/// The kernel hands over a block at each batch timeout, however empty, so its ring holds only so much time too.
const MAX_WAIT: Duration = Duration::from_millis(200);
/// The thread is behind when this part of the ring is in use, and has caught up at a quarter of that.
const RING_SHARE: f64 = 0.25;
/// What a frame takes in the ring besides its bytes.
const FRAME_OVERHEAD: usize = 96;
/// The link's rate is measured over at least this much of its time.
const RATE_SPAN: Duration = Duration::from_millis(10);

pub(crate) struct Backlog {
    ring_bytes: f64,
    /// The age that frames have even when nothing waits.
    usual_age: Duration,
    /// The bytes a second, and what has been counted towards the next figure.
    rate: f64,
    counted: (Time, usize),
    is_behind: bool,
}

impl Backlog {
    pub(crate) fn new(config: &CaptureConfig) -> Self {
        let (ring_bytes, usual_age) = (config.ring_size.0 as f64, 2 * config.batch_timeout);
        Self { ring_bytes, usual_age, rate: 0.0, counted: (Time::ZERO, 0), is_behind: false }
    }

    /// Takes note of `frames`, the last of which is `age` old, and answers whether the thread is behind.
    pub(super) fn handle_frames(&mut self, frames: &[Frame<'_>], age: Duration) -> bool {
        let Some(last) = frames.last() else { return self.is_behind };
        self.counted.1 += frames.iter().map(|frame| frame.data.len() + FRAME_OVERHEAD).sum::<usize>();
        let span = (last.time - self.counted.0).max(self.counted.0 - last.time);
        if span >= RATE_SPAN {
            self.rate = self.counted.1 as f64 / span.as_secs_f64();
            self.counted = (last.time, 0);
        }
        let wait = age.saturating_sub(self.usual_age);
        let fill = wait.div_duration_f64(MAX_WAIT).max(self.rate * wait.as_secs_f64() / (self.ring_bytes * RING_SHARE));
        self.is_behind = fill > if self.is_behind { 0.25 } else { 1.0 };
        self.is_behind
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_faster_the_link_the_sooner_a_wait_is_a_backlog() {
        let data = [0; 1400];
        let verdicts = |frames_a_batch: usize| {
            let mut backlog = Backlog::new(&CaptureConfig::default());
            let mut time = Time::new(1, 0);
            [5, 5, 60, 40, 10, 400].map(|age| {
                time += Duration::from_millis(10);
                backlog.handle_frames(&vec![Frame::ethernet(&data, time); frames_a_batch], Duration::from_millis(age))
            })
        };
        assert_eq!(verdicts(10), [false, false, false, false, false, true]);
        assert_eq!(verdicts(5000), [false, false, true, true, false, true]);
    }
}
