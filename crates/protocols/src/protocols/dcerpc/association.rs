//! DCE/RPC calls (C706, chapter 12), whether they travel over TCP, UDP or an SMB pipe.

use weir_rules::Direction::{ToClient, ToServer};
use weir_rules::{Buffer, Direction};

use crate::Transaction;
use crate::formats::reader::Reader;
use crate::parser::{Input, Output};

/// How much of a call's stub data is inspected, in each direction.
const MAX_STUB: usize = 256 << 10;
/// The oldest context or unanswered call makes room for a new one.
const MAX_CONTEXTS: usize = 256;
const MAX_CALLS: usize = 16;

/// Stands in stub data for bytes that were not captured. It is ASCII's substitute character.
const MISSING: u8 = 0x1a;

pub(super) const REQUEST: u8 = 0;
pub(super) const RESPONSE: u8 = 2;
const FAULT: u8 = 3;
pub(super) const BIND: u8 = 11;
const BIND_ACK: u8 = 12;
const ALTER_CONTEXT: u8 = 14;
const ALTER_CONTEXT_RESPONSE: u8 = 15;

const AUTH3: u8 = 16;
const FIRST_FRAGMENT: u8 = 1;
const LAST_FRAGMENT: u8 = 2;
const HAS_OBJECT: u8 = 0x80;
const HEADER: usize = 16;

/// The value of [`Buffer::DceInterface`].
pub(super) type Interface = [u8; 19];

/// Reads numbers in the byte order that the sender chose.
pub(super) struct Fields<'a> {
    pub(super) reader: Reader<'a>,
    pub(super) is_little_endian: bool,
}

impl Fields<'_> {
    fn ordered<const N: usize>(&mut self) -> Option<[u8; N]> {
        let mut bytes = self.reader.array()?;
        if self.is_little_endian {
            bytes.reverse();
        }
        Some(bytes)
    }

    pub(super) fn u16(&mut self) -> Option<u16> {
        self.ordered().map(u16::from_be_bytes)
    }

    pub(super) fn u32(&mut self) -> Option<u32> {
        self.ordered().map(u32::from_be_bytes)
    }

    /// A UUID, as the start of an interface.
    pub(super) fn uuid(&mut self) -> Option<Interface> {
        let mut interface = Interface::default();
        interface[..4].copy_from_slice(&self.ordered::<4>()?);
        interface[4..6].copy_from_slice(&self.ordered::<2>()?);
        interface[6..8].copy_from_slice(&self.ordered::<2>()?);
        interface[8..16].copy_from_slice(self.reader.take(8)?);
        Some(interface)
    }
}

/// Completes an interface with its version, and whether it came in a first fragment.
pub(super) fn versioned(mut interface: Interface, version: u16, is_first: bool) -> Interface {
    interface[16..18].copy_from_slice(&version.to_be_bytes());
    interface[18] = is_first.into();
    interface
}

/// One fragment of a request or a response.
pub(super) struct Fragment<'a> {
    pub(super) call: u32,
    pub(super) kind: u8,
    /// Over UDP, the activity and the number of the call in it.
    pub(super) activity: Option<(Interface, u32)>,
    /// The minor version of the interface.
    pub(super) minor: u16,
    /// How many bytes of its header Suricata counts as stub data, outside SMB.
    pub(super) counted_header: u8,
    pub(super) is_last: bool,
    pub(super) is_little_endian: bool,
    pub(super) interface: Option<Interface>,
    pub(super) opnum: u16,
    pub(super) stub: &'a [u8],
}

#[derive(Default)]
struct Call {
    id: u32,
    transaction: Option<u64>,
    stubs: [Vec<u8>; 2],
}

/// The interfaces that a client has bound, and its calls under way.
#[derive(Default)]
pub(in crate::protocols) struct Association {
    /// Each has its id and its minor version.
    contexts: Vec<(u16, Interface, u16)>,
    /// The transaction of the bind that awaits its answer.
    bind: Option<u64>,
    /// How many of the last contexts await the server's answer.
    proposed: usize,
    calls: Vec<Call>,
}

/// Whether these bytes could start a connection-oriented PDU.
pub(in crate::protocols) fn is_header(data: &[u8]) -> bool {
    matches!(data, [5, 0 | 1, 0..=20, _, 0 | 0x10, 0..=3, 0, 0, ..])
}

impl Association {
    pub(in crate::protocols) fn memory(&self) -> usize {
        let stubs = self.calls.iter().flat_map(|call| &call.stubs).map(Vec::capacity).sum::<usize>();
        stubs
            + self.calls.capacity() * size_of::<Call>()
            + self.contexts.capacity() * size_of::<(u16, Interface, u16)>()
    }

    /// Takes one connection-oriented PDU from a stream, passing over anything before it that is not one.
    pub(in crate::protocols) fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        if !is_header(&input.peek::<8>()?) {
            input.seek(8, is_header)?;
        }
        let header: [u8; HEADER] = input.peek()?;
        let length = Fields { reader: Reader(&header[8..]), is_little_endian: header[4] != 0 }.u16()?;
        let parsed = self.pdu(out, input.take(usize::from(length).max(HEADER))?);
        out.cx.stats.malformed += u64::from(parsed.is_none());
        Some(())
    }

    /// Keeps the stub data on either side of missing bytes apart.
    pub(in crate::protocols) fn mark_gap(&mut self, direction: Direction) {
        for stub in self.calls.iter_mut().map(|call| &mut call.stubs[direction as usize]) {
            if (1..MAX_STUB).contains(&stub.len()) {
                stub.push(MISSING);
            }
        }
    }

    /// Takes what there is of the last PDU, and completes the calls in the current direction.
    pub(in crate::protocols) fn end(&mut self, out: &mut Output, rest: &[u8]) {
        if is_header(rest) {
            self.pdu(out, rest);
        }
        let direction = out.direction;
        for call in &mut self.calls {
            call.finish(out, direction);
        }
    }

    fn pdu(&mut self, out: &mut Output, pdu: &[u8]) -> Option<()> {
        let mut fields = Fields { reader: Reader(pdu), is_little_endian: *pdu.get(4)? != 0 };
        let [_, _, kind, flags, ..] = fields.reader.array::<12>()?;
        let call = fields.u32()?;
        match kind {
            AUTH3 if out.protocol.name() == "dcerpc" => Some(()),
            BIND | ALTER_CONTEXT | AUTH3 => {
                self.bind.take().and_then(|id| out.transactions.any(id)).map(Transaction::close);
                let outcome =
                    if kind == AUTH3 { Some(()) } else { self.propose(out, fields, flags & FIRST_FRAGMENT != 0) };
                let direction = out.direction;
                let transaction = out.current(&mut self.bind);
                transaction.note_number("request", kind);
                transaction.note_number("call_id", call);
                for (_, interface, minor) in &self.contexts[self.contexts.len().saturating_sub(self.proposed)..] {
                    transaction.note("proposal", &[&interface[..], &minor.to_be_bytes()].concat());
                }
                if kind == AUTH3 {
                    transaction.close()
                } else {
                    transaction.finish(direction)
                }
                outcome
            }
            BIND_ACK..=ALTER_CONTEXT_RESPONSE => {
                let transaction = out.current(&mut self.bind.take());
                transaction.note_number("response", kind);
                transaction.note_number("call_id", call);
                let outcome = if kind == BIND_ACK || kind == ALTER_CONTEXT_RESPONSE {
                    self.accept(transaction, fields)
                } else {
                    Some(())
                };
                transaction.close();
                outcome
            }
            REQUEST | RESPONSE | FAULT => {
                let (_size_hint, context, opnum) = (fields.u32()?, fields.u16()?, fields.u16()?);
                if kind == REQUEST && flags & HAS_OBJECT != 0 {
                    fields.uuid()?;
                }
                let bound = self.contexts.iter().rfind(|bound| bound.0 == context).copied();
                self.fragment(
                    out,
                    &Fragment {
                        call,
                        kind,
                        activity: None,
                        counted_header: if kind != REQUEST {
                            8
                        } else if flags & HAS_OBJECT != 0 {
                            16
                        } else {
                            0
                        },
                        minor: bound.map_or(0, |bound| bound.2),
                        is_last: flags & LAST_FRAGMENT != 0,
                        is_little_endian: fields.is_little_endian,
                        interface: bound.map(|bound| bound.1),
                        opnum,
                        stub: if kind == FAULT { &[] } else { fields.reader.0 },
                    },
                );
                Some(())
            }
            _ => Some(()),
        }
    }

    /// Contexts count as accepted until the server says otherwise, as its answer may never be seen.
    fn propose(&mut self, out: &mut Output, mut fields: Fields, is_first: bool) -> Option<()> {
        let count = fields.reader.take(12)?[8];
        self.proposed = 0;
        for _ in 0..count {
            let (id, syntaxes) = (fields.u16()?, fields.reader.take(2)?[0]);
            let (uuid, version) = (fields.uuid()?, fields.u32()?);
            out.make_room(&mut self.contexts, MAX_CONTEXTS);
            self.contexts.push((id, versioned(uuid, version as u16, is_first), (version >> 16) as u16));
            self.proposed += 1;
            fields.reader.take(20 * usize::from(syntaxes))?;
        }
        Some(())
    }

    fn accept(&mut self, transaction: &mut Transaction, mut fields: Fields) -> Option<()> {
        let mut index = self.contexts.len() - std::mem::take(&mut self.proposed);
        fields.reader.take(8)?;
        let address = usize::from(fields.u16()?);
        fields.reader.take((address + 2).next_multiple_of(4) - 2 + 4)?;
        while index < self.contexts.len() {
            let result = fields.u16()?;
            fields.reader.take(22)?;
            transaction.note_number("result", result);
            if result == 0 { index += 1 } else { _ = self.contexts.remove(index) }
        }
        Some(())
    }

    pub(super) fn fragment(&mut self, out: &mut Output, fragment: &Fragment) {
        let direction = out.direction;
        let known = self.calls.iter().rposition(|call| {
            call.id == fragment.call && call.transaction.is_some_and(|id| out.transactions.get(id, direction).is_some())
        });
        if known.is_none() {
            if let Some(oldest) = out.make_room(&mut self.calls, MAX_CALLS) {
                oldest.close(out);
            }
            self.calls.push(Call { id: fragment.call, ..Call::default() });
        }
        let index = known.unwrap_or(self.calls.len() - 1);
        let call = &mut self.calls[index];
        let transaction = out.current(&mut call.transaction);
        if transaction.noted(NOTES[direction as usize]).is_none() {
            add_call(transaction, direction, fragment);
        }
        for (name, amount) in SIZES[usize::from(fragment.kind != REQUEST)].into_iter().zip([
            1,
            fragment.stub.len() as u64,
            fragment.counted_header.into(),
        ]) {
            transaction.add_to_note(name, amount);
        }
        let stub = &mut call.stubs[direction as usize];
        if transaction.wants(Buffer::DceStubData) {
            let is_in_smb = transaction.app() == Some(weir_rules::AppProto::Smb);
            out.cx.note_ambiguity(|| fragment.counted_header > 0 && !is_in_smb);
            let room = MAX_STUB - stub.len();
            out.cx.stats.oversized += u64::from((1..=fragment.stub.len()).contains(&room));
            stub.extend_from_slice(&fragment.stub[..fragment.stub.len().min(room)]);
        }
        match (fragment.is_last, fragment.kind == REQUEST) {
            (true, true) => call.finish(out, direction),
            (true, false) => self.calls.remove(index).close(out),
            (false, _) => {}
        }
    }
}

/// The notes that say what each direction sent.
const NOTES: [&str; 2] = ["request", "response"];

/// Adds what the first fragment tells. A response has the interface and operation of its request.
fn add_call(transaction: &mut Transaction, direction: Direction, fragment: &Fragment) {
    transaction.note_number(NOTES[direction as usize], fragment.kind);
    transaction.note_number("call_id", fragment.call);
    transaction.note("minor", &fragment.minor.to_be_bytes());
    if let Some((activity, sequence)) = fragment.activity {
        transaction.note("activity", &activity);
        transaction.note_number("seqnum", sequence);
    }
    if let Some(interface) = fragment.interface {
        transaction.keep(Buffer::DceInterface, direction, &interface);
    }
    let opnum =
        if fragment.kind == REQUEST { Some(fragment.opnum.into()) } else { transaction.first_number(Buffer::DceOpnum) };
    if let Some(opnum) = opnum {
        transaction.number(Buffer::DceOpnum, direction, opnum);
    }
    if fragment.is_little_endian {
        transaction.keep(Buffer::DceLittleEndian, direction, b"");
    }
}

impl Call {
    fn finish(&mut self, out: &mut Output, direction: Direction) {
        let stub = std::mem::take(&mut self.stubs[direction as usize]);
        if let Some(transaction) = self.transaction.and_then(|id| out.transactions.get(id, direction)) {
            if !stub.is_empty() {
                transaction.add(Buffer::DceStubData, direction, &stub);
            }
            transaction.finish(direction);
        }
    }

    fn close(mut self, out: &mut Output) {
        self.finish(out, ToServer);
        self.finish(out, ToClient);
    }
}

/// For each direction, the notes that count its fragments, their stub data, and the part of their headers that logs add to that.
pub(super) const SIZES: [[&str; 3]; 2] = [
    ["request_fragments", "request_size", "request_headers"],
    ["response_fragments", "response_size", "response_headers"],
];
