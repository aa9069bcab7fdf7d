//! MQTT 3.1, 3.1.1 and 5. Each packet is a transaction, and an acknowledgement repeats the topics that it is about.

use serde::Serialize;
use weir_rules::Direction::{ToClient, ToServer};
use weir_rules::{AppProto, Buffer, Direction};

use crate::formats::reader::Reader;
use crate::log::{Member, Placement, Text, records};
use crate::parser::{Input, Output, Parser, Probe, Protocol, Recognition};
use crate::protocol_id::ProtocolId;
use crate::{Carrier, Transaction};

pub(super) static PROTOCOL: Protocol = Protocol {
    id: ProtocolId::App(AppProto::Mqtt),
    carriers: &[Carrier::Tcp],
    recognise,
    parser: || Box::<Mqtt>::default(),
    log_type: None,
    counters: &[],
};

/// The rest of a longer packet is skipped.
const MAX_PACKET: usize = 128 << 10;
/// The oldest unacknowledged subscription makes room for a new one, and a longer one is not remembered.
const MAX_SUBSCRIPTIONS: usize = 16;
const MAX_SUBSCRIPTION: usize = 4096;

const CONNECT: u8 = 1;
const CONNACK: u8 = 2;
const PUBLISH: u8 = 3;
const PUBACK: u8 = 4;
const PUBCOMP: u8 = 7;
const SUBSCRIBE: u8 = 8;
const SUBACK: u8 = 9;
const UNSUBSCRIBE: u8 = 10;
const UNSUBACK: u8 = 11;
const DISCONNECT: u8 = 14;
const AUTH: u8 = 15;

fn recognise(probe: &Probe) -> Recognition {
    let mut reader = Reader(probe.data);
    match (reader.u8(), length(&mut reader)) {
        (Some(0x10), Some(_)) => {
            Probe { data: reader.0, ..*probe }.starts_with(&[b"\0\x04MQTT", b"\0\x06MQIsdp"], ToServer)
        }
        (Some(0x10), None) if probe.data.len() < 5 => Recognition::More,
        _ => Recognition::No,
    }
}

/// A variable byte integer.
fn length(reader: &mut Reader) -> Option<usize> {
    let digits = reader.0.iter().take(4).position(|&byte| byte < 0x80)? + 1;
    Some(reader.take(digits)?.iter().rfold(0, |length, &byte| length << 7 | usize::from(byte & 0x7f)))
}

#[derive(Default)]
struct Mqtt {
    version: u8,
    /// SUBSCRIBE and UNSUBSCRIBE packets, from their identifier on.
    subscriptions: Vec<Vec<u8>>,
}

impl Parser for Mqtt {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        // The fixed header has two to five bytes.
        let mut header = 2;
        let length = loop {
            match length(&mut Reader(&input.look(header)?[1..])) {
                Some(length) => break length,
                None if header < 5 => header += 1,
                None => {
                    out.fail();
                    return None;
                }
            }
        };
        let kept = length.min(MAX_PACKET);
        let packet = input.take(header + kept)?;
        out.cx.stats.oversized += u64::from(kept < length);
        out.message(|transaction, direction| {
            _ = self.packet(transaction, direction, packet[0], Reader(&packet[header..]))
        });
        out.make_room(&mut self.subscriptions, MAX_SUBSCRIPTIONS + 1);
        input.skip((length - kept) as u64);
        Some(())
    }

    fn memory(&self) -> usize {
        self.subscriptions.capacity() * size_of::<Vec<u8>>()
            + self.subscriptions.iter().map(Vec::capacity).sum::<usize>()
    }
}

impl Mqtt {
    fn skip_properties(&self, reader: &mut Reader) -> Option<()> {
        let length = if self.version >= 5 { length(reader)? } else { 0 };
        reader.take(length).map(drop)
    }

    fn packet(
        &mut self,
        transaction: &mut Transaction,
        direction: Direction,
        first: u8,
        mut body: Reader,
    ) -> Option<()> {
        let (kind, qos) = (first >> 4, first >> 1 & 3);
        transaction.number(Buffer::MqttType, direction, kind);
        transaction.number(Buffer::MqttFlags, direction, first & 15);
        transaction.number(Buffer::MqttQos, direction, qos);
        if kind != CONNECT {
            transaction.number(Buffer::MqttVersion, direction, self.version);
        }
        match kind {
            CONNECT => self.connect(transaction, body)?,
            CONNACK => {
                transaction.number(Buffer::MqttSessionPresent, direction, body.u8()? & 1);
                transaction.number(Buffer::MqttReasonCode, direction, body.u8()?);
            }
            PUBLISH => {
                transaction.keep(Buffer::MqttPublishTopic, direction, body.prefixed(2)?);
                body.take(if qos > 0 { 2 } else { 0 })?;
                self.skip_properties(&mut body)?;
                transaction.add(Buffer::MqttPublishMessage, direction, body.0);
            }
            PUBACK..=PUBCOMP => transaction.number(Buffer::MqttReasonCode, direction, body.take(3)?[2]),
            SUBSCRIBE | UNSUBSCRIBE => {
                self.subscriptions.extend((body.0.len() <= MAX_SUBSCRIPTION).then(|| body.0.to_vec()));
                self.topics(transaction, direction, kind, body)?;
            }
            SUBACK | UNSUBACK => {
                let id = body.take(2)?;
                if let Some(index) = self.subscriptions.iter().position(|request| request.starts_with(id)) {
                    let request = self.subscriptions.remove(index);
                    self.topics(transaction, ToClient, kind - 1, Reader(&request));
                }
                self.skip_properties(&mut body)?;
                for &code in body.0.iter() {
                    transaction.number(Buffer::MqttReasonCode, direction, code);
                }
            }
            DISCONNECT | AUTH => transaction.number(Buffer::MqttReasonCode, direction, body.u8()?),
            _ => {}
        }
        Some(())
    }

    fn connect(&mut self, transaction: &mut Transaction, mut body: Reader) -> Option<()> {
        body.prefixed(2)?;
        let [version, flags, _, _] = body.array()?;
        self.version = version;
        transaction.number(Buffer::MqttVersion, ToServer, version);
        transaction.number(Buffer::MqttConnectFlags, ToServer, flags);
        self.skip_properties(&mut body)?;
        transaction.keep(Buffer::MqttClientId, ToServer, body.prefixed(2)?);
        if flags & 4 != 0 {
            self.skip_properties(&mut body)?;
        }
        for (flag, buffer) in [
            (4, Buffer::MqttWillTopic),
            (4, Buffer::MqttWillMessage),
            (0x80, Buffer::MqttUser),
            (0x40, Buffer::MqttPassword),
        ] {
            if flags & flag != 0 {
                transaction.add(buffer, ToServer, body.prefixed(2)?);
            }
        }
        Some(())
    }

    fn topics(&self, transaction: &mut Transaction, direction: Direction, kind: u8, mut body: Reader) -> Option<()> {
        let (buffer, options) =
            if kind == SUBSCRIBE { (Buffer::MqttSubscribeTopic, 1) } else { (Buffer::MqttUnsubscribeTopic, 0) };
        body.take(2)?;
        self.skip_properties(&mut body)?;
        while !body.0.is_empty() {
            transaction.keep(buffer, direction, body.prefixed(2)?);
            body.take(options)?;
        }
        Some(())
    }
}

records! {
    struct MqttRecord<'a> {
        connect: Option<Member<Text<'a>>>,
        publish: Option<Member<Text<'a>>>,
    }
}

pub(super) fn record(transaction: &Transaction, _: Placement) -> impl Serialize {
    let record = MqttRecord {
        connect: transaction.first_text(Buffer::MqttClientId).map(|id| Member("client_id", id)),
        publish: transaction.first_text(Buffer::MqttPublishTopic).map(|topic| Member("topic", topic)),
    };
    Member("mqtt", record)
}
