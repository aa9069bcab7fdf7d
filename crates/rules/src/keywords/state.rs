//! What a rule remembers of a flow or a host.

use super::keyword::{Family, Kind::*, keyword};
use super::meta;
use crate::Dialect::Suricata;
use crate::Side::{Destination, Source};
use crate::draft::Draft;
use crate::syntax::value::{Arguments, choice, end_of, first_word, name, none_of, number, positive};
use crate::syntax::{Fault, Result};
use crate::{
    BitChange, BitOwner, Cause, Condition, Effect, FlowintChange, FlowintTest, FlowintValue, Keeper, TagLimit, Test,
};
use std::time::Duration;

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "State", apps: &[], keywords: &[
    keyword(&["flowbits"], Value(flowbits),
        "`set|unset|toggle|isset|isnotset, name`, or `noalert`. Names can be joined \
        by `&`, and in a test by `|`."),
    keyword(&["flowint"], Value(flowint), "`name, isset|notset`, or `name, operator, value` with `=`, `+`, `-` or a \
        comparison.").only(&[Suricata]),
    keyword(&["xbits"], Value(xbits), "`command, name, track ip_src|ip_dst|ip_pair[, expire N]`; 30 seconds by \
        default.").only(&[Suricata]),
    keyword(&["hostbits"], Value(hostbits), "`command, name[, src|dst]`; a bit lasts 300 seconds.").only(&[Suricata]),
    keyword(&["flowvar"], Value(|d, text| captured(d, text, Keeper::Flow)), "`name, \"text\"`: what a `pcre` captured for the flow has this text.").only(&[Suricata]),
    keyword(&["pktvar"], Value(|d, text| captured(d, text, Keeper::Packet)), "The same for the packet.").only(&[Suricata]),
    keyword(&["tag"], Value(tag),
        "`session|host[, N, packets|bytes|seconds][, src|dst]`: logs the packets that follow."),
]};

#[derive(Clone, Copy)]
enum Command {
    Test { set: bool },
    Change(BitChange),
}

const COMMANDS: &[(&str, Command)] = &[
    ("isset", Command::Test { set: true }),
    ("isnotset", Command::Test { set: false }),
    ("set", Command::Change(BitChange::Set)),
    ("unset", Command::Change(BitChange::Unset)),
    ("toggle", Command::Change(BitChange::Toggle)),
];

fn flowbits(draft: &mut Draft, text: &str) -> Result {
    let mut arguments = Arguments::new(text);
    let command = match arguments.require("a command")? {
        "noalert" => return meta::no_alert(draft).and(arguments.finish()),
        word @ ("setx" | "reset") => {
            return Err(Fault::new(Cause::Unsupported, word, "groups of flowbits are not supported"));
        }
        word => choice(word, COMMANDS)?,
    };
    let read = |text: &str| name(text.trim_ascii()).map(String::from);
    for names in arguments.require("a name")?.split('&') {
        match command {
            Command::Test { set } => {
                let names = names.split('|').map(read).collect::<Result<_>>()?;
                draft.rule.conditions.push(Condition::Flowbits { names, set });
            }
            Command::Change(change) => draft.rule.effects.push(Effect::Flowbit { name: read(names)?, change }),
        }
    }
    // Snort 2 can put the bit in a group, which matters only to the commands refused above.
    if matches!(command, Command::Change(BitChange::Set)) {
        arguments.next().map(name).transpose()?;
    }
    arguments.finish()
}

fn xbits(draft: &mut Draft, text: &str) -> Result {
    host_bit(draft, text, |arguments| {
        let (mut owner, mut seconds) = (None, 30);
        for argument in arguments {
            let owners = [
                ("ip_src", BitOwner::Host(Source)),
                ("ip_dst", BitOwner::Host(Destination)),
                ("ip_pair", BitOwner::Pair),
            ];
            match first_word(argument) {
                ("track", word) => owner = Some(choice(word, &owners)?),
                ("expire", value) => seconds = positive(value)?,
                _ => return Err(none_of(argument, &["track X", "expire N"])),
            }
        }
        Ok((owner.ok_or_else(|| Fault::expected("`track`", end_of(text)))?, seconds))
    })
}

fn hostbits(draft: &mut Draft, text: &str) -> Result {
    host_bit(draft, text, |mut arguments| {
        let side =
            arguments.next().map_or(Ok(Source), |word| choice(word, &[("src", Source), ("dst", Destination)]))?;
        arguments.finish().map(|()| (BitOwner::Host(side), 300))
    })
}

/// `rest` reads what follows the name, and gives the owner and the seconds that the bit lasts.
fn host_bit(draft: &mut Draft, text: &str, rest: impl Fn(Arguments) -> Result<(BitOwner, u32)>) -> Result {
    if text == "noalert" {
        return meta::no_alert(draft);
    }
    let mut arguments = Arguments::new(text);
    let command = choice(arguments.require("a command")?, COMMANDS)?;
    let name = name(arguments.require("a name")?)?.to_owned();
    let (owner, seconds) = rest(arguments)?;
    let expire = Duration::from_secs(seconds.into());
    match command {
        Command::Test { set } => draft.rule.conditions.push(Condition::HostBit { name, owner, set }),
        Command::Change(change) => draft.rule.effects.push(Effect::HostBit { name, owner, change, expire }),
    }
    Ok(())
}

fn flowint(draft: &mut Draft, text: &str) -> Result {
    let mut arguments = Arguments::new(text);
    let variable = name(arguments.require("a name")?)?.to_owned();
    let operator = arguments.require("an operator")?;
    let mut value = || match arguments.require("a value")? {
        text if text.starts_with(|c: char| c.is_ascii_digit()) => number(text).map(FlowintValue::Literal),
        text => name(text).map(|name| FlowintValue::Named(name.into())),
    };
    let changes = [("=", FlowintChange::Assign), ("+", FlowintChange::Add), ("-", FlowintChange::Subtract)];
    if let Some(&(_, change)) = changes.iter().find(|entry| entry.0 == operator) {
        draft.rule.effects.push(Effect::Flowint { name: variable, change, value: value()? });
        return arguments.finish();
    }
    let test = match operator {
        "isset" => FlowintTest::IsSet(true),
        "notset" | "isnotset" => FlowintTest::IsSet(false),
        "!=" => FlowintTest::Compare { less: true, equal: false, greater: true, value: value()? },
        "<" | "<=" | "==" | ">=" | ">" => {
            let [less, equal, greater] = ['<', '=', '>'].map(|sign| operator.contains(sign));
            FlowintTest::Compare { less, equal, greater, value: value()? }
        }
        _ => return Err(none_of(operator, &["=", "+", "-", "==", "!=", "<", "<=", ">", ">=", "isset", "notset"])),
    };
    draft.rule.conditions.push(Condition::Flowint { name: variable, test });
    arguments.finish()
}

/// Snort 3 writes `host_src, packets 5` for `host, 5, packets, src`.
fn tag(draft: &mut Draft, text: &str) -> Result {
    let mut words = text.split([',', ' ', '\t']).filter(|word| !word.is_empty());
    let targets =
        [("session", None), ("host", Some(Destination)), ("host_src", Some(Source)), ("host_dst", Some(Destination))];
    let mut host = choice(words.next().unwrap_or(text), &targets)?;
    let (mut count, mut unit) = (None, None);
    for word in words {
        match word {
            "src" | "dst" if host.is_some() => host = Some(if word == "src" { Source } else { Destination }),
            "packets" | "bytes" | "seconds" if unit.is_none() => unit = Some(word),
            _ if count.is_none() => count = Some(number::<u32>(word)?),
            _ => return Err(Fault::expected("no further argument", word)),
        }
    }
    let limit = match (count.map_or(256, u64::from), unit) {
        (count, Some("bytes")) => TagLimit::Bytes(count),
        (count, Some("seconds")) => TagLimit::Time(Duration::from_secs(count)),
        (count, _) => TagLimit::Packets(count),
    };
    draft.rule.effects.push(Effect::Tag { host, limit });
    Ok(())
}

fn captured(draft: &mut Draft, text: &str, keeper: Keeper) -> Result {
    let (variable, value) = text.split_once(',').ok_or_else(|| Fault::expected("`name, \"text\"`", text))?;
    let bytes = match value.trim_ascii() {
        value if value.starts_with('"') => super::content::literal(draft, value)?.bytes,
        value => value.into(),
    };
    draft.extension.tests.push(Test::Captured { keeper, name: name(variable.trim_ascii())?.into(), bytes });
    Ok(())
}
