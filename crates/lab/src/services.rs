//! What a portal works with: a Kerberos realm, a mail server, certificates and places for outputs.
//!
//! Each runs on a fixed port of the sandbox's own loopback, and ends with the sandbox.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::{output_of, wait_for};

const KRB5_CONFIG: &str = "\
[libdefaults]
 default_realm = POLDER.TEST
 dns_lookup_kdc = false
 dns_lookup_realm = false
 dns_canonicalize_hostname = false
 rdns = false
[realms]
 POLDER.TEST = {
  kdc = 127.0.0.1:18888
  kdc_listen = 127.0.0.1:18888
  kdc_tcp_listen = 127.0.0.1:18888
  database_name = /tmp/kdc/db
  key_stash_file = /tmp/kdc/stash
 }
";

/// Takes GET, PUT and DELETE from the bearer of `secret`, and like many servers ignores conditions
/// and ranges. It redirects what is put below /sign-in, and shows no file in a folder named `drop`.
const UPLOAD_SERVER: &str = r#"
import http.server, os, ssl, time
class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self, work):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_hidden = self.command == "GET" and "/drop/" in self.path
        status, content = 403, b""
        if self.headers.get("Authorization") == "Bearer secret" and not is_hidden:
            try:
                status, content = 200, work(self.path, body) or b""
            except FileNotFoundError:
                status = 404
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)
    def do_GET(self):
        self.answer(lambda path, _: path == "/" and b"Sign in" or open(path, "rb").read())
    do_HEAD = do_GET
    def do_PUT(self):
        if self.path.startswith("/sign-in"):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(303)
            self.send_header("Location", "/")
            return self.end_headers()
        # Long enough for two uploads to overlap.
        time.sleep(0.5 if self.path.endswith(".tar.gz") else 0)
        self.answer(lambda path, body: open(path, "wb").write(body) and None)
    def do_DELETE(self):
        self.answer(lambda path, _: os.remove(path))
server = http.server.ThreadingHTTPServer(("127.0.0.1", 8443), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("/tmp/tls/host.pem", "/tmp/tls/host.key")
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
"#;

/// Its arguments are a port of its own and that of a plain server.
const TLS_RELAY: &str = r#"
import asyncio, ssl, sys
async def copy(source, sink):
    while data := await source.read(65536):
        sink.write(data)
    sink.close()
async def relay(reader, writer):
    answers, requests = await asyncio.open_connection("127.0.0.1", sys.argv[2])
    await asyncio.gather(copy(reader, requests), copy(answers, writer))
async def main():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("/tmp/tls/host.pem", "/tmp/tls/host.key")
    await (await asyncio.start_server(relay, "127.0.0.1", sys.argv[1], ssl=context)).serve_forever()
asyncio.run(main())
"#;

fn shell(folder: &str, script: &str) -> Command {
    assert!(crate::is_inside(), "a service may only run inside polder_lab::live");
    fs::create_dir_all(folder).expect("/tmp is writable");
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(folder);
    command
}

#[expect(clippy::zombie_processes, reason = "it ends with the sandbox")]
fn serve(command: &mut Command, port: u16) {
    command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("the server starts");
    wait_for(&format!("port {port} to open"), 60, || {
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
}

/// An MIT KDC, with a key for `HTTP/localhost`.
pub struct Kdc;

impl Kdc {
    pub const CONFIG: &str = "/tmp/kdc/krb5.conf";
    /// Only the account `portal` can read it.
    pub const KEYTAB: &str = "/tmp/kdc/http.keytab";

    pub fn start() -> Self {
        let mut create = Self::shell("kdb5_util create -s -P throwaway");
        fs::write(Self::CONFIG, KRB5_CONFIG).expect("/tmp is writable");
        output_of(&mut create);
        Self::add_principal("HTTP/localhost", Self::KEYTAB);
        output_of(Command::new("chown").args(["portal", Self::KEYTAB]));
        serve(&mut Self::shell("exec krb5kdc -n"), 18888);
        Self
    }

    /// Makes a principal, which needs no account, and gives the file that holds its ticket.
    pub fn ticket(&self, principal: &str) -> PathBuf {
        let cache = format!("/tmp/kdc/{}", principal.replace('/', "-"));
        Self::add_principal(principal, &format!("{cache}.keytab"));
        output_of(&mut Self::shell(&format!("kinit -c {cache} -kt {cache}.keytab {principal}")));
        cache.into()
    }

    fn add_principal(name: &str, keytab: &str) {
        let script =
            format!("kadmin.local addprinc -randkey {name}; kadmin.local ktadd -k {keytab} {name}");
        output_of(&mut Self::shell(&script));
    }

    fn shell(script: &str) -> Command {
        let mut command = shell("/tmp/kdc", script);
        command.env("KRB5_CONFIG", Self::CONFIG).env("KRB5_KDC_PROFILE", Self::CONFIG);
        command
    }
}

/// aiosmtpd, which keeps what it gets.
pub struct MailServer;

impl MailServer {
    pub const PORT: u16 = 2525;

    pub fn start() -> Self {
        let script = format!(
            "exec python3 -m aiosmtpd -n -l 127.0.0.1:{} -c aiosmtpd.handlers.Mailbox box",
            Self::PORT
        );
        serve(&mut shell("/tmp/mail", &script), Self::PORT);
        Self
    }

    /// Each with its headers, and its body decoded.
    pub fn mails(&self) -> Vec<String> {
        let script = r#"python3 -c '
import email, email.policy, glob, os
for name in sorted(glob.glob("box/new/*"), key=os.path.getmtime):
    mail = email.message_from_binary_file(open(name, "rb"), policy=email.policy.default)
    print(*(f"{key}: {value}" for key, value in mail.items()), "", mail.get_content(), sep="\n", end="\0")
'"#;
        output_of(&mut shell("/tmp/mail", script))
            .split_terminator('\0')
            .map(str::to_owned)
            .collect()
    }
}

/// Makes `ca.pem`, and `host.pem` and `host.key` for localhost, and gives their folder.
pub fn certificates() -> &'static Path {
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2";
    let script = format!(
        "{new} -subj /CN=lab -keyout ca.key -out ca.pem
         {new} -subj /CN=localhost -keyout host.key -out host.pem -CA ca.pem -CAkey ca.key \
           -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:false
         chown portal host.key"
    );
    output_of(&mut shell("/tmp/tls", &script));
    Path::new("/tmp/tls")
}

/// Serves a plain server on loopback over TLS too. It gives that address, and the authority's file.
pub fn add_tls(url: &str) -> (&'static str, PathBuf) {
    let (authority, port) = (certificates().join("ca.pem"), url.rsplit(':').next());
    serve(Command::new("python3").args(["-c", TLS_RELAY, "8444"]).args(port), 8444);
    ("https://localhost:8444", authority)
}

/// Starts sshd on port 2222, XRootD on 1094 and an HTTPS server on 8443, all for `/tmp/remote`. It
/// gives the folder that holds `ssh.key`, `known_hosts`, `token` and `ca.pem`.
pub fn start_storage() -> &'static Path {
    certificates();
    let prepare = "install -d -m 777 /tmp/remote /run/sshd; chmod 755 /run/sshd
        ssh-keygen -q -t ed25519 -N '' -f host; ssh-keygen -q -t ed25519 -N '' -f ssh.key
        echo \"[localhost]:2222 $(cat host.pub)\" >known_hosts; echo secret >token
        cp /tmp/tls/ca.pem .; chmod 644 ssh.key";
    let run = |script| shell("/tmp/storage", script);
    output_of(&mut run(prepare));
    let sshd = "exec /usr/sbin/sshd -D -f /dev/null -p 2222 -h $PWD/host -o UsePAM=yes \
        -o ListenAddress=127.0.0.1 -o AuthorizedKeysFile=$PWD/ssh.key.pub -o StrictModes=no \
        -o 'Subsystem sftp internal-sftp'";
    serve(&mut run(sshd), 2222);
    serve(&mut run("exec xrootd -I v4 -R bob -p 1094 /tmp/remote"), 1094);
    serve(Command::new("python3").args(["-c", UPLOAD_SERVER]), 8443);
    Path::new("/tmp/storage")
}
