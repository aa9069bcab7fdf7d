//! Rule files, in every dialect. The rules that load are run over a little traffic.
#![no_main]

use std::sync::{Arc, LazyLock};

use libfuzzer_sys::Corpus;
use weir_packet::{Burst, build};
use weir_rules::{HeaderRules, RuleSet};
use weir_sensor::Sensor;

static TRAFFIC: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let (client, server) = ("10.128.0.1:40000", "198.18.0.1:80");
    let mut tcp = build::Conversation::new(client, server);
    tcp.open()
        .request(b"GET /a?b=%ff HTTP/1.1\r\nHost: a.b\r\n\r\n")
        .response(b"HTTP/1.1 200 OK\r\n\r\naYQ==18446744073709551615");
    [tcp.close().take(), vec![build::Path::new(client, server).udp(b"a\xff\xff\xff\xff\xff\xff\xff\xff\0\0a")]].concat()
});

const SEEDS: &str = r#"ipvar NET [10.0.0.0/8,!10.1.0.0/16,2001:2::/48]
portvar PORTS [80:90,!85]
alert tcp $HOME_NET [1:1024,!80] <> !10.0.0.1 any (flags:S+,12; ttl:1-5; dsize:>3; flow:stateless; sid:1; rev:2;)
alert tcp any any -> any any (content:!"a|00|\;"; offset:1; depth:9; byte_extract:1,0,n,relative; isdataat:n; sid:2;)
alert udp any any -> any any (byte_jump:2,0,little,align; byte_test:1,&,0x80,0,relative; pcre:"/a+/Ri"; sid:3;)
alert ip any any -> any any (byte_math:bytes 1,offset 0,oper +,rvalue 2,result r; base64_decode; base64_data; sid:4;)
alert tls any any -> any any (tls.sni; dotprefix; to_md5; content:"a"; tls_cert_notafter:>2024-06-01T12:00; sid:5;)
alert smb any any -> any any (dce_iface:04030201-0605-0807-090a-0b0c0d0e0f10,>1,any_frag; dce_opnum:1,3-5; sid:6;)
pass ip any any -> any any (flowbits:isset,a|b; xbits:set,c,track ip_src,expire 9; flowint:n,+,1; sid:7;)
alert ip any any -> any any (threshold:type both,track by_src,count 2,seconds 3; reference:url,a; metadata:a b; sid:8;)
alert http (http_uri:path; content:"a",nocase,fast_pattern; bufferlen:<9; regex:"/b/"; service:http; sid:9;)
suppress gen_id 1, sig_id 1, track by_src, ip 10.0.0.1"#;

/// One seed for each line here and in the tests' rules, and for each keyword.
fn seeds() -> Vec<Vec<u8>> {
    let table = weir_rules::keyword_table();
    let keywords = table.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    let rules = keywords.map(|keyword| format!("alert tcp any any -> any any (sid:1; content:\"a\"; {keyword}:1;)"));
    let lines = SEEDS.lines().chain(include_str!("../../tests/data/canary.rules").lines());
    lines.map(String::from).chain(rules).map(String::into_bytes).collect()
}

libfuzzer_sys::fuzz_target!(init: weir_fuzz::plant(seeds()), |data: &[u8]| -> Corpus {
    // These read files, and a fuzzer would name any.
    let text = String::from_utf8_lossy(data).replace(['\\', '\r', '\n', '\0'], "").to_lowercase();
    if text.contains("include") || text.contains("load") && text.contains("dataset") {
        return Corpus::Reject;
    }
    let set = RuleSet::from_text(data);
    std::hint::black_box((HeaderRules::new(&set), set.refusals().iter().map(ToString::to_string).collect::<String>()));
    if !set.rules().is_empty()
        && let Ok(mut sensor) = Sensor::new(Arc::new(set), Default::default())
    {
        let mut burst = Burst::default();
        TRAFFIC.iter().for_each(|frame| burst.push(&build::decode(frame)));
        sensor.handle_burst(burst, &mut |_| {});
        sensor.finish(&mut |_| {});
    }
    Corpus::Keep
});
