//! Histories on disk.

use rstest::rstest;
use serde_json::{from_value, json};
use tempfile::NamedTempFile;

use super::builder::{History, unplugged};
use crate::document::Unreadable;
use crate::history::{Record, Writer, read};
use crate::invariant::Verdict;
use crate::invariant::{Judge, Judgement};

fn text(history: &History) -> String {
    let lines = std::iter::once(history.header.clone()).chain(history.records());
    lines.map(|line| format!("{line}\n")).collect()
}

fn healthy() -> String {
    text(&unplugged().end())
}

fn check(bytes: impl AsRef<[u8]>) -> Result<Judgement, Unreadable> {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let (header, records) = read(file.path())?;
    let mut judge = Judge::new(header);
    records.for_each(|record| judge.see(&record));
    Ok(judge.judgement())
}

#[test]
fn a_history_that_is_written_and_read_is_judged_as_it_was_live() {
    let history = unplugged().attachment().end();
    let file = NamedTempFile::new().unwrap();
    let header: crate::history::Header = from_value(history.header.clone()).unwrap();
    let mut writer = Writer(file.as_file());
    writer.append(&header).unwrap();
    for record in history.records() {
        writer
            .append(&from_value::<Record>(record).unwrap())
            .unwrap();
    }
    let judgement = check(std::fs::read(&file).unwrap()).unwrap();
    assert_eq!(judgement.verdict, Verdict::Failed);
    assert_eq!(judgement, history.judgement());
}

#[rstest]
#[case::crlf(healthy().replace('\n', "\r\n"))]
#[case::bom(format!("\u{feff}{}", healthy()))]
#[case::blank_lines(healthy().replace('\n', "\n\n"))]
#[case::no_last_newline(healthy().trim_end().to_owned())]
#[case::added_fields(healthy().replace("\"t\":", "\"new\":1,\"t\":").replace("\"version\":", "\"new\":1,\"version\":"))]
fn a_history_passes_however_it_was_saved(#[case] text: String) {
    assert_eq!(check(text).unwrap().verdict, Verdict::Passed);
}

#[test]
fn a_history_that_is_cut_off_anywhere_is_inconclusive() {
    let text = healthy();
    for (end, _) in text.trim_end().match_indices('\n') {
        for (cut, why) in [
            (end, "ends before the trial"),
            (end + 5, "cut off or damaged"),
        ] {
            let judgement = check(&text[..cut]).unwrap();
            assert_eq!(judgement.verdict, Verdict::Inconclusive);
            assert!(judgement.reason.unwrap().contains(why));
        }
    }
}

#[test]
fn a_violation_before_the_cut_still_fails() {
    let text = text(&unplugged().attachment().rest().clean_up());
    let judgement = check(&text[..text.len() - 5]).unwrap();
    assert_eq!(judgement.verdict, Verdict::Failed);
}

#[rstest]
#[case::not_json(b"no")]
#[case::zeros(b"\0\0\0")]
#[case::not_utf8(b"\xff")]
#[case::unknown_record(br#"{"t": 1, "novelty": {}}"#)]
#[case::missing_field(br#"{"t": 1, "step": {}}"#)]
fn a_damaged_line_is_a_gap_and_is_named(#[case] line: &[u8]) {
    let text = healthy();
    let mut lines: Vec<_> = text.lines().map(str::as_bytes).collect();
    lines[4] = line;
    let judgement = check(lines.join(&b'\n')).unwrap();
    assert_eq!(judgement.verdict, Verdict::Inconclusive);
    let reason = judgement.reason.unwrap();
    assert!(reason.starts_with("line 5 of the history"));
}

#[rstest]
#[case::empty(String::new(), "is not a trial's history")]
#[case::half_a_header(healthy()[..40].to_owned(), "is not a trial's history")]
#[case::a_report(json!({"version": 1, "results": []}).to_string(), "is not a trial's history")]
#[case::newer(json!({"version": 2}).to_string(), "format version 2 needs a newer plugfest")]
fn a_file_without_a_usable_header_is_refused(#[case] text: String, #[case] why: &str) {
    let error = check(text).unwrap_err();
    assert!(error.to_string().contains(why), "{error}");
}
