//! Where the true totals of shunted flows go: to `shunted.json`, and as `flow` records to the EVE logs.

use weir_eve::{EndReason, Event, Flow, Format};
use weir_io::{EventLog, LogTarget, WhenFull};
use weir_splitter::{Filtered, FlowTotals, Reason};

use crate::config::Config;

#[derive(Clone)]
pub(crate) struct ShuntLog {
    totals: EventLog,
    eve: Vec<EventLog>,
    format: Format,
}

impl ShuntLog {
    /// Opens what `config` asks for, if anything. A target among the logs that are `open` is shared, so that it has
    /// one writer.
    pub(crate) fn open(config: &Config, open: &[EventLog], when_full: &WhenFull) -> weir_io::Result<Option<Self>> {
        let Some(totals) = config.shunt_log() else { return Ok(None) };
        let share = |target: LogTarget| match open.iter().find(|log| *log.target() == target) {
            Some(log) => Ok(log.clone()),
            None => EventLog::open(&target, when_full.clone()),
        };
        let mut format = Format::default();
        format.community_id_seed = config.eve.community_id_seed;
        let eve = config.eve_logs().into_iter().map(share).collect::<weir_io::Result<_>>()?;
        Ok(Some(Self { totals: share(totals)?, eve, format }))
    }

    pub(crate) fn write(&self, flows: impl Iterator<Item = FlowTotals>) -> weir_io::Result<()> {
        let (mut lines, mut records) = (Vec::new(), Vec::new());
        for totals in flows {
            serde_json::to_writer(&mut lines, &totals.flow).expect("a flow is plain data");
            lines.push(b'\n');
            self.format.write_eve(&mut records, &Event::Flow(&eve_flow(&totals), EndReason::Shunted));
        }
        self.eve.iter().map(|log| log.write(&records)).fold(self.totals.write(&lines), Result::and)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &EventLog> {
        self.eve.iter().chain([&self.totals])
    }
}

fn eve_flow(totals: &FlowTotals) -> Flow {
    let FlowTotals { flow: counts, key, client, .. } = totals;
    let (up, down) = (client.index(), client.other().index());
    let mut flow = Flow::new(*key, *client, counts.start.into());
    flow.latest = counts.end.into();
    flow.packets[up] = counts.pkts_toserver;
    flow.packets[down] = counts.pkts_toclient;
    flow.bytes[up] = counts.bytes_toserver;
    flow.bytes[down] = counts.bytes_toclient;
    flow.tcp_flags[up] = totals.tcp_flags[0];
    flow.tcp_flags[down] = totals.tcp_flags[1];
    flow.vlans = totals.vlans;
    flow.icmp = totals.icmp;
    flow.established = counts.pkts_toserver > 0 && counts.pkts_toclient > 0;
    let protocols = [(Filtered::ShuntTls, "tls"), (Filtered::ShuntQuic, "quic"), (Filtered::ShuntSsh, "ssh")];
    flow.app_proto = protocols.into_iter().find(|(reason, _)| reason.name() == counts.reason).map(|(_, name)| name);
    flow
}
