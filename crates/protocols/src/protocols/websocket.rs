//! WebSocket (RFC 6455) with its compression (RFC 7692). Each frame is a transaction.

use bytesize::ByteSize;
use flate2::{Decompress, FlushDecompress};
use serde::{Deserialize, Serialize};
use weir_rules::vocabulary::WEBSOCKET_OPCODES;

use crate::config;
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    log: Log::from(Source::Packet, "websocket"),
    describe,
    frames: Some(frames),
    ..Protocol::new(Named("websocket"), TCP, |_| Recognition::No, || Box::<WebSocket>::default())
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    /// How much of a message is kept, before and after it is decompressed.
    max_payload: ByteSize,
}

impl Default for Settings {
    fn default() -> Self {
        Settings { max_payload: ByteSize::kib(64) }
    }
}

const FINAL: u8 = 0x80;
const COMPRESSED: u8 = 0x40;
/// What a decompressor takes, with its window.
const DECOMPRESSOR: usize = 44 << 10;

fn header_length(second: u8) -> usize {
    2 + usize::from(second >> 7) * 4
        + match second & 0x7f {
            126 => 2,
            127 => 8,
            _ => 0,
        }
}

fn payload_length(header: &[u8]) -> u64 {
    match header[1] & 0x7f {
        126 => big_endian(&header[2..4]),
        127 => big_endian(&header[2..10]),
        length => length.into(),
    }
}

fn frames(data: &[u8], cut: &mut Cut) -> Option<usize> {
    let header = data.get(..header_length(*data.get(1)?))?;
    cut.message(
        ["websocket.pdu", "websocket.header", "websocket.data"],
        data,
        header.len(),
        header.len().checked_add(payload_length(header).try_into().ok()?)?,
    )
}

#[derive(Default)]
struct Side {
    /// The fragments of the message under way.
    message: Vec<u8>,
    is_compressed: bool,
    /// A message may refer to those before it.
    decompressor: Option<Box<Decompress>>,
}

#[derive(Default)]
struct WebSocket([Side; 2]);

impl Parser for WebSocket {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        let [first, second] = input.peek()?;
        let (start, limit) = (header_length(second), config::length(out.settings::<Settings>().max_payload));
        let length = payload_length(input.look(start)?);
        let kept = length.min(limit as u64) as usize;
        let (header, payload) = input.take(start + kept)?.split_at(start);
        let mask = header.last_chunk::<4>().copied().filter(|_| second >> 7 == 1);
        let (side, opcode) = (&mut self.0[out.index()], first & 0xf);
        out.cx.stats.oversized += u64::from((kept as u64) < length);
        out.message(|transaction, direction| {
            transaction.note("first", &[first]);
            transaction.named_number("websocket.flags", direction, first & 0xf0);
            transaction.named_number("websocket.opcode", direction, opcode);
            if let Some(mask) = mask.map(u32::from_be_bytes) {
                transaction.note_number("mask", mask);
                transaction.named_number("websocket.mask", direction, mask);
            }
            transaction.event_if((kept as u64) < length, direction, "websocket.skip_end_of_payload");
            if !transaction.wants_named && !transaction.is_logged {
                return;
            }
            let mut payload: Vec<u8> =
                payload.iter().zip(mask.unwrap_or_default().iter().cycle()).map(|(byte, key)| byte ^ key).collect();
            // Control frames may come between the fragments of a message.
            if opcode < 8 {
                if opcode != 0 {
                    side.message.clear();
                    side.is_compressed = first & COMPRESSED != 0;
                }
                let room = limit.saturating_sub(side.message.len());
                transaction.event_if(payload.len() > room, direction, "websocket.reassembly_limit_reached");
                side.message.extend(payload.iter().take(room));
                if first & FINAL != 0 {
                    payload = side.finish(limit);
                }
                transaction.event_if(
                    side.is_compressed && payload.len() >= limit,
                    direction,
                    "websocket.decompression_bomb",
                );
            }
            transaction.named("websocket.payload", direction, &payload);
            if transaction.is_logged {
                transaction.note("payload", &payload);
            }
        });
        input.skip(length - kept as u64);
        Some(())
    }

    fn shed(&mut self, out: &mut Output) {
        self.0[out.index()] = Side::default();
    }

    fn memory(&self) -> usize {
        self.0.iter().map(|side| side.message.capacity() + side.decompressor.as_ref().map_or(0, |_| DECOMPRESSOR)).sum()
    }
}

impl Side {
    /// The whole message, decompressed if it can be.
    fn finish(&mut self, limit: usize) -> Vec<u8> {
        let message = std::mem::take(&mut self.message);
        if !self.is_compressed {
            return message;
        }
        let mut plain = Vec::with_capacity(limit);
        let decompressor = self.decompressor.get_or_insert_with(|| Box::new(Decompress::new(false)));
        let outcome = decompressor.decompress_vec(
            &[&message[..], &[0, 0, 0xff, 0xff]].concat(),
            &mut plain,
            FlushDecompress::Sync,
        );
        if !matches!(outcome, Ok(flate2::Status::Ok)) || plain.len() >= limit {
            self.decompressor = None;
        }
        if plain.is_empty() && outcome.is_err() { message } else { plain }
    }
}

fn describe(transaction: &Transaction, view: &View, members: &mut Members) {
    let Some(&[first]) = transaction.noted("first") else { return };
    let payload = transaction
        .noted("payload")
        .or(transaction.named_values("websocket.payload", transaction.sender()).next())
        .unwrap_or_default();
    members.object("websocket", |m| {
        m.boolean("fin", first & FINAL != 0);
        m.noted_numbers(transaction, &["mask"]);
        match name_of(WEBSOCKET_OPCODES, first & 0xf) {
            Some(name) => m.text("opcode", name),
            None => m.display("opcode", format_args!("unknown-{}", first & 0xf)),
        }
        if view.options.payload_printable {
            m.printable("payload_printable", payload);
        }
        if view.options.payload_base64 {
            m.base64("payload_base64", payload);
        }
    });
}
