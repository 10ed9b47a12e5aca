//! Just enough HTTP, so that a reply can be lost by closing its connection.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use super::state::State;

pub(super) const GARBAGE: &str = "<html><body>Please sign in to the proxy</body></html>";

pub(super) struct Request {
    pub method: String,
    pub path: String,
    pub query: BTreeMap<String, String>,
    /// By name in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

/// A status and a body, or nothing at all.
pub(super) type Reply = Option<(u16, String)>;

/// Returns its address.
pub(super) fn serve(
    state: &Arc<Mutex<State>>,
    answer: impl Fn(&Request, &mut State) -> Reply + Send + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").expect("loopback is up");
    let (url, state) =
        (format!("http://{}", listener.local_addr().expect("it is bound")), state.clone());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            // A client may be killed at any moment.
            let Ok(request) = read(&stream) else { continue };
            let (reply, header) = {
                let state = &mut *state.lock().expect("no test has panicked with it");
                (answer(&request, state), std::mem::take(&mut state.reply_header))
            };
            if let Some((status, body)) = reply {
                let head = format!(
                    "HTTP/1.1 {status} -\r\n{header}Connection: close\r\nContent-Length: {}",
                    body.len()
                );
                let _ = stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes());
            }
        }
    });
    url
}

pub(super) fn pairs(text: &str) -> BTreeMap<String, String> {
    form_urlencoded::parse(text.as_bytes()).into_owned().collect()
}

fn read(stream: &TcpStream) -> io::Result<Request> {
    let mut stream = BufReader::new(stream);
    let lines = (&mut stream).lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let head: Vec<String> = lines.collect::<Result<_, _>>()?;
    let [method, target, _] = head.first().map_or("", |it| it).split(' ').collect::<Vec<_>>()[..]
    else {
        return Err(io::ErrorKind::UnexpectedEof.into());
    };
    let headers = head[1..].iter().filter_map(|line| line.split_once(": "));
    let headers: BTreeMap<_, _> =
        headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body =
        vec![0; headers.get("content-length").and_then(|it| it.parse().ok()).unwrap_or(0)];
    stream.read_exact(&mut body)?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let body = String::from_utf8_lossy(&body).into_owned();
    Ok(Request { method: method.into(), path: path.into(), query: pairs(query), headers, body })
}
