//! An HTTP server on an ephemeral loopback port, which lives as long as its handle.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use axum::Router;
use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};

pub struct Server {
    pub address: SocketAddr,
    pub url: String,
    handle: Handle<SocketAddr>,
}

impl Server {
    pub fn http(router: Router) -> io::Result<Server> {
        let (server, unstarted) = Server::bind("http")?;
        tokio::spawn(unstarted.acceptor(NoDelayAcceptor).serve(router.into_make_service()));
        Ok(server)
    }

    pub fn https(router: Router, tls: Arc<rustls::ServerConfig>) -> io::Result<Server> {
        let (server, unstarted) = Server::bind("https")?;
        let acceptor = RustlsAcceptor::new(RustlsConfig::from_config(tls)).acceptor(NoDelayAcceptor);
        tokio::spawn(unstarted.acceptor(acceptor).serve(router.into_make_service()));
        Ok(server)
    }

    fn bind(scheme: &str) -> io::Result<(Server, axum_server::Server<SocketAddr>)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let (address, handle) = (listener.local_addr()?, Handle::new());
        let unstarted = axum_server::from_tcp(listener)?.handle(handle.clone());
        Ok((Server { address, url: format!("{scheme}://{address}"), handle }, unstarted))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.handle.shutdown();
    }
}
