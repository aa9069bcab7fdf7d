//! `weir rules`.

use std::fs;

use serde_json::{Value, json};
use weir_tests::{run, scratch, weir, weir_in};

const FAULTY: &str = r#"alert http any any -> any any (http.urii; content:"a"; sid:1;)
alert tcp any any -> any any (pcre:"/a(/"; sid:2;)
alert tcp any any -> any 21 (content:"a",nocase; sid:3;)
"#;

#[test]
fn check_points_at_faults_and_counts_them() {
    let dir = scratch();
    fs::write(dir.path().join("a.rules"), FAULTY).unwrap();
    let check = |more: &[&str]| {
        let output = weir_in(&dir, "rules check -S a.rules").args(more).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stdout).unwrap()
    };

    let text = check(&[]);
    let lines: Vec<&str> = text.lines().collect();
    assert_eq!(lines[0], "error: a.rules:1:32: unknown keyword `http.urii`; did you mean `http.uri`? (sid 1)");
    assert_eq!(lines[1].find("http.urii"), lines[2].find('^'));
    assert!(lines[3].starts_with("error: a.rules:2:31: pcre: "), "{text}");

    let report: Value = serde_json::from_str(&check(&["--json"])).unwrap();
    assert_eq!((&report["loaded"], &report["failed"]), (&json!(1), &json!(2)));
    assert_eq!(report["dialects"], json!({"snort3": 1}));
    assert_eq!(report["causes"], json!({"pattern": 1, "unknown_keyword": 1}));
}

#[test]
fn check_fails_on_a_warning_only_when_strict() {
    let dir = scratch();
    let file = dir.path().join("a.rules");
    fs::write(&file, "alert ip any any -> any any (sid:1;)\n".repeat(2)).unwrap();
    let status =
        |more: &[&str]| weir().args(["rules", "check", "-S"]).arg(&file).args(more).output().unwrap().status.code();
    assert_eq!((status(&[]), status(&["--strict"])), (Some(0), Some(1)));
}

#[test]
fn prune_writes_the_kept_rules_and_lists_the_rest() {
    let dir = scratch();
    let (kept, removed) =
        ("alert smtp any any -> any any (sid:1;)\n", "alert http any any -> any any (msg:\"web\x1b\"; sid:2;)\n");
    fs::write(dir.path().join("all.rules"), [kept, removed].concat()).unwrap();
    let prune = |output| weir_in(&dir, &format!("rules prune -S all.rules --services mail -o {output}"));

    assert_eq!(prune("mail.rules").output().unwrap().stdout, b"1:2\tfor no service in use\tweb\\u{1b}\n");
    assert_eq!(fs::read_to_string(dir.path().join("mail.rules")).unwrap(), kept);
    run(&mut prune("./all.rules")).failure(1, &["is one of the inputs"]);
}
