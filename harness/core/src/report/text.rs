//! Words that the terminal and the Markdown share, and making foreign text safe for each.

use super::Driver;
use crate::invariant::Evidence;

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Text from files, events and drivers must not be able to move the cursor or hide a verdict.
pub fn harmless(text: &str) -> String {
    let is_harmful = |it: char| {
        (it.is_control() && it != '\n' && it != '\t')
            || matches!(it, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let shown = |it: char| match is_harmful(it) {
        true => it.escape_default().to_string(),
        false => it.to_string(),
    };
    text.chars().map(shown).collect()
}

/// With a line break, a driver's message could pass for a line of ours.
pub fn one_line(text: &str) -> String {
    harmless(text).replace(['\n', '\u{2028}', '\u{2029}'], "\\n")
}

/// A Markdown code span, which is the one place where nothing is a link, a tag or a mention.
pub fn code(text: &str) -> String {
    let text = one_line(text);
    let longest = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest + 1);
    match longest > 0 || text.is_empty() {
        true => format!("{fence} {text} {fence}"),
        false => format!("{fence}{text}{fence}"),
    }
}

/// A sentence for Markdown: as it is where no character of it can mean anything, and else as code.
pub fn prose(text: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || " ,;'-".contains(it);
    match text.starts_with(char::is_alphanumeric) && text.replace(": ", " ").chars().all(is_plain) {
        true => text.to_owned(),
        false => code(text),
    }
}

pub fn call(it: &Evidence) -> String {
    let node = match it.node.as_str() {
        "" => String::new(),
        node => format!(" on {node}"),
    };
    let answer = it.code.map(|code| format!(": {code}")).unwrap_or_default();
    let message = match it.message.as_str() {
        "" => String::new(),
        message => format!(" ({message})"),
    };
    let (seconds, method, volume) = (it.t as f64 / 1000.0, it.method, &it.volume);
    one_line(&format!(
        "{seconds:.1}s {method} of {volume}{node}{answer}{message}"
    ))
}

pub fn driver(driver: Option<&Driver>) -> String {
    match driver {
        Some(it) if it.version.is_empty() => format!("{} (version unknown)", it.name),
        Some(it) => format!("{} {}", it.name, it.version),
        None => "none started".to_owned(),
    }
}
