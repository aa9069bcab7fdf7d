//! The sink that writes to shared memory.

use std::time::{Duration, Instant};

use weir_packet::Burst;
use weir_ring::Writer;

use super::ethernet::Framing;
use super::kind::{OpenRequest, SinkAddress, SinkKind};
use super::settings::RingConfig;
use super::traits::{DropReason, Drops, Sink, SinkStats};
use crate::error::{Result, ring_context};
use crate::stop::{STOP_INTERVAL, WhenFull};

pub(super) const KIND: SinkKind = SinkKind {
    parse: |name, index| Ok(format!("{name}-{index}").into()),
    keys: &["ring"],
    // A ring is a queue already.
    is_direct: true,
    ..SinkKind::new("ring", SinkAddress::Name, "shared-memory rings NAME-0 and on, -n of them", open)
};

fn open(request: &OpenRequest<'_>) -> Result<Box<dyn Sink>> {
    Ok(Box::new(RingSink::create(&request.spec.address(), &request.settings.ring, request.when_full.clone())?))
}

/// How long a wait for a reader lasts before it is mentioned.
const MENTION_AFTER: Duration = Duration::from_secs(1);

/// Writes Ethernet frames to a shared-memory ring, which one other process reads in place.
///
/// A packet counts as queued until the reader has finished with it. With [`WhenFull::Wait`], `finish` waits for a
/// reader to have read everything, and that reader then sees the end of the capture. Readers are let in by `flush`.
pub struct RingSink {
    name: String,
    writer: Writer,
    when_full: WhenFull,
    /// What the ring's own counts do not cover.
    dropped: Drops,
    /// Since when the reader has taken nothing, and how many packets it had taken by then.
    stall: Option<(Instant, u64)>,
    has_mentioned: bool,
    is_finished: bool,
}

impl RingSink {
    /// Creates the ring that readers know as `ring:NAME`.
    pub fn create(name: &str, config: &RingConfig, when_full: WhenFull) -> Result<Self> {
        let group = config.group.as_deref().map(crate::process::group_id).transpose()?;
        let (size, waits) = (config.size.as_u64() as usize, matches!(when_full, WhenFull::Wait(_)));
        let mut writer = ring_context(Writer::create(name, size, group, waits), "create", name)?;
        // A reader that is waiting must count as up from the first packet.
        writer.tend();
        let (name, dropped) = (name.into(), Default::default());
        Ok(Self { name, writer, when_full, dropped, stall: None, has_mentioned: false, is_finished: false })
    }

    /// Waits a little for the reader, or says that it is time to give up on it.
    fn wait(&mut self) -> bool {
        let read = self.writer.counts().read;
        let (since, _) =
            *self.stall.insert(self.stall.filter(|stall| stall.1 == read).unwrap_or((Instant::now(), read)));
        if !self.when_full.keeps_waiting(since.elapsed()) {
            return false;
        }
        if since.elapsed() > MENTION_AFTER
            && !self.writer.has_reader()
            && !std::mem::replace(&mut self.has_mentioned, true)
        {
            tracing::info!("waiting for a reader of ring:{0}, such as: weir attach -- tcpdump -i ring:{0}", self.name);
        }
        self.writer.wait(STOP_INTERVAL);
        true
    }
}

impl Sink for RingSink {
    fn send(&mut self, burst: &Burst) -> Result<()> {
        self.writer.publish();
        let mut no_room = 0;
        for packet in burst.iter() {
            let Some(framing) = Framing::of(&packet, None) else {
                self.dropped[DropReason::LinkType] += 1;
                continue;
            };
            let (frame, head, body) = (packet.frame, framing.prefix(), &packet.frame.data[framing.replaced..]);
            if head.len() + body.len() > weir_ring::MAX_FRAME {
                self.dropped[DropReason::Oversize] += 1;
                continue;
            }
            let wire_len = frame.wire_len.saturating_sub(framing.replaced as u32).saturating_add(head.len() as u32);
            // After one drop the rest of the burst goes too, so that a flow has one gap rather than many.
            while no_room > 0 || !self.writer.push(frame.time.as_nanos(), wire_len, head, body) {
                if no_room > 0 || !self.wait() {
                    no_room += 1;
                    break;
                }
            }
        }
        self.writer.publish();
        if no_room > 0 {
            self.writer.count_dropped(no_room);
            self.dropped[DropReason::Full] += no_room;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.writer.tend();
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.writer.tend();
        if let WhenFull::Wait(_) = self.when_full {
            self.writer.end();
            while (self.writer.counts().unread > 0 || self.writer.counts().readers == 0) && self.wait() {}
        }
        self.is_finished = true;
        Ok(())
    }

    fn stats(&self) -> SinkStats {
        let (counts, dropped) = (self.writer.counts(), self.dropped);
        let mut stats = SinkStats { packets: counts.read, bytes: counts.read_bytes, dropped, ..SinkStats::default() };
        stats.dropped[DropReason::Failed] += counts.discarded;
        match (self.is_finished, self.writer.has_reader()) {
            (false, _) => stats.queued = counts.unread,
            // The reader's mapping outlives us.
            (true, true) => {
                stats.packets += counts.unread;
                stats.bytes += counts.unread_bytes;
            }
            (true, false) => stats.dropped[DropReason::NoReader] += counts.unread,
        }
        stats
    }

    fn room(&mut self) -> Option<usize> {
        self.writer.publish();
        Some(self.writer.room())
    }

    fn is_up(&mut self) -> bool {
        self.writer.has_reader()
    }
}
