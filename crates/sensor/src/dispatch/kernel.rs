//! Offering the kernel's shunt the flows that the sensor is finished with.

use std::collections::VecDeque;

use weir_flow::tcp::{Connection, Segment};
use weir_flow::{FlowId, Table, Tick, Vlans};
use weir_packet::kernel_shunt::{self, FlowTuple, Report, Request, Scope};
use weir_packet::{Packet, Side, TcpFlags};

use super::entry::{Entry, Offer};
use super::round::Round;

/// While this many requests have not been polled, no flow is offered. It is then offered at a later packet.
const MAX_REQUESTS: usize = 4096;
const SIDES: [Side; 2] = [Side::Low, Side::High];

#[derive(Default)]
pub(super) struct KernelShunt {
    /// The generation of the detector whose verdicts count, once the shunt is switched on.
    generation: Option<u32>,
    pub(super) requests: VecDeque<Request>,
    /// The reports that the next round applies.
    pub(super) reports: Vec<Report>,
}

impl KernelShunt {
    /// Follows the verdicts of the detector of `generation`. Other rules may need the flows that have been offered.
    pub(super) fn enable(&mut self, table: &mut Table<Entry>, generation: u32) {
        if self.generation.replace(generation) != Some(generation) {
            for id in table.ids().collect::<Vec<_>>() {
                self.withdraw(table, id);
            }
        }
    }

    /// Offers the flow of `packet`, which has been dealt out, if it is time to.
    #[inline]
    pub(super) fn consider(&mut self, table: &mut Table<Entry>, id: FlowId, packet: &Packet<'_>) {
        let Some(generation) = self.generation else { return };
        let entry = &mut table[id];
        let Offer::After(packets) = entry.offer else { return };
        if !entry.assignment.cell.is_finished_under(generation) || entry.tcp.is_closing() {
            return;
        }
        entry.offer = Offer::After(packets.saturating_sub(1));
        let is_plain = packet.tunnel_depth() == 0 && (packet.is_tcp() || packet.is_udp());
        if packets <= 1 && is_plain && self.requests.len() < MAX_REQUESTS {
            entry.offer = Offer::Made;
            let (cookie, next_seq) = (entry.serial, SIDES.map(|side| entry.tcp.sender(side).next().unwrap_or(0)));
            let mut offer = kernel_shunt::Offer::new(tuple(table, id), Scope::All, packet.time(), next_seq);
            offer.cookie = cookie;
            self.requests.push_back(Request::Offer(offer));
        }
    }

    /// Takes a flow back, if the kernel may have it.
    #[inline]
    pub(super) fn withdraw(&mut self, table: &mut Table<Entry>, id: FlowId) {
        if table[id].offer == Offer::Made {
            table[id].offer = Offer::default();
            self.requests.push_back(Request::Withdraw(tuple(table, id)));
        }
    }

    /// Brings the flows that have been reported on up to date, and has their workers count the dropped packets.
    pub(super) fn apply_reports(&mut self, table: &mut Table<Entry>, round: &mut Round<'_>, now: Tick) {
        for report in self.reports.drain(..) {
            let lookup = table.lookup_key(report.flow.key, Side::Low, Vlans::new(&report.flow.vlans[0]));
            let Some(id) = table.find_related(&lookup).filter(|&id| table[id].serial == report.cookie) else {
                continue;
            };
            let entry = &mut table[id];
            if report.ended && entry.offer == Offer::Made {
                // The kernel may have had no room, so the next offer waits longer than the first.
                entry.offer = Offer::After(u8::MAX);
            }
            if report.packets() > 0 {
                entry.latest = entry.latest.max(now);
                if entry.tcp.is_established() {
                    catch_up(&mut entry.tcp, &report);
                }
                round.add_unseen(&mut entry.assignment, (&report).into());
            }
        }
    }
}

fn tuple(table: &Table<Entry>, id: FlowId) -> FlowTuple {
    FlowTuple { key: table.key(id).into(), vlans: SIDES.map(|side| table.vlans(id, side).ids()) }
}

/// Moves `connection` to where the dropped segments took it, so that its FIN or reset is believed.
fn catch_up(connection: &mut Connection, report: &Report) {
    let last_bytes =
        SIDES.into_iter().zip(report.sides).filter(|(_, dropped)| dropped.packets > 0).map(|(side, dropped)| {
            let mut segment = Segment::new(side, TcpFlags::ACK, dropped.next_seq.wrapping_sub(1), dropped.ack, 1);
            segment.window = dropped.window;
            segment
        });
    for segment in last_bytes.clone() {
        connection.skip_to(&segment);
    }
    for segment in last_bytes {
        connection.handle_segment(&segment);
    }
}
