//! The named buffers and the events of a message, which DNS and multicast DNS spell differently.

use super::message::{Message, NameFault, Record, Section};
use crate::parser::prelude::*;

/// One protocol's names.
pub(in crate::protocols) struct Spelling {
    /// The buffers of the four sections, and of every name in a response.
    pub(in crate::protocols) buffers: [&'static str; 5],
    /// A message of the wrong kind toward the server, and toward the client.
    pub(in crate::protocols) wrong_kind: Option<[&'static str; 2]>,
    pub(in crate::protocols) z_flag: &'static str,
    pub(in crate::protocols) opcode: &'static str,
    /// In the order of [`NameFault`].
    pub(in crate::protocols) names: [&'static str; 3],
    /// For the answers, the authorities and the additional records.
    pub(in crate::protocols) sections: [&'static str; 3],
}

pub(in crate::protocols) fn add(
    transaction: &mut Transaction,
    direction: Direction,
    message: Message,
    spelling: &Spelling,
) {
    if transaction.wants_named {
        add_names(transaction, direction, message, spelling.buffers);
    }
    if !transaction.wants(Buffer::Event) {
        return;
    }
    if let Some(names) = spelling.wrong_kind {
        transaction.event_if(message.is_response() != (direction == ToClient), direction, names[direction as usize]);
    }
    transaction.event_if(message.flags() & 0x40 != 0, direction, spelling.z_flag);
    transaction.event_if(message.opcode() >= 7, direction, spelling.opcode);
    let mut seen = 0;
    for record in
        message.questions().chain(message.records().take_while(Record::has_whole_options).inspect(|_| seen += 1))
    {
        if let Err(fault) = message.walk_name(record.name, |_| ()) {
            transaction.event_if(fault != NameFault::Cut, direction, spelling.names[(fault as usize).min(2)]);
        }
    }
    let [_, answers, authorities, additionals] = message.counts();
    if let Some(section) =
        [answers, answers + authorities, answers + authorities + additionals].iter().position(|&end| seen < end)
    {
        transaction.event(direction, spelling.sections[section]);
    }
}

fn add_names(transaction: &mut Transaction, direction: Direction, message: Message, buffers: [&'static str; 5]) {
    let sections = [Section::Questions, Section::Answers, Section::Authorities, Section::Additionals];
    for (buffer, section) in buffers.into_iter().zip(sections) {
        for record in message.section(section) {
            let mut add = |buffer, at| transaction.named_with(buffer, direction, |out| message.push_name(at, out));
            add(buffer, record.name);
            if message.is_response() {
                add(buffers[4], record.name);
                let start = record.end - record.data.len();
                match record.kind {
                    _ if record.data.is_empty() => {}
                    2 | 5 | 6 | 12 => add(buffers[4], start),
                    15 => add(buffers[4], start + 2),
                    _ => {}
                }
            }
        }
    }
}
