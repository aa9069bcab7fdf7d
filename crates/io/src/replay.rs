//! Playing a capture into a sink at a chosen rate.

use std::time::{Duration, Instant};

use weir_packet::{Burst, Frame, Packet, Time};

use crate::error::Result;
use crate::sink::Sink;
use crate::source::{Read, Source};

/// Frames that are due within this time of each other leave together.
const GRAIN: Duration = Duration::from_micros(500);
const MAX_BURST: usize = 256;

/// How fast [`replay`] sends. Rates must be above zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    /// As fast as the sink takes frames.
    Unlimited,
    /// A steady rate of captured bits per second.
    BitsPerSecond(f64),
    /// A steady rate of frames per second.
    PacketsPerSecond(f64),
    /// With the capture's own gaps and bursts, this many times as fast.
    Speed(f64),
}

/// What [`replay`] offered to the sink.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Replayed {
    /// Frames.
    pub packets: u64,
    /// Their captured bytes.
    pub bytes: u64,
    /// The time that it took.
    pub elapsed: Duration,
}

impl Replayed {
    /// The rate that was reached.
    pub fn bits_per_second(&self) -> f64 {
        8.0 * self.bytes as f64 / self.elapsed.as_secs_f64()
    }
}

/// Sends everything in `source` to `sink`. After a delay it catches up, so the mean rate holds if it can.
pub fn replay(source: &mut dyn Source, sink: &mut dyn Sink, pace: Pace) -> Result<Replayed> {
    let (start, mut done, mut burst) = (Instant::now(), Replayed::default(), Burst::default());
    let (mut first_time, mut horizon) = (None, GRAIN);
    let mut send = |burst: &mut Burst| sink.send(burst).map(|()| burst.clear());
    loop {
        let frames = match source.read(Duration::MAX)? {
            Read::Frames(frames) => frames,
            Read::Idle => continue,
            Read::End => break,
        };
        for frame in frames {
            let due = pace.due(&done, frame, *first_time.get_or_insert(frame.time));
            if due > horizon || burst.len() == MAX_BURST {
                send(&mut burst)?;
                std::thread::sleep(due.saturating_sub(start.elapsed()));
                horizon = start.elapsed() + GRAIN;
            }
            burst.push(&Packet::decode(*frame));
            done.packets += 1;
            done.bytes += frame.data.len() as u64;
        }
    }
    send(&mut burst)?;
    sink.flush()?;
    Ok(Replayed { elapsed: start.elapsed(), ..done })
}

impl Pace {
    /// When the frame after `done` should leave, counted from the start.
    fn due(self, done: &Replayed, frame: &Frame<'_>, first_time: Time) -> Duration {
        let seconds = match self {
            Self::Unlimited => 0.0,
            Self::BitsPerSecond(rate) => 8.0 * done.bytes as f64 / rate,
            Self::PacketsPerSecond(rate) => done.packets as f64 / rate,
            Self::Speed(factor) => (frame.time - first_time).as_secs_f64() / factor,
        };
        Duration::try_from_secs_f64(seconds).unwrap_or_default()
    }
}
