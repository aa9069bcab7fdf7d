//! pcap and pcapng files.
#![no_main]

use std::io::Cursor;
use std::time::Duration;

use weir_io::{FileSource, Read, Source};
use weir_packet::{Time, build};

fn seeds() -> Vec<Vec<u8>> {
    let frames = weir_fuzz::frames();
    let block = |kind: u32, words: &[u32], data: &[u8]| {
        let padded = data.len().next_multiple_of(4);
        let length = (12 + 4 * words.len() + padded) as u32;
        let head = [kind, length].into_iter().chain(words.iter().copied()).flat_map(u32::to_le_bytes);
        head.chain(data.iter().copied())
            .chain(vec![0; padded - data.len()])
            .chain(length.to_le_bytes())
            .collect::<Vec<u8>>()
    };
    let length = frames[0].len() as u32;
    let pcapng = [
        block(0x0a0d_0d0a, &[0x1a2b_3c4d, 1, u32::MAX, u32::MAX], &[]),
        // An Ethernet interface with a timestamp resolution and offset.
        block(1, &[1, 65_535, 0x0001_0009, 9, 0x0008_000e, 1, 0, 0], &[]),
        block(6, &[0, 1, 2, length, length], &frames[0]),
        block(3, &[length], &frames[0]),
    ];
    vec![build::pcap(frames[..3].iter().map(|frame| (Time::new(1, 0), frame))), pcapng.concat()]
}

libfuzzer_sys::fuzz_target!(init: weir_fuzz::plant(seeds()), |data: &[u8]| {
    let Ok(mut source) = FileSource::from_reader("input", Cursor::new(data.to_vec())) else { return };
    let mut bytes = 0;
    loop {
        match source.read(Duration::from_secs(1)) {
            Ok(Read::Frames(frames)) => bytes += frames.iter().map(|frame| frame.data.len()).sum::<usize>(),
            Ok(Read::Idle) => {}
            Ok(Read::End) | Err(_) => break,
        }
    }
    assert!(bytes <= data.len());
});
