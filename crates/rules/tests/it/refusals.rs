use crate::{refusal, sids, with_options};
use weir_rules::Cause::*;
use weir_rules::RuleSet;

/// `^` marks where the refusal must point.
#[test]
fn each_fault_has_its_column_and_cause() {
    let options = [
        (r#"^contnet:"a";"#, UnknownKeyword),
        ("^nfq_set_mark:1/1;", Unsupported),
        (r#"content:"a^||";"#, BadValue),
        ("requires:version >= 7, ^version < 7.0.3 | >= 9;", Unsupported),
        ("requires:keyword http.uri, ^feature lua;", Unsupported),
        ("requires:version >= 6 < 9, keyword dataset, feature ja3; ^bogus;", UnknownKeyword),
        ("app-layer-event:^tls.never_raised;", Unsupported),
        ("^luaxform:a.lua;", Unsupported),
        (r#"msg:"é"; content:"|4^g|";"#, BadValue),
        (r#"content:"a^|41";"#, BadValue),
        (r#"content:"a^" content:"b";"#, Syntax),
        (r#"content:"abc"; depth:^2;"#, Conflict),
        (r#"content:"a"; depth:2; ^distance:1;"#, Conflict),
        (r#"content:"a"; within:^len;"#, BadValue),
        (r#"content:"a"; nocase:^1;"#, BadValue),
        ("^nocase;", Conflict),
        (r#"^http.uri; http.host; content:"a";"#, Conflict),
        (r#"http.uri; content:"a"; ^tls.sni; content:"b";"#, Conflict),
        (r#"flow:to_client; ^http.uri; content:"a";"#, Conflict),
        (r#"^http.host; content:"A";"#, Conflict),
        ("flow:established,^to_sever;", BadValue),
        (r#"pcre:"/a/i^j";"#, BadValue),
        ("ttl:^256;", BadValue),
        ("flags:S^X;", BadValue),
        ("byte_test:^9,=,1,0;", BadValue),
        ("threshold:type limit, count 1, seconds 5^;", BadValue),
    ];
    let headers = [
        ("^alret tcp any any -> any any (sid:1;)", Syntax),
        ("alert ^s7commplus any any -> any any (sid:1;)", Unsupported),
        ("alert tcp [10.0.0.1,^$LAB] any -> any any (sid:1;)", UndefinedVariable),
        ("alert tcp 10.0.0.0/^33 any -> any any (sid:1;)", BadValue),
        ("alert tcp ^!any any -> any any (sid:1;)", BadValue),
        ("alert tcp any ^9:1 -> any any (sid:1;)", BadValue),
        ("alert tcp any any ^<- any any (sid:1;)", BadValue),
        ("  alert tcp any any -> any any (rev:1;^)", Syntax),
        ("alert tcp any any -> any any (sid:1;^", Syntax),
    ];
    let cases = options.map(|(text, cause)| (with_options(text), cause));
    for (marked, cause) in cases.into_iter().chain(headers.map(|(text, cause)| (text.into(), cause))) {
        let column = marked.chars().position(|c| c == '^').unwrap() as u32 + 1;
        let refusal = refusal(&marked.replace('^', ""));
        assert_eq!((refusal.location.column, refusal.cause), (column, cause), "{marked}: {refusal}");
    }
}

#[test]
fn the_nearest_word_is_suggested() {
    for (options, word) in [("http.urii;", Some("http.uri")), ("flow:to_sever;", Some("to_server")), ("zebra;", None)] {
        assert_eq!(refusal(&with_options(options)).suggestion.as_deref(), word);
    }
}

#[test]
fn a_fault_on_a_continued_line_is_found_there() {
    let refusal = refusal("# é\nalert tcp any any -> any any (msg:\"é\"; \\\n    bogus; sid:5;)");
    assert_eq!(refusal.to_string(), "<text>:3:5: unknown keyword `bogus` (sid 5)");
}

#[test]
fn a_broken_rule_costs_no_other() {
    let long = format!("alert ip any any -> any any (msg:\"{}\"; sid:9;)", "x".repeat(70_000));
    let set = RuleSet::from_text(format!(
        "alert ip any any -> any any (msg:\"open; sid:8;\nalert ip any any -> any any (sid:1;)\n{long}\nnonsense\n\
         alert ip any any -> any any (sid:2;)"
    ));
    assert_eq!(sids(&set), [1, 2]);
    assert_eq!(Vec::from_iter(set.refusals().iter().map(|refusal| refusal.cause)), [Syntax, Limit, Syntax]);
}

#[test]
fn pasted_characters_are_named() {
    assert!(refusal(&with_options("msg:“a”;")).reason.ends_with("curly quotes)"));
    assert!(refusal("alert\u{a0}ip any any -> any any (sid:1;)").reason.ends_with("no-break space)"));
}

#[test]
fn control_characters_are_escaped() {
    assert!(refusal(&with_options("\x1b[2Jx;")).to_string().contains(r"\u{1b}[2Jx"));
}

#[test]
fn variables_that_loop_or_explode_end_quickly() {
    assert_eq!(refusal("ipvar A $A\nalert ip $A any -> any any (sid:1;)").cause, Limit);
    let doubling: String = (0..14).map(|n| format!("ipvar V{n} [{}]\n", format!("$V{},", n + 1).repeat(50))).collect();
    assert_eq!(sids(&RuleSet::from_text(doubling + "ipvar V14 ::1\nalert ip $V0 any -> any any (sid:1;)")), [1]);
}

#[test]
fn mutated_rules_never_panic() {
    let seeds = [
        r#"alert http [10.0.0.0/8,!$HOME_NET] 1:5 <> ::1 any (msg:"é\;"; content:"a|41|"; http_uri; pcre:"/b/UR"; sid:1;)"#,
        r#"alert tcp any any -> any any (content:"a"; base64_decode:relative; base64_data; content:"b"; http_uri; sid:1;)"#,
        "alert http (\n http_uri:path; /* é */ content:\"a\",depth 2; # x\n byte_test:1,>,2,0; tls_cert_notafter:>2020; sid:1; )",
        "var A [1,2]\nsuppress gen_id 1, sig_id 1, track by_src, ip ::/0\nconfig classification: a,b,1\n",
    ];
    let table = weir_rules::keyword_table();
    let marks = [
        "\"",
        ";",
        ":",
        ",",
        "\\",
        "\n",
        "(",
        ")",
        "[",
        "]",
        "!",
        "|",
        " ",
        "é",
        "/*",
        "#",
        "-",
        "0",
        "content:\"c\";",
    ];
    let keywords: Vec<String> = table.split('`').skip(1).step_by(2).map(|word| format!(" {word};")).collect();
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..6000 {
        let mut text = seeds[rng.usize(..seeds.len())].as_bytes().to_vec();
        for _ in 0..rng.usize(1..6) {
            let at = rng.usize(..=text.len());
            let after_option = text[at..].iter().position(|&byte| byte == b';').map_or(at, |end| at + end + 1);
            let (range, with) = match rng.u8(..3) {
                0 => (at..text.len().min(at + rng.usize(..6)), ""),
                1 => (at..at, marks[rng.usize(..marks.len())]),
                _ => (after_option..after_option, keywords[rng.usize(..keywords.len())].as_str()),
            };
            text.splice(range, with.bytes());
        }
        let set = RuleSet::from_text(&text);
        assert!(set.refusals().iter().all(|refusal| !refusal.to_string().contains('\n')));
    }
}

#[test]
fn only_the_first_thousand_misspellings_cost_a_search() {
    let set = RuleSet::from_text("alert tcp any any -> any any (contnet:a; sid:1;)\n".repeat(1500));
    let suggested: Vec<_> = set.refusals().iter().map(|refusal| refusal.to_string().contains("`content`")).collect();
    assert_eq!(suggested, [vec![true; 1000], vec![false; 500]].concat());
}
