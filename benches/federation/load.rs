//! An HTTP load generator that is light enough to share two cores with what it measures.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use url::Url;

use crate::support::Federation;

pub struct Outcome {
    pub per_second: f64,
    pub latencies: Vec<Duration>,
}

/// The header of a member of the VO `demo`.
pub fn authorization(federation: &Federation) -> String {
    let token = gridmoot_platform::config::read_secret(&federation.private("gridmoot/member.token")).unwrap();
    format!("Authorization: Bearer {token}")
}

/// Posts `body` `total` times over `clients` kept-alive connections. Every answer must be a success.
pub async fn post(url: &Url, headers: &str, body: &str, clients: usize, total: usize) -> Outcome {
    let request = format!(
        "POST {} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {}\r\n{headers}\r\n\r\n{body}",
        url.path(),
        body.len()
    );
    let address = url.socket_addrs(|| None).unwrap()[0];
    let client = async || {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let (mut answer, mut latencies) = (Vec::with_capacity(1 << 14), Vec::new());
        for _ in 0..total / clients {
            let sent = Instant::now();
            stream.write_all(request.as_bytes()).await.unwrap();
            answer.clear();
            while !is_whole(&answer) {
                assert_ne!(stream.read_buf(&mut answer).await.unwrap(), 0, "the server hung up");
            }
            latencies.push(sent.elapsed());
        }
        latencies
    };
    let start = Instant::now();
    let latencies = join_all((0..clients).map(|_| client())).await.concat();
    Outcome { per_second: latencies.len() as f64 / start.elapsed().as_secs_f64(), latencies }
}

fn is_whole(answer: &[u8]) -> bool {
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut response = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(head) = response.parse(answer).unwrap() else { return false };
    assert!(matches!(response.code, Some(200 | 201)), "{}", String::from_utf8_lossy(answer));
    let length = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length")).unwrap();
    answer.len() >= head + str::from_utf8(length.value).unwrap().parse::<usize>().unwrap()
}
