//! Judges whether a sensor keeps up, from its queue and from the drops that it reports.

use std::ops::Range;
use std::time::{Duration, Instant};

use weir_splitter::Pressure;

/// A queue that is fuller than this for two ticks, and not emptying, is about to overflow. For one, it is a burst.
const HIGH_WATER: f64 = 0.25;
/// Suricata brings its drop counter up to date about this often, however often it is asked.
const COUNTER_PERIOD: Duration = Duration::from_secs(1);
/// Suricata counts what it has received only when its ring is empty, or once around it. So a count that stands still for
/// this long while packets are sent shows a backlog, seconds before a large ring overflows. After longer still, the
/// packets are not reaching it at all.
const BUSY: Range<Duration> = Duration::from_millis(1500)..Duration::from_secs(15);
/// Fewer packets than this are no backlog.
const LEAST_BACKLOG: u64 = 1000;
/// Heavy losses with gaps shorter than this are one episode. EVE statistics come eight seconds apart.
const EPISODE_GAP: Duration = Duration::from_secs(10);

/// What is known about a sensor at one tick. The counts are totals.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sample {
    /// Packets that its sink took.
    pub(crate) sent: u64,
    /// Packets for which its queue or ring had no room.
    pub(crate) overflowed: u64,
    /// How full its queue is, from 0 to 1.
    pub(crate) fill: f64,
}

#[derive(Default)]
pub(crate) struct Load {
    last: Sample,
    /// The sensor's own counter as last read.
    counter: Option<u64>,
    /// When that last moved, and when it was last taken to be current, each with the packets sent by then.
    moved: Option<(Instant, u64)>,
    mark: Option<(Instant, u64)>,
    /// The share of packets that the sensor has lost by a reading that no tick has used yet.
    reported_loss: f64,
    pub(crate) reported_drops: u64,
    /// The sensor's count of packets received, and how many had been sent when that last moved.
    received: (u64, u64),
    /// Since when that count has been due to move.
    unheard: Option<Instant>,
    /// The first and the latest tick of the present episode of heavy loss.
    episode: Option<(Instant, Instant)>,
}

impl Load {
    /// Takes a reading of the sensor's own drop counter, which starts again when the sensor does.
    pub(crate) fn report_drops(&mut self, total: u64, now: Instant) {
        let new = self.counter.replace(total).map_or(0, |before| total.checked_sub(before).unwrap_or(total));
        let (marked, sent_before) = *self.mark.get_or_insert((now, self.last.sent));
        if new > 0 {
            // A sensor that is behind also brings its counter up to date less often.
            let moved = self.moved.replace((now, self.last.sent)).filter(|(at, _)| now - *at <= EPISODE_GAP);
            let sent_before = moved.map_or(sent_before, |(_, sent)| sent);
            self.reported_drops = self.reported_drops.saturating_add(new);
            self.reported_loss = (new as f64 / (self.last.sent - sent_before).max(1) as f64).min(1.0);
        }
        if new > 0 || now - marked > COUNTER_PERIOD {
            self.mark = Some((now, self.last.sent));
        }
    }

    /// Takes a reading of the sensor's count of packets received.
    pub(crate) fn report_received(&mut self, total: u64, now: Instant) {
        if total != self.received.0 {
            self.received = (total, self.last.sent);
            self.unheard = None;
        } else if self.last.sent - self.received.1 >= LEAST_BACKLOG {
            self.unheard.get_or_insert(now);
        }
    }

    /// A loss of `heavy` or more counts towards [`Self::heavy_for`].
    pub(crate) fn tick(&mut self, sample: Sample, heavy: f64, now: Instant) -> Pressure {
        let last = std::mem::replace(&mut self.last, sample);
        let (sent, overflowed) = (sample.sent - last.sent, sample.overflowed - last.overflowed);
        let lost = (overflowed as f64 / (sent + overflowed).max(1) as f64).max(std::mem::take(&mut self.reported_loss));
        if lost >= heavy {
            self.episode = Some((self.episode.map_or(now, |(first, _)| first), now));
        } else {
            self.episode.take_if(|(_, latest)| now - *latest > EPISODE_GAP);
        }
        let busy = sent > 0 && self.unheard.is_some_and(|since| BUSY.contains(&(now - since)));
        Pressure { behind: lost > 0.0 || (last.fill > HIGH_WATER && sample.fill >= last.fill), busy, lost }
    }

    /// How long the present episode of heavy loss has lasted, if there is one.
    pub(crate) fn heavy_for(&self) -> Option<Duration> {
        self.episode.map(|(first, latest)| latest - first)
    }

    pub(crate) fn end_episode(&mut self) {
        self.episode = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(sent: u64, overflowed: u64, fill: f64) -> Sample {
        Sample { sent, overflowed, fill }
    }

    #[test]
    fn a_filling_queue_is_behind_before_it_loses_anything() {
        let (mut load, now) = (Load::default(), Instant::now());
        assert!(!load.tick(sample(100, 0, 0.4), 0.5, now).behind, "that may be one burst");
        assert!(load.tick(sample(200, 0, 0.7), 0.5, now).behind);
        assert_eq!(load.tick(sample(275, 25, 1.0), 0.5, now).lost, 0.25);
        assert!(!load.tick(sample(400, 25, 0.8), 0.5, now).behind, "it is catching up");
    }

    #[test]
    fn a_count_that_stands_still_while_packets_are_sent_shows_a_backlog_for_a_while() {
        let (mut load, start, mut busy) = (Load::default(), Instant::now(), Vec::new());
        for tick in 0..300 {
            let now = start + Duration::from_millis(100 * tick);
            busy.extend(load.tick(sample(1000 * tick, 0, 0.0), 0.5, now).busy.then_some(tick));
            load.report_received(tick.min(50) / 10, now);
        }
        assert_eq!(busy, Vec::from_iter(66..201));
    }

    #[test]
    fn a_counter_that_moves_seldom_does_not_overstate_the_loss() {
        let (mut load, start, mut last) = (Load::default(), Instant::now(), 0.0);
        for tick in 0..=60 {
            let now = start + Duration::from_millis(100 * tick);
            last =
                Some(load.tick(sample(100 * tick, 0, 0.0), 0.5, now).lost).filter(|lost| *lost > 0.0).unwrap_or(last);
            load.report_drops(720 * (tick / 18), now);
        }
        assert_eq!(last, 0.4);
    }

    #[test]
    fn a_counter_that_moves_once_a_second_gives_that_seconds_loss() {
        let (mut load, start) = (Load::default(), Instant::now());
        let mut losses = Vec::new();
        for tick in 0..=30 {
            let now = start + Duration::from_millis(100 * tick);
            losses.push(load.tick(sample(100 * tick, 0, 0.0), 0.5, now).lost);
            load.report_drops(5000 + 600 * (tick / 10), now);
        }
        losses.retain(|lost| *lost > 0.0);
        assert_eq!(losses, [0.6, 0.6], "what it dropped before the first reading is not news");
        assert_eq!(load.heavy_for(), Some(Duration::from_secs(1)));
        load.report_drops(7, start + Duration::from_secs(4));
        assert_eq!(load.reported_drops, 1807, "a restarted sensor counts from zero");
    }
}
