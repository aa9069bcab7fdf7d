//! MQTT packets.

use super::keyword::{Family, Kind::*, keyword};
use crate::AppProto::Mqtt;
use crate::Buffer::{self, *};
use crate::Step;
use crate::draft::Draft;
use crate::syntax::Result;
use crate::syntax::value::{Arguments, choice, compare, negation, unquoted};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "MQTT", apps: &[Mqtt], keywords: &[
    keyword(&["mqtt.type"], Value(kind), "The packet's type, such as `CONNECT`."),
    keyword(&["mqtt.flags"], Value(|d, text| flags(d, text, MqttFlags, FLAGS)), "A list of `[!]dup` and `[!]retain`."),
    keyword(&["mqtt.qos"], Number(MqttQos), "The quality of service."),
    keyword(&["mqtt.protocol_version"], Number(MqttVersion), "3, 4 (for 3.1.1) or 5."),
    keyword(&["mqtt.reason_code", "mqtt.connack.return_code"], Number(MqttReasonCode), "Each reason code."),
    keyword(&["mqtt.connack.session_present"], Value(session), "`yes` or `no`: the server resumes a session."),
    keyword(&["mqtt.connect.flags"], Value(|d, text| flags(d, text, MqttConnectFlags, CONNECT_FLAGS)), "A list of \
        `[!]username`, `password`, `will`, `will_retain`, `clean_session`."),
    keyword(&["mqtt.connect.protocol_string"], Named("mqtt", Some(crate::Direction::ToServer)), "`MQTT` or `MQIsdp`."),
    keyword(&["mqtt.connect.clientid"], Sticky(MqttClientId), "The client's identifier."),
    keyword(&["mqtt.connect.username"], Sticky(MqttUser), "Its user name."),
    keyword(&["mqtt.connect.password"], Sticky(MqttPassword), "Its password."),
    keyword(&["mqtt.connect.willtopic"], Sticky(MqttWillTopic), "The topic of its will."),
    keyword(&["mqtt.connect.willmessage"], Sticky(MqttWillMessage), "The message of its will."),
    keyword(&["mqtt.publish.topic"], Sticky(MqttPublishTopic), "The topic of a publication."),
    keyword(&["mqtt.publish.message"], Sticky(MqttPublishMessage), "Its message."),
    keyword(&["mqtt.subscribe.topic"], Sticky(MqttSubscribeTopic), "Each topic subscribed to."),
    keyword(&["mqtt.unsubscribe.topic"], Sticky(MqttUnsubscribeTopic), "Each topic unsubscribed from."),
]};

#[rustfmt::skip]
const TYPES: &[(&str, u64)] = &[
    ("connect", 1), ("connack", 2), ("publish", 3), ("puback", 4), ("pubrec", 5), ("pubrel", 6), ("pubcomp", 7),
    ("subscribe", 8), ("suback", 9), ("unsubscribe", 10), ("unsuback", 11), ("pingreq", 12), ("pingresp", 13),
    ("disconnect", 14), ("auth", 15), ("unassigned", 0),
];
const FLAGS: &[(&str, u64)] = &[("retain", 1), ("dup", 8)];
const CONNECT_FLAGS: &[(&str, u64)] =
    &[("clean_session", 2), ("will", 4), ("will_retain", 0x20), ("password", 0x40), ("username", 0x80)];

fn kind(draft: &mut Draft, text: &str) -> Result {
    draft.require_apps(FAMILY.apps)?;
    draft.test(MqttType, Step::Number(vec![compare("=", choice(unquoted(text), TYPES)?)?]))
}

fn session(draft: &mut Draft, text: &str) -> Result {
    let wanted = choice(unquoted(text), &[("yes", 1), ("true", 1), ("no", 0), ("false", 0)])?;
    draft.require_apps(FAMILY.apps)?;
    draft.test(MqttSessionPresent, Step::Number(vec![compare("=", wanted)?]))
}

fn flags(draft: &mut Draft, text: &str, buffer: Buffer, names: &[(&str, u64)]) -> Result {
    let (mut set, mut clear) = (0, 0);
    for (negated, name) in Arguments::new(unquoted(text)).map(negation) {
        *if negated { &mut clear } else { &mut set } |= choice(name, names)?;
    }
    let passing = (0..256).filter(|byte| byte & set == set && byte & clear == 0);
    draft.require_apps(FAMILY.apps)?;
    draft.test(buffer, Step::Number(passing.map(|byte| compare("=", byte)).collect::<Result<_>>()?))
}
