//! Every way to read the next character of a text that may have been escaped, even repeatedly.
//!
//! Nothing says which encoder wrote a log, so the reading of each is tried, and the plain one too.

/// A request in JSON, which klog quotes, in a log that is JSON itself.
const DEEPEST: usize = 3;
pub(super) const OPENERS: &[u8] = b"\\%&+";
const LETTERS: &[u8] = b"abefnrtv0";
const CONTROLS: &[u8] = b"\x07\x08\x1b\x0c\n\r\t\x0b\0";
const ENTITIES: [(&str, u32); 6] = [
    ("amp", 38),
    ("lt", 60),
    ("gt", 62),
    ("quot", 34),
    ("apos", 39),
    ("nbsp", 160),
];

/// The bytes that are meant, and where their spelling ends.
pub(super) type Reading = (Vec<u8>, usize);

pub(super) fn opens_one(byte: u8) -> bool {
    OPENERS.contains(&byte)
}

pub(super) fn readings(text: &[u8], at: usize) -> Vec<Reading> {
    let depth = DEEPEST;
    Layer { text, depth }.read(at)
}

/// A text as it reads when up to `depth` rounds of escaping are undone.
#[derive(Clone, Copy)]
struct Layer<'a> {
    text: &'a [u8],
    depth: usize,
}

impl Layer<'_> {
    fn read(self, at: usize) -> Vec<Reading> {
        match self.text.get(at) {
            None => return Vec::new(),
            Some(&byte) if self.depth == 0 || !opens_one(byte) => {
                return vec![(vec![byte], at + 1)];
            }
            Some(_) => {}
        }
        // An escape's own punctuation may be escaped again. Its letters and digits never are.
        let depth = self.depth - 1;
        let outer = Self { depth, ..self };
        let mut all = outer.read(at);
        for index in 0..all.len() {
            let next = all[index].1;
            let more = match all[index].0[..] {
                [b'\\'] => outer.after_a_backslash(next),
                [b'%'] => meanings(outer.number(next, 16, 2)),
                [b'&'] => meanings(outer.entity(next)),
                [b'+'] => vec![(vec![b' '], next)],
                _ => continue,
            };
            all.extend(more);
        }
        all.sort();
        all.dedup();
        all
    }

    fn after_a_backslash(self, at: usize) -> Vec<Reading> {
        let letter = match self.text.get(at) {
            Some(letter) if letter.is_ascii_alphanumeric() => *letter,
            _ => return self.read(at),
        };
        let mut found = meanings(match letter {
            b'x' => Vec::from_iter(self.number(at + 1, 16, 2)),
            b'U' => Vec::from_iter(self.number(at + 1, 16, 8)),
            b'u' => self.code_point(at + 1),
            _ => Vec::from_iter(self.number(at, 8, 3)),
        });
        let control = LETTERS.iter().position(|it| *it == letter);
        found.extend(control.map(|it| (vec![CONTROLS[it]], at + 1)));
        found
    }

    /// What follows `\u`: four digits, a pair of surrogates, or Rust's braces.
    fn code_point(self, at: usize) -> Vec<(u32, usize)> {
        match self.number(at, 16, 4) {
            Some((high @ 0xd800..0xdc00, next)) => (self.past(b'\\', next))
                .filter_map(|it| self.number(it + 1, 16, 4))
                .map(|(low, end)| (0x10000 + ((high & 0x3ff) << 10 | low & 0x3ff), end))
                .collect(),
            Some(whole) => vec![whole],
            None => (self.past(b'{', at).flat_map(|it| self.until(b'}', it, 16))).collect(),
        }
    }

    fn entity(self, at: usize) -> Vec<(u32, usize)> {
        let named = (ENTITIES.iter()).filter(|it| self.text[at..].starts_with(it.0.as_bytes()));
        let named =
            named.flat_map(|(name, it)| self.past(b';', at + name.len()).map(|end| (*it, end)));
        let numbered = self.past(b'#', at).flat_map(|it| match self.text.get(it) {
            Some(b'x' | b'X') => self.until(b';', it + 1, 16),
            _ => self.until(b';', it, 10),
        });
        named.chain(numbered).collect()
    }

    /// Where each spelling of `byte` ends.
    fn past(self, byte: u8, at: usize) -> impl Iterator<Item = usize> {
        let readings = self.read(at).into_iter();
        readings.filter_map(move |(bytes, end)| (bytes == [byte]).then_some(end))
    }

    /// A number that `close` ends.
    fn until(self, close: u8, at: usize, radix: u32) -> Vec<(u32, usize)> {
        let longest = (1..8).map_while(|it| self.number(at, radix, it)).last();
        let closed = |(number, next)| self.past(close, next).map(move |end| (number, end));
        longest.into_iter().flat_map(closed).collect()
    }

    fn number(self, at: usize, radix: u32, digits: usize) -> Option<(u32, usize)> {
        let add = |sum: u32, it: &u8| Some(sum * radix + char::from(*it).to_digit(radix)?);
        let number = self.text.get(at..at + digits)?.iter().try_fold(0, add)?;
        Some((number, at + digits))
    }
}

/// `\xe4` is a byte to Go, and a character to Python.
fn meanings(numbers: impl IntoIterator<Item = (u32, usize)>) -> Vec<Reading> {
    let mut found = Vec::new();
    for (number, end) in numbers {
        found.extend(u8::try_from(number).map(|it| (vec![it], end)));
        found.extend(char::from_u32(number).map(|it| (it.to_string().into_bytes(), end)));
    }
    found
}
