//! HTTP content encodings, undone as the bytes arrive.

use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc};
use flate2::{Decompress, FlushDecompress, Status};

use crate::Context;
use crate::formats::reader::Reader;

/// How much is decompressed at a time. The body's limit is checked in between.
const CHUNK: usize = 32 << 10;
/// How much of a body without a gzip or zlib header is tried as raw deflate before it is taken as plain.
const TRIAL: usize = 64;
/// A gzip header is at most this long, with its extra field, name and comment.
const MAX_HEADER: usize = 72 << 10;
/// Flags of that header.
const NAME: u8 = 8;
const COMMENT: u8 = 16;
/// How much one layer may give to the next. Without it, an inner layer of empty blocks would be a bomb with no output.
const MAX_INNER: usize = 256 << 10;
/// A flow may expand to this much for each byte of its bodies, after the first `FREE_EXPANSION`. Text does about 5.
const MAX_RATIO: i64 = 64;
const FREE_EXPANSION: i64 = 4 << 20;
/// Brotli fills its window before it gives anything out.
const BROTLI_COST: usize = 1 << 20;
/// The window and tables of an inflater.
const INFLATER_MEMORY: usize = 48 << 10;

type Brotli = BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>;
/// Takes decoded bytes, and returns whether it wants more.
pub(crate) type Consumer<'a> = dyn FnMut(&mut Context, &[u8]) -> bool + 'a;

/// How far one flow has expanded. Limits on each body would leave a run of small bombs costly.
#[derive(Default)]
pub(crate) struct Expansion(i64);

impl Expansion {
    pub(crate) fn count(&mut self, received: usize, produced: usize) {
        self.0 = self.0.saturating_add(produced as i64 - MAX_RATIO * received as i64);
    }
}

enum Layer {
    /// The first bytes, until they tell which wrapper the deflate data has. Servers mix up `gzip` and `deflate`.
    Sniffing(Vec<u8>),
    Inflating(Decompress),
    Brotli(Box<Brotli>),
    /// The body was not encoded after all.
    Plain,
    Ended,
}

/// The encodings of one body, outermost first, each with how much it has given out.
#[derive(Default)]
pub(crate) struct Decoder(Vec<(Layer, usize)>);

impl Decoder {
    /// For the value of a `Content-Encoding` header.
    pub(crate) fn new(cx: &mut Context, encodings: &[u8], with_brotli: bool, expansion: &mut Expansion) -> Decoder {
        let layer = |name: &[u8]| {
            let is = |known: &str| name.trim_ascii().eq_ignore_ascii_case(known.as_bytes());
            if ["gzip", "x-gzip", "deflate", "x-deflate"].into_iter().any(is) {
                Some(Layer::Sniffing(Vec::new()))
            } else if with_brotli && is("br") {
                let alloc = StandardAlloc::default;
                Some(Layer::Brotli(Box::new(Brotli::new_strict(alloc(), alloc(), alloc()))))
            } else {
                None
            }
        };
        let layers = encodings.rsplit(|&byte| byte == b',').filter_map(layer).take(cx.config.decompression_layers);
        let layers: Vec<_> = layers.map(|layer| (layer, 0)).collect();
        if !layers.is_empty() && expansion.0 > FREE_EXPANSION {
            cx.stats.decompression_refused += 1;
            return Decoder::default();
        }
        let brotli = layers.iter().filter(|(layer, _)| matches!(layer, Layer::Brotli(_))).count();
        expansion.count(0, layers.len().saturating_sub(1) * MAX_INNER + brotli * BROTLI_COST);
        Decoder(layers)
    }

    pub(crate) fn is_identity(&self) -> bool {
        self.0.is_empty()
    }

    /// Decodes the next bytes, and returns whether more are of use.
    pub(crate) fn feed(&mut self, cx: &mut Context, data: &[u8], consumer: &mut Consumer) -> bool {
        feed(&mut self.0, cx, data, false, consumer)
    }

    /// Decodes what was held back, and returns the inflaters to their pool.
    pub(crate) fn finish(&mut self, cx: &mut Context, consumer: &mut Consumer) {
        for start in 0..self.0.len() {
            if matches!(self.0[start].0, Layer::Sniffing(_)) {
                feed(&mut self.0[start..], cx, &[], true, consumer);
            }
        }
        for (layer, _) in self.0.drain(..) {
            if let Layer::Inflating(state) = layer {
                cx.inflaters.give(state);
            }
        }
    }

    pub(crate) fn memory(&self) -> usize {
        let memory = |(layer, _): &(Layer, usize)| match layer {
            Layer::Sniffing(held) => held.capacity(),
            Layer::Inflating(_) => INFLATER_MEMORY,
            Layer::Brotli(state) => size_of::<Brotli>() + state.ringbuffer_size as usize,
            Layer::Plain | Layer::Ended => 0,
        };
        self.0.iter().map(memory).sum()
    }
}

fn feed(layers: &mut [(Layer, usize)], cx: &mut Context, data: &[u8], last: bool, consumer: &mut Consumer) -> bool {
    let Some(((layer, given), inner)) = layers.split_first_mut() else { return consumer(cx, data) };
    let mut pass_on = |cx: &mut Context, data: &[u8]| {
        let room = if inner.is_empty() { usize::MAX } else { MAX_INNER - *given };
        *given += data.len().min(room);
        feed(inner, cx, &data[..data.len().min(room)], false, consumer) && data.len() < room
    };
    let Layer::Sniffing(held) = layer else { return layer.decode(cx, data, &mut pass_on) };
    let mut held = std::mem::take(held);
    // A header with a name or comment ends at a zero or two bytes later, so it is not searched again for each piece.
    let may_tell = held.len() < TRIAL
        || held[3] & (NAME | COMMENT) == 0
        || [&held[held.len() - 2..], data].iter().any(|bytes| bytes.contains(&0))
        || held.len() + data.len() > MAX_HEADER;
    let start = if held.is_empty() {
        data
    } else {
        held.extend_from_slice(data);
        &held
    };
    match (may_tell || last).then(|| sniff(cx, start, last)).flatten() {
        Some((found, header)) => {
            *layer = found;
            layer.decode(cx, &start[header..], &mut pass_on)
        }
        None => {
            *layer = Layer::Sniffing(if held.is_empty() { data.to_vec() } else { held });
            true
        }
    }
}

/// What a body's first bytes say that it is, and how long its header is.
fn sniff(cx: &mut Context, start: &[u8], last: bool) -> Option<(Layer, usize)> {
    let header = match start {
        [0x1f, 0x8b, ..] => match gzip_header(&start[..start.len().min(MAX_HEADER)]) {
            Some(length) => Some(length),
            None if last || start.len() > MAX_HEADER => return Some((Layer::Plain, 0)),
            None => return None,
        },
        // RFC 1950, section 2.2.
        [method, flags, ..] if method & 0x8f == 8 && u16::from_be_bytes([*method, *flags]) % 31 == 0 => Some(2),
        _ if start.len() < TRIAL && !last => return None,
        _ => None,
    };
    let mut state = cx.inflaters.take().unwrap_or_else(|| Decompress::new(false));
    state.reset(false);
    if header.is_none() {
        let trial = &start[..start.len().min(TRIAL)];
        let is_deflate = match state.decompress(trial, &mut [0; 4096], FlushDecompress::None) {
            Ok(Status::StreamEnd) => state.total_in() == trial.len() as u64,
            Ok(_) => trial.len() == TRIAL,
            Err(_) => false,
        };
        if !is_deflate {
            cx.inflaters.give(state);
            return Some((Layer::Plain, 0));
        }
        state.reset(false);
    }
    Some((Layer::Inflating(state), header.unwrap_or(0)))
}

/// The length of a gzip header (RFC 1952, section 2.3), if it is whole.
fn gzip_header(data: &[u8]) -> Option<usize> {
    let mut reader = Reader(data);
    let flags = reader.take(10)?[3];
    if flags & 4 != 0 {
        let extra = reader.le16()?;
        reader.take(extra.into())?;
    }
    for _name_or_comment in [NAME, COMMENT].iter().filter(|&flag| flags & flag != 0) {
        reader.take(memchr::memchr(0, reader.0)? + 1)?;
    }
    reader.take(usize::from(flags & 2))?;
    Some(data.len() - reader.0.len())
}

/// How a decompressor stands after a call.
#[derive(PartialEq)]
enum Progress {
    Going,
    Ended,
    Failed,
}

impl Layer {
    fn decode(&mut self, cx: &mut Context, mut data: &[u8], consumer: &mut Consumer) -> bool {
        if matches!(self, Layer::Plain) {
            return consumer(cx, data);
        }
        let mut chunk = cx.chunks.take().unwrap_or_else(|| vec![0; CHUNK]);
        let wants_more = loop {
            let (read, written, progress) = self.decompress(data, &mut chunk);
            data = &data[read..];
            cx.stats.decompression_failed += u64::from(progress == Progress::Failed);
            if (written > 0 && !consumer(cx, &chunk[..written])) || progress != Progress::Going {
                break false;
            }
            if written < CHUNK && (data.is_empty() || read == 0) {
                break true;
            }
        };
        cx.chunks.give(chunk);
        if !wants_more && let Layer::Inflating(state) = std::mem::replace(self, Layer::Ended) {
            cx.inflaters.give(state);
        }
        wants_more
    }

    /// Returns how much was read and written.
    fn decompress(&mut self, data: &[u8], chunk: &mut [u8]) -> (usize, usize, Progress) {
        match self {
            Layer::Inflating(state) => {
                let (read, written) = (state.total_in(), state.total_out());
                let progress = match state.decompress(data, chunk, FlushDecompress::None) {
                    Ok(Status::StreamEnd) => Progress::Ended,
                    Ok(_) => Progress::Going,
                    Err(_) => Progress::Failed,
                };
                ((state.total_in() - read) as usize, (state.total_out() - written) as usize, progress)
            }
            Layer::Brotli(state) => {
                // On a fault the decoder keeps what it has not given out, so it is offered a byte at a time. Otherwise
                // a damaged tail would hide all that shares its segment.
                let (mut offered, mut read, mut room, mut written) = (0, 0, chunk.len(), 0);
                let result = loop {
                    let unread = &mut (offered - read);
                    match BrotliDecompressStream(unread, &mut read, data, &mut room, &mut written, chunk, &mut 0, state)
                    {
                        BrotliResult::NeedsMoreInput if room > 0 && offered < data.len() => offered += 1,
                        result => break result,
                    }
                };
                let progress = match result {
                    BrotliResult::ResultSuccess => Progress::Ended,
                    BrotliResult::ResultFailure => Progress::Failed,
                    BrotliResult::NeedsMoreInput | BrotliResult::NeedsMoreOutput => Progress::Going,
                };
                (read, written, progress)
            }
            Layer::Sniffing(_) | Layer::Plain | Layer::Ended => (0, 0, Progress::Ended),
        }
    }
}
