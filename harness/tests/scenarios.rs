//! The built-in suite, on a real cluster.

fn main() -> std::process::ExitCode {
    plugfest::test_main(&[])
}
