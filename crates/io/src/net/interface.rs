//! One network interface, by name.

use std::fmt;
use std::fs::File;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::netlink::{self, Link, Request};
use crate::error::{Context, Error, Result};

/// A network interface, in the namespace in which it was opened.
///
/// Every question goes to the kernel, so the answers follow an interface that is deleted and made again.
#[derive(Debug)]
pub struct Interface {
    name: String,
    pub(super) kernel: File,
}

/// What an interface has received and lost since it was created.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LinkCounters {
    /// Frames received.
    pub received: u64,
    /// Frames that arrived damaged or too long.
    pub errors: u64,
    /// Frames that the kernel discarded, which includes those of protocols that it does not speak.
    pub discarded: u64,
    /// Frames that the card had no buffer for.
    pub missed: u64,
}

impl Interface {
    /// Finds an interface. This needs no privileges.
    pub fn open(name: &str) -> Result<Self> {
        check_name(name).map_err(|_| Error::NoInterface(name.into()))?;
        let interface = Self { name: name.into(), kernel: netlink::connect().context(name)? };
        interface.link().map(|_| interface)
    }

    /// The name that it was opened by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The longest payload of a frame.
    pub fn mtu(&self) -> Result<u32> {
        Ok(self.link()?.mtu())
    }

    /// Whether it exists, is switched on and has a carrier.
    pub fn is_up(&self) -> bool {
        self.link().is_ok_and(|link| link.is_up())
    }

    /// Whether it exists and is switched on, with or without a carrier.
    pub fn is_enabled(&self) -> bool {
        self.link().is_ok_and(|link| link.has_flags(libc::IFF_UP))
    }

    /// Its Ethernet address, if it has one.
    pub fn mac(&self) -> Result<Option<MacAddr>> {
        Ok(self.link()?.attribute(libc::IFLA_ADDRESS).try_into().ok().map(MacAddr))
    }

    /// Its receive counters.
    pub fn counters(&self) -> Result<LinkCounters> {
        let link = self.link()?;
        // The fields of `struct rtnl_link_stats64`.
        let (fields, _) = link.attribute(libc::IFLA_STATS64).as_chunks();
        let field = |index: usize| fields.get(index).map_or(0, |bytes| u64::from_ne_bytes(*bytes));
        Ok(LinkCounters { received: field(0), errors: field(4), discarded: field(6), missed: field(14) + field(15) })
    }

    /// Switches it on or off.
    pub fn set_up(&self, up: bool) -> Result<()> {
        self.set_flag(libc::IFF_UP, up)
    }

    /// Gives it an address in a network of `prefix` bits.
    pub fn add_address(&self, address: IpAddr, prefix: u8) -> Result<()> {
        let (family, octets) = family_and_octets(address);
        let header = [[family, prefix, libc::IFA_F_NODAD as u8, 0], self.index()?.to_ne_bytes()].concat();
        self.change(Request::new(libc::RTM_NEWADDR, netlink::CREATE, &header).bytes(libc::IFA_LOCAL, &octets))
    }

    pub(crate) fn index(&self) -> Result<u32> {
        Ok(self.link()?.index())
    }

    /// One of the `ARPHRD_` values.
    pub(crate) fn hardware(&self) -> Result<u16> {
        Ok(self.link()?.hardware())
    }

    pub(crate) fn link(&self) -> Result<Link> {
        match Link::query(&self.kernel, &self.name) {
            Err(error) if error.raw_os_error() == Some(libc::ENODEV) => Err(Error::NoInterface(self.name.clone())),
            other => other.context(&self.name),
        }
    }

    pub(super) fn set_flag(&self, flag: i32, on: bool) -> Result<()> {
        let header = netlink::link_header(if on { flag } else { 0 }, flag);
        self.change(Request::new(libc::RTM_SETLINK, 0, &header).text(libc::IFLA_IFNAME, &self.name))
    }

    /// A request to set the attributes that are added to it.
    pub(super) fn link_request(&self) -> Request {
        Request::new(libc::RTM_SETLINK, 0, &netlink::link_header(0, 0)).text(libc::IFLA_IFNAME, &self.name)
    }

    pub(super) fn change(&self, request: Request) -> Result<()> {
        request.ask(&self.kernel).map(drop).needs("CAP_NET_ADMIN", format_args!("cannot configure {}", self.name))
    }
}

pub(super) fn check_name(name: &str) -> Result<()> {
    let bad = |c: char| c.is_control() || c.is_whitespace() || c == '/' || c == ':';
    if name.is_empty() || name.len() >= libc::IFNAMSIZ || name.contains(bad) {
        return Err(Error::Invalid(format!("{name:?} cannot name an interface: use 1 to 15 plain characters")));
    }
    Ok(())
}

pub(super) fn family_and_octets(address: IpAddr) -> (u8, Vec<u8>) {
    match address {
        IpAddr::V4(address) => (libc::AF_INET as u8, address.octets().into()),
        IpAddr::V6(address) => (libc::AF_INET6 as u8, address.octets().into()),
    }
}

/// An Ethernet address, written like `02:00:00:00:00:01`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct MacAddr(pub [u8; 6]);

impl FromStr for MacAddr {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let octet = |part: &str| u8::from_str_radix(part, 16).ok().filter(|_| part.len() == 2 && !part.contains('+'));
        let octets: Option<Vec<u8>> = text.split([':', '-']).map(octet).collect();
        let address = octets.and_then(|octets| octets.try_into().ok()).map(Self);
        address.ok_or_else(|| Error::Invalid(format!("{text:?} is not an Ethernet address like 02:00:00:00:00:01")))
    }
}

impl fmt::Display for MacAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|octet| format!("{octet:02x}")).join(":"))
    }
}

impl TryFrom<String> for MacAddr {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<MacAddr> for String {
    fn from(address: MacAddr) -> Self {
        address.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ethernet_addresses_parse_and_print() {
        assert_eq!("02-00-00-0A-ff-01".parse::<MacAddr>().unwrap().to_string(), "02:00:00:0a:ff:01");
        for bad in ["", "02:00:00:00:00", "02:00:00:00:00:01:02", "2:0:0:0:0:1", "02:00:00:00:00:+1"] {
            assert!(bad.parse::<MacAddr>().is_err(), "{bad}");
        }
    }
}
