//! Sources whose frames arrive as they happen.

mod af_packet;
mod assembler;
mod config;
mod fanout;
mod libpcap;
mod link_watch;
mod merge;
mod ring;
mod socket_filter;
mod vxlan;

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

pub use config::{Backend, CaptureConfig, Direction};
use weir_packet::{LinkType, Time};

use self::af_packet::AfPacket;
use self::libpcap::Libpcap;
use self::merge::Merge;
use self::ring::RingSource;
use self::vxlan::VxlanSource;
use super::{Read, Source, SourceStats};
use crate::error::{Context, Error, Result};
use crate::net::Interface;
use crate::stop::{STOP_INTERVAL, Stop};

/// Opens live inputs, and returns a source for each of `threads` capture threads.
///
/// An input is an interface's name, `vxlan:ADDRESS:PORT` or `ring:NAME`. Several inputs are merged in time order.
/// With several threads the inputs must be interfaces, and all traffic between two addresses goes to one thread.
pub fn open_live(
    inputs: &[impl AsRef<str>],
    config: &CaptureConfig,
    bpf: Option<&str>,
    threads: usize,
    stop: &Stop,
) -> Result<Vec<Box<dyn Source>>> {
    config.validate()?;
    if inputs.is_empty() || !(1..=fanout::MAX_THREADS).contains(&threads) {
        return Err(Error::Invalid(format!("live capture needs an input, and 1 to {} threads", fanout::MAX_THREADS)));
    }
    let mut per_thread: Vec<Vec<Box<dyn Source>>> = (0..threads).map(|_| Vec::new()).collect();
    for (index, input) in inputs.iter().map(AsRef::as_ref).enumerate() {
        if inputs[..index].iter().any(|earlier| earlier.as_ref() == input) {
            return Err(Error::Invalid(format!("{input} is given twice")));
        }
        per_thread.iter_mut().zip(open_input(input, config, bpf, threads)?).for_each(|(all, one)| all.push(one));
    }
    let delay = config.longest_delay();
    let combine = |mut sources: Vec<Box<dyn Source>>| -> Box<dyn Source> {
        let source = if sources.len() == 1 { sources.remove(0) } else { Box::new(Merge::new(sources, delay)) };
        Box::new(UntilStopped { source, stop: stop.clone(), delay, stopped: None, drained: false })
    };
    Ok(per_thread.into_iter().map(combine).collect())
}

fn open_input(input: &str, config: &CaptureConfig, bpf: Option<&str>, threads: usize) -> Result<Vec<Box<dyn Source>>> {
    match input.split_once(':') {
        Some(("vxlan" | "ring", _)) if threads > 1 => {
            Err(Error::Invalid(format!("{input} cannot be shared between capture threads: only interfaces can")))
        }
        Some(("vxlan", address)) => Ok(vec![Box::new(VxlanSource::bind(address, config, bpf)?)]),
        Some(("ring", name)) => Ok(vec![Box::new(RingSource::open(name, bpf)?)]),
        _ => open_interface(input, config, bpf, threads),
    }
}

fn open_interface(
    name: &str,
    config: &CaptureConfig,
    bpf: Option<&str>,
    threads: usize,
) -> Result<Vec<Box<dyn Source>>> {
    // `any` is libpcap's name for all interfaces at once.
    let hardware = (name != "any").then(|| Interface::open(name)?.hardware()).transpose()?;
    let link = match hardware {
        Some(libc::ARPHRD_ETHER | libc::ARPHRD_LOOPBACK) => Some(LinkType::ETHERNET),
        Some(libc::ARPHRD_NONE) => Some(LinkType::RAW),
        _ => None,
    };
    let setup = Setup { name, config, bpf, threads, link, is_loopback: hardware == Some(libc::ARPHRD_LOOPBACK) };
    match (config.backend, link) {
        (_, None) if threads > 1 => Err(Error::Invalid(format!(
            "{name} cannot be shared between capture threads: it is not Ethernet or raw IP"
        ))),
        (Backend::AfPacket, Some(link)) => setup.start(|| AfPacket::open(name, link, config)),
        // Other kinds of interface need the cooked headers that libpcap makes up.
        _ => setup.start(|| Libpcap::open(name, config, bpf.filter(|_| link.is_none()))),
    }
}

/// What both back ends do with their packet sockets.
struct Setup<'a> {
    name: &'a str,
    config: &'a CaptureConfig,
    bpf: Option<&'a str>,
    threads: usize,
    link: Option<LinkType>,
    is_loopback: bool,
}

impl Setup<'_> {
    /// `open` gives a socket that takes nothing yet, so that no frame is seen twice while the group is forming.
    fn start<S: Source + AsFd + 'static>(&self, open: impl Fn() -> Result<S>) -> Result<Vec<Box<dyn Source>>> {
        let sockets = (0..self.threads).map(|_| open()).collect::<Result<Vec<S>>>()?;
        if let Some(link) = self.link {
            let selection = self.bpf.map(|expression| libpcap::compile(self.name, link, expression)).transpose()?;
            let filter = socket_filter::program(self.config.direction, self.is_loopback, selection);
            if self.threads > 1 {
                fanout::join(&sockets, link).context(format_args!("cannot share {} between threads", self.name))?;
            }
            for socket in &sockets {
                socket_filter::attach(socket, &filter).context(format_args!("cannot filter {}", self.name))?;
            }
        }
        Ok(sockets.into_iter().map(|socket| Box::new(socket) as _).collect())
    }
}

/// Ends a live source on request, once it has lent what was captured before the request.
struct UntilStopped {
    source: Box<dyn Source>,
    stop: Stop,
    /// The longest that the kernel keeps a frame to itself.
    delay: Duration,
    /// When the request was noticed, by both clocks.
    stopped: Option<(Instant, Time)>,
    drained: bool,
}

/// Bounds the draining of a source whose frames do not bear the time of day, and never pause.
const DRAIN_LIMIT: Duration = Duration::from_secs(3);

impl Source for UntilStopped {
    fn read(&mut self, timeout: Duration) -> Result<Read<'_>> {
        if !self.stop.is_requested() {
            return self.source.read(timeout.min(STOP_INTERVAL));
        }
        let (instant, time) = *self.stopped.get_or_insert_with(|| (Instant::now(), crate::now()));
        let waited = instant.elapsed();
        if self.drained || !self.source.is_live() || waited > DRAIN_LIMIT {
            return Ok(Read::End);
        }
        let read = self.source.read(timeout.min(self.delay))?;
        self.drained = match read {
            Read::Frames(frames) => frames.first().is_some_and(|frame| frame.time > time + self.delay),
            _ => waited > self.delay,
        };
        Ok(read)
    }

    fn stats(&mut self) -> SourceStats {
        self.source.stats()
    }

    fn is_live(&self) -> bool {
        self.source.is_live()
    }
}
