//! HTTP/2 in clear text (RFC 9113). A stream is a transaction, and so is each frame about the whole connection.

mod hpack;

use weir_rules::Direction::{ToClient, ToServer};
use weir_rules::{AppProto, Buffer, Direction};

use self::hpack::Hpack;
use super::http_message::content::Content;
use super::http_message::fields;
pub(super) use super::http_message::log::record;
use crate::body::encoding::Expansion;
use crate::formats::headers::Headers;
use crate::formats::reader::{Reader, big_endian};
use crate::formats::text::push_all;
use crate::parser::{Input, Output, Parser, Protocol};
use crate::protocol_id::ProtocolId;
use crate::{Carrier, Transaction, config};

pub(super) static PROTOCOL: Protocol = Protocol {
    id: ProtocolId::App(AppProto::Http2),
    carriers: &[Carrier::Tcp],
    recognise: |probe| probe.starts_with(&[&PREFACE[..16]], ToServer),
    parser: || Box::<Http2>::default(),
    log_type: Some("http"),
    counters: &[],
};

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/// Longer frames, other than DATA, are skipped.
const MAX_FRAME: usize = 256 << 10;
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
    /// The DATA frame under way.
    data: Option<Frame>,
    /// A header block that awaits its continuation, and the frame that began it.
    block: Vec<u8>,
    block_frame: Frame,
    /// How many bytes of headers have been decoded beyond `MAX_EXPANSION` for each byte of their blocks.
    excess: usize,
}

#[derive(Default)]
struct Stream {
    id: u32,
    transaction: Option<u64>,
    /// The headers, until a body starts.
    headers: [Headers; 2],
    content: [Option<Content>; 2],
    /// The types of the frames seen, as bits.
    kinds: [u32; 2],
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
                let stream = find_stream(&mut self.streams, out, 1);
                add_message(out.current(&mut stream.transaction), ToServer, &headers);
                stream.finish(out, &mut self.expansion);
            });
        }
        if out.direction == ToServer && !self.past_preface {
            if input.peek()? == *b"PRI " {
                input.skip(PREFACE.len() as u64);
            }
            self.past_preface = true;
        }
        if let Some(frame) = self.senders[out.index()].data {
            return self.data(out, input, frame);
        }
        let header: [u8; 9] = input.peek()?;
        let (length, stream) = (big_endian(&header[..3]) as usize, big_endian(&header[5..]) as u32 & !(1 << 31));
        let frame = Frame { kind: header[3], flags: header[4], stream, length, padding: 0 };
        if frame.kind == DATA {
            let is_padded = frame.flags & PADDED != 0 && length > 0;
            let padding = if is_padded { usize::from(input.take(10)?[9]) } else { input.take(9).map(|_| 0)? };
            let length = length - usize::from(is_padded);
            let padding = padding.min(length);
            find_stream(&mut self.streams, out, stream).add_kind(out, DATA);
            self.senders[out.index()].data = Some(Frame { length: length - padding, padding, ..frame });
        } else if length > MAX_FRAME {
            out.cx.stats.oversized += 1;
            input.skip(9 + length as u64);
        } else if self.frame(out, frame, &input.take(9 + length)?[9..]).is_none() {
            out.cx.stats.malformed += 1;
        }
        Some(())
    }

    fn end(&mut self, out: &mut Output, _rest: &[u8]) {
        for stream in &mut self.streams {
            stream.finish(out, &mut self.expansion);
        }
    }

    fn shed(&mut self, out: &mut Output) {
        for stream in &mut self.streams {
            stream.finish_content(out, &mut self.expansion);
        }
    }

    fn memory(&self) -> usize {
        let stream = |stream: &Stream| {
            stream.headers.iter().map(Headers::memory).sum::<usize>()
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
            translated.push(header.name(), &header.value(), usize::MAX);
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
                find_stream(&mut self.streams, out, frame.stream).finish(out, &mut self.expansion);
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
        }
        let stream = find_stream(&mut self.streams, out, sender.block_frame.stream);
        stream.add_kind(out, frame.kind);
        if frame.kind == HEADERS && frame.flags & HAS_PRIORITY != 0 {
            out.current(&mut stream.transaction).number(Buffer::Http2Priority, direction, reader.take(5)?[4]);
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
        let decoded = sender.hpack.decode(&block, |name, value| headers.push(name, value, room));
        sender.excess += headers.raw().len();
        out.cx.stats.oversized += u64::from(headers.overflowed());
        add_message(out.current(&mut stream.transaction), direction, &headers);
        stream.headers[direction as usize] = headers;
        if sender.block_frame.kind == PUSH_PROMISE {
            out.current(&mut stream.transaction).finish(ToServer);
        } else if sender.block_frame.flags & END_STREAM != 0 {
            stream.finish(out, &mut self.expansion);
        }
        decoded
    }

    /// Takes a frame that has neither headers nor data.
    fn control(&mut self, out: &mut Output, frame: Frame, mut reader: Reader) -> Option<()> {
        let direction = out.direction;
        let stream = self.streams.iter_mut().find(|stream| stream.id == frame.stream);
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
        }
        while frame.kind == SETTINGS
            && let Some(setting) = reader.take(6)
        {
            transaction.add(Buffer::Http2Setting, direction, setting);
        }
        if slot != stream_transaction {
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

/// The state of a stream, which is new unless its transaction is still open in the current direction.
fn find_stream<'a>(streams: &'a mut Vec<Stream>, out: &mut Output, id: u32) -> &'a mut Stream {
    let mut is_open =
        |stream: &Stream, direction| stream.transaction.is_some_and(|id| out.transactions.get(id, direction).is_some());
    let index = streams.iter().rposition(|stream| stream.id == id).filter(|&at| is_open(&streams[at], out.direction));
    let index = index.unwrap_or_else(|| {
        streams.retain(|stream| Direction::BOTH.into_iter().any(|direction| is_open(stream, direction)));
        streams.push(Stream { id, ..Stream::default() });
        streams.len() - 1
    });
    &mut streams[index]
}

impl Stream {
    /// Records a frame's type, the first time that it is seen.
    fn add_kind(&mut self, out: &mut Output, kind: u8) {
        let direction = out.direction;
        let transaction = out.current(&mut self.transaction);
        if self.kinds[direction as usize] & 1 << kind == 0 {
            self.kinds[direction as usize] |= 1 << kind;
            transaction.number(Buffer::Http2FrameType, direction, kind);
        }
    }

    /// Decodes what the body holds back. Further bytes of it are ignored.
    fn finish_content(&mut self, out: &mut Output, expansion: &mut Expansion) {
        let Some(mut content) = self.content[out.index()].as_mut().map(std::mem::take) else { return };
        if let Some(transaction) = self.transaction.and_then(|id| out.transactions.get(id, out.direction)) {
            content.finish(transaction, out.cx, expansion);
        }
    }

    fn finish(&mut self, out: &mut Output, expansion: &mut Expansion) {
        self.finish_content(out, expansion);
        self.headers[out.index()] = Headers::default();
        if let Some(transaction) = self.transaction.and_then(|id| out.transactions.get(id, out.direction)) {
            transaction.finish(out.direction);
        }
    }
}

/// Adds the buffers of a header block, with those that HTTP/1 takes from a message's first line.
fn add_message(transaction: &mut Transaction, direction: Direction, headers: &Headers) {
    const VERSION: &[u8] = b"HTTP/2";
    if let (ToServer, Some(method)) = (direction, headers.get(":method")) {
        let path = headers.get(":path").unwrap_or_default();
        transaction.add(Buffer::HttpMethod, direction, &method);
        transaction.add(Buffer::HttpUri, direction, &path);
        transaction.add(Buffer::HttpUriRaw, direction, &path);
        transaction.add(Buffer::HttpProtocol, direction, VERSION);
        transaction
            .add_with(Buffer::HttpRequestLine, direction, |out| push_all(out, &[&method, b" ", &path, b" HTTP/2\r\n"]));
        transaction.note("http_method", &method);
        transaction.note("url", &path);
        transaction.note("protocol", VERSION);
    }
    if let (ToClient, Some(status)) = (direction, headers.get(":status")) {
        transaction.add(Buffer::HttpStatusCode, direction, &status);
        transaction.add(Buffer::HttpStatusMessage, direction, b"");
        transaction.add(Buffer::HttpProtocol, direction, VERSION);
        transaction.add_with(Buffer::HttpResponseLine, direction, |out| push_all(out, &[b"HTTP/2 ", &status, b"\r\n"]));
        transaction.note(if status.starts_with(b"1") { "interim status" } else { "status" }, &status);
    }
    for (name, _) in headers.lines() {
        transaction.add(Buffer::Http2HeaderName, direction, name);
    }
    fields::add_headers(transaction, direction, headers);
}
