//! One handle's settings and ring.

use std::io::{self, Write};
use std::sync::Once;
use std::time::{Duration, Instant};

use libc::{c_int, sock_filter, timeval};
use weir_ring::{MAX_FRAME, Reader, Record, Status};

use crate::ffi::{PRECISION_MICRO, PRECISION_NANO, PacketHeader, Program};
use crate::real;
use crate::segments::{FULL_FRAME, SegmentQueue};
use crate::timing::Timing;

/// The longest sleep without a look at the flag that `pcap_breakloop` sets from another thread.
const BREAK_INTERVAL: Duration = Duration::from_millis(50);
/// The longest that live frames gather, however long the handle's timeout is.
const MAX_BATCH_TIMEOUT: Duration = BREAK_INTERVAL;
/// Frames that the filter may refuse in a row before the flag and the clock are looked at.
const MAX_REFUSED: usize = 1024;

pub(crate) struct Capture {
    pub(crate) name: String,
    pub(crate) snaplen: c_int,
    /// In milliseconds. Zero or less waits for ever.
    pub(crate) timeout: c_int,
    pub(crate) is_immediate: bool,
    pub(crate) precision: c_int,
    pub(crate) timing: Timing,
    pub(crate) nonblocking: bool,
    /// Our own copy: programs free theirs at once.
    pub(crate) filter: Vec<sock_filter>,
    /// There is one once the handle is active.
    pub(crate) reader: Option<Reader>,
    /// The header of the frame on loan. Programs may write to it.
    pub(crate) header: PacketHeader,
    pub(crate) delivered: u64,
    segments: SegmentQueue,
    segment_time: timeval,
}

/// How long a read may wait.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wait {
    /// Not at all.
    Never,
    /// As the handle's timeout and blocking mode say. The end of a capture looks like a silent link: to a program the
    /// handle is live, and libpcap reports an end only for a file.
    Timeout,
    /// Until there is a frame, or the capture ends.
    UntilEnd,
}

/// The outcome of a read.
pub(crate) enum Next {
    /// A frame's bytes, which go with [`Capture::header`].
    Frame(*const u8),
    /// The time is up, or the capture has ended.
    Nothing,
    /// `pcap_breakloop` was called.
    Interrupted,
}

impl Capture {
    pub(crate) fn new(name: String) -> Self {
        Self {
            name,
            snaplen: MAX_FRAME as c_int,
            timeout: 0,
            is_immediate: false,
            precision: PRECISION_MICRO,
            timing: Timing::Capture,
            nonblocking: false,
            filter: Vec::new(),
            reader: None,
            header: PacketHeader { ts: timeval { tv_sec: 0, tv_usec: 0 }, caplen: 0, len: 0 },
            delivered: 0,
            segments: SegmentQueue::default(),
            segment_time: timeval { tv_sec: 0, tv_usec: 0 },
        }
    }

    /// libpcap's packet buffer timeout, which lets frames gather so that the program is woken less often; see pcap(3).
    pub(crate) fn batch_timeout(&self) -> Duration {
        match self.timeout {
            _ if self.is_immediate => Duration::ZERO,
            millis @ 1.. => Duration::from_millis(millis as u64).min(MAX_BATCH_TIMEOUT),
            _ => MAX_BATCH_TIMEOUT,
        }
    }

    /// Gives back the frame on loan, and gets the next that passes the filter, unless `is_interrupted` says to stop.
    #[inline]
    pub(crate) fn next(&mut self, wait: Wait, is_interrupted: impl Fn() -> bool) -> io::Result<Next> {
        let reader = self.reader.as_mut().ok_or(io::ErrorKind::NotConnected)?;
        let mut start = None;
        'reading: while !is_interrupted() {
            if let Some(segment) = self.segments.pop() {
                self.header =
                    PacketHeader { ts: self.segment_time, caplen: segment.len() as _, len: segment.len() as _ };
                self.delivered += 1;
                return Ok(Next::Frame(segment.as_ptr()));
            }
            let status = reader.refresh()?;
            let moves_times = matches!(self.timing, Timing::Present { .. }) && !reader.is_live();
            for record in reader.records().take(MAX_REFUSED) {
                let mut record = record?;
                if moves_times {
                    record.nanos = self.timing.of(record.nanos);
                }
                self.header = header_of(&record, self.precision);
                if !passes(&self.filter, &self.header, record.data) {
                    continue;
                }
                let snaplen = self.snaplen as usize;
                if record.data.len() > snaplen && snaplen >= FULL_FRAME {
                    if self.segments.fill(record.data, snaplen) {
                        self.segment_time = self.header.ts;
                        continue 'reading;
                    }
                    warn_of_truncation(&self.name, record.data.len(), snaplen);
                }
                self.header.caplen = self.header.caplen.min(snaplen as u32);
                self.delivered += 1;
                return Ok(Next::Frame(record.data.as_ptr()));
            }
            if status == Status::Ended {
                self.timing.restart();
            }
            let limit = match wait {
                Wait::UntilEnd if status == Status::Ended => Duration::ZERO,
                Wait::UntilEnd => Duration::MAX,
                _ if self.nonblocking || wait == Wait::Never => Duration::ZERO,
                _ if self.timeout > 0 => Duration::from_millis(self.timeout as u64),
                _ if status == Status::Ended => BREAK_INTERVAL,
                _ => Duration::MAX,
            };
            let left = limit.saturating_sub(start.get_or_insert_with(Instant::now).elapsed());
            if left.is_zero() {
                return Ok(Next::Nothing);
            } else if status != Status::Ready {
                reader.wait(left.min(BREAK_INTERVAL));
            }
        }
        Ok(Next::Interrupted)
    }
}

#[cold]
fn warn_of_truncation(ring: &str, length: usize, snaplen: usize) {
    static WARNING: Once = Once::new();
    WARNING.call_once(|| {
        let problem = format!("a frame of {length} bytes is above the snap length of {snaplen}, and is not whole TCP");
        // Not `eprintln!`, which would abort the program if it has closed its standard error.
        writeln!(io::stderr(), "libweir_pcap: ring:{ring}: {problem}; such frames are truncated").ok();
    });
}

#[inline]
fn header_of(record: &Record<'_>, precision: c_int) -> PacketHeader {
    let (seconds, nanos) = (record.nanos / 1_000_000_000, record.nanos % 1_000_000_000);
    let ticks = if precision == PRECISION_NANO { nanos } else { nanos / 1000 };
    let ts = timeval { tv_sec: seconds as _, tv_usec: ticks as _ };
    PacketHeader { ts, caplen: record.data.len() as u32, len: record.wire_len }
}

#[inline]
fn passes(filter: &[sock_filter], header: &PacketHeader, data: &[u8]) -> bool {
    let program = Program { length: filter.len() as _, instructions: filter.as_ptr() };
    // SAFETY: libpcap validated the program, and reads no more of the frame than `caplen`.
    filter.is_empty() || unsafe { real::pcap_offline_filter(&program, header, data.as_ptr()) } != 0
}
