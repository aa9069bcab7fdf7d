//! One exchange in a flow, as the buffers that rules search.

mod file;
mod files;
mod fill;
mod named;
mod span;

pub use file::{File, FileState};
pub(crate) use span::Span;
use weir_rules::{AppProto, Buffer, BufferSet, Direction};

use crate::protocol_id::ProtocolId;

/// A buffer that grows as bytes arrive: a message body or a file, decoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Body {
    /// [`Buffer::FileData`] or [`Buffer::HttpRequestBody`].
    pub buffer: Buffer,
    /// Which way it travels.
    pub direction: Direction,
    /// The bytes so far.
    pub data: Vec<u8>,
    /// Whether it has ended or reached its limit.
    pub complete: bool,
}

/// One exchange, such as a request with its response or a TLS handshake.
///
/// It is append-only: fields, bodies and a body's bytes keep their positions.
#[derive(Debug)]
pub struct Transaction {
    pub(crate) id: u64,
    pub(crate) number: u64,
    pub(crate) protocol: ProtocolId,
    pub(crate) wanted: BufferSet,
    /// The storage of all fields and notes, which may overlap.
    pub(crate) bytes: Vec<u8>,
    pub(crate) fields: Vec<(Buffer, Direction, Span)>,
    /// Values by name, for logs.
    pub(crate) notes: Vec<(&'static str, Span)>,
    pub(crate) bodies: Vec<Body>,
    pub(crate) extra: Option<Box<Extra>>,
    /// The side whose bytes began it.
    pub(crate) sender: Direction,
    /// Whether rules read the named buffers of its protocol, and whether it gets a record of its own.
    pub(crate) wants_named: bool,
    pub(crate) is_logged: bool,
    /// How many bytes the body of its response has had on the wire.
    pub(crate) response_length: u64,
    /// The fields before this index that travel to the client were an interim response's.
    pub(crate) superseded: u32,
    pub(crate) done: [bool; 2],
    pub(crate) truncated: bool,
    pub(crate) revision: u32,
}

impl Transaction {
    /// Its number in the flow, from 0: EVE's `tx_id`.
    #[inline]
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Its number since the flow last changed protocol, which is Suricata's `tx_id`.
    pub fn number_in_protocol(&self) -> u64 {
        self.number
    }

    /// Its protocol, which the flow may since have left.
    ///
    /// With a context from [`Context::with_all_protocols`](crate::Context::with_all_protocols), use
    /// [`app`](Self::app) instead: this panics for a protocol that [`AppProto`] lacks.
    #[inline]
    pub fn proto(&self) -> AppProto {
        self.app().expect("a context from `Context::new` parses only the protocols of `AppProto`")
    }

    /// Its protocol, if [`AppProto`] has it.
    #[inline]
    pub fn app(&self) -> Option<AppProto> {
        self.protocol.app()
    }

    /// How many fields it has so far. A field appears only once its value is final.
    #[inline]
    pub fn field_count(&self) -> usize {
        self.fields.len()
    }

    /// One field. Panics unless `index` is under [`field_count`](Self::field_count).
    #[inline]
    pub fn field(&self, index: usize) -> (Buffer, Direction, &[u8]) {
        let (buffer, direction, span) = self.fields[index];
        (buffer, direction, self.get(span))
    }

    /// The values of the fields of one buffer. Those of a `100 Continue` are left out once the next response has begun.
    #[inline]
    pub fn values(&self, buffer: Buffer, direction: Direction) -> impl Iterator<Item = &[u8]> + Clone {
        let fields = &self.fields[if direction == Direction::ToClient { self.superseded as usize } else { 0 }..];
        fields.iter().filter(move |field| field.0 == buffer && field.1 == direction).map(|field| self.get(field.2))
    }

    /// Its protocol's name.
    pub fn protocol_name(&self) -> &'static str {
        self.protocol.name()
    }

    /// Which way its first message travelled.
    pub fn sender(&self) -> Direction {
        self.sender
    }

    /// The oddities that its parser met, as `app-layer-event` spells them, if [`Buffer::Event`] is wanted.
    pub fn events(&self) -> impl Iterator<Item = (Direction, &[u8])> {
        self.fields.iter().filter(|field| field.0 == Buffer::Event).map(|field| (field.1, self.get(field.2)))
    }

    /// The values of the notes of one name.
    #[inline]
    pub(crate) fn all_noted(&self, name: &'static str) -> impl DoubleEndedIterator<Item = &[u8]> + Clone {
        self.notes.iter().filter(move |note| note.0 == name).map(|note| self.get(note.1))
    }

    /// Its bodies and files.
    #[inline]
    pub fn bodies(&self) -> &[Body] {
        &self.bodies
    }

    /// Whether nothing more will be added in this direction.
    #[inline]
    pub fn is_done(&self, direction: Direction) -> bool {
        self.done[direction as usize]
    }

    /// A number that changes whenever the transaction does.
    #[inline]
    pub fn revision(&self) -> u32 {
        self.revision
    }
}

/// What few transactions have.
#[derive(Debug, Default)]
pub(crate) struct Extra {
    pub(crate) named: Vec<(&'static str, Direction, Span)>,
    pub(crate) files: Vec<File>,
}

impl Extra {
    fn memory(&self) -> usize {
        size_of::<Extra>()
            + self.named.capacity() * size_of::<(&str, Direction, Span)>()
            + self.files.capacity() * size_of::<File>()
            + self.files.iter().map(File::memory).sum::<usize>()
    }
}

/// The note after which a transaction has nothing more for its record.
pub(crate) const TOLD: &str = "told";
