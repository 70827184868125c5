//! The driver's secrets, and keeping them out of all that is shown or saved.

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;

const BLANK: &str = "[secret]";
/// A shorter line of a secret that has several, such as a lone bracket, gives nothing away.
const SHORTEST_LINE: usize = 8;

#[derive(Clone, Default)]
pub struct Secrets {
    values: BTreeMap<String, String>,
    /// The ways in which a program may print them, longest first.
    forms: Vec<String>,
}

impl Secrets {
    pub fn new(values: BTreeMap<String, String>) -> Self {
        let mut forms = Vec::new();
        for value in values.values() {
            let quoted = serde_json::Value::from(value.as_str()).to_string();
            let quoted = quoted[1..quoted.len() - 1].to_owned();
            // Go's JSON escapes these too.
            let by_go = (quoted.replace('&', "\\u0026"))
                .replace('<', "\\u003c")
                .replace('>', "\\u003e");
            let in_a_url = value.bytes().map(|it| match it {
                _ if it.is_ascii_alphanumeric() || b"-._~".contains(&it) => {
                    char::from(it).to_string()
                }
                _ => format!("%{it:02X}"),
            });
            let encoded = base64::engine::general_purpose::STANDARD.encode(value);
            forms.extend([value.clone(), quoted, by_go, in_a_url.collect(), encoded]);
            let lines = value.lines().map(str::trim);
            forms.extend(
                lines
                    .filter(|it| it.len() >= SHORTEST_LINE)
                    .map(str::to_owned),
            );
        }
        forms.retain(|it| !it.is_empty());
        forms.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        forms.dedup();
        Self { values, forms }
    }

    pub fn values(&self) -> &BTreeMap<String, String> {
        &self.values
    }

    pub fn blank(&self, text: &str) -> String {
        (self.forms.iter()).fold(text.to_owned(), |text, form| text.replace(form, BLANK))
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.values.keys()).finish()
    }
}
