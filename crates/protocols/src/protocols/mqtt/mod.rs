//! MQTT 3.1, 3.1.1 and 5. A packet with those that acknowledge it is a transaction.

mod log;
mod packet;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use self::packet::*;
use crate::config;
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    ports: &[1883],
    evidence: Evidence::Structure,
    log: Log::from(Source::Sender, "mqtt"),
    describe: log::describe,
    frames: Some(frames),
    ..Protocol::new(App(AppProto::Mqtt), TCP, recognise, || Box::<Mqtt>::default())
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    /// The rest of a longer packet is skipped.
    max_packet: ByteSize,
}

impl Default for Settings {
    fn default() -> Self {
        Settings { max_packet: ByteSize::kib(128) }
    }
}

/// The oldest unacknowledged exchange makes room for a new one.
const MAX_EXCHANGES: usize = 256;
const MAX_PACKETS: usize = 64;
const FRAMES: [&str; 3] = ["mqtt.pdu", "mqtt.header", "mqtt.data"];

fn recognise(probe: &Probe) -> Recognition {
    let mut reader = Reader(probe.data);
    match (reader.u8(), length(&mut reader)) {
        (Some(first), Some(_)) if probe.is_on_port && first & 6 != 6 && first >> 4 != 0 && first != 0x16 => {
            Recognition::Yes(probe.direction)
        }
        (Some(0x10), Some(_)) => {
            Probe { data: reader.0, ..*probe }.starts_with(&[b"\0\x04MQTT", b"\0\x06MQIsdp"], ToServer)
        }
        (Some(first), None) if probe.data.len() < 5 && (first == 0x10 || probe.is_on_port) => Recognition::More,
        _ => Recognition::No,
    }
}

fn frames(data: &[u8], cut: &mut Cut) -> Option<usize> {
    let mut reader = Reader::at(data, 1)?;
    let (length, header) = (length(&mut reader)?, data.len() - reader.0.len());
    cut.message(FRAMES, data, header, header + length)
}

#[derive(Default)]
struct Mqtt {
    version: u8,
    is_connected: bool,
    /// The transactions that await an acknowledgement, by packet identifier. A CONNECT has none.
    exchanges: Vec<(Option<u16>, u64)>,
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
                    out.oddity("mqtt.malformed_traffic");
                    out.fail();
                    return None;
                }
            }
        };
        let kept = length.min(config::length(out.settings::<Settings>().max_packet));
        let data = input.take(header + kept)?;
        out.cx.stats.oversized += u64::from(kept < length);
        self.packet(out, data[0], &data[header..], if kept < length { header + length } else { 0 });
        input.skip((length - kept) as u64);
        Some(())
    }

    fn memory(&self) -> usize {
        self.exchanges.capacity() * size_of::<(Option<u16>, u64)>()
    }
}

impl Mqtt {
    fn packet(&mut self, out: &mut Output, first: u8, body: &[u8], skipped: usize) {
        let (packet, is_whole) = Packet::parse(first, self.version, body);
        let direction = out.direction;
        self.version = packet.version;
        let is_answer = matches!(packet.kind, CONNACK | PUBACK..=PUBCOMP | SUBACK | UNSUBACK);
        let index = self.exchanges.iter().rposition(|exchange| is_answer && exchange.0 == packet.id);
        let evicted = out.make_room(&mut self.exchanges, MAX_EXCHANGES + usize::from(is_answer));
        evicted.and_then(|exchange| out.transactions.any(exchange.1)).map(Transaction::close);
        let transaction = out.current(&mut index.map(|index| self.exchanges[index].1));
        transaction.note("packet", &[&[first, packet.version], &(skipped as u32).to_be_bytes()[..], body].concat());
        add(transaction, direction, &packet);
        let is_endless = transaction.all_noted("packet").count() >= MAX_PACKETS;
        let unanswered = match packet.kind {
            CONNACK => "mqtt.missing_connect",
            SUBACK => "mqtt.missing_subscribe",
            UNSUBACK => "mqtt.missing_unsubscribe",
            _ => "mqtt.missing_publish",
        };
        for (has_happened, event) in [
            (!is_whole && skipped == 0, "mqtt.malformed_traffic"),
            (is_answer && index.is_none(), unanswered),
            (packet.kind == CONNECT && self.is_connected, "mqtt.double_connect"),
            (packet.kind > CONNACK && !self.is_connected, "mqtt.unintroduced_message"),
            (packet.kind == 0, "mqtt.unassigned_msg_type"),
            (packet.qos() == 3, "mqtt.invalid_qos_level"),
            (packet.id == Some(0), "mqtt.missing_msg_id"),
            (evicted.is_some(), "mqtt.too_many_transactions"),
            (is_endless, "mqtt.too_many_messages"),
        ] {
            transaction.event_if(has_happened, direction, event);
        }
        self.is_connected |= packet.kind == CONNACK;
        let awaits = packet.kind == CONNECT || !is_answer && packet.id.is_some() && skipped == 0;
        match index {
            Some(_) if matches!(packet.kind, PUBREC | PUBREL) && !is_endless => {}
            Some(index) => {
                self.exchanges.remove(index);
                transaction.close();
            }
            None if awaits => self.exchanges.push((packet.id, transaction.id())),
            None => transaction.close(),
        }
    }
}

fn add(transaction: &mut Transaction, direction: Direction, packet: &Packet) {
    use Buffer::*;
    for (buffer, number) in
        [(MqttType, packet.kind), (MqttFlags, packet.flags), (MqttQos, packet.qos()), (MqttVersion, packet.version)]
    {
        transaction.number(buffer, direction, number);
    }
    for &code in packet.codes {
        transaction.number(MqttReasonCode, direction, code);
    }
    match packet.kind {
        CONNECT => {
            transaction.number(MqttConnectFlags, ToServer, packet.options);
            transaction.named("mqtt.connect.protocol_string", ToServer, packet.connect[0].unwrap_or_default());
            for (buffer, value) in [MqttClientId, MqttWillTopic, MqttWillMessage, MqttUser, MqttPassword]
                .into_iter()
                .zip(&packet.connect[1..])
            {
                if let Some(value) = value {
                    transaction.add(buffer, ToServer, value);
                }
            }
        }
        CONNACK => transaction.number(MqttSessionPresent, direction, packet.options & 1),
        PUBLISH => {
            transaction.add(MqttPublishTopic, direction, packet.topic.unwrap_or_default());
            transaction.add(MqttPublishMessage, direction, packet.rest);
        }
        _ => {
            for (topic, _) in packet.topics() {
                // A rule about the acknowledgement may name the topics too.
                for direction in [direction, direction.opposite()] {
                    transaction.add(
                        if packet.kind == SUBSCRIBE { MqttSubscribeTopic } else { MqttUnsubscribeTopic },
                        direction,
                        topic,
                    );
                }
            }
        }
    }
}
