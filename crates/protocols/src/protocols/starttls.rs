//! Following a protocol of text lines into TLS.

use weir_rules::Direction::ToClient;

use super::tls::HANDSHAKE;
use crate::parser::{Input, Next, Output, Parser};

/// A longer line is taken as several.
const MAX_LINE: usize = 4096;

/// Tells whether a client that asked for TLS has started it.
///
/// The client's next byte shows that more surely than the server's reply, whose place among pipelined replies and
/// whose wording vary.
#[derive(Default)]
pub(super) struct TlsRequest {
    pub(super) is_made: bool,
}

impl TlsRequest {
    /// Call this between the client's messages. If TLS starts here, it hands the flow over and answers `true`.
    pub(super) fn hands_over(&self, out: &mut Output, input: &mut Input) -> Option<bool> {
        let starts = self.is_made && input.peek()? == [HANDSHAKE];
        if starts {
            out.next = Next::Recognise;
        }
        Some(starts)
    }
}

/// The parser of a protocol of which only the command that asks for TLS is read.
pub(super) struct LinesUntilTls {
    asks_for_tls: fn(&[u8]) -> bool,
    request: TlsRequest,
}

impl LinesUntilTls {
    pub(super) fn boxed(asks_for_tls: fn(&[u8]) -> bool) -> Box<dyn Parser> {
        Box::new(LinesUntilTls { asks_for_tls, request: TlsRequest::default() })
    }
}

impl Parser for LinesUntilTls {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        if out.direction == ToClient {
            input.some(usize::MAX)?;
        } else if !self.request.hands_over(out, input)? {
            self.request.is_made = (self.asks_for_tls)(input.line(MAX_LINE)?.trim_ascii());
        }
        Some(())
    }

    fn gap(&mut self, _out: &mut Output, _missing: u64) -> bool {
        true
    }
}
