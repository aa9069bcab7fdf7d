//! A session's own account of its memory, against the allocator's.

use weir_protocols::{Config, Context, Session, Settings};
use weir_rules::Buffer::{FileData, HttpUri};
use weir_rules::Direction::{self, ToClient, ToServer};

use crate::flow::{Event, Flow};
use crate::samples::web::{self, PREFACE, frame, gzip, with_body};
use crate::samples::{self, join, prefixed, secure, services, windows};

/// A session that has had the flow's first `count` events. The context, with its pools, is gone.
fn session_after(flow: &Flow, count: usize, mut session: Session) -> Session {
    let mut cx = Context::with_all_protocols(&Config::default(), &Settings::default());
    for event in &flow.events[..count] {
        match event {
            Event::Data(direction, data) => session.handle_data(&mut cx, *direction, data),
            Event::Gap(direction, missing) => session.handle_gap(&mut cx, *direction, *missing),
        }
        session.retire(&mut cx);
    }
    session
}

fn new_session(flow: &Flow) -> Session {
    Session::new(flow.carrier, 40_000, flow.port, false)
}

/// Returns what the session holds after `count` events, which it must own up to. It may add the allocator's overhead.
#[track_caller]
fn assert_charged(name: &str, flow: &Flow, count: usize, session: impl Fn() -> Session) -> usize {
    let mut kept = Some(session_after(flow, count, session()));
    let charged = kept.as_ref().unwrap().memory();
    let held = allocation_counter::measure(|| kept = None).bytes_current.unsigned_abs() as usize;
    assert!(
        (held - held / 20..=held + held / 4).contains(&charged),
        "{name}, event {count}: {charged} charged, {held} held"
    );
    held
}

/// The start of a response that promises more.
fn unfinished(encoding: &str, body: &[u8]) -> Flow {
    Flow::tcp(80).server(join!(format!("HTTP/1.1 200 OK\r\nContent-Encoding: {encoding}\r\n\r\n"), body))
}

fn open_gzip() -> Vec<u8> {
    let mut packed = gzip(vec![b'a'; 90_000]);
    packed.truncate(packed.len() - 12);
    packed
}

/// For each parser that buffers or inflates, flows that make it hold much.
fn floods() -> Vec<(&'static str, Flow)> {
    let filler = |length| vec![b'a'; length];
    let numbered = |each: &dyn Fn(u32) -> Vec<u8>| (1..60).flat_map(each).collect::<Vec<u8>>();
    let http = |data: Vec<u8>| Flow::tcp(80).client(data);
    let http2 = |data: Vec<u8>| Flow::tcp(80).client(PREFACE).server(data);
    let mail = |data: Vec<u8>| Flow::tcp(25).client(join!("EHLO a\r\nDATA\r\n", data));
    let stream = |id| join!(frame(1, 4, id, b"\x88\x5a\x04gzip"), frame(0, 0, id, open_gzip()));
    let nested = |_| join!("Content-Type: multipart/a; boundary=", filler(2000), "\r\n\r\n--", filler(2000), "\r\n");
    let form =
        "POST / HTTP/1.1\r\nContent-Length: 99999\r\nContent-Type: multipart/form-data; boundary=B\r\n\r\n--B\r\n";
    let attachment = join!("Content-Disposition: a; filename=b\r\n\r\n", filler(60_000));
    let subscription = join!([0x82, 0x80, 0x1f, 0, 1, 0], filler(3965));
    let fragment = windows::call(0, 0, 0, filler(4000));
    vec![
        ("unknown", http(vec![b'?'; 60_000])),
        ("gzip", unfinished("gzip", &open_gzip())),
        ("inflater", unfinished("gzip", &open_gzip()[..11])),
        ("gzip header", unfinished("gzip", &join!(b"\x1f\x8b\x08\x08", filler(60_000)))),
        ("brotli", unfinished("br", &web::brotli(filler(60_000))[..100])),
        ("zstd", unfinished("zstd", &web::zstd(&[(0, 30_000, &filler(30_000)[..]); 3])[..80_000])),
        ("chain", unfinished("br, gzip", &gzip(web::brotli(filler(60_000)))[..85])),
        ("line", http(join!("GET /", filler(60_000)))),
        ("headers", http(join!("GET / HTTP/1.1\r\n", "A: 0123456789abcdef\r\n".repeat(1000)))),
        ("upgrade", http(join!("GET / HTTP/1.1\r\nUpgrade: h2c\r\nA: ", filler(60_000), "\r\n\r\n"))),
        ("pipeline", http("GET / HTTP/1.1\r\n\r\nHEAD / HTTP/1.1\r\n\r\n".repeat(3000).into())),
        ("form", http(join!(form, attachment))),
        ("streams", http2(numbered(&stream))),
        ("hpack", http2(numbered(&|id| frame(1, 5, id, b"\x40\x01x\x01y".repeat(40))))),
        ("continuation", http2(frame(1, 0, 1, filler(60_000)))),
        ("attachment", mail(attachment)),
        ("multiparts", mail(numbered(&nested))),
        ("tls", Flow::tcp(443).client(secure::record(22, join!([11, 3, 0, 0], filler(16_000))).repeat(4))),
        ("quic", Flow::udp(443).client(secure::initial(1, &secure::crypto_frame(16_000, b"x")))),
        ("ssh", Flow::tcp(22).client(join!("SSH-2.0-a\r\n", 34_000u32.to_be_bytes(), [0, 20], filler(33_000)))),
        ("smb files", Flow::tcp(445).client(numbered(&|id| windows::smb2_write(id as usize, 0, &filler(9000))))),
        ("smb holes", Flow::tcp(445).client(numbered(&|id| windows::smb2_write(id as usize, 9, &filler(9000))))),
        (
            "smb pipes",
            Flow::tcp(445).client(numbered(&|id| windows::smb2_write(id as usize, 0, &join!(fragment, "x")))),
        ),
        ("dcerpc", Flow::tcp(135).client(fragment.repeat(50))),
        ("dns", Flow::tcp(53).client(&prefixed(2, join!(services::QUERY, filler(60_000)))[..50_000])),
        ("sip", Flow::tcp(5060).client(join!("INVITE sip:a SIP/2.0\r\nl: 60000\r\n\r\n", filler(50_000)))),
        ("kerberos", windows::kerberos().client(join!(100_000u32.to_be_bytes(), filler(90_000)))),
        ("mqtt", services::mqtt().client(subscription.repeat(20))),
        ("proxy", http(join!(&secure::PROXY_2[..14], [0xff, 0xff], filler(60_000)))),
    ]
}

#[test]
fn every_sample_is_charged_at_every_step() {
    for (index, flow) in samples::all().iter().enumerate() {
        for count in 1..=flow.events.len() {
            assert_charged(&format!("sample {index}"), flow, count, || new_session(flow));
        }
    }
}

#[test]
fn every_flood_is_charged() {
    for (name, flow) in floods() {
        let held = assert_charged(name, &flow, flow.events.len(), || new_session(&flow));
        assert!(held > 30_000, "{name} holds only {held} bytes, and tests nothing");
    }
    let expectation = services::ftp().run().expectation.unwrap();
    let transfer = Flow::tcp(5001).server(vec![0; 500_000]);
    assert!(assert_charged("ftp", &transfer, 1, || Session::expected(expectation.clone())) > 500_000);
}

#[test]
fn shedding_frees_bodies_and_decompressors() {
    let with_bodies = ["gzip", "inflater", "brotli", "zstd", "chain", "form", "streams", "attachment", "smb files"];
    for (name, flow) in floods().into_iter().filter(|(name, _)| with_bodies.contains(name)) {
        let mut cx = Context::new(&Config::default());
        let mut session = session_after(&flow, flow.events.len(), new_session(&flow));
        let before = session.memory();
        session.shed(&mut cx);
        session.retire(&mut cx);
        assert!(session.memory() < before / 3, "{name}: {} of {before} bytes are left", session.memory());
        assert!(cx.stats().bodies_truncated > 0, "{name}");
    }
}

#[test]
fn the_exchange_after_a_shed_one_is_whole() {
    let response = web::encoded("gzip", gzip(vec![b'a'; 90_000]));
    let (start, rest) = response.split_at(response.len() - 20);
    let flow = Flow::tcp(80).client("GET /1 HTTP/1.1\r\n\r\nGET /2 HTTP/1.1\r\n\r\n").server(start);
    let (mut session, mut cx) = (session_after(&flow, 2, new_session(&flow)), Context::new(&Config::default()));
    session.shed(&mut cx);
    assert!(Direction::BOTH.iter().all(|&direction| session.transactions()[0].is_done(direction)));
    session.retire(&mut cx);
    session.handle_data(&mut cx, ToClient, &join!(rest, with_body("HTTP/1.1 200 OK", "attack")));
    let [next] = session.transactions() else { panic!("one exchange is left") };
    assert_eq!(next.values(HttpUri, ToServer).collect::<Vec<_>>(), [b"/2"]);
    assert_eq!((next.bodies()[0].buffer, &next.bodies()[0].data[..]), (FileData, &b"attack"[..]));
}
