//! Two ports joined in the kernel, and the link state mirrored between them.
//!
//! The join is never undone here: frames must keep crossing while Weir is stopped, crashed or being upgraded.

use std::time::{Duration, Instant};

use weir_io::net::{Interface, join_ports};

use crate::config::InlineConfig;
use crate::error::Result;

/// How long a port that was just switched on may take to get a carrier.
const NEGOTIATION: Duration = Duration::from_secs(10);

pub(crate) struct Inline {
    ports: [Interface; 2],
    mirror: Option<Mirror>,
}

impl Inline {
    pub(crate) fn join(config: &InlineConfig) -> Result<Self> {
        let [a, b] = &config.ports;
        join_ports(a, b)?;
        let ports = [Interface::open(a)?, Interface::open(b)?];
        let mtus = [ports[0].mtu()?, ports[1].mtu()?];
        if mtus[0] != mtus[1] {
            let [first, second] = mtus;
            tracing::warn!("inline: {a} has MTU {first} and {b} has {second}, so the largest frames cannot cross");
        }
        tracing::info!("inline: {a} and {b} are joined in the kernel, and stay so when Weir stops");
        Ok(Self { ports, mirror: config.mirror_link.then(|| Mirror::new(Instant::now())) })
    }

    pub(crate) fn tick(&mut self, now: Instant) {
        let Some(mirror) = &mut self.mirror else { return };
        if let Some((port, on)) = mirror.step(self.ports.each_ref().map(Interface::is_up), now) {
            let (this, other) = (self.ports[port].name(), self.ports[1 - port].name());
            match on {
                true => tracing::info!("inline: {other} has a link again, so {this} is switched on"),
                false => tracing::warn!("inline: {other} lost its link, so {this} is switched off"),
            }
            self.switch(port, on);
        }
    }

    fn switch(&self, port: usize, on: bool) {
        if let Err(error) = self.ports[port].set_up(on) {
            tracing::warn!("inline: {error}");
        }
    }
}

impl Drop for Inline {
    /// A port left off would keep the link cut after the fault is mended.
    fn drop(&mut self) {
        if let Some(port) = self.mirror.as_ref().and_then(|mirror| mirror.switched_off) {
            self.switch(port, true);
        }
    }
}

/// Decides which port to switch. It never has both off, or neither could see its link return.
struct Mirror {
    switched_off: Option<usize>,
    /// Until when each port's lack of a carrier means nothing.
    excused_until: [Instant; 2],
}

impl Mirror {
    fn new(now: Instant) -> Self {
        Self { switched_off: None, excused_until: [now + NEGOTIATION; 2] }
    }

    fn step(&mut self, up: [bool; 2], now: Instant) -> Option<(usize, bool)> {
        for port in (0..2).filter(|port| up[*port]) {
            self.excused_until[port] = now;
        }
        if let Some(off) = self.switched_off {
            self.switched_off.take_if(|_| up[1 - off])?;
            self.excused_until[off] = now + NEGOTIATION;
            return Some((off, true));
        }
        let lost = (0..2).find(|port| !up[*port] && up[1 - port] && now >= self.excused_until[*port])?;
        self.switched_off = Some(1 - lost);
        Some((1 - lost, false))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_a_link_down_and_up_and_waits_for_negotiation() {
        let start = Instant::now();
        let mut mirror = Mirror::new(start);
        let mut step = |second, up| mirror.step(up, start + Duration::from_secs(second));
        assert_eq!(step(0, [true, false]), None, "port 1 is still negotiating");
        assert_eq!(step(1, [true, true]), None);
        assert_eq!(step(2, [false, true]), Some((1, false)));
        assert_eq!(step(60, [false, false]), None, "port 0 stays on, to see its link return");
        assert_eq!(step(61, [true, false]), Some((1, true)));
        assert_eq!(step(63, [true, false]), None);
        assert_eq!(step(71, [true, false]), Some((0, false)), "port 1's cable was pulled meanwhile");
        assert_eq!(step(72, [false, true]), Some((0, true)));
    }
}
