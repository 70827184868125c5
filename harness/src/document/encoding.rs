//! A file's bytes as text, however an editor saved it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::{Diagnostic, Mistake};
use crate::error::{Error, Result};

const LARGEST_FILE: usize = 1 << 20;

/// No more than it takes to see that the file is too large.
pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    (File::open(path).and_then(|it| it.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes)))
        .map_err(|error| unreadable(path, &error))?;
    Ok(bytes)
}

pub fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::Usage(format!("cannot read {}: {error}", path.display()))
}

pub fn decode(label: &str, bytes: &[u8]) -> Result<String, Diagnostic> {
    let text = match bytes.len() > LARGEST_FILE {
        true => Err("the file passes the limit of 1 MiB"),
        false => to_text(bytes),
    };
    text.map_err(|cause| Diagnostic::new(label, "", Mistake::new(Default::default(), cause)))
}

pub fn to_text(bytes: &[u8]) -> Result<String, &'static str> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks();
        let units: Vec<_> = pairs.iter().copied().map(unit).collect();
        String::from_utf16(&units).ok().filter(|_| odd.is_empty())
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [_, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, _, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes.to_vec()).ok(),
    };
    // UTF-32 reads as UTF-16 with a NUL after each letter.
    let text = text.filter(|it| !it.contains('\0'));
    let text = text.ok_or("the file is not UTF-8 or UTF-16 text: save it as UTF-8")?;
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}
