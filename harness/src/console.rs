//! Lines for the user. Unlike `println!`, these survive a reader that has gone, such as `head`.

use std::fmt::Display;
use std::io::{Write, stderr, stdout};

pub fn say(text: impl Display) {
    let _ = writeln!(stdout(), "{text}");
}

/// What is going on, apart from the results.
pub fn mention(text: impl Display) {
    let _ = writeln!(stderr(), "{}", harmless(&text.to_string()));
}

pub fn warn(text: impl Display) {
    mention(format_args!("warning: {text}"));
}

pub fn complain(text: impl Display) {
    mention(format_args!("error: {text}"));
}

/// Text from files, events and drivers must not be able to move the cursor or hide a verdict.
pub fn harmless(text: &str) -> String {
    let is_harmful = |it: char| {
        (it.is_control() && it != '\n' && it != '\t')
            || matches!(it, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars()
        .map(|it| {
            if is_harmful(it) {
                it.escape_default().to_string()
            } else {
                it.to_string()
            }
        })
        .collect()
}
