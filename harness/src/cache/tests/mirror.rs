//! A channel on loopback that plays a script of replies.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use zip::write::SimpleFileOptions;

use crate::cache::{Cache, Channel};

#[derive(Clone)]
pub enum Reply {
    Whole(Vec<u8>),
    CutOff(Vec<u8>),
    Status(u16),
}

pub struct Mirror {
    pub cache: Cache,
    requests: Arc<AtomicUsize>,
    _root: tempfile::TempDir,
}

impl Mirror {
    /// Answers 404 once the replies run out.
    pub async fn new(replies: impl Into<VecDeque<Reply>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = format!("http://user:hunter2@{}", listener.local_addr().unwrap());
        let (root, requests) = (tempfile::tempdir().unwrap(), Arc::default());
        tokio::spawn(serve(listener, replies.into(), Arc::clone(&requests)));
        let cache = Cache {
            root: root.path().to_owned(),
            channel: Channel::at(&address).unwrap(),
        };
        Self {
            cache,
            requests,
            _root: root,
        }
    }

    pub fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }

    /// What is in the cache, apart from the locks.
    pub fn entries(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.cache.root()).unwrap();
        let names = entries.map(|it| it.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name != "locks").collect()
    }
}

async fn serve(listener: TcpListener, mut replies: VecDeque<Reply>, requests: Arc<AtomicUsize>) {
    loop {
        let (mut stream, _) = listener.accept().await.unwrap();
        let mut lines = BufReader::new(&mut stream).lines();
        while (lines.next_line().await.unwrap()).is_some_and(|line| !line.is_empty()) {}
        requests.fetch_add(1, Ordering::SeqCst);
        let (status, length, body) = match replies.pop_front().unwrap_or(Reply::Status(404)) {
            Reply::Whole(body) => (200, body.len(), body),
            Reply::CutOff(body) => (200, body.len(), body[..body.len() / 2].to_vec()),
            Reply::Status(status) => (status, 0, Vec::new()),
        };
        let head =
            format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n");
        let _ = stream.write_all(&[head.as_bytes(), &body].concat()).await;
    }
}

/// A `.conda` package that holds `bin/kubelet` and `bin/kubeadm`.
pub fn archive() -> Vec<u8> {
    let listed = ["bin/kubelet", "bin/kubeadm"]
        .map(|it| serde_json::json!({"_path": it, "sha256": sha256(b"a program")}));
    let paths = serde_json::json!({"paths": listed}).to_string();
    let programs = [("bin/kubelet", "a program"), ("bin/kubeadm", "a program")];
    let info = [("info/index.json", "{}"), ("info/paths.json", &paths)];
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, mode, files) in [("pkg", 0o755, programs), ("info", 0o644, info)] {
        let name = format!("{name}-package.tar.zst");
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        let mut tar = tar::Builder::new(zstd::Encoder::new(&mut zip, 0).unwrap().auto_finish());
        for (path, content) in files {
            let mut header = tar::Header::new_gnu();
            header.set_mode(mode);
            header.set_size(content.len() as u64);
            tar.append_data(&mut header, path, content.as_bytes())
                .unwrap();
        }
    }
    zip.finish().unwrap().into_inner()
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
