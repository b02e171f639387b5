#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    undrift::run_cli().await
}
