//! The function under AWS's runtime interface emulator, in place of the sandbox's own Runtime API.

use std::{
    fs::{self, File},
    net::{SocketAddr, TcpListener},
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    process::{Child, Command},
};

use crate::{
    support::{Report, World, fixture, in_repository, respond},
    tools::{eventually, required},
};

struct Emulator {
    address: SocketAddr,
    log: PathBuf,
    /// The function ends when it loses its Runtime API.
    process: Child,
}

impl Emulator {
    fn start(binary: &Path, world: &World) -> Self {
        let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [address, runtime_api] = free.each_ref().map(|listener| listener.local_addr().unwrap());
        drop(free);
        let log = world.function.log_file().to_owned();
        let output = File::create(&log).unwrap();
        let process = Command::new(required("UNDRIFT_LAMBDA_EMULATOR"))
            // Without these it listens on every interface.
            .args(["--runtime-interface-emulator-address", &address.to_string()])
            .args(["--runtime-api-address", &runtime_api.to_string()])
            .arg(binary)
            .env_clear()
            .envs(world.function.variables())
            .stdout(output.try_clone().unwrap())
            .stderr(output)
            .kill_on_drop(true)
            .spawn();
        Self { address, log, process: process.unwrap() }
    }

    fn output(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    async fn invoke(&mut self, payload: &Value) -> Report {
        let mut stream = eventually("the emulator listens", async || {
            assert_eq!(self.process.try_wait().unwrap(), None, "the emulator has ended:\n{}", self.output());
            TcpStream::connect(self.address).await.ok()
        })
        .await;
        // A reply to HTTP/1.0 is not chunked, and ends with the connection.
        let (path, body) = ("/2015-03-31/functions/function/invocations", payload.to_string());
        let request = format!("POST {path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.unwrap();
        let report = reply.split_once("\r\n\r\n").and_then(|(_, body)| serde_json::from_str(body).ok());
        report.unwrap_or_else(|| panic!("this is no report: {reply}\n{}", self.output()))
    }
}

async fn repairs_a_rule(binary: &Path) {
    let world = World::unseen(fixture("shop")).await;
    let mut emulator = Emulator::start(binary, &world);
    emulator.invoke(&json!({"action": "sweep"})).await.assert_clean();
    let declared = world.operator.normalized_state();

    let rule = world.operator.rule("orders-shop", 80, 1);
    world.operator.edit("UpdateRule", &rule, json!({"action": respond(500)}));
    emulator.invoke(&world.events.take()[0]).await.only("httproute/shop/orders", "repaired");
    world.assert_state_is(&declared, "after the repair");
}

#[tokio::test]
async fn the_function_repairs_a_rule() {
    repairs_a_rule(Path::new(env!("CARGO_BIN_EXE_undrift-lambda"))).await;
}

#[tokio::test]
#[ignore = "`make test-build` runs it, after `make build`"]
async fn the_bootstrap_that_sam_built_repairs_a_rule() {
    repairs_a_rule(&in_repository(".aws-sam/build/Function/bootstrap")).await;
}
