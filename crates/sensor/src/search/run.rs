//! The backtracking search.

use std::ops::Range;

use weir_matcher::{LimitReached, Regex, Scratch};
use weir_packet::Address;
use weir_rules::{Encoding, Field, JumpFrom, Operand, Step};

use super::decoding::decode_base64;
use super::number;
use super::program::{Content, Instruction, Program, Test};
use crate::config::DetectConfig;

/// A step that reads this many bytes counts as one more step, so the step limit bounds time and not just tries.
const BYTES_PER_STEP: usize = 1024;
/// Once one in this many of a search's steps are spent, its anchored regular expressions are tried only briefly. Most fail
/// at once, and the steps that are left then last for more places than the 3,000 that Suricata tries.
const THOROUGH_PART: usize = 4;
/// In a shorter block, a program's first step has too few places to be worth avoiding.
const LONG_BLOCK: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Match,
    NoMatch,
    /// No match, nor would there be one with the cursor further on. This keeps the common failure linear.
    Never,
}

/// Runs programs, and holds the variables of the rule being checked.
pub(crate) struct Searcher {
    pub(crate) scratch: Scratch,
    variables: [u64; 256],
    step_limit: usize,
    steps: usize,
    /// Whether a regular expression of the search in hand has been left without an answer in some place.
    has_open_place: bool,
    /// The furthest that the cursor got in the last match.
    reach: usize,
    /// The sender of the bytes, which `ftpbounce` asks for.
    pub(crate) source: Address,
    /// The byte order that `dce` stands for.
    pub(crate) dce_little_endian: bool,
    /// Whether the block is a window on a stream, so that its start is not that of what was sent.
    pub(crate) has_earlier_bytes: bool,
    /// Whether the checks that would change a dataset fail instead.
    pub(crate) leaves_datasets: bool,
    /// The time of the packet in hand, in seconds.
    pub(crate) now: u64,
    pub(crate) notes: Option<Box<super::Notes>>,
    pub(crate) step_limit_reached: u64,
    pub(crate) pcre_limit_reached: u64,
}

impl Searcher {
    pub(crate) fn new(config: &DetectConfig) -> Searcher {
        Searcher {
            scratch: Scratch::new(config.pcre_match_limit),
            variables: [0; 256],
            step_limit: config.step_limit as usize,
            steps: 0,
            has_open_place: false,
            reach: 0,
            source: Address::default(),
            dce_little_endian: false,
            has_earlier_bytes: false,
            leaves_datasets: false,
            now: 0,
            notes: None,
            step_limit_reached: 0,
            pcre_limit_reached: 0,
        }
    }

    /// How many searches have been given up at a limit.
    #[inline]
    pub(crate) fn given_up(&self) -> u64 {
        self.step_limit_reached + self.pcre_limit_reached
    }

    /// If `program` matches `data`, the offset at which the match ends.
    pub(crate) fn run(&mut self, program: &Program, data: &[u8]) -> Option<usize> {
        if data.len() >= LONG_BLOCK && program.telling_literals().any(|needle| needle.find(data).is_none()) {
            return None;
        }
        self.steps = 0;
        self.reach = 0;
        self.has_open_place = false;
        let outcome = self.resume(&program.instructions, data, 0);
        self.pcre_limit_reached += u64::from(outcome != Outcome::Match && self.has_open_place);
        self.step_limit_reached += u64::from(outcome != Outcome::Match && self.steps > self.step_limit);
        (outcome == Outcome::Match).then_some(self.reach)
    }

    /// Whether `program` is sure to match no part of `data`.
    pub(crate) fn rules_out(&mut self, program: &Program, data: &[u8]) -> bool {
        self.steps = 0;
        self.resume(&program.instructions[..program.stable_steps()], data, 0) != Outcome::Match
            && self.steps <= self.step_limit
    }

    /// Where `group` lies in the first match of `regex`. At the match limit there is no answer.
    pub(super) fn find(
        &mut self,
        regex: &Regex,
        data: &[u8],
        from: usize,
        group: usize,
    ) -> Option<Option<Range<usize>>> {
        let found = regex.find(data, from, group, &mut self.scratch).ok();
        self.pcre_limit_reached += u64::from(found.is_none());
        found
    }

    fn resume(&mut self, program: &[Instruction], data: &[u8], cursor: usize) -> Outcome {
        let Some((Instruction { test, retry }, rest)) = program.split_first() else {
            self.reach = cursor;
            return Outcome::Match;
        };
        self.steps += 1;
        if self.steps > self.step_limit {
            return Outcome::Never;
        }
        let outcome = match test {
            Test::Content(content) => self.content(content, *retry, rest, data, cursor),
            Test::Pcre { regex, relative, negated } => {
                let base = if *relative { cursor } else { 0 };
                match (*negated, *retry) {
                    (false, retry) => self.pcre(regex, retry, rest, data, base),
                    _ if self.find(regex, &data[base..], 0, 0) == Some(None) => self.resume(rest, data, cursor),
                    _ => Outcome::NoMatch,
                }
            }
            Test::Base64 { length, offset, relative, then } => {
                let text = data.get(*offset as usize + if *relative { cursor } else { 0 }..).unwrap_or_default();
                let decoded =
                    decode_base64(if *length == 0 { text } else { &text[..text.len().min(*length as usize)] });
                self.steps += decoded.len() * 16 / BYTES_PER_STEP;
                if !decoded.is_empty() && self.resume(&then.instructions, &decoded, 0) == Outcome::Match {
                    self.resume(rest, data, cursor)
                } else {
                    Outcome::NoMatch
                }
            }
            Test::Plain(step) => match self.plain(step, data, cursor).map(|next| (next, self.resume(rest, data, next)))
            {
                // A jump can lead backwards, and a variable can change what the rest asks for.
                Some((next, Outcome::Never)) if next != cursor || matches!(**step, Step::ByteJump { .. }) => {
                    Outcome::NoMatch
                }
                Some((_, outcome)) => outcome,
                None => Outcome::NoMatch,
            },
        };
        if outcome == Outcome::Match {
            self.reach = self.reach.max(cursor);
        }
        outcome
    }

    fn content(&mut self, content: &Content, retry: bool, rest: &[Instruction], data: &[u8], cursor: usize) -> Outcome {
        let within = |offset: i64| offset.clamp(0, data.len() as i64) as usize;
        let start = self.signed(content.start.into()).saturating_add(if content.relative { cursor as i64 } else { 0 });
        let end = match content.span.map(|span| start.saturating_add(self.signed(span.into()))) {
            // As in Suricata, a `within` that ends before the buffer begins sets no limit.
            Some(..0) if content.relative && !self.has_earlier_bytes => data.len(),
            Some(end) => within(end),
            None => data.len(),
        };
        let len = content.needle.bytes().len();
        let last_place = data.len().saturating_sub(len);
        let mut from = within(start).max(if content.ends_with && !content.negated { last_place } else { 0 });
        loop {
            let region = data.get(from..end).unwrap_or_default();
            let found = content.needle.find(region);
            self.steps += found.unwrap_or(region.len()) / BYTES_PER_STEP;
            let at = match (found, content.negated) {
                (None, true) => return self.resume(rest, data, cursor),
                // As in Suricata, the first occurrence decides whether the buffer ends with it.
                (Some(at), true) if content.ends_with && from + at < last_place => {
                    return self.resume(rest, data, cursor);
                }
                (Some(_), true) => return Outcome::NoMatch,
                (None, false) if end == data.len() || !content.relative => return Outcome::Never,
                (None, false) => return Outcome::NoMatch,
                (Some(at), false) => from + at,
            };
            match self.resume(rest, data, at + len) {
                Outcome::NoMatch if retry => from = at + 1,
                outcome => return outcome,
            }
        }
    }

    fn pcre(&mut self, regex: &Regex, retry: bool, rest: &[Instruction], data: &[u8], base: usize) -> Outcome {
        let mut from = 0;
        while self.steps <= self.step_limit {
            let Ok(answer) = self.try_place(regex, &data[base..], from) else {
                self.has_open_place = true;
                // From a later cursor, one that is not anchored would only meet the same bytes again.
                return if regex.is_anchored() { Outcome::NoMatch } else { Outcome::Never };
            };
            let Some(found) = answer else { return Outcome::NoMatch };
            if self.resume(rest, data, base + found.end) == Outcome::Match {
                return Outcome::Match;
            }
            from = found.start.max(from) + 1;
            if !retry || base + from > data.len() {
                return Outcome::NoMatch;
            }
        }
        Outcome::Never
    }

    /// Searches from one place, with the effort that the steps which are left allow.
    fn try_place(&mut self, regex: &Regex, data: &[u8], from: usize) -> Result<Option<Range<usize>>, LimitReached> {
        let thorough_steps = self.step_limit / THOROUGH_PART;
        self.steps += 1;
        if regex.is_anchored() && self.steps > thorough_steps {
            return regex.find_briefly(data, from, &mut self.scratch);
        }
        let answer = regex.find(data, from, 0, &mut self.scratch);
        self.steps += match &answer {
            Ok(Some(found)) => found.end.saturating_sub(from) / BYTES_PER_STEP,
            Ok(None) => (data.len() - from) / BYTES_PER_STEP,
            Err(LimitReached) => thorough_steps.saturating_sub(self.steps),
        };
        answer
    }

    /// Runs a step that has at most one way to match, and returns the cursor after it.
    fn plain(&mut self, step: &Step, data: &[u8], cursor: usize) -> Option<usize> {
        let holds = match *step {
            Step::DataAt { offset, relative, negated, extra } => {
                let offset = (self.signed(offset) as u64).saturating_add(extra.into());
                let present =
                    if relative { offset <= (data.len() - cursor) as u64 } else { offset < data.len() as u64 };
                present != negated
            }
            Step::Length { test, relative } => test.holds((data.len() - if relative { cursor } else { 0 }) as u64),
            Step::Number(ref tests) => {
                data.len() <= 8 && tests.iter().any(|test| test.holds(number::binary(data, false)))
            }
            Step::InSet { ref set, negated } => set.contains(data) != negated,
            Step::Probe(ref probe) => return probe.run(data, cursor, self.source.0).filter(|&at| at <= data.len()),
            Step::ByteTest { ref field, comparison, negated, value } => {
                number::compare(self.read(field, data, cursor)?.0, comparison, self.signed(value) as u64) != negated
            }
            Step::ByteJump { ref field, multiplier, align, from, post_offset } => {
                let (value, end) = self.read(field, data, cursor)?;
                let distance =
                    value.checked_mul(multiplier.into())?.checked_next_multiple_of(if align { 4 } else { 1 })?;
                let origin = match from {
                    JumpFrom::Field => end,
                    JumpFrom::Beginning => 0,
                    JumpFrom::End => data.len(),
                };
                let target = origin as i128 + i128::from(distance) + i128::from(self.signed(post_offset));
                return (target <= data.len() as i128).then_some(target.max(0) as usize);
            }
            Step::ByteExtract { ref field, multiplier, align, into } => {
                let (value, end) = self.read(field, data, cursor)?;
                let value = value.wrapping_mul(multiplier.into());
                self.variables[usize::from(into)] = value.checked_next_multiple_of(align.into()).unwrap_or(value);
                return Some(end);
            }
            Step::ByteMath { ref field, operator, value, into } => {
                let (left, end) = self.read(&Field { mask: None, ..*field }, data, cursor)?;
                let result = number::calculate(left, operator, self.signed(value) as u64);
                self.variables[usize::from(into)] = masked(result, field.mask);
                return Some(end);
            }
            Step::Content(_) | Step::Pcre { .. } | Step::Base64 { .. } => unreachable!("these are compiled"),
        };
        holds.then_some(cursor)
    }

    /// The number in `field`, and where it ends.
    fn read(&self, field: &Field, data: &[u8], cursor: usize) -> Option<(u64, usize)> {
        let start = self.signed(field.offset).checked_add(if field.relative { cursor as i64 } else { 0 })?;
        let (start, length) = (usize::try_from(start).ok()?, usize::try_from(self.signed(field.length)).ok()?);
        let rest = data.get(start..)?;
        let (value, used) = match field.encoding {
            Encoding::Text(base) => number::text(if length == 0 { rest } else { rest.get(..length)? }, base)?,
            _ if length > 8 => return None,
            Encoding::Big => (number::binary(rest.get(..length)?, false), length),
            Encoding::Little => (number::binary(rest.get(..length)?, true), length),
            Encoding::Dce => (number::binary(rest.get(..length)?, self.dce_little_endian), length),
        };
        Some((masked(value, field.mask), start + used))
    }

    #[inline]
    fn signed(&self, operand: Operand) -> i64 {
        match operand {
            Operand::Literal(value) => value,
            Operand::Variable(slot) => self.variables[usize::from(slot)] as i64,
        }
    }
}

fn masked(value: u64, mask: Option<u64>) -> u64 {
    mask.map_or(value, |mask| (value & mask).unbounded_shr(mask.trailing_zeros()))
}
