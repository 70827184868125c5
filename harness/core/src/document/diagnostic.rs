//! A mistake in a file, shown with its line.

use std::fmt;

/// The longest part of a line that is shown.
const WIDTH: usize = 120;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// From 1; 0 where the mistake is in no one place.
    pub line: usize,
    pub column: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mistake {
    pub at: Position,
    pub cause: String,
    pub help: Option<String>,
    /// Stands in for a cause that quotes the file, where the file may hold secrets.
    unquoted: Option<String>,
}

impl Mistake {
    pub fn new(at: Position, cause: impl Into<String>) -> Self {
        let cause = cause.into();
        let (help, unquoted) = (None, None);
        Self {
            at,
            cause,
            help,
            unquoted,
        }
    }

    /// Each cause that quotes text from the file needs one.
    pub fn unquoted(mut self, cause: impl Into<String>) -> Self {
        self.unquoted = Some(cause.into());
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    pub fn unknown(at: Position, kind: &str, name: &str, known: &[impl AsRef<str>]) -> Self {
        Self::new(at, format!("unknown {kind} `{name:.WIDTH$}`"))
            .unquoted(format!("unknown {kind}"))
            .help(suggestion(kind, name, known))
    }
}

/// The nearest known name, or else all of them.
pub fn suggestion(kind: &str, name: &str, known: &[impl AsRef<str>]) -> String {
    let known: Vec<_> = known.iter().map(AsRef::as_ref).collect();
    let name: String = name.to_lowercase().chars().take(WIDTH).collect();
    let distance = |other: &&str| strsim::osa_distance(&name, &other.to_lowercase());
    let is_near = |other: &&str| {
        let length = other.len().max(name.len());
        // The lengths rule out a long word at little cost. One letter is no misspelling of another.
        other.chars().count().abs_diff(name.chars().count()) <= length.div_ceil(3)
            && distance(other) <= length.div_ceil(3)
            && distance(other) < length
    };
    match known.iter().copied().filter(is_near).min_by_key(distance) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if known.is_empty() => format!("there is no {kind} at this point"),
        None => format!("expected one of: {}", known.join(", ")),
    }
}

#[derive(Clone, Debug)]
pub struct Diagnostic {
    file: String,
    mistake: Box<Mistake>,
    line: Option<String>,
}

impl Diagnostic {
    pub fn new(file: &str, text: &str, mistake: Mistake) -> Self {
        let line = (mistake.at.line.checked_sub(1)).and_then(|index| text.lines().nth(index));
        Self {
            file: file.to_owned(),
            line: line.map(printable),
            mistake: Box::new(mistake),
        }
    }

    /// For a file that may hold secrets: it shows no line, and quotes nothing but a key.
    pub fn without_values(file: &str, text: &str, mut mistake: Mistake) -> Self {
        let Position { line, column } = mistake.at;
        let line = (line.checked_sub(1)).and_then(|index| text.lines().nth(index));
        let rest = line
            .unwrap_or_default()
            .chars()
            .skip(column.saturating_sub(1));
        let mut after = rest.skip_while(char::is_ascii_alphabetic);
        let is_at_a_key = after.next() == Some(':') && after.next().is_none_or(|it| it == ' ');
        if let Some(cause) = mistake.unquoted.take().filter(|_| !is_at_a_key) {
            mistake.cause = cause;
        }
        Self::new(file, "", mistake)
    }

    /// As a mistake at the place in another file that names this one.
    pub fn named_at(self, at: Position) -> Mistake {
        let Position { line, column } = self.mistake.at;
        let cause = format!("in {}:{line}:{column}: {}", self.file, self.mistake.cause);
        Mistake {
            help: self.mistake.help,
            ..Mistake::new(at, cause)
        }
    }

    pub fn at(&self) -> Position {
        self.mistake.at
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Position { line, column } = self.mistake.at;
        let (cause, file) = (printable(&self.mistake.cause), printable(&self.file));
        write!(f, "{cause}\n  --> {file}")?;
        if line > 0 {
            write!(f, ":{line}:{column}")?;
        }
        if let Some(text) = &self.line {
            let before = column.saturating_sub(1);
            let excess = text.chars().count().saturating_sub(WIDTH);
            let skipped = before.saturating_sub(WIDTH / 2).min(excess);
            let text: String = text.chars().skip(skipped).take(WIDTH).collect();
            let caret = " ".repeat(before - skipped);
            write!(f, "\n{line:>5} | {text}\n      | {caret}^")?;
        }
        match &self.mistake.help {
            Some(help) => write!(f, "\n  help: {}", printable(help)),
            None => Ok(()),
        }
    }
}

/// One character for each, so that the caret stays in place and a file cannot steer the terminal.
fn printable(text: &str) -> String {
    (text.replace(['\t', '\n'], " ")).replace(char::is_control, "\u{fffd}")
}
