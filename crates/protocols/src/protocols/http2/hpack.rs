//! HPACK header compression (RFC 7541).

use std::collections::VecDeque;
use std::sync::LazyLock;

use crate::formats::reader::Reader;

/// The most that a peer may make its table hold, whatever was negotiated.
pub(super) const MAX_TABLE_SIZE: usize = 64 << 10;
/// What an entry costs beyond its name and value (section 4.1).
const ENTRY_OVERHEAD: usize = 32;

/// Appendix A.
#[rustfmt::skip]
const STATIC_TABLE: [(&str, &str); 61] = [
    (":authority", ""), (":method", "GET"), (":method", "POST"), (":path", "/"), (":path", "/index.html"),
    (":scheme", "http"), (":scheme", "https"), (":status", "200"), (":status", "204"), (":status", "206"),
    (":status", "304"), (":status", "400"), (":status", "404"), (":status", "500"), ("accept-charset", ""),
    ("accept-encoding", "gzip, deflate"), ("accept-language", ""), ("accept-ranges", ""), ("accept", ""),
    ("access-control-allow-origin", ""), ("age", ""), ("allow", ""), ("authorization", ""), ("cache-control", ""),
    ("content-disposition", ""), ("content-encoding", ""), ("content-language", ""), ("content-length", ""),
    ("content-location", ""), ("content-range", ""), ("content-type", ""), ("cookie", ""), ("date", ""), ("etag", ""),
    ("expect", ""), ("expires", ""), ("from", ""), ("host", ""), ("if-match", ""), ("if-modified-since", ""),
    ("if-none-match", ""), ("if-range", ""), ("if-unmodified-since", ""), ("last-modified", ""), ("link", ""),
    ("location", ""), ("max-forwards", ""), ("proxy-authenticate", ""), ("proxy-authorization", ""), ("range", ""),
    ("referer", ""), ("refresh", ""), ("retry-after", ""), ("server", ""), ("set-cookie", ""),
    ("strict-transport-security", ""), ("transfer-encoding", ""), ("user-agent", ""), ("vary", ""), ("via", ""),
    ("www-authenticate", ""),
];

/// The Huffman code as a binary tree. A child with `LEAF` set is a symbol, and any other is a node's index.
static TREE: LazyLock<Vec<[u16; 2]>> = LazyLock::new(|| {
    let mut tree = vec![[0; 2]];
    for (symbol, &(length, code)) in httlib_huffman::encoder::table::ENCODE_TABLE.iter().enumerate() {
        let mut node = 0;
        for bit in (1..length).rev().map(|shift| (code >> shift & 1) as usize) {
            if tree[node][bit] == 0 {
                tree[node][bit] = tree.len() as u16;
                tree.push([0; 2]);
            }
            node = usize::from(tree[node][bit]);
        }
        tree[node][(code & 1) as usize] = LEAF | symbol as u16;
    }
    tree
});
const LEAF: u16 = 0x8000;

/// The dynamic table of one direction.
pub(super) struct Hpack {
    /// Newest first.
    table: VecDeque<(Vec<u8>, Vec<u8>)>,
    size: usize,
    capacity: usize,
}

/// What a block of headers is made of.
pub(super) enum Entry<'a> {
    Header(&'a [u8], &'a [u8]),
    TableSize(usize),
}

impl Default for Hpack {
    fn default() -> Self {
        // A peer evicts at the size that it was allowed. Keeping more than it does changes no index.
        Hpack { table: VecDeque::new(), size: 0, capacity: MAX_TABLE_SIZE }
    }
}

impl Hpack {
    pub(super) fn memory(&self) -> usize {
        self.size + self.table.capacity() * size_of::<(Vec<u8>, Vec<u8>)>()
    }

    /// Passes each header of a block to `emit`. Returns `None` if the block is malformed.
    pub(super) fn decode(&mut self, block: &[u8], mut emit: impl FnMut(Entry)) -> Option<()> {
        let mut reader = Reader(block);
        let (mut name, mut value) = (Vec::new(), Vec::new());
        while let Some(&first) = reader.0.first() {
            match first {
                0x80.. => {
                    // An entry is unknown if the flow was picked up after it was made.
                    if let Some((name, value)) = self.entry(integer(&mut reader, 7)?) {
                        emit(Entry::Header(name, value));
                    }
                }
                0x20..0x40 => {
                    let size = integer(&mut reader, 5)?;
                    emit(Entry::TableSize(size));
                    self.capacity = size.min(MAX_TABLE_SIZE);
                    self.evict();
                }
                _ => {
                    let is_indexed = first >= 0x40;
                    let index = integer(&mut reader, if is_indexed { 6 } else { 4 })?;
                    if index == 0 {
                        string(&mut reader, &mut name)?;
                    }
                    string(&mut reader, &mut value)?;
                    let name = if index == 0 { &name } else { self.entry(index).map_or(&[][..], |(name, _)| name) };
                    emit(Entry::Header(name, &value));
                    if is_indexed {
                        let entry = (name.to_vec(), value.clone());
                        self.size += entry.0.len() + entry.1.len() + ENTRY_OVERHEAD;
                        self.table.push_front(entry);
                        self.evict();
                    }
                }
            }
        }
        Some(())
    }

    fn entry(&self, index: usize) -> Option<(&[u8], &[u8])> {
        match STATIC_TABLE.get(index.checked_sub(1)?) {
            Some((name, value)) => Some((name.as_bytes(), value.as_bytes())),
            None => self.table.get(index - 1 - STATIC_TABLE.len()).map(|(name, value)| (&name[..], &value[..])),
        }
    }

    fn evict(&mut self) {
        while self.size > self.capacity
            && let Some((name, value)) = self.table.pop_back()
        {
            self.size -= name.len() + value.len() + ENTRY_OVERHEAD;
        }
    }
}

/// Section 5.1.
fn integer(reader: &mut Reader, prefix_bits: u32) -> Option<usize> {
    let mask = (1 << prefix_bits) - 1;
    let mut number = usize::from(reader.u8()?) & mask;
    if number < mask {
        return Some(number);
    }
    for shift in [0, 7, 14, 21] {
        let byte = reader.u8()?;
        number += usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// Section 5.2.
fn string(reader: &mut Reader, out: &mut Vec<u8>) -> Option<()> {
    let is_coded = *reader.0.first()? >= 0x80;
    let length = integer(reader, 7)?;
    let bytes = reader.take(length)?;
    out.clear();
    if !is_coded {
        out.extend_from_slice(bytes);
        return Some(());
    }
    let (tree, mut node) = (&*TREE, 0);
    for bit in bytes.iter().flat_map(|byte| (0..8).rev().map(move |shift| usize::from(byte >> shift & 1))) {
        node = tree[usize::from(node)][bit];
        if node & LEAF != 0 {
            out.push(std::mem::take(&mut node) as u8);
        }
    }
    Some(())
}
