use std::fs;
use std::io::{Cursor, Write};

use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use weir_packet::{Burst, LinkType, Packet, Time, build};

use super::*;

type Owned = (LinkType, Time, Vec<u8>);

/// The frames up to the end or the error.
fn drain(mut source: FileSource) -> (Vec<Owned>, Option<String>) {
    let mut all = Vec::new();
    loop {
        match source.read(Duration::from_secs(1)) {
            Ok(Read::Frames(frames)) => all.extend(frames.iter().map(|f| (f.link, f.time, f.data.to_vec()))),
            Ok(Read::Idle) => {}
            Ok(Read::End) => return (all, None),
            Err(error) => return (all, Some(error.to_string())),
        }
    }
}

fn read(capture: &[u8]) -> (Vec<Owned>, Option<String>) {
    drain(FileSource::from_reader("test", Cursor::new(capture.to_vec())).unwrap())
}

fn sample(count: u64) -> (Vec<u8>, Vec<Owned>) {
    let mut rng = fastrand::Rng::with_seed(count);
    let mut data = || (0..rng.usize(0..1500)).map(|_| rng.u8(..16)).collect::<Vec<u8>>();
    let frames: Vec<Owned> = (0..count).map(|n| (LinkType::ETHERNET, Time::new(n, 5000), data())).collect();
    (build::pcap(frames.iter().map(|(_, time, data)| (*time, data))), frames)
}

fn words(big_endian: bool, words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| if big_endian { word.to_be_bytes() } else { word.to_le_bytes() }).collect()
}

/// A pcapng section with an interface per entry (link type, resolution) and a packet on each (ticks).
fn section(big_endian: bool, interfaces: &[(u32, u8, u64)]) -> Vec<u8> {
    let pair = |first: u32, second: u32| if big_endian { first << 16 | second } else { second << 16 | first };
    let block = |kind: u32, body: &[u32], tail: [u8; 4]| {
        let length = 16 + 4 * body.len() as u32;
        [words(big_endian, &[kind, length]), words(big_endian, body), tail.into(), words(big_endian, &[length])]
            .concat()
    };
    let mut file = block(0x0a0d_0d0a, &[0x1a2b_3c4d, pair(1, 0), !0], [0xff; 4]);
    for (id, &(link, resolution, ticks)) in (0..).zip(interfaces) {
        file.extend(block(1, &[pair(link, 0), 0, pair(9, 1)], [resolution, 0, 0, 0]));
        file.extend(block(0xbad, &[], [0; 4]));
        file.extend(block(6, &[id, (ticks >> 32) as u32, ticks as u32, 3, 3], *b"abc\0"));
    }
    file
}

fn gzip(data: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(data).and_then(|()| encoder.finish()).unwrap()
}

fn zstd(data: &[u8]) -> Vec<u8> {
    compress_to_vec(data, CompressionLevel::Uncompressed)
}

#[test]
fn pcap_in_either_byte_order_and_resolution() {
    for big_endian in [false, true] {
        for (magic, nanos) in [(0xa1b2_c3d4, 7000), (0xa1b2_3c4d, 7)] {
            let file = [words(big_endian, &[magic, 0, 0, 0, 65535, 113, 9, 7, 2, 60]), b"hi".into()].concat();
            assert_eq!(read(&file), (vec![(LinkType::LINUX_SLL, Time::new(9, nanos), b"hi".into())], None));
        }
    }
}

#[test]
fn pcapng_with_several_sections_link_types_and_resolutions() {
    let file = [
        section(false, &[(1, 6, 1_500_000), (101, 9, 1_500_000_000)]),
        section(true, &[(276, 0x80 | 10, 1536), (9, 12, 1_500_000_000_000)]),
    ];
    let expected = [1, 101, 276, 9].map(|link| (LinkType(link), Time::new(1, 500_000_000), b"abc".to_vec()));
    assert_eq!(read(&file.concat()), (expected.into(), None));
}

#[test]
fn a_frame_check_sequence_that_a_pcap_declares_is_taken_off() {
    // The link type's field, the bytes captured, the length on the wire, and what is left.
    for (link, captured, wire_len, left) in [
        (0x2400_0001, "frameFCS!", 9, "frame"),
        (0x1400_0001, "frameCS", 7, "frame"),
        (0x2400_0001, "frameF", 9, "frame"),
        (0x2400_0001, "fra", 9, "fra"),
        (0x2400_0001, "FC", 2, ""),
        (0x2000_0001, "undeclared", 10, "undeclared"),
    ] {
        let headers = words(false, &[0xa1b2_c3d4, 0, 0, 0, 65535, link, 0, 0, captured.len() as u32, wire_len]);
        assert_eq!(read(&[headers, captured.into()].concat()).0, [(LinkType::ETHERNET, Time::ZERO, left.into())]);
    }
}

#[test]
fn a_frame_check_sequence_that_a_pcapng_declares_is_taken_off() {
    let block = |kind: u32, body: &[u32]| {
        let length = 12 + 4 * body.len() as u32;
        words(false, &[&[kind, length], body, &[length]].concat())
    };
    // The interface's option, the length in the packet's flags, and the bytes left of an enhanced and a simple packet.
    for (interface, packet, left) in [(4, 0, [4, 4]), (32, 0, [4, 4]), (0, 4, [4, 8]), (32, 2, [6, 4]), (0, 0, [8, 8])]
    {
        let file = [
            section(false, &[]),
            block(1, &[1, 0, 1 << 16 | 13, interface]),
            block(6, &[0, 0, 0, 8, 8, 0, 0, 4 << 16 | 2, packet << 5]),
            block(3, &[8, 0, 0]),
        ];
        assert_eq!(read(&file.concat()).0.iter().map(|frame| frame.2.len()).collect::<Vec<_>>(), left);
    }
}

#[test]
fn compressed_captures_may_have_several_members_or_be_cut_off() {
    let (file, frames) = sample(1000);
    for compress in [gzip, zstd] {
        let (front, back) = file.split_at(100_001);
        let packed = [compress(front), compress(back)].concat();
        assert!(read(&packed) == (frames.clone(), None));
        let (before_cut, error) = read(&packed[..packed.len() * 3 / 4]);
        assert!(error.is_none() && before_cut.len() > 600 && frames.starts_with(&before_cut), "{error:?}");
    }
}

#[test]
fn a_cut_anywhere_yields_the_records_before_it() {
    let (file, frames) = sample(3);
    for cut in (4..file.len()).step_by(7) {
        let ends = frames.iter().scan(24, |end, frame| {
            *end += 16 + frame.2.len();
            Some(*end)
        });
        assert_eq!(read(&file[..cut]), (frames[..ends.filter(|&end| end <= cut).count()].to_vec(), None));
    }
}

#[test]
fn an_absurd_record_is_refused_by_name_after_the_good_ones() {
    let (file, frames) = sample(5);
    let (got, error) = read(&[file.clone(), words(false, &[0, 0, 1 << 30, 0])].concat());
    assert_eq!(got, frames);
    let reason = "a record of 1073741824 bytes is over the frame limit of 262144";
    assert_eq!(error.unwrap(), format!("test: damaged at byte {}: {reason}", file.len()));
}

#[test]
fn damage_yields_no_more_bytes_than_the_file_has() {
    let mut rng = fastrand::Rng::with_seed(1);
    let originals = [sample(2).0, section(false, &[(1, 6, 1), (1, 0x8a, !0)]), zstd(&sample(1).0)];
    for _ in 0..600 {
        let mut file = rng.choice(&originals).unwrap().clone();
        for _ in 0..3 {
            file[rng.usize(..100)] = rng.u8(..);
        }
        assert!(read(&file).0.iter().map(|frame| frame.2.len()).sum::<usize>() < file.len() + crate::MAX_FRAME);
    }
}

#[test]
fn a_folder_is_read_in_natural_order_without_its_other_files() {
    let folder = weir_testkit::scratch();
    let capture = |byte: u8| build::pcap([(Time::ZERO, [byte])]);
    let files = [("cap10", capture(3)), ("cap9.gz", gzip(&capture(2))), ("cap", capture(1))];
    for (name, bytes) in files.into_iter().chain([("README", b"words".into()), ("notes.gz", gzip(b"words"))]) {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let source = FileSource::open(&[folder.path()], None, &Stop::default()).unwrap();
    let progress = source.progress();
    assert_eq!(drain(source).0.iter().map(|frame| frame.2[0]).collect::<Vec<_>>(), [1, 2, 3]);
    assert_eq!(Some(progress.done()), progress.total());

    let refusal = |name| FileSource::open(&[folder.path().join(name)], None, &Stop::default()).err().unwrap();
    assert!(refusal("README").to_string().ends_with("README: not a pcap or pcapng capture"));
    assert!(refusal("absent").to_string().contains("absent: No such file"));
}

#[test]
fn a_silent_pipe_times_out() {
    let (pipe, _writer) = std::io::pipe().unwrap();
    let mut source = FileSource::from_reader("pipe", pipe).unwrap();
    assert!(matches!(source.read(Duration::from_millis(1)), Ok(Read::Idle)));
    source.stop.request();
    assert!(matches!(source.read(Duration::MAX), Ok(Read::End)));
}

#[test]
fn shared_frames_outlast_later_reads_and_can_be_read_again_until_the_file_shrinks() {
    let ((capture, expected), folder) = (sample(12_000), weir_testkit::scratch());
    let file = folder.path().join("long.pcap");
    fs::write(&file, capture).unwrap();
    let (mut source, mut burst) = (FileSource::open(&[&file], None, &Stop::default()).unwrap(), Burst::default());
    while let (Read::Frames(frames), chunk) = source.read_shared(Duration::ZERO).unwrap() {
        for &frame in frames {
            burst.push_from(&Packet::decode(frame), chunk);
        }
    }
    assert!(burst.iter().map(|packet| packet.frame.data).eq(expected.iter().map(|frame| &frame.2)));
    assert_eq!(burst.bytes(), expected.iter().map(|frame| frame.2.len()).sum::<usize>());
    let read_again = |index: usize| {
        let (origin, mut bytes) = (burst.origin(index)?, vec![0; expected[index].2.len()]);
        origin.capture.read_at(&mut bytes, origin.offset).then_some(bytes)
    };
    assert!(
        (0..3000).all(|index| expected[index].2.is_empty() || read_again(index).as_ref() == Some(&expected[index].2))
    );
    assert!(burst.origin(11_999).is_none(), "a burst copies the frames that would take it too many chunks");
    source.check_rereads().unwrap();

    fs::write(&file, b"").unwrap();
    assert_eq!(read_again(2000), None);
    let error = source.check_rereads().unwrap_err().to_string();
    assert!(error.contains("long.pcap") && error.ends_with("the file has shrunk"), "{error}");
}
