//! Files of SMB and NFS, which come in blocks that name their place.

use weir_rules::Buffer::{Event, FileData, FileName};

use crate::flow::Flow;
use crate::samples::join;
use crate::samples::windows::{call, smb1_write_and_close, smb2_share, smb2_write};

const FILE_LIMIT: usize = 1 << 20;

fn written(blocks: &[(usize, &[u8])]) -> Flow {
    blocks.iter().fold(Flow::tcp(445), |flow, &(offset, data)| flow.client(smb2_write(7, offset, data)))
}

#[test]
fn smb_puts_blocks_in_order_and_faults_none_for_being_late() {
    let outcome = written(&[(4, b"ef"), (0, b"ab"), (6, b"gh"), (2, b"cd")]).run();
    assert_eq!(outcome.texts(FileData), ["abcdefgh"]);
    assert_eq!(outcome.texts(Event), [""; 0]);
    assert_eq!(written(&[(0, b"abcd"), (2, b"CD")]).run().texts(Event), ["smb.file_overlap"]);
}

#[test]
fn a_repeat_does_not_split_a_pattern_and_other_bytes_in_its_place_are_searched_too() {
    let repeated = written(&[(0, b"abcd"), (2, b"cdef")]).run();
    assert_eq!((repeated.texts(FileData), repeated.ambiguities), (vec!["abcdef".into()], 0));
    let replaced = written(&[(0, b"abcd"), (2, b"CDef")]).run();
    assert_eq!((replaced.texts(FileData), replaced.ambiguities), (vec!["abcdCDef".into()], 1));
}

#[test]
fn a_file_on_a_disk_is_searched_though_it_starts_like_a_remote_call() {
    let files = |share_type| smb2_share(share_type).client(smb2_write(7, 0, &call(0, 3, 0, "x"))).run().texts(FileData);
    assert_eq!((files(1).len(), files(2).len()), (1, 0));
}

#[test]
fn an_empty_file_has_a_name() {
    assert_eq!(smb2_share(1).client(smb2_write(7, 0, b"")).run().texts(FileName).len(), 1);
}

#[test]
fn smb1_may_write_and_close_in_one_request() {
    let flow = Flow::tcp(445).client(smb1_write_and_close(b"first")).client(smb1_write_and_close(b"second"));
    assert_eq!(flow.run().texts(FileData), ["first", "second"]);
}

#[test]
fn blocks_behind_a_hole_that_is_never_filled_are_searched() {
    assert_eq!(written(&[(9, b"ef"), (4, b"cd"), (0, b"ab")]).run().texts(FileData), ["abcdef"]);
    let many = Vec::from_iter((1..1000).map(|index| (2 * index, &b"x"[..])));
    assert_eq!(written(&many).run().texts(FileData), ["x".repeat(999)]);
}

#[test]
fn later_blocks_neither_crowd_out_the_first_nor_are_held_without_limit() {
    let (first, later) = (vec![b'a'; 60_000], vec![b'b'; 60_000]);
    let blocks = Vec::from_iter((1..200).map(|index| (index * later.len(), &later[..])).chain([(0, &first[..])]));
    let outcome = written(&blocks).run();
    assert_eq!(outcome.texts(FileData), ["a".repeat(first.len()) + &"b".repeat(FILE_LIMIT - first.len())]);
    assert!(outcome.peak_memory < 3 * FILE_LIMIT);
    assert_eq!(outcome.ambiguities, 1, "another sensor searches the rest too");
}

#[test]
fn nfs_awaits_the_reads_that_the_files_end_has_overtaken() {
    let words = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|word| word.to_be_bytes()));
    let read = |xid, offset| words(&[xid, 0, 2, 100_003, 3, 6, 0, 0, 0, 0, 4, 0xf11e, 0, offset, 4]);
    let reply = |xid, is_last, data: &str| join!(words(&[xid, 1, 0, 0, 0, 0, 0, 0, 4, is_last, 4]), data);
    let asked = Flow::udp(2049).client(read(1, 100)).client(read(2, 104)).client(read(3, 108));
    let answered = asked.server(reply(3, 1, "ijkl")).server(reply(1, 0, "abcd")).server(reply(2, 0, "efgh"));
    assert_eq!(answered.run().texts(FileData), ["abcdefghijkl"]);
}
