//! The sink that sends on an interface through AF_XDP.

use std::collections::VecDeque;
use std::fmt::Display;
use std::time::{Duration, Instant};

use weir_kernel::xdp::{Link, Transmitter};
use weir_packet::{Burst, LinkType, Packet, TcpSegments};

use super::ethernet::{self, Framing};
use super::kind::{OpenRequest, SinkAddress, SinkKind};
use super::traits::{DropReason, Sink, SinkStats};
use crate::error::{Context, Error, Result};
use crate::net::{Interface, MacAddr};
use crate::process::Capability;
use crate::stop::WhenFull;
use crate::xdp_link::xdp_link;

pub(super) const KIND: SinkKind = SinkKind {
    keys: &["segment"],
    capabilities: &[Capability::NetRaw],
    ..SinkKind::new("xdp", SinkAddress::Interface, "as iface, through AF_XDP, which costs less CPU", open)
};

fn open(request: &OpenRequest<'_>) -> Result<Box<dyn Sink>> {
    let sink = XdpSink::open(&request.spec.address(), request.spec.mac(), request.when_full.clone())?;
    Ok(Box::new(sink.segmenting(request.settings.segment)))
}

/// How stale the link's state and MTU may be.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// How long a live sink waits for a link that takes nothing, which lets a card's queue drain between bursts.
const LIVE_PATIENCE: Duration = Duration::from_millis(10);
/// The pause when there is no room.
const QUEUE_PAUSE: Duration = Duration::from_micros(200);
/// Packets between two system calls. Their frames stay in the cache until the kernel reads them.
const BATCH: usize = 256;
/// A burst is in flow order, not in that of its memory, so packets are fetched this many early.
const PREFETCH_DISTANCE: usize = 8;

/// Sends frames as [`IfaceSink`](crate::IfaceSink) does, but past the network stack, its queues and its captures.
///
/// It takes one of the interface's queues for itself.
pub struct XdpSink {
    interface: Interface,
    link: Link,
    /// Absent while an interface that has changed cannot be opened again.
    transmitter: Option<Transmitter>,
    destination: Option<MacAddr>,
    when_full: WhenFull,
    may_segment: bool,
    is_up: bool,
    checked: Instant,
    /// Since when the link has taken nothing.
    stalled_since: Option<Instant>,
    queued: VecDeque<Queued>,
    /// Frames that the device has discarded, and that are not yet charged to a packet.
    discarded: usize,
    stats: SinkStats,
}

/// A packet whose frames the kernel has not all taken.
struct Queued {
    /// The transmitter's position after its last frame.
    end: u32,
    length: u32,
    is_segmented: bool,
}

impl XdpSink {
    /// Opens the interface. With a `destination`, that address replaces each frame's own.
    pub fn open(name: &str, destination: Option<MacAddr>, when_full: WhenFull) -> Result<Self> {
        let (interface, what) = (Interface::open(name)?, format!("cannot send on {name} with AF_XDP"));
        if interface.hardware()? != libc::ARPHRD_ETHER {
            return Err(Error::Invalid(format!("{what}: it is not an Ethernet interface")));
        }
        let link = xdp_link(&interface)?;
        Ok(Self {
            transmitter: Some(Transmitter::open(&link).needs("CAP_NET_RAW", what)?),
            is_up: interface.is_up(),
            interface,
            link,
            destination,
            when_full,
            may_segment: true,
            checked: Instant::now(),
            stalled_since: None,
            queued: VecDeque::new(),
            discarded: 0,
            stats: SinkStats::default(),
        })
    }

    /// Turns the cutting of long TCP packets into segments on, as it is at first, or off.
    pub fn segmenting(mut self, on: bool) -> Self {
        self.may_segment = on;
        self
    }

    /// Counts packets as dropped, and explains the first for each reason.
    fn drop_packets(&mut self, reason: DropReason, count: usize, why: impl Display) {
        if self.stats.dropped[reason] == 0 && count > 0 {
            let name = self.interface.name();
            tracing::warn!("xdp:{name}: {why}; such packets are dropped and counted as {}", reason.name());
        }
        self.stats.dropped[reason] += count as u64;
    }

    /// Fails if this packet, and the rest of its burst, cannot be sent.
    #[inline]
    fn queue(&mut self, packet: Packet<'_>, transmitter: &mut Transmitter) -> Result<(), DropReason> {
        let Some(framing) = Framing::of(&packet, self.destination) else {
            self.drop_packets(DropReason::LinkType, 1, "a frame is neither Ethernet nor IP");
            return Ok(());
        };
        let data = packet.frame.data;
        let is_tagged = packet.frame.link == LinkType::ETHERNET && data.get(12..14) == Some(&[0x81, 0]);
        let limit = self.link.mtu as usize + ethernet::HEADER_LEN + if is_tagged { 4 } else { 0 };
        let limit = limit.min(transmitter.longest_frame());
        let length = framing.prefix().len() + data.len() - framing.replaced;
        if length <= limit {
            self.push(&[framing.prefix(), &data[framing.replaced..]], transmitter)?;
        } else if self.may_segment
            && let Some(segments) = TcpSegments::plan(packet, (limit + data.len()).saturating_sub(length))
        {
            let mut headers = Vec::new();
            for index in 0..segments.count() {
                let payload = segments.build(index, &mut headers);
                self.push(&[framing.prefix(), &headers[framing.replaced..], payload], transmitter)?;
            }
        } else {
            let why = format_args!("a frame of {length} bytes is above the MTU, and is not TCP that may be cut to fit");
            self.drop_packets(DropReason::Oversize, 1, why);
            return Ok(());
        }
        self.queued.push_back(Queued {
            end: transmitter.position(),
            length: data.len() as u32,
            is_segmented: length > limit,
        });
        Ok(())
    }

    #[inline]
    fn push(&mut self, parts: &[&[u8]], transmitter: &mut Transmitter) -> Result<(), DropReason> {
        if !transmitter.push(parts) {
            self.transmit(transmitter)?;
            while !transmitter.push(parts) {
                self.pause()?;
                self.transmit(transmitter)?;
            }
        }
        Ok(())
    }

    /// Waits a little for the link, unless it is time to give up on it.
    fn pause(&mut self) -> Result<(), DropReason> {
        let stalled = self.stalled_since.get_or_insert_with(Instant::now).elapsed();
        if stalled >= LIVE_PATIENCE && !self.when_full.keeps_waiting(stalled) {
            return Err(DropReason::Full);
        }
        std::thread::sleep(QUEUE_PAUSE);
        Ok(())
    }

    /// Gives the kernel what is queued, for as long as it takes any.
    fn transmit(&mut self, transmitter: &mut Transmitter) -> Result<(), DropReason> {
        let mut taken = transmitter.taken();
        loop {
            let progress = transmitter.kick().map_err(|error| match error.raw_os_error() {
                Some(libc::ENETDOWN | libc::ENXIO) => DropReason::LinkDown,
                _ => DropReason::Failed,
            })?;
            self.discarded += usize::from(progress.discarded);
            self.account(progress.taken);
            if std::mem::replace(&mut taken, progress.taken) == progress.taken && !progress.discarded {
                return Ok(());
            }
            self.stalled_since = None;
            if taken == transmitter.position() {
                return Ok(());
            }
        }
    }

    /// Counts the packets whose frames the kernel has taken. It stops at one that the device discards.
    fn account(&mut self, taken: u32) {
        let count = self.queued.partition_point(|packet| taken.wrapping_sub(packet.end) as i32 >= 0);
        let lost = self.discarded.min(count);
        for packet in self.queued.drain(..count).take(count - lost) {
            self.stats.packets += 1;
            self.stats.bytes += u64::from(packet.length);
            self.stats.segmented += u64::from(packet.is_segmented);
        }
        // A packet's segments may be discarded one by one, and it is lost only once.
        self.discarded = if count > 0 { 0 } else { self.discarded.min(1) };
        self.drop_packets(DropReason::Failed, lost, "the device discards frames");
    }

    /// Runs `work` with the transmitter, which it may use beside the rest of the sink.
    fn with_transmitter(
        &mut self,
        work: impl FnOnce(&mut Self, &mut Transmitter) -> Result<(), DropReason>,
    ) -> Result<(), DropReason> {
        let mut transmitter = self.transmitter.take().ok_or(DropReason::LinkDown)?;
        let result = work(self, &mut transmitter);
        self.transmitter = Some(transmitter);
        result
    }

    fn abandon_queued(&mut self, reason: DropReason) {
        let count = self.queued.drain(..).len();
        self.drop_packets(reason, count, "the link takes no more frames");
    }

    fn check_link(&mut self) {
        self.checked = Instant::now();
        self.is_up = self.interface.is_up();
        let Some(link) = xdp_link(&self.interface).ok().filter(|_| self.is_up) else { return };
        if (link.index, link.mtu) != (self.link.index, self.link.mtu) || self.transmitter.is_none() {
            let had_transmitter = self.transmitter.take().is_some();
            self.abandon_queued(DropReason::LinkDown);
            self.link = link;
            match Transmitter::open(&link) {
                Ok(transmitter) => self.transmitter = Some(transmitter),
                Err(error) if had_transmitter => {
                    tracing::warn!(
                        "xdp:{}: the interface has changed, and cannot be opened: {error}",
                        self.interface.name()
                    );
                }
                Err(_) => {}
            }
            self.is_up = self.transmitter.is_some();
        }
    }
}

impl Sink for XdpSink {
    fn send(&mut self, burst: &Burst) -> Result<()> {
        if !self.is_up() {
            self.drop_packets(DropReason::LinkDown, burst.len(), "the link is down");
            return Ok(());
        }
        let mut handled = 0;
        let sent = self.with_transmitter(|sink, transmitter| {
            for packet in burst.iter() {
                burst.prefetch_headers(handled + 2 * PREFETCH_DISTANCE);
                burst.prefetch_frame(handled + PREFETCH_DISTANCE, ethernet::HEADER_LEN);
                sink.queue(packet, transmitter)?;
                handled += 1;
                if handled % BATCH == 0 || handled == burst.len() {
                    sink.transmit(transmitter)?;
                }
            }
            Ok(())
        });
        if let Err(reason) = sent {
            self.drop_packets(reason, burst.len() - handled, "the link takes no more frames");
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        // What cannot leave now stays queued.
        self.with_transmitter(Self::transmit).ok();
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        let drained = self.with_transmitter(|sink, transmitter| {
            sink.transmit(transmitter)?;
            while !sink.queued.is_empty() || !transmitter.is_idle() {
                sink.pause()?;
                sink.transmit(transmitter)?;
            }
            Ok(())
        });
        if let Err(reason) = drained {
            self.abandon_queued(reason);
        }
        Ok(())
    }

    fn stats(&self) -> SinkStats {
        SinkStats { queued: self.queued.len() as u64, ..self.stats }
    }

    fn is_up(&mut self) -> bool {
        if !self.is_up || self.checked.elapsed() >= CHECK_INTERVAL {
            self.check_link();
        }
        self.is_up
    }
}
