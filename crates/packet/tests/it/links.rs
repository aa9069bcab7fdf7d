//! Each link type's way to IP.

use weir_packet::build::Path;
use weir_packet::{Fault, Frame, LinkType, Packet, Time};

const SNAP: &[u8] = &[0xaa, 0xaa, 3, 0, 0, 0, 8, 0];
const RADIOTAP: &[u8] = &[0, 0, 10, 0, 2, 0, 0, 0, 0x10, 0];

fn ip_packet() -> Vec<u8> {
    Path::new("10.128.0.1:40000", "198.18.0.1:53").udp(b"payload").split_off(14)
}

/// An 802.11 header of `len` bytes that begins with the frame control field.
fn wifi(kind: u8, flags: u8, len: usize) -> Vec<u8> {
    [&[kind, flags][..], &vec![0; len - 2]].concat()
}

fn aggregate() -> Vec<u8> {
    let len = u16::try_from(SNAP.len() + ip_packet().len()).unwrap();
    [&wifi(0x88, 1, 24)[..], &[0x80, 0], &[0; 12], &len.to_be_bytes(), SNAP].concat()
}

fn headers() -> Vec<(LinkType, Vec<u8>)> {
    let ethernet = [&[0; 12][..], &[8, 0]].concat();
    vec![
        (LinkType::RAW, vec![]),
        (LinkType::NULL, vec![2, 0, 0, 0]),
        (LinkType::LOOP, vec![0, 0, 0, 2]),
        (LinkType::PPP, vec![0xff, 3, 0, 0x21]),
        (LinkType::PPP, vec![0x21]),
        (LinkType::PPP_HDLC, vec![0x0f, 0, 8, 0]),
        (LinkType::PPP_ETHER, vec![0x11, 0, 0, 1, 0, 0, 0, 0x21]),
        (LinkType::C_HDLC, vec![0x0f, 0, 8, 0]),
        (LinkType::LINUX_SLL, [&[0; 14][..], &[8, 0]].concat()),
        (LinkType::LINUX_SLL2, [&[8, 0][..], &[0; 18]].concat()),
        (LinkType::FDDI, [&[0; 13][..], SNAP].concat()),
        (LinkType::IEEE802_11, [&wifi(0x08, 1, 24), SNAP].concat()),
        (LinkType::IEEE802_11, [&wifi(0x08, 3, 30), SNAP].concat()),
        (LinkType::IEEE802_11, [&wifi(0x88, 0x82, 30), SNAP].concat()),
        (LinkType::IEEE802_11, aggregate()),
        (LinkType::RADIOTAP, [RADIOTAP, &wifi(0x88, 2, 26), SNAP].concat()),
        (LinkType::RADIOTAP, [RADIOTAP, &wifi(0x88, 0x42, 28), SNAP].concat()),
        (LinkType::PPI, [&[0, 0, 12, 0, 1, 0, 0, 0, 0, 0, 0, 0][..], &ethernet].concat()),
        (LinkType::PPI, [&[0, 0, 8, 0, 105, 0, 0, 0][..], &wifi(0x08, 1, 24), SNAP].concat()),
        (LinkType::NFLOG, vec![2, 0, 0, 1, 5, 0, 10, 0, 0, 0, 0, 0, 39, 0, 9, 0]),
        (LinkType::NFLOG, vec![2, 0, 0, 1, 0, 5, 0, 10, 0, 0, 0, 0, 0, 39, 0, 9]),
        (LinkType::NFLOG, vec![7, 0, 0, 1, 8, 0, 1, 0, 8, 0, 2, 0, 39, 0, 9, 0]),
    ]
}

fn fault(link: LinkType, parts: &[&[u8]]) -> Option<Fault> {
    Packet::decode(Frame::new(link, &parts.concat(), Time::ZERO)).fault()
}

#[test]
fn every_link_type_reaches_ip() {
    for (link, header) in headers() {
        let bytes = [&header[..], &ip_packet()].concat();
        assert_eq!(Packet::decode(Frame::new(link, &bytes, Time::ZERO)).payload(), b"payload", "{link:?} {header:x?}");
    }
}

#[test]
fn what_cannot_be_read_is_told_from_what_is_not_ip() {
    let unread = Some(Fault::UnknownLink);
    assert_eq!(fault(LinkType(147), &[&ip_packet()]), unread);
    assert_eq!(fault(LinkType::RADIOTAP, &[RADIOTAP, &wifi(0x88, 0x41, 26), &[0x5a; 60]]), unread, "encrypted");
    assert_eq!(fault(LinkType::IEEE802_11, &[&aggregate(), &ip_packet(), &[0; 60]]), unread, "two packets");
    assert_eq!(fault(LinkType::RADIOTAP, &[RADIOTAP, &wifi(0x80, 0, 60)]), Some(Fault::NotIp), "a beacon");
    assert_eq!(fault(LinkType::PPI, &[&[0, 0, 8, 0, 192, 0, 0, 0].repeat(1000)]), Some(Fault::TooDeep));
    assert_eq!(fault(LinkType::NFLOG, &[&[2, 0, 0, 0], &[4, 0, 2, 0].repeat(1000)]), Some(Fault::TooDeep));
}

#[test]
fn damaged_link_headers_never_give_bytes_outside_the_frame() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (link, header) in headers().into_iter().filter(|(_, header)| !header.is_empty()) {
        let whole = [&header[..], &ip_packet()].concat();
        for _ in 0..5000 {
            let mut bytes = whole.clone();
            bytes[rng.usize(..header.len())] = rng.u8(..);
            bytes.truncate(rng.usize(..whole.len() * 2));
            let packet = Packet::decode(Frame::new(link, &bytes, Time::ZERO));
            assert!(packet.payload_offset() <= bytes.len() && (packet.is_ip() || packet.fault().is_some()));
        }
    }
}
