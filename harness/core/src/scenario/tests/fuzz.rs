//! Whatever a file holds, the answer is plans or a message, never a panic.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::{EVERYTHING, compile};

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "", "a", "vm", "p", "held", "0", "-1", "1e999", "99999999999999999999", "null", "true", "[]",
    "{}", "[a, a]", "{a: b}", "{[a]: b}", "é", "''", "&x a", "*x", "!!binary", "<<", "? ", "- ",
    ": ", "\n", "\t", "---", "|", "#", "plug", "repeat", "parallel", "volume", "node",
];

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 256,
        ..crate::seeded()
    }
}

fn is_answered(bytes: impl AsRef<[u8]>) -> bool {
    match compile(bytes) {
        Ok(plans) => !plans.is_empty() && plans.iter().all(|it| !it.steps.is_empty()),
        Err(mistake) => mistake.to_string().contains("--> file.yaml"),
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn random_bytes_are_answered(bytes: Vec<u8>) {
        prop_assert!(is_answered(bytes));
    }

    #[test]
    fn random_yaml_is_answered(pieces in prop::collection::vec(select(PIECES), 0..30)) {
        prop_assert!(is_answered(pieces.concat()));
    }

    #[test]
    fn a_file_with_a_byte_changed_or_cut_off_is_answered(at: Index, byte: u8) {
        let mut bytes = EVERYTHING.as_bytes().to_vec();
        let at = at.index(bytes.len());
        bytes[at] = byte;
        prop_assert!(is_answered(&bytes) && is_answered(&bytes[..at]));
    }

    #[test]
    fn a_file_with_a_word_replaced_is_answered(at: Index, piece in select(PIECES)) {
        let is_gap = |it: char| " \n:,[]{}".contains(it);
        let words: Vec<_> = EVERYTHING.split(is_gap).filter(|it| !it.is_empty()).collect();
        let word = at.get(&words);
        let start = word.as_ptr().addr() - EVERYTHING.as_ptr().addr();
        let mut text = EVERYTHING.to_owned();
        text.replace_range(start..start + word.len(), piece);
        prop_assert!(is_answered(text));
    }

    #[test]
    fn a_file_with_two_lines_swapped_is_answered(one: Index, other: Index) {
        let mut lines: Vec<_> = EVERYTHING.lines().collect();
        let count = lines.len();
        lines.swap(one.index(count), other.index(count));
        prop_assert!(is_answered(lines.join("\n")));
    }
}
