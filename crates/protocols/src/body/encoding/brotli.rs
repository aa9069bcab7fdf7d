//! Brotli (RFC 7932).

use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState, SliceWrapper, StandardAlloc};

use super::codec::{Progress, Start, TRIAL};

/// The smallest window, as a power of two, that a stream's first four bits can name.
const MIN_WINDOW_BITS: u32 = 18;
/// The last bytes of a window, which no copy reaches (section 9.1).
const WINDOW_GAP: usize = 16;

pub(super) struct Brotli(Box<BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>>);

/// Gives a decompressor of which only the first `limit` bytes are wanted. It has read the stream's first byte.
pub(super) fn start(start: &[u8], is_last: bool, limit: usize) -> Start<Brotli> {
    let trial = match start {
        _ if start.len() < TRIAL && !is_last => return Start::TooShort,
        [] => return Start::Plain,
        _ => &start[1..start.len().min(TRIAL)],
    };
    // Brotli has no signature. A stream that gives out a byte, or that lasts to the end of the trial, counts as one.
    let first = narrow_window(start[0], limit);
    let (mut probe, ended) = Brotli::after(first);
    let is_brotli = match probe.decompress(trial, &mut [0]) {
        _ if ended => trial.is_empty(),
        (_, 1.., _) => true,
        (read, _, Progress::Ended) => read == trial.len(),
        (_, _, Progress::Going) => start.len() >= TRIAL,
        (_, _, Progress::Failed) => false,
    };
    if is_brotli { Start::Encoded(Brotli::after(first).0, 1) } else { Start::Plain }
}

/// Rewrites a stream's first byte to name a window that is just large enough for `limit` bytes.
///
/// The decompressor fills its window, of up to 16 MiB, before it gives anything out. Until a window is full, its size
/// makes no difference to the output.
fn narrow_window(first: u8, limit: usize) -> u8 {
    let needed = (limit + WINDOW_GAP).next_power_of_two().ilog2().max(MIN_WINDOW_BITS) - 17;
    let named = u32::from(first >> 1 & 7);
    if first & 1 == 1 && named > needed { first & !0x0e | (needed as u8) << 1 } else { first }
}

impl Brotli {
    /// A decompressor that has read one byte, and whether that was the end of the stream.
    fn after(first: u8) -> (Brotli, bool) {
        let alloc = StandardAlloc::default;
        let mut brotli = Brotli(Box::new(BrotliState::new_strict(alloc(), alloc(), alloc())));
        let ended = brotli.decompress(&[first], &mut [0]).2 != Progress::Going;
        (brotli, ended)
    }

    pub(super) fn decompress(&mut self, data: &[u8], chunk: &mut [u8]) -> (usize, usize, Progress) {
        // On a fault the decoder keeps what it has not given out, so it is offered a byte at a time. Otherwise a
        // damaged tail would hide all that shares its segment.
        let (mut offered, mut read, mut room, mut written) = (0, 0, chunk.len(), 0);
        let result = loop {
            let unread = &mut (offered - read);
            match BrotliDecompressStream(unread, &mut read, data, &mut room, &mut written, chunk, &mut 0, &mut self.0) {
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

    /// Its window and its tables. A stream of a few bytes can ask for megabytes of those.
    pub(super) fn memory(&self) -> usize {
        let state = &*self.0;
        let (blocks, groups) = (
            &state.block_type_length_state,
            [&state.literal_hgroup, &state.insert_copy_hgroup, &state.distance_hgroup],
        );
        let bytes = [&state.ringbuffer, &state.context_map, &state.context_modes, &state.dist_context_map];
        let tables = [&state.context_map_table, &blocks.block_type_trees, &blocks.block_len_trees];
        size_of_val(state)
            + bytes.iter().map(|bytes| bytes.slice().len()).sum::<usize>()
            + tables.iter().map(|table| size_of_val(table.slice())).sum::<usize>()
            + groups
                .iter()
                .map(|group| size_of_val(group.codes.slice()) + size_of_val(group.htrees.slice()))
                .sum::<usize>()
    }
}
