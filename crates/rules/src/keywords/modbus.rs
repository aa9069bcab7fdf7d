//! The keyword of Modbus.

use super::keyword::{Family, Kind::*, keyword};
use crate::Direction::ToServer;
use crate::draft::Draft;
use crate::syntax::value::{Arguments, Ends, choice, comparison, first_word, negation, none_of};
use crate::syntax::{Fault, Result};
use crate::vocabulary::modbus_access::{COILS, DISCRETES, HOLDING, INPUT, READ, WRITE};
use crate::{Check, Comparison, Encoding, Field, NumberTest, Operand, Step};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "Modbus", apps: &[], keywords: &[
    keyword(&["modbus"], Value(modbus), "Of a request: `unit N`, `function N[, subfunction N]`, \
        `function [!]assigned|unassigned|public|user|reserved|all`, and \
        `access read|write [discretes|coils|input|holding][, address N[, value N]]`."),
]};

/// The parser gives a request's category as one of these bits.
const CATEGORIES: &[(&str, u64)] =
    &[("assigned", 1), ("unassigned", 2), ("public", 3), ("user", 4), ("reserved", 8), ("all", 15)];
const TABLES: &[(&str, u64)] = &[("discretes", DISCRETES), ("coils", COILS), ("input", INPUT), ("holding", HOLDING)];

fn at_least(offset: i64, length: i64, comparison: Comparison, value: u64) -> Step {
    let (offset, length) = (Operand::Literal(offset), Operand::Literal(length));
    let field = Field { length, offset, relative: false, encoding: Encoding::Big, mask: None };
    Step::ByteTest { field, comparison, negated: false, value: Operand::Literal(value.min(u32::MAX.into()) as i64) }
}

/// A value of `modbus.access` is a byte of access bits, the first and the last address in four bytes each, and for a
/// write the value in two. The range that it touches must meet the rule's.
fn modbus(draft: &mut Draft, text: &str) -> Result {
    let mut access = Vec::new();
    for argument in Arguments::new(text) {
        let range = |text: &str| match comparison(text, 0x1_0000, Ends::Excluded)? {
            NumberTest { negated: true, .. } => Err(Fault::expected("a number or a range", text)),
            test => Ok(test),
        };
        match first_word(argument) {
            ("unit", value) => super::numbers(draft, "modbus.unit", value, &[])?,
            ("subfunction", value) => super::numbers(draft, "modbus.subfunction", value, &[])?,
            ("function", value) if value.starts_with(|c: char| c.is_ascii_digit()) => {
                super::numbers(draft, "modbus.function", value, &[])?;
            }
            ("function", value) => {
                let (is_excluded, word) = negation(value);
                let check = Check::Bits { mask: choice(word, CATEGORIES)?, value: 0, negated: !is_excluded };
                draft.test_named("modbus.category", Vec::new()).checks.push(check);
            }
            ("access", value) => {
                let (kind, table) = first_word(value);
                access.push(at_least(0, 1, Comparison::And, choice(kind, &[("read", READ), ("write", WRITE)])?));
                if !table.is_empty() {
                    access.push(at_least(0, 1, Comparison::And, choice(table, TABLES)?));
                }
            }
            ("address", value) if !access.is_empty() => {
                let NumberTest { min, max, .. } = range(value)?;
                access.extend([
                    at_least(1, 4, Comparison::LessOrEqual, max),
                    at_least(5, 4, Comparison::GreaterOrEqual, min),
                ]);
            }
            ("value", value) if !access.is_empty() => {
                let NumberTest { min, max, .. } = range(value)?;
                access.extend([
                    at_least(9, 2, Comparison::LessOrEqual, max),
                    at_least(9, 2, Comparison::GreaterOrEqual, min),
                ]);
            }
            (word, _) => return Err(none_of(word, &["unit", "function", "subfunction", "access"])),
        }
    }
    if !access.is_empty() {
        draft.test_named("modbus.access", access);
    }
    draft.require_protocol("modbus").and(draft.require_direction(ToServer))
}
