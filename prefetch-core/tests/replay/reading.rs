//! What the reader tolerates, and what it says of the rest.

use prefetch_core::trace::Trace;

const HEAD: &str = r#"{"op":"trace","version":1}
{"op":"alloc","id":1,"bytes":8}
"#;
const ALLOC: &str = r#"{"op":"alloc","id":2,"bytes":100,"note":"é","sizes":[-1.5e3,true]}"#;

fn peak(text: impl AsRef<[u8]>) -> u64 {
    Trace::read(text.as_ref()).unwrap().peak_live_bytes()
}

/// The message for a trace whose third line is `line`.
fn complaint(line: &str) -> String {
    let error = Trace::read(format!("{HEAD}{line}\n").as_bytes()).unwrap_err();
    assert_eq!(error.line(), Some(3));
    error.to_string()
}

#[test]
fn blank_lines_a_byte_order_mark_and_crlf_are_tolerated() {
    assert_eq!(peak(format!("\u{feff}{HEAD}\n \t\n{ALLOC}\n\n").replace('\n', "\r\n")), 108);
}

#[test]
fn an_empty_file_is_not_taken_for_a_job_that_moves_nothing() {
    assert!(Trace::read(&b" \n"[..]).unwrap_err().to_string().contains("no trace"));
}

#[test]
fn a_last_line_counts_only_if_it_is_complete() {
    let text = format!("{HEAD}{ALLOC}").into_bytes();
    assert_eq!(peak(&text), 108);
    for end in HEAD.len()..text.len() {
        assert_eq!(peak(&text[..end]), 8, "cut after {end} bytes");
    }
}

#[test]
fn unknown_ops_and_fields_are_skipped() {
    let unknown = r#"{"op":"spill","id":"x","read":7}
{"op":"launch","read":[{"id":1,"hue":[]}],"write":null,"bytes":"many"}
"#;
    assert_eq!(peak(format!("{HEAD}{unknown}{ALLOC}")), 108);
}

#[test]
fn the_peak_counts_what_is_live_at_once() {
    assert_eq!(peak(format!("{HEAD}{}\n{ALLOC}", r#"{"op":"free","id":1}"#)), 100);
}

#[test]
fn an_error_names_its_line_and_its_cause() {
    for (line, cause) in [
        (r#"{"op":"alloc","#, "not valid JSON"),
        ("[1]", "a line must be an object, but is [1]"),
        ("{}", "`op` is missing"),
        (r#"{"op":"trace","version":2}"#, "has version 2, but this build reads version 1"),
        (r#"{"op":"alloc","id":2}"#, "`bytes` is missing"),
        (r#"{"op":"alloc","id":2,"bytes":-1}"#, "`bytes` must be a whole number"),
        (r#"{"op":"alloc","id":2,"bytes":18446744073709551616}"#, "`bytes` must be a whole number"),
        (r#"{"op":"alloc","id":2,"bytes":1,"on":"disk"}"#, r#"but is "disk""#),
        (r#"{"op":"alloc","id":1,"bytes":1}"#, "repeated id 1"),
        (r#"{"op":"free","id":7}"#, "unknown id 7"),
        (r#"{"op":"launch","write":[7]}"#, "unknown id 7"),
        (r#"{"op":"launch","read":1}"#, "`read` must be a list"),
        (r#"{"op":"launch","read":["1"]}"#, "an entry of `read` must be an id or a range"),
        (r#"{"op":"launch","read":[{"id":1,"offset":4,"bytes":5}]}"#, "outside buffer 1"),
        (r#"{"op":"launch","read":[{"id":1,"offset":18446744073709551615,"bytes":2}]}"#, "outside"),
    ] {
        let message = complaint(line);
        assert!(message.starts_with("line 3: ") && message.contains(cause), "{message}");
    }
}

#[test]
fn a_freed_id_can_be_neither_used_nor_allocated() {
    for line in [r#"{"op":"launch","read":[1]}"#, r#"{"op":"alloc","id":1,"bytes":8}"#] {
        let text = format!("{HEAD}{}\n\n{line}", r#"{"op":"free","id":1}"#);
        assert_eq!(Trace::read(text.as_bytes()).unwrap_err().line(), Some(5));
    }
}

#[test]
fn the_limits_on_length_and_nesting_are_exact() {
    let padded = |bytes: usize| format!("{ALLOC}{}", " ".repeat(bytes - ALLOC.len()));
    assert_eq!(peak(padded(16 << 20) + "\r\n"), 100);
    assert!(complaint(&padded((16 << 20) + 1)).contains("longer than the limit of 16"));

    let nested = |lists| format!(r#"{{"op":"x","y":{}{}}}"#, "[".repeat(lists), "]".repeat(lists));
    assert_eq!(peak(nested(126)), 0);
    assert!(complaint(&nested(127)).contains("deeper than the limit of 127"));
}

#[test]
fn errors_name_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("job.jsonl");
    let named = |rest: &str| format!("{}: {rest}", path.display());
    assert!(Trace::open(&path).unwrap_err().to_string().starts_with(&named("")));

    std::fs::write(&path, format!("{HEAD}oops\n")).unwrap();
    assert!(Trace::open(&path).unwrap_err().to_string().starts_with(&named("line 3: ")));

    std::fs::write(&path, format!("{HEAD}{}", r#"{"op":"launch","read":[1]}"#)).unwrap();
    let error = Trace::open(&path).unwrap().replay(7, Default::default()).unwrap_err();
    assert!(error.to_string().starts_with(&named("line 3: the launch needs 8")), "{error}");
}
