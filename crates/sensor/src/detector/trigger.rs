//! Choosing each rule's rarest literal.
//!
//! A literal's score is a guess at the bits of surprise in meeting it. It rests on two things: how rare its bytes are
//! in traffic, and how many rules contain the same text, since what many rules mention is protocol boilerplate.

use weir_matcher::{Literal, Needle};
use weir_rules::{AppProto, Buffer, Content, Operand, Rule, Step, Transport};

use crate::search::Program;

/// The longest literal. Scans of a stream overlap by one byte less.
pub(crate) const MAX_LITERAL: usize = 16;
/// A literal with this many bits, by its bytes alone, is rare enough to be sought in all traffic.
const STRONG_BITS: u32 = 30;
/// With this many, and three bytes, it is at least more than padding.
const FAIR_BITS: u32 = 12;
/// A rule's author knows the traffic, so `fast_pattern` wins unless another literal is this much better.
const AUTHOR_BITS: u32 = 24;
/// What it is worth that a literal has only one possible place.
const PLACE_BITS: u32 = 12;
const GRAM_SLOTS: usize = 1 << 20;

/// How a rule comes to be checked.
pub(super) struct Trigger {
    /// The index of the search whose buffer triggers it.
    pub(super) search: usize,
    /// Without one, every value of the buffer does.
    pub(super) literal: Option<Chosen>,
}

#[derive(Clone)]
pub(super) struct Chosen {
    pub(super) text: Literal,
    /// The least and greatest offset at which it can start.
    pub(super) places: (u32, u32),
    pub(super) is_strong: bool,
    pub(super) is_fair: bool,
    score: u32,
}

/// How often each four bytes occur in the contents of a rule set.
pub(super) struct Rarity(Vec<u8>);

fn gram_slots(bytes: &[u8]) -> impl Iterator<Item = usize> {
    bytes.iter().scan(0u32, |gram, byte| {
        *gram = *gram << 8 | u32::from(byte.to_ascii_lowercase());
        Some((gram.wrapping_mul(0x9e37_79b1) >> (32 - GRAM_SLOTS.ilog2())) as usize)
    })
}

fn contents(steps: &[Step]) -> impl Iterator<Item = &Content> {
    steps.iter().filter_map(|step| if let Step::Content(content) = step { Some(content) } else { None })
}

impl Rarity {
    pub(super) fn new(rules: &[Rule]) -> Rarity {
        let mut counts = vec![0u8; GRAM_SLOTS];
        for content in rules.iter().flat_map(|rule| &rule.searches).flat_map(|search| contents(&search.steps)) {
            for slot in gram_slots(&content.bytes) {
                counts[slot] = counts[slot].saturating_add(1);
            }
        }
        Rarity(counts)
    }

    pub(super) fn trigger(&self, rule: &Rule) -> Trigger {
        let in_transaction = rule.searches.iter().any(|search| !search.buffer.is_raw());
        let usable = |buffer: Buffer| if in_transaction { !buffer.is_raw() } else { buffer == Buffer::Payload };
        let may_lack = |index| rule.search_extension(index).is_some_and(|it| it.absence != weir_rules::Absence::Fails);
        let searches =
            || rule.searches.iter().enumerate().filter(|(index, search)| usable(search.buffer) && !may_lack(*index));
        let mut best: Option<(usize, Chosen)> = None;
        for (index, search) in rule.searches.iter().enumerate().filter(|search| !may_lack(search.0)) {
            let is_raw = search.buffer == Buffer::Payload && search.transforms.is_empty();
            // A stream's window remembers what was found in it, so that can trigger a rule about a transaction too.
            let from_window = in_transaction && is_raw && is_tcp_only(rule) && !Program::is_anchored(&search.steps);
            if !(from_window || if in_transaction { usable(search.buffer) } else { is_raw }) {
                continue;
            }
            for (content, places) in placed_contents(&search.steps) {
                let mut chosen = self.choose(content, places);
                chosen.score /= dilution(search.buffer);
                if (chosen.is_strong || !from_window) && best.as_ref().is_none_or(|(_, best)| chosen.score > best.score)
                {
                    best = Some((index, chosen));
                }
            }
        }
        match best {
            Some((search, chosen)) => Trigger { search, literal: Some(chosen) },
            None => Trigger { search: searches().next().map_or(0, |(index, _)| index), literal: None },
        }
    }

    /// The rarest stretch of `content`.
    fn choose(&self, content: &Content, (first, last): (u32, u32)) -> Chosen {
        let bytes = &content.bytes;
        let bits = |at: usize| {
            let repeats =
                at >= 1 && bytes[at] == bytes[at - 1] || at >= 3 && bytes[at - 1..=at] == bytes[at - 3..at - 1];
            let byte = if content.nocase { bytes[at].to_ascii_lowercase() } else { bytes[at] };
            if repeats { u32::from(bytes[at] != 0) } else { u32::from(Needle::rarity(byte)) }
        };
        let quarters = |slot: usize| match self.0[slot] {
            0..8 => 4,
            8..32 => 3,
            32..128 => 2,
            128.. => 1,
        };
        let mut sums = Vec::with_capacity(bytes.len() + 1);
        sums.push(0);
        for (at, slot) in gram_slots(bytes).enumerate() {
            sums.push(sums[at] + bits(at) * quarters(slot));
        }
        // Hyperscan filters on a literal's last eight bytes, so those count twice.
        let len = bytes.len().min(MAX_LITERAL);
        let worth = |end: usize| 2 * sums[end] - sums[end - len] - sums[end.saturating_sub(8)];
        let end = (len..=bytes.len()).max_by_key(|&end| worth(end)).unwrap_or(len);
        let start = end - len;
        let bonus = u32::from(content.fast_pattern) * AUTHOR_BITS + u32::from(first == last) * PLACE_BITS;
        let own_bits: u32 = (start..end).map(bits).sum();
        let is_strong = len >= 4 && own_bits >= STRONG_BITS;
        let nocase = content.nocase && bytes[start..end].iter().any(u8::is_ascii_alphabetic);
        let text = if nocase { bytes[start..end].to_ascii_lowercase() } else { bytes[start..end].to_vec() };
        Chosen {
            text: Literal { bytes: text, nocase },
            places: (first.saturating_add(start as u32), last.saturating_add(start as u32)),
            is_strong,
            is_fair: len >= 3 && own_bits >= FAIR_BITS,
            score: (sums[end] - sums[start]) / 4 + if is_strong || first == last { bonus } else { 0 } + 4,
        }
    }
}

pub(super) fn is_tcp_only(rule: &Rule) -> bool {
    use AppProto::*;
    let is_over_tcp = |app: &AppProto| matches!(app, Http | Http2 | Tls | Ssh | Smtp | Ftp | Smb);
    rule.transport == Transport::Tcp || !rule.apps.is_empty() && rule.apps.iter().all(is_over_tcp)
}

/// These buffers have only a handful of values, so that any literal in them is common.
fn dilution(buffer: Buffer) -> u32 {
    use Buffer::*;
    match buffer {
        HttpMethod | HttpStatusCode | HttpStatusMessage | HttpProtocol | HttpConnection => 4,
        HttpHeaderNames | HttpContentType | HttpAccept | HttpAcceptEncoding | HttpAcceptLanguage => 2,
        _ => 1,
    }
}

/// The contents that must be present, each with the least and greatest offset at which it can start.
fn placed_contents(steps: &[Step]) -> Vec<(&Content, (u32, u32))> {
    const ANYWHERE: (i64, i64) = (0, u32::MAX as i64);
    let (mut placed, mut cursor) = (Vec::new(), (0i64, 0i64));
    for step in steps {
        match step {
            Step::Content(content) if !content.negated && !content.bytes.is_empty() => {
                let (len, base) = (content.bytes.len() as i64, if content.relative { cursor } else { (0, 0) });
                let (first, last) = match (content.start.unwrap_or(Operand::Literal(0)), content.span) {
                    (Operand::Literal(start), Some(Operand::Literal(span))) if base.1 < ANYWHERE.1 => {
                        (base.0.saturating_add(start), base.1.saturating_add(start).saturating_add(span) - len)
                    }
                    (Operand::Literal(start), _) => (base.0.saturating_add(start), ANYWHERE.1),
                    _ => ANYWHERE,
                };
                let [first, last] = [first, last].map(|offset| offset.clamp(ANYWHERE.0, ANYWHERE.1));
                placed.push((content, (first as u32, last as u32)));
                cursor = (first + len, last + len);
            }
            Step::Content(_) | Step::DataAt { .. } | Step::Length { .. } | Step::ByteTest { .. } => {}
            _ => cursor = ANYWHERE,
        }
    }
    placed
}
