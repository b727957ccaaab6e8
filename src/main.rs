fn main() -> std::process::ExitCode {
    gputap::commands::main()
}
