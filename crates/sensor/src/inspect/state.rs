//! Reading and writing flowbits, flowints and host bits.

use weir_rules::{BitChange, FlowintChange, StreamSide};

use super::{Inspector, Scene};
use crate::detector::{Amount, StateChange, StateTest};
use crate::flow::Facts;
use crate::tag::Tag;

fn amount(amount: Amount, facts: &Facts) -> u32 {
    match amount {
        Amount::Literal(value) => value,
        Amount::Named(name) => facts.int(name).unwrap_or(0),
    }
}

impl Inspector<'_> {
    pub(super) fn holds(&self, test: &StateTest, scene: &Scene<'_>, facts: &Facts) -> bool {
        match *test {
            StateTest::HostBit { name, owner, set } => self.shared.has_bit(name, owner, &scene.tuple, self.now) == set,
            _ if !scene.in_flow => false,
            StateTest::Flowbits { ref names, set } => names.iter().any(|&name| facts.has_bit(name) == set),
            StateTest::FlowintSet { name, set } => facts.int(name).is_some() == set,
            StateTest::Flowint { name, accepted, value } => {
                facts.int(name).is_some_and(|int| accepted[(int.cmp(&amount(value, facts)) as i8 + 1) as usize])
            }
            StateTest::StreamSize { of, test } => {
                let [client, server] =
                    [facts.client, facts.client.other()].map(|it| test.holds(facts.tcp.size(it) + 1));
                scene.tuple.is_over(weir_rules::Transport::Tcp)
                    && match of {
                        StreamSide::Client => client,
                        StreamSide::Server => server,
                        StreamSide::Both => client && server,
                        StreamSide::Either => client || server,
                    }
            }
            StateTest::FlowAge(test) => test.holds(self.now.as_secs().saturating_sub(facts.started.as_secs())),
            StateTest::NotApp(app) => facts.app.is_some_and(|known| known != app),
        }
    }

    pub(super) fn apply(&self, change: &StateChange, scene: &Scene<'_>, facts: &mut Facts) {
        let (shared, now) = (self.shared, self.now);
        match *change {
            StateChange::Flowbit { name, change } => {
                let set = change == BitChange::Set || change == BitChange::Toggle && !facts.has_bit(name);
                let bits = &mut facts.marks.get_or_insert_default().bits;
                bits.retain(|&bit| bit != name);
                bits.extend(set.then_some(name));
            }
            StateChange::Flowint { name, change, value } => {
                let (old, value) = (facts.int(name).unwrap_or(0), amount(value, facts));
                let new = match change {
                    FlowintChange::Assign => value,
                    FlowintChange::Add => old.wrapping_add(value),
                    FlowintChange::Subtract => old.wrapping_sub(value),
                };
                let ints = &mut facts.marks.get_or_insert_default().ints;
                ints.retain(|int| int.0 != name);
                ints.push((name, new));
            }
            StateChange::HostBit { name, owner, change, expire } => {
                shared.change_bit(name, owner, change, &scene.tuple, now, now + expire);
            }
            StateChange::Tag { host: Some(side), limit } => {
                shared.tag_host(scene.tuple.address(side), Tag::new(limit, now), now);
            }
            StateChange::Tag { host: None, limit } => {
                facts.marks.get_or_insert_default().tag = Some(Tag::new(limit, now))
            }
        }
    }
}
