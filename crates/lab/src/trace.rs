//! The sample of a capture that an experiment runs on, and what is in it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use weir_io::{FileSource, PcapSink, Read, Rotation, Sink, Source, Stop};
use weir_packet::{Burst, FlowKey, Frame, Packet, TcpFlags, Time};

use crate::{Error, Result, scratch};

/// Later flows are not counted, and their service is taken to be their lower port.
const MAX_FLOWS: usize = 2_000_000;
/// A longer silence is a break in the recording, and no part of the traffic's rhythm.
pub(crate) const MAX_GAP: Duration = Duration::from_secs(1);

/// A TCP or UDP port that servers listen on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Port {
    pub(crate) number: u16,
    pub(crate) is_tcp: bool,
}

#[derive(Default)]
pub(crate) struct Trace {
    /// Plain pcap files, one for each link type.
    pub(crate) files: Vec<PathBuf>,
    pub(crate) packets: u64,
    pub(crate) bytes: u64,
    /// Their length on the wire, which is more if the capture cut them.
    pub(crate) wire_bytes: u64,
    pub(crate) duration: Duration,
    /// Whether the capture goes on after the sample.
    pub(crate) is_cut: bool,
    pub(crate) flows: u64,
    pub(crate) largest_flow_packets: u64,
    /// With their packets, busiest first.
    pub(crate) services: Vec<(Port, u64)>,
}

#[derive(Default)]
struct FlowCounts {
    flows: HashMap<FlowKey, (Port, u64)>,
    services: HashMap<Port, u64>,
    latest: Option<Time>,
}

impl Trace {
    /// Copies the first `limit` bytes of `source` into `folder`. A start keeps the traffic's rate and interleaving,
    /// which a choice of flows would not.
    pub(crate) fn sample(source: &mut dyn Source, limit: u64, folder: &Path, stop: &Stop) -> Result<Self> {
        let mut sink = PcapSink::create(folder.join("sample.pcap"), Rotation::default())?;
        let (mut trace, mut counts, mut burst) = (Self::default(), FlowCounts::default(), Burst::default());
        for_each_batch(source, |frames| {
            burst.clear();
            for frame in frames {
                trace.is_cut = trace.bytes >= limit;
                if trace.is_cut {
                    break;
                }
                let packet = Packet::decode(*frame);
                trace.count(&packet, &mut counts);
                burst.push(&packet);
            }
            sink.send(&burst)?;
            Error::if_stopped(stop).map(|()| !trace.is_cut)
        })?;
        sink.finish()?;
        Error::if_stopped(stop)?;
        trace.files = scratch::list(folder, |name| name.starts_with("sample."))?;
        trace.flows = counts.flows.len() as u64;
        trace.largest_flow_packets = counts.flows.values().map(|flow| flow.1).max().unwrap_or(0);
        trace.services = counts.services.into_iter().collect();
        trace.services.sort_unstable_by_key(|&(port, packets)| (std::cmp::Reverse(packets), port));
        Ok(trace)
    }

    fn count(&mut self, packet: &Packet<'_>, counts: &mut FlowCounts) {
        self.packets += 1;
        self.bytes += packet.frame.data.len() as u64;
        self.wire_bytes += u64::from(packet.frame.wire_len).max(packet.frame.data.len() as u64);
        self.duration += counts.latest.map_or(Duration::ZERO, |latest| (packet.time() - latest).min(MAX_GAP));
        counts.latest = counts.latest.max(Some(packet.time()));
        if !packet.is_tcp() && !packet.is_udp() {
            return;
        }
        let opens = packet.tcp().is_some_and(|tcp| tcp.flags() == TcpFlags::SYN);
        let number = if opens { packet.dst_port() } else { packet.dst_port().min(packet.src_port()) };
        let (mut port, key) = (Port { number, is_tcp: packet.is_tcp() }, packet.flow_key().0);
        if counts.flows.len() < MAX_FLOWS || counts.flows.contains_key(&key) {
            let flow = counts.flows.entry(key).or_insert((port, 0));
            port = flow.0;
            flow.1 += 1;
        }
        *counts.services.entry(port).or_default() += 1;
    }

    /// Passes each packet to `visit`, until that says no more.
    pub(crate) fn read(&self, mut visit: impl FnMut(&Packet<'_>) -> bool) -> Result<()> {
        let mut source = FileSource::open(&self.files, None, &Stop::default())?;
        for_each_batch(&mut source, |frames| Ok(frames.iter().all(|frame| visit(&Packet::decode(*frame)))))
    }

    pub(crate) fn bits(&self) -> f64 {
        8.0 * self.bytes as f64
    }
}

/// Reads `source` until it ends or `handle` says no more.
pub(crate) fn for_each_batch(
    source: &mut dyn Source,
    mut handle: impl FnMut(&[Frame<'_>]) -> Result<bool>,
) -> Result<()> {
    loop {
        match source.read(Duration::MAX)? {
            Read::Frames(frames) if !handle(frames)? => return Ok(()),
            Read::Frames(_) | Read::Idle => {}
            Read::End => return Ok(()),
        }
    }
}
