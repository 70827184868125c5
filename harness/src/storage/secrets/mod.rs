//! The driver's secrets, and keeping them out of all that is shown or saved.

mod escapes;
mod forms;
mod named;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Mutex};

use self::forms::Forms;
pub use self::named::Reference;
use crate::excerpt::left_out;
use crate::history::Event;
use crate::system::{last_lines, lock};

const BLANK: &str = "[secret]";

/// Its clones share what any of them learns.
#[derive(Clone, Default)]
pub struct Secrets {
    /// Those of the driver file.
    values: BTreeMap<String, String>,
    known: Arc<Mutex<Known>>,
}

#[derive(Default)]
struct Known {
    values: BTreeSet<Vec<u8>>,
    /// Nothing while there is no value.
    forms: Option<Arc<Forms>>,
    /// Whether each Secret that the driver gets could be read.
    is_read: BTreeMap<Reference, bool>,
}

impl Secrets {
    pub fn new(values: BTreeMap<String, String>) -> Self {
        let known = Arc::default();
        let secrets = Self { values, known };
        secrets.values.values().for_each(|it| secrets.learn(it));
        secrets
    }

    pub fn values(&self) -> &BTreeMap<String, String> {
        &self.values
    }

    /// It is blanked from now on.
    pub fn learn(&self, value: impl AsRef<[u8]>) {
        let known = &mut *lock(&self.known);
        if known.values.insert(value.as_ref().to_vec()) {
            Arc::make_mut(known.forms.get_or_insert_default()).add(value.as_ref());
        }
    }

    pub fn blank(&self, text: &str) -> String {
        let Some(forms) = lock(&self.known).forms.clone() else {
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

    /// For a log, or other words of the driver's: none are kept while one of its values is unknown.
    pub fn blank_or_withhold(&self, text: &str) -> String {
        let unread = (lock(&self.known).is_read.iter())
            .find_map(|(reference, is_read)| (!is_read).then(|| reference.clone()));
        match unread.filter(|_| !text.is_empty()) {
            Some(it) => left_out(format_args!("all of this, since {it} cannot be read")),
            None => self.blank(text),
        }
    }

    /// What an error shows of a log. It is blanked first, so that the cut splits no value.
    pub fn excerpt(&self, log: &str) -> String {
        last_lines(&self.blank_or_withhold(log))
    }

    /// Only free text is changed, and none whose words are judged, so no value decides a verdict.
    pub fn blank_event(&self, event: &mut Event) {
        match event {
            // These are by the subject, which gets neither the secrets nor the driver's answers.
            Event::ApiEvent(it) if it.kind == "VirtualMachineInstance" => {}
            Event::Answer(_) | Event::Attachment(_) => {
                event.edit_messages(|it| self.blank_or_withhold(it))
            }
            Event::ApiEvent(it) if it.warning => it.message = self.blank_or_withhold(&it.message),
            _ => event.edit_messages(|it| self.blank(it)),
        }
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.values.keys()).finish()
    }
}
