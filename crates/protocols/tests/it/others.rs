//! Every protocol but HTTP.

use serde_json::json;
use weir_protocols::Session;
use weir_rules::AppProto;
use weir_rules::Buffer::*;
use weir_rules::Direction::{ToClient, ToServer};

use crate::flow::{Event, Flow};
use crate::samples::{join, secure, services, windows};

const JA3: &str = "771,49199-4865,0-10-11-13-16-43,29-23,0";
const INTERFACE: &[u8] = &[4, 3, 2, 1, 6, 5, 8, 7, 9, 10, 11, 12, 13, 14, 15, 16, 0, 3, 1];

#[test]
fn a_tls_handshake_is_one_transaction() {
    let outcome = secure::tls().run();
    assert!(outcome.encrypted && outcome.transactions.len() == 1);
    assert_eq!(outcome.texts(TlsSni), ["example.com"]);
    assert_eq!(outcome.numbers(TlsVersion), [0x0304, 0x0303]);
    assert_eq!(outcome.texts(TlsState), ["client_hello", "server_hello", "client_keyx"]);
    assert_eq!([Ja3String, Ja3sString].map(|it| outcome.texts(it)), [[JA3], ["771,49199,23"]]);
    assert_eq!(
        [Ja3Hash, Ja4Hash].map(|it| outcome.texts(it)),
        [["acc71e49a1f976cc0d6e437f6c9e3144"], ["t13d0206h2_c1929292aa6b_1c0340dc273e"]]
    );
    assert_eq!(
        [TlsSubject, TlsIssuer, TlsSerial].map(|it| outcome.texts(it)),
        [["CN=example.com"], ["C=US, OID(2.5.4.97)=x"], ["00:AB"]]
    );
    assert_eq!([TlsNotBefore, TlsNotAfter].map(|it| outcome.numbers(it)), [[1_709_208_000], [2_524_608_000]]);
    assert_eq!(outcome.texts(TlsCertificate)[1], "issuer");
    assert_eq!(outcome.numbers(TlsChainLength), [2]);
    let context = &outcome.transactions[0].context["tls"];
    assert_eq!(
        json!([context["version"], context["notbefore"], context["ja3"]["string"]]),
        json!(["TLS 1.2", "2024-02-29T12:00:00", JA3])
    );
}

#[test]
fn a_faked_record_header_does_not_end_inspection() {
    let outcome = Flow::tcp(443).client(secure::record(23, "beacon")).server(secure::record(23, "orders")).run();
    assert!(outcome.proto.is_none() && !outcome.encrypted);
}

#[test]
fn protocols_are_followed_into_tls() {
    let hello = secure::record(22, secure::client_hello());
    let smtp = Flow::tcp(25).client("EHLO a\r\nSTARTTLS\r\n").server("250 ok\r\n220 go\r\n").client(&hello);
    let ftp = Flow::tcp(21).server("220 hi\r\n").client("AUTH TLS\r\n").server("234 go\r\n").client(&hello);
    for flow in [smtp, ftp, secure::pgsql()] {
        assert_eq!(flow.run().texts(TlsSni), ["example.com"]);
    }
}

#[test]
fn a_quic_hello_is_put_together() {
    for version in [1, secure::QUIC_2] {
        let outcome = secure::quic(version).run();
        assert_eq!([QuicSni, Ja3String].map(|it| outcome.texts(it)), [["example.com"], [JA3]]);
        assert!(outcome.texts(Ja4Hash)[0].starts_with("q13d0206h2_"));
    }
    let google = secure::google_quic().run();
    assert_eq!(
        [QuicSni, QuicUserAgent, QuicCyuString].map(|it| google.texts(it)),
        [["example.com"], ["agent"], ["43,PAD-SNI-UAID"]]
    );
}

#[test]
fn by_port_any_datagram_that_fits_a_header_is_quic_unless_another_protocol_knows_it() {
    let by_port = |port, data: &[u8]| Flow { by_port: true, ..Flow::udp(port).client(data) }.run();
    let (whole, cut) = (b"\x01abcd\x00\xa0\x01\x00\x02hi", b"\x01abcd\x00\xa0\x01\x00\x03hi");
    assert_eq!((by_port(443, whole).name, by_port(443, whole).texts(Event).len()), (Some("quic"), 0));
    assert_eq!(by_port(443, cut).texts(Event), ["quic.error_on_data"]);
    assert_eq!(by_port(443, b"OPTIONS sip:a@b SIP/2.0\r\n\r\n").name, Some("sip"));
    for unknown in [by_port(444, whole), by_port(443, b"\x09short"), Flow::udp(443).client(whole).run()] {
        assert_eq!(unknown.name, None);
    }
}

#[test]
fn a_forged_quic_packet_is_ignored() {
    let mut packet = secure::initial(1, &secure::crypto_frame(0, &secure::client_hello()));
    assert_eq!(Flow::udp(443).client(&packet).run().texts(QuicSni).len(), 1);
    *packet.last_mut().unwrap() ^= 1;
    assert_eq!(Flow::udp(443).client(&packet).run().texts(QuicSni).len(), 0);
}

#[test]
fn ssh_gives_banners_and_hassh() {
    let outcome = secure::ssh().run();
    assert!(outcome.encrypted);
    assert_eq!([SshProtocol, SshSoftware].map(|it| outcome.texts(it)), [["1.99", "2.0"], ["Server_1", "Client_2"]]);
    assert_eq!(
        [HasshString, HasshServerString].map(|it| outcome.texts(it)),
        [["kex;enc-c;mac-c;zip-c"], ["kex;enc-s;mac-s;zip-s"]]
    );
}

#[test]
fn dns_is_read_on_any_port_but_its_lookalikes() {
    for port in [53, 8053] {
        let outcome = services::dns_udp(port).run();
        assert_eq!(outcome.texts(DnsQuery), ["www.Example.com"]);
        let answers = &outcome.transactions[1].context["dns"]["answer"]["answers"];
        assert_eq!(answers[1], json!({"rrname": "a.Example.com", "rrtype": "A", "ttl": 60, "rdata": "10.0.0.1"}));
    }
    assert_eq!(services::dns_udp(5353).run().proto, None);
    assert_eq!(services::dns_tcp().run().texts(DnsQuery), ["www.Example.com"; 2]);
}

#[test]
fn a_dns_name_that_points_at_itself_ends() {
    let outcome = Flow::udp(53).client(join!(&services::QUERY[..12], b"\x01a\xc0\x0c\0\x01\0\x01")).run();
    assert!(outcome.texts(DnsQuery)[0].len() < 100);
}

#[test]
fn mail_gives_its_attachments() {
    let outcome = services::smtp().run();
    assert_eq!(outcome.texts(FileName), ["a.exe", "b.txt", "c.txt"]);
    assert_eq!(outcome.texts(FileData), ["MZ prog", "a=bc\r\n.dot", "in chunks"]);
    let context = &outcome.transactions[0].context;
    assert_eq!(
        context["smtp"],
        json!({"helo": "client", "mail_from": "<a@example.com>", "rcpt_to": ["<b@example.com>"]})
    );
    assert_eq!(context["email"]["to"], json!(["b@example.com", "c@example.com"]));
}

#[test]
fn ftp_announces_its_data_channel() {
    let expectation = services::ftp().run().expectation.unwrap();
    assert_eq!(expectation.port(), 5001);
    let outcome = Flow::tcp(5001).server("the file").run_in(Session::expected(expectation), 3);
    assert_eq!([FileName, FileData].map(|it| outcome.values(it, &[ToClient])), [[b"a.txt" as &[u8]], [b"the file"]]);
    assert_eq!(outcome.texts(FtpDataCommand)[0], "retr");
}

#[test]
fn smb_gives_shares_files_and_calls() {
    let (old, new) = (windows::smb1().run(), windows::smb2().run());
    assert_eq!(
        [old.texts(SmbShare), new.texts(SmbShare), new.texts(SmbNamedPipe)],
        [vec![r"\host\C$"], vec![r"\\host\C$", r"\\host\IPC$"], vec![r"\\host\IPC$"]]
    );
    assert_eq!([old.texts(FileName), old.texts(FileData)], [["a.exe"], ["MZ"]]);
    assert_eq!([new.texts(FileName), new.texts(FileData)], [["a.exe"; 2], ["MZ first second", "back"]]);
    for outcome in [old, new] {
        assert_eq!(outcome.values(DceInterface, &[ToServer]), [INTERFACE]);
        assert_eq!(outcome.texts(DceStubData), ["over a pipe"]);
        assert_eq!([SmbDomain, SmbUser].map(|it| outcome.texts(it)), [["LAB"], ["alice"]]);
    }
}

#[test]
fn a_call_has_the_interface_of_its_accepted_context() {
    let outcome = windows::dcerpc().run();
    assert_eq!(outcome.values(DceInterface, &[ToServer]), [INTERFACE]);
    assert_eq!(outcome.texts(DceStubData), ["in two", "reply", "refused"]);
    assert_eq!(outcome.numbers(DceOpnum), [12; 3]);
    let datagram = windows::dcerpc_udp().run();
    assert_eq!([DceInterface, DceStubData].map(|it| datagram.values(it, &[ToServer])), [[INTERFACE], [b"stub"]]);
}

#[test]
fn stub_data_is_not_joined_across_a_gap() {
    let call = Flow::tcp(135).client(windows::call(0, 1, 0, "att")).then(Event::Gap(ToServer, 30));
    assert_eq!(call.client(windows::call(0, 2, 0, "ack")).run().texts(DceStubData), ["att\x1aack"]);
}

#[test]
fn sip_is_the_same_on_both_carriers() {
    for flow in [Flow::udp(5080), Flow::tcp(5080)] {
        let outcome = services::sip(flow).run();
        let texts = [SipMethod, SipUri, SipBody, SipStatusMessage].map(|it| outcome.texts(it));
        assert_eq!(texts, [["INVITE"], ["sip:b@example.com"], ["v=0\r\n"], ["Busy Here"]]);
    }
}

#[test]
fn snmp_and_kerberos_give_their_names() {
    let snmp = services::snmp().run();
    assert_eq!((snmp.numbers(SnmpVersion), snmp.numbers(SnmpPduType)), (vec![2, 3], vec![5]));
    assert_eq!([SnmpCommunity, SnmpUser].map(|it| snmp.texts(it)), [["public"], ["admin"]]);
    let kerberos = windows::kerberos().run();
    assert_eq!(kerberos.numbers(KerberosMessageType), [10, 30, 11]);
    assert_eq!([KerberosErrorCode, KerberosTicketEncryption].map(|it| kerberos.numbers(it)), [[25], [23]]);
    assert_eq!(
        kerberos.transactions[0].context["krb5"],
        json!({"msg_type": "KRB_AS_REQ", "cname": "alice", "sname": "krbtgt/EXAMPLE", "realm": "<empty>",
            "encryption": "<none>", "weak_encryption": false})
    );
}

#[test]
fn mqtt_ike_and_nfs_give_their_fields() {
    let mqtt = services::mqtt().run();
    assert_eq!((mqtt.numbers(MqttType), mqtt.numbers(MqttReasonCode)), (vec![1, 2, 8, 9, 3], vec![0, 0x87]));
    assert_eq!(mqtt.numbers(MqttSessionPresent), [1]);
    assert_eq!([MqttPassword, MqttPublishTopic].map(|it| mqtt.texts(it)), [["secret"], ["a/b"]]);
    assert_eq!(mqtt.texts(MqttSubscribeTopic), ["a/#"; 2]);
    let ike = services::ike().run();
    assert_eq!([IkeNonce, IkeVendor].map(|it| ike.texts(it)), [["nonce"], ["4a13"]]);
    assert_eq!(ike.numbers(IkeChosenAttribute), [1 << 32 | 7]);
    assert_eq!(services::nfs().run().numbers(NfsProcedure), [1, 6]);
    assert_eq!(
        [windows::rdp(), services::imap()].map(|it| it.run().proto),
        [Some(AppProto::Rdp), Some(AppProto::Imap)]
    );
}
