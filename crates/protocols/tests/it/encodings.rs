//! Content encodings other than deflate, and the spellings of file names.

use weir_rules::Buffer::*;

use crate::flow::Flow;
use crate::samples::join;
use crate::samples::web::{self, PAGE, brotli, encoded, gzip, with_body, zstd};

const BODY_LIMIT: usize = 100 << 10;

#[test]
fn brotli_and_zstandard_are_decoded_alone_and_in_chains() {
    let outcome = web::newer_encodings().run();
    assert_eq!(outcome.texts(FileData), [PAGE; 9]);
    assert_eq!(outcome.stats.decompression_failed, 0);
}

#[test]
fn gzip_is_decoded_however_it_is_named() {
    for name in ["gzip;q=1", "gzip,", "identity gzip", "gzip\0", "xgzip", "br", "zstd"] {
        let outcome = Flow::tcp(80).server(encoded(name, gzip(PAGE))).assert_same_in(1);
        assert_eq!(outcome.texts(FileData), [PAGE], "{name}");
    }
}

#[test]
fn many_small_compressed_bodies_on_one_connection_are_all_decoded() {
    for response in [encoded("br", brotli(PAGE)), encoded("zstd, br", brotli(web::ZSTD_PAGE))] {
        assert_eq!(Flow::tcp(80).server(response.repeat(100)).run().texts(FileData), [PAGE; 100]);
    }
}

#[test]
fn a_zstandard_frame_that_is_cut_or_damaged_gives_its_sound_blocks() {
    let frame = zstd(&[(0, 5, b"hello"), (1, 3, b"!"), (2, 4, b"junk")]);
    for body in [&frame[..], &frame[..frame.len() - 2]] {
        assert_eq!(Flow::tcp(80).server(encoded("zstd", body)).assert_same_in(1).texts(FileData), ["hello!!!"]);
    }
}

#[test]
fn bombs_with_large_windows_stay_small() {
    let zeros = zstd(&[(1, 128 << 10, &b"0"[..]); 8192]);
    for (encoding, bomb) in [("zstd", zeros), ("br", web::BROTLI_BOMB.to_vec())] {
        let flow = Flow::tcp(80).server(encoded(encoding, bomb)).server(with_body("HTTP/1.1 200 OK", "attack"));
        let mut bodies = Vec::new();
        let heap = allocation_counter::measure(|| bodies = flow.run().texts(FileData));
        assert_eq!(bodies, ["0".repeat(BODY_LIMIT), "attack".into()], "{encoding}");
        assert!(heap.bytes_max < 2 << 20, "{encoding}: {}", heap.bytes_max);
    }
}

#[test]
fn a_download_also_has_its_path_for_a_name_unless_it_is_given_a_plain_one() {
    let cases: [(&str, &[&str]); 3] =
        [("filename=a.txt", &["a.txt"]), ("filename = a.txt", &["a.txt", "/b.exe"]), ("filename=", &["", "/b.exe"])];
    for (parameters, names) in cases {
        let response = with_body(&format!("HTTP/1.1 200 OK\r\nContent-Disposition: attachment; {parameters}"), "MZ");
        let outcome = Flow::tcp(80).client("GET /b.exe HTTP/1.1\r\n\r\n").server(response).run();
        assert_eq!(outcome.texts(FileName), names, "{parameters}");
    }
}

#[test]
fn a_file_has_every_name_that_a_receiver_could_give_it() {
    let cases: [(&str, &[&str]); 10] = [
        (r#"filename="mar\ker\\.exe""#, &[r"mar\ker\\.exe", r"marker\.exe"]),
        ("filename*0=\"mar\";\r\n filename*1=\"ker.exe\"", &["marker.exe"]),
        ("FILENAME*10=.exe; filename*2=ker; filename*0=mar", &["marker.exe"]),
        ("filename*=utf-8'en'm%61rker%2Eexe%", &["marker.exe%"]),
        ("filename*0*=''m%61r; filename*1=%6b; filename*2*=%65'r'", &["mar%6be'r'"]),
        ("filename=a.txt; filename*=utf-8''marker.exe", &["a.txt", "marker.exe"]),
        ("filename=\"=?x?B?bWFy?= =?x?q?k=65r_?=.exe\"", &["=?x?B?bWFy?= =?x?q?k=65r_?=.exe", "marker .exe"]),
        ("filename=a.txt; filename*=''a.txt", &["a.txt"]),
        (r#"name=a"; filename="mar;ker.exe""#, &["mar;ker.exe"]),
        (r#"filename="marker.exe".txt""#, &[r#"marker.exe".txt"#, "marker.exe"]),
    ];
    for (parameters, names) in cases {
        let header = format!("Content-Disposition: attachment; {parameters}");
        let part = format!("--B1\r\n{header}\r\n\r\nMZ\r\n--B1--\r\n");
        let kind = "Content-Type: multipart/mixed; boundary*0=B; boundary*1=1";
        for flow in [
            Flow::tcp(25).client(join!("EHLO a\r\nDATA\r\n", kind, "\r\n\r\n", part, ".\r\n")),
            Flow::tcp(80).client(with_body(&format!("POST / HTTP/1.1\r\n{kind}"), &part)),
            Flow::tcp(80).server(with_body(&format!("HTTP/1.1 200 OK\r\n{header}"), "MZ")),
        ] {
            let outcome = flow.run();
            assert_eq!(outcome.texts(FileName), names, "{parameters}");
            assert_eq!(outcome.texts(FileData), ["MZ"]);
        }
    }
}

#[test]
fn an_odd_type_or_boundary_neither_hides_a_file_nor_cuts_one_short() {
    let file = "Content-Disposition: attachment; filename=a.exe\r\nContent-Type: a/b; boundary=C\r\n\r\n";
    let data = "MZ\r\n--B1 or not\r\n--C\r\nend";
    for (kind, delimiter) in [
        ("multipart/mixed; boundary=B1", "--B1 junk"),
        ("multipart/mixed; boundary=\"B1\"junk", "--B1"),
        ("\"multipart/mixed; boundary=B1", "--B1"),
        ("text/plain; boundary=B1", "--B1"),
    ] {
        let parts = format!("--B1\r\n\r\ntext\r\n{delimiter}\r\n{file}{data}\r\n--B1--\r\n");
        for flow in [
            Flow::tcp(25).client(join!("EHLO a\r\nDATA\r\nContent-Type: ", kind, "\r\n\r\n", parts, ".\r\n")),
            Flow::tcp(80).client(with_body(&format!("POST / HTTP/1.1\r\nContent-Type: {kind}"), &parts)),
        ] {
            let outcome = flow.run();
            assert!(outcome.texts(FileName).contains(&"a.exe".into()), "{kind} {delimiter}");
            assert!(outcome.texts(FileData).contains(&data.into()), "{kind} {delimiter}");
        }
    }
}

#[test]
fn urls_are_found_whether_or_not_a_line_is_taken_for_a_boundary() {
    let urls = |text: &str| {
        let head =
            "Content-Type: multipart/mixed; boundary=B1\r\n\r\n--B1\r\nContent-Transfer-Encoding: quoted-printable";
        let outcome = Flow::tcp(25).client(format!("EHLO a\r\nDATA\r\n{head}\r\n\r\n{text}\r\n--B1--\r\n.\r\n")).run();
        outcome.transactions[0].context["email"]["url"].clone()
    };
    let base64 = "--B1x\r\nContent-Transfer-Encoding: base64\r\n\r\naHR0cDovL2IK";
    let file = "--B1x\r\nContent-Disposition: attachment; filename=a.exe\r\n";
    for (text, expected) in [
        ("HTTP://=61/=\r\n1 and http://b\r\nhttp://b ftp://c".into(), &["a/1", "b"][..]),
        ("--B1x http://a".into(), &["a"]),
        ("--B1x\r\nA: http://=61".into(), &["a"]),
        (format!("{base64}\r\nhttp://=61"), &["b", "a"]),
        (format!("--B1x\r\n\r\n--B1x\r\n\r\n{base64}\r\nhttp://=61"), &["b", "a"]),
        (format!("{file}\r\nhttp://=61"), &["a"]),
        (format!("http://a\r\n{}\r\nhttp://b", file.replace("B1x", "B1")), &["a"]),
    ] {
        assert_eq!(urls(&text), serde_json::json!(expected), "{text}");
    }
}
