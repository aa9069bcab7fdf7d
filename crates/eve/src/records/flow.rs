//! The `flow` record.

use serde::{Serialize, Serializer};
use weir_packet::{TcpFlags, protocol};

use super::common::Totals;
use crate::flow::{EndReason, Flow};
use crate::timestamp::Timestamp;

#[derive(Serialize)]
pub(crate) struct FlowBody {
    #[serde(skip_serializing_if = "Option::is_none")]
    app_proto: Option<&'static str>,
    flow: Summary,
    #[serde(skip_serializing_if = "Option::is_none")]
    tcp: Option<Tcp>,
}

#[derive(Serialize)]
struct Summary {
    #[serde(flatten)]
    totals: Totals,
    end: Timestamp,
    age: u64,
    state: State,
    reason: EndReason,
    alerted: bool,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    New,
    Established,
    Closed,
}

#[derive(Serialize)]
struct Tcp {
    tcp_flags: String,
    tcp_flags_ts: String,
    tcp_flags_tc: String,
    #[serde(flatten)]
    names: FlagNames,
    state: State,
}

/// A member that is `true` for each flag that is set.
struct FlagNames(TcpFlags);

impl Serialize for FlagNames {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let names = ["fin", "syn", "rst", "psh", "ack", "urg", "ecn", "cwr"].into_iter().enumerate();
        serializer.collect_map(names.filter(|(bit, _)| self.0.0 >> bit & 1 != 0).map(|(_, name)| (name, true)))
    }
}

impl FlowBody {
    pub(crate) fn new(flow: &Flow, reason: EndReason) -> FlowBody {
        let [client, server] = [flow.client, flow.client.other()].map(|side| TcpFlags(flow.tcp_flags[side.index()]));
        let both = client | server;
        let both_finished = client.contains(TcpFlags::FIN) && server.contains(TcpFlags::FIN);
        let state = if both_finished || both.contains(TcpFlags::RST) {
            State::Closed
        } else if flow.established {
            State::Established
        } else {
            State::New
        };
        let hex = |flags: TcpFlags| format!("{:02x}", flags.0);
        FlowBody {
            app_proto: flow.app_proto,
            flow: Summary {
                totals: Totals::new(flow),
                end: Timestamp(flow.latest),
                age: flow.latest.as_secs().saturating_sub(flow.started.as_secs()),
                state,
                reason,
                alerted: flow.alerted,
            },
            tcp: (flow.key.protocol == protocol::TCP).then(|| Tcp {
                tcp_flags: hex(both),
                tcp_flags_ts: hex(client),
                tcp_flags_tc: hex(server),
                names: FlagNames(both),
                state,
            }),
        }
    }
}
