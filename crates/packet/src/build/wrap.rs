//! Tags and tunnels around a frame.

use super::{ETHERNET_LEN, Path};
use crate::protocol;

/// A tag or tunnel. Tunnels run between the same two test addresses, whatever they carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrap {
    /// An 802.1Q tag with this id.
    Vlan(u16),
    /// An 802.1ad tag around an 802.1Q tag.
    QinQ(u16, u16),
    /// Two MPLS labels.
    Mpls,
    /// An Ethernet pseudowire with a control word.
    Pseudowire,
    /// A PPPoE session.
    Pppoe,
    /// A network service header.
    Nsh,
    /// IP in IPv4.
    IpInIp,
    /// IP in IPv6.
    IpInIpv6,
    /// IP in GRE, with a key.
    Gre,
    /// Ethernet in GRE.
    GreEthernet,
    /// PPP in GRE, as PPTP has it.
    GrePpp,
    /// ERSPAN type I.
    Erspan1,
    /// ERSPAN type II.
    Erspan2,
    /// ERSPAN type III.
    Erspan3,
    /// VXLAN.
    Vxlan,
    /// Geneve, with one option.
    Geneve,
    /// GTP-U, with one extension header.
    Gtp,
    /// Teredo, which carries IPv6 only.
    Teredo,
}

impl Wrap {
    /// One of each that can carry both IP versions.
    pub const ALL: [Wrap; 17] = [
        Wrap::Vlan(7),
        Wrap::QinQ(100, 7),
        Wrap::Mpls,
        Wrap::Pseudowire,
        Wrap::Pppoe,
        Wrap::Nsh,
        Wrap::IpInIp,
        Wrap::IpInIpv6,
        Wrap::Gre,
        Wrap::GreEthernet,
        Wrap::GrePpp,
        Wrap::Erspan1,
        Wrap::Erspan2,
        Wrap::Erspan3,
        Wrap::Vxlan,
        Wrap::Geneve,
        Wrap::Gtp,
    ];

    /// The Ethernet `frame` inside this. A wrapper that carries IP alone needs an untagged frame.
    pub fn apply(self, frame: &[u8]) -> Vec<u8> {
        let (macs, ether_type, ip) = (&frame[..12], &frame[12..ETHERNET_LEN], &frame[ETHERNET_LEN..]);
        let ipv6 = ether_type == [0x86, 0xdd];
        let ppp = [0, if ipv6 { 0x57 } else { 0x21 }];
        let ip_protocol = if ipv6 { protocol::IPV6 } else { protocol::IPV4 };
        let len_plus = |more: usize| ((ip.len() + more) as u16).to_be_bytes();
        let outer = |port| Path::new("198.18.255.1:50000", &format!("198.18.255.2:{port}"));
        let gre = |parts: &[&[u8]]| outer(0).ip(protocol::GRE, &parts.concat());
        let udp = |port, parts: &[&[u8]]| outer(port).udp(&parts.concat());
        match self {
            Wrap::Vlan(id) => [macs, &[0x81, 0], &id.to_be_bytes(), ether_type, ip].concat(),
            Wrap::QinQ(service, id) => {
                [macs, &[0x88, 0xa8], &service.to_be_bytes(), &Wrap::Vlan(id).apply(frame)[12..]].concat()
            }
            Wrap::Mpls => [macs, &[0x88, 0x47, 0, 1, 0, 64, 0, 2, 1, 64], ip].concat(),
            Wrap::Pseudowire => [macs, &[0x88, 0x47, 0, 1, 1, 64, 0, 0, 0, 0], frame].concat(),
            Wrap::Pppoe => [macs, &[0x88, 0x64, 0x11, 0, 0, 1], &len_plus(2), &ppp, ip].concat(),
            Wrap::Nsh => [macs, &[0x89, 0x4f, 0x0f, 0xc2, 2, 3, 0, 0, 1, 255], frame].concat(),
            Wrap::IpInIp => outer(0).ip(ip_protocol, ip),
            Wrap::IpInIpv6 => Path::new("[2001:2::ff:1]:0", "[2001:2::ff:2]:0").ip(ip_protocol, ip),
            Wrap::Gre => gre(&[&[0x20, 0], ether_type, &[0, 0, 0, 9], ip]),
            Wrap::GreEthernet => gre(&[&[0, 0, 0x65, 0x58], frame]),
            Wrap::GrePpp => gre(&[&[0x30, 1, 0x88, 0x0b], &len_plus(4), &[0, 1, 0, 0, 0, 1, 0xff, 3], &ppp, ip]),
            Wrap::Erspan1 => gre(&[&[0, 0, 0x88, 0xbe], frame]),
            Wrap::Erspan2 => gre(&[&[0x10, 0, 0x88, 0xbe, 0, 0, 0, 1], &[0x10, 0, 0, 1, 0, 0, 0, 0], frame]),
            Wrap::Erspan3 => gre(&[&[0x10, 0, 0x22, 0xeb, 0, 0, 0, 1], &[0x20, 0, 0, 1], &[0; 8], frame]),
            Wrap::Vxlan => udp(4789, &[&[8, 0, 0, 0, 0, 0, 1, 0], frame]),
            Wrap::Geneve => udp(6081, &[&[1, 0, 0x65, 0x58, 0, 0, 1, 0], &[1, 2, 3, 0], frame]),
            Wrap::Gtp => udp(2152, &[&[0x34, 255], &len_plus(8), &[0, 0, 0, 1, 0, 0, 0, 0x85], &[1, 0, 9, 0], ip]),
            Wrap::Teredo => udp(3544, &[ip]),
        }
    }
}
