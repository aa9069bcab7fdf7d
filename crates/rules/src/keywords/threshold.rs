//! Options that count matches before they alert.

use super::keyword::{Family, Kind::*, keyword};
use crate::draft::Draft;
use crate::syntax::value::{Arguments, choice, end_of, first_word, none_of, positive};
use crate::syntax::{Fault, Result};
use crate::{Backoff, Side, Threshold, ThresholdKind, Track};
use std::time::Duration;

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "Thresholds", apps: &[], keywords: &[
    keyword(&["threshold"], Value(|d, text| push(d, text, None)), "`type limit|threshold|both, \
        track by_src|by_dst|by_both|by_rule|by_flow, count N, seconds N`, or `type backoff, track by_flow, count N, multiplier N`."),
    keyword(&["detection_filter"], Value(|d, text| push(d, text, Some(ThresholdKind::DetectionFilter))),
        "`track X, count N, seconds N`: alerts on each match after the Nth."),
]};

const KINDS: &[(&str, ThresholdKind)] =
    &[("limit", ThresholdKind::Limit), ("threshold", ThresholdKind::Every), ("both", ThresholdKind::Both)];

const TRACKS: &[(&str, Track)] = &[
    ("by_src", Track::Host(Side::Source)),
    ("by_dst", Track::Host(Side::Destination)),
    ("by_both", Track::Pair),
    ("by_rule", Track::Rule),
    ("by_flow", Track::Flow),
];

/// A threshold's arguments, which come in any order.
#[derive(Default)]
pub(crate) struct ThresholdParts {
    kind: Option<ThresholdKind>,
    track: Option<Track>,
    count: Option<u32>,
    seconds: Option<u32>,
}

impl ThresholdParts {
    pub(crate) fn read(&mut self, argument: &str) -> Result {
        match first_word(argument) {
            ("type", word) if self.kind.is_none() => self.kind = Some(choice(word, KINDS)?),
            ("type", _) => return Err(Fault::expected("no further `type`", argument)),
            ("track", word) => self.track = Some(choice(word, TRACKS)?),
            ("count", value) => self.count = Some(positive(value)?),
            ("seconds", value) => self.seconds = Some(positive(value)?),
            (word, _) => return Err(none_of(word, &["type", "track", "count", "seconds"])),
        }
        Ok(())
    }

    pub(crate) fn finish(self, text: &str) -> Result<Threshold> {
        let missing = |what| Fault::expected(what, end_of(text));
        Ok(Threshold {
            kind: self.kind.ok_or_else(|| missing("`type`"))?,
            track: self.track.ok_or_else(|| missing("`track`"))?,
            count: self.count.ok_or_else(|| missing("`count`"))?,
            period: Duration::from_secs(self.seconds.ok_or_else(|| missing("`seconds`"))?.into()),
        })
    }
}

fn push(draft: &mut Draft, text: &str, kind: Option<ThresholdKind>) -> Result {
    if kind.is_none() && Arguments::new(text).any(|argument| first_word(argument) == ("type", "backoff")) {
        return backoff(draft, text);
    }
    let mut parts = ThresholdParts { kind, ..ThresholdParts::default() };
    Arguments::new(text).try_for_each(|argument| parts.read(argument))?;
    draft.rule.thresholds.push(parts.finish(text)?);
    Ok(())
}

fn backoff(draft: &mut Draft, text: &str) -> Result {
    let (mut count, mut multiplier) = (None, None);
    for argument in Arguments::new(text) {
        match first_word(argument) {
            ("type", _) => {}
            ("track", word) => choice(word, &[("by_flow", ())])?,
            ("count", value) => count = Some(positive(value)?),
            ("multiplier", value) => multiplier = Some(positive(value)?).filter(|&multiplier| multiplier > 1),
            (word, _) => return Err(none_of(word, &["type", "track", "count", "multiplier"])),
        }
    }
    let (count, multiplier) =
        count.zip(multiplier).ok_or_else(|| Fault::expected("`count`, and a `multiplier` above 1", end_of(text)))?;
    draft.extension.backoff = Some(Backoff { count, multiplier });
    Ok(())
}
