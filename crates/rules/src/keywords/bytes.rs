//! Options that read a number out of a buffer.

use super::keyword::{Family, Kind::*, keyword};
use crate::Dialect::Suricata;
use crate::draft::Draft;
use crate::syntax::value::{Arguments, choice, end_of, first_word, name, negation, none_of, number, positive};
use crate::syntax::{Fault, Result};
use crate::{Cause, Comparison, Encoding, Field, JumpFrom, Operand, Operator, Step};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "Numbers in a buffer", apps: &[], keywords: &[
    keyword(&["byte_test"], Value(byte_test), "`bytes, [!]operator, value, offset`, then `relative`, `big`, `little`, \
        `dce`, `string`, `hex`, `dec`, `oct`, `bitmask N`."),
    keyword(&["byte_jump"], Value(byte_jump), "`bytes, offset`, then the same words, `multiplier N`, `align`, \
        `from_beginning`, `from_end`, `post_offset N`. Moves the cursor."),
    keyword(&["byte_extract"], Value(byte_extract), "`bytes, offset, name`, then the same words, `multiplier N`, \
        `align N`. Assigns a variable."),
    keyword(&["byte_math"], Value(byte_math), "`bytes N, offset N, oper X, rvalue N, result name`, then `relative`, \
        `endian X`, `string X`, `dce`, `bitmask N`."),
]};

const BASES: &[(&str, u8)] = &[("hex", 16), ("dec", 10), ("oct", 8)];
const ORDERS: &[(&str, Encoding)] = &[("big", Encoding::Big), ("little", Encoding::Little), ("dce", Encoding::Dce)];

/// The arguments that all four options have.
#[derive(Default)]
struct Format {
    relative: bool,
    order: Option<Encoding>,
    string: bool,
    base: Option<u8>,
    mask: Option<u64>,
}

impl Format {
    /// `others` are the option's own arguments, for the message.
    fn read(&mut self, argument: &str, others: &[&str]) -> Result {
        match first_word(argument) {
            ("relative", "") => self.relative = true,
            ("string", "") => self.string = true,
            ("string", base) => (self.string, self.base) = (true, Some(choice(base, BASES)?)),
            (base @ ("hex" | "dec" | "oct"), "") => self.base = Some(choice(base, BASES)?),
            (order @ ("big" | "little" | "dce"), "") | ("endian", order) => self.order = Some(choice(order, ORDERS)?),
            ("bitmask", mask) => self.mask = Some(positive(mask)?),
            _ => {
                let common = ["relative", "big", "little", "dce", "string", "hex", "dec", "oct", "bitmask N"];
                return Err(none_of(argument, &[&common, others].concat()));
            }
        }
        Ok(())
    }

    /// `default_base` is Suricata's, for `string` alone. Snort's is 10.
    fn field(self, draft: &Draft, length: &str, offset: &str, default_base: u8) -> Result<Field> {
        let (encoding, longest) = match self.base {
            Some(_) if !self.string => return Err(draft.conflict("`hex`, `dec` and `oct` need `string`")),
            Some(base) => (Encoding::Text(base), 23),
            None if self.string => (Encoding::Text(if draft.dialect() == Suricata { default_base } else { 10 }), 23),
            None => (self.order.unwrap_or(Encoding::Big), 8),
        };
        match draft.operand::<u8>(length)? {
            Operand::Literal(bytes) if bytes > longest => {
                Err(Fault::new(Cause::BadValue, length, format!("at most {longest} bytes can be read this way")))
            }
            length => Ok(Field {
                length,
                offset: draft.operand::<i32>(offset)?,
                relative: self.relative,
                encoding,
                mask: self.mask,
            }),
        }
    }
}

fn byte_test(draft: &mut Draft, text: &str) -> Result {
    use Comparison::*;
    let mut arguments = Arguments::new(text);
    let length = arguments.require("a number of bytes")?;
    let (negated, operator) = negation(arguments.require("an operator")?);
    let operators = [
        ("<", Less),
        ("<=", LessOrEqual),
        ("=", Equal),
        (">=", GreaterOrEqual),
        (">", Greater),
        ("&", And),
        ("^", Xor),
    ];
    let comparison = if operator.is_empty() { Equal } else { choice(operator, &operators)? };
    let value = test_value(draft, arguments.require("a value")?)?;
    let offset = arguments.require("an offset")?;
    let mut format = Format::default();
    arguments.try_for_each(|argument| format.read(argument, &[]))?;
    let field = format.field(draft, length, offset, 0)?;
    draft.push_following(Step::ByteTest { field, comparison, negated, value }, field.relative);
    Ok(())
}

/// As in C, a leading zero means octal.
fn test_value(draft: &Draft, text: &str) -> Result<Operand> {
    match text.strip_prefix('0').map(|digits| i64::from_str_radix(digits, 8)) {
        Some(Ok(value)) => Ok(Operand::Literal(value)),
        _ => draft.operand::<u64>(text),
    }
}

fn byte_jump(draft: &mut Draft, text: &str) -> Result {
    let mut arguments = Arguments::new(text);
    let (length, offset) = (arguments.require("a number of bytes")?, arguments.require("an offset")?);
    let (mut format, mut multiplier, mut align) = (Format::default(), 1, false);
    let (mut from, mut post_offset) = (JumpFrom::Field, Operand::Literal(0));
    for argument in arguments {
        match first_word(argument) {
            ("multiplier", value) => multiplier = positive(value)?,
            ("align", "") => align = true,
            ("from_beginning" | "from_end", "") if from != JumpFrom::Field => {
                return Err(Fault::new(Cause::Conflict, argument, "a jump has one starting point"));
            }
            ("from_beginning", "") => from = JumpFrom::Beginning,
            ("from_end", "") => from = JumpFrom::End,
            ("post_offset", value) => post_offset = draft.operand::<i32>(value)?,
            _ => format.read(argument, &["multiplier N", "align", "from_beginning", "from_end", "post_offset N"])?,
        }
    }
    let field = format.field(draft, length, offset, 0)?;
    draft.push_following(Step::ByteJump { field, multiplier, align, from, post_offset }, field.relative);
    Ok(())
}

fn byte_extract<'a>(draft: &mut Draft<'a>, text: &'a str) -> Result {
    let mut arguments = Arguments::new(text);
    let (length, offset) = (arguments.require("a number of bytes")?, arguments.require("an offset")?);
    let variable = name(arguments.require("a name")?)?;
    let (mut format, mut multiplier, mut align) = (Format::default(), 1, 1);
    for argument in arguments {
        match first_word(argument) {
            ("multiplier", value) => multiplier = positive(value)?,
            ("align", value) => align = choice(value, &[("2", 2), ("4", 4)])?,
            _ => format.read(argument, &["multiplier N", "align N"])?,
        }
    }
    let field = format.field(draft, length, offset, 10)?;
    let into = draft.define(variable)?;
    draft.push_following(Step::ByteExtract { field, multiplier, align, into }, field.relative);
    Ok(())
}

fn byte_math<'a>(draft: &mut Draft<'a>, text: &'a str) -> Result {
    use Operator::*;
    const REQUIRED: [&str; 5] = ["bytes", "offset", "oper", "rvalue", "result"];
    let (mut format, mut given) = (Format::default(), [None; 5]);
    for argument in Arguments::new(text) {
        let (word, value) = first_word(argument);
        match REQUIRED.iter().position(|&required| required == word) {
            Some(index) => given[index] = Some(value),
            None => format.read(argument, &REQUIRED)?,
        }
    }
    let get =
        |index: usize| given[index].ok_or_else(|| Fault::expected(&format!("`{}`", REQUIRED[index]), end_of(text)));
    let field = format.field(draft, get(0)?, get(1)?, 10)?;
    let operators =
        [("+", Add), ("-", Subtract), ("*", Multiply), ("/", Divide), ("<<", ShiftLeft), (">>", ShiftRight)];
    let (operator, value) = (choice(get(2)?, &operators)?, draft.operand::<u32>(get(3)?)?);
    if operator == Divide && number::<u32>(get(3)?).is_ok_and(|divisor| divisor == 0) {
        return Err(Fault::new(Cause::BadValue, get(3)?, "division by zero"));
    }
    let into = draft.define(name(get(4)?)?)?;
    draft.push_following(Step::ByteMath { field, operator, value, into }, field.relative);
    Ok(())
}
