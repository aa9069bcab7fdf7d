//! What decoding found.

/// Why decoding stopped short, or found less than the headers promised. A fragment is no fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    /// The link type is not one that Weir reads, or an 802.11 frame is encrypted or holds several packets.
    UnknownLink,
    /// The frame carries something other than IP, such as ARP.
    NotIp,
    /// A link header or tag is cut off or malformed.
    BadLink,
    /// The IP header or an extension header is cut off or malformed.
    BadIp,
    /// The transport header is cut off or malformed. The IP fields are valid.
    BadTransport,
    /// The headers are valid, but the frame holds less than the IP length says.
    Truncated,
    /// Too many tags, tunnels or extension headers. The fields are those of the last IP packet reached, if any.
    TooDeep,
}

impl Fault {
    /// Every fault, in the order of `fault as usize`.
    pub const ALL: [Fault; 7] = [
        Fault::UnknownLink,
        Fault::NotIp,
        Fault::BadLink,
        Fault::BadIp,
        Fault::BadTransport,
        Fault::Truncated,
        Fault::TooDeep,
    ];

    /// Its name in counters.
    pub const fn name(self) -> &'static str {
        match self {
            Fault::UnknownLink => "unknown_link",
            Fault::NotIp => "not_ip",
            Fault::BadLink => "bad_link",
            Fault::BadIp => "bad_ip",
            Fault::BadTransport => "bad_transport",
            Fault::Truncated => "truncated",
            Fault::TooDeep => "too_deep",
        }
    }
}

/// A way of carrying one IP packet in another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tunnel {
    /// IPv4 or IPv6 directly in IPv4 or IPv6.
    IpInIp,
    /// GRE, with IP, Ethernet, MPLS or PPP inside.
    Gre,
    /// ERSPAN type I, II or III.
    Erspan,
    /// VXLAN, on UDP port 4789.
    Vxlan,
    /// Geneve, on UDP port 6081.
    Geneve,
    /// GTP-U, on UDP port 2152.
    Gtp,
    /// Teredo: on UDP port 3544, or with an inner address in 2001::/32.
    Teredo,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Network {
    #[default]
    None,
    V4,
    V6,
}

/// What follows the IP header, as far as it was found whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Transport {
    #[default]
    None,
    Fragment,
    Icmp,
    /// Only the ports are usable: SCTP, or a TCP or UDP header that is cut off.
    Ports,
    Tcp,
    Udp,
}

/// Where the layers of a frame's innermost IP packet are. Read them through a [`Packet`](crate::Packet).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
// The fields that are the same in most packets come last, where a few wide stores set them all.
#[repr(C)]
pub struct Headers {
    /// Where the IP header says that the packet ends, which may be past the captured bytes.
    pub(crate) end: u32,
    pub(crate) ports: [u16; 2],
    pub(crate) payload: u16,
    pub(crate) protocol: u8,
    pub(crate) kind: Transport,
    /// Where the last Ethernet header ends, before any tag; 0 if there is none.
    pub(crate) ethernet_end: u16,
    pub(crate) outer_ip: u16,
    pub(crate) ip: u16,
    /// In an IPv6 fragment, the byte that names the fragment header.
    pub(crate) fragment_link: u16,
    pub(crate) transport: u16,
    pub(crate) vlans: [u16; 2],
    pub(crate) vlan_count: u8,
    pub(crate) network: Network,
    pub(crate) fault: Option<Fault>,
    pub(crate) tunnel: Option<Tunnel>,
    pub(crate) depth: u8,
    pub(crate) is_edited: bool,
}
