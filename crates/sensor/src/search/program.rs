//! A search's steps, compiled.

use std::num::NonZeroU8;
use std::sync::Arc;

use weir_matcher::{Needle, Regex, RegexOptions};
use weir_rules::{Operand, Step, Variable};

/// Compiles each distinct pattern once.
#[derive(Default)]
pub(crate) struct Regexes(hashbrown::HashMap<weir_rules::Regex, Arc<Regex>, ahash::RandomState>);

impl Regexes {
    pub(super) fn compile(&mut self, regex: &weir_rules::Regex) -> Result<Arc<Regex>, weir_matcher::Error> {
        if let Some(known) = self.0.get(regex) {
            return Ok(known.clone());
        }
        let options = RegexOptions { anchored: regex.anchored, dollar_end_only: regex.dollar_end_only };
        let compiled = Arc::new(Regex::new(&regex.pattern, options)?);
        self.0.insert(regex.clone(), compiled.clone());
        Ok(compiled)
    }
}

pub(super) struct Content {
    pub(super) needle: Needle,
    pub(super) negated: bool,
    pub(super) relative: bool,
    pub(super) ends_with: bool,
    pub(super) start: Offset,
    pub(super) span: Option<Offset>,
}

/// An [`Operand`] in half the room, so that an instruction fills one cache line. No block is too long for it.
#[derive(Clone, Copy)]
pub(super) enum Offset {
    Literal(i32),
    Variable(Variable),
}

impl From<Operand> for Offset {
    fn from(operand: Operand) -> Offset {
        match operand {
            Operand::Literal(value) => Offset::Literal(value.clamp(i32::MIN.into(), i32::MAX.into()) as i32),
            Operand::Variable(slot) => Offset::Variable(slot),
        }
    }
}

impl From<Offset> for Operand {
    #[inline]
    fn from(offset: Offset) -> Operand {
        match offset {
            Offset::Literal(value) => Operand::Literal(value.into()),
            Offset::Variable(slot) => Operand::Variable(slot),
        }
    }
}

pub(super) enum Test {
    Content(Content),
    Pcre {
        regex: Arc<Regex>,
        relative: bool,
        negated: bool,
    },
    Base64 {
        length: u32,
        offset: u32,
        relative: bool,
        then: Program,
    },
    /// A step that needs no compiling.
    Plain(Box<Step>),
}

pub(super) struct Instruction {
    pub(super) test: Test,
    /// Whether later steps depend on where this one matched, so that its other occurrences are worth trying.
    pub(super) retry: bool,
}

/// Steps that run in order and share a cursor.
pub(crate) struct Program {
    pub(super) instructions: Box<[Instruction]>,
    /// The later contents that are rarer than a first one which may be anywhere, the rarest first. If one is absent,
    /// no place of the first need be tried.
    rarer: [Option<NonZeroU8>; 2],
}

impl Program {
    pub(crate) fn new(steps: &[Step], regexes: &mut Regexes) -> Result<Program, weir_matcher::Error> {
        let mut compiled = Vec::with_capacity(steps.len());
        let mut cursor_is_read = false;
        for step in steps.iter().rev() {
            compiled.push(Instruction { test: Test::new(step, regexes)?, retry: cursor_is_read });
            cursor_is_read = is_relative(step) || cursor_is_read && !moves_cursor(step);
        }
        compiled.reverse();
        Ok(Program { rarer: rarer_than_first(&compiled), instructions: compiled.into() })
    }

    /// Literals that every match has, and that are quicker to rule a long block out by than its first steps.
    #[inline]
    pub(super) fn telling_literals(&self) -> impl Iterator<Item = &Needle> {
        self.rarer.iter().flatten().filter_map(|index| self.instructions[usize::from(index.get())].required())
    }

    /// Whether the steps count from the start of the block anywhere, so that the block must start somewhere definite.
    pub(crate) fn is_anchored(steps: &[Step]) -> bool {
        let mut cursor_floats = false;
        steps.iter().any(|step| {
            let from_start = !(cursor_floats && is_relative(step));
            cursor_floats |= moves_cursor(step);
            from_start
                && match step {
                    Step::Content(content) => {
                        content.span.is_some() || content.start.is_some_and(|start| start != Operand::Literal(0))
                    }
                    Step::Pcre { regex, .. } => regex.anchored || starts_with_caret(&regex.pattern),
                    // Asking for a least size is no claim about where the block starts.
                    Step::DataAt { negated, .. } => *negated,
                    _ => true,
                }
        })
    }

    /// Whether a match could be undone by bytes that have yet to come.
    pub(crate) fn needs_whole_block(steps: &[Step]) -> bool {
        steps.iter().any(|step| match step {
            Step::Content(content) => content.negated || content.ends_with,
            Step::Pcre { regex, negated, .. } => *negated || looks_at_end(&regex.pattern),
            Step::DataAt { negated, .. } => *negated,
            Step::ByteJump { from, .. } => *from == weir_rules::JumpFrom::End,
            Step::Length { .. } | Step::Number(_) | Step::InSet { .. } => true,
            Step::Base64 { steps, .. } => Program::needs_whole_block(steps),
            Step::ByteTest { .. } | Step::ByteExtract { .. } | Step::ByteMath { .. } | Step::Probe(_) => false,
        })
    }

    /// How many leading steps of an unanchored search hold in any block that contains one in which they hold.
    pub(crate) fn stable_steps(&self) -> usize {
        let is_stable = |instruction: &&Instruction| match &instruction.test {
            Test::Content(content) => {
                let ahead = matches!(content.start, Offset::Literal(0..));
                !content.negated && !content.ends_with && ahead && !matches!(content.span, Some(Offset::Variable(_)))
            }
            _ => false,
        };
        self.instructions.iter().take_while(is_stable).count()
    }
}

impl Instruction {
    /// The literal that it cannot match without.
    #[inline]
    fn required(&self) -> Option<&Needle> {
        match &self.test {
            Test::Content(content) if !content.negated => Some(&content.needle),
            _ => None,
        }
    }
}

fn rarer_than_first(instructions: &[Instruction]) -> [Option<NonZeroU8>; 2] {
    let bits = |needle: &Needle| needle.bytes().iter().map(|&byte| u32::from(Needle::rarity(byte))).sum::<u32>();
    let first = match instructions.first().map(|first| &first.test) {
        Some(Test::Content(content)) if content.span.is_none() && !content.ends_with && !content.negated => {
            bits(&content.needle)
        }
        _ => return [None; 2],
    };
    let later = instructions
        .iter()
        .zip(0..=u8::MAX)
        .filter_map(|(it, index)| Some((bits(it.required()?), NonZeroU8::new(index)?)));
    let mut rarer = Vec::from_iter(later.filter(|later| later.0 > first));
    rarer.sort_unstable();
    [(); 2].map(|()| rarer.pop().map(|rarest| rarest.1))
}

impl Test {
    fn new(step: &Step, regexes: &mut Regexes) -> Result<Test, weir_matcher::Error> {
        Ok(match *step {
            Step::Content(ref content) => Test::Content(Content {
                needle: Needle::new(&content.bytes, content.nocase),
                negated: content.negated,
                relative: content.relative,
                ends_with: content.ends_with,
                start: content.start.map_or(Offset::Literal(0), Offset::from),
                span: content.span.map(Offset::from),
            }),
            Step::Pcre { ref regex, relative, negated } => {
                Test::Pcre { regex: regexes.compile(regex)?, relative, negated }
            }
            Step::Base64 { length, offset, relative, ref steps } => {
                Test::Base64 { length, offset, relative, then: Program::new(steps, regexes)? }
            }
            _ => Test::Plain(Box::new(step.clone())),
        })
    }
}

fn is_relative(step: &Step) -> bool {
    match step {
        Step::Content(content) => content.relative,
        Step::Pcre { relative, .. }
        | Step::DataAt { relative, .. }
        | Step::Length { relative, .. }
        | Step::Base64 { relative, .. } => *relative,
        Step::ByteTest { field, .. }
        | Step::ByteJump { field, .. }
        | Step::ByteExtract { field, .. }
        | Step::ByteMath { field, .. } => field.relative,
        Step::Probe(_) => true,
        Step::Number(_) | Step::InSet { .. } => false,
    }
}

fn moves_cursor(step: &Step) -> bool {
    match step {
        Step::Content(content) => !content.negated,
        Step::Pcre { negated, .. } => !negated,
        Step::ByteJump { .. } | Step::ByteExtract { .. } | Step::ByteMath { .. } => true,
        _ => false,
    }
}

/// Whether the pattern opens with a `^` that means the start of the subject, and not of any line.
fn starts_with_caret(pattern: &[u8]) -> bool {
    let letters = pattern
        .strip_prefix(b"(?")
        .map(|rest| rest.split_at(rest.iter().take_while(|b| b.is_ascii_alphabetic()).count()));
    let (flags, body) = match letters {
        Some((flags, [b')', body @ ..])) => (flags, body),
        _ => (&[][..], pattern),
    };
    body.starts_with(b"\\A") || body.starts_with(b"^") && !flags.contains(&b'm')
}

fn looks_at_end(pattern: &[u8]) -> bool {
    let mut bytes = pattern.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' if matches!(bytes.next(), Some(b'z' | b'Z' | b'b')) => return true,
            b'$' => return true,
            b'(' if bytes.as_slice().starts_with(b"?!") => return true,
            _ => {}
        }
    }
    false
}
