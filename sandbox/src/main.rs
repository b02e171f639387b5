//! The sandbox's command line.

mod demo;
mod serve;

use std::process::ExitCode;

use clap::Parser;

/// A local stand-in for the AWS services and the cluster that undrift talks to
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Make several hand changes in a sandbox, and show the function putting each one back
    Demo,
    /// Run emulated AWS APIs, a Kubernetes API and the undrift function on 127.0.0.1, until stopped
    Serve(Box<serve::Arguments>),
}

#[tokio::main]
async fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Demo => demo::run().await,
        Command::Serve(arguments) => serve::run(*arguments).await,
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
