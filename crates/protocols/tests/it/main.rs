//! The parsers, through the public interface.

mod ambiguities;
mod blocks;
mod encodings;
mod floods;
mod flow;
mod fuzzed;
mod http;
mod memory;
mod odd_http;
mod others;
mod samples;
mod sessions;
mod small;
mod switches;

use weir_rules::{Buffer, Direction};

use crate::flow::Outcome;

impl Outcome {
    fn values(&self, wanted: Buffer, directions: &[Direction]) -> Vec<&[u8]> {
        let each = self.transactions.iter().flat_map(|transaction| {
            let fields = transaction.fields.iter().map(|(buffer, direction, value)| (*buffer, direction, value));
            fields.chain(transaction.bodies.iter().map(|body| (body.buffer, &body.direction, &body.data)))
        });
        each.filter(|(buffer, direction, _)| *buffer == wanted && directions.contains(direction))
            .map(|it| &it.2[..])
            .collect()
    }

    /// Every value of a buffer, as text.
    fn texts(&self, buffer: Buffer) -> Vec<String> {
        self.values(buffer, &Direction::BOTH).into_iter().map(|value| String::from_utf8_lossy(value).into()).collect()
    }

    fn numbers(&self, buffer: Buffer) -> Vec<u64> {
        self.values(buffer, &Direction::BOTH).into_iter().map(|it| u64::from_be_bytes(it.try_into().unwrap())).collect()
    }
}
