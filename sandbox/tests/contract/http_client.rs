//! Just enough of a client to send the router requests that the SDK's library has signed.

use std::net::SocketAddr;
use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use undrift_sandbox::aws::{Aws, Caller, REGION};

pub async fn serve(aws: &Aws) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, aws.router()).into_future());
    address
}

#[derive(Clone)]
pub struct Request {
    pub service: &'static str,
    pub region: &'static str,
    /// The access key and the secret, or `None` for no signature.
    pub keys: Option<(&'static str, &'static str)>,
    pub method: &'static str,
    pub path: String,
    pub target: &'static str,
    pub body: String,
}

pub struct Response {
    pub status: u16,
    head: String,
    pub body: String,
}

impl Request {
    /// A call of undrift's to Lattice.
    pub fn lattice(method: &'static str, path: impl Into<String>, body: impl ToString) -> Request {
        Request {
            service: "vpc-lattice",
            region: REGION,
            keys: Some((Caller::Undrift.access_key(), Caller::Undrift.secret_key())),
            method,
            path: path.into(),
            target: "",
            body: body.to_string(),
        }
    }

    pub async fn send(self, address: SocketAddr) -> Response {
        let Request { method, path, target, body, .. } = &self;
        let (length, signature) = (body.len(), self.signature_headers(address));
        let request = format!(
            "{method} {path} HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\ncontent-length: {length}\r\n\
             x-amz-target: {target}\r\n{signature}\r\n{body}"
        );
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).await.unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        Response {
            status: head.split(' ').nth(1).unwrap().parse().unwrap(),
            head: head.to_owned(),
            body: body.to_owned(),
        }
    }

    fn signature_headers(&self, address: SocketAddr) -> String {
        let Some((access_key, secret)) = self.keys else { return String::new() };
        let identity = Credentials::new(access_key, secret, None, None, "test").into();
        let params = SigningParams::builder()
            .identity(&identity)
            .region(self.region)
            .name(self.service)
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()
            .unwrap();
        let url = format!("http://{address}{}", self.path);
        let request =
            SignableRequest::new(self.method, url, std::iter::empty(), SignableBody::Bytes(self.body.as_bytes()));
        let signed = sign(request.unwrap(), &params.into()).unwrap();
        signed.output().headers().map(|(name, value)| format!("{name}: {value}\r\n")).collect()
    }
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn error(&self) -> (u16, &str) {
        (self.status, self.header("x-amzn-errortype").unwrap_or_default())
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}
