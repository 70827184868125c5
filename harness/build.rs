//! `scenarios` is a link to the workspace's folder, which `cargo package` follows.

fn main() {
    println!("cargo::rerun-if-changed=scenarios");
}
