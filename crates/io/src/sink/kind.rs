//! How a sink describes itself, so that the config, the checks and the engine need not know it by name.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::settings::SinkSettings;
use super::traits::Sink;
use crate::error::{Error, Result};
use crate::net::MacAddr;
use crate::process::Capability;
use crate::stop::WhenFull;

/// What the argument in `NAME:ARGUMENT` leads to. It decides how sensors are named and counted, and what is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SinkAddress {
    /// There is no argument.
    None,
    /// A file for each sensor.
    File,
    /// A name for each sensor, which only one sink may hold.
    Name,
    /// An interface, for one sensor. The sink takes the option `mac`.
    Interface,
    /// `HOST:PORT`, for one sensor. The host is looked up before the sink is opened.
    Host,
}

type Parse = fn(argument: &str, index: usize) -> Result<OsString, String>;
type Open = fn(&OpenRequest<'_>) -> Result<Box<dyn Sink>>;
type StaleFiles = fn(&[(SinkSpec, SinkSettings)]) -> Vec<PathBuf>;
type CheckSettings = fn(&toml::Table) -> Result<()>;

/// One kind of sink: an entry of [`SINK_KINDS`](crate::SINK_KINDS).
#[derive(Debug)]
#[non_exhaustive]
pub struct SinkKind {
    /// The word before the colon.
    pub name: &'static str,
    /// What its argument leads to.
    pub address: SinkAddress,
    /// What it does, in a few words for `--help`.
    pub help: &'static str,
    /// Turns the argument into the address of the sensor with this index, or says what is wrong with it.
    pub parse: Parse,
    /// Opens one. It must destroy nothing until its first `send` or `flush`, since the start or reload may yet fail.
    pub open: Open,
    /// The keys of [`SinkSettings`] that it reads. A reload that changes one opens the sink again.
    pub keys: &'static [&'static str],
    /// Validates its own table `[sink.NAME]`, if it has one.
    pub check_settings: Option<CheckSettings>,
    /// What opening it takes, and so what a process must keep in order to reload.
    pub capabilities: &'static [Capability],
    /// Whether sending costs less than waking a thread, so that capture threads should do it themselves.
    pub is_direct: bool,
    /// The existing files that this sink might overwrite or remove.
    pub files_at_risk: fn(&SinkSpec, &SinkSettings) -> Vec<PathBuf>,
    /// The files of earlier runs that would pass for the output of these sinks, which are all of this kind.
    pub stale_files: StaleFiles,
}

impl SinkKind {
    /// A sink with a thread of its own, whose argument is its address, and which has no settings and no files.
    pub(super) const fn new(name: &'static str, address: SinkAddress, help: &'static str, open: Open) -> Self {
        Self {
            name,
            address,
            help,
            parse: |argument, _| Ok(argument.into()),
            open,
            keys: &[],
            check_settings: None,
            capabilities: &[],
            is_direct: false,
            files_at_risk: |_, _| Vec::new(),
            stale_files: |_| Vec::new(),
        }
    }

    /// How it is written, such as `pcap:DIR`.
    pub fn usage(&self) -> String {
        let argument = match self.address {
            SinkAddress::None => "",
            SinkAddress::File => ":DIR",
            SinkAddress::Name | SinkAddress::Interface => ":NAME",
            SinkAddress::Host => ":HOST:PORT",
        };
        format!("{}{argument}", self.name)
    }

    /// Whether one entry in the config stands for `count` sensors, rather than for one.
    pub fn is_counted(&self) -> bool {
        !matches!(self.address, SinkAddress::Interface | SinkAddress::Host)
    }

    /// Whether opening an address a second time would disturb the first sink.
    pub fn is_exclusive(&self) -> bool {
        matches!(self.address, SinkAddress::File | SinkAddress::Name)
    }
}

impl PartialEq for SinkKind {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for SinkKind {}

/// The sink of one sensor. It displays as `NAME:ADDRESS`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SinkSpec {
    kind: &'static SinkKind,
    address: OsString,
    mac: Option<MacAddr>,
}

impl SinkSpec {
    /// The `address` is what [`SinkKind::parse`] gave.
    pub fn new(kind: &'static SinkKind, address: impl Into<OsString>, mac: Option<MacAddr>) -> Self {
        Self { kind, address: address.into(), mac }
    }

    /// Its entry in the table.
    pub fn kind(&self) -> &'static SinkKind {
        self.kind
    }

    /// Its address as text.
    pub fn address(&self) -> Cow<'_, str> {
        self.address.to_string_lossy()
    }

    /// Its address as a path.
    pub fn path(&self) -> &Path {
        self.address.as_ref()
    }

    /// The destination address to write into each frame.
    pub fn mac(&self) -> Option<MacAddr> {
        self.mac
    }
}

impl fmt::Display for SinkSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind.name)?;
        if self.kind.address != SinkAddress::None {
            write!(f, ":{}", self.address())?;
        }
        self.mac.map_or(Ok(()), |mac| write!(f, ",mac={mac}"))
    }
}

/// All that is needed to open a sink.
#[derive(Debug)]
#[non_exhaustive]
pub struct OpenRequest<'a> {
    /// Which sink.
    pub spec: &'a SinkSpec,
    /// Its settings.
    pub settings: &'a SinkSettings,
    /// What it does when its reader falls behind.
    pub when_full: WhenFull,
    /// For [`SinkAddress::Host`], the result of the look-up.
    pub socket_address: Option<SocketAddr>,
    /// Whether a file that is there already holds packets that cannot be had again.
    pub keeps_files: bool,
    /// Whether output that someone removes is started again. Otherwise that is an error.
    pub recreates_files: bool,
}

impl<'a> OpenRequest<'a> {
    /// A request that replaces old files, and has no look-up.
    pub fn new(spec: &'a SinkSpec, settings: &'a SinkSettings, when_full: WhenFull) -> Self {
        Self { spec, settings, when_full, socket_address: None, keeps_files: false, recreates_files: false }
    }

    /// Opens the sink.
    pub fn open(&self) -> Result<Box<dyn Sink>> {
        (self.spec.kind.open)(self)
    }

    /// Reads the table `[sink.NAME]`.
    pub fn own_settings<T: DeserializeOwned>(&self) -> Result<T> {
        read_table(&self.settings.own)
    }
}

/// The [`SinkKind::check_settings`] of a sink whose own table is a `T`.
pub fn check_settings<T: DeserializeOwned>(table: &toml::Table) -> Result<()> {
    read_table::<T>(table).map(drop)
}

fn read_table<T: DeserializeOwned>(table: &toml::Table) -> Result<T> {
    T::deserialize(table.clone()).map_err(|error| Error::Invalid(error.message().to_owned()))
}

/// Splits `HOST:PORT`. An IPv6 host must be in brackets, and keeps them.
pub fn split_host_port(address: &str) -> Option<(&str, u16)> {
    let (host, port) = address.rsplit_once(':')?;
    let bracketed = host.starts_with('[') && host.ends_with(']');
    let port = port.parse().ok().filter(|port| *port > 0)?;
    (!host.is_empty() && (bracketed || !host.contains(':'))).then_some((host, port))
}
