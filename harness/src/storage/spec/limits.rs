//! The lists of a driver file that multiply the work: an entry names a file to read, or a placeholder
//! that every text is searched for.

use crate::document::{Fields, Node, Read};

const MOST_ENTRIES: [(&str, usize); 4] = [
    ("storageClasses", 64),
    ("backends", 64),
    ("secrets", 256),
    ("manifests", 256),
];
/// Of all backends together.
const MOST_PORTS: usize = 256;

pub(super) fn check(fields: &Fields) -> Read<()> {
    let within = |node: &Node, count: usize, most: usize, what: &str| match count > most {
        true => Err(node.mistake(format!("the file passes the limit of {most} {what}"))),
        false => Ok(()),
    };
    for (key, most) in MOST_ENTRIES {
        fields.maybe(key, |it| {
            let count = match key {
                "backends" | "secrets" => it.entries().map_or(0, <[_]>::len),
                _ => it.items().len(),
            };
            within(it, count, most, &format!("entries in `{key}`"))
        })?;
    }
    fields.maybe("backends", |backends| {
        let ports = (backends.entries()?.iter()).filter_map(|(_, it)| it.get("ports"));
        let count = ports.flat_map(Node::items).count();
        within(backends, count, MOST_PORTS, "ports")
    })?;
    Ok(())
}
