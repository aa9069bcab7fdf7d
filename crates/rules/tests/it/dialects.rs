use crate::{assert_layout, layout, rule, whole, with_options};
use weir_rules::Buffer::*;
use weir_rules::Dialect::*;
use weir_rules::{AppProto, Config, Demand, HeaderRules, LoadOptions, RuleSet, Step, Transform};
use weir_testkit::folder_with;

#[test]
fn each_rule_shows_its_dialect() {
    for (options, dialect) in [
        (r#"content:"a"; nocase;"#, Suricata),
        (r#"http.uri; content:"a"; metadata:service http;"#, Suricata),
        (r#"content:"a"; http_uri; metadata:ruleset community;"#, Snort2),
        (r#" content:"a"; nocase; metadata:policy balanced-ips drop;"#, Snort2),
        ("sip_method:invite;", Snort2),
        (r#"content:"a",nocase;"#, Snort3),
        (r#"http_uri; content:"a";"#, Snort3),
        (r#"content:"a"; service:ftp;"#, Snort3),
        (r#" content:"a"; metadata:ruleset community;"#, Snort3),
    ] {
        assert_eq!(rule(options).origin.dialect, dialect, "{options}");
    }
}

#[test]
fn the_dialect_decides_what_http_uri_belongs_to() {
    assert_layout(r#"content:"a"; http_uri; content:"b";"#, &[(HttpUri, "a"), (Payload, "b")]);
    assert_layout(r#"content:"a"; http_uri; content:"b"; service:http;"#, &[(Payload, "a"), (HttpUri, "b")]);
}

#[test]
fn the_older_spellings_of_http_buffers_leave_out_http2() {
    for options in [r#"content:"a"; http_uri;"#, r#"uricontent:"a";"#, r#"pcre:"/a/H";"#] {
        assert_eq!(rule(options).apps, [AppProto::Http], "{options}");
    }
    for options in [r#"http.uri; content:"a";"#, r#"http_uri; content:"a";"#] {
        assert_eq!(rule(options).apps, [AppProto::Http, AppProto::Http2], "{options}");
    }
}

#[test]
fn an_ambiguous_rule_among_snort3_rules_draws_a_warning() {
    let ambiguous = "alert tcp any any -> any any (content:\"a\"; http_uri; content:\"b\"; sid:2;)\n";
    assert!(RuleSet::from_text(ambiguous).warnings().is_empty());
    let set = RuleSet::from_text(format!("alert http (sid:1;)\n{ambiguous}"));
    assert_eq!(set.warnings()[0].location.line, 2);
}

#[test]
fn snort3_modifiers_equal_the_old_ones() {
    let new = rule(r#"content:"a,b", nocase, offset 1, depth 5; content:"c",distance 2,within 3,fast_pattern;"#);
    let old = rule(r#"content:"a,b"; nocase; offset:1; depth:5; content:"c"; distance:2; within:3; fast_pattern;"#);
    assert_eq!(new.searches, old.searches);
}

#[test]
fn snort3_rules_span_lines_and_hold_comments() {
    let rule = whole(
        "alert http\n(\n  msg:\"a; b # c\"; # why\n  /* not\n this; */\n  http_header:field x-id; /* nor this */\n  \
         content:\"1\";\n  service:http, pop3;\n  sid:7;\n) # end\n",
    );
    assert_eq!((rule.info.msg.as_str(), rule.info.sid), ("a; b # c", 7));
    assert_eq!(layout(&rule), [(HttpHeaderRaw, "1".into())]);
    assert!(matches!(rule.searches[0].transforms[..], [Transform::Capture(_)]));
    assert_eq!(rule.services, [AppProto::Http, AppProto::Http2]);
    assert_eq!(rule.named_services(), ["pop3"]);
}

#[test]
fn snort_counts_lengths_its_own_way() {
    let snort2 = rule("urilen:3<>5; metadata:service http;");
    let [Step::Length { test, .. }] = snort2.searches[0].steps[..] else { panic!() };
    assert_eq!((snort2.searches[0].buffer, test.min, test.max), (HttpUriRaw, 3, 5));

    let extra = |options| match rule(options).searches[0].steps[0] {
        Step::DataAt { extra, .. } => extra,
        _ => panic!(),
    };
    assert_eq!((extra("isdataat:1,relative;"), extra("isdataat:1,relative; service:ftp;")), (0, 1));
}

#[test]
fn a_rule_for_snort_gets_a_second_reading_only_if_suricata_could_match_more() {
    for (options, readings) in [
        ("urilen:6;", 2),
        (r#"content:"a"; isdataat:3,relative;"#, 2),
        (r#"content:!"a"; fast_pattern:only;"#, 2),
        (r#"content:"a"; fast_pattern:only;"#, 1),
        (r#"content:"a"; nocase; depth:4;"#, 1),
        (r#"sip_method:invite; content:"a"; isdataat:3,relative;"#, 1),
    ] {
        let set = RuleSet::from_text(with_options(&format!("{options} metadata:ruleset community;")));
        assert_eq!((set.rules().len(), set.with_approximations(&[]).rules().len()), (1, readings), "{options}");
    }
}

#[test]
fn the_splitter_keeps_a_packet_that_a_rule_for_snort_matches_only_in_suricata() {
    // To Snort neither flag may be set, and to Suricata not both.
    let set = RuleSet::from_text("alert tcp any any -> any any (flags:!AU; metadata:ruleset community; sid:1;)");
    let rules = HeaderRules::new(&set);
    assert_eq!((rules.len(), rules.demanding(Demand::Acks)), (1, vec![1]));
}

#[test]
fn suricatas_reading_can_be_preferred() {
    let folder = folder_with(&[("a.rules", &with_options("urilen:6; metadata:ruleset community;"))]);
    let config = Config { files: vec![folder.path().join("a.rules")], ..Config::default() };
    for (prefers_suricata, buffer) in [(false, HttpUriRaw), (true, HttpUri)] {
        let mut options = LoadOptions::default();
        options.prefers_suricata = prefers_suricata;
        assert_eq!(RuleSet::load_with(&config, options).unwrap().rules()[0].searches[0].buffer, buffer);
    }
}
