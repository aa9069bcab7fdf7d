//! Capture through libpcap.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use libc::sock_filter;
use nix::poll::PollFlags;
use pcap::{Active, Capture, Precision};
use weir_packet::{Frame, LinkType, Time};

use super::config::{CaptureConfig, Direction};
use super::socket_filter;
use crate::error::{Context, Error, Result};
use crate::net::Interface;
use crate::source::{BATCH, Batch, MAX_FRAME, Read, Source, SourceStats};
use crate::{bpf, socket};

pub(super) struct Libpcap {
    name: String,
    capture: Capture<Active>,
    link: LinkType,
    /// libpcap lends a frame only until the next, so a batch is copied: each frame's length, time and wire length.
    records: Vec<(usize, Time, u32)>,
    data: Vec<u8>,
    batch: Batch,
    stats: SourceStats,
    /// libpcap's own count of drops, which wraps.
    last_drops: u32,
}

impl Libpcap {
    /// Opens a handle. On Ethernet and raw IP it takes nothing until its socket is given a filter, and on other
    /// links, whose filters libpcap must rewrite, it takes what `expression` selects.
    pub(super) fn open(name: &str, config: &CaptureConfig, expression: Option<&str>) -> Result<Self> {
        let start = || {
            let capture = Capture::from_device(name)?
                .snaplen(MAX_FRAME as i32)
                .buffer_size(config.ring_size.as_u64() as i32)
                .timeout(config.batch_timeout.as_millis() as i32)
                .promisc(config.promiscuous && name != "any")
                .precision(Precision::Nano)
                .open()?;
            if config.direction == Direction::In {
                capture.direction(pcap::Direction::In)?;
            }
            capture.setnonblock()
        };
        // libpcap says only that permission is lacking.
        socket::open(libc::AF_PACKET, libc::SOCK_RAW, 0)
            .needs("CAP_NET_RAW", format_args!("cannot capture from {name}"))?;
        let mut capture = start().map_err(|error| failure(name, error))?;
        let link = bpf::link_type(capture.get_datalink().0 as u16);
        if let Some(expression) = expression {
            capture.filter(expression, true).map_err(|error| bpf::refused(expression, error))?;
        }
        // libpcap does not pass on what the kernel says about each frame, so the interface's settings must do.
        let offloads = Interface::open(name).map(|interface| interface.offloads());
        let offloaded_checksums = offloads.map_or(true, |on| on.tx_checksum || on.gro || on.lro);
        let stats = SourceStats { offloaded_checksums, ..SourceStats::default() };
        let (records, data, batch) = Default::default();
        let mut source = Self { name: name.into(), capture, link, records, data, batch, stats, last_drops: 0 };
        if [LinkType::ETHERNET, LinkType::RAW].contains(&link) {
            source.mute()?;
        }
        Ok(source)
    }

    /// Discards what came in before there was a filter.
    fn mute(&mut self) -> Result<()> {
        socket_filter::attach(&*self, &socket_filter::NOTHING).context(&self.name)?;
        while self.fetch()? > 0 {}
        Ok(())
    }

    fn fetch(&mut self) -> Result<usize> {
        self.records.clear();
        self.data.clear();
        let copy = |packet: pcap::Packet<'_>| {
            let time = Time::new(packet.header.ts.tv_sec as u64, packet.header.ts.tv_usec as u32);
            self.records.push((packet.data.len(), time, packet.header.len));
            self.data.extend_from_slice(packet.data);
        };
        self.capture.dispatch(Some(BATCH), copy).map_err(|error| failure(&self.name, error))
    }
}

impl Source for Libpcap {
    fn read(&mut self, timeout: Duration) -> Result<Read<'_>> {
        if self.fetch()? == 0 {
            socket::wait(&*self, PollFlags::POLLIN, timeout).context("cannot wait for frames")?;
            if self.fetch()? == 0 {
                return Ok(Read::Idle);
            }
        }
        let (frames, mut rest) = (self.batch.start(), &self.data[..]);
        for &(length, time, wire_len) in &self.records {
            let data;
            (data, rest) = rest.split_at(length);
            frames.push(Frame { data, time, wire_len, link: self.link });
        }
        Ok(Read::Frames(frames))
    }

    fn stats(&mut self) -> SourceStats {
        if let Ok(counts) = self.capture.stats() {
            self.stats.dropped += u64::from(counts.dropped.wrapping_sub(self.last_drops));
            self.last_drops = counts.dropped;
        }
        self.stats
    }

    fn is_live(&self) -> bool {
        true
    }

    fn poll_fd(&self) -> Option<BorrowedFd<'_>> {
        Some(self.as_fd())
    }
}

impl AsFd for Libpcap {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.capture.as_fd()
    }
}

/// Compiles an expression for the kernel to run on an interface, with the meaning that it has for tcpdump there.
pub(super) fn compile(name: &str, link: LinkType, expression: &str) -> Result<Vec<sock_filter>> {
    match Capture::from_device(name).and_then(|handle| handle.snaplen(MAX_FRAME as i32).buffer_size(1).open()) {
        Ok(live) => bpf::compile(&live, expression),
        // libpcap cannot open an interface that is down. Only `vlan`, `inbound` and `outbound` need it open.
        Err(error) if ["vlan", "bound"].iter().any(|word| expression.contains(word)) => Err(failure(name, error)),
        Err(_) => bpf::compile_for(link, expression),
    }
}

fn failure(name: &str, error: pcap::Error) -> Error {
    Error::System { what: format!("cannot capture from {name}"), cause: io::Error::other(bpf::message(error)) }
}
