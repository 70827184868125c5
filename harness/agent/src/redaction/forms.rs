//! Finds values in a text: as they are or encoded as a whole, with any of their characters escaped.
//!
//! A regular expression could say the same only at a size that a certificate would make too large.

use std::collections::BTreeSet;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};

use super::escapes::{OPENERS, opens_one, readings};

/// A form with fewer bytes turns up by chance, as `1` does in `node-1`.
const DISTINCT: usize = 4;
/// So many bytes of a value's start count as the value, since drivers and Kubernetes cut messages.
const START: usize = 12;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Form {
    bytes: Vec<u8>,
    /// How many of them must be there.
    least: usize,
    /// What may stand between two of them.
    fillers: &'static [u8],
}

#[derive(Clone)]
pub(super) struct Forms {
    all: Vec<Form>,
    /// The places in `all` of those that begin with each byte.
    by_byte: Vec<Vec<usize>>,
    /// Likewise for each pair of a text's bytes, which leaves few to try even among a bundle's lines.
    by_pair: Vec<Vec<usize>>,
}

impl Default for Forms {
    fn default() -> Self {
        Self {
            all: Vec::new(),
            by_byte: vec![Vec::new(); 1 << 8],
            by_pair: vec![Vec::new(); 1 << 16],
        }
    }
}

impl Forms {
    pub(super) fn add(&mut self, value: &[u8]) {
        let encoded = encoded(value.trim_ascii()).into_iter();
        let encoded = encoded.filter(|it| it.bytes.len() >= DISTINCT);
        for form in BTreeSet::from_iter(plain(value).into_iter().chain(encoded)) {
            let (first, index) = (usize::from(form.bytes[0]), self.all.len());
            let followers = match form.bytes.get(1) {
                Some(second) => [&[*second], OPENERS, form.fillers].concat(),
                None => (0..=u8::MAX).collect(),
            };
            for next in followers {
                self.by_pair[first << 8 | usize::from(next)].push(index);
            }
            self.by_byte[first].push(index);
            self.all.push(form);
        }
    }

    /// Those that may begin with `first`, where the text then has `next`.
    fn candidates(&self, first: u8, next: Option<&u8>) -> &[usize] {
        match next {
            Some(next) => &self.by_pair[(first as usize) << 8 | *next as usize],
            None => &self.by_byte[first as usize],
        }
    }

    /// In the order of their starts. They may overlap.
    pub(super) fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let (mut found, mut after_escapes) = (Vec::new(), BTreeSet::new());
        for (at, &byte) in text.iter().enumerate() {
            if !opens_one(byte) && self.candidates(byte, text.get(at + 1)).is_empty() {
                continue;
            }
            let mut furthest = None;
            for (bytes, next) in readings(text, at) {
                if next > at + 1 {
                    after_escapes.insert(next);
                }
                let stands_alone = |end: &usize| {
                    (after_escapes.contains(&at) || !goes_on(text[..at].iter().rev()))
                        && !goes_on(text[*end..].iter())
                };
                for index in self.candidates(bytes[0], bytes.get(1).or(text.get(next))) {
                    let form = &self.all[*index];
                    if form.bytes.starts_with(&bytes) {
                        let end = form.end(text, bytes.len(), next);
                        let is_distinct = form.bytes.len() >= DISTINCT;
                        furthest = furthest.max(end.filter(|it| is_distinct || stands_alone(it)));
                    }
                }
            }
            found.extend(furthest.map(|end| at..end));
        }
        found
    }
}

/// Whether these bytes continue a word or a name.
fn goes_on<'a>(mut bytes: impl Iterator<Item = &'a u8>) -> bool {
    let next = bytes.next();
    let next = match next {
        Some(b'-' | b'.' | b'_') => bytes.next(),
        _ => next,
    };
    next.is_some_and(u8::is_ascii_alphanumeric)
}

impl Form {
    /// Where it ends in a text that has its first `matched` bytes before `at`.
    fn end(&self, text: &[u8], matched: usize, at: usize) -> Option<usize> {
        let (mut best, mut open, mut seen) = ((matched, at), vec![(matched, at)], BTreeSet::new());
        while let Some((matched, at)) = open.pop() {
            let (rest, Some(&byte)) = (&self.bytes[matched..], text.get(at)) else {
                continue;
            };
            let is_choice = opens_one(byte) || self.fillers.contains(&byte);
            if rest.is_empty() || (is_choice && !seen.insert((matched, at))) {
                continue;
            }
            for (bytes, next) in readings(text, at) {
                if rest.starts_with(&bytes) {
                    open.push((matched + bytes.len(), next));
                    best = best.max((matched + bytes.len(), next));
                }
                if self.fillers.contains(&bytes[0]) {
                    open.push((matched, next));
                }
            }
        }
        (best.0 >= self.least).then_some(best.1)
    }
}

/// The value, and each of its lines, since a logger may put words of its own between them.
fn plain(value: &[u8]) -> Vec<Form> {
    let text = String::from_utf8_lossy(value);
    let lines = text.split(['\n', '\r']).map(str::trim);
    let lines = lines.filter(|it| it.len() >= DISTINCT || it.contains(char::is_alphanumeric));
    let whole = Some(value).filter(|it| !it.trim_ascii().is_empty());
    let form = |bytes: &[u8]| Form {
        bytes: bytes.to_vec(),
        least: bytes.len().min(START),
        // A shell, SQL and CSV write a quote with the help of more quotes.
        fillers: match bytes.iter().any(|it| b"'\"".contains(it)) {
            true => b"'\"",
            false => b"",
        },
    };
    lines.map(str::as_bytes).chain(whole).map(form).collect()
}

fn encoded(value: &[u8]) -> Vec<Form> {
    let (mut forms, start) = (Vec::new(), value.len().min(START));
    let spellings: [fn(&u8) -> String; 5] = [
        |it| format!("{it:02x}"),
        |it| format!("{it:02X}"),
        |it| format!("{it:#x}"),
        |it| format!("{it:#04x}"),
        u8::to_string,
    ];
    for spell in spellings {
        let spell = |bytes: &[u8]| String::from_iter(bytes.iter().map(spell));
        forms.push(Form {
            bytes: spell(value).into_bytes(),
            least: spell(&value[..start]).len(),
            fillers: b" ,:\r\n",
        });
    }
    // As in `Basic`, other bytes may come before it, and share a character with its first one.
    for before in 0..3_usize {
        let shifted = [&[0; 2][..before], value].concat();
        let first = (before * 8).div_ceil(6);
        for engine in [STANDARD, URL_SAFE] {
            forms.push(Form {
                bytes: engine.encode(&shifted).as_bytes()[first..].to_vec(),
                least: (((before + start) * 8 / 6).saturating_sub(first)).max(DISTINCT),
                fillers: b"\r\n",
            });
        }
    }
    forms
}
