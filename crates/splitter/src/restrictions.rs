//! What to tell the operator: the stages that rules switch off, and the settings that can cost alerts.

use std::fmt;

use serde::{Deserialize, Serialize};
use weir_rules::{Demand, HeaderRules, RuleSet};

use crate::config::{BalanceKey, BalanceMode, Config, FilterMode, LocalityKey, LocalityPolicy};

/// How many rules a message names.
const NAMED_RULES: usize = 8;

/// A stage that rules can switch off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// Merging bare ACKs.
    Filter,
    /// Shunting encrypted flows.
    Shunt,
    /// Dropping the packets of shunted flows in the kernel.
    KernelShunt,
}

impl Stage {
    /// Its name in summaries and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Stage::Filter => "filter",
            Stage::Shunt => "shunt",
            Stage::KernelShunt => "kernel_shunt",
        }
    }

    fn cost(self) -> &'static str {
        match self {
            Stage::Filter => "the sensors get every bare ACK, which in a download is about one packet in three",
            Stage::Shunt => "the sensors get encrypted flows whole, which on an uplink is most of the traffic",
            Stage::KernelShunt => "Weir has to capture and test each packet that it shunts",
        }
    }
}

/// A stage that is on in the settings, and off for the traffic that some rules cover. It displays as one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Restriction {
    /// Which stage.
    pub stage: Stage,
    /// The rules, in order.
    pub sids: Vec<u32>,
    /// What they do that needs the packets.
    pub reason: String,
    /// What is lost by it.
    pub cost: String,
    /// How to switch the stage on all the same.
    pub remedy: String,
}

impl fmt::Display for Restriction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Restriction { stage, sids, reason, cost, remedy } = self;
        let (stage, count, sids) = (stage.name().replace('_', " "), sids.len(), some(sids, ", "));
        write!(
            f,
            "the {stage} is off for the traffic of rules that {reason}: {count} (sid {sids}), so {cost}; {remedy}"
        )
    }
}

/// The first few of `sids`.
fn some(sids: &[u32], separator: &str) -> String {
    let named = sids.iter().take(NAMED_RULES).map(u32::to_string);
    Vec::from_iter(named.chain((sids.len() > NAMED_RULES).then(|| "...".to_owned()))).join(separator)
}

impl Config {
    /// The stages of these settings that `rules` switch off, for all traffic or for whole networks.
    pub fn restrictions(&self, rules: &HeaderRules) -> Vec<Restriction> {
        let filters = self.filter.mode != FilterMode::Off;
        let shunts = self.shunt.encrypted && !self.shunt.protocols.is_empty();
        let (any_ack, packets) = ("could match any bare ACK", "count a flow's packets");
        let causes = [
            (filters, Stage::Filter, Demand::Acks, any_ack),
            (filters, Stage::Filter, Demand::Packets, packets),
            (shunts, Stage::Shunt, Demand::Acks, any_ack),
            (shunts, Stage::Shunt, Demand::Packets, packets),
            (shunts, Stage::Shunt, Demand::Bytes, "read a stream's length"),
            (shunts, Stage::KernelShunt, Demand::Headers, "test every packet's header"),
        ];
        let restriction = |(is_on, stage, demand, reason): (bool, Stage, Demand, &str)| {
            let sids = Some(rules.demanding(demand)).filter(|sids| is_on && !sids.is_empty())?;
            let remedy = format!(
                "narrow their addresses or ports, or set filter.ignore_sids=[{}] and accept that they may miss",
                some(&sids, ",")
            );
            Some(Restriction { stage, sids, reason: reason.to_owned(), cost: stage.cost().to_owned(), remedy })
        };
        causes.into_iter().filter_map(restriction).collect()
    }

    /// The ways in which these settings can cost alerts, with `rules` on so many external `sensors`.
    pub fn warnings(&self, rules: &RuleSet, sensors: usize) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.filter.mode != FilterMode::Off && rules.rules().is_empty() && rules.refusals().is_empty() {
            warnings.push(
                "filtering without rules: a rule that matches a packet without payload may miss it; \
                 give the sensors' rules with -S, or set filter.mode=off"
                    .to_owned(),
            );
        }
        if self.filter.mode == FilterMode::Stateless {
            warnings.push(
                "filter.mode=stateless removes handshakes and ACKs: sensors that reassemble TCP will lose alerts"
                    .to_owned(),
            );
        }
        if self.locality.key == LocalityKey::Destination && self.locality.policy != LocalityPolicy::Off {
            warnings.push(
                "locality.key=destination reorders the two directions of a conversation: \
                 sensors that reassemble TCP will lose alerts"
                    .to_owned(),
            );
        }
        let sids = Vec::from_iter(rules.across_flows().map(|rule| rule.info.sid));
        if sensors > 1 && !sids.is_empty() {
            let advice = match (self.balance.mode, self.balance.key) {
                (BalanceMode::Hash, BalanceKey::FiveTuple) => {
                    "balance.steer keeps together the flows of the host that they track, \
                     but where one tracks a flow's client and another its server, the second may miss"
                }
                (_, BalanceKey::HomeHost) => "those that track an outside host may miss",
                _ => "each sensor counts only its share; the default balance.mode and balance.key steer by these rules",
            };
            warnings.push(format!(
                "rules count or keep state across flows: {} (sid {}); {advice}",
                sids.len(),
                some(&sids, ", "),
            ));
        }
        warnings
    }
}
