//! The keywords of DCE/RPC, over any transport.

use super::keyword::{Family, Kind::*, keyword};
use crate::AppProto::{Dcerpc, Smb};
use crate::Dialect::Suricata;
use crate::draft::Draft;
use crate::syntax::value::{Arguments, Ends, comparison, first_word, hex, unquoted};
use crate::syntax::{Fault, Result};
use crate::{Buffer, Comparison, Content, Encoding, Field, NumberTest, Operand, Step};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "DCERPC", apps: &[Dcerpc, Smb], keywords: &[
    keyword(&["dcerpc.iface", "dce_iface"], Value(interface),
        "`UUID[, version comparison][, any_frag]`: the bound interface."),
    keyword(&["dcerpc.opnum", "dce_opnum"], Value(operations),
        "A list of operation numbers and ranges, as in `1,4-6`."),
    keyword(&["dcerpc.stub_data", "dce_stub_data"], Sticky(Buffer::DceStubData), "The call's arguments or results."),
]};

/// Tests the parts of [`Buffer::DceInterface`]. Snort 3 writes `uuid X, version >1`.
fn interface(draft: &mut Draft, text: &str) -> Result {
    let mut arguments = Arguments::new(text).map(|argument| match first_word(argument) {
        ("uuid" | "version", value) => value,
        _ => argument,
    });
    let uuid = arguments.next().unwrap_or(text);
    let bytes = hex(&uuid.replace('-', "")).ok().filter(|bytes| bytes.len() == 16);
    let bytes = bytes.ok_or_else(|| Fault::expected("a UUID", uuid))?;
    let mut steps = vec![Step::Content(Content { bytes, span: Some(Operand::Literal(16)), ..Content::default() })];
    let mut first_only = true;
    for argument in arguments {
        if argument == "any_frag" {
            first_only = false;
            continue;
        }
        let ends = if draft.dialect() == Suricata { Ends::Excluded } else { Ends::Included };
        match comparison(argument, u16::MAX.into(), ends)? {
            NumberTest { min, negated: true, .. } => steps.push(byte_test(16, 2, Comparison::Equal, true, min)),
            NumberTest { min, max, .. } => steps.extend([
                byte_test(16, 2, Comparison::GreaterOrEqual, false, min),
                byte_test(16, 2, Comparison::LessOrEqual, false, max.min(u16::MAX.into())),
            ]),
        }
    }
    steps.extend(first_only.then(|| byte_test(18, 1, Comparison::Equal, false, 1)));
    draft.require_apps(FAMILY.apps)?;
    draft.test_apart(Buffer::DceInterface, steps)
}

fn byte_test(offset: i64, length: i64, comparison: Comparison, negated: bool, value: u64) -> Step {
    let (offset, length) = (Operand::Literal(offset), Operand::Literal(length));
    let field = Field { length, offset, relative: false, encoding: Encoding::Big, mask: None };
    Step::ByteTest { field, comparison, negated, value: Operand::Literal(value as i64) }
}

fn operations(draft: &mut Draft, text: &str) -> Result {
    let items = Arguments::new(unquoted(text)).flat_map(|item| item.split(if item.contains('-') { ',' } else { ' ' }));
    let tests = items.map(|item| comparison(item, u16::MAX.into(), Ends::Included)).collect::<Result<_>>()?;
    draft.require_apps(FAMILY.apps)?;
    draft.test(Buffer::DceOpnum, Step::Number(tests))
}
