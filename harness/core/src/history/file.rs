//! A history on disk: JSON Lines, a header and then one record a line.

use std::io::{self, BufRead, Read, Write};
use std::path::Path;

use plugfest_contract::Outcome;
use serde::{Deserialize, Serialize};

use super::event::{Event, Header, Record, VERSION};
use crate::document::{self, Unreadable, WrongFormat};
use crate::kind::Invariant;

const LONGEST_LINE: u64 = 16 << 20;

pub struct Writer<W>(pub W);

impl<W: Write> Writer<W> {
    /// Unbuffered, so that a killed run leaves all that it saw.
    pub fn append(&mut self, line: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(line)?;
        line.push(b'\n');
        self.0.write_all(&line)
    }
}

/// Streams a history. A line that cannot be read becomes a gap, and ends it.
pub fn read(path: &Path) -> Result<(Header, impl Iterator<Item = Record> + use<>), Unreadable> {
    let unreadable = |error| Unreadable::new(path, error);
    let mut file = document::open(path).map_err(unreadable)?;
    let mut next_line = move || {
        let mut line = String::new();
        let length = file.by_ref().take(LONGEST_LINE).read_line(&mut line);
        length
            .map(|length| (length > 0).then_some(line))
            .transpose()
    };
    let first = next_line().unwrap_or(Ok(String::new()));
    let header = header(&first.map_err(unreadable)?).map_err(|it| Unreadable::new(path, it))?;
    let lines = (2..).zip(std::iter::from_fn(next_line));
    let lines = lines.filter(|(_, line)| !line.as_ref().is_ok_and(|it| it.trim().is_empty()));
    let records = lines.scan(Some(0), |clock, (number, line)| {
        let t = (*clock)?;
        let record = line.and_then(|line| Ok(record(&line)?));
        *clock = record.as_ref().ok().map(|record| record.t);
        Some(record.unwrap_or_else(|error| {
            let reason = format!("line {number} of the history is cut off or damaged: {error}");
            Record {
                t,
                event: Event::Broken { reason },
            }
        }))
    });
    Ok((header, records))
}

/// Release 0.1.0 kept the number of a guest's error only at the end of its words.
fn record(line: &str) -> serde_json::Result<Record> {
    let mut record: Record = serde_json::from_str(line)?;
    if let Event::Io { report, .. } = &mut record.event
        && let Outcome::Failed { error, errno } = &mut report.outcome
        && let Some((_, number)) = error.rsplit_once("(os error ")
    {
        *errno = errno.or(number.trim_end_matches(')').parse().ok());
    }
    Ok(record)
}

/// Release 0.1.0 listed KubeVirt's bugs among the scenario's known failures, each with `words` to find it by.
/// It stored no sizes.
fn header(line: &str) -> Result<Header, WrongFormat> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Released {
        known_failures: Vec<Entry>,
    }
    #[derive(Deserialize)]
    struct Entry {
        words: Option<String>,
    }
    const WHAT: &str = "a trial's history";
    let mut header: Header = document::versioned(line, VERSION, WHAT)?;
    let released: Released = document::versioned(line, VERSION, WHAT)?;
    let mut entries = released.known_failures.into_iter();
    let has_words = |_: &mut _| entries.next().is_some_and(|it| it.words.is_some());
    let bugs = header.known_failures.extract_if(.., has_words);
    header.waived_bugs.extend(bugs.map(|it| it.why));
    if header.volumes.values().any(|it| it.bytes.is_none()) {
        let why = "release 0.1.0 recorded too little for it".to_owned();
        header.not_checked.insert(Invariant::AsRequested, why);
    }
    Ok(header)
}
