//! The keywords of WebSocket.

use super::keyword::{Family, Kind::*, keyword};
use crate::Check;
use crate::draft::Draft;
use crate::syntax::Result;
use crate::syntax::value::{Arguments, choice, negation};
use crate::vocabulary::WEBSOCKET_OPCODES;

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "WebSocket", apps: &[], keywords: &[
    keyword(&["websocket.payload"], Named("websocket", None), "A message, unmasked and decompressed."),
    keyword(&["websocket.opcode"], Numbers("websocket", None, WEBSOCKET_OPCODES), "Such as `text` or `ping`."),
    keyword(&["websocket.mask"], Numbers("websocket", None, &[]), "The masking key."),
    keyword(&["websocket.flags"], Value(flags), "A list of `[!]fin` and `[!]comp`, or a comparison of the four flag bits."),
]};

fn flags(draft: &mut Draft, text: &str) -> Result {
    const BUFFER: &str = "websocket.flags";
    if negation(text).1.starts_with(|c: char| c.is_ascii_alphabetic()) {
        let (mut mask, mut value) = (0, 0);
        for (negated, word) in Arguments::new(text).map(negation) {
            let bit = choice(word, &[("fin", 0x80), ("comp", 0x40)])?;
            mask |= bit;
            value |= if negated { 0 } else { bit };
        }
        draft.test_named(BUFFER, Vec::new()).checks.push(Check::Bits { mask, value, negated: false });
    } else {
        super::numbers(draft, BUFFER, text, &[])?;
    }
    draft.require_protocol("websocket")
}
