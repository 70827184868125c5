//! Placeholders such as `{socket}`.

use super::{Node, Read};

pub const SECRET: &str = "secret.";

/// The text in pieces, each with its name if it is a placeholder. `${name}` is someone else's.
pub fn pieces(mut text: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let is_in_a_name = |it: char| it.is_ascii_alphanumeric() || "._-".contains(it);
    let mut follows_a_dollar = false;
    std::iter::from_fn(move || {
        let name = text.strip_prefix('{').and_then(|rest| {
            let (name, tail) = rest.split_at(rest.find(|it| !is_in_a_name(it))?);
            (tail.starts_with('}') && name.starts_with(char::is_alphabetic)).then_some(name)
        });
        let name = name.filter(|_| !follows_a_dollar);
        let first = text.chars().next()?.len_utf8();
        let plain = || text[first..].find('{').map_or(text.len(), |it| first + it);
        let piece;
        (piece, text) = text.split_at(name.map_or_else(plain, |it| it.len() + 2));
        follows_a_dollar = piece.ends_with('$');
        Some((piece, name))
    })
}

pub fn names(text: &str) -> impl Iterator<Item = &str> {
    pieces(text).filter_map(|(_, name)| name)
}

/// For `text`, which `node` gives or names, and which goes into an object that is no Secret.
pub fn refuse_secrets(node: &Node, text: &str, object: &str) -> Read<()> {
    match names(text).find(|it| it.starts_with(SECRET)) {
        Some(name) => Err(node
            .mistake(format!("`{{{name}}}` would put a secret into {object}, where others can read it"))
            .help("a driver gets it with its calls: always with `command`, and otherwise if the class has `csi.storage.k8s.io/provisioner-secret-name: \"{secret}\"` and `-namespace: \"{namespace}\"`, and likewise for the other calls")),
        None => Ok(()),
    }
}
