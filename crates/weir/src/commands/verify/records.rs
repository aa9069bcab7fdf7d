//! How the sensor's logs differ behind the splitter, for people.

use std::net::SocketAddr;

use weir_lab::{FlowDifference, Verification};

use crate::text::{count, table};

fn example(conversation: Option<[SocketAddr; 2]>) -> String {
    conversation.map(|[a, b]| format!("e.g. between {a} and {b}")).unwrap_or_default()
}

fn change(before: u64, after: u64, what: &str) -> String {
    let share = 100.0 * before.abs_diff(after) as f64 / before.max(1) as f64;
    match after.cmp(&before) {
        std::cmp::Ordering::Less => format!("{share:.1}% fewer {what}"),
        std::cmp::Ordering::Equal => format!("the same {what}"),
        std::cmp::Ordering::Greater => format!("{share:.1}% more {what}"),
    }
}

fn flows(flows: &FlowDifference) -> String {
    let packets = change(flows.without.packets, flows.with.packets, "packets");
    let bytes = change(flows.without.bytes, flows.with.bytes, "bytes");
    let kinds = [
        (flows.with_fewer_packets, "with fewer packets", String::new()),
        (flows.with_under_half_the_bytes, "with under half their bytes", "shunt.log keeps the true totals".into()),
        (flows.never_closed, "that never close", example(flows.never_closed_example)),
    ];
    let rows = kinds.into_iter().filter(|kind| kind.0 > 0);
    let rows = rows.map(|(flows, what, note)| vec![String::new(), count(flows), format!("flows {what}"), note]);
    format!("\nBehind the splitter, flow records have {packets} and {bytes}.\n{}", table("<><<", &Vec::from_iter(rows)))
}

pub(super) fn text(outcome: &Verification) -> String {
    let heading = ["records", "without", "with", "missing", "extra", "changed", ""];
    let mut rows = vec![heading.map(String::from).to_vec()];
    for (kind, it) in &outcome.records {
        let counts = [it.without, it.with, it.missing, it.extra, it.changed].map(count);
        rows.push([kind.clone()].into_iter().chain(counts).chain([example(it.example)]).collect());
    }
    let no_flows = || "\nThe sensor wrote no flow record, so the totals of flows were not compared.\n".into();
    format!("\n{}{}", table("<>>>>><", &rows), outcome.flows.as_ref().map_or_else(no_flows, flows))
}
