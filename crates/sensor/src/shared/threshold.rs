//! The arithmetic of `threshold` and `detection_filter`.

use weir_packet::Time;
use weir_rules::{Threshold, ThresholdKind};

/// Counts one match in `period`, which is the end of the current period and its matches so far, and answers whether
/// the match may alert.
pub(super) fn count(threshold: &Threshold, period: &mut Option<(Time, u32)>, now: Time) -> bool {
    let (_, matches) = period.get_or_insert((now + threshold.period, 0));
    *matches = matches.saturating_add(1);
    match threshold.kind {
        ThresholdKind::Limit => *matches <= threshold.count,
        ThresholdKind::Both => *matches == threshold.count,
        ThresholdKind::DetectionFilter => *matches > threshold.count,
        ThresholdKind::Every => {
            let due = *matches >= threshold.count;
            if due {
                *matches = 0;
            }
            due
        }
    }
}

/// Whether every further match in `period` gets the same answer.
pub(super) fn is_decided(threshold: &Threshold, period: &Option<(Time, u32)>) -> bool {
    threshold.kind != ThresholdKind::Every && period.is_some_and(|(_, matches)| matches >= threshold.count)
}
