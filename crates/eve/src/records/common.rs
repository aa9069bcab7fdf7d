//! The members that several kinds of record have.

use std::net::IpAddr;
use std::sync::LazyLock;

use weir_packet::{Packet, Time, protocol};
use weir_protocols::{File, FileState, Frame, Members, RecordOptions, Transaction, View};
use weir_rules::Direction;

use super::Record;
use crate::flow::Flow;
use crate::layout::{Digest, Layout};
use crate::timestamp::Timestamp;
use crate::tuple::Tuple;

/// What a record is about.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub(super) time: Time,
    pub(super) tuple: Option<Tuple>,
    pub(super) flow: Option<&'a Flow>,
    /// The HTTP exchange that may name the real client.
    pub(super) transaction: Option<&'a Transaction>,
}

impl<'a> Subject<'a> {
    pub(super) fn in_flow(flow: &'a Flow, direction: Direction, time: Time) -> Subject<'a> {
        let sender = if direction == Direction::ToServer { flow.client } else { flow.client.other() };
        Subject { time, tuple: Some(Tuple::of_flow(&flow.key, sender)), flow: Some(flow), transaction: None }
    }
}

impl Layout {
    pub(super) fn view(&self, event_type: &str, flow: Option<&Flow>) -> View<'_> {
        static USUAL: LazyLock<RecordOptions> = LazyLock::new(RecordOptions::default);
        let mut view = View::new(self.options.get(event_type).unwrap_or(&USUAL));
        view.is_suricata = self.is_suricata();
        view.from_protocol = flow.and_then(|flow| flow.detail.findings.original).map(|protocol| protocol.name());
        view
    }

    pub(super) fn tx_id(&self, transaction: &Transaction) -> u64 {
        if self.is_suricata() { transaction.number_in_protocol() } else { transaction.id() }
    }

    fn real_client(&self, transaction: &Transaction) -> Option<IpAddr> {
        let options = self.forwarded_for.as_ref()?;
        let value = String::from_utf8(transaction.request_header(&options.header)?).ok()?;
        let mut addresses = value.split(',').map(str::trim);
        let text = if options.reverse { addresses.next_back() } else { addresses.next() }?;
        text.parse().ok().or_else(|| Some(text.parse::<std::net::SocketAddr>().ok()?.ip()))
    }
}

impl Record<'_> {
    /// Starts a record with the members that all have.
    pub(super) fn begin(
        &mut self,
        event_type: &'static str,
        Subject { time, mut tuple, flow, transaction }: Subject<'_>,
    ) {
        let Record { layout, scene, m, .. } = self;
        let (is_suricata, is_summary) = (layout.is_suricata(), matches!(event_type, "flow" | "netflow"));
        let packet = scene.packet.filter(|_| !is_summary);
        m.clear();
        m.written("timestamp", |out| Timestamp(time).push(out));
        m.maybe_number("flow_id", flow.map(Flow::id));
        m.maybe_number("parent_id", flow.and_then(|flow| flow.detail.parent));
        m.maybe("in_iface", layout.interface.as_ref());
        m.maybe_number(
            "pcap_cnt",
            scene.number.filter(|_| {
                is_suricata && layout.interface.is_none() && packet.is_some_and(|it| it.tunnel_depth() == 0)
            }),
        );
        m.text("event_type", event_type);
        let vlans = flow.map_or(packet.map_or(&[][..], Packet::vlans), |flow| &flow.vlans);
        let vlans = vlans[..vlans.iter().rposition(|&id| id != 0).map_or(0, |last| last + 1)].iter().copied();
        m.list("vlan", vlans.chain(packet.into_iter().flat_map(|packet| packet.all_vlans().skip(2))), |m, id| {
            m.number("", id)
        });
        let client = transaction.and_then(|transaction| layout.real_client(transaction));
        let overwrites = layout.forwarded_for.as_ref().is_some_and(|it| it.overwrite);
        if let Some(tuple) = &mut tuple {
            let index = usize::from(flow.is_some_and(|flow| flow.tuple() != *tuple));
            if let Some(client) = client.filter(|client| overwrites && client.is_ipv6() == tuple.ipv6) {
                tuple.addresses[index] = client.into();
            }
            if is_suricata && matches!(tuple.protocol, protocol::TCP | protocol::UDP) {
                tuple.ports.get_or_insert_default();
            }
            ends(m, tuple);
            m.text("proto", &*tuple.protocol_name());
            if is_suricata && event_type != "netflow" {
                m.number("ip_v", if tuple.ipv6 { 6u8 } else { 4 });
            }
        }
        if let Some(icmp) = packet.and_then(Packet::icmp) {
            m.number("icmp_type", icmp.kind);
            m.number("icmp_code", icmp.code);
        }
        if is_suricata && !is_summary {
            m.text("pkt_src", scene.source());
        }
        if let Some(flow) = flow.filter(|_| layout.community_id) {
            m.text("community_id", flow.community_id(layout.community_id_seed));
        }
        if let Some(variables) = scene.variables.filter(|_| layout.metadata) {
            m.section("metadata", variables);
        }
        if layout.ethernet && !is_summary {
            m.section("ether", |m| {
                ether(
                    m,
                    packet,
                    flow.zip(Some(if flow.map(Flow::tuple) == tuple {
                        Direction::ToServer
                    } else {
                        Direction::ToClient
                    })),
                )
            });
        }
        if let Some(client) = client.filter(|_| !overwrites && event_type != "alert") {
            m.display("xff", client);
        }
        m.maybe("host", layout.host.as_ref());
        m.maybe("pcap_filename", layout.capture.as_ref());
    }

    /// The address that a proxy has passed on, if it is to be a member of its own.
    pub(super) fn forwarded_for(&self, transaction: Option<&Transaction>) -> Option<IpAddr> {
        self.layout
            .real_client(transaction?)
            .filter(|_| self.layout.forwarded_for.as_ref().is_some_and(|it| !it.overwrite))
    }

    /// Adds a protocol's record to that of an alert or a file.
    pub(super) fn embed(&mut self, transaction: &Transaction, flow: Option<&Flow>, is_request_only: bool) {
        let mut view = self.layout.view(transaction.log().map_or("", |log| log.event_type), flow);
        view.is_embedded = true;
        view.is_request_only = is_request_only;
        transaction.describe(&view, self.m);
    }

    /// The flow's protocol, and the others that it has looked like.
    pub(super) fn protocols(&mut self, flow: &Flow) {
        let findings = flow.detail.findings;
        let [to_server, to_client] = findings.directions.map(|finding| finding.name());
        let is_unknown_udp = flow.key.protocol == protocol::UDP && to_server.or(to_client).is_some();
        let own = if self.layout.is_suricata() {
            findings.flow.name().or(is_unknown_udp.then_some("failed"))
        } else {
            flow.app_proto
        };
        self.m.maybe("app_proto", own);
        let original = findings.original.map(|protocol| protocol.name());
        for (name, other) in [("app_proto_ts", to_server), ("app_proto_tc", to_client), ("app_proto_orig", original)] {
            self.m.maybe(name, other.filter(|_| other != own && self.layout.is_suricata()));
        }
    }
}

pub(super) fn ends(m: &mut Members, tuple: &Tuple) {
    for (index, [address, port]) in [["src_ip", "src_port"], ["dest_ip", "dest_port"]].into_iter().enumerate() {
        m.written(address, |out| tuple.push_address(out, index));
        m.maybe_number(port, tuple.ports.map(|ports| ports[index]));
    }
}

fn ether(m: &mut Members, packet: Option<&Packet<'_>>, flow: Option<(&Flow, Direction)>) {
    if let Some(header) =
        packet.and_then(|packet| packet.frame.data.get(packet.ethernet_offset()?..)?.first_chunk::<14>())
    {
        m.number("ether_type", u16::from_be_bytes([header[12], header[13]]));
        m.hex("src_mac", &header[6..12], ":");
        m.hex("dest_mac", &header[..6], ":");
    } else if let Some((flow, direction)) = flow {
        let sender = flow.client.index() ^ direction as usize;
        for (name, side) in [("src_mac", sender), ("dest_mac", 1 - sender)] {
            if let Some(mac) = flow.detail.macs[side][0] {
                m.hex(name, &mac, ":");
            }
        }
    }
}

pub(super) fn totals(m: &mut Members, flow: &Flow) {
    let (client, server) = (flow.client.index(), flow.client.other().index());
    m.number("pkts_toserver", flow.packets[client]);
    m.number("pkts_toclient", flow.packets[server]);
    m.number("bytes_toserver", flow.bytes[client]);
    m.number("bytes_toclient", flow.bytes[server]);
    m.written("start", |out| Timestamp(flow.started).push(out));
}

/// The first `limit` bytes of a frame, and what they start with.
pub(super) fn frame_bytes(m: &mut Members, packet: &Packet<'_>, limit: usize) {
    const NAMES: weir_rules::vocabulary::Names = &[
        ("NULL", 0),
        ("EN10MB", 1),
        ("PPP", 9),
        ("RAW", 101),
        ("C_HDLC", 104),
        ("LINUX_SLL", 113),
        ("IPv4", 228),
        ("IPv6", 229),
        ("LINUX_SLL2", 276),
    ];
    m.base64("packet", &packet.frame.data[..packet.frame.data.len().min(limit)]);
    m.object("packet_info", |m| {
        m.number("linktype", packet.frame.link.0);
        m.maybe("linktype_name", weir_rules::vocabulary::name_of(NAMES, packet.frame.link.0));
    });
}

pub(super) fn file(m: &mut Members, transaction: &Transaction, file: &File, is_stored: bool) {
    m.text("filename", transaction.file_name(file));
    m.maybe("magic", file.magic.as_ref());
    m.boolean("gaps", file.has_gaps);
    m.text(
        "state",
        match file.state {
            FileState::Closed => "CLOSED",
            FileState::Open => "UNKNOWN",
            _ => "TRUNCATED",
        },
    );
    for (name, digest) in [("md5", Digest::Md5), ("sha1", Digest::Sha1), ("sha256", Digest::Sha256)] {
        // A stored file goes by its SHA-256, even if it is not whole.
        let is_known = file.state == FileState::Closed || digest == Digest::Sha256;
        if let Some(value) = file.digests[digest as usize].as_ref().filter(|_| is_known) {
            m.hex(name, value, "");
        }
    }
    m.boolean("stored", is_stored);
    m.number("size", file.size);
    if let Some([start, end]) = file.range {
        m.number("start", start);
        m.number("end", end);
    }
    m.number("tx_id", transaction.number_in_protocol());
}

pub(super) fn frame(m: &mut Members, frame: &Frame, limit: usize) {
    let shown = &frame.data[..frame.data.len().min(limit)];
    m.object("frame", |m| {
        m.text("type", frame.name.split_once('.').map_or(frame.name, |parts| parts.1));
        m.number("id", frame.id);
        m.text("direction", if frame.direction == Direction::ToServer { "toserver" } else { "toclient" });
        m.maybe_number("stream_offset", frame.offset);
        m.number("length", frame.data.len() as u64);
        m.base64("payload", shown);
        m.printable("payload_printable", shown);
        m.boolean("complete", true);
    });
}
