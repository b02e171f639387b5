fn main() -> std::io::Result<std::process::ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let exit = runtime.block_on(undrift::run_cli());
    // Dropping it would wait for a kubeconfig's command that we have given up on.
    runtime.shutdown_background();
    Ok(exit)
}
