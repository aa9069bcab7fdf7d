//! HTTP content encodings, undone as the bytes arrive.

mod brotli;
mod codec;
mod deflate;
mod zstd;

use flate2::Decompress;

use self::brotli::Brotli;
use self::codec::{Consumer, Start, pump};
use self::zstd::Zstd;
use crate::Context;
use crate::formats::text;

/// How much one layer may give to the next. Without it, an inner layer of empty blocks would be a bomb with no output.
const MAX_INNER: usize = 256 << 10;
/// A flow may expand to this much for each byte of its bodies, after the first `FREE_EXPANSION`. Text does about 5.
const MAX_RATIO: i64 = 64;
const FREE_EXPANSION: i64 = 4 << 20;
/// How much Brotli and Zstandard may decode beyond what is wanted of them.
const READ_AHEAD: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Deflate,
    Brotli,
    Zstd,
}

impl Encoding {
    /// Clients take names such as `x-gzip`, some with junk around them. A body that is not what it claims passes unchanged.
    fn named(name: &[u8]) -> Option<Encoding> {
        if text::contains(name, b"gzip") || text::contains(name, b"deflate") {
            Some(Encoding::Deflate)
        } else if name.eq_ignore_ascii_case(b"br") {
            Some(Encoding::Brotli)
        } else {
            name.eq_ignore_ascii_case(b"zstd").then_some(Encoding::Zstd)
        }
    }
}

/// How far one flow has expanded. Limits on each body would leave a run of small bombs costly.
#[derive(Default)]
pub(crate) struct Expansion(i64);

impl Expansion {
    pub(crate) fn count(&mut self, received: usize, produced: usize) {
        self.0 = self.0.saturating_add(produced as i64 - MAX_RATIO * received as i64);
    }
}

enum State {
    /// The first bytes, until they tell whether the body is encoded as it claims.
    Starting(Vec<u8>),
    Deflate(Decompress),
    Brotli(Brotli),
    Zstd(Zstd),
    /// The body was not encoded after all.
    Plain,
    Ended,
}

/// One encoding of a body.
struct Layer {
    encoding: Encoding,
    state: State,
    /// How much is wanted of it, and how much it has given out.
    limit: usize,
    given: usize,
}

/// The encodings of one body, outermost first.
#[derive(Default)]
pub(crate) struct Decoder(Vec<Layer>);

impl Decoder {
    /// For lists of encodings in the order in which they were applied. `limit` bytes are wanted in the end.
    pub(crate) fn new(cx: &mut Context, lists: [&[u8]; 2], limit: usize, expansion: &Expansion) -> Decoder {
        let encodings =
            lists.iter().flat_map(|list| list.split(|byte| b",; \t".contains(byte))).rev().filter_map(Encoding::named);
        let layer = |encoding| Layer { encoding, state: State::Starting(Vec::new()), limit: MAX_INNER, given: 0 };
        let mut layers: Vec<_> = encodings.take(cx.config.decompression_layers).map(layer).collect();
        match layers.last_mut() {
            Some(_) if expansion.0 > FREE_EXPANSION => {
                cx.stats.decompression_refused += 1;
                return Decoder::default();
            }
            Some(innermost) => innermost.limit = limit,
            None => {}
        }
        Decoder(layers)
    }

    /// Whether bytes pass through unchanged.
    pub(crate) fn is_identity(&self) -> bool {
        self.0.iter().all(|layer| matches!(layer.state, State::Plain))
    }

    /// Whether a body that begins with `start` is sure to be inflated.
    pub(crate) fn inflates(&self, start: &[u8]) -> bool {
        !self.0.is_empty() && start.starts_with(&deflate::GZIP_SIGNATURE)
    }

    /// Decodes the next bytes, and returns whether more are of use.
    pub(crate) fn feed(&mut self, cx: &mut Context, data: &[u8], consumer: &mut Consumer) -> bool {
        feed(&mut self.0, cx, data, false, consumer)
    }

    /// Decodes what was held back, and frees the decompressors.
    pub(crate) fn finish(&mut self, cx: &mut Context, consumer: &mut Consumer) {
        for index in 0..self.0.len() {
            if matches!(self.0[index].state, State::Starting(_) | State::Zstd(_)) {
                feed(&mut self.0[index..], cx, &[], true, consumer);
            }
            self.0[index].state.end(cx);
        }
    }

    /// How many bytes have been decoded that the consumer never saw.
    pub(crate) fn overhead(&self) -> usize {
        let between: usize = self.0.iter().rev().skip(1).map(|layer| layer.given).sum();
        let cut = self.0.iter().filter(|layer| layer.encoding != Encoding::Deflate && layer.given == layer.limit);
        between + cut.count() * READ_AHEAD
    }

    pub(crate) fn memory(&self) -> usize {
        let memory = |layer: &Layer| match &layer.state {
            State::Starting(held) => held.capacity(),
            State::Deflate(_) => deflate::MEMORY,
            State::Brotli(brotli) => brotli.memory(),
            State::Zstd(zstd) => zstd.memory(),
            State::Plain | State::Ended => 0,
        };
        self.0.capacity() * size_of::<Layer>() + self.0.iter().map(memory).sum::<usize>()
    }
}

fn feed(layers: &mut [Layer], cx: &mut Context, data: &[u8], is_last: bool, consumer: &mut Consumer) -> bool {
    let Some((Layer { encoding, state, limit, given }, inner)) = layers.split_first_mut() else {
        return consumer(cx, data);
    };
    let (wanted, room) = (*limit, *limit - *given);
    let mut pass_on = |cx: &mut Context, data: &[u8]| {
        let data = &data[..data.len().min(wanted - *given)];
        *given += data.len();
        feed(inner, cx, data, false, consumer) && *given < wanted
    };
    let State::Starting(held) = state else { return state.decode(cx, data, room, is_last, &mut pass_on) };
    if !is_last && !deflate::may_end_header(held, data) {
        held.extend_from_slice(data);
        return true;
    }
    let mut held = std::mem::take(held);
    let start = if held.is_empty() {
        data
    } else {
        held.extend_from_slice(data);
        &held
    };
    let mut found = match encoding {
        Encoding::Deflate => State::after(deflate::start(cx, start, is_last), State::Deflate),
        Encoding::Brotli => State::after(brotli::start(start, is_last, wanted), State::Brotli),
        Encoding::Zstd => State::after(zstd::start(start, is_last, wanted), State::Zstd),
    };
    // Some servers send gzip whichever encoding they name.
    if matches!(found, Some((State::Plain, _))) && start.starts_with(&deflate::GZIP_SIGNATURE) {
        *encoding = Encoding::Deflate;
        found = State::after(deflate::start(cx, start, is_last), State::Deflate);
    }
    let Some((found, header)) = found else {
        *state = State::Starting(if held.is_empty() { data.to_vec() } else { held });
        return true;
    };
    cx.note_ambiguity(|| matches!(found, State::Plain) && !start.is_empty());
    *state = found;
    state.decode(cx, &start[header..], room, is_last, &mut pass_on)
}

impl State {
    /// The state that a body's first bytes lead to, and how many of them are used up.
    fn after<T>(start: Start<T>, encoded: fn(T) -> State) -> Option<(State, usize)> {
        match start {
            Start::Encoded(decompressor, header) => Some((encoded(decompressor), header)),
            Start::Plain => Some((State::Plain, 0)),
            Start::TooShort => None,
        }
    }

    fn decode(&mut self, cx: &mut Context, data: &[u8], room: usize, is_last: bool, consumer: &mut Consumer) -> bool {
        let wants_more = match self {
            State::Deflate(state) => {
                pump(cx, data, room, consumer, |data, chunk| deflate::decompress(state, data, chunk))
            }
            State::Brotli(brotli) => pump(cx, data, room, consumer, |data, chunk| brotli.decompress(data, chunk)),
            State::Zstd(zstd) => zstd.feed(cx, data, is_last, consumer),
            State::Plain => consumer(cx, data),
            State::Starting(_) | State::Ended => false,
        };
        if !wants_more {
            self.end(cx);
        }
        wants_more
    }

    fn end(&mut self, cx: &mut Context) {
        if let State::Deflate(inflater) = std::mem::replace(self, State::Ended) {
            cx.inflaters.give(inflater);
        }
    }
}
