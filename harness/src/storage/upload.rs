//! Brings a user's program to a node.

use std::path::{Path, PathBuf};

use base64::Engine;

use crate::cluster::{LIBRARIES, libraries_of};
use crate::error::{Doing, Result};
use crate::probe::{Probe, Request, digest_of, on_the_node};
use crate::progress::activity;

const PIECE: usize = 1 << 20;

/// Returns the start of a command line that runs it there. What the node lacks goes into `folder`.
pub async fn upload(probe: &Probe, program: &Path, folder: &Path) -> Result<Vec<String>> {
    let _activity = activity(format!("copying {} to {}", program.display(), probe.node));
    let shown = |path: &Path| path.display().to_string();
    let libraries = libraries_of(program)?;
    let mut has_libraries = true;
    for library in libraries.values() {
        has_libraries = has_libraries && has(probe, library, library).await?;
    }
    if has_libraries && has(probe, program, program).await? {
        return Ok(vec![shown(program)]);
    }
    // Only UTF-8 can be sent to a probe.
    let under = |path: &Path| -> PathBuf { folder.join(shown(path).trim_start_matches('/')) };
    let mut argv = Vec::new();
    for (place, library) in libraries.iter().filter(|_| !has_libraries) {
        copy(probe, library, &under(place)).await?;
        if !place.starts_with(LIBRARIES) {
            let folder = shown(&under(Path::new(LIBRARIES)));
            argv = vec![shown(&under(place)), "--library-path".to_owned(), folder];
        }
    }
    copy(probe, program, &under(program)).await?;
    argv.push(shown(&under(program)));
    Ok(argv)
}

async fn has(probe: &Probe, file: &Path, place: &Path) -> Result<bool> {
    if place.to_str().is_none() {
        return Ok(false);
    }
    let there: Option<String> = probe.ask(Request::Digest(on_the_node(place))).await?;
    Ok(there.is_some() && there == digest_of(file))
}

async fn copy(probe: &Probe, file: &Path, place: &Path) -> Result {
    // Nodes may share the folder.
    if has(probe, file, place).await? {
        return Ok(());
    }
    let bytes = std::fs::read(file).doing(format!("read {}", file.display()))?;
    let pieces = bytes.chunks(PIECE).map(|piece| Request::Append {
        path: on_the_node(place),
        base64: base64::engine::general_purpose::STANDARD.encode(piece),
    });
    probe.run([Request::Remove(on_the_node(place))]).await?;
    probe.run(pieces).await
}
