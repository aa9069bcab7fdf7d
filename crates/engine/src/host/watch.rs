//! Decides when the machine has changed enough to load the rules again.

use std::time::{Duration, Instant};

use super::machine::Host;
use crate::config::{Config, HostConfig};

/// How long to wait before asking again for rules that did not come, as when a rule file is broken.
const RETRY_AFTER: Duration = Duration::from_secs(30);
/// Loads are spaced so that on average they take at most this part of `sensor.cpu_budget`.
const LOADING_SHARE: f64 = 0.5;

#[derive(Default)]
pub(crate) struct HostWatch {
    /// The last reading, and when it was taken.
    last: Option<(Host, Instant)>,
    /// Since when the machine has differed from the one that the rules were made for.
    differs_since: Option<Instant>,
    /// The reading for which rules were last asked for, and when.
    asked: Option<(Host, Instant)>,
}

impl HostWatch {
    /// Whether to replace the rules that were made for `known`, which took `load_time`. Ask as often as you like.
    pub(crate) fn is_due(&mut self, config: &Config, known: &Host, load_time: Duration) -> bool {
        let now = Instant::now();
        if self.last.as_ref().is_some_and(|(_, read)| now - *read < config.host.interval) {
            return false;
        }
        let host = Host::read(config).inspect_err(|error| tracing::warn!("{error}")).unwrap_or_else(|_| known.clone());
        let budget = config.sensor.cpu_budget.unwrap_or(HostConfig::DEFAULT_BUDGET);
        self.judge(host, known, config.host.linger, load_time.div_f64(budget.0.min(1.0) * LOADING_SHARE), now)
    }

    fn judge(&mut self, host: Host, known: &Host, linger: Duration, spacing: Duration, now: Instant) -> bool {
        let before = self.last.replace((host.clone(), now)).map(|(before, _)| before).unwrap_or_default();
        // A client's UDP socket looks like a server's, but is gone by the next reading.
        let has_gained = !host.addresses.is_subset(&known.addresses)
            || !host.tcp.is_subset(&known.tcp)
            || host.udp.intersection(&before.udp).any(|port| !known.udp.contains(port));
        let has_lost = !known.addresses.is_subset(&host.addresses)
            || !known.tcp.is_subset(&host.tcp)
            || !known.udp.is_subset(&host.udp);
        self.differs_since = has_lost.then(|| self.differs_since.unwrap_or(now));
        let wait = |asked: &Host| if *asked == host { RETRY_AFTER } else { spacing };
        let may_ask = self.asked.as_ref().is_none_or(|(asked, at)| now - *at >= wait(asked));
        let is_due = may_ask && (has_gained || self.differs_since.is_some_and(|since| now - since >= linger));
        if is_due {
            self.asked = Some((host, now));
            self.differs_since = None;
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which rules are loaded, given each second's TCP and UDP ports.
    fn loads(readings: &[(&[u16], &[u16])], spacing: u64) -> Vec<u64> {
        let (mut watch, mut known, start) = (HostWatch::default(), Host::default(), Instant::now());
        let mut loads = Vec::new();
        for (second, (tcp, udp)) in (0..).zip(readings) {
            let host =
                Host { tcp: tcp.iter().copied().collect(), udp: udp.iter().copied().collect(), ..Host::default() };
            let [linger, spacing, at] = [2, spacing, second].map(Duration::from_secs);
            if watch.judge(host.clone(), &known, linger, spacing, start + at) {
                known = host;
                loads.push(second);
            }
        }
        loads
    }

    #[test]
    fn a_listener_counts_at_once_and_lingers_through_a_restart() {
        let (web, none): ((&[u16], &[u16]), _) = ((&[80], &[]), (&[][..], &[][..]));
        assert_eq!(loads(&[none, web, none, web, none, none, none, none], 0), [1, 6]);
    }

    #[test]
    fn passing_udp_clients_cause_no_load() {
        assert_eq!(loads(&[(&[], &[40001]), (&[], &[40002]), (&[], &[53, 40003]), (&[], &[53])], 0), [3]);
    }

    #[test]
    fn loads_are_spaced_by_their_cost() {
        assert_eq!(loads(&[(&[1], &[]), (&[2], &[]), (&[3], &[]), (&[4], &[]), (&[5], &[])], 3), [0, 3]);
    }
}
