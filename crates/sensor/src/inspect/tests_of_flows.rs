//! The further tests of a packet or its flow that a rule's extension has.

use weir_packet::{Address, Packet, protocol};
use weir_protocols::Finding;
use weir_rules::{Hosts, Keeper, NumberTest, ProtocolView, Side, StreamSide, Test};

use super::input::Input;
use crate::flow::FlowState;
use crate::tuple::TupleExt;

pub(super) fn holds(test: &Test, input: &Input<'_>, flow: &FlowState) -> bool {
    let of_flow = flow.vlans[0].into_iter().filter(|&id| id != 0 && input.packet().is_none());
    let vlans = || input.packet().into_iter().flat_map(Packet::all_vlans).chain(of_flow.clone());
    let count = |of: StreamSide, counts: [u64; 2], test: &NumberTest| {
        input.in_flow && of.holds([flow.client, flow.client.other()].map(|side| test.holds(counts[side.index()])))
    };
    let hosts = |hosts: Hosts, test: &dyn Fn(Address) -> bool| {
        let passes = |side| test(input.tuple.address(side));
        match hosts {
            Hosts::One(side) => passes(side),
            Hosts::Both => passes(Side::Source) && passes(Side::Destination),
            _ => passes(Side::Source) || passes(Side::Destination),
        }
    };
    match test {
        Test::Packets(of, test) => count(*of, flow.packets, test),
        Test::Bytes(of, test) => count(*of, flow.bytes, test),
        Test::VlanId(quantifier, test) => quantifier.holds(vlans(), |id| test.holds(id.into())),
        Test::VlanLayers(test) => test.holds(vlans().count() as u64),
        Test::Ipv6(wanted) => input.tuple.ipv6 == *wanted,
        Test::WindowScale(test) => {
            input.packet().and_then(|packet| packet.tcp()?.window_scale()).is_some_and(|scale| test.holds(scale.into()))
        }
        Test::Session(phases) => {
            let is_closing = flow.tcp_flags.iter().any(|flags| flags & 0x05 != 0);
            input.in_flow
                && flow.key.protocol == protocol::TCP
                && phases[if is_closing { 2 } else { flow.tcp.is_established().into() }]
        }
        Test::Protocol { name, negated, view } => {
            let findings = flow.findings();
            let passes = |finding: Finding| finding.name().is_some_and(|found| (found == *name) != *negated);
            match view {
                ProtocolView::Directional => passes(findings.directions[input.direction as usize]),
                ProtocolView::Toward(direction) => passes(findings.directions[*direction as usize]),
                ProtocolView::Either => findings.directions.into_iter().any(passes),
                ProtocolView::Original => passes(findings.original.map_or(findings.flow, Finding::Found)),
                _ => passes(findings.flow),
            }
        }
        Test::Listed(which, set) => hosts(*which, &|address| set.contains(address.0)),
        Test::Country { hosts: which, codes, negated, database } => hosts(*which, &|address| {
            database.code(address.ip()).is_some_and(|code| codes.iter().any(|listed| listed == code) != *negated)
        }),
        Test::Rpc(wanted) => {
            // The transaction id, 0 for a call and the version of RPC come first, and over TCP a record mark before them.
            let words =
                input.payload().as_chunks::<4>().0.iter().skip(usize::from(input.tuple.protocol == protocol::TCP));
            let words: Vec<u32> = words.take(6).map(|&word| u32::from_be_bytes(word)).collect();
            matches!(&words[..], [_, 0, _, call @ ..] if call.len() == 3 && wanted.iter().zip(call).all(|(wanted, word)| wanted.is_none_or(|it| it == *word)))
        }
        Test::Captured { keeper, name, bytes } => {
            let packet = (*keeper == Keeper::Packet).then(|| flow.packets.iter().sum());
            let mut texts = flow.variables.iter().flat_map(|variables| &variables.texts);
            texts.any(|text| {
                text.name == *name && text.packet == packet && memchr::memmem::find(&text.value, bytes).is_some()
            })
        }
        _ => false,
    }
}

/// Which of a flow's two ends must pass a test.
pub(super) trait Ends {
    fn holds(self, client_and_server: [bool; 2]) -> bool;
}

impl Ends for StreamSide {
    fn holds(self, [client, server]: [bool; 2]) -> bool {
        match self {
            StreamSide::Client => client,
            StreamSide::Server => server,
            StreamSide::Both => client && server,
            StreamSide::Either => client || server,
        }
    }
}
