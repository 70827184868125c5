//! Keeps secret values out of a text, however they are spelled there.

mod escapes;
mod forms;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use self::forms::Forms;
use crate::system::lock;

const BLANK: &str = "[secret]";

/// Its clones share what any of them learns.
#[derive(Clone, Default)]
pub struct Redactor(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    values: BTreeSet<Vec<u8>>,
    /// Nothing while there is no value.
    forms: Option<Arc<Forms>>,
}

impl Redactor {
    /// It is blanked from now on.
    pub fn learn(&self, value: impl AsRef<[u8]>) {
        let known = &mut *lock(&self.0);
        if known.values.insert(value.as_ref().to_vec()) {
            Arc::make_mut(known.forms.get_or_insert_default()).add(value.as_ref());
        }
    }

    pub fn blank(&self, text: &str) -> String {
        let Some(forms) = lock(&self.0).forms.clone() else {
            return text.to_owned();
        };
        // A message may be blanked again as part of another, and a value may be `secret`.
        let blanks: Vec<_> = text.match_indices(BLANK).map(|it| it.0).collect();
        let (mut blanked, mut done) = (String::new(), 0);
        for found in forms.find(text.as_bytes()) {
            let blank = blanks[..blanks.partition_point(|it| *it <= found.start)].last();
            if blank.is_some_and(|it| found.end <= it + BLANK.len()) {
                continue;
            }
            let start = text.floor_char_boundary(found.start);
            if start >= done {
                blanked += &text[done..start];
                blanked += BLANK;
            }
            done = done.max(text.ceil_char_boundary(found.end));
        }
        blanked + &text[done..]
    }
}
