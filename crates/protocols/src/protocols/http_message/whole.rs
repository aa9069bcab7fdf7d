//! A message put together again, for rules about its raw bytes.

use weir_rules::{AppProto, Direction};

use super::fields::{HEADERS, start_line};
use crate::Transaction;

impl Transaction {
    /// Its HTTP/1 message in one direction: the first line and the headers as they were sent, and the body as far as it is kept,
    /// decoded.
    pub fn http_message(&self, direction: Direction) -> Option<Vec<u8>> {
        let line = self.noted(start_line(direction)).filter(|_| self.app() == Some(AppProto::Http))?;
        let headers = self.all_noted(HEADERS[direction as usize]).next_back()?;
        let body = self.bodies().iter().find(|body| body.direction == direction).map_or(&[][..], |body| &body.data);
        Some([line, b"\r\n", headers, body].concat())
    }
}
