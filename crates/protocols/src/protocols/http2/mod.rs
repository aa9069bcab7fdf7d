//! HTTP/2 in clear text (RFC 9113). A stream is a transaction, and so is each frame about the whole connection.

mod doh;
mod hpack;
pub(super) mod log;
mod stream;

pub(crate) use self::doh::describe_carrier;
use self::hpack::{Entry, Hpack};
use self::stream::{Stream, add_message, find_stream};
use super::http_message::content::Content;
use crate::body::encoding::Expansion;
use crate::config;
use crate::formats::headers::Headers;
use crate::formats::text::{is_printable, is_token};
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    log: Log::from(Source::Client, "http"),
    describe: log::describe,
    frames: Some(frames),
    ..Protocol::new(App(AppProto::Http2), TCP, recognise, || Box::<Http2>::default())
};

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/// Longer frames, other than DATA, are skipped.
const MAX_FRAME: usize = 256 << 10;
/// From this length on, they are an oddity.
const LONG_FRAME: usize = (16 << 10) + 1;
/// How many bytes of headers one byte of a block may stand for, on average over the flow.
const MAX_EXPANSION: usize = 64;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const PRIORITY: u8 = 2;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PUSH_PROMISE: u8 = 5;
const GOAWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;
const CONTINUATION: u8 = 9;

const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;
const PADDED: u8 = 8;
const HAS_PRIORITY: u8 = 0x20;

/// A client opens with the preface, and a server with its settings (RFC 9113, section 3.4). Those count only once
/// the preface has turned out to be damaged or missing.
fn recognise(probe: &Probe) -> Recognition {
    probe.starts_with(&[&PREFACE[..16]], ToServer).or(|| match *probe.data {
        _ if probe.direction == ToServer => Recognition::No,
        [0, 0, length, ref rest @ ..] if length % 6 == 0 => {
            match (Probe { data: rest, ..*probe }).starts_with(&[&[SETTINGS, 0, 0, 0, 0, 0]], ToClient) {
                Recognition::Yes(_) if !probe.is_last_resort => Recognition::More,
                recognition => recognition,
            }
        }
        [0] | [0, 0] => Recognition::More,
        _ => Recognition::No,
    })
}

#[derive(Clone, Copy, Default)]
struct Frame {
    kind: u8,
    flags: u8,
    stream: u32,
    /// In a DATA frame under way, what is left of it.
    length: usize,
    padding: usize,
}

#[derive(Default)]
struct Sender {
    hpack: Hpack,
    has_long_frame: bool,
    /// The DATA frame under way.
    data: Option<Frame>,
    /// A header block that awaits its continuation, and the frame that began it.
    block: Vec<u8>,
    block_frame: Frame,
    /// How many bytes of headers have been decoded beyond `MAX_EXPANSION` for each byte of their blocks.
    excess: usize,
}

#[derive(Default)]
pub(super) struct Http2 {
    senders: [Sender; 2],
    streams: Vec<Stream>,
    expansion: Expansion,
    past_preface: bool,
    /// The HTTP/1 request that asked for the upgrade, which is stream 1.
    upgrade: Option<Box<Headers>>,
}

impl Parser for Http2 {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        if let Some(headers) = self.upgrade.take() {
            out.in_direction(ToServer, |out| {
                if let Some(settings) = headers
                    .get("http2-settings")
                    .and_then(|text| base64::Engine::decode(&base64::prelude::BASE64_URL_SAFE_NO_PAD, &text).ok())
                {
                    self.control(out, Frame { kind: SETTINGS, ..Frame::default() }, Reader(&settings));
                }
                let stream = find_stream(&mut self.streams, out, 1);
                stream.add_kind(out, HEADERS);
                add_message(out.current(&mut stream.transaction), ToServer, &headers);
                stream.finish(out, &mut self.expansion, true);
            });
        }
        if out.direction == ToServer && !self.past_preface {
            if input.peek()? == *b"PRI " {
                let is_whole = input.take(PREFACE.len())? == PREFACE;
                if !is_whole {
                    out.malformed("http2.invalid_client_magic");
                }
            }
            self.past_preface = true;
        }
        if let Some(frame) = self.senders[out.index()].data {
            return self.data(out, input, frame);
        }
        let header: [u8; 9] = input.peek()?;
        let (length, stream) = (big_endian(&header[..3]) as usize, big_endian(&header[5..]) as u32 & !(1 << 31));
        let frame = Frame { kind: header[3], flags: header[4], stream, length, padding: 0 };
        let Sender { block, block_frame, .. } = &self.senders[out.index()];
        // Nothing may come between the frames of a header block (RFC 9113, section 4.3).
        out.cx.note_ambiguity(|| !block.is_empty() && (frame.kind, stream) != (CONTINUATION, block_frame.stream));
        let is_long = frame.kind != DATA && (LONG_FRAME..=MAX_FRAME).contains(&length);
        if is_long && !std::mem::replace(&mut self.senders[out.index()].has_long_frame, true) {
            out.oddity("http2.long_frame_data");
        }
        if frame.kind == DATA {
            let is_padded = frame.flags & PADDED != 0 && length > 0;
            let padding = if is_padded { usize::from(input.take(10)?[9]) } else { input.take(9).map(|_| 0)? };
            let length = length - usize::from(is_padded);
            out.cx.note_ambiguity(|| padding > length);
            let padding = padding.min(length);
            if stream == 0 {
                out.oddity("http2.data_stream_zero");
            }
            find_stream(&mut self.streams, out, stream).add_kind(out, DATA);
            self.senders[out.index()].data = Some(Frame { length: length - padding, padding, ..frame });
        } else if length > MAX_FRAME {
            out.oddity("http2.long_frame_data");
            out.cx.stats.oversized += 1;
            input.skip(9 + length as u64);
        } else if self.frame(out, frame, &input.take(9 + length)?[9..]).is_none() {
            out.malformed("http2.invalid_frame_data");
        }
        Some(())
    }

    fn end(&mut self, out: &mut Output, _rest: &[u8]) {
        out.cx.note_ambiguity(|| !self.senders[out.direction as usize].block.is_empty());
        for stream in &mut self.streams {
            stream.finish(out, &mut self.expansion, false);
        }
    }

    fn shed(&mut self, out: &mut Output) {
        for stream in &mut self.streams {
            stream.finish_content(out, &mut self.expansion, false);
        }
    }

    fn memory(&self) -> usize {
        let stream = |stream: &Stream| {
            stream.headers.iter().map(Headers::memory).sum::<usize>()
                + stream.dns.iter().flatten().map(Vec::capacity).sum::<usize>()
                + stream.content.iter().flatten().map(Content::memory).sum::<usize>()
        };
        self.upgrade.as_ref().map_or(0, |headers| size_of::<Headers>() + headers.memory())
            + self.senders.iter().map(|sender| sender.hpack.memory() + sender.block.capacity()).sum::<usize>()
            + self.streams.capacity() * size_of::<Stream>()
            + self.streams.iter().map(stream).sum::<usize>()
    }
}

impl Http2 {
    /// The headers of an HTTP/1 request, as HTTP/2 would have sent them.
    pub(super) fn translate(request: &Transaction, headers: &Headers) -> Headers {
        let mut translated = Headers::default();
        for (name, note) in [(":method", "http_method"), (":path", "url")] {
            translated.push(name.as_bytes(), request.noted(note).unwrap_or_default(), usize::MAX);
        }
        for header in headers.iter() {
            translated.push(if header.is("host") { b":authority" } else { header.name() }, &header.value(), usize::MAX);
        }
        translated
    }

    pub(super) fn upgraded(request: Option<Box<Headers>>) -> Http2 {
        Http2 { upgrade: request, ..Http2::default() }
    }

    /// Takes a piece of the DATA frame under way.
    fn data(&mut self, out: &mut Output, input: &mut Input, mut frame: Frame) -> Option<()> {
        let (index, direction) = (out.index(), out.direction);
        if frame.length > 0 {
            let data = input.some(frame.length)?;
            frame.length -= data.len();
            let stream = find_stream(&mut self.streams, out, frame.stream);
            let (transaction, cx) = out.current_with_context(&mut stream.transaction);
            if let Some(message) = &mut stream.dns[index] {
                let room = doh::MAX_MESSAGE.saturating_sub(message.len());
                transaction.event_if(
                    data.len() > room,
                    direction,
                    ["http2.dns_request_too_long", "http2.dns_response_too_long"][index],
                );
                message.extend_from_slice(&data[..data.len().min(room)]);
            }
            let content = stream.content[index].get_or_insert_with(|| {
                Content::new(transaction, cx, direction, &std::mem::take(&mut stream.headers[index]), &self.expansion)
            });
            transaction.response_length += if direction == ToClient { data.len() as u64 } else { 0 };
            content.write(transaction, cx, data, &mut self.expansion);
        }
        self.senders[index].data = Some(frame).filter(|frame| frame.length > 0);
        if frame.length == 0 {
            input.skip(frame.padding as u64);
            if frame.flags & END_STREAM != 0 {
                find_stream(&mut self.streams, out, frame.stream).finish(out, &mut self.expansion, true);
            }
        }
        Some(())
    }

    /// Takes a whole frame other than DATA. Returns `None` if it is malformed.
    fn frame(&mut self, out: &mut Output, mut frame: Frame, payload: &[u8]) -> Option<()> {
        let mut reader = Reader(payload);
        if matches!(frame.kind, HEADERS | PUSH_PROMISE) && frame.flags & PADDED != 0 {
            let padding = reader.u8()?;
            reader.0 = &reader.0[..reader.0.len().checked_sub(padding.into())?];
        }
        if frame.kind == PUSH_PROMISE {
            frame.stream = reader.be32()? & !(1 << 31);
        }
        if !matches!(frame.kind, HEADERS | PUSH_PROMISE | CONTINUATION) {
            return self.control(out, frame, reader);
        }
        let direction = out.direction;
        let sender = &mut self.senders[out.index()];
        if frame.kind != CONTINUATION {
            sender.block.clear();
            sender.block_frame = frame;
        } else if sender.block_frame.kind == DATA {
            out.oddity("http2.continuation_without_headers");
        }
        let stream = find_stream(&mut self.streams, out, sender.block_frame.stream);
        stream.add_kind(out, frame.kind);
        if frame.kind == HEADERS && frame.flags & HAS_PRIORITY != 0 {
            let (weight, transaction) = (reader.take(5)?[4], out.current(&mut stream.transaction));
            transaction.number(Buffer::Http2Priority, direction, weight);
            transaction.note_number(log::PRIORITY[direction as usize], weight);
        }
        let limit = config::length(out.cx.config.header_limit);
        sender.block.extend_from_slice(&reader.0[..reader.0.len().min(limit.saturating_sub(sender.block.len()))]);
        if frame.flags & END_HEADERS == 0 {
            return Some(());
        }

        // One byte can name a whole table entry, so the size of what it expands to is rationed.
        let block = std::mem::take(&mut sender.block);
        sender.excess = sender.excess.saturating_sub(block.len() * MAX_EXPANSION);
        let mut headers = Headers::default();
        let room = limit.saturating_sub(sender.excess);
        let transaction = out.current(&mut stream.transaction);
        let decoded = sender.hpack.decode(&block, |entry| match entry {
            Entry::Header(name, value) => headers.push(name, value, room),
            Entry::TableSize(size) => {
                transaction.note_number(log::TABLE_SIZE[direction as usize], size as u64);
                transaction.named_number("http2.size_update", direction, size as u64);
                transaction.event_if(size > hpack::MAX_TABLE_SIZE, direction, "http2.header_table_overflow");
            }
        });
        transaction.event_if(decoded.is_none(), direction, "http2.invalid_header");
        sender.excess += headers.raw().len();
        out.cx.note_ambiguity(|| !headers.lines().all(is_field));
        out.cx.stats.oversized += u64::from(headers.overflowed());
        add_message(out.current(&mut stream.transaction), direction, &headers);
        stream.expect_dns(out, &headers);
        stream.headers[direction as usize] = headers;
        if sender.block_frame.kind == PUSH_PROMISE {
            out.current(&mut stream.transaction).finish(ToServer);
        } else if sender.block_frame.flags & END_STREAM != 0 {
            stream.finish(out, &mut self.expansion, true);
        }
        out.cx.stats.malformed += u64::from(decoded.is_none());
        Some(())
    }

    /// Takes a frame that has neither headers nor data.
    fn control(&mut self, out: &mut Output, frame: Frame, mut reader: Reader) -> Option<()> {
        let direction = out.direction;
        let stream = self.streams.iter_mut().find(|stream| stream.id == frame.stream);
        let size = reader.0.len();
        let stream_transaction = stream.and_then(|stream| stream.transaction);
        let mut slot = stream_transaction;
        let transaction = out.current(&mut slot);
        transaction.number(Buffer::Http2FrameType, direction, frame.kind);
        let number = match frame.kind {
            PRIORITY => reader.take(5).map(|fields| (Buffer::Http2Priority, fields[4].into())),
            RST_STREAM => reader.be32().map(|code| (Buffer::Http2ErrorCode, code)),
            GOAWAY => reader.take(4).and(reader.be32()).map(|code| (Buffer::Http2ErrorCode, code)),
            WINDOW_UPDATE => reader.be32().map(|increment| (Buffer::Http2Window, increment & !(1 << 31))),
            _ => None,
        };
        if let Some((buffer, number)) = number {
            transaction.number(buffer, direction, number);
            match buffer {
                Buffer::Http2Priority => transaction.note_number(log::PRIORITY[direction as usize], number),
                Buffer::Http2ErrorCode => transaction.note_number(log::ERROR[direction as usize], number),
                _ => {}
            }
        }
        let is_sized = match frame.kind {
            PRIORITY => size == 5,
            RST_STREAM | WINDOW_UPDATE => size == 4,
            SETTINGS => size.is_multiple_of(6),
            GOAWAY => size >= 8,
            _ => true,
        };
        transaction.event_if(!is_sized, direction, "http2.invalid_frame_length");
        while frame.kind == SETTINGS
            && let Some(setting) = reader.take(6)
        {
            transaction.add(Buffer::Http2Setting, direction, setting);
            transaction.note(log::SETTING[direction as usize], setting);
        }
        if slot != stream_transaction {
            transaction.note_number(log::STREAM, frame.stream);
            transaction.close();
        }
        if frame.kind == RST_STREAM {
            for direction in Direction::BOTH {
                stream_transaction.and_then(|id| out.transactions.get(id, direction)).map(Transaction::close);
            }
        }
        Some(())
    }
}

/// Whether a name and a value are well formed (RFC 9113, section 8.2.1).
fn is_field((name, value): (&[u8], &[u8])) -> bool {
    let word = name.strip_prefix(b":").unwrap_or(name);
    is_token(word) && !word.iter().any(u8::is_ascii_uppercase) && is_printable(value) && value == value.trim_ascii()
}

const FRAMES: [&str; 3] = ["http2.pdu", "http2.hdr", "http2.data"];

fn frames(data: &[u8], cut: &mut Cut) -> Option<usize> {
    if cut.is_first && data.starts_with(b"PRI ") {
        return Some(PREFACE.len());
    }
    cut.message(FRAMES, data, 9, 9 + big_endian(data.get(..3)?) as usize)
}
