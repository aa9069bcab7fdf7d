//! What the kernel says about an interface.

use weir_io::net::{Coalescing, Interface, LinkCounters, Offloads, ReceiveQueues, RingSize};

use crate::text::count;

#[derive(Default)]
pub(super) struct Settings {
    pub(super) name: String,
    pub(super) is_enabled: bool,
    pub(super) has_link: bool,
    pub(super) mtu: u32,
    pub(super) offloads: Offloads,
    pub(super) ring: Option<RingSize>,
    pub(super) coalescing: Option<Coalescing>,
    pub(super) queues: Option<ReceiveQueues>,
    pub(super) counters: LinkCounters,
}

impl Settings {
    pub(super) fn read(name: &str) -> weir_io::Result<Self> {
        let interface = Interface::open(name)?;
        Ok(Self {
            name: name.into(),
            is_enabled: interface.is_enabled(),
            has_link: interface.is_up(),
            mtu: interface.mtu()?,
            offloads: interface.offloads(),
            ring: interface.ring_size(),
            coalescing: interface.coalescing(),
            queues: interface.receive_queues(),
            counters: interface.counters()?,
        })
    }

    pub(super) fn rows(&self) -> Vec<(&'static str, String)> {
        let link = match (self.is_enabled, self.has_link) {
            (false, _) => "switched off",
            (true, false) => "no carrier",
            (true, true) => "up",
        };
        let Offloads { gro, lro, tso, rx_checksum, tx_checksum, .. } = self.offloads;
        let all =
            [("GRO", gro), ("LRO", lro), ("TSO", tso), ("rx checksum", rx_checksum), ("tx checksum", tx_checksum)];
        let offloads: Vec<_> = all.into_iter().filter_map(|(name, on)| on.then_some(name)).collect();
        let ring = self.ring.map(|ring| format!("{} of at most {} frames", ring.current, ring.max));
        let coalescing = self.coalescing.map(|delay| match delay.adaptive {
            true => "adaptive".into(),
            false => format!("{} µs or {} frames", delay.micros, delay.frames),
        });
        let queues = self.queues.map(|queues| match (queues.count, queues.symmetric) {
            (count @ ..=1, _) => count.to_string(),
            (count, Some(true)) => format!("{count}, with a symmetric RSS hash"),
            (count, Some(false)) => format!("{count}, with an asymmetric RSS hash"),
            (count, None) => format!("{count}, with an RSS hash that the driver does not report"),
        });
        let LinkCounters { received, errors, discarded, missed, .. } = self.counters;
        let [received, errors, discarded, missed] = [received, errors, discarded, missed].map(count);
        let reported = |value: Option<String>| value.unwrap_or_else(|| "not reported by the driver".into());
        vec![
            ("link", link.into()),
            ("MTU", self.mtu.to_string()),
            ("offloads in use", if offloads.is_empty() { "none".into() } else { offloads.join(", ") }),
            ("receive ring", reported(ring)),
            ("interrupt coalescing", reported(coalescing)),
            ("receive queues", reported(queues)),
            ("frames received", received),
            ("frames lost", format!("{missed} missed by the card, {errors} errors, {discarded} dropped by the kernel")),
        ]
    }
}
