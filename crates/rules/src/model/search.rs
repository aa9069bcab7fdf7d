//! What a rule looks for in bytes.

use super::{Buffer, Dataset, NumberTest, Probe};

/// Steps that run in order over one value of one buffer. They share a cursor, which starts at 0.
#[derive(Clone, Debug, PartialEq)]
pub struct Search {
    pub buffer: Buffer,
    pub transforms: Vec<Transform>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Transform {
    DotPrefix,
    StripWhitespace,
    CompressWhitespace,
    Lowercase,
    Uppercase,
    UrlDecode,
    HeaderLowercase,
    StripPseudoHeaders,
    Md5,
    Sha1,
    Sha256,
    Xor(Vec<u8>),
    /// `pcrexform`: the first capture group.
    Capture(Regex),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Content(Content),
    Pcre {
        regex: Regex,
        relative: bool,
        negated: bool,
    },
    /// `isdataat`, with Suricata's meaning of the offset.
    DataAt {
        offset: Operand,
        /// Added to the offset. It is 1 in a relative test of Snort's, which looks one byte further.
        extra: u8,
        relative: bool,
        negated: bool,
    },
    /// `bsize`, `urilen`, `bufferlen`. When relative, it is the length after the cursor.
    Length {
        test: NumberTest,
        relative: bool,
    },
    /// The whole value, read as a big-endian number, passes one of these.
    Number(Vec<NumberTest>),
    ByteTest {
        field: Field,
        comparison: Comparison,
        negated: bool,
        value: Operand,
    },
    ByteJump {
        field: Field,
        multiplier: u32,
        align: bool,
        from: JumpFrom,
        post_offset: Operand,
    },
    /// `align` rounds the value up to a multiple of itself; it is 1 for none.
    ByteExtract {
        field: Field,
        multiplier: u32,
        align: u8,
        into: Variable,
    },
    ByteMath {
        field: Field,
        operator: Operator,
        value: Operand,
        into: Variable,
    },
    /// `base64_decode`, with the steps that follow `base64_data`. A length of 0 is everything.
    Base64 {
        length: u32,
        offset: u32,
        relative: bool,
        steps: Vec<Step>,
    },
    /// `dataset`: the whole value is in the set.
    InSet {
        set: std::sync::Arc<Dataset>,
        negated: bool,
    },
    /// A self-contained test of the bytes: `asn1`, `ftpbounce`, `ber_skip`, `ber_data`.
    Probe(Probe),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Content {
    pub bytes: Vec<u8>,
    pub nocase: bool,
    pub negated: bool,
    /// Whether `start` and `span` count from the cursor (`distance`, `within`) or from 0 (`offset`, `depth`).
    pub relative: bool,
    /// `offset` or `distance`.
    pub start: Option<Operand>,
    /// `depth` or `within`: the match ends at most this many bytes after `start`. `startswith` is a depth.
    pub span: Option<Operand>,
    pub ends_with: bool,
    pub fast_pattern: bool,
}

/// A PCRE2 pattern. Its flags are folded into the text, as in `(?is)`; `A` and `E` have no such spelling.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Regex {
    pub pattern: Vec<u8>,
    pub anchored: bool,
    pub dollar_end_only: bool,
}

/// The slot of a name that `byte_extract` or `byte_math` assigns. Slots last for all of a rule's searches.
pub type Variable = u8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// Values above `i64::MAX` are kept as their bit pattern.
    Literal(i64),
    Variable(Variable),
}

/// Where and how the `byte_*` options read a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub length: Operand,
    pub offset: Operand,
    pub relative: bool,
    pub encoding: Encoding,
    /// The number is masked, then shifted right by the mask's trailing zeros.
    pub mask: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Big,
    Little,
    /// In the byte order of the DCERPC call.
    Dce,
    /// Digits in this base; 0 follows C's prefixes.
    Text(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Less,
    LessOrEqual,
    Equal,
    GreaterOrEqual,
    Greater,
    And,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    ShiftLeft,
    ShiftRight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JumpFrom {
    /// The end of the field.
    Field,
    Beginning,
    End,
}
