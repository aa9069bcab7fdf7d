//! What it costs to get packets from the splitter to a sensor.
//!
//! A real sink sends to a real reader, and both are timed, the kernel's work included. The frames are stand-ins with
//! the lengths of the real ones, so no captured packet is put on a link, not even on a private one.

use std::net::{Ipv4Addr, UdpSocket};
use std::path::PathBuf;
use std::time::Duration;
use std::{process, thread};

use weir_engine::{Group, Target};
use weir_io::net::Namespace;
use weir_io::process::thread_cpu_time;
use weir_io::{
    CaptureConfig, FileSource, IfaceSink, PcapSink, Read, RingConfig, RingSink, Rotation, Sink, Source, Stop,
    VxlanSink, WhenFull,
};
use weir_packet::build::{Path, Segment};
use weir_packet::{Burst, Frame, Packet, TcpFlags};

use crate::trace::for_each_batch;
use crate::{Error, Result, scratch};

/// The cost of more packets is taken to be in proportion.
const MAX_PACKETS: u64 = 500_000;
/// Room for jumbo frames. Longer ones are cut into segments.
const MTU: u32 = 9216;
/// The length of a stand-in's Ethernet, IPv4 and TCP headers, and where the IP packet and its length field start.
const HEADERS_LEN: usize = 54;
const IP_START: usize = 14;
const IP_LENGTH: usize = IP_START + 2;

/// The way from the splitter to its sensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Link {
    /// An interface, measured on a veth pair between two private network namespaces.
    Iface,
    /// A VXLAN tunnel, measured on loopback.
    Vxlan,
    /// A shared-memory ring.
    Ring,
    /// Capture files.
    Pcap,
    /// None, as for a bundled sensor in the splitter's process.
    None,
}

impl Link {
    /// Every link.
    pub const ALL: &[Self] = &[Self::Iface, Self::Vxlan, Self::Ring, Self::Pcap, Self::None];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Iface => "iface",
            Self::Vxlan => "vxlan",
            Self::Ring => "ring",
            Self::Pcap => "pcap",
            Self::None => "none",
        }
    }

    /// That of a group's first sensor. A `null` sink says nothing about it, and counts as an interface.
    pub fn of(group: &Group) -> Self {
        match group.members.first().map(|member| &member.target) {
            Some(Target::Sensor) => Self::None,
            Some(Target::Pcap(_)) => Self::Pcap,
            Some(Target::Ring(_)) => Self::Ring,
            Some(Target::Vxlan(_)) => Self::Vxlan,
            None if group.discover.is_some() => Self::Vxlan,
            _ => Self::Iface,
        }
    }

    /// This link or, without the privileges to make an interface, the other one that passes through the kernel.
    pub(super) fn or_nearest(self) -> Self {
        if self == Self::Iface && Namespace::new().is_err() {
            tracing::warn!("measuring an interface needs root, so the cost of sending is that of VXLAN on loopback");
            return Self::Vxlan;
        }
        self
    }

    /// The CPU time that sending and receiving the `packets` in `files` takes.
    pub(super) fn cost(self, files: &[PathBuf], packets: u64, stop: &Stop) -> Result<Duration> {
        let (wait, done) = (WhenFull::Wait(stop.clone()), Stop::default());
        let listen = |input: &str| weir_io::open_live(&[input], &CaptureConfig::default(), None, 1, &done);
        let (folder, mut hosts) = (scratch::folder()?, Vec::new());
        let (mut sink, readers): (Box<dyn Sink>, _) = match self {
            Self::None => return Ok(Duration::ZERO),
            Self::Pcap => {
                (Box::new(PcapSink::create(folder.path().join("out.pcap"), Rotation::default())?), Vec::new())
            }
            Self::Ring => {
                let name = format!("verify-{}", process::id());
                (Box::new(RingSink::create(&name, &RingConfig::default(), wait)?), listen(&format!("ring:{name}"))?)
            }
            Self::Vxlan => {
                let free = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|socket| socket.local_addr());
                let address = free.map_err(|error| Error::failed(format_args!("cannot use loopback: {error}")))?;
                let readers = listen(&format!("vxlan:{address}"))?;
                (Box::new(VxlanSink::open(address, 1, wait)?), readers)
            }
            Self::Iface => {
                hosts.extend([Namespace::new()?, Namespace::new()?]);
                hosts[0].connect("splitter", &hosts[1], "sensor", MTU)?;
                let readers = hosts[1].run(|| listen("sensor"))?;
                (Box::new(hosts[0].run(|| IfaceSink::open("splitter", None, wait))?), readers)
            }
        };
        thread::scope(|scope| {
            let reading = scope.spawn(|| readers.into_iter().map(read_to_end).sum::<Duration>());
            let sent = send_stand_ins(&mut *sink, files, stop);
            done.request();
            let reading = reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            let (sent, sending) = sent?;
            Ok((sending + reading).mul_f64(packets as f64 / sent.max(1) as f64))
        })
    }
}

/// Returns the CPU time that it took.
fn read_to_end(mut source: Box<dyn Source>) -> Duration {
    let began = thread_cpu_time();
    while let Ok(Read::Frames(_) | Read::Idle) = source.read(Duration::from_millis(100)) {}
    thread_cpu_time() - began
}

/// Returns how many packets were sent, and the CPU time that the sink took.
fn send_stand_ins(sink: &mut dyn Sink, files: &[PathBuf], stop: &Stop) -> Result<(u64, Duration)> {
    let payload = vec![0; usize::from(u16::MAX) - HEADERS_LEN];
    let mut bytes = Path::new("10.128.0.1:9", "198.18.0.1:9").tcp(Segment::new(TcpFlags::ACK, 1, 1), &payload);
    let (mut sent, mut cpu, mut burst) = (0, Duration::ZERO, Burst::default());
    // A link that has just been made takes a moment to come up, and a ring's reader to arrive.
    for _ in 0..1000 {
        if sink.flush().is_ok() && sink.is_up() {
            break;
        }
        thread::sleep(Duration::from_millis(2));
    }
    for_each_batch(&mut FileSource::open(files, None, stop)?, |frames| {
        burst.clear();
        for frame in frames {
            let length = frame.data.len().clamp(HEADERS_LEN, bytes.len());
            bytes[IP_LENGTH..][..2].copy_from_slice(&((length - IP_START) as u16).to_be_bytes());
            burst.push(&Packet::decode(Frame::ethernet(&bytes[..length], frame.time)));
        }
        let began = thread_cpu_time();
        sink.send(&burst)?;
        cpu += thread_cpu_time() - began;
        sent += frames.len() as u64;
        Ok(sent < MAX_PACKETS)
    })?;
    sink.finish()?;
    Error::if_stopped(stop)?;
    match sink.stats().dropped.iter().find(|(_, count)| *count > 0) {
        Some((reason, _)) => {
            Err(Error::failed(format_args!("cannot measure sending: packets were dropped ({reason})")))
        }
        None => Ok((sent, cpu)),
    }
}
