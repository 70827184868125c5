//! The page and the story, from a recorded history.

use super::*;

const HOSTILE: &str = "</span><script>alert('\u{1b}[2K')</script>";

/// The recorded trial, as if it had failed at its end. A step and the violation have hostile text.
fn failed_in(out: &std::path::Path) -> Report {
    let history = include_str!("../../../../tests/histories/one-disk.jsonl")
        .replace(r#""plug: a""#, &serde_json::json!(HOSTILE).to_string());
    let mut violations = violation(HOSTILE, None);
    (violations[0].line, violations[0].t) = (unplug_line(&history), u64::MAX);
    let outcome = outcome("t", Verdict::Failed, None, violations);
    let path = out.join(outcome.history.as_ref().unwrap());
    save(&path, &history);
    report(vec![outcome.with_story(&path)])
}

fn unplug_line(history: &str) -> usize {
    let step = history.lines().find(|it| it.contains("unplug: a")).unwrap();
    let step: serde_json::Value = serde_json::from_str(step).unwrap();
    step["step"]["line"].as_u64().unwrap() as usize
}

#[test]
fn a_story_has_the_step_and_the_last_few_events() {
    let out = tempfile::tempdir().unwrap();
    let story = failed_in(out.path()).results.remove(0).story.unwrap();
    assert_eq!(story.step.as_deref(), Some("unplug: a"));
    insta::assert_snapshot!(story.events.join("\n"));
}

#[test]
fn the_page_has_a_lane_for_each_thing_and_foreign_text_stays_text() {
    let out = tempfile::tempdir().unwrap();
    let page = page_of(&failed_in(out.path()), out.path());
    let lanes = page
        .split("<b title=\"")
        .skip(1)
        .map(|it| it.split('"').next().unwrap());
    insta::assert_snapshot!(Vec::from_iter(lanes).join("\n"));
    assert!(page.contains("<i>&lt;/span&gt;&lt;script&gt;") && page.contains("class=violation"));
    assert!(!page.contains("<script") && !page.contains('\u{1b}'));
}
