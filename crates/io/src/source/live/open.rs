//! Opening live inputs.

use std::os::fd::AsFd;

use libc::sock_filter;
use weir_kernel::ShuntTable;
use weir_packet::LinkType;

use super::af_packet::AfPacket;
use super::config::{Backend, CaptureConfig};
use super::libpcap::{self, Libpcap};
use super::merge::Merge;
use super::ring::RingSource;
use super::socket_filter::{self, Filter};
use super::until_stopped::UntilStopped;
use super::vxlan::VxlanSource;
use super::{af_xdp, fanout};
use crate::error::{Context, Error, Result};
use crate::net::Interface;
use crate::source::Source;
use crate::stop::Stop;

type Sources = Vec<Box<dyn Source>>;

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
    Ok(LiveCapture { bpf, threads, ..LiveCapture::new(config) }.open(inputs, stop)?.sources)
}

/// How to open live inputs: all that [`open_live`] takes, and more.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LiveCapture<'a> {
    /// The settings of the back end.
    pub config: &'a CaptureConfig,
    /// An expression that selects frames.
    pub bpf: Option<&'a str>,
    /// The number of capture threads.
    pub threads: usize,
    /// Whether interfaces are read through AF_XDP, in place of `config.backend`.
    pub af_xdp: bool,
    /// To shunt in the kernel, the flows that each thread's table has room for.
    pub shunted_flows: Option<u32>,
}

/// Live inputs that are open.
#[non_exhaustive]
pub struct OpenCapture {
    /// One for each capture thread.
    pub sources: Vec<Box<dyn Source>>,
    /// If they were asked for, each thread's table of shunted flows, or else why the kernel cannot shunt.
    pub shunt_tables: Result<Vec<ShuntTable>>,
}

impl<'a> LiveCapture<'a> {
    /// One thread, no filter, and no shunting in the kernel.
    pub fn new(config: &'a CaptureConfig) -> Self {
        Self { config, bpf: None, threads: 1, af_xdp: false, shunted_flows: None }
    }

    /// Opens `inputs`, which [`open_live`] describes.
    pub fn open(&self, inputs: &[impl AsRef<str>], stop: &Stop) -> Result<OpenCapture> {
        self.config.validate()?;
        if inputs.is_empty() || !(1..=fanout::MAX_THREADS).contains(&self.threads) {
            let most = fanout::MAX_THREADS;
            return Err(Error::Invalid(format!("live capture needs an input, and 1 to {most} threads")));
        }
        let inputs: Vec<&str> = inputs.iter().map(AsRef::as_ref).collect();
        if let Some(twice) = (0..inputs.len()).find(|&at| inputs[..at].contains(&inputs[at])) {
            return Err(Error::Invalid(format!("{} is given twice", inputs[twice])));
        }
        let mut inputs = inputs.into_iter().map(|input| self.examine(input)).collect::<Result<Vec<_>>>()?;
        let shunt_tables = self.shunted_flows.map_or(Ok(Vec::new()), |flows| self.load_shunt(flows, &mut inputs));

        let mut by_thread: Vec<Sources> = (0..self.threads).map(|_| Vec::new()).collect();
        for input in inputs {
            for (sources, source) in by_thread.iter_mut().zip(self.open_input(input)?) {
                sources.push(source);
            }
        }
        let delay = self.config.longest_delay();
        let combine = |mut sources: Sources| -> Box<dyn Source> {
            let source = if sources.len() == 1 { sources.remove(0) } else { Box::new(Merge::new(sources, delay)) };
            Box::new(UntilStopped::new(source, stop, delay))
        };
        Ok(OpenCapture { sources: by_thread.into_iter().map(combine).collect(), shunt_tables })
    }

    fn examine<'n>(&self, name: &'n str) -> Result<Input<'n>> {
        let cannot_share = |why| Error::Invalid(format!("{name} cannot be shared between capture threads: {why}"));
        match name.split_once(':') {
            Some(("vxlan" | "ring", _)) if self.threads > 1 => return Err(cannot_share("only interfaces can")),
            Some((kind @ ("vxlan" | "ring"), _)) if self.af_xdp => {
                return Err(Error::Invalid(format!(
                    "capture.backend = \"af-xdp\" reads interfaces, not {kind} inputs"
                )));
            }
            Some(("vxlan", address)) => return Ok(Input::Vxlan(address)),
            Some(("ring", ring)) => return Ok(Input::Ring(ring)),
            _ => {}
        }
        // `any` is libpcap's name for all interfaces at once.
        let hardware = (name != "any").then(|| Interface::open(name)?.hardware()).transpose()?;
        let link = match hardware {
            _ if self.af_xdp => return Ok(Input::Xdp(name)),
            Some(libc::ARPHRD_ETHER | libc::ARPHRD_LOOPBACK) => LinkType::ETHERNET,
            Some(libc::ARPHRD_NONE) => LinkType::RAW,
            _ if self.threads > 1 => return Err(cannot_share("it is not Ethernet or raw IP")),
            _ => return Ok(Input::Cooked(name)),
        };
        let expression = self.bpf.map(|expression| libpcap::compile(name, link, expression)).transpose()?;
        let is_loopback = hardware == Some(libc::ARPHRD_LOOPBACK);
        let selection = socket_filter::program(self.config.direction, is_loopback, expression);
        let filters = (0..self.threads).map(|_| Filter::Classic(selection.clone())).collect();
        Ok(Input::Packet(PacketInput { name, link, selection, filters }))
    }

    /// Makes a table for each thread. The inputs' filters change only if all of this succeeds.
    fn load_shunt(&self, flows: u32, inputs: &mut [Input<'_>]) -> Result<Vec<ShuntTable>> {
        let what = "cannot shunt in the kernel";
        let inputs: Vec<&mut PacketInput> = inputs
            .iter_mut()
            .filter_map(|input| if let Input::Packet(input) = input { Some(input) } else { None })
            .collect();
        if inputs.is_empty() {
            return Err(Error::Invalid(format!("{what}: that takes an interface read by af-packet or libpcap")));
        }
        let tables = (0..self.threads).map(|_| ShuntTable::new(flows)).collect::<Result<Vec<_>, _>>();
        let tables = tables.needs("CAP_BPF", what)?;
        let load = |input: &PacketInput| -> std::io::Result<Vec<Filter>> {
            tables.iter().map(|table| table.filter(input.link, &input.selection).map(Filter::Shunting)).collect()
        };
        let loaded = inputs.iter().map(|input| load(input)).collect::<Result<Vec<_>, _>>().needs("CAP_BPF", what)?;
        for (input, filters) in inputs.into_iter().zip(loaded) {
            input.filters = filters;
        }
        Ok(tables)
    }

    fn open_input(&self, input: Input<'_>) -> Result<Sources> {
        let Self { config, bpf, threads, .. } = *self;
        match input {
            Input::Vxlan(address) => Ok(vec![Box::new(VxlanSource::bind(address, config, bpf)?)]),
            Input::Ring(name) => Ok(vec![Box::new(RingSource::open(name, bpf)?)]),
            Input::Cooked(name) => Ok(vec![Box::new(Libpcap::open(name, config, bpf)?)]),
            Input::Xdp(name) => af_xdp::open(name, config, bpf, threads),
            Input::Packet(input @ PacketInput { name, link, .. }) => match config.backend {
                Backend::AfPacket => input.start(|| AfPacket::open(name, link, config)),
                Backend::Libpcap => input.start(|| Libpcap::open(name, config, None)),
            },
        }
    }
}

enum Input<'a> {
    Vxlan(&'a str),
    Ring(&'a str),
    /// An interface that needs the headers which libpcap makes up.
    Cooked(&'a str),
    Xdp(&'a str),
    Packet(PacketInput<'a>),
}

/// An Ethernet or raw IP interface, read through packet sockets.
struct PacketInput<'a> {
    name: &'a str,
    link: LinkType,
    selection: Vec<sock_filter>,
    /// One for each thread.
    filters: Vec<Filter>,
}

impl PacketInput<'_> {
    /// `open` gives a socket that takes nothing yet, so that no frame is seen twice while a group is forming.
    fn start<S: Source + AsFd + 'static>(self, open: impl Fn() -> Result<S>) -> Result<Sources> {
        let mut sockets = self.filters.iter().map(|_| open()).collect::<Result<Vec<S>>>()?;
        if sockets.len() > 1 {
            return fanout::share(self.name, self.link, sockets, self.filters);
        }
        self.filters[0].attach(&sockets[0]).context(format_args!("cannot filter {}", self.name))?;
        Ok(vec![Box::new(sockets.remove(0))])
    }
}
