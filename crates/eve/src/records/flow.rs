//! The `flow` and `netflow` records.

use weir_packet::{TcpFlags, protocol};
use weir_protocols::Members;
use weir_rules::Direction;

use super::Record;
use super::common::{self, Subject};
use crate::flow::{EndReason, Flow};
use crate::timestamp::Timestamp;

impl Record<'_> {
    pub(super) fn flow(&mut self, flow: &Flow, reason: EndReason) {
        // To Suricata, an ICMP error is part of the flow that it is about, and few protocols have flows.
        let is_known = match flow.key.protocol {
            protocol::ICMP => !matches!(flow.icmp, None | Some([3..=5 | 11 | 12, _])),
            other => {
                matches!(other, protocol::TCP | protocol::UDP | protocol::ICMPV6 | protocol::SCTP | 50)
            }
        };
        if self.layout.is_suricata() && !is_known {
            return;
        }
        if self.layout.has("flow") {
            self.both_ways(flow, reason);
        }
        for direction in Direction::BOTH {
            if self.layout.has("netflow") && flow.packets[flow.client.index() ^ direction as usize] > 0 {
                self.one_way(flow, direction);
            }
        }
    }

    fn begin_summary(&mut self, event_type: &'static str, flow: &Flow, direction: Direction) {
        self.begin(event_type, Subject::in_flow(flow, direction, flow.latest));
        let answer = flow.detail.icmp_answer;
        let both = if direction == Direction::ToServer {
            [flow.icmp, answer.filter(|_| event_type == "flow")]
        } else {
            [answer, None]
        };
        for (names, values) in
            [["icmp_type", "icmp_code"], ["response_icmp_type", "response_icmp_code"]].into_iter().zip(both)
        {
            for (name, value) in names.into_iter().zip(values.into_iter().flatten()) {
                self.m.number(name, value);
            }
        }
        self.m.maybe_number("spi", flow.detail.spi);
        self.protocols(flow);
        let sender = flow.client.index() ^ direction as usize;
        if self.layout.ethernet {
            self.m.section("ether", |m| {
                for (name, side) in [("dest_macs", 1 - sender), ("src_macs", sender)] {
                    m.list(name, flow.detail.macs[side].iter().flatten(), |m, mac| m.hex("", mac, ":"));
                }
            });
        }
    }

    fn both_ways(&mut self, flow: &Flow, reason: EndReason) {
        self.begin_summary("flow", flow, Direction::ToServer);
        let (is_suricata, is_tcp, detail) =
            (self.layout.is_suricata(), flow.key.protocol == protocol::TCP, &flow.detail);
        let flags = if is_suricata {
            detail.tcp_flags
        } else {
            [flow.client, flow.client.other()].map(|side| flow.tcp_flags[side.index()])
        };
        let state = match detail.tcp_state {
            _ if detail.is_bypassed && is_suricata => "bypassed",
            _ if !is_suricata || !is_tcp => own_state(flow, flags.map(TcpFlags)),
            None | Some("syn_sent" | "syn_recv") => "new",
            Some("last_ack" | "time_wait" | "closed") => "closed",
            Some(_) => "established",
        };
        self.m.object("flow", |m| {
            common::totals(m, flow);
            span(m, flow);
            m.text("state", state);
            m.maybe("bypass", (state == "bypassed").then_some("local"));
            m.text(
                "reason",
                match reason {
                    EndReason::Timeout => "timeout",
                    EndReason::Forced => "forced",
                    EndReason::Shutdown => "shutdown",
                    EndReason::Shunted => "shunted",
                    EndReason::Reused => {
                        if is_suricata {
                            "tcp_reuse"
                        } else {
                            "reused"
                        }
                    }
                },
            );
            m.boolean("alerted", flow.alerted);
            m.maybe("action", detail.is_passed.then_some("pass"));
            m.maybe_number("tx_cnt", Some(detail.transactions).filter(|&count| count > 0));
            if is_suricata && detail.is_midstream {
                m.objects("exception_policy", ["stream_midstream"], |m, target| {
                    m.text("target", target);
                    m.text("policy", "ignore");
                });
            }
        });
        if is_tcp {
            self.m.object("tcp", |m| {
                for (name, flags) in
                    [("tcp_flags", flags[0] | flags[1]), ("tcp_flags_ts", flags[0]), ("tcp_flags_tc", flags[1])]
                {
                    m.hex(name, &[flags], "");
                }
                flag_names(m, flags[0] | flags[1]);
                m.maybe("state", if is_suricata { detail.tcp_state } else { Some(state) });
                for (index, [gap, regions]) in
                    [["ts_gap", "ts_max_regions"], ["tc_gap", "tc_max_regions"]].into_iter().enumerate()
                {
                    m.flag(gap, detail.gaps[flow.client.index() ^ index]);
                    m.maybe_number(regions, detail.tcp_state.filter(|_| is_suricata).map(|_| detail.regions[index]));
                }
            });
        }
        self.finish();
    }

    fn one_way(&mut self, flow: &Flow, direction: Direction) {
        self.begin_summary("netflow", flow, direction);
        let sender = flow.client.index() ^ direction as usize;
        self.m.object("netflow", |m| {
            m.number("pkts", flow.packets[sender]);
            m.number("bytes", flow.bytes[sender]);
            m.written("start", |out| Timestamp(flow.started).push(out));
            span(m, flow);
            m.number("min_ttl", flow.detail.ttls[sender][0]);
            m.number("max_ttl", flow.detail.ttls[sender][1]);
        });
        if flow.key.protocol == protocol::TCP {
            self.m.object("tcp", |m| {
                m.hex("tcp_flags", &[flow.tcp_flags[sender]], "");
                flag_names(m, flow.tcp_flags[sender]);
            });
        }
        self.finish();
    }
}

fn own_state(flow: &Flow, [client, server]: [TcpFlags; 2]) -> &'static str {
    let is_closed =
        client.contains(TcpFlags::FIN) && server.contains(TcpFlags::FIN) || (client | server).contains(TcpFlags::RST);
    if is_closed {
        "closed"
    } else if flow.established {
        "established"
    } else {
        "new"
    }
}

fn span(m: &mut Members, flow: &Flow) {
    m.written("end", |out| Timestamp(flow.latest).push(out));
    m.number("age", flow.latest.as_secs().saturating_sub(flow.started.as_secs()));
}

fn flag_names(m: &mut Members, flags: u8) {
    for (bit, name) in ["fin", "syn", "rst", "psh", "ack", "urg", "ecn", "cwr"].into_iter().enumerate() {
        m.flag(name, flags >> bit & 1 != 0);
    }
}
