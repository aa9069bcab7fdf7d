//! Reading and writing flowbits, flowints and host bits.

use weir_protocols::Finding;
use weir_rules::{AppProto, BitChange, Direction, Extension, FlowintChange, Keeper};

use super::context::Context;
use super::evaluator::Source;
use super::input::Input;
use super::tests_of_flows::Ends;
use crate::detector::{Amount, StateChange, StateTest};
use crate::flow::{FlowState, Order, Text};
use crate::search::Notes;
use crate::tag::Tag;
use crate::tuple::TupleExt;

fn amount(amount: Amount, flow: &FlowState) -> u32 {
    match amount {
        Amount::Literal(value) => value,
        Amount::Named(name) => flow.int(name).unwrap_or(0),
    }
}

/// Inlined, its preparations for every kind of test are made for each rule, even one that has no test.
#[inline(never)]
pub(super) fn holds(cx: &Context<'_>, test: &StateTest, input: &Input<'_>, flow: &FlowState) -> bool {
    match *test {
        StateTest::HostBit { name, owner, set } => cx.shared.has_bit(name, owner, &input.tuple, cx.now) == set,
        StateTest::Event(event) => cx.events.contains(&event),
        StateTest::Further(ref test) => super::tests_of_flows::holds(test, input, flow),
        StateTest::ServiceOrPorts { ref services, endpoints } => {
            [flow.app_name(), flow.app.map(AppProto::name)].iter().flatten().any(|app| services.contains(app))
                || input.tuple.is_within(&cx.detector.endpoints[endpoints as usize], false)
        }
        _ if !input.in_flow => false,
        StateTest::Flowbits { ref names, set } => names.iter().any(|&name| flow.has_bit(name) == set),
        StateTest::FlowintSet { name, set } => flow.int(name).is_some() == set,
        StateTest::Flowint { name, accepted, value } => {
            flow.int(name).is_some_and(|int| accepted[(int.cmp(&amount(value, flow)) as i8 + 1) as usize])
        }
        StateTest::StreamSize { of, test } => {
            let ends = [flow.client, flow.client.other()].map(|it| test.holds(flow.tcp.size(it) + 1));
            input.tuple.is_over(weir_rules::Transport::Tcp) && of.holds(ends)
        }
        StateTest::FlowAge(test) => test.holds(cx.now.as_secs().saturating_sub(flow.started.as_secs())),
        StateTest::NotApp(app) => {
            // TLS is not recognised by its ciphertext. Triage leaves such a flow to the fleet.
            let may_be_it = app == AppProto::Tls && flow.tcp.is_midstream() && !cx.config.only_verdicts;
            flow.app_name().is_some() && flow.app != Some(app)
                || flow.findings().directions[input.direction as usize] == Finding::Failed && !may_be_it
        }
        StateTest::NamedApp(name) => flow.app_name() == Some(name),
    }
}

pub(super) fn apply(cx: &Context<'_>, change: &StateChange, input: &Input<'_>, flow: &mut FlowState) {
    let (shared, now) = (cx.shared, cx.now);
    match *change {
        StateChange::Flowbit { name, change } => {
            let set = change == BitChange::Set || change == BitChange::Toggle && !flow.has_bit(name);
            let bits = &mut flow.variables.get_or_insert_default().bits;
            bits.retain(|&bit| bit != name);
            bits.extend(set.then_some(name));
        }
        StateChange::Flowint { name, change, value } => {
            let (old, value) = (flow.int(name).unwrap_or(0), amount(value, flow));
            let new = match change {
                FlowintChange::Assign => value,
                FlowintChange::Add => old.wrapping_add(value),
                FlowintChange::Subtract => old.wrapping_sub(value),
            };
            let ints = &mut flow.variables.get_or_insert_default().ints;
            ints.retain(|int| int.0 != name);
            ints.push((name, new));
        }
        StateChange::HostBit { name, owner, change, expire } => {
            shared.change_bit(name, owner, change, &input.tuple, now, now + expire);
        }
        StateChange::Tag { host: Some(side), limit } => {
            shared.tag_host(input.tuple.address(side), Tag::new(limit, now), now);
        }
        StateChange::Tag { host: None, limit } => {
            flow.variables.get_or_insert_default().tag = Some(Tag::new(limit, now))
        }
    }
}

/// Leaves on the flow what a rule has measured, whether or not it matches.
pub(super) fn keep_entropies(notes: &mut Notes, flow: &mut FlowState) {
    for (buffer, entropy) in notes.entropies.drain(..) {
        let entropies = &mut flow.variables.get_or_insert_default().entropies;
        entropies.retain(|known| known.0 != buffer);
        entropies.push((buffer, entropy));
    }
}

/// Does what the extension of a rule that has matched asks for.
pub(super) fn extend(
    extension: &Extension,
    sid: u32,
    notes: Option<&Notes>,
    source: Source,
    direction: Direction,
    flow: &mut FlowState,
) {
    for (keeper, name, value) in notes.iter().flat_map(|notes| &notes.captures) {
        let packet = (*keeper == Keeper::Packet).then(|| flow.packets.iter().sum());
        let texts = &mut flow.variables.get_or_insert_default().texts;
        texts.retain(|text| text.name != *name || text.packet.is_some() != packet.is_some());
        texts.push(Text { name: name.clone(), value: value.clone(), packet });
    }
    let transaction = if let Source::Transaction(id) = source { Some(id) } else { None };
    if let Some(store) = extension.store {
        for way in Direction::BOTH
            .into_iter()
            .filter(|&way| store.directions[way as usize] || store.directions == [false; 2] && way == direction)
        {
            flow.variables.get_or_insert_default().order(Order {
                sid,
                transaction: transaction.filter(|_| !store.whole_flow),
                direction: Some(way),
            });
        }
    }
    if extension.stores_certificates {
        flow.variables.get_or_insert_default().order(Order { sid, transaction, direction: None });
    }
    if extension.bypass {
        flow.passed = true;
        flow.detail.get_or_insert_default().logged.is_bypassed = true;
    }
}
