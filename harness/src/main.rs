fn main() -> std::process::ExitCode {
    plugfest::main()
}
